"""Files that sources embed or include. They may lie anywhere, so the scan may not tell of them."""

from collections.abc import Iterable

from lspfleet.files.changes import ChangeKind, FileEvent
from lspfleet.files.stamps import changed_at


class EmbeddedFiles:
    """Follows single files outside the scan, by their times."""

    def __init__(self) -> None:
        self._stamps: dict[str, int] = {}

    def follow(self, paths: Iterable[str]) -> None:
        """Call it before the server reads them. A folder changes when an entry comes or goes."""
        self._stamps = {path: changed_at(path) for path in paths} | self._stamps

    def changes(self) -> list[FileEvent]:
        known = self._stamps
        self._stamps = {path: changed_at(path) for path in self._stamps}
        return [
            FileEvent(
                path,
                (ChangeKind.CHANGED if known[path] else ChangeKind.CREATED) if now else ChangeKind.DELETED,
            )
            for path, now in self._stamps.items()
            if path in known and now != known[path]
        ]
