"""Connecting to a server that has just been started: through its stdio, or to a socket that it makes."""

import asyncio
import os
import socket
from collections.abc import Callable
from glob import escape, glob

from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.files.checkouts import is_within
from lspfleet.workers.lsp.rpc import Rpc
from lspfleet.workers.process.tree import ChildProcess

_POLL_SECONDS = 0.005
# The loop holds its tasks only weakly.
_dialing: set[asyncio.Task[None]] = set()


async def connect(child: ChildProcess, socket_pattern: str, on_break: Callable[[str], None]) -> Rpc:
    """It does not wait for the server."""
    loop = asyncio.get_running_loop()
    if not socket_pattern:
        writer, _ = await loop.connect_write_pipe(asyncio.Protocol, child.process.stdin)
        rpc = Rpc(on_break, writer)
        await loop.connect_read_pipe(lambda: rpc, child.process.stdout)
        return rpc
    rpc = Rpc(on_break)
    # Its stdout only tells us when it has ended.
    output = _StdoutWatch()
    pipe, _ = await loop.connect_read_pipe(lambda: output, child.process.stdout)

    async def follow() -> None:
        try:
            while not (output.closed.done() or (connection := _dial(child.temporary, socket_pattern))):
                await asyncio.sleep(_POLL_SECONDS)
            if output.closed.done():
                rpc.connection_lost(None)
            else:
                await loop.create_unix_connection(lambda: rpc, sock=connection)
                await asyncio.wait([rpc.closed])
        finally:
            pipe.close()
            assert child.process.stdin
            child.process.stdin.close()

    _dialing.add(task := asyncio.create_task(follow()))
    task.add_done_callback(_dialing.discard)
    return rpc


async def dial(folder: str, pattern: str, on_break: Callable[[str], None]) -> Rpc:
    """Connect to a further socket that a server has made in its folder. Raises Unavailable."""
    if not (connection := _dial(folder, pattern)):
        raise Unavailable(f"the server does not listen at {pattern}")
    _, rpc = await asyncio.get_running_loop().create_unix_connection(lambda: Rpc(on_break), sock=connection)
    return rpc


class _StdoutWatch(asyncio.Protocol):
    """A server's stdout, where that does not carry LSP."""

    def __init__(self) -> None:
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)


def _dial(folder: str, pattern: str) -> socket.socket | None:
    """A link that the server has left there could lead to anybody's socket, so only its own will do."""
    for path in glob(f"{escape(folder)}/{pattern}", recursive=True):
        connection = socket.socket(socket.AF_UNIX)
        connection.setblocking(False)
        with tolerating(OSError):
            connection.connect(path)
            if is_within(os.path.normpath(connection.getpeername()), folder):
                return connection
        connection.close()
    return None
