"""A scan that Linux tells where to look, so that an unchanged tree costs one system call."""

import errno
import os
from collections.abc import Callable

from lspfleet.base.system.watching import FolderWatch, WatchEvent
from lspfleet.base.tolerance import tolerating
from lspfleet.files.dependencies import DECIDING_FILES
from lspfleet.files.scan import Scan
from lspfleet.files.scope import ScanScope

_FEW = 16


class WatchedScan(Scan):
    """A scan that looks only where inotify reports a change. Without inotify, it looks everywhere."""

    def __init__(self, scope: ScanScope) -> None:
        super().__init__(scope)
        self._inotify: FolderWatch | None = None
        # Inotify is not tried a second time.
        self._has_tried = False
        # Folders were listed before they were watched, so the next look must be a full one.
        self._has_gap = False
        # Read, and not yet followed.
        self._events: list[WatchEvent] = []
        self._paths: dict[int, str] = {}
        self._watches: dict[str, int] = {}
        # By watch, the paths of a file that may be written under a name which no watched folder has.
        self._hard_links: dict[int, set[str]] = {}

    @property
    def folder_count(self) -> int:
        return len(self._folders)

    @property
    def is_watching(self) -> bool:
        return self._inotify is not None

    def distrust_watch(self) -> None:
        """Make the next look a full one. Inotify says nothing of a memory map that is still open."""
        self._has_gap = True

    def watch(self) -> None:
        """Use inotify from now on, if the system has it and the user has an instance left."""
        with self._lock, tolerating(OSError):
            if not self._has_tried:
                self._has_tried = True
                self._has_gap = self._started
                self._inotify = FolderWatch(self._scope.root)

    def close(self) -> None:
        with self._lock:
            self._stop_watching()

    def _stop_watching(self) -> None:
        if self._inotify:
            self._inotify.close()
        self._inotify = None

    def _read_events(self) -> None:
        if self._inotify:
            self._events += self._inotify.read()

    def glance(self) -> bool:
        # If the lock is taken, another thread has read events and is still at work on them.
        if not self._inotify or self._has_gap or self.wanted or not self._lock.acquire(blocking=False):
            return False
        try:
            self._read_events()
            if len(self._events) + len(self._links) > _FEW or self._unwatched_neighbours():
                return False
            if not all(map(self._is_about_one_file, self._events)) or (self._events and self.unread):
                return False
            with self._scope.rules:
                self._follow_events()
            self._publish()
            return True
        finally:
            self._lock.release()

    def _is_about_one_file(self, event: WatchEvent) -> bool:
        is_plain = event.name and event.name not in DECIDING_FILES and not event.is_folder
        return bool(is_plain) and self._scope.is_own(self._paths.get(event.watch, ""))

    def _unwatched_neighbours(self) -> list[str]:
        """No parent's watch tells when one of these is made, or made again."""
        return [each for each in self._neighbours if each not in self._watches and os.path.isdir(each)]

    def _look(self) -> None:
        self._read_events()
        self._follow_events()

    def _follow_events(self) -> None:
        events = self._events
        self._events = []
        is_root_gone = any(event.is_gone and self._paths.get(event.watch) == self._root for event in events)
        if not self._inotify or self._has_gap or is_root_gone or any(event.is_overflow for event in events):
            super()._look()
            self._has_gap = False
            return
        touched = {(self._paths.get(event.watch), event.name, event.is_folder) for event in events}
        written = {(self._paths.get(event.watch), event.name) for event in events if not event.is_closing}
        # Parents come first, so that a folder is settled before the events inside it.
        for folder, name, is_folder in sorted(each for each in touched if each[0] and each[1]):
            if folder in self._folders and (folder, name) in written:
                self._follow(folder, name, is_folder)
            elif folder in self._folders and name in self._folders[folder].files:
                self._compare(folder, name)
        for path in {path for event in events for path in self._hard_links.get(event.watch, ())}:
            if os.path.dirname(path) in self._folders:
                self._compare(*os.path.split(path))
        gone = self._neighbours & {self._paths.get(event.watch) for event in events if event.is_gone}
        for neighbour in gone:
            self._leaving(neighbour)
        for neighbour in gone.union(self._unwatched_neighbours()):
            self._visit(neighbour)
        # A link's target may be where nothing is watched.
        for link in list(self._links):
            folder, name = os.path.split(link)
            if folder in self._folders:
                self._compare(folder, name)
            if not os.path.islink(link):
                self._links.remove(link)

    def _follow(self, folder: str, name: str, is_folder: bool) -> None:
        if is_folder:
            self._follow_folder(folder, name)
        else:
            self._follow_file(folder, name)
        if name in DECIDING_FILES and folder != self._root and folder not in self._neighbours:
            self._follow_folder(*os.path.split(folder))

    def _follow_file(self, folder: str, name: str) -> None:
        path = os.path.join(folder, name)
        known = self._folders[folder]
        if not os.path.lexists(path):
            self._drop(folder, name)
            known.files.discard(name)
            known.is_ignored.pop(name, None)
            return
        is_link = os.path.islink(path)
        if is_link or self._scope.heeds_ignored_files:
            self._ask_git(known, [path])
        if name in known.files or self._has_file(path, known):
            self._compare(folder, name, written=True)
            known.files.add(name)
            if is_link and self._scope.follows_links:
                self._links.add(path)

    def _follow_folder(self, parent: str, name: str) -> None:
        path = os.path.join(parent, name)
        known = self._folders[parent]
        is_in_scope = os.path.isdir(path) and not os.path.islink(path) and self._is_in_scope(path, known)
        if is_in_scope:
            self._ask_git(known, [path])
        if is_in_scope and self._is_followed(path, known):
            known.folders.add(name)
            self._visit(path)
        elif name in known.folders:
            known.folders.remove(name)
            known.is_ignored.pop(name, None)
            self._forget(path)

    def _watch(self, path: str, add: Callable[[FolderWatch, str], int]) -> int | None:
        try:
            return add(self._inotify, path) if self._inotify else None
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.ENOMEM):
                self._stop_watching()  # other programs need watches too
            return None

    def _meeting_hard_link(self, path: str) -> None:
        if watch := self._watch(path, FolderWatch.add_file):
            self._hard_links.setdefault(watch, set()).add(path)

    def _entering(self, folder: str) -> None:
        if not (watch := self._watch(folder, FolderWatch.add)):
            return
        if self._watches.get(folder) != watch:
            self._leaving(folder)
        self._paths[watch] = folder
        self._watches[folder] = watch

    def _leaving(self, folder: str) -> None:
        watch = self._watches.pop(folder, -1)
        # A folder that was moved keeps its watch, which may be known under the new name by now.
        if self._paths.get(watch) == folder and self._inotify:
            del self._paths[watch]
            with tolerating(OSError):
                self._inotify.remove(watch)
