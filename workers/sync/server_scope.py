"""What a server is told of: its root, generated code in ignored folders, and its neighbours."""

import os
import re
from collections.abc import Callable, Iterable, Iterator

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_path
from lspfleet.config.launch import Launch
from lspfleet.config.project import Project
from lspfleet.files.changes import ChangeKind, FileEvent
from lspfleet.files.dependencies import is_dependency
from lspfleet.files.paths import folder_and_parents, is_shared
from lspfleet.files.scope import ScanScope


class ServerScope(ScanScope):
    """Outside the project's own files, only source is told of, and only if the project imports it."""

    def __init__(self, launch: Launch, extensions: tuple[str, ...]) -> None:
        super().__init__(launch.root, launch.env, extensions, launch.support.search_path_files)
        # By ignored folder, the changes that wait until the project imports from it.
        self._held: dict[str, dict[str, FileEvent]] = {}

    def worth_telling(
        self, changes: Iterable[FileEvent], own_files: Callable[[tuple[str, ...]], list[str]]
    ) -> list[FileEvent]:
        told = []
        for change in changes:
            is_source = change.is_folder or change.path.endswith(self._extensions)
            if not (folder := self.ignored_folder(change.path)):
                told += [change] if is_source or self.is_own(change.path) else []
            elif is_source:
                self._hold(self._held.setdefault(folder, {}), change)
        with_files = [
            folder
            for folder, held in self._held.items()
            if folder in self.ignored and not all(change.is_folder for change in held.values())
        ]
        imported = self.imported_among(with_files, [change.path for change in told], own_files)
        for folder in imported | (self._held.keys() - self.ignored):
            told += self._held.pop(folder).values()
        return told

    def _hold(self, held: dict[str, FileEvent], change: FileEvent) -> None:
        was_created = change.path in held and held[change.path].kind is ChangeKind.CREATED
        if not (was_created and change.kind is ChangeKind.CHANGED):
            held[change.path] = change

    def neighbours(self, watchers: Iterable[LspObject]) -> Iterator[str]:
        """The folders outside the root that a server has asked to have watched."""
        for watcher in watchers:
            match watcher["globPattern"]:
                case {"baseUri": str(uri) | {"uri": str(uri)}, "pattern": str(relative)}:
                    pattern = os.path.join(to_path(uri), relative)
                case str(pattern) if pattern.startswith("/"):
                    pass
                case _:
                    continue
            folder = os.path.dirname(re.split(r"[*?{]", pattern)[0])
            if not ("*" in pattern or pattern.endswith(self._extensions)) or is_dependency(folder):
                continue
            if folder in folder_and_parents(self.root)[1:]:
                # tsc names whatever folder holds all that it reads, even if that is the whole disk.
                # Needed by tsc 7.1.2.
                folder = Project(self.root, None).work_tree or os.path.dirname(self.root)
            if not f"{folder}/".startswith(self._inside) and not is_shared(folder):
                yield folder
