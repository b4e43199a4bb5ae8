"""The texts that files held before an edit. Each is a file that is named by its digest."""

import hashlib
import os
import tempfile
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from lspfleet.base.tolerance import tolerating
from lspfleet.errors import CoordinatorError

# A text is stored just before the ledger names it.
_GRACE_SECONDS = 60
# By then the kernel has put a write on the disk.
_WRITEBACK_SECONDS = 120

_written_bytes = 0


def name_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def store(folder: str, content: bytes) -> str:
    """Returns its name in the folder."""
    global _written_bytes
    digest = name_of(content)
    with tolerating(OSError):
        os.utime(os.path.join(folder, digest))
        return digest
    _written_bytes += len(content)
    draft = None
    try:
        os.makedirs(folder, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=folder)
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(draft, os.path.join(folder, digest))
    except OSError as error:
        if draft:
            Path(draft).unlink(missing_ok=True)
        raise CoordinatorError(f"a file's text cannot be saved: {error}") from error
    return digest


def remove_damaged(folder: str, booted_at: float) -> None:
    """Texts are not synced, so a power cut can spoil the latest. One that is missing counts as unknown."""
    with tolerating(OSError), os.scandir(folder) as entries:
        written = {entry.path: entry.stat().st_mtime for entry in entries}
        latest = max((moment for moment in written.values() if moment < booted_at), default=0)
        for path, moment in written.items():
            if latest - _WRITEBACK_SECONDS <= moment <= latest:
                with open(path, "rb") as file:
                    is_whole = name_of(file.read()) == os.path.basename(path)
                if not is_whole:
                    os.unlink(path)


def expire(folder: str, *, keep: Collection[str]) -> None:
    """Remove all but these."""
    oldest = time.time() - _GRACE_SECONDS
    for entry, found in _stored(folder):
        if entry.name not in keep and found.st_mtime < oldest:
            with tolerating(OSError):
                os.unlink(entry.path)


def shrink(folder: str, limit_bytes: float, *, last: Collection[str]) -> None:
    """Remove texts until the rest fit the limit. The largest go first, and these go `last`."""
    excess = sum(found.st_blocks * 512 for _, found in _stored(folder)) - limit_bytes
    if excess <= 0:
        return
    stored = sorted(_stored(folder), key=lambda each: (each[0].name in last, -each[1].st_size))
    for entry, found in stored:
        if excess > 0:
            with tolerating(OSError):
                os.unlink(entry.path)
                excess -= found.st_blocks * 512


def _stored(folder: str) -> Iterator[tuple[os.DirEntry[str], os.stat_result]]:
    with tolerating(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with tolerating(FileNotFoundError):
                yield entry, entry.stat()


def written_bytes() -> int:
    """How much this process has stored."""
    return _written_bytes
