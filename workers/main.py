"""The life of a worker: start the server, serve the coordinator, and leave nothing behind.

The end of the channel means that the coordinator has died.
"""

import asyncio
import logging
import os
import socket
import sys
import textwrap
from collections.abc import Coroutine
from typing import Any, cast

import msgspec

from lspfleet import languages
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerated
from lspfleet.config import scratch
from lspfleet.config.launch import Launch
from lspfleet.errors import FleetError, Unavailable
from lspfleet.files import sources
from lspfleet.files.checkouts import is_within
from lspfleet.printable import one_line
from lspfleet.protocol import wire
from lspfleet.protocol.channel import Channel
from lspfleet.protocol.results import EndingKind
from lspfleet.protocol.worker_messages import CallResult, FromWorker, ToWorker, WorkerArguments, WorkerCall
from lspfleet.workers import logs
from lspfleet.workers.connection import connect
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.managed import ManagedServer, as_managed
from lspfleet.workers.passthrough import LspPassthrough
from lspfleet.workers.process.server import ServerProcess
from lspfleet.workers.project_check import CheckWorker
from lspfleet.workers.shared_server import SharedServer
from lspfleet.workers.sync.barrier import RestartNeeded
from lspfleet.workers.sync.restart_triggers import ServerRoot

log = logging.getLogger(__name__)

_ROOT_CHECK_SECONDS = 1.0
_SUSPICION_SECONDS = 5


def main(connection: socket.socket, assignment: WorkerArguments) -> None:
    os.setsid()
    logs.start(assignment["log"], assignment["log_level"])
    # The loop must not wait long for a thread that is reading the project.
    sys.setswitchinterval(0.0005)

    async def run() -> None:
        kind = CheckWorker if assignment["launch"]["is_check"] else Worker
        await kind(assignment).run(connection)
        os._exit(0)  # without waiting for such a thread

    asyncio.run(run())


class Worker:
    """Runs one server, and answers the coordinator's calls for it."""

    _client: ManagedServer | SharedServer | LspPassthrough
    _server: ServerProcess

    def __init__(self, assignment: WorkerArguments) -> None:
        self._assignment = assignment
        launch = msgspec.convert(assignment["launch"], Launch)
        self._launch = launch if launch.client_folder else as_managed(launch)
        self._channel = Channel(lambda message: self._receive(cast(ToWorker, message)), limit=2**31)
        self._stopping = asyncio.Event()
        self._has_left_one_waiting = asyncio.Event()
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, connection: socket.socket) -> None:
        await connect(self._channel, connection, self._stopping)
        try:
            root = ServerRoot(self._launch.root)
            server = self._server = self._spawn()
        except (OSError, ValueError) as error:
            self._ended(f"cannot be started: {error}", "failure")
            return
        self._send({"kind": "spawned", "pid": server.tree.process.pid, "worker_pid": os.getpid()})
        await server.connect()
        self._start(self._initialize(server, root))
        self._start(self._report_death(server))
        self._start(self._watch_for_a_freeze(server))
        if not self._launch.folder_key:
            self._start(self._watch_root(root))

        await self._stopping.wait()
        for task in self._tasks:
            task.cancel()
        if await server.stop():
            self._send({"kind": "tidy"})

    def _spawn(self) -> ServerProcess:
        launch = self._launch
        assignment = self._assignment
        scratch.prepare(launch)
        offers = (each.downloader(launch, assignment["temporary"]) for each in languages.all_support())
        downloader = next(filter(None, offers), None)
        if downloader:
            launch = downloader.launch
        server = ServerProcess(
            launch, assignment["marker"], assignment["stderr_log"], assignment["temporary"]
        )
        if downloader:
            self._start(downloader.serve(server.tree))
        # Or the server could have us read them for it, by naming one or through a link.
        saved_texts = Home().texts
        sources.hide(lambda path: server.tree.launcher.hides(path) and not is_within(path, saved_texts))
        return server

    def _missed(self, launch: Launch) -> str | None:
        """Why the server must be confined anew, if it must."""
        folders = [launch.root, *launch.setup.neighbours, *launch.setup.packages]
        path = self._server.tree.launcher.missed(folders)
        return path and f"{path} came after it was confined"

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a bug in the worker", exc_info=error)
            self._ended(f"lost its worker to {error!r}. See `lspfleet logs`", "crash")

    async def _initialize(self, server: ServerProcess, root: ServerRoot) -> None:
        seconds = self._assignment["start_seconds"]
        if self._launch.client_folder:
            self._client = LspPassthrough(server.rpc, self._launch, self._send)
        elif self._launch.folder_key:
            self._client = SharedServer(server, self._launch, self._assignment["watch"])
        else:
            self._client = ManagedServer(server, self._launch, root, self._assignment["watch"])
        try:
            async with asyncio.timeout(seconds):
                # A confined server could not see our process, and would take that for our death.
                params = await self._client.initialize_params() | {"processId": None}
                result = await server.rpc.request("initialize", params)
        except TimeoutError:
            tolerated()
            server.fail(f"did not answer initialize within start_timeout_seconds = {seconds:g}")
        except ResponseError as error:
            server.fail(f"refused to initialize: {error}")
        else:
            if isinstance(result, dict) and isinstance(result.get("capabilities"), dict):
                server.initialized = True
                self._send({"kind": "ready"})
                self._client.initialized(result)
            else:
                server.fail(f"answered initialize without capabilities: {str(result)[:200]}")

    async def _report_death(self, server: ServerProcess) -> None:
        what, violent = await asyncio.shield(server.death)
        tail = textwrap.indent(server.stderr.tail, "  ")
        last_words = f". The end of its stderr:\n{tail}" if tail else ""
        if denial := self._launch.denial_in(f"{what}\n{tail}"):
            what = f"{what}. {denial}"
        self._ended(what, "crash" if violent or server.initialized else "failure", last_words)

    def _ended(self, what: str, kind: EndingKind, last_words: str = "") -> None:
        cause = f"{self._launch.name} {one_line(what)}{last_words}"
        log.warning("%s", cause)
        self._send({"kind": "ended", "cause": cause, "ending": kind})
        self._stopping.set()

    async def _watch_root(self, root: ServerRoot) -> None:
        while not (cause := root.lost() or self._missed(self._launch)):
            await asyncio.sleep(_ROOT_CHECK_SECONDS)
        self._send({"kind": "outdated", "cause": cause})

    async def _watch_for_a_freeze(self, server: ServerProcess) -> None:
        """A frozen server would keep its room for as long as its callers ask again."""
        while True:
            await self._has_left_one_waiting.wait()
            await asyncio.sleep(_SUSPICION_SECONDS)
            if await server.is_frozen():
                server.fail("froze: it neither answers nor uses the processor", violent=True)
            self._has_left_one_waiting.clear()

    def _send(self, message: FromWorker) -> None:
        self._channel.send(message)

    def _receive(self, message: ToWorker) -> None:
        if message["kind"] == "stop":
            self._stopping.set()
        elif message["kind"] == "cancel":
            if call := self._calls.get(message["id"]):
                call.cancel()
        elif self._stopping.is_set():
            return
        elif message["kind"] == "call":
            self._calls[number := message["id"]] = self._start(self._serve(message))
            self._calls[number].add_done_callback(lambda _: self._calls.pop(number))
        elif isinstance(self._client, LspPassthrough):
            self._client.from_client(message["message"])

    async def _serve(self, call: WorkerCall) -> None:
        answer: CallResult = {}
        began = logs.asked(call)
        try:
            asked_for = msgspec.convert(call["launch"], Launch) if "launch" in call else self._launch
            if cause := self._missed(asked_for):
                raise RestartNeeded(cause)
            if isinstance(self._client, SharedServer):
                answer = await self._client.serve(call, as_managed(asked_for))
            else:
                answer = await self._client.serve(call)
            if answer.get("pending") or answer.get("unfinished"):
                self._has_left_one_waiting.set()
        except RestartNeeded as outdated:
            self._send({"kind": "outdated", "cause": str(outdated)})
            answer = {"outdated": True}
        except FleetError as error:
            answer = {"error": wire.described(error)}
        except Exception as error:
            log.exception("a bug in the worker")
            answer = {"error": wire.described(Unavailable(f"{error!r} in the worker. See `lspfleet logs`"))}
        finally:
            if answer:
                self._send({"kind": "reply", "id": call["id"], **answer})
            logs.answered(call, answer, began)
