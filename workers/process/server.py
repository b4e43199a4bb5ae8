"""One running server: its processes, its pipes, and why it ended."""

import asyncio
import time
from typing import Any, NamedTuple

from lspfleet.config.launch import Launch
from lspfleet.workers.lsp.rpc import Rpc
from lspfleet.workers.process import transport
from lspfleet.workers.process.stderr import StderrLog
from lspfleet.workers.process.tree import ProcessTree, describe_exit, processor_seconds

_ORDERLY_EXIT_SECONDS = 0.8
# The exit, the end of stdout and the end of stderr come in any order.
_LAST_WORDS_SECONDS = 0.1
# A launcher may leave the real server behind and exit. One that has not answered by then has left none.
_LAUNCHER_SECONDS = 5
_FROZEN_SECONDS = 15
_IDLE_SHARE = 0.002


class ExitCause(NamedTuple):
    """Why a server has ended."""

    # Follows the server's name in a sentence.
    what: str
    # It was killed, so that it may well work next time.
    violent: bool = False


class ServerProcess:
    """A running language server."""

    rpc: Rpc

    def __init__(self, launch: Launch, marker: str, log: str, temporary: str) -> None:
        self.death: asyncio.Future[ExitCause] = asyncio.get_running_loop().create_future()
        self.initialized = False
        self.stderr = StderrLog(log)
        self._socket = launch.server.socket
        self.tree = ProcessTree(
            launch, marker, temporary, lambda: self.fail("lost the guard of its process group", violent=True)
        )

    async def connect(self) -> None:
        await asyncio.get_running_loop().connect_read_pipe(lambda: self.stderr, self.tree.process.stderr)
        self.rpc = await transport.connect(self.tree.server, self._socket, self.fail)
        self._watching = asyncio.create_task(self._watch())

    def fail(self, what: str, *, violent: bool = False) -> None:
        if not self.death.done():
            self.death.set_result(ExitCause(what, violent))

    async def _watch(self) -> None:
        exited: asyncio.Future[Any] = self.tree.exited
        closed = self.rpc.closed
        await asyncio.wait([exited, closed], return_when=asyncio.FIRST_COMPLETED)
        if exited.done() and exited.result() == 0 and not self.initialized:
            await asyncio.wait([closed], timeout=_LAUNCHER_SECONDS)
            if self.initialized:
                await asyncio.wait([closed])
        await asyncio.wait([exited, self.stderr.closed], timeout=_LAST_WORDS_SECONDS)
        if exited.done():
            self.fail(describe_exit(exited.result()), violent=exited.result() < 0)
        else:
            self.fail("closed its output")

    async def is_frozen(self) -> bool:
        """LSP obliges a server to refuse a request that it does not know. A busy one may take its time."""
        probe = self.rpc.start("$/lspfleet/areYouThere")
        before = await processor_seconds()
        await asyncio.wait([probe], timeout=_FROZEN_SECONDS)
        if not probe.cancel() or self.rpc.heard_at > time.monotonic() - _FROZEN_SECONDS:
            return False
        return abs(await processor_seconds() - before) < _IDLE_SHARE * _FROZEN_SECONDS

    async def stop(self) -> bool:
        """Ask it to exit if it can still listen, then end its tree. Returns whether nothing is left."""
        if self.initialized and not self.death.done():
            self.rpc.start("shutdown").add_done_callback(self._say_exit)
            await asyncio.wait([self.death], timeout=_ORDERLY_EXIT_SECONDS)
        return await self.tree.end()

    def _say_exit(self, _: object) -> None:
        self.rpc.notify("exit")
        self.rpc.close_input()
