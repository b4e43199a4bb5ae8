"""The files of a work tree with their stamps, and which of them a checker may read."""

import fnmatch
import os
import re
from collections.abc import Mapping

from lspfleet.config.detection import first_bytes
from lspfleet.config.settings import Config
from lspfleet.errors import Unavailable
from lspfleet.files import checkouts, stamps
from lspfleet.files.limits import MAX_SOURCE_BYTES, MAX_TREE_ENTRIES, WATCHED_FILES, WATCHED_FOLDERS
from lspfleet.files.paths import exists
from lspfleet.files.scope import ScanScope
from lspfleet.files.watched_scan import WatchedScan


class CheckerFileFilter:
    """Says which files any checker of the catalog may read."""

    def __init__(self, config: Config) -> None:
        settings = config.settings
        languages = [each for each in settings.languages.values() if each.reach != "file"]
        inputs = {name for each in languages for name in each.inputs}
        inputs |= {name for each in settings.servers.values() for name in (*each.inputs, *each.restart_on)}
        self._inputs = re.compile("|".join(map(fnmatch.translate, sorted({".gitignore", *inputs}))))
        self._detector = config.detector
        self._data_languages = {name for name, each in settings.languages.items() if each.holds_data}
        self.importable = tuple(extension for each in languages for extension in each.extensions)
        self.search_path_files = tuple({end for each in languages for end in each.support.search_path_files})
        self.may_watch = settings.watch == "auto"
        self.key = self._inputs.pattern, self._detector.key, self.importable, self.may_watch

    def wants(self, path: str) -> bool:
        if self._detector.language(path) or self._inputs.match(path.rpartition("/")[2]):
            return True
        # An empty file can become a script with no change to its folder.
        return self._detector.may_be_script(path) and os.path.isfile(path) and not first_bytes(path)

    def is_large_data(self, path: str) -> bool:
        """Whether it is of a kind like JSON, and too large for any server."""
        if self._detector.language(path) not in self._data_languages:
            return False
        found = stamps.status(path)
        return found is not None and found.st_size > MAX_SOURCE_BYTES

    def needs_a_copy(self, path: str) -> bool:
        """In a private copy of the checkout, a link will do for any other file."""
        return self.wants(path) and not self.is_large_data(path)


class _StateScope(ScanScope):
    """The files that a state has. Of what git ignores, only generated code matters."""

    follows_links = False
    heeds_ignored_files = True
    max_entries = MAX_TREE_ENTRIES

    def has_folder(self, path: str) -> bool:
        return super().has_folder(path) and not exists(f"{path}/.git")

    def has_file(self, path: str, *, is_ignored: bool) -> bool:
        return path.endswith(self._extensions) if is_ignored else not path.endswith("/.git")


class TreeListing:
    """Keeps the stamps of one work tree's files up to date, for its states."""

    def __init__(self, top: str, interest: CheckerFileFilter, env: Mapping[str, str]) -> None:
        self.top = top
        self.interest = interest
        self._env = env
        self._begin_scan()
        # That of the top when the scan began. None if there is no whole scan.
        self._inode: int | None = None
        self._stamps: dict[str, int] = {}
        # The ignored folders that the project imports from.
        self._imported: set[str] = set()

    def _begin_scan(self) -> None:
        interest = self.interest
        self._scope = _StateScope(self.top, self._env, interest.importable, interest.search_path_files)
        self._scan = WatchedScan(self._scope)

    def close(self) -> None:
        self._scan.close()

    def is_ignored(self, folder: str) -> bool:
        return self._scope.ignored_folder(folder) is not None

    def is_unread(self, path: str) -> bool:
        """Whether it lies in an ignored folder that nothing imports from, such as a build's output."""
        return (folder := self._scope.ignored_folder(path)) is not None and folder not in self._imported

    @property
    def is_watched(self) -> bool:
        return self._scan.is_watching

    @property
    def set_apart(self) -> frozenset[str]:
        """The environments and checkouts inside it."""
        return frozenset(self._scan.set_apart) | self._scan.package_folders

    def checkouts(self) -> list[str]:
        """Its submodules and the like. A linked worktree is no part of it."""
        found = (each for each in self._scan.set_apart if exists(f"{each}/.git"))
        return sorted(e for e in found if not (checkouts.is_linked_worktree(e) or self.is_ignored(e)))

    def own_names(self) -> list[str]:
        """Those of the files outside ignored folders, from the top."""
        return [path.removeprefix(f"{self.top}/") for path in self._scan.files(("",))]

    def unlisted(self) -> list[str]:
        return sorted(f"{each.removeprefix(f'{self.top}/')}/" for each in self._scan.unread)

    def stamps(self, *, is_thorough: bool = False) -> dict[str, int]:
        """By their paths from the top. If it `is_thorough`, it does not trust inotify. Raises Unavailable."""
        try:
            with os.scandir(self.top):
                inode = os.stat(self.top).st_ino
        except OSError as error:
            raise Unavailable(f"{self.top} cannot be read: {error.strerror}") from None
        known = self._inode
        self._inode = None
        if inode == known:
            self._look(is_thorough)
        else:
            self._scan.close()
            self._begin_scan()
            self._scan.start()
            self._take_changes([])
        self._inode = inode
        return self._stamps

    def _look(self, is_thorough: bool) -> None:
        scan = self._scan
        if scan.folder_count >= WATCHED_FOLDERS.stop:
            scan.close()
        elif self.interest.may_watch and (
            scan.folder_count in WATCHED_FOLDERS or len(self._stamps) >= WATCHED_FILES
        ):
            scan.watch()
        if is_thorough:
            scan.distrust_watch()
        scan.settle()
        scan.look()
        if scan.changes:
            self._take_changes([each.path for each in scan.changes])
            scan.changes.clear()

    def _take_changes(self, changed: list[str]) -> None:
        self._stamps = self._scan.stamps()
        with_code = set(map(self._scope.ignored_folder, self._scan.ignored_files(self.interest.importable)))
        own = list(filter(self._scope.is_own, changed))
        self._imported = self._scope.imported_among(filter(None, with_code), own, self._scan.files)
