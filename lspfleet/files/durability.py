"""Making what has been written outlast a power cut."""

import errno
import os
from collections.abc import Iterable


def sync(paths: Iterable[str]) -> None:
    """These files and folders, as far as they exist. A file's name is synced with its folder."""
    for path in dict.fromkeys(paths):
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot sync a folder
                raise
        finally:
            os.close(descriptor)
