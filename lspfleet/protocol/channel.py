"""Both ends of the fleet's sockets, for the processes that run an event loop."""

import asyncio
from collections.abc import Callable, Mapping
from typing import cast

from lspfleet.errors import BadRequest
from lspfleet.protocol import wire

# asyncio allocates 256 KiB for every read, which is large enough for malloc to map and unmap it each time.
READ_BYTES = 2**16


def read_in_small_pieces(transport: asyncio.BaseTransport) -> None:
    transport.max_size = READ_BYTES  # type: ignore[attr-defined]


class Channel(asyncio.Protocol):
    """A connection that carries lines of JSON. Sending never waits, so a frozen peer stalls nobody."""

    def __init__(self, receive: Callable[[wire.Message], None], limit: int = wire.MAX_MESSAGE_BYTES) -> None:
        self._receive = receive
        self._limit = limit
        self._buffer = bytearray()
        self.transport: asyncio.Transport
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        read_in_small_pieces(transport)

    def data_received(self, data: bytes) -> None:
        searched = len(self._buffer)
        self._buffer += data
        while (end := self._buffer.find(b"\n", searched)) >= 0 and not self.transport.is_closing():
            line = bytes(self._buffer[:end])
            del self._buffer[: end + 1]
            searched = 0
            try:
                message = wire.decode(line)
            except BadRequest as error:
                self.refuse(error)
            else:
                self._receive(message)
        if len(self._buffer) > self._limit:
            self.refuse(BadRequest(f"the message is over the limit of {self._limit // 2**20} MiB"))

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.closed.done():
            self.closed.set_result(None)

    def send(self, message: Mapping[str, object]) -> None:
        if not self.transport.is_closing():
            self.transport.write(wire.encode(message))

    def refuse(self, error: BadRequest) -> None:
        self.send(wire.failure(error))
        self.transport.close()
