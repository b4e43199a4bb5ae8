"""Replays a repository's commits through the hooks, and compares each stop with the project's own commands.

It works in the repository itself, since the packages are installed there. It puts HEAD back afterwards.
"""

import argparse
import collections
import itertools
import os
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lspfleet.checks.tools import is_setting
from measure.bench import gauges
from measure.host import Host
from measure.scratch import scratch_fleet
from measure.tables import table
from support.sandbox import Sandbox

_MOST_FILES = 12
_MOST_COMMITS = 400
_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|java|vue|svelte|c|cc|cpp|h)$")
_GIT = (
    "git",
    "-c",
    "user.name=replay",
    "-c",
    "user.email=replay@example.invalid",
    "-c",
    "core.hooksPath=/dev/null",
)

# A file's name, and a diff for it.
Patch = tuple[str, str]


class Repository:
    """The checkout that is replayed in."""

    def __init__(self, top: Path, truth: list[str]) -> None:
        self.top = top
        self._truth = truth
        self._head = self.git("rev-parse", "HEAD").strip()
        self._branch = self.git("branch", "--show-current").strip()

    def git(self, *arguments: str, given: str = "") -> str:
        done = subprocess.run(
            [*_GIT, *arguments], cwd=self.top, input=os.fsencode(given), capture_output=True, check=True
        )
        return os.fsdecode(done.stdout)

    def commits(self) -> Iterator[tuple[str, list[str]]]:
        """Newest first, those that change some source. Each comes with its files."""
        for commit in self.git(
            "rev-list", "--no-merges", "--min-parents=1", f"-{_MOST_COMMITS}", self._head
        ).split():
            names = [each for each in self._differing(f"{commit}^", commit) if not is_setting(each)]
            if len(names) <= _MOST_FILES and any(map(_SOURCE.search, names)):
                yield commit, names

    def _differing(self, one: str, other: str, *options: str) -> list[str]:
        return self.git("diff", "--name-only", "--no-renames", "-z", *options, one, other).split("\0")[:-1]

    def start_before(self, commit: str) -> None:
        """With today's configs and lock files, which fit the packages that are installed."""
        self.git("checkout", "-qf", "--detach", f"{commit}^")
        self.git("clean", "-qfd")
        if settings := list(filter(is_setting, self._differing(f"{commit}^", self._head))):
            self.git("restore", f"--source={self._head}", "--staged", "--worktree", "--", *settings)
            self.git("commit", "-qm", "settings")

    def restore(self) -> None:
        self.git("checkout", "-qf", self._branch or self._head)
        self.git("clean", "-qfd")

    def failure(self) -> str | None:
        """The output of the first command that fails."""
        for command in self._truth:
            done = subprocess.run(command, shell=True, cwd=self.top, capture_output=True, text=True)
            if done.returncode:
                return f"$ {command}\n{done.stdout}{done.stderr}"
        return None


class StepCosts:
    """Makes edits, and keeps whether each was answered within its hook and what it cost by then."""

    def __init__(self, box: Sandbox, host: Host) -> None:
        self.were_answered: list[bool] = []
        self.had_text: list[bool] = []
        self.cpu_seconds: list[float] = []
        self._box, self._host = box, host

    def edit(self, path: Path, write: Callable[[], object]) -> str:
        before = gauges.fleet_cpu_seconds()
        told = self._host.edit(path, write)
        self.were_answered.append(not self._box.sql("SELECT 1 FROM jobs WHERE NOT is_done"))
        self.cpu_seconds.append(gauges.fleet_cpu_seconds() - before)
        self.had_text.append(bool(told))
        return told


class Ending(NamedTuple):
    """How one run ended."""

    outcome: str
    stop_seconds: float
    told: str


def _patches(
    repository: Repository, commit: str, names: list[str], chance: random.Random | None, *, by_hunk: bool
) -> list[Patch]:
    """One for each file, or for each hunk. Given a `chance`, one hunk of a source is left out."""
    parts = {
        name: re.split(
            r"(?m)^(?=@@ )",
            repository.git("diff", "--binary", "--no-renames", f"{commit}^", commit, "--", name),
        )
        for name in names
    }
    hunks = [(name, index) for name in names if _SOURCE.search(name) for index in range(1, len(parts[name]))]
    if chance and hunks:
        name, index = chance.choice(hunks)
        del parts[name][index]
        if len(parts[name]) == 1:
            del parts[name]
    if not by_hunk:
        return [(name, "".join(each)) for name, each in parts.items()]
    return [(name, head + hunk) for name, (head, *hunks) in parts.items() for hunk in hunks or [""]]


def _replay(repository: Repository, host: Host, patches: list[Patch], costs: StepCosts) -> Ending | None:
    """None if the project's commands fail even before the commit."""
    host.event("UserPromptSubmit", prompt="go")
    steps = [
        costs.edit(
            repository.top / name, partial(repository.git, "apply", "--whitespace=nowarn", given=patch)
        )
        for name, patch in patches
    ]
    began = time.monotonic()
    stop = host.event("Stop", stop_hook_active=False)
    seconds = time.monotonic() - began
    host.event("SessionEnd")
    told = "\n".join(
        [*(f"step: {each}" for each in steps if each), *(f"{key}: {text}" for key, text in stop.items())]
    )
    failure = repository.failure()
    if failure:
        repository.git("checkout", "-qf")
        repository.git("clean", "-qfd")
        if earlier := repository.failure():
            print(f"passed over, since this fails before it too: {earlier[:300]!r}", file=sys.stderr)
            return None
    if "still running" in stop.get("systemMessage", "") and "reason" not in stop:
        return Ending("late", seconds, told)
    if "reason" not in stop:
        return Ending("missed" if failure else "passed rightly", seconds, f"{told}\n{failure or ''}")
    if not re.search(r"(?m)^\S.*:\d+:\d+: error: ", stop["reason"].replace("It ends with", "\n ")):
        return Ending("no proof", seconds, told)
    return Ending("blocked rightly" if failure else "false alarm", seconds, told)


def _endings(
    repository: Repository, host: Host, costs: StepCosts, given: argparse.Namespace
) -> Iterator[Ending]:
    chance = random.Random(given.seed)
    for number, (commit, names) in enumerate(repository.commits()):
        # Two runs in three leave a hunk out.
        is_whole = given.by_hunk or not number % 3
        patches = _patches(repository, commit, names, None if is_whole else chance, by_hunk=given.by_hunk)
        repository.start_before(commit)
        host.session = f"replay-{number}"
        if ending := patches and _replay(repository, host, patches, costs):
            details = ending.told if given.verbose or not ending.outcome.endswith("rightly") else ""
            print(
                f"{commit[:10]} {ending.outcome}, {ending.stop_seconds:.1f} s\n{details}".strip(),
                file=sys.stderr,
            )
            yield ending


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="tools/accuracy history", description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument(
        "--truth", action="append", required=True, metavar="COMMAND", help="one of its checks"
    )
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--by-hunk", action="store_true", help="make each hunk a step, and leave none out")
    parser.add_argument("--verbose", action="store_true", help="show all that the model is told")
    arguments = parser.parse_args(words)
    repository = Repository(
        Path(os.environ.get("CALLERS_FOLDER", "."), arguments.repository).resolve(), arguments.truth
    )
    if repository.git("status", "--porcelain"):
        parser.error(f"{repository.top} has changes that are not committed")
    with scratch_fleet() as box:
        try:
            costs = StepCosts(box, host := Host(box, repository.top))
            endings = _endings(repository, host, costs, arguments)
            found = list(itertools.islice(endings, arguments.runs))
        finally:
            repository.restore()
    counts = collections.Counter(each.outcome for each in found)
    seconds = [each.stop_seconds for each in found] or [0]
    outcomes = "passed rightly", "blocked rightly", "missed", "false alarm", "no proof", "late"
    row = [
        *(str(counts[each]) for each in outcomes),
        f"{statistics.median(seconds):.1f}",
        f"{max(seconds):.1f}",
    ]
    print(table(["", *outcomes, "median stop, s", "longest"], [[repository.top.name, *row]]))
    print(f"\n{sum(costs.were_answered)} of {len(costs.were_answered)} steps were answered within the hook.")
    print(f"{sum(costs.had_text)} of them told the model something.")
    print(f"The median step took {statistics.median(costs.cpu_seconds or [0]):.2f} s of CPU by then.")
    return int(not found or any(counts[each] for each in outcomes[2:]))
