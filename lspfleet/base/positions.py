"""Between LSP's names for places (URIs, 0-based UTF-16) and ours (paths, 1-based characters)."""

import bisect
import functools
import io
import itertools
import re
from collections.abc import Sequence
from urllib.parse import quote, unquote, urlsplit

from lspfleet.base.framing import LspObject

_ENCODINGS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_LINE_BREAKS = {
    "lsp": re.compile(r"\r\n|\r|\n"),
    "lf": re.compile(r"\r?\n"),
    "ecmascript": re.compile(r"\r\n|[\r\n\u2028\u2029]"),
}


def to_uri(path: str) -> str:
    return "file://" + quote(path, errors="surrogateescape")


def to_path(uri: str) -> str:
    """The path of a file URI, however it is spelt. Any other URI stays as it is."""
    if not uri.startswith("file:"):
        return uri
    # Some servers leave these two unescaped.
    return unquote(urlsplit(uri.replace("#", "%23").replace("?", "%3F")).path, errors="surrogateescape")


class Lines:
    """A text with two ways to name a place: our line and column, and a server's position.

    Our lines end where LSP's do. `str.splitlines` also splits at form feeds and more.
    """

    def __init__(self, text: str, encoding: str = "utf-16", line_breaks: str = "lsp") -> None:
        """The server counts the code units of `encoding`, and ends its lines at `line_breaks`."""
        self.text = text
        self._codec, self._unit_bytes = _ENCODINGS[encoding]
        self._line_break = _LINE_BREAKS[line_breaks]
        self._runs_on = line_breaks == "ecmascript"
        self._without_ends: dict[int, str] = {}
        self._units: dict[int, Sequence[int]] = {}

    @functools.cached_property
    def with_ends(self) -> list[str]:
        return io.StringIO(self.text, newline="").readlines()

    def __len__(self) -> int:
        return len(self.with_ends)

    def line(self, number: int) -> str:
        if number not in self._without_ends:
            self._without_ends[number] = (
                self.with_ends[number - 1].rstrip("\r\n") if 0 < number <= len(self) else ""
            )
        return self._without_ends[number]

    def start_of(self, line: int, column: int = 1) -> int:
        """The offset of one of our places."""
        return self._starts[min(line, len(self) + 1) - 1] + column - 1

    def place(self, offset: int) -> tuple[int, int]:
        """Our line and column for an offset."""
        line = bisect.bisect_right(self._starts, offset)
        if line > len(self) > 0 and not self.text.endswith(("\r", "\n")):
            line -= 1
        return line, offset - self._starts[line - 1] + 1

    def from_lsp(self, position: LspObject) -> tuple[int, int]:
        number = int(position["line"]) + 1
        # Most lines are like this, and need no index of the whole text.
        if self._line_break is _LINE_BREAKS["lsp"] and (line := self.line(number)) and line.isascii():
            return number, min(max(int(position["character"]), 0), len(line)) + 1
        if (beyond := number - len(self._spans)) > 0:
            return self.place(len(self.text))[0] + beyond, max(int(position["character"]), 0) + 1
        return self.place(self.offset(position))

    def to_lsp(self, line: int, column: int) -> LspObject:
        return self.position(self.start_of(line, column))

    def offset(self, position: LspObject) -> int:
        """As LSP asks, a position beyond the end of its line, or of the text, stands for that end."""
        if (index := max(int(position["line"]), 0)) >= len(self._spans):
            return len(self.text)
        start, end = self._spans[index]
        units = self._units_before(index)
        character = int(position["character"])
        # tsserver may name the end of the text as a column of the last line, after its break.
        # Needed by TypeScript 5.9.3.
        if self._runs_on and character > units[-1] and end + character - units[-1] == len(self.text):
            return len(self.text)
        return min(start + bisect.bisect_left(units, character), end)

    def position(self, offset: int) -> LspObject:
        index = bisect.bisect_right(self._spans, offset, key=lambda span: span[0]) - 1
        start, end = self._spans[index]
        return {"line": index, "character": self._units_before(index)[min(offset, end) - start]}

    @functools.cached_property
    def _starts(self) -> list[int]:
        return list(itertools.accumulate(map(len, self.with_ends), initial=0))

    @functools.cached_property
    def _spans(self) -> list[tuple[int, int]]:
        """Where each of the server's lines begins and ends."""
        breaks = [found.span() for found in self._line_break.finditer(self.text)]
        starts = [0, *(end for _, end in breaks)]
        ends = [*(start for start, _ in breaks), len(self.text)]
        return list(zip(starts, ends, strict=True))

    def _units_before(self, index: int) -> Sequence[int]:
        """For each character of one of the server's lines, and for its end, the code units before it."""
        if index not in self._units:
            line = self.text[slice(*self._spans[index])]
            widths = (len(each.encode(self._codec, "replace")) // self._unit_bytes for each in line)
            self._units[index] = (
                range(len(line) + 1) if line.isascii() else list(itertools.accumulate(widths, initial=0))
            )
        return self._units[index]
