"""What a linter adds to a warm edit, and what we add to mypy's own daemon."""

import contextlib
import itertools
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import whole_projects
from measure.bench.run import Run
from measure.bench.workload import HTTPX, Script, Subject, check_out, prepare
from measure.samples import interleaved, timed
from measure.scratch import scratch_fleet
from measure.tables import at_most_times, targets
from support.sandbox import Sandbox

_IN_FLASK = Subject("src/flask/helpers.py", "get_debug_flag")


def measure(run: Run) -> Iterator[str]:
    rounds, rows = run.size(30, quick=3), []
    yield f"Edits to a function's body, in httpx and in Flask. Rounds: {rounds}, after three to warm up."
    for server in ("ty", "pyright"):
        with scratch_fleet() as box:
            plain, linted = (check_out(box, name, HTTPX, server) for name in ("plain", "linted"))
            (linted / "ruff.toml").write_text('lint.select = ["F"]\n')
            takers = (editor(run, box, each, prepare(each, HTTPX.wholly_clean)) for each in (linted, plain))
            rows.append(at_most_times(f"{server} with ruff, over without", *warm(rounds, *takers), 1.15))
    with scratch_fleet(languages={"python": {"linters": []}}) as box:
        ours, bare = (whole_projects.flask(box.folder / name) for name in ("ours", "bare"))
        with _dmypy(bare, prepare(bare, _IN_FLASK)) as recheck:
            samples = warm(rounds, editor(run, box, ours, prepare(ours, _IN_FLASK)), recheck)
        rows.append(at_most_times("mypy, over `dmypy recheck`", *samples, 1.15, plus_ms=20))
    yield targets(*rows)


def warm(rounds: int, *takers: Callable[[], float]) -> list[list[float]]:
    return [each[3:] for each in interleaved(rounds + 3, *takers)]


def editor(run: Run, box: Sandbox, root: Path, script: Script) -> Callable[[], float]:
    chat, edits = box.chat(root.name), itertools.chain.from_iterable(iter(script.round, None))

    def take() -> float:
        edit, began = next(edits), time.perf_counter()
        with chat.edit(root / edit.file, timeout=600) as made:
            (root / edit.file).write_text(edit.text)
        seconds = time.perf_counter() - began
        run.judge(
            [each.line for each in made.report.diagnostics if each.severity == "error"] == edit.introduced
        )
        return seconds

    return take


@contextlib.contextmanager
def _dmypy(root: Path, script: Script) -> Iterator[Callable[[], float]]:
    edits, seconds = itertools.chain.from_iterable(iter(script.round, None)), itertools.count(1)

    def dmypy(*arguments: str) -> None:
        subprocess.run([root / ".venv/bin/dmypy", *arguments], cwd=root, capture_output=True)

    def take() -> float:
        edit = next(edits)
        (root / edit.file).write_text(edit.text)
        os.utime(root / edit.file, (next(seconds),) * 2)  # it compares whole seconds
        return timed(dmypy, "recheck")[0]

    dmypy("run")
    try:
        yield take
    finally:
        dmypy("kill")
