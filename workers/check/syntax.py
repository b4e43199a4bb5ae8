"""What an edit has changed, by a tree-sitter grammar. That only decides what is named as unchecked."""

import collections
import functools
import importlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from lspfleet.base.alignment import kept_lines
from lspfleet.workers.check.blind_spots import Edits

_WORD = re.compile(r"[A-Za-z_]\w*")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_NOT_A_LINE_END = re.compile(r".")
# The fields that lead from a declaration to its names.
_NAME_FIELDS = ("alias", "name", "declarator", "argument", "list")
# Every file may have these, so they say nothing about who uses what.
_COMMON_NAMES = frozenset({"_", "main", "init", "self"})


@dataclass(frozen=True)
class SyntaxReader:
    """Reads the source of one language. Its fields name kinds of node in that language's grammar."""

    # The package with the grammar. It is imported when it is first needed.
    grammar: str
    comments: tuple[str, ...]
    strings: tuple[str, ...]
    declarations: tuple[str, ...]
    # Those with a `body` that no other file can see.
    functions: tuple[str, ...]
    # Those that declare nothing, however large they are.
    opaque: tuple[str, ...] = ()
    # Those that are no part of the declaration which they stand in.
    attributes: tuple[str, ...] = ()
    # Those that only wrap names.
    wrappers: tuple[str, ...] = ()
    # The body of a macro's call, which the grammar leaves unparsed and which may declare things.
    macro_bodies: tuple[str, ...] = ()

    def without_comments(self, text: str) -> str:
        """Every offset and line stays where it was."""
        return _blanked(self, text, self.comments)

    def only_code(self, text: str) -> str:
        """Without its strings too."""
        return _blanked(self, text, self.comments + self.strings)

    def code_on(self, text: str, numbers: Iterable[int]) -> str:
        """The code of these lines."""
        lines = self.only_code(text).split("\n")
        return "\n".join(lines[number - 1] for number in numbers if number <= len(lines))

    def touched_lines(self, old: str | None, new: str | None) -> set[int]:
        """The numbers of the new text's lines whose code is new, or that follow code which has gone."""
        before = self._code_lines(old or "")
        after = self._code_lines(new or "")
        kept = kept_lines(list(before.values()), list(after.values()))
        unchanged = {index for _, index in kept}
        written = set(range(len(after))) - unchanged
        pairs = zip([(-1, -1), *kept], kept, strict=False)
        after_a_gap = {index for (previous, _), (was, index) in pairs if was > previous + 1}
        touched = written | after_a_gap
        if written:  # what replaces a line says more than what follows it
            touched -= {index for index in unchanged if index - 1 in touched}
        numbers = list(after)
        return {numbers[index] for index in touched}

    def _code_lines(self, text: str) -> dict[int, str]:
        lines = enumerate(self.without_comments(text).split("\n"), 1)
        return {number: line.strip() for number, line in lines if line.strip()}

    def changed_names(self, edits: Edits) -> set[str]:
        """Those whose declaration has changed or gone. A function's body is no part of that."""
        names: set[str] = set()
        for old, new in edits.values():
            before = collections.Counter(self._declared(old or ""))
            after = collections.Counter(self._declared(new or ""))
            names.update(name for name, _ in before - after)
        return names - _COMMON_NAMES

    def _declared(self, text: str) -> Iterator[tuple[str, str]]:
        """Each name that the text declares, with its declaration less all that is private or layout."""
        declarations = []
        private = []
        waiting = [_parse(self, text)]
        while waiting:
            node = waiting.pop()
            children = node.named_children
            if node.type in self.attributes:
                private.append(node)
            elif node.type in self.macro_bodies:
                yield from self._declared(text[node.start_byte + 1 : node.end_byte - 1])
            elif node.type not in self.opaque:
                if body := self._private_body(node, text):
                    private.append(body)
                    children = [each for each in children if each != body]
                waiting += children
            if self._is_declaration(node):
                declarations.append(node)
        visible = _blank(self.only_code(text), private)
        for node in declarations:
            signature = "".join(visible[node.start_byte : node.end_byte].split())
            for name in self._names(node):
                yield text[name.start_byte : name.end_byte], signature

    def _private_body(self, node: Node, text: str) -> Node | None:
        body = node.child_by_field_name("body") if node.type in self.functions else None
        # A macro before its name makes a class look like a function without parameters.
        return body if body and "(" in text[node.start_byte : body.start_byte] else None

    def _is_declaration(self, node: Node) -> bool:
        is_mention = node.type.endswith("_specifier") and not node.child_by_field_name("body")
        return node.type in self.declarations and not is_mention

    def _names(self, node: Node) -> list[Node]:
        if not node.child_count:
            return [node] if node.is_named else []
        parts = next(filter(None, map(node.children_by_field_name, _NAME_FIELDS)), [])
        if node.type in self.wrappers:
            parts = node.named_children
        return [name for part in parts for name in self._names(part)]


def mentions(code: str, names: set[str]) -> bool:
    return not names.isdisjoint(_WORD.findall(code))


@functools.cache
def _language(grammar: str) -> Language:
    return Language(importlib.import_module(grammar).language())


@functools.cache
def _query(grammar: str, kinds: tuple[str, ...]) -> Query:
    return Query(_language(grammar), " ".join(f"({kind}) @found" for kind in kinds))


# One edit's new text is the next one's old text.
@functools.lru_cache(maxsize=4)
def _parse(syntax: SyntaxReader, text: str) -> Node:
    """Each character becomes one byte, so that a node's offsets are those in the text."""
    return Parser(_language(syntax.grammar)).parse(_NOT_ASCII.sub("_", text).encode()).root_node


@functools.lru_cache(maxsize=8)
def _blanked(syntax: SyntaxReader, text: str, kinds: tuple[str, ...]) -> str:
    found = QueryCursor(_query(syntax.grammar, kinds)).captures(_parse(syntax, text))
    return _blank(text, found.get("found", []))


def _blank(text: str, nodes: list[Node]) -> str:
    pieces = []
    done = 0
    for node in sorted(nodes, key=lambda each: each.start_byte):
        if node.start_byte >= done:
            pieces.append(text[done : node.start_byte])
            pieces.append(_NOT_A_LINE_END.sub(" ", text[node.start_byte : node.end_byte]))
            done = node.end_byte
    return "".join(pieces) + text[done:]
