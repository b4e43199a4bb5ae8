"""Source that a project may import without owning it: generated code in ignored folders, and its neighbours.

Only small folders are followed, and only their source files are told of.
"""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_path
from lspfleet.config.folders import is_dependency, source_files
from lspfleet.config.project import Project, folder_and_parents, is_shared, marker_text
from lspfleet.workers.disk.changes import Change, Kind

MOST_FILES = 5000
# These can put a folder on the search path, so that no import names it.
_MANIFESTS = ("/package.json", "config.json", "/tsconfig.base.json", "/pyproject.toml", "/ty.toml")


def is_small(folder: str) -> bool:
    return not any(itertools.islice(source_files(folder), MOST_FILES, None))


class ExtraFolders:
    def __init__(self, root: str, extensions: tuple[str, ...]) -> None:
        # The ignored folders that are followed.
        self.ignored: set[str] = set()
        self._root, self._extensions = root, extensions
        self._inside = os.path.join(root, "")
        # By ignored folder, the changes that wait until the project imports from it.
        self._held: dict[str, dict[str, Change]] = {}
        self._is_imported: dict[str, bool] = {}

    def is_own(self, path: str) -> bool:
        return f"{path}/".startswith(self._inside) and not self.ignored_folder(path)

    def ignored_folder(self, path: str) -> str | None:
        if not (self.ignored and path.startswith(self._inside)):
            return None
        return next((each for each in reversed(folder_and_parents(path)) if each in self.ignored), None)

    def worth_telling(
        self, changes: Iterable[Change], own_files: Callable[[tuple[str, ...]], list[str]]
    ) -> list[Change]:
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

    def _hold(self, held: dict[str, Change], change: Change) -> None:
        was_created = change.path in held and held[change.path].kind is Kind.CREATED
        if not (was_created and change.kind is Kind.CHANGED):
            held[change.path] = change

    def _imports(self, paths: list[str], folder: str) -> bool:
        name = rf"(?<![\w-]){re.escape(os.path.basename(folder))}(?![\w-])"
        importing = re.compile(
            rf"\b(?:from|import|require|include|use|mod)\b.*{name}|^\s*\"[\w./]*/{name}", re.M
        )
        manifests = (path for path in paths if path.endswith(_MANIFESTS))
        sources = (path for path in paths if path.endswith(self._extensions))
        return any(re.search(name, marker_text(path)) for path in manifests if os.path.isfile(path)) or any(
            importing.search(marker_text(path)) for path in sources if os.path.isfile(path)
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
            if folder in folder_and_parents(self._root)[1:]:
                # tsc names whatever folder holds all that it reads, even if that is the whole disk.
                # Needed by tsc 7.1.2.
                folder = Project(self._root, None).work_tree or os.path.dirname(self._root)
            if not f"{folder}/".startswith(self._inside) and not is_shared(folder):
                yield folder
