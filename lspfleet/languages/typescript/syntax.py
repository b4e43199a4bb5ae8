"""Parsing TypeScript and JavaScript with tree-sitter."""

import functools
import re
import time
from typing import NamedTuple

from tree_sitter import Language, Node, Parser, Query, QueryCursor

# Recovering from errors can take the parser more than linear time.
_PARSE_SECONDS = 0.5
_CHUNK_BYTES = 2**12
# What the grammar fails on, and how to disguise that at the same length: `import("a").B<C>` as a type, an
# ampersand in JSX, a tagged template with type arguments, and `export type *`.
# Needed by tree-sitter-typescript 0.23.2.
_DISGUISES = (
    (re.compile(rb"""\bimport\((?:"[^"\n]*+"|'[^'\n]*+')(?:, \{ with: \{[^{}\n]*+\} \})?\)"""), b"_"),
    (re.compile(rb"&"), b"|"),
    (re.compile(rb"(?<=[\w)])<(?:=>|[^<>`]|<(?:=>|[^<>`]|<[^<>`]*+>)*+>)*+>(?=`)"), b" "),
    (re.compile(rb"(?<=\bexport )type(?= \*)"), b" "),
)


class ParsedFile(NamedTuple):
    """A syntax tree with its text."""

    root: Node
    data: bytes
    language: Language


def parse(path: str, text: str) -> ParsedFile | None:
    """None if it has an error, or syntax that the grammar does not know."""
    data = text.encode(errors="replace")
    language = _grammar(with_jsx=not path.endswith((".ts", ".mts", ".cts")))
    root = _parse(data, language) or _parse(_disguised(data), language)
    return ParsedFile(root, data, language) if root else None


def comments(parsed: ParsedFile) -> list[Node]:
    query = _comment_query(parsed.language)
    return QueryCursor(query).captures(parsed.root).get("comment", [])


@functools.cache
def _comment_query(language: Language) -> Query:
    return Query(language, "(comment) @comment")


@functools.cache
def _grammar(*, with_jsx: bool) -> Language:
    import tree_sitter_typescript as grammars  # only a worker that parses pays for it

    return Language(grammars.language_tsx() if with_jsx else grammars.language_typescript())


def _parse(data: bytes, language: Language) -> Node | None:
    deadline = time.thread_time() + _PARSE_SECONDS

    def read(offset: int, _: object) -> bytes:
        return data[offset : offset + _CHUNK_BYTES] if time.thread_time() < deadline else b""

    root = Parser(language).parse(read).root_node
    return None if root.has_error or time.thread_time() >= deadline else root


def _disguised(data: bytes) -> bytes:
    result = bytearray(data)
    for pattern, filler in _DISGUISES:
        for found in pattern.finditer(data):
            result[found.start() : found.end()] = filler * len(found[0])
    return bytes(result)
