"""Stamps: numbers that change when a file does, and cost one system call."""

import os
import stat
import time

from lspfleet.base.tolerance import tolerated

# A file's times may lag behind the clock by this much.
CLOCK_TICK_NANOSECONDS = 20_000_000
# What was written within the last tick may be written again with no change to its times. It has this stamp.
RACY = 0


def status(path: str, *, follow_symlinks: bool = True) -> os.stat_result | None:
    try:
        return os.stat(path, follow_symlinks=follow_symlinks)
    except OSError:
        tolerated()
        return None


def stamp(path: str) -> int | None:
    """The stamp of a file or folder, or None if there is none. It is never `RACY`."""
    # Most of these are absent, and this is several times cheaper than a stat that raises.
    found = status(path) if os.access(path, os.F_OK) else None
    return _number(found) if found else None


def settled_stamp(found: os.stat_result) -> int:
    """A stamp that is sure to change with the next write, or else `RACY`."""
    is_racy = 0 <= time.time_ns() - found.st_ctime_ns < CLOCK_TICK_NANOSECONDS
    return RACY if is_racy else _number(found)


def file_stamp(path: str) -> int | None:
    """The `settled_stamp` of a regular file, or None for anything else."""
    found = status(path)
    return settled_stamp(found) if found and stat.S_ISREG(found.st_mode) else None


def installed_stamp(path: str) -> int | None:
    """A stamp without the ctime, which moves whenever uv, pnpm or conda links the file into another place."""
    found = status(path) if os.access(path, os.F_OK) else None
    return hash((found.st_ino, found.st_size, found.st_mtime_ns)) if found else None


def changed_at(path: str) -> int:
    """In nanoseconds of the wall clock. It is 0 if there is no such file."""
    found = status(path)
    return found.st_ctime_ns if found else 0


def last_change(path: str, *, or_its_folder: bool = True) -> int:
    """As `changed_at`, but of a link itself. Of a file that is gone, only the nearest folder can tell."""
    while not (found := status(path, follow_symlinks=False)) and or_its_folder and path != "/":
        path = os.path.dirname(path)
    return found.st_ctime_ns if found else 0


def _number(found: os.stat_result) -> int:
    return found.st_ctime_ns ^ found.st_ino ^ found.st_size << 32
