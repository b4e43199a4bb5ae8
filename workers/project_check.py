"""The life of a worker that runs one of a project's checks, in place of a server."""

import asyncio
import logging
import os
import socket
import time
from typing import cast

import msgspec

from lspfleet.checks import output
from lspfleet.checks.tools import CheckTool
from lspfleet.config import scratch
from lspfleet.config.launch import Launch
from lspfleet.protocol.channel import Channel
from lspfleet.protocol.worker_messages import CheckResult, RunCheck, ToWorker, WorkerArguments
from lspfleet.workers.connection import connect
from lspfleet.workers.process.tree import ProcessTree

log = logging.getLogger(__name__)

# Past this, only the end of its output is read.
_MOST_BYTES = 32 * 2**20
_LAST_OUTPUT_SECONDS = 1.0


class _OutputCollector(asyncio.Protocol):
    """Collects what a check prints."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.is_cut = False
        self.ended = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self.data += data
        if len(self.data) > _MOST_BYTES:
            del self.data[: _MOST_BYTES // 2]
            self.is_cut = True

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()


class CheckWorker:
    """Starts the check at once, and answers one call with its result."""

    def __init__(self, assignment: WorkerArguments) -> None:
        self._assignment = assignment
        self._launch = msgspec.convert(assignment["launch"], Launch)
        self._channel = Channel(lambda message: self._receive(cast(ToWorker, message)), limit=2**31)
        self._stopping = asyncio.Event()
        self._call: asyncio.Future[tuple[int, RunCheck]] = asyncio.get_running_loop().create_future()

    def _receive(self, message: ToWorker) -> None:
        if message["kind"] == "call" and not self._call.done():
            self._call.set_result((message["id"], cast(RunCheck, message["request"])))
        elif message["kind"] == "stop":
            self._stopping.set()

    async def run(self, connection: socket.socket) -> None:
        await connect(self._channel, connection, self._stopping)
        marker, temporary = self._assignment["marker"], self._assignment["temporary"]
        try:
            scratch.prepare(self._launch)
            tree = ProcessTree(self._launch, marker, temporary, self._stopping.set)
        except (OSError, ValueError) as error:
            self._channel.send(
                {"kind": "ended", "cause": f"it cannot be started: {error}", "ending": "failure"}
            )
            return
        self._channel.send({"kind": "spawned", "pid": tree.process.pid, "worker_pid": os.getpid()})
        self._channel.send({"kind": "ready"})
        answering = asyncio.create_task(self._answer(tree))
        answering.add_done_callback(self._stop_if_failed)
        await self._stopping.wait()
        answering.cancel()
        if await tree.end():
            self._channel.send({"kind": "tidy"})

    def _stop_if_failed(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            log.error("a bug in the worker", exc_info=error)
            self._stopping.set()

    async def _answer(self, tree: ProcessTree) -> None:
        began = time.monotonic()
        printed = _OutputCollector()
        await asyncio.get_running_loop().connect_read_pipe(lambda: printed, tree.process.stdout)
        status = await asyncio.shield(tree.exited)
        seconds = time.monotonic() - began
        # A daemon that it has left keeps the pipe open.
        await asyncio.wait([asyncio.create_task(printed.ended.wait())], timeout=_LAST_OUTPUT_SECONDS)
        call, request = await self._call
        text = printed.data.decode(errors="replace")
        with open(self._assignment["stderr_log"], "wb") as file:
            file.write(printed.data[-(2**16) :])
        tool = msgspec.convert(request["tool"], CheckTool)
        places = request["folder"], request["copy"], request["original"]
        last_lines = output.last_lines(text, request["copy"])
        result: CheckResult = {
            "status": status,
            # Some of them would pass for all.
            "findings": []
            if printed.is_cut
            else await asyncio.to_thread(output.findings_in, text, tool, *places),
            "last_lines": (status and self._launch.denial_in(last_lines)) or last_lines,
            "seconds": seconds,
        }
        self._channel.send({"kind": "reply", "id": call, "result": result})
