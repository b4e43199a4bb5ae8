"""How two states of a work tree differ, as texts. It asks git, so it runs off the loop."""

import os
from collections.abc import Collection, Mapping

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.state.baselines import SavedText, TextChange
from lspfleet.coordinator.worktrees import changes, commits, states
from lspfleet.coordinator.worktrees.git import FILE, LINK, Git, blob_name, holds
from lspfleet.coordinator.worktrees.listing import TreeListing
from lspfleet.coordinator.worktrees.states import CheckoutState, FileEntry, PackagesEntry
from lspfleet.errors import Unavailable
from lspfleet.files import texts
from lspfleet.files.stamps import CLOCK_TICK_NANOSECONDS, last_change


def between(
    git: Git,
    folder: str,
    listing: TreeListing,
    then: CheckoutState,
    now: CheckoutState,
    since: int,
    claimed: Collection[str] = (),
) -> dict[str, TextChange]:
    """By real path. `then` was taken at `since`, in nanoseconds of the wall clock.

    A file that only one of them lists need not have come or gone, since what git ignores can change.
    One that was `claimed` meanwhile counts even if it holds the same again: that write has been undone.
    """
    names = []
    unknown = []
    rewritten = (name for name in then.rewritten(now) if f"{git.top}/{name}" in claimed) if claimed else ()
    for name in sorted({*then.differing(now), *rewritten}):
        path = f"{git.top}/{name}"
        if listing.is_unread(path) or (name not in now.files and os.path.lexists(path)):
            continue
        if name in then.files or not name.startswith(tuple(then.unlisted)):
            names.append(name)
        elif last_change(path) >= since:
            unknown.append(name)
    before = as_texts(git, folder, {name: then.files.get(name) for name in names})
    before |= dict.fromkeys(unknown, SavedText("unknown"))
    after = as_texts(git, folder, {name: now.files.get(name) for name in before})
    found = {f"{git.top}/{name}": TextChange(before[name], after[name]) for name in before}
    for packages in then.with_other_packages(now):
        if packages in then.packages or last_change(packages, or_its_folder=False) >= since:
            pair = then.packages.get(packages), now.packages[packages]
            found[packages] = TextChange(_listed(folder, *pair), _listed(folder, *pair[::-1]))
    return found


def _listed(folder: str, own: PackagesEntry | None, other: PackagesEntry | None) -> SavedText:
    """Its listing, with a line for each package that was patched."""
    listing = b""
    if own:
        with tolerating(Unavailable):
            listing = changes.content(folder, SavedText("content", own.listing)) or b""
        for package, stamp in own.imported.items():
            if other and other.imported.get(package, stamp) != stamp:
                listing += b"%d\n" % stamp
    return SavedText("packages", texts.store(folder, listing))


def as_texts(git: Git, folder: str, entries: Mapping[str, FileEntry | None]) -> dict[str, SavedText]:
    """Puts those that only git has into the folder of texts."""
    blobs: dict[str, bytes] = {}
    if wanted := [each.blob for each in entries.values() if each and each.blob]:
        with tolerating(Unavailable):
            blobs = git.contents(wanted)

    def text(entry: FileEntry | None) -> SavedText:
        if entry is None:
            return SavedText("absent")
        if entry.blob in blobs:
            return SavedText("link" if entry.is_link else "content", texts.store(folder, blobs[entry.blob]))
        if entry.is_copied and os.path.exists(f"{folder}/{entry.digest}"):
            return SavedText("link" if entry.is_link else "content", entry.digest)
        return SavedText("unknown")

    return {name: text(each) for name, each in entries.items()}


def worked_out(git: Git, now: CheckoutState, moment: int) -> CheckoutState:
    """The state at a moment for which none was kept, as far as the files' times and git can tell.

    A file that has been written since is taken to have held what the last commit of that time has.
    """
    moment -= CLOCK_TICK_NANOSECONDS
    committed = _committed_by(git, moment, FILE)
    has_links = any(each.is_link for each in now.files.values())
    links = (has_links and _committed_by(git, moment, LINK)) or {}
    files = dict(now.files)
    for name in now.files.keys() | (committed or {}).keys():
        path = f"{git.top}/{name}"
        if last_change(path) < moment:
            continue
        if name in now.files and now.files[name].is_link:
            if (blob := links.get(name)) and blob != blob_name(os.fsencode(os.readlink(path)), like=blob):
                files[name] = FileEntry(0, f"blob {blob}", blob, is_link=True)
        elif committed is None:
            files[name] = FileEntry(0, "unknown")
        elif not (blob := committed.get(name)):
            del files[name]
        elif not holds(path, blob):
            files[name] = FileEntry(0, f"blob {blob}", blob)
    packages = {
        each: now.packages[each] for each in now.packages if last_change(each, or_its_folder=False) < moment
    }
    return states.NOTHING._replace(chain=("worked out",), files=files, packages=packages, marks=now.marks)


def _committed_by(git: Git, moment: int, kind: bytes) -> dict[str, str] | None:
    if commits.has_repository(git.top):
        with tolerating(Unavailable):
            last = git.lines("rev-list", "-1", f"--min-age={moment // 10**9}", "HEAD", "--")
            return git.committed(last[0], kind) if last else {}
    return None
