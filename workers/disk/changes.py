"""One change on disk."""

import os
from enum import IntEnum
from typing import NamedTuple

from lspfleet.base.tolerance import tolerated

# A file's times may lag behind the clock by this much.
CLOCK_TICK_NANOSECONDS = 20_000_000


class Kind(IntEnum):
    """LSP's FileChangeType."""

    CREATED = 1
    CHANGED = 2
    DELETED = 3


class Change(NamedTuple):
    path: str
    kind: Kind
    is_folder: bool = False


def changed_at(path: str) -> int:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        tolerated()
        return 0
