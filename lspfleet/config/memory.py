"""How much memory the fleet has, and how many servers that is worth."""

import math
from pathlib import Path
from typing import NamedTuple

from lspfleet.base.system import cgroups
from lspfleet.base.tolerance import tolerated

GIB = 2**30
_SERVER_BYTES = 1.3 * GIB
MOST_SERVERS = 24
_SERVERS_IF_UNREADABLE = 4


class MemorySize(NamedTuple):
    """How much memory there is, and what that figure comes from."""

    bytes: int | None
    origin: str


def available(filesystem: Path = Path("/")) -> MemorySize:
    """The smaller of RAM, rounded up to a whole GiB, and this process's cgroup limit."""
    ram = _ram()
    limit = cgroups.memory_limit(filesystem)
    if limit is not None and (ram is None or limit < ram):
        return MemorySize(limit, f"a cgroup limit of {limit / GIB:.3g} GiB")
    if ram is not None:
        return MemorySize(ram, f"{ram // GIB} GiB of RAM")
    return MemorySize(None, "a guess, since the host's memory is unreadable")


def derived_cap(memory: MemorySize) -> int:
    if memory.bytes is None:
        return _SERVERS_IF_UNREADABLE
    return min(max(math.floor(memory.bytes / 4 / _SERVER_BYTES), 1), MOST_SERVERS)


def _ram() -> int | None:
    import psutil

    try:
        return math.ceil(psutil.virtual_memory().total / GIB) * GIB
    except OSError:
        tolerated()
        return None
