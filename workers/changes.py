"""One change on disk."""

from enum import IntEnum
from typing import NamedTuple


class Kind(IntEnum):
    """LSP's FileChangeType."""

    CREATED = 1
    CHANGED = 2
    DELETED = 3


class Change(NamedTuple):
    path: str
    kind: Kind
    is_folder: bool = False
