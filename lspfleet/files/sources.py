"""Reading source files as users save them."""

import os
import stat
from collections.abc import Callable

from lspfleet.base import system
from lspfleet.errors import Unavailable
from lspfleet.files.limits import MAX_SOURCE_BYTES

_is_hidden: Callable[[str], bool] | None = None


def hide(is_hidden: Callable[[str], bool]) -> None:
    """From now on, this process reads no source whose real path meets that test."""
    global _is_hidden
    _is_hidden = is_hidden


def check_readable(path: str, *, limit_size: bool = True) -> None:
    """Raise Unavailable, with the cause, unless a server could be shown this file."""
    try:
        path.encode()
        found = os.stat(path)
    except UnicodeEncodeError:
        raise Unavailable("the file's path is not valid UTF-8") from None
    except (FileNotFoundError, NotADirectoryError):
        raise Unavailable("the file does not exist") from None
    except OSError as error:
        raise Unavailable(f"the file cannot be read: {error.strerror}") from None
    if stat.S_ISDIR(found.st_mode):
        raise Unavailable("it is a folder, and this call takes files")
    if not stat.S_ISREG(found.st_mode):
        raise Unavailable("it is not a regular file")
    if limit_size and found.st_size > MAX_SOURCE_BYTES:
        raise Unavailable(f"the file is too large: {found.st_size / 2**20:.1f} MiB, and the limit is 4 MiB")


def read_bytes(path: str) -> bytes:
    check_readable(path)
    try:
        with open(path, "rb", buffering=0) as file:
            if _is_hidden and _is_hidden(system.real_path_of(file.fileno(), path)):
                raise Unavailable(
                    "it lies among credentials or the fleet's own files, which no server may read."
                    " Only the user can allow that, with `allow.read` in lspfleet's config"
                )
            return file.readall()
    except OSError as error:
        raise Unavailable(f"the file cannot be read: {error.strerror}") from None


def read_even_archived(path: str) -> bytes:
    """A server may name a file inside a package's zip archive."""
    archive, mark, name = path.partition(".zip/")
    if not (mark and os.path.isfile(archive := f"{archive}.zip")):
        return read_bytes(path)
    import zipfile  # few projects need it

    try:
        if _is_hidden and _is_hidden(os.path.realpath(archive)):
            raise PermissionError("no server may read it")
        with zipfile.ZipFile(archive) as opened, opened.open(name) as file:
            return file.read(MAX_SOURCE_BYTES)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise Unavailable(f"the file cannot be read from its archive: {error}") from None


def decode(data: bytes, encoding: str = "utf-8-sig") -> str:
    """The text without its byte order mark. Line ends stay as they are."""
    try:
        return data.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise undecodable(error) from None


def undecodable(cause: Exception) -> Unavailable:
    return Unavailable(f"the file cannot be decoded: {cause}. Save it as UTF-8")
