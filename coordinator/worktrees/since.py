"""How a work tree differs from a commit."""

import os
from collections.abc import Iterable, Iterator

from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.coordinator.state.baselines import Text, TextChange
from lspfleet.coordinator.worktrees.changes import stored
from lspfleet.coordinator.worktrees.git import LINK, SUBMODULE, Git, blob_name, blob_name_of_file
from lspfleet.coordinator.worktrees.listing import CheckedFiles
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.files import checkouts, sources


def changes_since(git: Git, revision: str, interest: CheckedFiles, folder: str) -> dict[str, TextChange]:
    """By real path, with untracked files. It stores the old texts in `folder`."""
    git.run("rev-parse", "--git-dir")
    if not (commit := git.commits([revision]).get(revision)):
        raise BadRequest(f"{revision!r} names no commit in {git.top}")
    committed = git.committed(commit)
    present = dict[str, bytes | None]()
    unreadable = set[str]()
    for name in _candidates(git, committed, interest):
        path = os.path.join(git.top, name)
        blob = committed.get(name)
        try:
            now = sources.read_bytes(path) if os.path.lexists(path) else None
        except Unavailable:
            tolerated()
            unreadable.add(name)
            continue
        if now is None or not blob or blob != blob_name(now, like=blob):
            present[name] = now
    unreadable -= _unchanged(git, commit, {name: committed[name] for name in unreadable & committed.keys()})
    old = git.contents(committed[name] for name in present if name in committed)
    texts = dict.fromkeys(unreadable, Text("unknown"))
    for name, now in present.items():
        was = old.get(committed.get(name, ""))
        if was is None and name in committed:
            texts[name] = Text("unknown")
        # Git may convert line ends.
        elif (was is None) != (now is None) or (was or b"").splitlines() != (now or b"").splitlines():
            texts[name] = stored(folder, was)
    found = {os.path.join(git.top, name): TextChange(text, Text("unknown")) for name, text in texts.items()}
    for name, recorded in git.committed(commit, SUBMODULE).items():
        if os.path.lexists(f"{git.top}/{name}/.git"):
            found |= changes_since(git.for_submodule(name), recorded, interest, folder)
    return found | _changed_links(git, commit, committed, folder)


def _changed_links(git: Git, commit: str, files: dict[str, str], folder: str) -> dict[str, TextChange]:
    links = git.committed(commit, LINK)
    listed = git.names("ls-files", "--cached", "--others", "--exclude-standard")
    names = {*links, *(name for name in listed if os.path.islink(f"{git.top}/{name}"))}
    blobs = {name: blob for name in names if (blob := links.get(name) or files.get(name))}
    old = git.contents(blobs.values()) if blobs else {}
    found = {}
    for name in names:
        path = f"{git.top}/{name}"
        was = stored(folder, old.get(blobs.get(name, "")))
        now = Text("unknown" if os.path.lexists(path) else "absent")
        if os.path.islink(path):
            now = stored(folder, os.fsencode(os.readlink(path)))._replace(kind="link")
        found[path] = TextChange(was._replace(kind="link") if name in links and was.digest else was, now)
    return {path: each for path, each in found.items() if each.is_real}


def _unchanged(git: Git, commit: str, blobs: dict[str, str]) -> set[str]:
    """Of the files that are too large to be compared as texts, those that are known to be as committed."""
    same = set()
    for name, blob in blobs.items():
        path = os.path.join(git.top, name)
        with tolerating(OSError):
            if os.path.isfile(path) and blob_name_of_file(path, like=blob) == blob:
                same.add(name)
    if len(same) < len(blobs) and git.may_run_filters:  # a filter may account for the difference
        with tolerating(Unavailable):
            same |= blobs.keys() - set(git.names("diff-index", "--name-only", commit))
    return same


def _candidates(git: Git, committed: Iterable[str], interest: CheckedFiles) -> Iterator[str]:
    listed = git.names("ls-files", "-t", "--cached", "--others", "--exclude-standard")
    skipped = (each[2:] for each in listed if each.startswith("S"))
    left_out_by_sparse_checkout = {name for name in skipped if not os.path.lexists(f"{git.top}/{name}")}
    borders = checkouts.Borders(git.top)
    for name in sorted({*committed, *(each[2:] for each in listed)} - left_out_by_sparse_checkout):
        path = os.path.join(git.top, name)
        if interest.wants(path) and not (os.path.islink(path) or borders.foreign(path)):
            yield name
