"""Which files a scan follows. The coordinator and the workers each have a scope of their own."""

import os
import re
from collections.abc import Callable, Iterable, Mapping

from lspfleet.files.changes import FileEvent
from lspfleet.files.ignores import IgnoreRules, may_be_source
from lspfleet.files.paths import folder_and_parents, text_or_empty


class ScanScope:
    """All files in the project's own folders, and in those ignored ones where generated code may lie."""

    # If not, a link counts as a file of its own.
    follows_links = True
    # Whether `has_file` is told which files git ignores, outside the folders that it ignores whole.
    heeds_ignored_files = False
    # The scan fails beyond this many files and folders.
    max_entries: int | None = None

    def __init__(
        self,
        root: str,
        env: Mapping[str, str],
        extensions: tuple[str, ...],
        search_path_files: tuple[str, ...],
    ) -> None:
        """Files that end in one of `search_path_files` can add a folder that no import names."""
        self.root = root
        self.rules = IgnoreRules(root, env)
        # The ignored folders that are followed. The scan keeps this up to date.
        self.ignored: set[str] = set()
        self._extensions = extensions
        self._search_path_files = search_path_files
        self._inside = os.path.join(root, "")
        # By ignored folder, whether the project imports from it.
        self._is_imported: dict[str, bool] = {}

    def has_folder(self, path: str) -> bool:
        """Whether a folder below the root may be followed, be it ignored or not."""
        return may_be_source(path)

    def has_file(self, path: str, *, is_ignored: bool) -> bool:
        """Whether a file in a followed folder is followed too."""
        return True

    def worth_telling(
        self, changes: Iterable[FileEvent], own_files: Callable[[tuple[str, ...]], list[str]]
    ) -> list[FileEvent]:
        """The changes that the scan is to pass on now."""
        return list(changes)

    def is_own(self, path: str) -> bool:
        """Whether it lies below the root, and in no ignored folder."""
        return f"{path}/".startswith(self._inside) and not self.ignored_folder(path)

    def ignored_folder(self, path: str) -> str | None:
        """The outermost one that holds the path."""
        if not (self.ignored and path.startswith(self._inside)):
            return None
        return next((each for each in reversed(folder_and_parents(path)) if each in self.ignored), None)

    def imported_among(
        self, folders: Iterable[str], changed: list[str], own_files: Callable[[tuple[str, ...]], list[str]]
    ) -> set[str]:
        """Those ignored folders that an import or a config names.

        All of the project is read for a folder once. From then on, only the files that have `changed` are.
        """
        folders = set(folders)
        if new := folders - self._is_imported.keys():
            self._is_imported |= dict.fromkeys(new, False)
            changed = own_files((*(each.lstrip("/") for each in self._search_path_files), *self._extensions))
        for path in changed if not all(map(self._is_imported.get, folders)) else ():
            text = text_or_empty(path) if path.endswith(self._search_path_files + self._extensions) else ""
            for folder in folders:
                self._is_imported[folder] |= self._names(path, text, os.path.basename(folder))
        return set(filter(self._is_imported.get, folders))

    def _names(self, path: str, text: str, folder_name: str) -> bool:
        if folder_name not in text:
            return False
        name = rf"(?<![\w-]){re.escape(folder_name)}(?![\w-])"
        importing = rf"\b(?:from|import|require|include|use|mod)\b.*{name}|^\s*\"[\w./]*/{name}"
        return bool(re.search(name if path.endswith(self._search_path_files) else importing, text, re.M))
