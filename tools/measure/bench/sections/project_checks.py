"""What a project's checks cost at a stop, against the same commands by hand."""

import resource
from collections.abc import Iterator
from statistics import median

from measure import corpora
from measure.bench import gauges
from measure.bench.run import Run
from measure.scratch import scratch_fleet
from measure.tables import target, targets
from support import runs
from support.sandbox import Sandbox, write

_COMMANDS = "ruff check .", "ruff format --check .", "mypy django/utils"
_FILES = {
    "Makefile": "check:\n" + "".join(f"\t{each}\n" for each in _COMMANDS),
    "mypy.ini": "[mypy]\nignore_errors = True\n",
    "ruff.toml": '[lint]\nselect = ["F82"]\n',
    ".gitignore": ".*_cache\n",
}


def measure(run: Run) -> Iterator[str]:
    yield f"Django with the checks {', '.join(f'`{each}`' for each in _COMMANDS)}, and warm caches."
    with scratch_fleet(stop_seconds=570) as box:
        # With no server for Python, a stop's cost is that of its checks.
        box.configure(languages={"python": {"servers": ["mock"], "linters": []}})
        box.mock(record=False)
        root = corpora.django(box.folder / "django")
        for name, text in _FILES.items():
            write(root / name, text)
        runs.sh(root, "ruff format -q .")
        agent = runs.Run(runs.committed(root), seconds=570)
        rounds = [_round(box, agent, number) for number in range(run.size(6, quick=2))][1:]
        ours, by_hand = map(median, zip(*rounds, strict=True))
        before = _checks_run(box)
        run.judge(not agent.prompt() + agent.shell("ls") + agent.stop())
        idle = _checks_run(box) - before
        baselines = _baselines(run, box, count := run.size(30, quick=3))
    limit = 1.2 * by_hand + 0.3
    yield targets(
        target(
            "the CPU of a stop",
            "at most 1.2 x by hand, plus 0.3 s",
            f"{ours:.2f} s against {by_hand:.2f} s",
            met=ours <= limit,
        ),
        target("checks after a run that wrote nothing", "none", str(idle), met=not idle),
        target(f"baselines for {count} worktrees", "1", str(baselines), met=baselines == 1),
    )


def _round(box: Sandbox, agent: runs.Run, number: int) -> tuple[float, float]:
    agent.edit("django/utils/extra.py", f"def f{number}() -> None: ...\n")
    before = gauges.fleet_cpu_seconds()
    agent.stop()
    ours = gauges.fleet_cpu_seconds() - before
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for command in _COMMANDS:
        runs.sh(agent.root, command, check=False)
    return ours, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _checks_run(box: Sandbox) -> int:
    return sum(each["server"].startswith("check:") for each in box.events("spawned"))


def _baselines(run: Run, box: Sandbox, count: int) -> int:
    root = runs.committed(box.project("shared", {"ty.toml": "", "old.py": "a: int = ''\n"}))
    before = _checks_run(box)
    for number in range(count):
        runs.sh(root, f"git worktree add -q ../tree-{number}")
        agent = runs.Run(box.folder / f"tree-{number}", f"agent-{number}")
        run.judge(not agent.edit("new.py", f"b = {number}\n") + agent.stop())
    return _checks_run(box) - before - count
