"""Parsing TypeScript and JavaScript with tree-sitter."""

import functools
import re
import time
from typing import NamedTuple

from tree_sitter import Language, Node, Parser, Query, QueryCursor

# Recovering from errors can take the parser more than linear time.
_PARSE_SECONDS = 0.5
_CHUNK_BYTES = 2**12
# The grammar fails on `import("a").B<C>` as a type, so it is shown a plain name of that length.
# Needed by tree-sitter-typescript 0.23.2.
_IMPORT_CALL = re.compile(rb"""\bimport\((?:"[^"\n]*+"|'[^'\n]*+')(?:, \{ with: \{[^{}\n]*+\} \})?\)""")


class ParsedFile(NamedTuple):
    """A syntax tree with its text."""

    root: Node
    data: bytes
    language: Language


def parse(path: str, text: str) -> ParsedFile | None:
    """None if it has an error, or syntax that the grammar does not know."""
    return _parse(text, with_jsx=not path.endswith((".ts", ".mts", ".cts")))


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


def _parse(text: str, *, with_jsx: bool) -> ParsedFile | None:
    data = text.encode(errors="replace")
    readable = _IMPORT_CALL.sub(lambda found: b"_" * len(found[0]), data)
    deadline = time.thread_time() + _PARSE_SECONDS

    def read(offset: int, _: object) -> bytes:
        return readable[offset : offset + _CHUNK_BYTES] if time.thread_time() < deadline else b""

    language = _grammar(with_jsx=with_jsx)
    root = Parser(language).parse(read).root_node
    return None if root.has_error or time.thread_time() >= deadline else ParsedFile(root, data, language)
