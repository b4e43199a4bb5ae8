"""One client, from its first message to its last: a conversation with a private server."""

import asyncio
import os
import signal
import socket
import sys
from typing import cast

from lspfleet.agents.ancestry import agent_process
from lspfleet.base import system
from lspfleet.base.framing import FramingError, LspObject
from lspfleet.base.positions import to_path
from lspfleet.base.tolerance import tolerating
from lspfleet.client.calls import FleetCalls
from lspfleet.client.link import CoordinatorLink, describe_runner
from lspfleet.client.steps import run
from lspfleet.errors import BadRequest, Fenced, FleetError
from lspfleet.printable import one_line
from lspfleet.protocol import results, wire
from lspfleet.protocol.channel import Channel
from lspfleet.stdio.proxy import ServerLoss, StdioProxy
from lspfleet.stdio.streams import ClientStreams

_CLIENT_CHECK_SECONDS = 0.5
# What a message with a missing or mistyped field raises.
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError)


def serve(target: wire.Message, wait: float, timeout: float) -> int:
    """`target` has a `server` or a `command`. Returns the exit status that LSP prescribes."""

    async def main() -> int:
        return await _Client(target, wait, timeout).serve()

    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(system.Selector())) as runner:
        return runner.run(main())


class _Client:
    """Connects an outside client to the fleet, again whenever its server has gone."""

    def __init__(self, target: wire.Message, wait: float, timeout: float) -> None:
        self._target = target
        self._last_server = ""
        self._fleet = FleetCalls(
            CoordinatorLink(describe_runner("lspfleet-stdio", None, detached=False), keep_warm=False)
        )
        self._streams = ClientStreams(self._from_client)
        self._proxy = StdioProxy(self._streams.send, self._to_bridge, self._attach, wait, timeout)
        self._bridge: Channel | None = None
        self._attachment: asyncio.Task[None] | None = None
        self._reply: wire.Message | None = None
        self._watched: dict[int, str] = {}
        self._watch(agent_process())

    async def serve(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._streams.close)
        closed = self._streams.closed
        # A client's children may keep our input open after its death.
        while not (closed.done() or self._proxy.failed.is_set() or self._client_has_died()):
            await asyncio.wait([closed], timeout=_CLIENT_CHECK_SECONDS)
        self._streams.close()
        self._streams.flush()
        if self._attachment:
            self._attachment.cancel()
        with tolerating(FleetError):  # our own exit releases the conversation in any case
            run(self._fleet.close())
        try:
            closed.result()
        except FramingError as garbage:
            raise BadRequest(f"the client sent {garbage}") from None
        return 0 if self._proxy.shut_down else 1

    def _watch(self, pid: int) -> None:
        if identity := system.process_identity(pid):
            self._watched[pid] = identity

    def _client_has_died(self) -> bool:
        return any(system.process_identity(pid) != identity for pid, identity in self._watched.items())

    def _from_client(self, message: LspObject) -> None:
        match message:
            case {"method": "exit"}:
                self._streams.close()
                return
            case {"method": "initialize", "params": {"processId": int(pid)}}:
                self._watch(pid)
        try:
            self._proxy.from_client(message)
        except _MALFORMED as error:
            _warn("client", message, error)

    def _to_bridge(self, message: wire.Message) -> None:
        if self._bridge:
            self._bridge.send(message)

    def _attach(self) -> None:
        async def attach() -> None:
            try:
                ending = await self._use_server()
            except FleetError as error:
                ending = ServerLoss(str(error), retry=isinstance(error, Fenced))
            self._proxy.ended(ending)

        self._attachment = asyncio.create_task(attach())

    async def _use_server(self) -> ServerLoss:
        def connect() -> tuple[wire.Message, socket.socket | None]:
            chat = run(self._fleet.claim(f"stdio:{os.getpid()}", take_over=False))
            return chat.handle, run(self._fleet.link.connection(start=True))

        if self._proxy.was_initialized:
            # What the client knows of its server's capabilities only holds for that one.
            self._target |= {"server": self._last_server}
        handle, connection = await asyncio.to_thread(connect)
        bridge = Channel(self._from_bridge, limit=2**31)
        self._reply = None
        await asyncio.get_running_loop().create_unix_connection(lambda: bridge, sock=connection)
        self._bridge = bridge
        try:
            request = {
                "op": "stdio",
                "handle": handle,
                "root": self._root(),
                "folder": os.getcwd(),
                "server": self._target.get("server", ""),
                "command": self._target.get("command", []),
            }
            bridge.send(request)
            await asyncio.shield(bridge.closed)
        finally:
            self._bridge = None
            bridge.transport.abort()
        if self._reply is None or self._reply.get("retry"):
            return ServerLoss("the coordinator died", retry=True)
        ended: results.BridgeEnded = wire.result(self._reply)
        return ServerLoss(ended["cause"], ended["kind"] == "crash", ended["caught"])

    def _root(self) -> str:
        match (self._proxy.replay.initialize or {}).get("params"):
            case (
                {"rootUri": str(uri)} | {"workspaceFolders": [{"uri": str(uri)}, *_]} | {"rootPath": str(uri)}
            ) if os.path.isdir(root := to_path(uri)):
                return os.path.abspath(root)
        return os.getcwd()

    def _from_bridge(self, carried: wire.Message) -> None:
        if "message" in carried:
            try:
                self._proxy.from_server(carried["message"])
            except _MALFORMED as error:
                _warn("server", carried["message"], error)
        elif "attached" in carried:
            attached = cast(results.ClientAttached, carried)
            self._last_server = attached["attached"]
            self._proxy.attached(attached["grace"])
        elif self._bridge:
            self._reply = carried
            self._bridge.transport.abort()


def _warn(sender: str, message: LspObject, error: Exception) -> None:
    print(
        one_line(f"lspfleet: the {sender}'s {message.get('method')} is malformed: {error!r}"), file=sys.stderr
    )
