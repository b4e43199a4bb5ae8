"""What an agent's sandbox hides from a command, and the setting that ends it."""

import errno
import fcntl
import os
import socket

from lspfleet.base import system
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.errors import CoordinatorError

# By a variable that it gives its commands: whose sandbox it is, and what allows Unix sockets there.
_SANDBOXES = {
    "CODEX_SANDBOX_NETWORK_DISABLED": (
        "Codex",
        "network_access = true under [sandbox_workspace_write] in its config.toml",
    ),
    "SANDBOX_RUNTIME": ("Claude Code", "sandbox.network.allowAllUnixSockets to true in its settings.json"),
}


def _present() -> list[tuple[str, str]]:
    return [sandbox for variable, sandbox in _SANDBOXES.items() if os.environ.get(variable)]


def is_denial(error: OSError) -> bool:
    """A file's permissions give EACCES. Only a filter on system calls gives this."""
    return error.errno == errno.EPERM


def denial() -> CoordinatorError:
    if present := _present():
        host, setting = present[0]
        cause = f"{host}'s sandbox denies this command the fleet's socket. To allow it, set {setting}"
    else:
        remedies = ". ".join(f"For {host}, set {setting}" for host, setting in _SANDBOXES.values())
        cause = f"a sandbox denies this command the fleet's socket. {remedies}"
    return CoordinatorError(f"{cause}. Hooks and MCP tools run outside the sandbox, and are not affected")


def denies_socket(home: Home) -> bool:
    """It tries a path at which nobody listens, so that no coordinator takes it for a runner."""
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.connect(home.sockets)
    except OSError as error:
        return is_denial(error)
    return False


def refuse_a_start_inside(home: Home) -> None:
    """A coordinator there would give every agent the sandbox's limits, and die with this command."""
    if denies_socket(home):
        raise denial()
    nearest = home.state
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if (present := _present()) and not os.access(nearest, os.W_OK):
        raise CoordinatorError(
            f"no fleet is running, and none can start in {present[0][0]}'s sandbox, where {home.state} is"
            " read-only. The agent's next hook or MCP call starts one outside it"
        )


def hides_coordinator(home: Home) -> bool:
    """Whether one is running whose pid means nothing here, as in a namespace of pids."""
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            probe.connect(home.socket)
            return system.is_peer_hidden(probe)
    except OSError as error:
        return is_denial(error) and _is_locked(home.lock)


def _is_locked(path: str) -> bool:
    with tolerating(OSError), open(path, "rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            tolerated()
            return True
    return False
