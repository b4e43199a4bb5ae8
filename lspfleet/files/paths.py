"""Small questions about paths, and reading a file that need not exist."""

import functools
import logging
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from lspfleet.base.home import user_home
from lspfleet.base.tolerance import tolerating
from lspfleet.files.limits import MAX_TEXT_BYTES

log = logging.getLogger(__name__)


def folder_and_parents(folder: str) -> list[str]:
    folders = [folder]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    return folders


def exists(path: str) -> bool:
    return os.access(path, os.F_OK)  # several times cheaper than a stat that raises


def first_executable(name: str, folders: Iterable[str]) -> str | None:
    paths = (os.path.join(folder, name) for folder in folders)
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def is_shared(folder: str) -> bool:
    """Whether it is like /tmp or a home folder. A manifest that was left there makes it nobody's project."""
    with tolerating(OSError):
        return bool(os.stat(folder).st_mode & stat.S_ISVTX) or folder == user_home()
    return False


def whole_text(path: str) -> str:
    """All of a file's text, for searching or parsing. Raises OSError, also for one that is too large."""
    if os.path.getsize(path) > MAX_TEXT_BYTES:
        raise OSError(f"it is over the limit of {MAX_TEXT_BYTES // 2**20} MiB")
    return Path(path).read_text(encoding="utf-8-sig", errors="replace")


def text_or_empty(path: str) -> str:
    """The `whole_text` of a file that need not exist. One that cannot be read is logged as a warning."""
    if not os.path.isfile(path):
        return ""
    try:
        return whole_text(path)
    except OSError as error:
        _warn_once(f"{path} is passed over, since it cannot be read: {error.strerror or error}")
        return ""


@functools.lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    log.warning("%s", message)
