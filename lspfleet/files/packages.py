"""Noticing changes among installed packages: one that comes or goes, and a file that is patched in one."""

import os
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from glob import escape, glob
from typing import NamedTuple

from lspfleet.base.system.watching import FolderWatch
from lspfleet.base.tolerance import tolerating
from lspfleet.files.dependencies import INSTALL_RECORDS, NPM_FOLDER, is_installed
from lspfleet.files.limits import MAX_PACKAGE_WATCHES
from lspfleet.files.paths import exists
from lspfleet.files.stamps import installed_stamp, status


class PackageFolder:
    """A folder of installed packages. Tools also write caches there, which are no install."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._stamps: dict[str, int | None] = {}
        self._listing = ""

    def listing(self) -> str:
        """A line for each package, which changes when that is installed again. It costs a few stats."""
        if not self._stamps or any(installed_stamp(path) != known for path, known in self._stamps.items()):
            self._listing = "".join(sorted(self._lines()))
        return self._listing

    def _lines(self) -> Iterator[str]:
        self._stamps = {}
        for name in INSTALL_RECORDS:
            if stamp := installed_stamp(path := f"{self._folder}/{name}"):
                self._stamps[path] = stamp
                yield f"{name} {stamp}\n"
        for folder in (self._folder, *glob(f"{escape(self._folder)}/@*")):
            self._stamps[folder] = installed_stamp(folder)
            with tolerating(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if not entry.name.startswith((".", "__pycache__")):
                        yield f"{entry.path.removeprefix(f'{self._folder}/')} {entry.inode()}\n"


class PackageStamp(NamedTuple):
    """It changes when a file of one package does."""

    number: int
    # When the latest of them was written, in nanoseconds of the wall clock.
    written_at: int


class PackagePatchWatch:
    """Keeps the stamps of some installed packages. It may be called from any thread.

    A file's ctime is no part of a stamp, since it moves whenever uv or pnpm links the file elsewhere.
    """

    def __init__(self) -> None:
        self._stamps: dict[str, PackageStamp] = {}
        # The packages whose stamp holds until inotify says otherwise, and those of which it has said so.
        self._watched: set[str] = set()
        self._touched: set[str] = set()
        # By watch, the packages that it is for.
        self._packages: dict[int, set[str]] = {}
        self._inotify: FolderWatch | None = None
        self._has_tried = False
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            if self._inotify:
                self._inotify.close()
            self._inotify = None
            self._watched.clear()

    def is_still(self) -> bool:
        """Whether it is sure, at no cost, that no package has changed since it was last stamped."""
        if not self._lock.acquire(blocking=False):
            return False
        try:
            self._hear_events()
            return len(self._watched) == len(self._stamps)
        finally:
            self._lock.release()

    def stamps(self, packages: dict[str, tuple[str, ...]], *, is_thorough: bool) -> dict[str, PackageStamp]:
        """Each package comes with the endings of the files that count.

        Unless it `is_thorough`, one that cannot be watched keeps its last stamp.
        """
        with self._lock:
            self._hear_events()
            for package, endings in packages.items():
                is_unsure = package in self._touched or (is_thorough and package not in self._watched)
                if is_unsure or package not in self._stamps:
                    self._stamp(package, endings)
            return {package: self._stamps[package] for package in packages}

    def _hear_events(self) -> None:
        for event in self._inotify.read() if self._inotify else ():
            for package in list(self._watched) if event.is_overflow else self._packages.get(event.watch, ()):
                if package in self._watched:
                    self._watched.remove(package)
                    self._touched.add(package)

    def _stamp(self, package: str, endings: tuple[str, ...]) -> None:
        self._touched.discard(package)
        is_watched = True
        found = list[os.stat_result]()
        for folder, files in _folders_with(package, endings):
            is_watched &= self._watch(folder, package)
            found += filter(None, (status(f"{folder}/{name}") for name in files))
        now = time.time_ns()
        number = hash(tuple(sorted((each.st_ino, each.st_size, each.st_mtime_ns) for each in found)))
        written_at = max((each.st_mtime_ns for each in found if each.st_mtime_ns <= now), default=0)
        self._stamps[package] = PackageStamp(number, written_at)
        if is_watched:
            self._watched.add(package)

    def _watch(self, folder: str, package: str) -> bool:
        with tolerating(OSError):
            if not self._has_tried:
                self._has_tried = True
                self._inotify = FolderWatch()
            if self._inotify and len(self._packages) < MAX_PACKAGE_WATCHES:
                self._packages.setdefault(self._inotify.add(folder), set()).add(package)
                return True
        return False


def installed_among(names: Collection[str], folders: Iterable[str]) -> list[str]:
    """The real path of each package of these names. A link to a project's own source is none."""
    paths = (f"{folder}/{name}" for folder in folders for name in names)
    return list(filter(is_installed, map(os.path.realpath, filter(exists, paths))))


def _folders_with(package: str, endings: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    """Those that have such files, each with their names. A package may be a single file."""
    if os.path.isfile(package):
        yield os.path.dirname(package), [os.path.basename(package)]
    for folder, below, files in os.walk(package):
        below[:] = [name for name in below if name not in (NPM_FOLDER, "__pycache__")]
        if names := [name for name in files if name.endswith(endings)]:
            yield folder, names
