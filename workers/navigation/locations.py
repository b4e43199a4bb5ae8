"""Turning a server's positions into places in the files on disk."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import Lines, to_path, to_uri
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.files import sources
from lspfleet.protocol.results import Place, Symbol
from lspfleet.workers.freshness.checker import Checker

_LONGEST_LINE = 300
_LONGEST_NAME = 1000
_WORD_CHARACTERS = re.compile(r"[\w$]*")
# LSP's SymbolKind, by number.
_KIND_NAMES = """
    symbol file module namespace package class method property field constructor enum interface function
    variable constant string number boolean array object key null member struct event operator type-parameter
"""
_KINDS = _KIND_NAMES.split()
FUNCTIONS = ("function", "method", "constructor")
_VARIABLES = ("variable", "constant")


class FilePosition(NamedTuple):
    """A character in a file, which is named by its real path."""

    path: str
    offset: int


class DeclaredSymbol(NamedTuple):
    """One of the symbols that a server lists."""

    place: Symbol
    # All of its lines.
    lines: range
    # It lies within a function or a value, and so is no part of the file's outline.
    is_inner: bool = False
    # It is a function's own variable or parameter.
    is_local: bool = False


class PositionDescriber:
    """Describes positions in any file. It reads each file once, so it serves one request."""

    def __init__(self, checker: Checker) -> None:
        self._documents = checker.documents
        self._session = checker.session
        self._lines: dict[str, Lines] = {}
        self._real_paths: dict[str, str] = {}
        self._not_plain: set[str] = set()

    def lines(self, path: str) -> Lines:
        if path not in self._lines:
            self._lines[path] = Lines("")
            with tolerating(Unavailable):
                text = self._documents.decode(path, data := sources.read_even_archived(path))
                self._lines[path] = self._session.lines(text)
                if text.encode(errors="replace") != data:
                    self._not_plain.add(path)
        return self._lines[path]

    def text(self, path: str) -> str:
        return self.lines(path).text

    def real_path(self, uri: str) -> str:
        if uri not in self._real_paths:
            self._real_paths[uri] = os.path.realpath(to_path(uri)) if uri.startswith("file:") else uri
        return self._real_paths[uri]

    def closed_sources(self, answer: Any) -> list[str]:
        """The files in an answer that the server has read from the disk by itself."""
        paths = map(to_path, set(_uris(answer)))
        return [path for path in paths if self._documents.language(path) and not self._documents.get(path)]

    def is_plain(self, path: str) -> bool:
        """Servers differ in how they count a byte order mark or another encoding on disk.

        Needed by ty 1.5.0, pyright 1.1.414.
        """
        return not (self.lines(path) and path in self._not_plain)

    def spot(self, location: LspObject) -> FilePosition:
        uri, span = _uri_and_range(location)
        path = self.real_path(uri)
        return FilePosition(path, self.lines(path).offset(span["start"]) if span else 0)

    def params(self, spot: FilePosition) -> LspObject:
        position = self.lines(spot.path).position(spot.offset)
        return {"textDocument": {"uri": to_uri(spot.path)}, "position": position}

    def word(self, spot: FilePosition) -> tuple[FilePosition, str]:
        """The name that the spot is in or next to, and where that begins."""
        text = self.text(spot.path)
        start = spot.offset
        start -= len(_leading_word(text[max(start - _LONGEST_NAME, 0) : start][::-1]))
        if not _leading_word(text, start) and text[start : start + 1] in "#'\"@~":  # as in #private
            start += 1
        return FilePosition(spot.path, start), _leading_word(text, start)

    def line_of(self, spot: FilePosition) -> int:
        return self.lines(spot.path).place(spot.offset)[0]

    def of_spot(self, spot: FilePosition) -> Place:
        return self._describe(spot.path, *self.lines(spot.path).place(spot.offset))

    def at(self, uri: str, span: LspObject | None) -> Place:
        path = to_path(uri)
        return self._describe(path, *(self.lines(path).from_lsp(span["start"]) if span else (1, 1)))

    def of_location(self, location: LspObject) -> Place:
        return self.at(*_uri_and_range(location))

    def _describe(self, path: str, line: int, column: int) -> Place:
        return {
            "path": path,
            "line": line,
            "column": column,
            "text": self.lines(path).line(line)[:_LONGEST_LINE],
        }

    def of_symbols(
        self, symbols: Any, uri: str, parent: DeclaredSymbol | None = None
    ) -> Iterator[DeclaredSymbol]:
        """Symbols in either of LSP's forms, flattened."""
        container = f"{parent.place['container']}.{parent.place['name']}".lstrip(".") if parent else ""
        by_name: dict[str, DeclaredSymbol] = {}
        for symbol in symbols or ():
            name = str(symbol["name"])
            if "location" in symbol:
                place = self._on_name(self.of_location(symbol["location"]), name)
            else:
                place = self.at(symbol.get("uri", uri), symbol["selectionRange"])
            kind = _KINDS[symbol["kind"]] if symbol.get("kind") in range(len(_KINDS)) else "symbol"
            named: Symbol = {
                **place,
                "name": name,
                "kind": kind,
                "container": symbol.get("containerName") or container,
            }
            span = symbol.get("location", symbol).get("range")
            lines = range(
                place["line"], self.lines(place["path"]).from_lsp(span["end"])[0] + 1 if span else 0
            )
            declared = by_name[name] = _within(parent or by_name.get(named["container"]), named, lines)
            yield declared
            yield from self.of_symbols(symbol.get("children"), uri, declared)

    def _on_name(self, place: Place, name: str) -> Place:
        """A flat symbol's range begins at its keyword or decorator."""
        lines = self.lines(place["path"])
        for line in range(place["line"], place["line"] + 10):
            for column in columns_of(name, lines.line(line)):
                if (line, column) >= (place["line"], place["column"]):
                    return self._describe(place["path"], line, column)
        return place


def _within(parent: DeclaredSymbol | None, place: Symbol, lines: range) -> DeclaredSymbol:
    if parent is None:
        return DeclaredSymbol(place, lines)
    kind, outer = place["kind"], parent.place["kind"]
    # A variable or a property may hold a function, or an object whose methods are worth listing.
    is_inner = outer in FUNCTIONS or (outer in (*_VARIABLES, "property") and kind != "method")
    return DeclaredSymbol(
        place, lines, parent.is_inner or is_inner or kind == "type-parameter", is_inner and kind in _VARIABLES
    )


def _uri_and_range(location: LspObject) -> tuple[str, LspObject | None]:
    if "targetUri" in location:
        return location["targetUri"], location["targetSelectionRange"]
    return location["uri"], location.get("range")


def _leading_word(text: str, start: int = 0) -> str:
    return found[0] if (found := _WORD_CHARACTERS.match(text, start)) else ""


def _uris(answer: Any) -> Iterator[str]:
    if isinstance(answer, dict | list):
        for part in (*answer, *answer.values()) if isinstance(answer, dict) else answer:
            yield from _uris(part)
    elif isinstance(answer, str) and answer.startswith("file:"):
        yield answer


def whole_words(*names: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w$])(?:{'|'.join(map(re.escape, names))})(?![\w$])")


def columns_of(name: str, line: str) -> list[int]:
    return [found.start() + 1 for found in whole_words(name).finditer(line)] if name in line else []
