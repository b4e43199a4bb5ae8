"""What ten times the errors, moved files, formatted files or steps of a run cost in processor time."""

from collections.abc import Callable, Iterator
from pathlib import Path

from measure.bench import gauges
from measure.bench.run import Run
from measure.scratch import scratch_fleet
from measure.tables import Row, at_most_times, targets
from support import runs
from support.projects import PYTHON, project_for
from support.sandbox import write

_TIMES = 10
_LIMIT = 12

# Given an agent in a project with that many files, it does the work. It returns whether all was told rightly.
Load = Callable[[runs.Run, int], bool]


def measure(run: Run) -> Iterator[str]:
    yield "Each load is one run under the hooks and its stop, with a warm ty."
    yield targets(
        _compare(run, "errors on an account", _errors, run.size(400, quick=20)),
        _compare(run, "files in a moved folder", _moves, run.size(100, quick=10)),
        _compare(run, "files that a formatter rewrites", _rewrites, run.size(100, quick=10)),
        _compare(run, "steps in a run", _steps, run.size(10, quick=2), files=10),
    )


def _errors(agent: runs.Run, count: int) -> bool:
    agent.edit("library.py", PYTHON.changed)
    agent.edit("other.py", "a = 1\n")
    return f"left {count} errors" in agent.stop()


def _moves(agent: runs.Run, count: int) -> bool:
    return not agent.shell("git mv users clients") + agent.stop()


def _rewrites(agent: runs.Run, count: int) -> bool:
    return not agent.shell("sed -i s/\\\"/\\'/g users/*.py") + agent.stop()


def _steps(agent: runs.Run, count: int) -> bool:
    told = [agent.shell(f"echo a{number} = 1 >> users/{number % 10}.py") for number in range(count)]
    return not "".join(told) + agent.stop()


def _seconds(run: Run, load: Load, size: int, files: int) -> float:
    with scratch_fleet(stop_seconds=570) as box:
        root = Path(project_for(box, "ty", {"library.py": PYTHON.good}))
        for number in range(files):
            write(root / f"users/{number}.py", f"{PYTHON.calling}number = {number}\n")
        agent = runs.Run(runs.committed(root), seconds=570)
        agent.prompt()
        box.cli("check", root)
        before = gauges.fleet_cpu_seconds()
        run.judge(load(agent, size))
        return gauges.fleet_cpu_seconds() - before


def _compare(run: Run, noun: str, load: Load, size: int, files: int = 0) -> Row:
    rounds = range(run.size(3, quick=1))
    few, many = ([_seconds(run, load, each, files or each) for _ in rounds] for each in (size, _TIMES * size))
    return at_most_times(f"{_TIMES * size:,} {noun}, over {size:,}", many, few, _LIMIT)
