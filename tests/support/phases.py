"""Fixtures and helpers for catching a fleet in the middle of something."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import lspfleet
from lspfleet.client import launcher
from support.faulty_coordinator import Faults
from support.sandbox import is_alive, until

# Where a request can be once it has a server's row.
PHASES = ("reserved", "unrecorded", "initializing", "in flight")


@pytest.fixture
def faults(box, monkeypatch):
    """Every coordinator that this process starts is the faulty one."""
    switches = Faults(box.folder / "faults")
    monkeypatch.setattr(launcher, "COMMAND", switches.command)
    yield switches
    switches.off()


@pytest.fixture
def background(box, faults):
    with ThreadPoolExecutor(32) as pool:
        yield pool.submit
        faults.off()
        box.open_gate("go")


class Trap:
    """Holds the next request for `file` in a phase. Once it is let go, the answer is ["found"]."""

    def __init__(self, box, faults, phase, **mock_options):
        self._box, self._faults, self._phase = box, faults, phase
        self._gate = phase.replace(" ", "-")
        box.mock(start_gate=self._gate if phase == "initializing" else None, **mock_options)
        self.file = box.file(
            self._gate, f"ERROR found\nHOLD {self._gate}\n" if phase == "in flight" else "ERROR found\n"
        )
        if fault := {"routing": "slow-plan", "reserved": "slow-fork", "unrecorded": "deaf"}.get(phase):
            faults.on(fault)

    def records(self, event):
        return [each for each in self._box.records(event) if each["root"] == str(self.file.parent)]

    def has_sprung(self):
        match self._phase:
            case "routing":
                return self._faults.struck("slow-plan")
            case "reserved":
                return self._faults.struck("slow-fork")
            case "unrecorded":
                return self._faults.struck("deaf") == 2
            case "initializing":
                return self.records("initialize")
        return self.records("holding")

    def let_go(self):
        self._faults.off()
        self._box.open_gate(self._gate)


def coordinator():
    return psutil.Process(lspfleet.status()["coordinator_pid"])


def fork_server():
    """Workers are its children, or once it has died, the coordinator's. They have sessions of their own."""
    for child in coordinator().children():
        with contextlib.suppress(psutil.Error):
            if "forkserver" in " ".join(child.cmdline()) and os.getsid(child.pid) != child.pid:
                return child
    return None


def tree(start):
    """The pids of a mock, its children and its worker, from the record of its start."""
    return [start["pid"], *start["children"], start["parent"]]


def kill(*pids):
    """All at once: none gets to react to the death of another."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


def until_gone(pids):
    until(lambda: not any(map(is_alive, pids)), seconds=15)


def states(box):
    return [server["state"] for server in box.servers()]
