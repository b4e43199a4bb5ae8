"""The steps that a change is made of. Each has an inverse, and none overwrites what it does not expect.

Files are written in place and moved by renaming, so they keep their inode, and with it their mode, owner,
group, extended attributes and hard links. That also leaves no draft in the project.
"""

import errno
import os
import stat
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating


class WriteConflict(Exception):
    """Somebody else has changed what is at this path."""


class Write(NamedTuple):
    """Replaces the content of one file. A content of None means that there is no file."""

    path: str
    old: bytes | None
    new: bytes | None

    def inverse(self) -> "Write":
        return Write(self.path, self.new, self.old)

    def perform(self, *, may_be_half_done: bool) -> None:
        found = content(self.path)
        if found == self.new:
            return
        if found != self.old and not (may_be_half_done and self.is_torn(found)):
            raise WriteConflict(self.path)
        if self.new is None:
            os.unlink(self.path)
            return
        flags = os.O_WRONLY | os.O_NOFOLLOW | (os.O_CREAT | os.O_EXCL if found is None else 0)
        with open(os.open(self.path, flags, 0o666), "wb") as file:
            mode = stat.S_IMODE(os.fstat(file.fileno()).st_mode)
            file.write(self.new)
            file.truncate()
            if mode & (stat.S_ISUID | stat.S_ISGID):  # a write clears these
                with tolerating(PermissionError):
                    os.fchmod(file.fileno(), mode)

    def is_torn(self, found: bytes | None) -> bool:
        """Whether a write that was cut short, in either direction, can have left this."""
        old = self.old or b""
        new = self.new or b""
        if found is None or not min(len(old), len(new)) <= len(found) <= max(len(old), len(new)):
            return False
        # After a power cut, a block that never reached the disk reads as zeros.
        return all(byte in old[i : i + 1] + new[i : i + 1] + b"\0" for i, byte in enumerate(found))


class Move(NamedTuple):
    """Renames a file or a folder."""

    source: str
    target: str

    def inverse(self) -> "Move":
        return Move(self.target, self.source)

    def perform(self, *, may_be_half_done: bool) -> None:
        if not os.path.lexists(self.target):
            try:
                os.rename(self.source, self.target)
            except FileNotFoundError:
                raise WriteConflict(self.source) from None
        elif os.path.lexists(self.source):
            raise WriteConflict(self.target)


class MakeFolder(NamedTuple):
    """Makes a folder, or removes it if it is empty. A mode of None leaves it to the umask."""

    path: str
    wanted: bool
    mode: int | None = None

    def inverse(self) -> "MakeFolder":
        return MakeFolder(self.path, not self.wanted, self.mode)

    def perform(self, *, may_be_half_done: bool) -> None:
        if self.wanted and not os.path.isdir(self.path):
            os.mkdir(self.path)
            if self.mode is not None:
                os.chmod(self.path, self.mode)
        elif not self.wanted:
            try:
                os.rmdir(self.path)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTEMPTY, errno.EBUSY):
                    raise


Step = Write | Move | MakeFolder


def content(path: str) -> bytes | None:
    """None if there is no file."""
    if not os.path.lexists(path):
        return None
    if not stat.S_ISREG(os.lstat(path).st_mode):
        raise WriteConflict(path)
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def folders_for(paths: list[str]) -> list[MakeFolder]:
    """The steps that make the missing parents of these paths."""
    missing = set()
    for path in paths:
        while not os.path.lexists(path := os.path.dirname(path)):
            missing.add(path)
    return [MakeFolder(path, wanted=True) for path in sorted(missing)]
