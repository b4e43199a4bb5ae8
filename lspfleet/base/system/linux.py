"""What Linux offers. A hook loads this, so it uses the standard library alone."""

import os
import selectors
import socket
import struct
import time

from lspfleet.base.tolerance import tolerated, tolerating

# Counts through a suspend, like the wall clock, but is never stepped.
STEADY_CLOCK = time.CLOCK_BOOTTIME
# For stdin and stdout, whatever they are. epoll refuses files.
Selector = selectors.PollSelector
_PR_SET_CHILD_SUBREAPER = 36


def process_identity(pid: int) -> str | None:
    """A name for the process that no later one with its pid will share, or None if it has ended."""
    # psutil's create_time() moves with the wall clock on Linux. Start ticks do not.
    try:
        fields = _stat_fields(pid)
    except (FileNotFoundError, ProcessLookupError):
        tolerated()
        return None
    if fields[0] in (b"Z", b"X"):
        return None
    return f"{boot_identity()}:{pid}:{int(fields[19])}"


def boot_identity() -> str:
    """It changes when the machine is started again."""
    with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as boot:
        return boot.read(8)


def machine_identity() -> bytes:
    """What tells this host from others that share the user's home. Containers differ by their names."""
    name = os.fsencode(os.uname().nodename)
    with tolerating(OSError), open("/etc/machine-id", "rb") as machine:
        return name + machine.read()
    return name


def real_path_of(descriptor: int, path: str) -> str:
    """Of the file that was opened by this path, whatever has become of the links on it."""
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _stat_fields(pid: int) -> list[bytes]:
    with open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()


def exit_descriptor(pid: int) -> int | None:
    """A descriptor that becomes readable when the process ends, or None where there is none to be had."""
    try:
        return os.pidfd_open(pid)
    except (AttributeError, OSError):
        tolerated()
        return None


def adopt_orphans() -> None:
    """Become the parent of every descendant that loses its own, so that none can slip away."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def is_same_user(connection: socket.socket) -> bool:
    """Whether the peer runs as we do."""
    return _peer(connection)[1] == os.getuid()


def is_peer_hidden(connection: socket.socket) -> bool:
    """Whether the peer is outside our namespace of pids."""
    return _peer(connection)[0] == 0


def _peer(connection: socket.socket) -> tuple[int, ...]:
    """Its pid, uid and gid."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return struct.unpack("iII", credentials)


def name_and_parent(pid: int) -> tuple[str, int] | None:
    """The name of the program that the process runs, and its parent's pid. None if it has ended."""
    try:
        parent = int(_stat_fields(pid)[1])
        with open(f"/proc/{pid}/cmdline", "rb") as command:
            return os.path.basename(os.fsdecode(command.read(4096).partition(b"\0")[0])).lstrip("-"), parent
    except OSError:
        tolerated()
        return None


def cores() -> int:
    return len(os.sched_getaffinity(0))


def as_stored(paths: list[str]) -> list[str]:
    """These absolute paths, with each name that exists spelled as its folder lists it."""
    return paths
