"""The coordinator's own view of its servers' processes, which holds even when a worker is dead or frozen.

All of this reads the table of processes, so it runs off the loop.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

import psutil

from lspfleet.base import processes
from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.processes.forkserver import is_fork_server

_CONFIRM_SECONDS = 3.0


def confirm_gone(
    marker: str, worker: psutil.Process | None, tidy: bool, other_workers: Callable[[], Collection[int]]
) -> str | None:
    """Kill what is left of a server's tree, its worker included. Returns the cause if some of it survives.

    `tidy` means that the worker saw its last child go, so the rest of the host need not be searched.
    """
    known = {worker} if worker else set()
    if not tidy:
        known.update(processes.marked(marker.__eq__))

    def find() -> list[psutil.Process]:
        if not tidy:
            # In this order, a child whose parent dies meanwhile is seen by one search or the other.
            known.update([child for process in known for child in processes.descendants(process)])
            known.update(_adopted(marker, other_workers))
        return [process for process in known if not _is_gone(process)]

    survivors = processes.kill_until_gone(find, _CONFIRM_SECONDS)
    pids = ", ".join(str(process.pid) for process in survivors)
    return f"process {pids} is still alive {_CONFIRM_SECONDS:g} s after SIGKILL" if survivors else None


def _adopted(marker: str, other_workers: Callable[[], Collection[int]]) -> list[psutil.Process]:
    """Orphans that fell to us when their worker died. One that cleared its environment is ours too."""
    children = psutil.Process().children()
    spared = other_workers()
    return [
        child
        for child in children
        if child.pid not in spared
        and not is_fork_server(child.pid)
        and processes.marker_of(child) in (marker, "")
    ]


def _is_gone(process: psutil.Process) -> bool:
    if processes.is_alive(process):
        return False
    if process.is_running():  # a zombie, so its pid cannot have been reused
        with tolerating(ChildProcessError):
            # Ours to reap. That fails while its other threads are still exiting.
            return os.waitpid(process.pid, os.WNOHANG)[0] != 0
    return True


def end_fork_server() -> None:
    """The next spawn starts it again."""
    found = [child for child in psutil.Process().children() if is_fork_server(child.pid)]
    processes.kill_until_gone(lambda: [*filter(processes.is_alive, found)], _CONFIRM_SECONDS)


def end_descendants() -> None:
    def find() -> list[psutil.Process]:
        return [process for process in processes.descendants(psutil.Process()) if not _is_gone(process)]

    processes.kill_until_gone(find, _CONFIRM_SECONDS)


def measure(workers: Mapping[int, int]) -> dict[int, float]:
    """Resident MiB of each server's tree, given its worker's pid. The workers themselves do not count."""
    children = defaultdict(list)
    for process in processes.descendants(psutil.Process()):
        with tolerating(psutil.Error):
            children[process.ppid()].append(process)

    def below(pid: int) -> float:
        return processes.resident_mib(children[pid]) + sum(below(child.pid) for child in children[pid])

    return {server_id: below(pid) for server_id, pid in workers.items()}
