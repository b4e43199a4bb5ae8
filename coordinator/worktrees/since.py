"""How a work tree differs from a commit, or from the index. Its functions raise Unavailable."""

import contextlib
import os
from collections.abc import Iterator, Mapping

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.state.baselines import SavedText, TextChange
from lspfleet.coordinator.worktrees.changes import stored
from lspfleet.coordinator.worktrees.git import LINK, SUBMODULE, Git, holds
from lspfleet.coordinator.worktrees.listing import CheckerFileFilter
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.files import checkouts

_UNKNOWN = SavedText("unknown")


def changes_since(git: Git, revision: str, interest: CheckerFileFilter, folder: str) -> dict[str, TextChange]:
    """By real path, with untracked files. It stores the old texts in `folder`."""
    commit = _commit_of(git, revision)
    with _remedy_for_a_partial_clone(git, revision):
        committed = git.committed(commit)
        names = _differing(git, committed, interest, commit)
        found = _changes_from(git, {name: committed.get(name) for name in names}, folder)
    for name, recorded in git.committed(commit, SUBMODULE).items():
        if os.path.lexists(f"{git.top}/{name}/.git"):
            found |= changes_since(git.for_submodule(name), recorded, interest, folder)
    return found | _changed_links(git, git.committed(commit, LINK), committed, folder)


def unstaged(git: Git, interest: CheckerFileFilter, folder: str) -> dict[str, TextChange]:
    """What leads from the index to the files."""
    indexed = git.indexed()
    names = _differing(git, indexed, interest, None)
    found = _changes_from(git, {name: indexed.get(name) for name in names}, folder)
    return found | _changed_links(git, git.indexed(LINK), indexed, folder)


def staged_since(git: Git, revision: str, folder: str) -> dict[str, TextChange]:
    """What leads from a commit to the index. Before the first commit, HEAD has no files."""
    is_first = revision == "HEAD" and not git.commits([revision])
    with _remedy_for_a_partial_clone(git, revision):
        committed = {} if is_first else git.committed(_commit_of(git, revision))
        names = {name for name, _ in committed.items() ^ git.indexed().items()}
        return _changes_from(git, {name: committed.get(name) for name in names}, folder)


def _commit_of(git: Git, revision: str) -> str:
    git.run("rev-parse", "--git-dir")
    if commit := git.commits([revision]).get(revision):
        return commit
    is_shallow = os.path.exists(f"{checkouts.git_folders(git.top)[1]}/shallow")
    remedy = ". The clone is shallow, so it may need `git fetch --unshallow`" if is_shallow else ""
    raise BadRequest(f"{revision!r} names no commit in {git.top}{remedy}")


@contextlib.contextmanager
def _remedy_for_a_partial_clone(git: Git, revision: str) -> Iterator[None]:
    try:
        yield
    except Unavailable:
        if not any(
            each.lower().endswith(".promisor") for each in git.lines("config", "--list", "--name-only")
        ):
            raise
        cause = f"{git.top} is a partial clone, and lacks files of {revision}. lspfleet never fetches"
        raise Unavailable(f"{cause}, so get them with `git diff --stat {revision}`") from None


def _changes_from(git: Git, blobs: Mapping[str, str | None], folder: str) -> dict[str, TextChange]:
    wanted = {name: blob for name, blob in blobs.items() if blob}
    if missing := set(wanted.values()) - git.objects(wanted.values()).keys():
        raise Unavailable(f"git lacks the object {min(missing)} in {git.top}")
    old = git.checked_out(wanted)
    texts = {
        name: stored(folder, old.get(name)) if name in old or not blobs[name] else _UNKNOWN for name in blobs
    }
    return {f"{git.top}/{name}": TextChange(text, _UNKNOWN) for name, text in texts.items()}


def _differing(git: Git, blobs: dict[str, str], interest: CheckerFileFilter, commit: str | None) -> set[str]:
    """The files that do not hold these blobs, which are the commit's or else the index's."""
    tagged = git.names("ls-files", "-t", "--cached", "--others", "--exclude-standard")
    sparse = {e[2:] for e in tagged if e.startswith("S") and not os.path.lexists(f"{git.top}/{e[2:]}")}
    names = {*blobs, *(each[2:] for each in tagged if not each.endswith("/"))} - sparse
    # Git can be told to overlook a file, so it is trusted only with those that no server reads.
    suspects = {name for name in names if name not in blobs or interest.wants(f"{git.top}/{name}")}
    if git.may_run_filters:
        command = ("diff-index", "--name-only", commit) if commit else ("diff-files", "--name-only")
        suspects |= names.intersection(git.names(*command))
    borders = checkouts.ProjectBoundary(git.top)
    found = {
        name
        for name in suspects
        if not (os.path.islink(path := f"{git.top}/{name}") or borders.foreign(path))
        and (not holds(path, blobs[name]) if name in blobs else os.path.isfile(path))
    }
    present = {name: blobs[name] for name in found & blobs.keys() if os.path.isfile(f"{git.top}/{name}")}
    with tolerating(Unavailable):  # a filter may fail
        found -= {name for name, blob in git.would_store(present).items() if blob == present[name]}
    return found - git.pointed_at({name: present[name] for name in found & present.keys()})


def _changed_links(
    git: Git, links: dict[str, str], files: dict[str, str], folder: str
) -> dict[str, TextChange]:
    listed = git.names("ls-files", "--cached", "--others", "--exclude-standard")
    names = {*links, *(name for name in listed if os.path.islink(f"{git.top}/{name}"))}
    blobs = {name: blob for name in names if (blob := links.get(name) or files.get(name))}
    old = git.contents(blobs.values()) if blobs else {}
    found = {}
    for name in names:
        path = f"{git.top}/{name}"
        was = stored(folder, old.get(blobs.get(name, "")))
        now = SavedText("unknown" if os.path.lexists(path) else "absent")
        if os.path.islink(path):
            now = stored(folder, os.fsencode(os.readlink(path)))._replace(kind="link")
        found[path] = TextChange(was._replace(kind="link") if name in links and was.digest else was, now)
    return {path: each for path, each in found.items() if each.is_real}
