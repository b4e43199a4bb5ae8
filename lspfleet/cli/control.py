"""lspfleet release, restart, stop and serve."""

import os
import signal
import time
from argparse import Namespace

import psutil
from filelock import FileLock, Timeout

from lspfleet import sandbox
from lspfleet.base import processes
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.cli.commands import NOT_DONE, complain
from lspfleet.client import launcher
from lspfleet.client.blocking import connect
from lspfleet.client.calls import ReleaseOutcome
from lspfleet.client.inspection import status
from lspfleet.client.link import CoordinatorLink, dial
from lspfleet.client.steps import run
from lspfleet.errors import CoordinatorError
from lspfleet.protocol import results, wire
from lspfleet.version import VERSION

_RUNNER: wire.Message = {"name": "lspfleet-cli"}
_ANSWER_SECONDS = 3
_STOP_SECONDS = 10


def release(arguments: Namespace) -> int:
    with connect(_RUNNER["name"], detached=True) as fleet:
        outcome = fleet.release(arguments.id, arguments.force)
        print(outcome)
        if outcome is ReleaseOutcome.BUSY:
            complain("a turn is running. Retry when it has ended, or add --force")
        elif outcome is ReleaseOutcome.FAILED and (owner := fleet.owner(arguments.id)):
            complain(f"the cleanup failed: {owner.cause}. Retry later")
    return 0 if outcome is ReleaseOutcome.RELEASED else NOT_DONE


def restart(arguments: Namespace) -> int:
    _stop(Home(), restart=True)
    if connection := run(CoordinatorLink(_RUNNER, keep_warm=None).connection(start=True)):
        connection.close()
    return 0


def stop(arguments: Namespace) -> int:
    _stop(Home(), restart=False)
    return 0


def _stop(home: Home, *, restart: bool) -> None:
    if sandbox.denies_socket(home):
        raise sandbox.denial()
    if home.awaits_takeover:  # that stops the earlier release's coordinator
        launcher.start_coordinator(home, lambda: not home.awaits_takeover)
    if not os.path.isdir(home.state) and not processes.members(home.fleet_id):
        return
    home.prepare()
    if not restart:
        with tolerating(OSError), open(home.stop_stamp, "wb"):
            os.utime(home.stop_stamp, ns=(time.time_ns(),) * 2)  # the kernel's own stamp may lag
    if sandbox.hides_coordinator(home):  # here its pid may be that of another process
        _ask_to_stop(home, restart)
        with tolerating(Timeout, OSError), FileLock(home.lock, timeout=_STOP_SECONDS, fallback_to_soft=False):
            pass
        return
    pid = status()["coordinator_pid"]
    asked = _ask_to_stop(home, restart)
    with tolerating(psutil.NoSuchProcess):
        if asked or pid:
            coordinator = psutil.Process(asked or pid)
            deadline = time.monotonic() + (_STOP_SECONDS if asked else _ANSWER_SECONDS)
            while processes.is_alive(coordinator) and time.monotonic() < deadline:
                time.sleep(0.005)
            processes.send([coordinator], signal.SIGKILL)
            processes.kill_until_gone(lambda: [*filter(processes.is_alive, [coordinator])], _STOP_SECONDS)
    # A killed coordinator keeps the lock until its last thread has gone.
    # If it is taken after that, a runner has started a new coordinator, which ends survivors itself.
    with tolerating(Timeout), FileLock(home.lock, timeout=1, fallback_to_soft=False):
        if survivors := processes.end_survivors(home.fleet_id, _STOP_SECONDS):
            raise CoordinatorError(
                f"process {', '.join(str(each.pid) for each in survivors)} does not die of SIGKILL"
            )


def _ask_to_stop(home: Home, restart: bool) -> int | None:
    """The coordinator's pid, if it answered."""
    with tolerating(OSError, CoordinatorError):
        if connection := dial(home):
            with connection, connection.makefile("rb") as replies:
                connection.settimeout(_ANSWER_SECONDS)
                connection.sendall(wire.encode({"op": "hello", "version": VERSION, "runner": _RUNNER}))
                if line := replies.readline():
                    connection.sendall(wire.encode({"op": "stop", "restart": restart}))
                    replies.readline()
                    greeting: results.HelloReply = wire.result(wire.decode(line))
                    return greeting["pid"]
    return None


def serve(arguments: Namespace) -> int:
    env = launcher.environment(Home())
    os.chdir("/")
    os.execve(launcher.COMMAND[0], launcher.COMMAND, env)
