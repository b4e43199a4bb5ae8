"""Source that a project may import without owning it: generated code in ignored folders, and its neighbours.

Only small folders are followed, and only their source files are told of.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_path
from lspfleet.config.project import Project
from lspfleet.files.changes import FileEvent, Kind
from lspfleet.files.dependencies import is_dependency
from lspfleet.files.paths import folder_and_parents, is_shared, text_or_empty
from lspfleet.files.scope import Scope


class ServerScope(Scope):
    """What a server is told of: its root, and the source that the project imports from other folders."""

    def __init__(self, root: str, extensions: tuple[str, ...], search_path_files: tuple[str, ...]) -> None:
        """Files that end in one of `search_path_files` can add a folder that no import names."""
        super().__init__(root)
        self._extensions = extensions
        self._search_path_files = search_path_files
        # By ignored folder, the changes that wait until the project imports from it.
        self._held: dict[str, dict[str, FileEvent]] = {}
        self._is_imported: dict[str, bool] = {}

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
        changed = [change.path for change in told]
        for folder, held in list(self._held.items()):
            if folder in self.ignored:
                if all(change.is_folder for change in held.values()):
                    continue
                unread = (
                    changed
                    if folder in self._is_imported
                    else own_files((".json", ".toml", *self._extensions))
                )
                self._is_imported[folder] = self._is_imported.get(folder) or self._imports(unread, folder)
            if folder not in self.ignored or self._is_imported[folder]:
                told += self._held.pop(folder).values()
        return told

    def _hold(self, held: dict[str, FileEvent], change: FileEvent) -> None:
        was_created = change.path in held and held[change.path].kind is Kind.CREATED
        if not (was_created and change.kind is Kind.CHANGED):
            held[change.path] = change

    def _imports(self, paths: list[str], folder: str) -> bool:
        name = rf"(?<![\w-]){re.escape(os.path.basename(folder))}(?![\w-])"
        importing = re.compile(
            rf"\b(?:from|import|require|include|use|mod)\b.*{name}|^\s*\"[\w./]*/{name}", re.M
        )
        manifests = (path for path in paths if path.endswith(self._search_path_files))
        sources = (path for path in paths if path.endswith(self._extensions))
        return any(re.search(name, text_or_empty(path)) for path in manifests if os.path.isfile(path)) or any(
            importing.search(text_or_empty(path)) for path in sources if os.path.isfile(path)
        )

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
