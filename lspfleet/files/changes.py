"""One change on disk."""

from enum import IntEnum
from typing import NamedTuple


class ChangeKind(IntEnum):
    """What has happened to a file. The numbers are those of LSP's FileChangeType."""

    CREATED = 1
    CHANGED = 2
    DELETED = 3


class FileEvent(NamedTuple):
    """A file or folder has been created, changed or deleted."""

    path: str
    kind: ChangeKind
    is_folder: bool = False
