"""Reading the memory, descriptors and CPU time of processes."""

import contextlib
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil

import lspfleet
from lspfleet.base import processes
from support.sandbox import MOCK, running

Processes = Iterable[psutil.Process]

_QUIET_SECONDS = 0.06
_LONGEST_WAIT_FOR_QUIET = 10


def own_processes() -> list[psutil.Process]:
    """The coordinator, its fork server, the workers and their guards: a fleet of mocks, less the mocks."""
    coordinator = psutil.Process(lspfleet.status()["coordinator_pid"])
    tree = [coordinator, *processes.descendants(coordinator)]
    mocks = running(Path(MOCK).name, tree)
    return [each for each in tree if each not in mocks]


def pss_mib(of: Processes) -> float:
    return _total(of, lambda each: each.memory_full_info().pss) / 2**20


def resident_mib(of: Processes) -> float:
    return _total(of, lambda each: each.memory_info().rss) / 2**20


def peak_resident_mib(of: Processes) -> float:
    """By the kernel's high-water marks, which miss no peak and cost the measured work nothing."""

    def kibibytes(process: psutil.Process) -> int:
        return sum(map(int, re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())))

    return _total(of, kibibytes) / 2**10


def descriptors(of: Processes) -> int:
    return int(_total(of, psutil.Process.num_fds))


def cpu_seconds(of: Processes) -> float:
    return _total(of, lambda each: sum(each.cpu_times()[:2]))


def fleet_cpu_seconds() -> float:
    """Of the coordinator and all that it has started, even what has ended."""
    coordinator = psutil.Process(lspfleet.status()["coordinator_pid"])
    return _total([coordinator, *processes.descendants(coordinator)], lambda each: sum(each.cpu_times()[:4]))


def await_quiet(of: list[psutil.Process]) -> None:
    """What one contestant does after its answer must not slow down the next."""
    deadline = time.monotonic() + _LONGEST_WAIT_FOR_QUIET
    before = None
    while (now := cpu_seconds(of)) != before and time.monotonic() < deadline:
        before = now
        time.sleep(_QUIET_SECONDS)


def _total(of: Processes, read: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    for process in of:
        with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError):
            total += read(process)
    return total
