"""The counterparts of `linux`, from psutil and the standard library. They are written for macOS."""

import functools
import os
import selectors
import socket
import sys
import time
import unicodedata

import psutil

from lspfleet.base.tolerance import tolerated

# On macOS it counts through a sleep, which time.monotonic() does not.
STEADY_CLOCK = time.CLOCK_MONOTONIC
# macOS's poll refuses devices, such as a terminal and /dev/null.
Selector = selectors.SelectSelector


def process_identity(pid: int) -> str | None:
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
    except psutil.NoSuchProcess:
        tolerated()
        return None
    # Needed by psutil 7.2.2. Its create_time() adds what the clock was set by since psutil was imported, so
    # a hook and the coordinator would disagree. This is the kernel's own figure, which it compares itself.
    _, began = getattr(process, "_ident", None) or (pid, process.create_time())
    return f"{pid}:{began}"


def boot_identity() -> str:
    return process_identity(1) or ""


@functools.cache
def machine_identity() -> bytes:
    """A Mac's name changes with the network that it is on, so it goes by the hardware's id."""
    if sys.platform != "darwin":
        return os.fsencode(os.uname().nodename)
    import ctypes

    uuid = ctypes.create_string_buffer(16)
    no_limit = (ctypes.c_long * 2)()
    ctypes.CDLL(None).gethostuuid(uuid, no_limit)
    return uuid.raw


def real_path_of(descriptor: int, path: str) -> str:
    return os.path.realpath(path)


def exit_descriptor(pid: int) -> int | None:
    """The caller must poll."""
    return None


def adopt_orphans() -> None:
    """They fall to init, and only the marker in their environment finds them."""


def is_same_user(connection: socket.socket) -> bool:
    """The mode of the socket's folder alone sees to that."""
    return True


def is_peer_hidden(connection: socket.socket) -> bool:
    return False


def name_and_parent(pid: int) -> tuple[str, int] | None:
    try:
        process = psutil.Process(pid)
        return process.name(), process.ppid()
    except psutil.Error:
        tolerated()
        return None


def cores() -> int:
    return os.cpu_count() or 1


def as_stored(paths: list[str]) -> list[str]:
    """A Mac's disk finds a name whatever its case and its Unicode form, and realpath leaves both as given."""
    names_in = functools.cache(_names_in)

    @functools.cache
    def stored(path: str) -> str:
        folder, name = os.path.split(path)
        if not name:
            return path
        folder = stored(folder)
        if name not in names_in(folder) and os.path.lexists(os.path.join(folder, name)):
            name = next((each for each in names_in(folder) if _folded(each) == _folded(name)), name)
        return os.path.join(folder, name)

    return list(map(stored, paths))


def _names_in(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except (OSError, ValueError):
        tolerated()
        return set()


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
