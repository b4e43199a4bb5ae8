"""The coordinator's end of one worker: its process, its channel and the calls in flight on it."""

import asyncio
import itertools
import socket
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TYPE_CHECKING, cast

import msgspec
import psutil

from lspfleet.base.tolerance import tolerating
from lspfleet.config.launch import Launch
from lspfleet.coordinator.processes import forkserver, trees
from lspfleet.coordinator.state.scheduler import ServerEnding
from lspfleet.protocol.channel import Channel
from lspfleet.protocol.worker_messages import (
    CallLimits,
    CallResult,
    Event,
    FromWorker,
    LspMessage,
    Request,
    ServerGone,
    ToWorker,
    WorkerArguments,
    WorkerCall,
    WorkerListening,
)

if TYPE_CHECKING:
    from multiprocessing.process import BaseProcess

# What an outside client's connection must know of.
Heard = WorkerListening | LspMessage | ServerGone

_FORK_SECONDS = 10.0
# A worker needs 1.2 s at most to end a server that ignores everything. Past this it is frozen.
_STOP_SECONDS = 1.5


class ServerEnded(Exception):
    """The server has gone while a call was waiting for it."""

    def __init__(self, ending: ServerEnding) -> None:
        self.ending = ending


class WorkerProcess:
    """One worker, as the coordinator sees it."""

    def __init__(self, on_event: Callable[[Event], None]) -> None:
        self.process: psutil.Process | None = None
        self.ending: ServerEnding | None = None
        # It has reported that it has no child left.
        self.tidy = False
        # Where the server's own messages go, if it serves an outside client.
        self.listener: Callable[[Heard], None] | None = None
        self._on_event = on_event
        self._channel = Channel(lambda message: self._receive(cast(FromWorker, message)), limit=2**31)
        self._connected = False
        self._forked: BaseProcess | None = None
        self._started = asyncio.Event()
        self._new_id = itertools.count().__next__
        self._calls: dict[int, asyncio.Future[CallResult]] = {}

    async def fork(self, assignment: WorkerArguments, forker: Executor) -> None:
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        with theirs:
            await loop.create_unix_connection(lambda: self._channel, sock=ours)
            self._connected = True
            forking = loop.run_in_executor(forker, forkserver.fork_worker, theirs, assignment)
            if not (await asyncio.wait([forking], timeout=_FORK_SECONDS))[0]:
                await asyncio.to_thread(trees.end_fork_server)  # frozen: this makes the fork fail
            self._forked = await forking
        with tolerating(psutil.NoSuchProcess):
            self.process = psutil.Process(self._forked.pid)

    @property
    def closed(self) -> asyncio.Future[None]:
        return self._channel.closed

    def _receive(self, message: FromWorker) -> None:
        if message["kind"] == "reply":
            if (call := self._calls.get(message["id"])) and not call.done():
                call.set_result(message)
        elif message["kind"] == "lsp" or message["kind"] == "listening":
            if self.listener:
                self.listener(message)
        elif message["kind"] == "tidy":
            self.tidy = True
        else:
            self._on_event(message)

    def mark_ready(self) -> None:
        self._started.set()

    @property
    def is_ready(self) -> bool:
        return self._started.is_set() and not self.ending

    async def until_ready(self) -> None:
        await self._started.wait()
        if self.ending:
            raise ServerEnded(self.ending)

    def send(self, message: ToWorker) -> None:
        self._channel.send(message)

    async def call(self, request: Request, terms: CallLimits, launch: Launch) -> CallResult:
        if self.ending:
            raise ServerEnded(self.ending)
        call_id = self._new_id()
        self._calls[call_id] = asyncio.get_running_loop().create_future()
        call: WorkerCall = {"kind": "call", "id": call_id, "request": request, "terms": terms}
        if launch.folder_key:
            call["launch"] = msgspec.to_builtins(launch)
        self.send(call)
        try:
            return await self._calls[call_id]
        except asyncio.CancelledError:
            self.send({"kind": "cancel", "id": call_id})
            raise
        finally:
            del self._calls[call_id]

    def fail_calls(self, ending: ServerEnding) -> None:
        if self.ending is None:
            self.ending = ending
            self._started.set()
            for call in self._calls.values():
                if not call.done():
                    call.set_exception(ServerEnded(ending))
            if self.listener:
                self.listener({"kind": "ended", "cause": ending.cause, "ending": ending.kind})

    async def ask_to_stop(self) -> None:
        """Give the worker its chance to end the tree in good order, and close the channel."""
        if self._connected:
            self.send({"kind": "stop"})
            await asyncio.wait([self.closed], timeout=_STOP_SECONDS)
            self._channel.transport.abort()

    def dispose(self, forker: Executor) -> None:
        if self._forked:
            forker.submit(forkserver.dispose_of, self._forked)
