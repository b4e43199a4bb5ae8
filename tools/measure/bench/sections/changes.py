"""What ten times the files in a move, or the uses of a renamed name, cost our own processes."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil

import lspfleet
from measure.bench import gauges
from measure.bench.run import Run
from measure.samples import interleaved
from measure.scratch import scratch_fleet
from measure.tables import at_most_times, targets
from support.projects import use_server
from support.sandbox import write

_TIMES, _LIMIT = 10, 12
_FUNCTION = "def total(x: int) -> int:\n    return x\n"

# Given a root and a size, it writes a project, and returns the change that is to be timed.
Load = Callable[[lspfleet.Conversation, Path, int], Callable[..., lspfleet.Change]]


def measure(run: Run) -> Iterator[str]:
    yield "Each change is worked out, written and reported on. The time is the CPU of all but the server, ty."
    loads = {
        "files in a moved folder": (_move, run.size(100, quick=10)),
        "uses in one file": (partial(_rename, "one = total(1)\n"), run.size(2000, quick=200)),
        "uses in one line": (partial(_rename, "one = 'é', total(1); "), run.size(1000, quick=100)),
    }
    rows = []
    for noun, (load, size) in loads.items():
        takers = (partial(_cpu_seconds, run, load, each) for each in (_TIMES * size, size))
        many, few = interleaved(run.size(3, quick=1), *takers)
        rows.append(at_most_times(f"{_TIMES * size:,} {noun}, over {size:,}", many, few, _LIMIT))
    yield targets(*rows)


def _move(chat: lspfleet.Conversation, root: Path, count: int) -> Callable[..., lspfleet.Change]:
    """Each file has an old error, which must be recognised in its new place, and imports the one before."""
    write(root / "old/__init__.py", "")
    for number in range(count):
        imported = f"from old.m{number - 1} import f{number - 1}_0\n" if number else ""
        functions = "".join(_FUNCTION.replace("total", f"f{number}_{each}") for each in range(20))
        write(root / f"old/m{number}.py", f"{imported}wrong: str = 1\n{functions}")
    return partial(chat.move, root / "old", root / "new")


def _rename(use: str, chat: lspfleet.Conversation, root: Path, count: int) -> Callable[..., lspfleet.Change]:
    return partial(chat.rename, write(root / "a.py", f"{_FUNCTION}{use * count}\n"), 1, 5, new_name="cost")


def _cpu_seconds(run: Run, load: Load, size: int) -> float:
    with scratch_fleet() as box:
        chat, root = box.chat(), box.project("root", {"pyproject.toml": "", "first.py": ""})
        use_server(box, "ty", root)
        change = load(chat, root, size)
        chat.check(root / "first.py")
        own = [
            psutil.Process(lspfleet.status()["coordinator_pid"]),
            psutil.Process(box.servers()[0]["worker_pid"]),
        ]
        before = gauges.cpu_seconds(own) + time.process_time()
        report = change(apply=True, timeout=600).report
        spent = gauges.cpu_seconds(own) + time.process_time() - before
    run.judge(report is not None and report.text() == "")
    return spent
