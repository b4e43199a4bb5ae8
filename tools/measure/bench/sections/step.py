"""What the hooks around a shell command cost, if that changes nothing."""

import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from measure import corpora
from measure.bench import gauges
from measure.bench.run import Run
from measure.host import Host
from measure.samples import ms, with_spread
from measure.scratch import scratch_fleet
from measure.tables import at_most_times, figure, target, targets
from support.runs import committed

_LIMIT_SECONDS = 0.15
_HOOKS = 3


def measure(run: Run) -> Iterator[str]:
    rounds = run.size(50, quick=3)
    with scratch_fleet() as box:
        os.environ["CLAUDE_PID"] = str(os.getpid())
        box.connect().conversation("this starts the coordinator")
        small, large = (corpora.django(box.folder / name) for name in ("small", "large"))
        for number in range(9):
            shutil.copytree(large / "django", large / f"django{number}")
        hosts = [Host(box, committed(root), root.name) for root in (small, large)]
        first = [_step(run, host) for host in hosts]
        once, tenfold = zip(*([_step(run, host) for host in hosts] for _ in range(rounds)), strict=True)
        ours, bare, shell = (
            _cpu_seconds(rounds * 4, each)
            for each in (lambda: _step(run, hosts[0]), _bare_python, lambda: _shell(small))
        )
        run.judge(not box.events("spawned") and len(box.sql("SELECT 1 FROM watches")) == 2)
        files = sum(len(names) for _, _, names in os.walk(small / "django"))
    # The host starts a shell for any hook.
    ratio = (ours - _HOOKS * shell) / bare
    yield f"{rounds} commands in a repository with Django's {files:,} files, and in one with ten copies."
    yield targets(
        target(
            "all three hooks", "at most 150 ms", with_spread(once, ms), met=median(once) <= _LIMIT_SECONDS
        ),
        at_most_times("ten times the files", tenfold, once, 10),
        target(
            "their CPU and the fleet's, over `python -IS -c pass`",
            "at most 5 x",
            f"{ratio:.1f} x, which is {ms(ours - _HOOKS * shell)} against {ms(bare)}",
            met=ratio <= 5,
        ),
        figure("the first command", f"{ms(first[0])}, and {ms(first[1])} for ten copies"),
    )


def _step(run: Run, host: Host) -> float:
    call = {"tool_name": "Bash", "tool_input": {"command": "ls django/db"}, "tool_use_id": "call"}
    began = time.monotonic()
    replies = [host.event("PreToolUse", **call), host.event("PostToolUse", **call)]
    replies.append(host.event("PostToolBatch", tool_calls=[call]))
    run.judge(not any(replies))
    return time.monotonic() - began


def _bare_python() -> None:
    subprocess.run([sys.executable, "-IS", "-c", "pass"], check=True)


def _shell(folder: Path) -> None:
    subprocess.run("exit 0", shell=True, cwd=folder, check=True)


def _cpu_seconds(rounds: int, work: Callable[[], object]) -> float:
    def total() -> float:
        return gauges.fleet_cpu_seconds() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = total()
    for _ in range(rounds):
        work()
    return (total() - before) / rounds
