"""Starting worker processes. Imported before the rest, so that the fork server loads while we do."""

import os
import shutil
import socket
import tempfile
from glob import escape, glob
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import multiprocessing as multiprocess
    from multiprocessing import forkserver, resource_tracker
    from multiprocessing.process import BaseProcess
else:
    import multiprocess
    from multiprocess import forkserver, resource_tracker

from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.protocol.worker_messages import WorkerArguments
from lspfleet.workers import run_worker

_context = multiprocess.get_context("forkserver")


def start(folder: str) -> None:
    """Start the fork server, with its socket in the fleet's own folder."""
    remove_sockets(folder)
    tempfile.tempdir = folder
    _context.set_forkserver_preload(["lspfleet.workers.preload"])
    _do_without_resource_tracker()
    forkserver.ensure_running()


def _do_without_resource_tracker() -> None:
    """That process takes 10 MiB to clean up semaphores and shared memory, and we have neither.

    multiprocess starts none if it has been given a descriptor for one, as each of its children is.
    """
    tracker = vars(resource_tracker._resource_tracker)
    tracker["_fd"] = tracker.get("_fd") or os.open(os.devnull, os.O_WRONLY)


def remove_sockets(folder: str) -> None:
    for stale in glob(f"{escape(folder)}/pymp-*"):
        shutil.rmtree(stale, ignore_errors=True)


def fork_worker(channel: socket.socket, assignment: WorkerArguments) -> "BaseProcess":
    """Blocks until the fork server answers, so call it off the loop."""
    process = _context.Process(target=run_worker, args=(channel, assignment))
    process.start()
    return process


def dispose_of(process: "BaseProcess") -> None:
    """Close the descriptors of a worker that has ended. Call it on the thread that forks."""
    process.join(1)
    with tolerating(ValueError):  # a frozen fork server has not reported the exit
        process.close()


def is_fork_server(pid: int) -> bool:
    """For a child of ours. Every worker leaves our session at once."""
    try:
        return os.getsid(pid) == os.getsid(0)
    except OSError:
        tolerated()
        return False
