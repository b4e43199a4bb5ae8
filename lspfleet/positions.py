"""Between LSP's names for places (URIs, 0-based UTF-16) and ours (paths, 1-based characters)."""

import functools
import io
import itertools
from urllib.parse import quote, unquote, urlsplit

from lspfleet import wire

_ENCODINGS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def to_uri(path: str) -> str:
    return "file://" + quote(path, errors="surrogateescape")


def to_path(uri: str) -> str:
    """The path of a file URI, however it is spelt. Any other URI stays as it is."""
    if not uri.startswith("file:"):
        return uri
    # Some servers leave these two unescaped.
    return unquote(urlsplit(uri.replace("#", "%23").replace("?", "%3F")).path, errors="surrogateescape")


class Lines:
    """A text, split where LSP splits it. `str.splitlines` also splits at form feeds and more."""

    def __init__(self, text: str, encoding: str = "utf-16") -> None:
        """`encoding` is the one whose code units LSP's positions count."""
        self.text = text
        self._codec, self._unit_bytes = _ENCODINGS[encoding]

    @functools.cached_property
    def with_ends(self) -> list[str]:
        return io.StringIO(self.text, newline="").readlines()

    def __len__(self) -> int:
        return len(self.with_ends)

    def line(self, number: int) -> str:
        return self.with_ends[number - 1].rstrip("\r\n") if 0 < number <= len(self) else ""

    def from_lsp(self, position: wire.Message) -> tuple[int, int]:
        number, units = max(int(position["line"]), 0) + 1, max(int(position["character"]), 0)
        line = self.line(number)
        if number > len(self):
            return number, units + 1
        if not line.isascii():
            units = len(self._encode(line)[: units * self._unit_bytes].decode(self._codec, "replace"))
        return number, min(units, len(line)) + 1

    def to_lsp(self, line: int, column: int) -> wire.Message:
        return {
            "line": line - 1,
            "character": len(self._encode(self.line(line)[: column - 1])) // self._unit_bytes,
        }

    def offset(self, position: wire.Message) -> int:
        line, column = self.from_lsp(position)
        return self._starts[line - 1] + column - 1 if line <= len(self) else len(self.text)

    @functools.cached_property
    def _starts(self) -> list[int]:
        return list(itertools.accumulate(map(len, self.with_ends), initial=0))

    def _encode(self, text: str) -> bytes:
        return text.encode(self._codec, "replace")
