"""The files of a work tree that a checker may read, with their stamps."""

import fnmatch
import os
import re

from lspfleet.config.detection import first_bytes
from lspfleet.config.settings import Config
from lspfleet.errors import Unavailable
from lspfleet.files.limits import MAX_TREE_ENTRIES, WATCHED_FOLDERS
from lspfleet.files.paths import exists
from lspfleet.files.scope import Scope
from lspfleet.files.watched_scan import WatchedScan


class CheckedFiles:
    """Says which files any checker of the catalog may read."""

    def __init__(self, config: Config) -> None:
        settings = config.settings
        languages = [each for each in settings.languages.values() if each.reach != "file"]
        inputs = {name for each in languages for name in each.inputs}
        inputs |= {name for each in settings.servers.values() for name in (*each.inputs, *each.restart_on)}
        self._inputs = re.compile("|".join(map(fnmatch.translate, sorted({".gitignore", *inputs}))))
        self._detector = config.detector
        self._importable = tuple(extension for each in languages for extension in each.extensions)
        self.may_watch = settings.watch == "auto"
        self.key = self._inputs.pattern, self._detector.key, self._importable, self.may_watch

    def wants(self, path: str, *, is_ignored: bool = False) -> bool:
        """Of what git ignores, only generated code matters."""
        if is_ignored:
            return path.endswith(self._importable)
        if self._detector.language(path) or self._inputs.match(path.rpartition("/")[2]):
            return True
        # An empty file can become a script with no change to its folder.
        return self._detector.may_be_script(path) and os.path.isfile(path) and not first_bytes(path)


class _SnapshotScope(Scope):
    """The files that a snapshot has. Links, dependencies and other checkouts are left out."""

    follows_links = False
    heeds_ignored_files = True
    max_entries = MAX_TREE_ENTRIES

    def __init__(self, top: str, interest: CheckedFiles) -> None:
        super().__init__(top, os.environ, interest._importable, ())
        self._interest = interest

    def has_folder(self, path: str) -> bool:
        return super().has_folder(path) and not exists(f"{path}/.git")

    def has_file(self, path: str, *, is_ignored: bool) -> bool:
        return self._interest.wants(path, is_ignored=is_ignored) and not os.path.islink(path)


class TreeListing:
    """Keeps the stamps of one work tree's files up to date, for its snapshots."""

    def __init__(self, top: str, interest: CheckedFiles) -> None:
        self.top = top
        self.interest = interest
        self._scope = _SnapshotScope(top, interest)
        self._scan = WatchedScan(self._scope)
        # That of the top when the scan began. None if there is no whole scan.
        self._inode: int | None = None
        self._stamps: dict[str, int] = {}

    def is_ignored(self, folder: str) -> bool:
        return self._scope.ignored_folder(folder) is not None

    def stamps(self) -> dict[str, int]:
        """By their paths from the top. Raises Unavailable."""
        try:
            with os.scandir(self.top):
                inode = os.stat(self.top).st_ino
        except OSError as error:
            raise Unavailable(f"{self.top} cannot be read: {error.strerror}") from None
        known = self._inode
        self._inode = None
        if inode == known:
            self._look()
        else:
            self._begin()
        self._inode = inode
        return self._stamps

    def _begin(self) -> None:
        self._scan.close()
        self._scope.ignored.clear()
        self._scan = WatchedScan(self._scope)
        self._scan.start()
        self._stamps = self._scan.stamps()

    def _look(self) -> None:
        scan = self._scan
        if scan.folder_count >= WATCHED_FOLDERS.stop:
            scan.close()
        elif self.interest.may_watch and scan.folder_count in WATCHED_FOLDERS:
            scan.watch()
        scan.settle()
        scan.look()
        if scan.changes:
            scan.changes.clear()
            self._stamps = scan.stamps()
