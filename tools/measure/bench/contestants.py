"""The harness's end of a player: starting it in its venv, giving it edits, and ending its tree."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from lspfleet.base import processes
from measure.bench.workload import Edit
from support.sandbox import REPOSITORY, Sandbox

_PEERS = ("hermes", "serena")


class Contestant(NamedTuple):
    name: str
    player: str
    argument: str
    # Whether it reports only what an edit introduced, or all that the file has.
    new_only: bool


CHECK = Contestant("lspfleet check", "fleet", "check", new_only=False)
EDIT = Contestant("lspfleet edit", "fleet", "edit", new_only=True)
ELSEWHERE = Contestant("lspfleet edit, elsewhere", "fleet", "elsewhere", new_only=True)


def floor(server: str) -> Contestant:
    return Contestant("floor", "floor", server, new_only=False)


def hermes(wait_seconds: float = 5) -> Contestant:
    """The default wait is its own."""
    return Contestant("hermes", "hermes", str(wait_seconds), new_only=True)


def serena(server: str) -> Contestant:
    return Contestant("Serena", "serena", server, new_only=False)


class Answer(NamedTuple):
    seconds: float
    errors: list[int] | None

    def has(self, expected: list[int]) -> bool:
        return self.errors is not None and sorted(self.errors) == sorted(expected)


class Player:
    def __init__(self, process: subprocess.Popen[str], log: Path) -> None:
        assert process.stdin and process.stdout
        self._input, self._output, self._log = process.stdin, process.stdout, log

    def send(self, message: object) -> None:
        print(json.dumps(message), file=self._input, flush=True)

    def receive(self) -> Any:
        if not (line := self._output.readline()):
            raise RuntimeError(f"a player has ended:\n{self._log.read_text()[-4000:]}")
        return json.loads(line)

    def edit(self, root: Path, edit: Edit) -> Answer:
        self.send([str(root), edit.file, edit.text])
        return Answer(*self.receive())


@contextlib.contextmanager
def playing(box: Sandbox, name: str, *arguments: str) -> Iterator[Player]:
    """The player of that name, once it is ready, with a scratch HOME and nothing of the user's."""
    python = REPOSITORY / ".cache/peers" / name / "bin/python" if name in _PEERS else sys.executable
    home = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=box.folder))
    env = {key: os.environ[key] for key in ("PATH", "LSPFLEET_HOME")}
    env |= dict.fromkeys(("HOME", "HERMES_HOME", "SERENA_HOME"), str(home))
    env |= {"PYTHONUTF8": "1", "SERENA_USAGE_REPORTING": "false"}
    command = [python, "-m", f"measure.bench.players.{name}", *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with open(home / "stderr", "w") as log:
        # It is found through the folder, since servers would inherit a PYTHONPATH and search it.
        process = box.spawn(*command, cwd=REPOSITORY / "tools", env=env, stderr=log, **pipes)
    leader = psutil.Process(process.pid)
    try:
        player = Player(process, home / "stderr")
        player.receive()
        yield player
    finally:
        tree = [leader, *processes.descendants(leader)]
        processes.kill_until_gone(lambda: list(filter(processes.is_alive, tree)), seconds=10)
