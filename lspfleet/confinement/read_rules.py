"""Turning places that must not be read into places that may be, which is all that Landlock can be told.

Each folder on the way to a hidden place is *split*: its other entries are allowed one by one. An entry that
comes to such a folder later is in no rule, so a process that needs it has to be started again.
"""

import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating

# A folder that changed so lately may change again and keep its time.
_CLOCK_TICK_NANOSECONDS = 20_000_000


class _FolderListing(NamedTuple):
    """The entries of a folder, and when that last changed."""

    # None if it does not prove that the folder is unchanged.
    changed_at: int | None
    # The path and the inode of each entry, but for links, which count by their targets.
    entries: set[tuple[str, int]]


class ReadRules:
    """What a process that is started now may read."""

    def __init__(self, hidden: set[str]) -> None:
        on_the_way = {parent for path in hidden for parent in _parents(path)}
        self._not_allowed_whole = hidden | on_the_way
        split = (folder for folder in on_the_way if hidden.isdisjoint([folder, *_parents(folder)]))
        self._at_start = {folder: self._list(folder) for folder in split}
        self._latest = dict(self._at_start)

    def allowed(self) -> Iterator[str]:
        return (path for listing in self._at_start.values() for path, _ in listing.entries)

    def missed(self) -> Iterator[str]:
        """The files and folders that would be allowed now, and came too late."""
        for folder, first in self._at_start.items():
            if _changed_at(folder) != self._latest[folder].changed_at:
                self._latest[folder] = self._list(folder)
            if self._latest[folder] is not first:
                yield from (path for path, _ in self._latest[folder].entries - first.entries)

    def _list(self, folder: str) -> _FolderListing:
        changed_at = _changed_at(folder)
        is_settled = changed_at < time.time_ns() - _CLOCK_TICK_NANOSECONDS
        entries = set()
        with tolerating(OSError), os.scandir(folder) as found:
            entries = {
                (entry.path, entry.inode())
                for entry in found
                if entry.path not in self._not_allowed_whole and not entry.is_symlink()
            }
        return _FolderListing(changed_at if is_settled else None, entries)


def _parents(path: str) -> Iterator[str]:
    while path != "/":
        path = path.rpartition("/")[0] or "/"
        yield path


def _changed_at(folder: str) -> int:
    with tolerating(OSError):
        return os.stat(folder).st_ctime_ns
    return 0
