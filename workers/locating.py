"""Turning a caller's line, column and symbol into a position, and a server's positions into places."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from lspfleet import sources, wire
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.positions import Lines, to_path
from lspfleet.workers.documents import Documents

_LONGEST_LINE = 300
_MOST_CANDIDATES = 20
# LSP's SymbolKind, by number.
_KIND_NAMES = """
    symbol file module namespace package class method property field constructor enum interface function
    variable constant string number boolean array object key null member struct event operator type-parameter
"""
_KINDS = _KIND_NAMES.split()


class Places:
    """Describes positions in any file. It reads each file once, so it serves one request."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._lines: dict[str, Lines] = {}
        self._not_plain: set[str] = set()

    def lines(self, path: str) -> Lines:
        if path not in self._lines:
            self._lines[path] = Lines("")
            with contextlib.suppress(Unavailable):
                text = self._documents.decode(path, data := sources.read_bytes(path))
                self._lines[path] = Lines(text)
                if text.encode(errors="replace") != data:
                    self._not_plain.add(path)
        return self._lines[path]

    def may_be_misread(self, answer: Any) -> list[str]:
        """The files in an answer that have a byte order mark or another encoding, and are not open.

        Servers differ in how they read those from the disk, and so in what their columns count.
        """
        paths = set(map(to_path, _uris(answer)))
        closed = (path for path in paths if self._documents.language(path) and not self._documents.get(path))
        return [path for path in closed if self.lines(path) and path in self._not_plain]

    def at(self, uri: str, span: wire.Message | None) -> wire.Message:
        lines = self.lines(path := to_path(uri))
        line, column = lines.from_lsp(span["start"]) if span else (1, 1)
        return {"path": path, "line": line, "column": column, "text": lines.line(line)[:_LONGEST_LINE]}

    def of_location(self, location: wire.Message) -> wire.Message:
        if "targetUri" in location:
            return self.at(location["targetUri"], location["targetSelectionRange"])
        return self.at(location["uri"], location.get("range"))

    def of_symbols(self, symbols: Any, uri: str, container: str = "") -> Iterator[wire.Message]:
        """Symbols in either of LSP's forms, flattened."""
        for symbol in symbols or ():
            name = str(symbol["name"])
            if "location" in symbol:
                place = self._on_name(self.of_location(symbol["location"]), name)
            else:
                place = self.at(symbol.get("uri", uri), symbol["selectionRange"])
            kind = _KINDS[symbol["kind"]] if symbol.get("kind") in range(len(_KINDS)) else "symbol"
            yield place | {"name": name, "kind": kind, "container": symbol.get("containerName") or container}
            yield from self.of_symbols(symbol.get("children"), uri, f"{container}.{name}".lstrip("."))

    def _on_name(self, place: wire.Message, name: str) -> wire.Message:
        """A flat symbol's range begins at its keyword or decorator."""
        lines = self.lines(place["path"])
        for line in range(place["line"], place["line"] + 10):
            for column in columns_of(name, lines.line(line)):
                if (line, column) >= (place["line"], place["column"]):
                    return place | {"line": line, "column": column, "text": lines.line(line)[:_LONGEST_LINE]}
        return place


def _uris(answer: Any) -> Iterator[str]:
    if isinstance(answer, dict | list):
        for part in (*answer, *answer.values()) if isinstance(answer, dict) else answer:
            yield from _uris(part)
    elif isinstance(answer, str) and answer.startswith("file:"):
        yield answer


def columns_of(name: str, line: str) -> list[int]:
    if name not in line:
        return []
    return [found.start() + 1 for found in re.finditer(rf"(?<![\w$]){re.escape(name)}(?![\w$])", line)]


def on_line(lines: Lines, line: int, column: int | None, symbol: str | None) -> list[tuple[int, int]]:
    """The places that may be meant. With neither a column nor a symbol, that is the line's start."""
    if not 0 < line <= max(len(lines), 1):
        raise BadRequest(f"there is no line {line}: the file has {len(lines)}")
    text = lines.line(line)
    if symbol:
        name = symbol.rpartition(".")[2]
        whole = [start + len(symbol) - len(name) for start in columns_of(symbol, text)]
        if columns := whole or columns_of(name, text):
            nearest = [min(columns, key=lambda each: abs(each - column))] if column else columns
            return [(line, each) for each in nearest]
        raise BadRequest(
            f"{symbol!r} is not on line {line}{_list(', but at', occurrences(lines, name), lines)}"
        )
    if column is None:
        return [(line, len(text) - len(text.lstrip()) + 1)]
    if not 0 < column <= len(text) + 1:
        raise BadRequest(f"there is no column {column}: line {line} has {len(text)} characters")
    return [(line, column)]


def occurrences(lines: Lines, name: str) -> list[tuple[int, int]]:
    numbered = enumerate(lines.with_ends, start=1)
    return [(number, column) for number, text in numbered for column in columns_of(name, text)]


def ambiguous(symbol: str, candidates: list[tuple[int, int]], lines: Lines) -> BadRequest:
    remedy = "a line" if len(dict(candidates)) == len(candidates) else "a line and a column"
    return BadRequest(f"{symbol!r} is ambiguous. Add {remedy}{_list('', candidates, lines)}")


def _list(lead: str, places: list[tuple[int, int]], lines: Lines) -> str:
    shared = len(dict(places)) < len(places)
    rows = [
        f"\n  line {line}{f', column {column}' if shared else ''}: {lines.line(line).strip()[:120]}"
        for line, column in places
    ]
    more = f"\n  and {len(rows) - _MOST_CANDIDATES} more" if len(rows) > _MOST_CANDIDATES else ""
    return f"{lead}:{''.join(rows[:_MOST_CANDIDATES])}{more}" if rows else ""
