"""Listing a tree, and finding what has changed in it by comparing stamps. It works on every system."""

import collections
import os
import stat
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.files import checkouts, stamps, symlinks
from lspfleet.files.changes import ChangeKind, FileEvent
from lspfleet.files.checkouts import is_within
from lspfleet.files.dependencies import NPM_FOLDER, is_dependency
from lspfleet.files.ignores import is_small, may_be_source
from lspfleet.files.limits import MAX_NEIGHBOURS
from lspfleet.files.scope import ScanScope
from lspfleet.files.stamps import CLOCK_TICK_NANOSECONDS, RACY, changed_at

# A server is spawned just before its scan is made.
SERVER_HEAD_START_NANOSECONDS = 100_000_000


@dataclass(slots=True)
class ScannedFolder:
    """What a scan knows of one folder."""

    # It lies in an ignored folder or beside the root, so git is not asked about what it holds.
    is_foreign: bool
    # Its ctime when it was last listed, and how many entries it had.
    listed: int = RACY
    size: int = 0
    # The names of its followed files, and the stamps of those that are regular ones or links.
    files: set[str] = field(default_factory=set)
    stamps: dict[str, int] = field(default_factory=dict)
    # The names of its followed folders.
    folders: set[str] = field(default_factory=set)
    # By name, whether git ignores the entries that it has been asked about.
    is_ignored: dict[str, bool] = field(default_factory=dict)


class Scan:
    """The files of a tree with their stamps. Each `look` finds what has changed since the last.

    `start`, `look` and `files` may be called from any thread.
    """

    def __init__(self, scope: ScanScope) -> None:
        # Filled by `look`. They stay here until taken, so a caller that is cancelled loses none.
        self.changes: collections.deque[FileEvent] = collections.deque()
        self.package_folders: frozenset[str] = frozenset()
        # Folders outside the root, which the next `look` begins to follow.
        self.wanted: collections.deque[str] = collections.deque()
        # The links to folders that have been made, removed or redirected since the start.
        self.relinked: set[str] = set()
        self._root = scope.root
        self._scope = scope
        # By folder and name, the files whose stamp was racy.
        self._racy: set[tuple[str, str]] = set()
        # The folders that are left out for what they hold: environments and checkouts. That can change.
        self.set_apart: set[str] = set()
        # The large ignored folders that nothing imports from, each with its stamp when it was counted.
        self.unread: dict[str, int | None] = {}
        # Those that are followed after all.
        self._imported: set[str] = set()
        # Of the files in the repository that decide what is ignored.
        self._rule_stamps = self._stamp_rules()
        self._neighbours: set[str] = set()
        self._found: list[FileEvent] = []
        # When the server started, in nanoseconds of the wall clock.
        self.began = time.time_ns() - SERVER_HEAD_START_NANOSECONDS
        self._folders: dict[str, ScannedFolder] = {}
        self._links: set[str] = set()
        # The project's links to folders as they were at the start, with their targets.
        self._folder_links: dict[str, str] = {}
        self._lock = threading.Lock()
        self._started = False

    def start(self) -> None:
        with self._lock, self._scope.rules:
            self._visit(self._root)
            self._admit_imported()
            self._folder_links = self._find_folder_links()
            for target in self._folder_links.values():
                if not f"{target}/".startswith(f"{self._root}/"):
                    self._adopt(target)
            # Otherwise a config that was just written would count as changed, and restart the server.
            if self._racy:
                time.sleep(CLOCK_TICK_NANOSECONDS / 1e9)
                self._compare_racy()
            self._started = True

    def settle(self) -> None:
        """Look again at the files whose stamp is `RACY`. Each counts as changed."""
        with self._lock, self._scope.rules:
            self._compare_racy()
            self._publish()

    def _compare_racy(self) -> None:
        racy = self._racy
        self._racy = set()
        for folder, name in racy:
            if folder in self._folders:
                self._compare(folder, name)

    def stamps(self) -> dict[str, int]:
        """By their path from the root, those of all followed files."""
        found = {}
        with self._lock:
            for path, folder in self._folders.items():
                prefix = f"{path}/"[len(self._root) + 1 :]
                for name, stamp in folder.stamps.items():
                    found[prefix + name] = stamp
        return found

    def glance(self) -> bool:
        """Do what `look` does, if that is sure to be quick enough for the loop. Returns whether it did."""
        return False

    def close(self) -> None:
        """It is not used again."""

    def covers(self, path: str) -> bool:
        return path.rpartition("/")[0] in self._folders and self._scope.is_own(path)

    def has_missed(self, path: str) -> bool:
        """Whether the file differs from what the last look found."""
        folder, _, name = path.rpartition("/")
        known = self._folders.get(folder)
        return known is not None and known.stamps.get(name) not in (RACY, stamps.file_stamp(path))

    def links(self, extensions: tuple[str, ...]) -> dict[str, str]:
        """Those to such files and to folders, with their targets."""
        to_files = (link for link in self._links.copy() if link.endswith(extensions))
        return symlinks.targets(to_files) | self._folder_links

    def look(self) -> None:
        with self._lock, self._scope.rules:
            while self.wanted:
                self._adopt(self.wanted.popleft())
            self._look()
            self._follow_rules()
            self._readmit()
            self._admit_imported()
            self._publish()

    def _stamp_rules(self) -> list[int | None]:
        if not (top := checkouts.top_of(self._root)):
            return []
        own, shared = checkouts.git_folders(top)
        return [stamps.stamp(f"{own}/index"), stamps.stamp(f"{shared}/info/exclude")]

    def _follow_rules(self) -> None:
        """Ask git again wherever its answer may have changed."""
        tops = [os.path.dirname(each.path) for each in self._found if each.path.endswith("/.gitignore")]
        known = self._rule_stamps
        self._rule_stamps = self._stamp_rules()
        if known[1:] != self._rule_stamps[1:]:
            tops = [self._root]
        if not tops and known == self._rule_stamps:
            return
        outdated = []
        for path, folder in self._folders.items():
            # The index only decides whether a file that matches a rule is tracked.
            if any(is_within(path, top) for top in tops):
                outdated.append(path)
            elif ignored := [f"{path}/{name}" for name, is_so in folder.is_ignored.items() if is_so]:
                outdated += [path] if len(self._scope.rules.ignored_among(ignored)) < len(ignored) else []
        for path in outdated:
            self._folders[path].is_ignored.clear()
            self._folders[path].listed = RACY
        if outdated:
            self._visit(self._root)

    def _readmit(self) -> None:
        for path in list(filter(self._scope.has_folder, self.set_apart)):
            self.set_apart.discard(path)
            self._list_again(os.path.dirname(path))

    def _admit_imported(self) -> None:
        changed = [each.path for each in self._found if self._scope.is_own(each.path)] if self.unread else []
        for path in self._scope.imported_among(self.unread, changed, self._files):
            del self.unread[path]
            self._imported.add(path)
            self._list_again(os.path.dirname(path))

    def _list_again(self, path: str) -> None:
        if folder := self._folders.get(path):
            folder.listed = RACY
            self._visit(path)

    def _publish(self) -> None:
        self.relinked = {link for link, _ in self._find_folder_links().items() ^ self._folder_links.items()}
        found = self._found
        self._found = []
        found += [
            change._replace(path=path)
            for change in found
            for path in symlinks.other_paths(change.path, self._folder_links)
        ]
        self.changes += self._scope.worth_telling(found, self._files) if found else ()

    def _find_folder_links(self) -> dict[str, str]:
        return symlinks.targets(
            link
            for link in self._links
            if os.path.isdir(link)
            and os.path.islink(link)
            and self.covers(link)
            and may_be_source(link)
            and not self._folders[os.path.dirname(link)].is_ignored.get(os.path.basename(link))
        )

    def _look(self) -> None:
        self._visit(self._root)
        for neighbour in self._neighbours:
            self._visit(neighbour)

    def _adopt(self, neighbour: str) -> None:
        if neighbour in self._folders or len(self._neighbours) >= MAX_NEIGHBOURS or not is_small(neighbour):
            return
        self._neighbours.add(neighbour)
        known = len(self._found)
        self._visit(neighbour)
        # The server may have read them before it asked, so what was written since its start is news.
        self._found[known:] = [each for each in self._found[known:] if changed_at(each.path) >= self.began]

    def files(self, extensions: tuple[str, ...]) -> list[str]:
        """The project's own."""
        with self._lock:
            return self._files(extensions)

    def files_in(self, folder: str, extensions: tuple[str, ...]) -> list[str]:
        """Those that are followed there, be it in the root or beside it."""
        with self._lock:
            return self._files_where(lambda path: is_within(path, folder), extensions)

    def ignored_files(self, extensions: tuple[str, ...]) -> list[str]:
        """Those in the ignored folders that are followed."""
        with self._lock:
            return self._files_where(self._scope.ignored_folder, extensions)

    def _files(self, extensions: tuple[str, ...]) -> list[str]:
        return self._files_where(self._scope.is_own, extensions)

    def _files_where(self, is_wanted: Callable[[str], object], extensions: tuple[str, ...]) -> list[str]:
        return [
            f"{path.rstrip('/')}/{name}"
            for path, folder in self._folders.items()
            if (names := [name for name in folder.stamps if name.endswith(extensions)]) and is_wanted(path)
            for name in names
        ]

    def _visit(self, top: str) -> None:
        """Compare all below this folder. Only folders that have changed are listed again.

        Each step in a tree that is not watched waits for this twice, so it spares calls.
        """
        pending = [top]
        entries = 0
        limit = self._scope.max_entries
        settled = time.time_ns() - CLOCK_TICK_NANOSECONDS
        while pending:
            path = pending.pop()
            known = self._folders.get(path)
            folder = known or self._add_folder(path)
            self._entering(path)
            moment = changed_at(path)
            # A new folder was found to be in the scope when its parent was listed, a moment ago.
            is_just_admitted = not known and moment < settled
            if moment == folder.listed != RACY:
                for name in folder.files:
                    self._compare(path, name)
            elif path == top or is_just_admitted or self._scope.has_folder(path):
                folder.listed = moment if moment < settled else RACY
                self._list(path, folder)
            else:
                self._put_apart(path)
                continue
            entries += folder.size
            if limit and entries > limit:
                raise Unavailable(f"{self._root} has over {limit:,} files")
            pending += [f"{path.rstrip('/')}/{name}" for name in folder.folders]

    def _add_folder(self, path: str) -> ScannedFolder:
        folder = self._folders[path] = ScannedFolder(is_foreign=not self._scope.is_own(path))
        self._record(FileEvent(path, ChangeKind.CREATED, is_folder=True))
        return folder

    def _put_apart(self, path: str) -> None:
        """It has become a checkout or an environment since its parent was listed."""
        parent, name = os.path.split(path)
        self._folders[parent].folders.remove(name)
        self._forget(path)
        self.set_apart.add(path)

    def _list(self, path: str, folder: ScannedFolder) -> None:
        entries = []
        with tolerating(OSError):
            entries = list(os.scandir(path))
        below = [each.path for each in entries if each.is_dir(follow_symlinks=False)]
        others = [each for each in entries if not each.is_dir(follow_symlinks=False)]
        links = [each.path for each in others if each.is_symlink()]
        asked = [each.path for each in others] if self._scope.heeds_ignored_files else links
        folder.is_ignored = {
            e.name: folder.is_ignored[e.name] for e in entries if e.name in folder.is_ignored
        }
        in_scope = [each for each in below if self._is_in_scope(each, folder)]
        self._ask_git(folder, [*in_scope, *asked])
        files = {each.name for each in others if self._has_file(each.path, folder)}
        folders = {os.path.basename(each) for each in in_scope if self._is_followed(each, folder)}
        if self._scope.follows_links:
            self._links.update(each for each in links if os.path.basename(each) in files)
        for name in folder.stamps.keys() - files:
            self._drop(path, name)
        for name in files:
            self._compare(path, name)
        for name in folder.folders - folders:
            self._forget(os.path.join(path, name))
        folder.files = files
        folder.folders = folders
        folder.size = len(entries)

    def _ask_git(self, folder: ScannedFolder, paths: list[str]) -> None:
        """Learn which of these entries of the folder it ignores."""
        if paths and not folder.is_foreign:
            unknown = [path for path in paths if os.path.basename(path) not in folder.is_ignored]
            ignored = self._scope.rules.ignored_among(unknown)
            folder.is_ignored |= {os.path.basename(path): path in ignored for path in unknown}

    def _has_file(self, path: str, folder: ScannedFolder) -> bool:
        name = os.path.basename(path)
        is_ignored = folder.is_foreign or folder.is_ignored.get(name, False)
        return name == ".gitignore" or self._scope.has_file(path, is_ignored=is_ignored)

    def _is_in_scope(self, path: str, parent: ScannedFolder) -> bool:
        """Whether this folder may be followed from its parent. One that is left out is noted."""
        name = os.path.basename(path)
        if name == NPM_FOLDER and not parent.is_foreign:
            self.package_folders |= {path}
        if path == self._root or path in self._neighbours:
            return False
        if not self._scope.has_folder(path):
            if not is_dependency(name):
                self.set_apart.add(path)
            return False
        return True

    def _is_followed(self, path: str, parent: ScannedFolder) -> bool:
        """Whether a folder in the scope is followed, now that git has been asked about it."""
        is_ignored = parent.is_ignored.get(os.path.basename(path), False)
        # One that is followed already stays so, or all its files would seem deleted.
        if is_ignored and path not in self._folders and self._is_unread(path):
            return False
        self.unread.pop(path, None)
        self._set_ignored(path, is_ignored)
        return True

    def _set_ignored(self, top: str, is_ignored: bool) -> None:
        """The scope may have other files in an ignored folder, so all below it must be listed again."""
        if is_ignored == (top in self._scope.ignored):
            return
        self._scope.ignored ^= {top}
        for path, folder in self._folders.items() if top in self._folders else ():
            if is_within(path, top):
                folder.listed = RACY
                folder.is_foreign = not self._scope.is_own(path)
                folder.is_ignored.clear()

    def _is_unread(self, folder: str) -> bool:
        stamp = stamps.stamp(folder)
        if folder in self._imported or (self.unread.get(folder) != stamp and is_small(folder)):
            return False
        self.unread[folder] = stamp
        return True

    def _compare(self, folder: str, name: str, *, written: bool = False) -> None:
        """Every look at an unwatched tree does this for each file, so it spares calls."""
        path = f"{folder.rstrip('/')}/{name}"
        known = self._folders[folder].stamps
        found = stamps.status(path, follow_symlinks=self._scope.follows_links)
        if not (found and (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode))):
            self._drop(folder, name)
            return
        old = known.get(name)
        new = stamps.settled_stamp(found)
        if found.st_nlink > 1:
            self._meeting_hard_link(path)
        if old != new or new == RACY or written:
            known[name] = new
            self._record(FileEvent(path, ChangeKind.CREATED if old is None else ChangeKind.CHANGED))
            if new == RACY:
                self._racy.add((folder, name))

    def _drop(self, folder: str, name: str) -> None:
        if self._folders[folder].stamps.pop(name, None) is not None:
            self._record(FileEvent(os.path.join(folder, name), ChangeKind.DELETED))

    def _forget(self, top: str) -> None:
        pending = [top]
        while pending:
            folder = self._folders.pop(path := pending.pop())
            self._leaving(path)
            pending += [os.path.join(path, name) for name in folder.folders]
            for name in folder.stamps:
                self._record(FileEvent(os.path.join(path, name), ChangeKind.DELETED))
            self._record(FileEvent(path, ChangeKind.DELETED, is_folder=True))

    def _record(self, change: FileEvent) -> None:
        if self._started:
            self._found.append(change)

    def _entering(self, folder: str) -> None:
        """Called before a folder is listed."""

    def _meeting_hard_link(self, path: str) -> None:
        """Called for a file that has another name too."""

    def _leaving(self, folder: str) -> None:
        """Called when a folder is no longer followed."""


class NoScan(Scan):
    """A scan that finds nothing. It is for a linter, which is shown each text that it is asked about."""

    def glance(self) -> bool:
        return True
