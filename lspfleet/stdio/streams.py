"""LSP on this process's stdin and stdout, whatever they are: pipes, sockets or files."""

import asyncio
import os
import select
from collections.abc import Callable

from lspfleet.base import framing
from lspfleet.base.framing import LspObject
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.protocol.channel import READ_BYTES

_FLUSH_SECONDS = 2


class ClientStreams:
    """Reads and writes the client's messages.

    The loop must use `system.Selector`, which takes all of those.
    """

    def __init__(self, receive: Callable[[LspObject], None]) -> None:
        self._loop = asyncio.get_running_loop()
        # Done at the end of either stream. It raises Garbage if the input is not LSP.
        self.closed: asyncio.Future[None] = self._loop.create_future()
        self._receive = receive
        self._deframer = framing.Deframer()
        self._unsent = bytearray()
        # From here on, nothing that is printed by accident can reach the client.
        self._output = os.dup(1)
        os.dup2(2, 1)
        os.set_blocking(self._output, False)
        self._loop.add_reader(0, self._read)

    def _read(self) -> None:
        try:
            with tolerating(BlockingIOError):
                if not (data := os.read(0, READ_BYTES)):
                    self.close()
                for message in self._deframer.feed(data):
                    self._receive(message)
        except OSError:
            tolerated()
            self.close()
        except framing.FramingError as garbage:
            self.close(garbage)

    def send(self, message: LspObject) -> None:
        was_waiting = bool(self._unsent)
        self._unsent += framing.frame({"jsonrpc": "2.0", **message})
        if not was_waiting:
            self._write()
            if self._unsent:
                self._loop.add_writer(self._output, self._write_more)

    def _write_more(self) -> None:
        self._write()
        if not self._unsent:
            self._loop.remove_writer(self._output)

    def _write(self) -> None:
        try:
            del self._unsent[: os.write(self._output, self._unsent)]
        except BlockingIOError:
            tolerated()
        except OSError:
            tolerated()
            self._unsent.clear()
            self.close()

    def close(self, error: Exception | None = None) -> None:
        self._loop.remove_reader(0)
        if not self.closed.done():
            self.closed.set_exception(error) if error else self.closed.set_result(None)

    def flush(self) -> None:
        while self._unsent and select.select([], [self._output], [], _FLUSH_SECONDS)[1]:
            self._write()
        os.set_blocking(self._output, True)  # a terminal is shared with the shell
