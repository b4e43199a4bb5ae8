"""What everyday edits and their stop cost, against one run of the checker's own command."""

import os
import random
import re
import resource
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from measure import corpora
from measure.bench import gauges
from measure.bench.run import Run
from measure.host import Host
from measure.scratch import scratch_fleet
from measure.tables import figure, target, targets
from support.projects import use_server
from support.runs import committed, sh
from support.sandbox import Sandbox, until


class Dialect(NamedTuple):
    """How to make everyday edits in one language. `{n}` stands for a number, and `{module}` for a stem."""

    pattern: str
    # The line that ends a function's header, and a statement to follow it.
    header: str
    statement: str
    export: str
    importing: str
    test: str
    empty_module: str


PYTHON = Dialect(
    "*.py",
    r"^(?:def \w+\(.*)?\).*:\n(?=    [^ \"])",
    "    print({n})\n",
    "\n\ndef added_{n}(number):\n    return number + 1\n",
    "from .{module} import added_{n}\n",
    "test_{n}.py",
    "",
)
TYPESCRIPT = Dialect(
    "*.ts*",
    r"^(?:export (?:const|function) \w+.*|\}?\).*)(?:=>|\)) \{\n",
    "  console.log({n});\n",
    "\nexport const added_{n} = (number: number) => number + 1;\n",
    'import {{ added_{n} }} from "./{module}.js";\nvoid added_{n};\n',
    "added_{n}.test.ts",
    "export {};\n",
)


class Match(NamedTuple):
    dialect: Dialect
    copy: Callable[[Path], Path]
    command: str
    # The targets for a warm run and a cold one.
    warm: float
    cold: float | None


MATCHES = {
    "pyright": Match(PYTHON, corpora.litestar, "pyright", 0.5, 0.5),
    "typescript-language-server": Match(TYPESCRIPT, corpora.viem, "tsc --noEmit", 0.5, 0.5),
    "tsc": Match(TYPESCRIPT, corpora.viem, "tsc --noEmit", 1, None),
}
_ONE_EDIT = 0.1


class _Agent:
    """Makes seeded edits through the hooks, and takes the CPU time of all that they lead to."""

    def __init__(self, run: Run, box: Sandbox, root: Path, dialect: Dialect) -> None:
        self._run, self._box, self._dialect = run, box, dialect
        self._host = Host(box, root, "agent")
        self._chance = random.Random(run.seed)
        self._number = 0
        names = sh(root, f"git ls-files '{dialect.pattern}'").stdout.split()
        sources = [root / each for each in names if not re.search(r"\.d\.ts|\btest|example|docs/|/_", each)]
        self._files = [each for each in sources if re.search(dialect.header, each.read_text(), re.MULTILINE)]
        self._exporter = self._files[0]

    def cost(self, *steps: Callable[[], object]) -> float:
        before = self._cpu_seconds()
        for step in steps:
            step()
            until(lambda: not self._box.sql("SELECT 1 FROM jobs WHERE NOT is_done"), seconds=900, every=0.1)
        return self._cpu_seconds() - before

    def _cpu_seconds(self) -> float:
        return gauges.fleet_cpu_seconds() + _children_seconds()

    def _write(self, file: Path, text: str) -> None:
        told = self._host.edit(file, partial(file.write_text, text))
        self._run.judge(": error: " not in told)

    def _fill(self, template: str) -> str:
        return template.format(n=self._number, module=self._exporter.stem)

    def prompt(self) -> None:
        self._host.event("UserPromptSubmit")

    def body(self) -> None:
        text = (file := self._chance.choice(self._files)).read_text()
        end = self._chance.choice(list(re.finditer(self._dialect.header, text, re.MULTILINE))).end()
        self._write(file, text[:end] + self._fill(self._dialect.statement) + text[end:])

    def export(self) -> None:
        self._number += 1
        self._exporter = self._chance.choice([each for each in self._files if self._beside(each)])
        self._write(self._exporter, self._exporter.read_text() + self._fill(self._dialect.export))

    def _beside(self, file: Path) -> list[Path]:
        return [each for each in self._files if each.parent == file.parent and each != file]

    def importing(self) -> None:
        file = self._chance.choice(self._beside(self._exporter))
        self._write(file, file.read_text() + self._fill(self._dialect.importing))

    def test(self) -> None:
        self._write(
            self._exporter.with_name(self._fill(self._dialect.test)), self._fill(self._dialect.importing)
        )

    def leaf(self) -> None:
        """A test gains a line."""
        file = self._exporter.with_name(self._fill(self._dialect.test))
        text = file.read_text() if file.exists() else self._dialect.empty_module
        self._write(file, text + self._fill(self._dialect.statement).lstrip())

    def stop(self) -> None:
        self._run.judge("reason" not in self._host.event("Stop"))


def measure(server: str, run: Run) -> Iterator[str]:
    match = MATCHES[server]
    # Only the checker is measured. The stop may run its command, as it does for any project.
    with scratch_fleet(stop_seconds=570, languages={"typescript": {"linters": []}}) as box:
        os.environ["CLAUDE_PID"] = str(os.getpid())
        if not (root := run.project):
            root = match.copy(box.folder / "project")
            use_server(box, server, root)
            (root / ".gitignore").write_text("node_modules\n.venv\n")
            committed(root)
        box.configure(projects={str(root): {"checks": [match.command]}})
        before = _children_seconds()
        path = os.pathsep.join([f"{root}/node_modules/.bin", os.environ["PATH"]])
        subprocess.run(
            match.command, shell=True, cwd=root, capture_output=True, env=os.environ | {"PATH": path}
        )
        whole = _children_seconds() - before
        box.connect().conversation("this starts the coordinator")
        agent = _Agent(run, box, root, match.dialect)
        try:
            cold = agent.cost(agent.prompt, agent.leaf, agent.stop)
            everyday = agent.body, agent.export, agent.importing, agent.test, agent.body
            rounds = range(run.size(4, quick=2))
            warm = [agent.cost(agent.prompt, *everyday, agent.stop) for _ in rounds][1:]
            bodies = [agent.cost(agent.body) for _ in range(run.size(5, quick=1))]
            leaves = [agent.cost(agent.leaf) for _ in range(run.size(5, quick=1))]
        finally:
            sh(root, "git checkout -q . && git clean -qf -- '*added_*' '*test_[0-9]*.py'")
    yield f"{root.name}, where `{match.command}` takes {whole:.1f} s of CPU."
    yield targets(
        _row("a warm run of five everyday edits and its stop", warm, whole, match.warm),
        _row("an edit of a body", bodies, whole, _ONE_EDIT),
        _row("an edit of a leaf", leaves, whole, _ONE_EDIT),
        _row("a cold run with one leaf and its stop", [cold], whole, match.cold),
    )


def _row(name: str, seconds: list[float], whole: float, limit: float | None) -> list[str]:
    ratio = median(seconds) / whole
    result = (
        f"{ratio:.2f} x ({min(seconds) / whole:.2f} to {max(seconds) / whole:.2f}), {median(seconds):.1f} s"
    )
    return target(name, f"at most {limit} x", result, met=ratio <= limit) if limit else figure(name, result)


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
