"""Being told what changes in folders. The portable side has no such thing, and its callers scan."""

import errno
import re
from collections.abc import Mapping
from typing import NamedTuple

import psutil

from lspfleet.base import system

if system.LINUX:
    from inotify_simple import INotify, flags

    _GONE = flags.DELETE_SELF | flags.MOVE_SELF
    _INSIDE = flags.CREATE | flags.DELETE | flags.MODIFY | flags.ATTRIB | flags.MOVED_FROM | flags.MOVED_TO
    # A write through a memory map gives no other event.
    _INSIDE |= flags.CLOSE_WRITE

_REMOTE = re.compile(
    r"nfs\d?|cifs|smb\w*|9p|virtiofs|vboxsf|ceph|lustre|afs|gpfs|fuse\.(sshfs|glusterfs|rclone|grpcfuse)"
)


class WatchEvent(NamedTuple):
    """One change that inotify reports."""

    watch: int
    # Empty if it is about the watched folder itself.
    name: str
    is_folder: bool
    is_gone: bool
    # Events have been lost.
    is_overflow: bool
    # A file that was open for writing has been closed. It need not have changed.
    is_closing: bool


def is_remote(path: str, mounts: Mapping[str, str]) -> bool:
    """Whether another host may write there. `mounts` has the type of file system at each mount point."""
    around = (each for each in mounts if f"{path}/".startswith(f"{each.rstrip('/')}/"))
    return bool(_REMOTE.fullmatch(mounts.get(max(around, key=len, default=""), "")))


class FolderWatch:
    """One inotify instance."""

    def __init__(self, root: str = "/") -> None:
        """Raises OSError where changes below the root cannot be told, or the user has no instance left."""
        if not system.LINUX:
            raise OSError(errno.ENOSYS, "only Linux tells of changes")
        if is_remote(root, {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}):
            raise OSError(errno.EREMOTE, "inotify is not told of what another host writes")
        self._inotify = INotify(nonblocking=True)

    def add(self, folder: str) -> int:
        return int(self._inotify.add_watch(folder, _INSIDE | _GONE | flags.ONLYDIR))

    def add_file(self, path: str) -> int:
        return int(self._inotify.add_watch(path, flags.MODIFY | flags.CLOSE_WRITE))

    def remove(self, watch: int) -> None:
        self._inotify.rm_watch(watch)

    def read(self) -> list[WatchEvent]:
        """All since the last call. It does not wait."""
        return [
            WatchEvent(
                watch,
                name,
                is_folder=bool(mask & flags.ISDIR),
                is_gone=bool(mask & _GONE),
                is_overflow=bool(mask & flags.Q_OVERFLOW),
                is_closing=bool(mask & flags.CLOSE_WRITE),
            )
            for watch, mask, _, name in self._inotify.read(timeout=0)
        ]

    @property
    def is_closed(self) -> bool:
        return bool(self._inotify.closed)

    def close(self) -> None:
        self._inotify.close()
