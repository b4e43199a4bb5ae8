"""A private copy of a checkout, as it is now or with some files as they were. Packages are only linked."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.files import checkouts, sources, stamps, texts
from lspfleet.files.dependencies import NPM_FOLDER, holds_no_source, holds_packages
from lspfleet.files.ignores import IgnoreRules, is_small
from lspfleet.files.limits import MAX_SOURCE_BYTES, MAX_TREE_ENTRIES
from lspfleet.files.paths import folder_and_parents

# Tools keep caches under these names among the packages.
_CACHES_AMONG_PACKAGES = (".cache", ".tmp", ".vite", ".vite-temp", ".astro", ".vue-global-types")

# The key under which a copy's record has the time that its files last got.
CLOCK = ""


class Symlink(NamedTuple):
    """A symbolic link."""

    target: str


class _File(NamedTuple):
    """A file that is as on disk."""

    path: str


class _Folder(NamedTuple):
    """A folder whose entries are copied one by one."""

    is_ignored: bool = False


# None stands for a file that is absent.
Content = bytes | Symlink | None
_Entry = bytes | Symlink | _File | _Folder


class CheckoutCopy:
    """Brings a copy up to date. Only what differs is written, so that tools keep their caches warm in it.

    A confined program may have written anything there, so no link in it is ever followed.
    """

    def __init__(
        self,
        original: str,
        top: str,
        rules: IgnoreRules,
        is_needed: Callable[[str], bool],
        written: dict[str, list[object]],
        *,
        packages_from: str | None = None,
        left_to_tools: Collection[str] = (),
        terms: str = "",
    ) -> None:
        """Files and folders that are not needed are linked. So are large ignored folders, unless their name
        is among those `left_to_tools`. It can get its npm packages from another checkout.

        `written` is its record of the files, by path: what each was made from, and its stamp. Keep that for
        the next time. Unless the `terms` are the same then, all that is needed is decided anew.
        """
        self._terms = terms
        self._packages_from = packages_from
        self._left_to_tools = left_to_tools
        # The time that the files of this update get, in seconds.
        self._clock = 0.0
        self._original = original
        self._top = top
        self._rules = rules
        self._is_needed = is_needed
        self._written = written
        # By folder and name, what differs from the disk.
        self._other: dict[str, dict[str, _Entry | None]] = {}
        self._count = 0

    def update(self, other: Mapping[str, Content]) -> None:
        """It gets the `other` content for these real paths. Raises OSError."""
        self._other = {}
        self._count = 0
        for path, content in other.items():
            if path.startswith(f"{self._original}/"):
                self._other.setdefault(os.path.dirname(path), {})[os.path.basename(path)] = content
        for folder in {each for path in list(self._other) for each in folder_and_parents(path)}:
            if folder.startswith(f"{self._original}/"):
                parent, name = os.path.split(folder)
                self._other.setdefault(parent, {})[name] = _Folder()
        # mypy and Python take a file for unchanged if it has the same size and second as before.
        last = self._written.get(CLOCK, [0])[0]
        self._clock = max(time.time(), int(str(last)) + 1)
        if os.path.islink(self._top) or os.path.isfile(self._top):
            os.unlink(self._top)
        os.makedirs(self._top, exist_ok=True)
        with self._rules:
            self._update_folder(self._original, self._top, _Folder())

    def rewritten(self) -> Iterator[tuple[str, bytes]]:
        """The files that a tool has written to since the update, by real path, with what they hold."""
        for path, record in self._written.items():
            if len(record) == 2 and record[1] != _stamp(path) and os.path.realpath(path) == path:
                with tolerating(Unavailable):
                    yield self._original + path.removeprefix(self._top), sources.read_bytes(path)

    def _update_folder(self, source: str, target: str, folder: _Folder) -> None:
        began_with = self._folder_record(source, target, folder)
        is_as_left = all(began_with[:2]) and self._written.get(target) == began_with
        if is_as_left and (below := self._unchanged_subfolders(source, target)) is not None:
            for name, subfolder in below.items():
                self._update_folder(f"{source}/{name}", f"{target}/{name}", subfolder)
            return
        self._written[target] = []
        wanted = self._entries(source, folder)
        present = {each.name: each for each in os.scandir(target)}
        self._count += len(wanted)
        if self._count > MAX_TREE_ENTRIES:
            raise OSError(f"it has over {MAX_TREE_ENTRIES:,} files")
        for name in self._surplus(source, target, folder, present.keys() - wanted.keys()):
            self._remove(f"{target}/{name}")
        for name, entry in wanted.items():
            self._update_entry(f"{source}/{name}", f"{target}/{name}", entry, present.get(name))
        if not wanted and self._other.get(source) and target != self._top:
            shutil.rmtree(target)  # an empty folder would still be a package
        else:
            self._written[target] = [began_with[0], *self._folder_record(source, target, folder)[1:]]

    def _folder_record(self, source: str, target: str, folder: _Folder) -> list[object]:
        """While this stays the same, so do the names in it. A `RACY` stamp proves nothing."""
        is_plain = source not in self._other and NPM_FOLDER not in source and not self._packages_from
        origin = _folder_stamp(source) if is_plain else stamps.RACY
        return [origin, _folder_stamp(target), folder.is_ignored, self._terms]

    def _unchanged_subfolders(self, source: str, target: str) -> dict[str, _Folder] | None:
        """None if one of its files has changed, or a folder in it may have become another kind."""
        below = {}
        for name in os.listdir(target):
            original = f"{source}/{name}"
            match self._written.get(copied := f"{target}/{name}"):
                case [int(origin), stamp]:
                    if not (origin and origin == stamps.file_stamp(original) and stamp == _stamp(copied)):
                        return None
                case [origin, _, bool(is_ignored), _] if origin and origin == _folder_stamp(original):
                    below[name] = _Folder(is_ignored)
                case [] | [_, _, _, _]:
                    return None
            self._count += 1
        return below

    def _surplus(self, source: str, target: str, folder: _Folder, names: set[str]) -> set[str]:
        """What a tool has left stays if it is a cache or if git would ignore it."""
        left = {name for name in names if f"{target}/{name}" not in self._written}
        left -= self._other.get(source, {}).keys()
        if folder.is_ignored or source.endswith(f"/{NPM_FOLDER}"):
            return names - left
        slashes = {name: "/" * os.path.isdir(f"{target}/{name}") for name in left}
        ignored = self._rules.ignored_among(f"{source}/{name}{slashes[name]}" for name in left)
        kept = (e for e in left if f"{source}/{e}{slashes[e]}" in ignored or holds_no_source(f"{target}/{e}"))
        return names.difference(kept)

    def _entries(self, source: str, folder: _Folder) -> dict[str, _Entry]:
        is_packages = f"/{NPM_FOLDER}/" in f"{source}/".removeprefix(self._original)
        borrowed = self._packages_from and self._packages_from + source.removeprefix(self._original)
        read = borrowed if borrowed and is_packages else source
        found = []
        if not os.path.islink(read):
            with tolerating(FileNotFoundError, NotADirectoryError, PermissionError):
                found = list(os.scandir(read))
        below = [each.path for each in found if each.is_dir(follow_symlinks=False)]
        ignored = set(below) if folder.is_ignored or is_packages else self._rules.ignored_among(below)
        entries = {
            each.name: self._among_packages(each) if is_packages else self._entry(each, ignored, folder)
            for each in found
        }
        if borrowed and not is_packages and os.path.isdir(f"{borrowed}/{NPM_FOLDER}"):
            entries[NPM_FOLDER] = _Folder(is_ignored=True)
        for name, other in self._other.get(source, {}).items():
            if isinstance(other, _Folder):
                entries[name] = _Folder(is_ignored=f"{source}/{name}" in ignored)
            else:
                entries[name] = (
                    self._leading_here(f"{source}/{name}", other) if isinstance(other, Symlink) else other
                )
        return {name: entry for name, entry in entries.items() if entry is not None}

    def _entry(self, entry: os.DirEntry[str], ignored: set[str], parent: _Folder) -> _Entry | None:
        path = entry.path
        if entry.name == ".git":
            # Ignore files count only in a repository, and a worktree gets its settings and packages.
            shared = checkouts.git_folders(os.path.dirname(path))[1]
            return os.fsencode(f"gitdir: {shared}/worktrees/lspfleet-copy\n")
        if entry.is_symlink():
            return self._leading_here(path, Symlink(os.readlink(path)))
        if entry.is_file():
            is_copied = self._is_needed(path) and entry.stat().st_size <= MAX_SOURCE_BYTES
            return _File(path) if is_copied else Symlink(path)
        if entry.name == NPM_FOLDER:
            return _Folder(is_ignored=True)
        if holds_packages(path):
            return Symlink(path)
        if not entry.is_dir() or holds_no_source(path) or checkouts.is_linked_worktree(path):
            return None
        if not self._is_needed(f"{path}/") or (path in ignored and not (parent.is_ignored or is_small(path))):
            return None if entry.name in self._left_to_tools else Symlink(path)
        return _Folder(is_ignored=path in ignored)

    def _among_packages(self, entry: os.DirEntry[str]) -> _Entry | None:
        if entry.is_symlink():
            return self._leading_here(entry.path, Symlink(os.readlink(entry.path)))
        if entry.name in _CACHES_AMONG_PACKAGES:
            return None
        return _Folder(is_ignored=True) if entry.name.startswith("@") else Symlink(entry.path)

    def _leading_here(self, path: str, link: Symlink) -> Symlink:
        """A link within the checkout, such as a workspace's to one of its packages, must stay in the copy."""
        folder = os.path.dirname(path)
        target = os.path.normpath(os.path.join(folder, link.target))
        is_own = checkouts.is_within(path, self._original)
        checkout = self._original if is_own else self._packages_from or self._original
        return Symlink(os.path.relpath(target, folder) if checkouts.is_within(target, checkout) else target)

    def _update_entry(
        self, source: str, target: str, entry: _Entry, present: os.DirEntry[str] | None
    ) -> None:
        if isinstance(entry, _Folder):
            if not (present and present.is_dir(follow_symlinks=False)):
                self._remove(target)
                os.mkdir(target)
            self._update_folder(source, target, entry)
            return
        origin = _origin_of(entry)
        if present and origin != stamps.RACY and self._written.get(target) == [origin, _stamp(target)]:
            return
        self._remove(target)
        with tolerating(FileNotFoundError, PermissionError):  # it has gone meanwhile, or cannot be read
            _write(target, entry)
            os.utime(target, (self._clock, self._clock), follow_symlinks=False)
            self._written[CLOCK] = [int(self._clock)]
            self._written[target] = [origin, _stamp(target)]

    def _remove(self, path: str) -> None:
        self._written.pop(path, None)
        if found := stamps.status(path, follow_symlinks=False):
            (shutil.rmtree if stat.S_ISDIR(found.st_mode) else os.unlink)(path)


def _origin_of(entry: bytes | Symlink | _File) -> object:
    """It differs whenever the content does."""
    if isinstance(entry, _File):
        return stamps.file_stamp(entry.path) or stamps.RACY
    return entry.target if isinstance(entry, Symlink) else texts.name_of(entry)


def _folder_stamp(path: str) -> int:
    found = stamps.status(path, follow_symlinks=False)
    return stamps.settled_stamp(found) if found else stamps.RACY


def _stamp(path: str) -> int | None:
    found = stamps.status(path, follow_symlinks=False)
    return hash((found.st_ino, found.st_size, found.st_ctime_ns)) if found else None


def _write(path: str, entry: bytes | Symlink | _File) -> None:
    if isinstance(entry, Symlink):
        os.symlink(entry.target, path)
    elif isinstance(entry, _File):
        shutil.copy(entry.path, path)
    else:
        Path(path).write_bytes(entry)
