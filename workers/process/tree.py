"""A server's processes, from the spawn to the proof that none is left.

Three things keep them from outliving the worker. A guard leads their process group and kills it when a pipe
that only the worker holds is closed. On Linux, the worker adopts those that leave the group. And all carry a
marker in their environment, by which they are found if both of those fail.
"""

import asyncio
import contextlib
import itertools
import os
import signal
import subprocess
import time
from collections.abc import Callable
from typing import NamedTuple

import psutil

from lspfleet.base import processes, system
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.config.launch import Launch
from lspfleet.confinement.launcher import ConfinedLauncher

_GUARD = ["/bin/sh", "-c", 'trap "" HUP INT TERM; read _; kill -KILL 0']
_TERM_SECONDS = 0.4
_KILL_SECONDS = 0.25


class ChildProcess(NamedTuple):
    """A process that has been started, with its temporary folder."""

    process: subprocess.Popen[bytes]
    # Its own temporary folder.
    temporary: str


class ProcessTree:
    """A server's process, with all that is started by it or beside it."""

    def __init__(
        self, launch: Launch, marker: str, temporary: str, on_guard_death: Callable[[], None]
    ) -> None:
        """Raises OSError if the server cannot be executed. The coordinator removes the `temporary` folder."""
        loop = asyncio.get_running_loop()
        # The exit code of the server's first process, or minus the signal that killed it.
        self.exited: asyncio.Future[int] = loop.create_future()
        self._on_guard_death = on_guard_death
        self._temporary_folders = (f"{temporary}/{number}" for number in itertools.count())
        self._childless = asyncio.Event()
        system.adopt_orphans()
        loop.add_signal_handler(signal.SIGCHLD, self._reap)

        self._launch = launch
        self._mark = {processes.MARKER: marker}
        pipe = subprocess.PIPE
        nowhere = subprocess.DEVNULL
        self._guard = subprocess.Popen(_GUARD, stdin=pipe, stdout=nowhere, env=self._mark, process_group=0)
        self.launcher = ConfinedLauncher(launch.policy)
        self.server = self.spawn(launch.server.command, launch, stdin=pipe, stderr=pipe)
        self.process = self.server.process

    def spawn(self, command: list[str], launch: Launch, *, stdin: int, stderr: int) -> ChildProcess:
        """Start a program as part of the tree, so that it is counted and ended with the server."""
        # Any of the worktrees that share a server may be deleted under it.
        folder = launch.client_folder or ("/" if launch.folder_key else launch.root)
        os.makedirs(temporary := next(self._temporary_folders))
        env = {name: value.replace("{private}", temporary) for name, value in launch.env.items()}
        launcher = self.launcher if launch is self._launch else ConfinedLauncher(launch.policy)
        process = launcher.start(
            command,
            also_writable=[temporary],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            bufsize=0,
            cwd=folder,
            env=env | self._mark | {"PWD": folder},
            process_group=self._guard.pid,
            umask=0o022,  # the coordinator's own is for its private files
        )
        return ChildProcess(process, temporary)

    async def output_of(self, command: list[str], launch: Launch | None = None) -> str:
        """Run another program to its end, by default in the way that the server runs."""
        launch = launch or self._launch
        process = self.spawn(command, launch, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT).process
        process.returncode = 0  # only `_reap` may wait for it
        reader = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, process.stdout)
        with contextlib.closing(pipe):
            return os.fsdecode(await reader.read())

    def _reap(self) -> None:
        try:
            while (found := os.waitpid(-1, os.WNOHANG))[0]:
                pid = found[0]
                code = os.waitstatus_to_exitcode(found[1])
                if pid == self._guard.pid:
                    self._guard.returncode = code
                    self._on_guard_death()
                elif pid == self.process.pid and not self.exited.done():
                    self.process.returncode = code
                    self.exited.set_result(code)
        except ChildProcessError:
            tolerated()
            self._childless.set()

    async def end(self) -> bool:
        """TERM, then always KILL. Returns whether that provably left nothing."""
        # Without adoption, a child that has left the group is out of sight once its parent has died.
        strays = [] if system.LINUX else processes.descendants(psutil.Process())
        self._signal_group(signal.SIGTERM)
        await asyncio.wait([self.exited], timeout=_TERM_SECONDS)
        self._signal_group(signal.SIGKILL)
        if not system.LINUX:
            processes.send(strays + processes.marked(self._mark[processes.MARKER].__eq__), signal.SIGKILL)
        deadline = time.monotonic() + _KILL_SECONDS
        while not self._childless.is_set() and time.monotonic() < deadline:
            try:
                await asyncio.wait_for(self._childless.wait(), 0.01)
            except TimeoutError:
                tolerated()
                processes.send(processes.descendants(psutil.Process()), signal.SIGKILL)
        # Only a subreaper can conclude from having no children that it has no descendants.
        return self._childless.is_set() and system.LINUX

    def _signal_group(self, number: signal.Signals) -> None:
        # The group's id is the guard's pid, which cannot be reused before we reap it.
        if self._guard.returncode is None:
            with tolerating(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, number)


async def processor_seconds() -> float:
    """What the living processes below this worker have used so far."""

    def measure() -> float:
        total = 0.0
        for process in processes.descendants(psutil.Process()):
            with tolerating(psutil.Error):
                total += sum(process.cpu_times()[:2])
        return total

    return await asyncio.to_thread(measure)


def describe_exit(code: int) -> str:
    return (
        f"exited with code {code}"
        if code >= 0
        else f"was killed by signal {-code} ({signal.strsignal(-code)})"
    )
