"""A connection that carries an outside client's LSP to one private server, for as long as that server lives.

The messages are not read here. The runner says which of them open a lease, and when each lease is over.
"""

import asyncio
import collections
import contextlib
import os
from collections.abc import Callable
from typing import NamedTuple

from msgspec import structs

from lspfleet.config import routing
from lspfleet.config.launch import Launch
from lspfleet.config.project import Project
from lspfleet.config.settings import Config
from lspfleet.coordinator.core import Core, Lease
from lspfleet.coordinator.processes.worker import Heard, ServerEnded, WorkerProcess
from lspfleet.errors import BadRequest
from lspfleet.protocol import results, wire
from lspfleet.protocol.requests import AttachClient, AttachedMessage, CallerEnvironment, Hello, parse

# The number of the lease that starts the server.
_START = 0


class _HeldLease(NamedTuple):
    """A lease that an outside client holds, with what gives it back."""

    lease: Lease
    scope: contextlib.ExitStack


class StdioBridge:
    """Passes LSP between one outside client and its private server."""

    _worker: WorkerProcess
    _launch: Launch

    def __init__(
        self,
        core: Core,
        hello: Hello,
        request: AttachClient,
        send: Callable[[results.ClientAttached | results.ServerMessage], None],
    ) -> None:
        self._core = core
        self._hello = hello
        self._request = request
        self._send = send
        self._held: dict[int, _HeldLease] = {}
        self._timers: dict[int, asyncio.TimerHandle] = {}
        # Messages wait here, in order, behind one whose lease is not granted: the server is draining.
        self._waiting: collections.deque[AttachedMessage] = collections.deque()
        self._attached = False
        self._ended = asyncio.Event()

    async def run(self) -> results.BridgeEnded:
        """Returns why the server ended, and the leases that this cut short."""
        scheduler = self._core.scheduler
        caller = CallerEnvironment(self._hello.env, self._hello.scripts)
        launches = await asyncio.to_thread(_launches, self._request, scheduler.config, caller)
        self._launch = scheduler.roster.choose(launches)
        try:
            self._worker = await self._open(_START, "initialize").granted
            self._worker.listener = self._hear
            if not self._worker.ending:
                await self._ended.wait()
            assert self._worker.ending
            raise ServerEnded(self._worker.ending)
        except ServerEnded as ended:
            unsent = {each.lease for each in self._waiting}
            ending = ended.ending
            if ending.kind == "failure" and len(launches) > 1:
                ending = ending._replace(kind="crash")  # a retry gets the language's next server
            caught = [number for number in self._held if number not in unsent]
            return {"cause": ending.cause, "kind": ending.kind, "caught": caught}
        finally:
            self._ended.set()
            for number in list(self._held):
                self._close(number, answered=False)

    def _hear(self, event: Heard) -> None:
        if event["kind"] == "lsp":
            self._send({"message": event["message"]})
        elif event["kind"] == "ended":
            self._ended.set()
        else:
            self._attached = True
            grace = self._core.scheduler.settings.pending_grace_seconds
            self._send({"attached": self._launch.name, "grace": grace})

    def receive(self, message: wire.Message) -> None:
        carried = parse(message, AttachedMessage)
        if not self._attached or self._ended.is_set():
            return
        if carried.end is not None:
            self._end(carried.end, carried.after)
        elif carried.urgent and carried.message:  # the requests in flight may need it to finish
            self._worker.send({"kind": "lsp", "message": carried.message})
        else:
            self._waiting.append(carried)
            self._forward()

    def _forward(self) -> None:
        while self._waiting and not self._ended.is_set():
            carried = self._waiting[0]
            if carried.lease is not None:
                if carried.lease not in self._held:
                    granted = self._open(carried.lease, carried.operation).granted
                    self._end(carried.lease, carried.seconds)
                    if not granted.done():
                        granted.add_done_callback(self._resume)
                if not self._held[carried.lease].lease.granted.done() or self._ended.is_set():
                    return
            self._waiting.popleft()
            if carried.message:
                self._worker.send({"kind": "lsp", "message": carried.message})

    def _resume(self, granted: asyncio.Future[WorkerProcess]) -> None:
        if not granted.cancelled() and not granted.exception():
            self._core.tasks.call(self._forward)

    def _open(self, number: int, operation: str) -> Lease:
        scope = contextlib.ExitStack()
        lease = scope.enter_context(
            self._core.lease(self._request.handle, self._hello.runner, self._launch, operation)
        )
        self._held[number] = _HeldLease(lease, scope)
        return lease

    def _end(self, number: int, after: float) -> None:
        """Every lease has a timer, so a frozen runner cannot keep a server busy for ever."""
        loop = asyncio.get_running_loop()
        timer = self._timers.get(number)
        if not after:
            self._give_up(number, answered=number != _START)
        elif number in self._held and not (timer and timer.when() < loop.time() + after):
            if timer:
                timer.cancel()
            self._timers[number] = loop.call_later(after, self._core.tasks.call, self._give_up, number, False)

    def _give_up(self, number: int, answered: bool) -> None:
        self._close(number, answered=answered)
        for carried in self._waiting:
            if carried.lease == number:
                carried.lease = None
        self._forward()

    def _close(self, number: int, *, answered: bool) -> None:
        if timer := self._timers.pop(number, None):
            timer.cancel()
        if held := self._held.pop(number, None):
            held.lease.answered = answered
            held.scope.close()


def _launches(request: AttachClient, config: Config, caller: CallerEnvironment) -> list[Launch]:
    settings = config.settings
    name = request.server
    root = os.path.realpath(request.root)
    if request.command:
        found = [routing.Router(Project(root, None), config, caller).for_command(request.command)]
    elif name in settings.servers:
        language = next(
            (each for each in settings.languages.values() if name in each.servers + each.linters), None
        )
        found = [routing.resolve(name, Project(root, language), config, caller)]
    elif name in settings.languages:
        found = routing.route(root, name, config, caller)
    else:
        raise BadRequest(f"there is no server or language {name!r}. `lspfleet servers` lists them")
    private = (each.private_to(request.handle.conversation) for each in found)
    return [structs.replace(each, root=root, client_folder=request.folder) for each in private]
