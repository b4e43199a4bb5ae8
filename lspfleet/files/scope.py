"""Which files a scan follows. The coordinator and the workers each have a scope of their own."""

import os
from collections.abc import Callable, Iterable

from lspfleet.files.changes import FileEvent
from lspfleet.files.ignores import IgnoreRules, may_be_source
from lspfleet.files.paths import folder_and_parents


class Scope:
    """All files in the project's own folders, and in small ignored ones, where generated code may lie."""

    follows_links = True
    # The scan fails beyond this many files and folders.
    max_entries: int | None = None

    def __init__(self, root: str) -> None:
        self.root = root
        # The ignored folders that are followed. The scan keeps this up to date.
        self.ignored: set[str] = set()
        self._inside = os.path.join(root, "")

    def has_folder(self, path: str) -> bool:
        """Whether a folder below the root may be followed, be it ignored or not."""
        return may_be_source(path)

    def has_file(self, path: str, rules: IgnoreRules) -> bool:
        """Whether a file in a followed folder is followed too. The `rules` are that folder's."""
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
