"""Making source parsable that is newer than the Python which runs lspfleet.

Each character keeps its place, and each expression its names. So what is found in the result can be edited in
the original. tree-sitter says where the newer forms are.
"""

import re
from collections.abc import Iterator

import tree_sitter_python
from tree_sitter import Language, Node, Parser

_PYTHON = Language(tree_sitter_python.language())
_LAZY = re.compile(rb"^[ \t]*(lazy)(?=[ \t]+(?:import|from)\b)", re.MULTILINE)
_COMPREHENSIONS = ("list_comprehension", "set_comprehension", "generator_expression")


def in_older_syntax(text: str) -> str:
    """A text that is simply wrong stays wrong."""
    data = text.encode(errors="replace")
    rewriter = _SyntaxRewriter(data)
    for found in _LAZY.finditer(data):
        rewriter.put(found.start(1), b"0;  ")
    waiting = [Parser(_PYTHON).parse(bytes(rewriter.data)).root_node]
    while waiting:
        waiting += rewriter.rewrite(waiting.pop())
    return rewriter.data.replace(b"\0", b"").decode()


class _SyntaxRewriter:
    """Overwrites a text's bytes in place."""

    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data)

    def put(self, offset: int, new: bytes) -> None:
        self.data[offset : offset + len(new)] = new

    def _blank(self, start: int, end: int) -> None:
        """A character of several bytes becomes one space, and zeros that are dropped at the end."""
        for offset, byte in enumerate(self.data[start:end], start):
            if byte not in b"\r\n":
                self.data[offset] = 0 if byte & 0xC0 == 0x80 else ord(" ")

    def rewrite(self, node: Node) -> list[Node]:
        """Returns the nodes below it that are still to be looked at."""
        if node.type in ("string", "concatenated_string"):
            return self._string(node)
        if node.type == "except_clause" and not any(each.type == "as_pattern" for each in node.children):
            for comma in (each for each in node.children if each.type == ","):
                self.put(comma.start_byte, b"|")
        elif node.type == "type_alias_statement":
            self._type_alias(node)
        elif node.type in _COMPREHENSIONS and node.children[1].type == "list_splat":
            self.put(node.children[1].start_byte, b" ")
        elif parameters := node.child_by_field_name("type_parameters"):
            self._type_parameters(node, parameters)
            return [each for each in node.children if each != parameters]
        return node.children

    def _string(self, node: Node) -> list[Node]:
        """One with expressions in it becomes a tuple of those."""
        parts = node.children if node.type == "concatenated_string" else [node]
        is_template = any(b"t" in (part.children[0].text or b"").lower() for part in parts if part.children)
        expressions = [each for part in parts for each in _expressions_in(part)]
        if node.has_error or not (expressions or is_template):
            return []
        start = node.start_byte
        for each in expressions:
            self._blank(start, each.start_byte)
            start = each.end_byte
        self._blank(start, node.end_byte)
        for each in expressions:
            self.put(self.data.index(b" ", each.end_byte), b",")
        self.put(node.start_byte, b"(")
        self.put(node.end_byte - 1, b")")
        return expressions

    def _type_parameters(self, definition: Node, parameters: Node) -> None:
        """Their bracket opens the list that follows, so that they may span lines."""
        self._blank(parameters.start_byte, parameters.end_byte)
        self.put(parameters.start_byte, b"(")
        if following := (
            definition.child_by_field_name("parameters") or definition.child_by_field_name("superclasses")
        ):
            self.put(following.start_byte, b" ")
        else:
            self.put(parameters.end_byte - 1, b")")

    def _type_alias(self, node: Node) -> None:
        name = node.children[1].children[0]
        if name.type not in ("identifier", "generic_type"):  # as in `type(a).b = 1`
            return
        self.put(node.start_byte, b"0;  ")
        if name.type == "generic_type":
            parameters = name.children[1]
            self._blank(parameters.start_byte + 1, parameters.end_byte - 1)
            self.put(self.data.index(b" ", parameters.start_byte), b"0")


def _expressions_in(node: Node) -> Iterator[Node]:
    for child in node.children:
        if child.type in ("interpolation", "format_expression"):
            yield from filter(None, [child.child_by_field_name("expression")])
        if child.type in ("interpolation", "format_expression", "format_specifier"):
            yield from _expressions_in(child)
