"""A further language server in a server's process tree. It is counted and ended with that."""

import asyncio
import os
import signal
import subprocess

import psutil
from msgspec import structs

from lspfleet.base import processes
from lspfleet.config.launch import Launch
from lspfleet.workers.lsp.rpc import Rpc
from lspfleet.workers.process import transport
from lspfleet.workers.process.stderr import StderrLog
from lspfleet.workers.process.tree import ProcessTree

_LAST_WORDS_SECONDS = 0.1
# In the environment of a companion and of all that it starts, even a daemon.
_MARKER = "LSPFLEET_COMPANION"


class LinterProcess:
    """The process of a linter that runs beside a server."""

    rpc: Rpc

    def __init__(self, tree: ProcessTree, launch: Launch) -> None:
        """Raises OSError if it cannot be executed."""
        # What follows its name in a sentence.
        self.death: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._stderr = StderrLog(os.devnull)
        self._mark = os.urandom(4).hex()
        pipe = subprocess.PIPE
        marked = structs.replace(launch, env=launch.env | {_MARKER: self._mark})
        self._launch = launch
        self._child = tree.spawn(launch.server.command, marked, stdin=pipe, stderr=pipe)
        self._child.process.returncode = 0  # only the tree may wait for it

    async def connect(self) -> None:
        loop = asyncio.get_running_loop()
        await loop.connect_read_pipe(lambda: self._stderr, self._child.process.stderr)
        self.rpc = await transport.connect(self._child, self._launch.server.socket, self.fail)
        self.rpc.closed.add_done_callback(lambda _: loop.call_later(_LAST_WORDS_SECONDS, self._ended))

    def _ended(self) -> None:
        last_words = self._launch.denial_in(self._stderr.tail) or self._stderr.tail[-400:]
        self.fail(f"ended: {last_words}" if last_words else "ended")

    def fail(self, what: str) -> None:
        if not self.death.done():
            self.death.set_result(what)

    def kill(self) -> None:
        self.fail("was replaced")
        family = processes.descendants(psutil.Process())
        processes.send((e for e in family if processes.variable_of(e, _MARKER) == self._mark), signal.SIGKILL)
        self.rpc.close_input()
