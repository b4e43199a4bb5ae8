"""The memory limit of a container or a service on Linux."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from lspfleet.base import system
from lspfleet.base.tolerance import tolerated

# cgroup v1 spells "no limit" as the largest multiple of the page size.
_UNLIMITED = 2**60


def memory_limit(filesystem: Path) -> int | None:
    """The smallest memory limit from this process's cgroup up to the root, in v1, v2 or both."""
    limits = []
    for file in _limit_files(filesystem) if system.LINUX else ():
        text = _read(file).strip()
        if text.isdecimal() and 0 < int(text) < _UNLIMITED:
            limits.append(int(text))
    return min(limits, default=None)


def _limit_files(filesystem: Path) -> Iterator[Path]:
    memberships = {}
    for line in _read(filesystem / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        memberships.update(dict.fromkeys(controllers.split(","), PurePosixPath(path)))

    for line in _read(filesystem / "proc/self/mountinfo").splitlines():
        mount, _, described = line.partition(" - ")
        match mount.split(), described.split():
            case [_, _, _, root, point, *_], ["cgroup2", *_]:
                own = memberships.get("")
                name = "memory.max"
            case [_, _, _, root, point, *_], ["cgroup", _, options] if "memory" in options.split(","):
                own = memberships.get("memory")
                name = "memory.limit_in_bytes"
            case _:
                continue
        # A container's mount may show only the part of the hierarchy below `root`.
        root = _unescape(root)
        point = _unescape(point)
        if own is not None and own.is_relative_to(root) and ".." not in own.parts:
            below = own.relative_to(root)
            for level in (below, *below.parents):
                yield filesystem / point.lstrip("/") / level / name


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        tolerated()
        return ""
