"""Kill a busy fleet's processes at random, and count the guarantees that were broken.

Nothing is taken on the fleet's word. The mock servers count each other, the runners check their own answers
and turns, and processes are looked up in /proc.
"""

import argparse
import contextlib
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

import lspfleet
from lspfleet.base import processes
from measure.chaos_runner import LIMIT_SECONDS, ROOTS, WORKTREES
from support.environments import worktree
from support.runs import committed
from support.sandbox import Sandbox, until

CAP = 4
GONE_SECONDS = 2
# A call that the coordinator's death makes start again has its `wait` and `timeout` twice.
HUNG_SECONDS = 4 * LIMIT_SECONDS + 10
# What is still there after this long is an orphan.
ORPHAN_SECONDS = 15
# The log also quotes what dying servers printed, but with its line ends escaped.
OUR_TRACEBACK = "Traceback (most recent call last):\n"
VICTIMS = {
    "runner": 30,
    "server": 22,
    "worker": 22,
    "forkserver": 6,
    "coordinator": 4,
    "runner+server": 5,
    "server+worker": 5,
    "worker+forkserver": 3,
    "worker+coordinator": 2,
    "runner+worker+forkserver+coordinator": 1,
}


class Chaos:
    def __init__(self, box: Sandbox, runners: int, seed: int) -> None:
        self._box, self._random = box, random.Random(seed)
        self.kills: Counter[str] = Counter()
        self.orphans: set[psutil.Process] = set()
        self.hung: set[tuple[str, float]] = set()
        self.longest_call = 0.0
        # Seconds from each kill until all that it should end was gone.
        self.delays: list[float] = []
        self._dying: list[tuple[float, list[psutil.Process]]] = []
        self._runners = {name: self._start_runner(name) for name in (f"runner{n}" for n in range(runners))}

    def _start_runner(self, name: str) -> subprocess.Popen[bytes]:
        (self._box.folder / "calls" / name).unlink(missing_ok=True)
        command = ["-m", "measure.chaos_runner", self._box.folder, name, self._random.getrandbits(32)]
        return self._box.spawn(sys.executable, *command)

    def strike(self) -> None:
        [victims] = self._random.choices(list(VICTIMS), list(VICTIMS.values()))
        while not self._kill(victims.split("+")):
            self.watch(0.02)
        self.kills[victims] += 1

    def _kill(self, roles: list[str]) -> bool:
        """False if there is nobody in one of these roles just now."""
        name = self._random.choice(list(self._runners))
        try:
            cast = self._cast(roles) | {"runner": psutil.Process(self._runners[name].pid)}
            targets = [cast[role] for role in roles]
            top = cast["coordinator"] if "coordinator" in roles else cast.get("worker")
            if roles[-1] == "server" and _runs(cast["server"], "lints"):
                top = cast["server"]  # a worker outlives its linter
            doomed = [top, *processes.descendants(top)] if top else []
        except (psutil.Error, LookupError):
            return False
        for target in targets:
            with contextlib.suppress(psutil.NoSuchProcess):
                target.kill()
        if doomed:
            self._dying.append((time.monotonic(), doomed))
        if "runner" in roles:
            assert self._runners[name].wait() < 0, "a runner ended by itself"
            self._runners[name] = self._start_runner(name)
        return True

    def _cast(self, roles: list[str]) -> dict[str, psutil.Process]:
        """Found by descent, so that what the ledger has yet to record is killed too."""
        if roles == ["runner"]:
            return {}
        if not (pid := lspfleet.status()["coordinator_pid"]):
            raise LookupError
        cast = {"coordinator": psutil.Process(pid)}
        forks = [each for each in cast["coordinator"].children(recursive=True) if _runs(each, "forkserver")]
        if "forkserver" in roles:
            helpers = [each for each in forks if _session(each) == _session(cast["coordinator"])]
            cast["forkserver"] = self._random.choice(helpers)
        if "worker" in roles or "server" in roles:
            cast["worker"] = self._random.choice([each for each in forks if _session(each) == each.pid])
        if "server" in roles:
            cast["server"] = self._random.choice(
                [c for c in cast["worker"].children() if _runs(c, "mock_server")]
            )
        return cast

    def watch(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while True:
            self._watch_the_dying()
            self._watch_calls()
            if time.monotonic() >= deadline:
                return
            time.sleep(0.02)

    def _watch_the_dying(self) -> None:
        dying, self._dying = self._dying, []
        for since, doomed in dying:
            if not (alive := list(filter(processes.is_alive, doomed))):
                self.delays.append(time.monotonic() - since)
            elif time.monotonic() - since > ORPHAN_SECONDS:
                self.orphans.update(alive)
            else:
                self._dying.append((since, alive))

    def _watch_calls(self) -> None:
        for name in self._runners:
            with contextlib.suppress(FileNotFoundError):
                began = (self._box.folder / "calls" / name).stat().st_mtime
                self.longest_call = max(self.longest_call, age := time.time() - began)
                if age > HUNG_SECONDS:
                    self.hung.add((name, began))

    def finish(self) -> None:
        """Let the runners leave. The fleet must then empty itself, with no `stop` to help."""
        (self._box.folder / "finish").touch()
        while not self.hung and (self._dying or any(each.poll() is None for each in self._runners.values())):
            self.watch(0.1)
        assert not any(each.returncode for each in self._runners.values()), "a runner failed"
        self._box.configure(idle_ttl_minutes=0.001, sweep_seconds=0.1, linger_seconds=0.1)
        with contextlib.suppress(AssertionError):
            until(lambda: not self._box.processes(), ORPHAN_SECONDS)
        self.orphans.update(self._box.processes())


def _runs(process: psutil.Process, word: str) -> bool:
    with contextlib.suppress(psutil.Error):
        return word in " ".join(process.cmdline())
    return False


def _session(process: psutil.Process) -> int | None:
    with contextlib.suppress(ProcessLookupError):
        return os.getsid(process.pid)
    return None


def prepare(box: Sandbox) -> None:
    """Two roots get a server that ignores everything but SIGKILL. All have children, and a linter."""
    box.configure(max_servers=CAP, share_worktrees=True)
    box.mock(record=False, delay=0.01, children=["plain", "setsid"], stubborn_in=["root0", "root3"])
    linter = box.mock_linter(record=False, lints=True)
    box.configure(languages={"mock": {"linters": ["lint"]}}, servers={"lint": linter})
    box.configure(servers={"mock": {"keeps_folders_apart": True}})
    for number in range(ROOTS - WORKTREES + 1):
        last = box.project(f"root{number}", {})
    committed(last)
    for number in range(ROOTS - WORKTREES + 1, ROOTS):
        worktree(last, f"../root{number}")
    for name in ("calls", "turns"):
        (box.folder / name).mkdir()


def report(box: Sandbox, chaos: Chaos) -> bool:
    lines = [line.split("\t") for line in (box.folder / "verdicts").read_text().splitlines()]
    verdicts, starts = Counter(verdict for verdict, _ in lines), box.records("start")
    logs = "".join(path.read_text() for path in (box.home / "logs").glob("coordinator.log*"))
    broken = {
        "cap violations": sum(start["siblings"] >= CAP for start in starts),
        "double owners": verdicts["double owner"],
        "orphans": len(chaos.orphans),
        "wrong answers": verdicts["wrong answer"],
        "wrong accounts": verdicts["wrong account"],
        "hung calls": len(chaos.hung),
        "tracebacks in the log": logs.count(OUR_TRACEBACK),
    }
    print(f"kills: {chaos.kills.total()} {dict(chaos.kills.most_common())}")
    print(f"servers started: {len(starts)}, at most {max(start['siblings'] for start in starts) + 1} at once")
    print(f"outcomes: {dict(verdicts.most_common())}")
    details = Counter(f"{v}: {re.sub(r'[0-9]+', 'N', detail)[:150]}" for v, detail in lines if detail)
    for detail, count in details.most_common(12):
        print(f"  {count:5} {detail}")
    for verdict, detail in lines:
        if verdict.startswith(("wrong", "double")):
            print(f"{verdict}: {detail}")
    print(f"longest call: {chaos.longest_call:.1f} s")
    print(
        f"kill to last process gone: median {statistics.median(chaos.delays):.2f} s,"
        f" worst {max(chaos.delays):.2f} s,"
        f" {sum(delay > GONE_SECONDS for delay in chaos.delays)} of {len(chaos.delays)} over {GONE_SECONDS} s"
    )
    print(f"load average: {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")
    for name, count in broken.items():
        print(f"{name}: {count}")
    if OUR_TRACEBACK in logs:
        print(logs[logs.index(OUR_TRACEBACK) :][:3000])
    return not any(broken.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/chaos", description=__doc__)
    parser.add_argument("--runners", type=int, default=16)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pause", type=float, default=0.6, help="mean seconds between kills")
    parser.add_argument("--keep", type=Path, help="a new folder for the ledger and logs, if a count is not 0")
    arguments = parser.parse_args()
    pauses = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Sandbox(Path(folder))) as box:
        os.environ["LSPFLEET_HOME"] = str(box.home)
        prepare(box)
        chaos = Chaos(box, arguments.runners, arguments.seed)
        for _ in range(arguments.kills):
            chaos.watch(pauses.uniform(0, 2 * arguments.pause))
            chaos.strike()
        chaos.finish()
        if report(box, chaos):
            return 0
        if arguments.keep:
            shutil.copytree(folder, arguments.keep)
        return 1


if __name__ == "__main__":
    sys.exit(main())
