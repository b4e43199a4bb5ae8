"""What a fleet runs, by its processes alone. It stands in for a ledger that cannot be read."""

import os
from collections import defaultdict
from typing import Any

import psutil

from lspfleet.base import processes
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating


def take(home: Home) -> dict[str, Any]:
    """The coordinator's pid and the servers, as `status` gives them."""
    members = processes.members(home.fleet_id)
    coordinator = None
    servers = []
    trees = defaultdict(list)
    for process in members:
        with tolerating(psutil.Error):
            if (number := processes.marker_of(process).partition(":")[2]).isdecimal():
                trees[int(number)].append(process)
            elif (parent := process.parent()) and parent not in members and _is_coordinator(parent):
                coordinator = parent.pid
    for server_id, tree in sorted(trees.items()):
        with tolerating(psutil.Error, OSError):
            servers.append(_server(server_id, tree))
    return {"coordinator_pid": coordinator, "servers": servers}


def _is_coordinator(process: psutil.Process) -> bool:
    """An orphan's parent is a stranger, and `stop` may kill the one that is named here."""
    return "lspfleet.coordinator" in process.cmdline()


def _server(server_id: int, tree: list[psutil.Process]) -> dict[str, Any]:
    # Its guard leads the process group, and the server is the next to be started.
    first = min(tree, key=lambda each: (os.getpgid(each.pid) == each.pid, each.create_time(), each.pid))
    return {
        "server_id": server_id,
        "server": first.name(),
        "root": first.cwd(),
        "state": "unknown",
        "pid": first.pid,
        "worker_pid": first.ppid(),
        "inflight": 0,
        "slots": 0,
        "memory_mib": round(processes.resident_mib(tree), 1),
        "idle_seconds": 0.0,
    }
