"""The socket that runners talk to. A connection says hello, then makes one request at a time."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from typing import Any

from lspfleet.base import system
from lspfleet.base.tolerance import tolerated
from lspfleet.coordinator.api.bridge import StdioBridge
from lspfleet.coordinator.api.hooks import ForwardedEvent
from lspfleet.coordinator.checks.judge import CheckJudge
from lspfleet.coordinator.checks.listing import ChecksListing
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch.disk import DiskExecutor
from lspfleet.coordinator.operations.conversations import ConversationOperations
from lspfleet.coordinator.operations.queries import QueryOperations
from lspfleet.coordinator.operations.siblings import HookRegistry
from lspfleet.coordinator.processes import runners
from lspfleet.coordinator.runs.account_checks import AccountChecks
from lspfleet.coordinator.runs.edits import EditOperations
from lspfleet.coordinator.runs.end_of_run import EndOfRun
from lspfleet.coordinator.runs.job_runner import JobRunner
from lspfleet.coordinator.runs.one_off_sweeps import OneOffSweeps
from lspfleet.coordinator.runs.since import SinceOperation
from lspfleet.coordinator.runs.steps import StepWatcher
from lspfleet.coordinator.state.ledger import LedgerLost
from lspfleet.errors import BadRequest, CoordinatorError, FleetError
from lspfleet.protocol import notes, requests, results, wire
from lspfleet.protocol.channel import Channel
from lspfleet.protocol.requests import Hello
from lspfleet.version import VERSION, is_older

log = logging.getLogger(__name__)

_MOST_PIPELINED = 1024

Operation = Callable[[Hello, Any], Awaitable[Any]]


class SocketService:
    """Greets runners, and hands each request to its operation."""

    def __init__(self, core: Core, stop: Callable[[bool], None]) -> None:
        self.connections: set[RunnerConnection] = set()
        self.core = core
        self._stop = stop
        self._siblings = HookRegistry(core)
        disk = DiskExecutor()
        judge = CheckJudge(core)
        checks = AccountChecks(core, judge)
        job_runner = JobRunner(core, checks)
        watcher = StepWatcher(core)
        conversations = ConversationOperations(core, self._siblings, watcher)
        one_off_sweeps = OneOffSweeps(core, job_runner)
        queries = QueryOperations(core, disk, job_runner)
        edits = EditOperations(core, disk, job_runner, watcher, checks)
        end_of_run = EndOfRun(core, job_runner, watcher, one_off_sweeps, checks)
        self._operations: dict[str, tuple[type, Operation]] = {
            "claim": (requests.ConversationRequest, conversations.claim),
            "owner": (requests.ConversationRequest, conversations.owner),
            "release": (requests.ConversationRequest, conversations.release),
            "begin_turn": (requests.BeginTurn, conversations.begin_turn),
            "end_turn": (requests.ConversationRequest, conversations.end_turn),
            "settle": (requests.ConversationRequest, conversations.settle),
            "dispose": (requests.ConversationRequest, conversations.dispose),
            "leave": (requests.LeaveFleet, conversations.leave),
            "tell": (requests.TellFact, conversations.tell),
            "missed": (requests.MissedCall, watcher.missed),
            "route": (requests.PathsRequest, queries.route),
            "check": (requests.ServerRequest, queries.guarded(queries.check)),
            "before_edit": (requests.BeforeEdit, queries.guarded(edits.before_edit)),
            "after_edit": (requests.AfterEdit, queries.guarded(edits.after_edit)),
            "before_step": (requests.BeforeStep, queries.guarded(watcher.before_step)),
            "account": (requests.GetAccount, queries.guarded(end_of_run.account)),
            "since": (requests.Since, queries.guarded(SinceOperation(core, one_off_sweeps, judge).since)),
            "checks": (requests.PathsRequest, ChecksListing(core, judge).checks),
            "warm": (requests.ServerRequest, queries.guarded(queries.warm)),
            "navigate": (requests.Navigate, queries.guarded(queries.navigate)),
            "move": (requests.Move, queries.guarded(queries.move)),
            "stdio": (requests.AttachClient, queries.guarded(self._attach)),
            "find_sibling": (requests.FindHookConversation, self._siblings.find),
            "owned": (requests.Request, self._siblings.owned),
        }

    def greet(self, message: wire.Message) -> tuple[Hello, results.HelloReply]:
        hello = requests.parse(message, Hello)
        if is_older(hello.version):
            raise CoordinatorError(
                f"the running fleet is of lspfleet {VERSION}, and this install is older. Upgrade this install"
            )
        if not runners.is_alive(hello.runner):
            raise BadRequest(
                f"the coordinator cannot see the runner's process, pid {hello.runner.pid}. "
                "It has ended, or it is in another pid namespace"
            )
        self._siblings.greet(hello)
        return hello, {"version": VERSION, "pid": os.getpid()}

    async def answer_hook(self, request: requests.ForwardHook) -> str:
        event = ForwardedEvent(self.core.home, request)
        self._siblings.greet(event.hello)
        return await event.answer(self.perform)

    async def perform(self, hello: Hello, message: wire.Message) -> Any:
        name = message.get("op")
        if not isinstance(name, str):
            raise BadRequest('a request needs an "op"')
        if name not in self._operations:
            raise BadRequest(f"there is no operation {name!r}")
        form, operation = self._operations[name]
        self.core.scheduler.ledger.check()
        self.core.refresh_config()
        if name == "begin_turn":  # the hook of an earlier event may have left one
            await self.read_notes()
        return await operation(hello, requests.parse(message, form))

    async def read_notes(self) -> None:
        for note in notes.collect(self.core.home):
            request = {key: value for key, value in note.items() if key not in Hello.__struct_fields__}
            try:
                await self.perform(requests.parse(note, Hello), request)
            except FleetError as error:
                log.warning("a runner's %s could not be carried out: %s", note.get("op"), error)

    async def _attach(self, hello: Hello, request: requests.AttachClient) -> results.BridgeEnded:
        [connection] = (each for each in self.connections if each.hello is hello)
        connection.bridge = StdioBridge(self.core, hello, request, connection.send)
        return await connection.bridge.run()

    def stop(self, request: requests.StopCoordinator) -> results.StopReply:
        self._stop(request.restart)
        return {"pid": os.getpid(), "identity": system.process_identity(os.getpid())}


class RunnerConnection(Channel):
    """One runner's connection, whose requests are answered in order.

    Closing the connection is how a runner cancels its request.
    """

    def __init__(self, service: SocketService) -> None:
        super().__init__(self._enqueue)
        self.working = False
        # Once set, it gets all that arrives.
        self.bridge: StdioBridge | None = None
        self._service = service
        self.hello: Hello | None = None
        self._inbox: asyncio.Queue[wire.Message] = asyncio.Queue(_MOST_PIPELINED)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._task = self._service.core.tasks.start(self._serve())
        self._service.connections.add(self)
        if not system.is_same_user(transport.get_extra_info("socket")):
            self.refuse(BadRequest("this fleet belongs to another user"))

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._service.connections.discard(self)
        self._task.cancel()

    def _enqueue(self, message: wire.Message) -> None:
        try:
            (self.bridge.receive if self.bridge else self._inbox.put_nowait)(message)
        except FleetError as error:
            self.send(wire.failure(error) | {"retry": not isinstance(error, BadRequest)})
            self.transport.close()
        except asyncio.QueueFull:
            tolerated()
            self.refuse(BadRequest(f"over {_MOST_PIPELINED} requests are waiting on this connection"))

    async def _serve(self) -> None:
        while True:
            message = await self._inbox.get()
            self.working = True
            self.send(await self._answer(message))
            self.working = False

    async def _answer(self, message: wire.Message) -> wire.Message:
        try:
            if message.get("op") == "hello":
                self.hello, greeting = self._service.greet(message)
                return {"result": greeting}
            if message.get("op") == "stop":  # even from a runner that is too old to be greeted
                return {"result": self._service.stop(requests.parse(message, requests.StopCoordinator))}
            if message.get("op") == "hook":
                return {
                    "result": await self._service.answer_hook(requests.parse(message, requests.ForwardHook))
                }
            if self.hello is None:
                raise BadRequest('the first request must be {"op": "hello", ...}')
            return {"result": await self._service.perform(self.hello, message)}
        except LedgerLost as error:
            return wire.failure(CoordinatorError(str(error))) | {"retry": True}
        except FleetError as error:
            return wire.failure(error)
        except Exception as error:
            log.exception("a %s request failed", message.get("op"))
            return wire.failure(CoordinatorError(f"{error!r} in the coordinator. See `lspfleet logs`"))
