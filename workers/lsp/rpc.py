"""JSON-RPC with a server over its pipes."""

import asyncio
import itertools
import logging
import time
from collections.abc import Callable
from typing import Any, cast

from lspfleet.base import framing
from lspfleet.base.framing import LspObject
from lspfleet.protocol.channel import read_in_small_pieces

log = logging.getLogger(__name__)

METHOD_NOT_FOUND = -32601
# Cancelled, content modified, cancelled by the server.
_ASK_AGAIN = (-32800, -32801, -32802)
_MOST_UNREAD_BYTES = 2 * framing.MAX_MESSAGE_BYTES


class ResponseError(Exception):
    """The server has answered a request with an error."""

    def __init__(self, error: object) -> None:
        self.error: LspObject = error if isinstance(error, dict) else {"message": error}
        self.code = self.error.get("code")
        super().__init__(f"{str(self.error.get('message'))[:1000]} (error {self.code})")

    @property
    def invites_retry(self) -> bool:
        data = self.error.get("data")
        return self.code in _ASK_AGAIN and not (
            isinstance(data, dict) and data.get("retriggerRequest") is False
        )


class Rpc(asyncio.Protocol):
    """Sends a server messages, and receives its own. Sending never waits, so it cannot freeze its worker."""

    def __init__(self, on_break: Callable[[str], None], pipe: asyncio.WriteTransport | None = None) -> None:
        """Without a `pipe` to write to, it keeps what is sent until it is connected to a socket."""
        # Gets the server's own requests and notifications.
        self.receive: Callable[[LspObject], None] = lambda message: None
        # Gets the responses to requests that were not made here.
        self.receive_stray: Callable[[LspObject], None] = lambda message: None
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.heard_at = time.monotonic()
        self._pipe = pipe
        self._unsent = bytearray()
        self._on_break = on_break
        self._deframer: framing.Deframer | None = framing.Deframer()
        self._new_id = itertools.count(1).__next__
        self._replies: dict[int, asyncio.Future[LspObject]] = {}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        read_in_small_pieces(transport)
        if not self._pipe:
            self._pipe = cast(asyncio.WriteTransport, transport)
            self._pipe.write(self._unsent)

    def data_received(self, data: bytes) -> None:
        self.heard_at = time.monotonic()
        try:
            for message in self._deframer.feed(data) if self._deframer else ():
                self._dispatch(message)
        except framing.FramingError as garbage:
            self._deframer = None
            self._on_break(f"sent {garbage}")

    def _dispatch(self, message: LspObject) -> None:
        match message:
            case {"method": str(method)}:
                try:
                    self.receive(message)
                except (AttributeError, KeyError, TypeError, ValueError) as error:
                    raise framing.FramingError(f"a malformed {method} ({error!r})") from None
            case {"id": int(number)} if reply := self._replies.get(number):
                if not reply.done():
                    reply.set_result(message)
            case _:
                self.receive_stray(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)

    def send(self, message: LspObject) -> None:
        if not self._pipe:
            self._unsent += framing.frame({"jsonrpc": "2.0", **message})
        elif self._pipe.get_write_buffer_size() > _MOST_UNREAD_BYTES:
            self._on_break("has stopped reading its input")
        elif not self._pipe.is_closing():
            self._pipe.write(framing.frame({"jsonrpc": "2.0", **message}))

    def notify(self, method: str, params: object = None) -> None:
        _log(method, params)
        self.send({"method": method} if params is None else {"method": method, "params": params})

    def start(self, method: str, params: object = None) -> asyncio.Future[LspObject]:
        """Send a request now. Cancelling the future of its response cancels it at the server."""
        number = self._new_id()
        began = time.monotonic()
        reply = self._replies[number] = asyncio.get_running_loop().create_future()

        def forget(reply: asyncio.Future[LspObject]) -> None:
            del self._replies[number]
            how = "cancelled" if reply.cancelled() else reply.result().get("error") or "answered"
            _log(method, params, f": {how} in {1000 * (time.monotonic() - began):.1f} ms")
            if reply.cancelled():
                self.notify("$/cancelRequest", {"id": number})

        reply.add_done_callback(forget)
        self.send({"id": number, "method": method} | ({} if params is None else {"params": params}))
        return reply

    async def request(self, method: str, params: object = None) -> Any:
        """The result. The request is repeated for as long as the server says that it was overtaken."""
        pause = 0.0
        while (response := await self.start(method, params)).get("error") is not None:
            error = ResponseError(response["error"])
            if not error.invites_retry:
                raise error
            await asyncio.sleep(pause)
            pause = min(2 * pause + 0.005, 0.2)
        return response.get("result")

    def close_input(self) -> None:
        if self._pipe:
            self._pipe.close()


def _log(method: str, params: object, outcome: str = "") -> None:
    """Without the rest of the parameters, which may hold whole files or a user's settings."""
    if log.isEnabledFor(logging.DEBUG):
        match params:
            case {"textDocument": {"uri": subject}} | {"arguments": [subject, *_]}:
                method += f" {subject}"
        log.debug("to the server: %s%s", method, outcome)
