"""A server's stderr: a log of bounded size, and its last lines for error messages."""

import asyncio
import os

from lspfleet.base.tolerance import tolerating

_LOG_BYTES = 2**20
_TAIL_BYTES = 1500


class StderrLog(asyncio.Protocol):
    """Writes a server's stderr to a file, and keeps its last lines."""

    def __init__(self, path: str) -> None:
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._path = path
        self._tail = b""
        self._written = 0
        self._write(b"", "wb")

    def data_received(self, data: bytes) -> None:
        self._tail = (self._tail + data)[-_TAIL_BYTES:]
        self._written += len(data)
        if self._written > _LOG_BYTES:
            self._written = len(data)
            self._write(b"[earlier output was dropped]\n" + data, "wb")
        else:
            self._write(data, "ab")

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)

    def _write(self, data: bytes, mode: str) -> None:
        # A full disk or a deleted state folder must not cost the server its life.
        with tolerating(OSError), open(self._path, mode) as log:
            log.write(data)

    @property
    def tail(self) -> str:
        return os.fsdecode(self._tail).strip()
