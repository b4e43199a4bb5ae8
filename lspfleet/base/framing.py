"""LSP's base protocol: JSON messages behind a Content-Length header."""

import json
import re
from collections.abc import Iterator
from typing import Any

# A part of an LSP message. Its form is the specification's, and a server may get it wrong.
LspObject = dict[str, Any]

MAX_MESSAGE_BYTES = 64 * 2**20
_encoder = json.JSONEncoder(separators=(",", ":"))
_LONGEST_HEADER = 4096
_HEADER_LINES = re.compile(rb"(?:[\w-]+:[^\r\n]*\r\n)*(?:[\w-]*|[\w-]+:[^\r\n]*\r?|\r)")
_LENGTH = re.compile(rb"^content-length: *(\d{1,18}) *\r$", re.IGNORECASE | re.MULTILINE)


class FramingError(Exception):
    """The stream is not LSP, and nothing after this point can be trusted."""


def frame(message: LspObject) -> bytes:
    body = _encoder.encode(message).encode()
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


class Deframer:
    """Splits a stream of bytes into messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._length: int | None = None

    def feed(self, data: bytes) -> Iterator[LspObject]:
        self._buffer += data
        while self._read_header() and self._length is not None and len(self._buffer) >= self._length:
            body = self._buffer[: self._length]
            del self._buffer[: self._length]
            self._length = None
            yield _parse(body)

    def _read_header(self) -> bool:
        if self._length is not None:
            return True
        end = self._buffer.find(b"\r\n\r\n", 0, _LONGEST_HEADER)
        if end < 0 and len(self._buffer) < _LONGEST_HEADER and _HEADER_LINES.fullmatch(self._buffer):
            return False
        if end < 0 or not (length := _LENGTH.search(self._buffer, 0, end + 1)):
            raise FramingError(f"{bytes(self._buffer[:200])!r} in place of a Content-Length header")
        self._length = int(length[1])
        if self._length > MAX_MESSAGE_BYTES:
            raise FramingError(f"a message of {self._length / 2**20:.0f} MiB, over the limit of 64 MiB")
        del self._buffer[: end + 4]
        return True


def _parse(body: bytearray) -> LspObject:
    try:
        message = json.loads(body.decode(errors="replace"))
    except (ValueError, RecursionError) as error:
        raise FramingError(f"{bytes(body[:200])!r}, which is not JSON ({error})") from None
    if not isinstance(message, dict):
        raise FramingError(f"{bytes(body[:200])!r}, which is not a JSON object")
    return message
