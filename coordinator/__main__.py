"""The coordinator's entry point: win the election, then serve.

With --detach, it leaves its parent at once, and closes stderr when it is serving or has lost the election.
Whatever it writes there first is the reason why it could not start.
"""

import gc
import logging
import logging.handlers
import os
import resource
import signal
import socket
import sys
import tempfile
import time
import traceback

from filelock import FileLock, Timeout

from lspfleet.base import processes, system
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.takeover import take_over
from lspfleet.errors import CoordinatorError

# Long enough for the last coordinator to finish stopping.
_ELECTION_SECONDS = 15
# Some programs close every possible descriptor when they start.
_MOST_DESCRIPTORS = 65_536
# macOS may refuse more than this whatever the hard limit, and its soft limit is only 256.
_OPEN_MAX = 10_240


def main(detached: bool) -> int:
    gc.disable()  # importing makes little garbage, and the daemon turns it on again
    _shed_inheritance()
    home = Home()
    home.prepare()
    lock = FileLock(home.lock, fallback_to_soft=False, thread_local=False)
    if not _win(lock, home):
        if detached:
            return 0
        raise CoordinatorError(f"a coordinator is already serving {home.state}. End it with `lspfleet stop`")
    home.prepare()  # again, since the last coordinator may have removed the sockets' folder as it left
    home.make_room()
    take_over(home)
    os.makedirs(home.logs, exist_ok=True)
    _start_logging(home, detached)
    system.adopt_orphans()
    # Else importing multiprocess searches for a folder that it can write to, which hides a full disk.
    tempfile.tempdir = home.sockets

    from lspfleet.coordinator.processes import forkserver

    survivors = _end_survivors(home)
    home.clear_temporary()
    os.environ[processes.MARKER] = f"{home.fleet_id}:"
    runner_pipe = os.dup(2)
    if detached:  # before the fork server inherits it
        os.dup2(os.open(home.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    try:
        forkserver.start(home.sockets)

        import asyncio

        from lspfleet.coordinator.daemon import Daemon

        async def serve() -> None:
            status = await Daemon(home, lingers=detached).run(survivors, lambda: os.close(runner_pipe))
            # Holding the lock to the very end means that whoever wins it next finds nothing of ours.
            os._exit(status)

        asyncio.run(serve())
    except BaseException:
        with tolerating(OSError):
            os.dup2(runner_pipe, 2)
        raise
    return 0


def _shed_inheritance() -> None:
    """We serve every runner, so what restricted the one that started us should not restrict their servers."""
    os.umask(0o077)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for limit in (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_DATA, resource.RLIMIT_NOFILE):
        hard = resource.getrlimit(limit)[1]
        is_count = limit == resource.RLIMIT_NOFILE
        for soft in [min(hard, _MOST_DESCRIPTORS), min(hard, _OPEN_MAX)] if is_count else [hard]:
            with tolerating(ValueError):
                resource.setrlimit(limit, (soft, hard))
                break


def _win(lock: FileLock, home: Home) -> bool:
    deadline = time.monotonic() + _ELECTION_SECONDS
    while time.monotonic() < deadline:
        with tolerating(Timeout):
            lock.acquire(blocking=False)
            return True
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(home.socket) == 0:
                return False
        time.sleep(0.02)
    raise CoordinatorError(f"another coordinator holds {home.lock} but does not answer. Run `lspfleet stop`")


def _end_survivors(home: Home) -> set[int]:
    """End all that the last coordinator left. Returns the ids of the servers that would not die."""
    markers = map(processes.marker_of, processes.end_survivors(home.fleet_id, seconds=3))
    return {int(number) for marker in markers if (number := marker.partition(":")[2]).isdecimal()}


def _start_logging(home: Home, detached: bool) -> None:
    logging.raiseExceptions = False  # a full disk must not bury the real error
    file = logging.handlers.RotatingFileHandler(home.log, maxBytes=2**20, backupCount=1, encoding="utf-8")
    logging.basicConfig(
        format="%(asctime)s %(message)s", handlers=[file] if detached else [file, logging.StreamHandler()]
    )
    logging.getLogger("lspfleet").setLevel(logging.INFO)


def run() -> None:
    detached = "--detach" in sys.argv
    if detached and os.fork():
        os._exit(0)
    try:
        sys.exit(main(detached))
    except (CoordinatorError, OSError) as error:
        print(error, file=sys.stderr, flush=True)
    except Exception:  # noqa: BLE001
        traceback.print_exc()
    os._exit(1)


if __name__ == "__main__":
    run()
