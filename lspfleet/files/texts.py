"""The texts that files held before an edit. Each is a file that is named by its digest."""

import hashlib
import os
import tempfile
import time
from collections.abc import Collection

from lspfleet.base.tolerance import tolerating
from lspfleet.errors import CoordinatorError

# A text is stored just before the ledger names it.
_GRACE_SECONDS = 60
# By then the kernel has put a write on the disk.
_WRITEBACK_SECONDS = 120


def name_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def store(folder: str, content: bytes) -> str:
    """Returns its name in the folder."""
    digest = name_of(content)
    try:
        os.makedirs(folder, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=folder)
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(draft, os.path.join(folder, digest))
    except OSError as error:
        raise CoordinatorError(f"the text before the edit cannot be saved: {error}") from error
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


def expire(folder: str, *, keep: Collection[str] = (), seconds: float = _GRACE_SECONDS) -> None:
    """Remove all below the folder that is older than this, but for the names to `keep`."""
    oldest = time.time() - seconds
    for here, folders, files in os.walk(folder, topdown=False):
        for names, remove in ((files, os.unlink), (folders, os.rmdir)):
            for path in (os.path.join(here, name) for name in names if name not in keep):
                with tolerating(OSError):
                    if os.stat(path).st_mtime < oldest:
                        remove(path)
