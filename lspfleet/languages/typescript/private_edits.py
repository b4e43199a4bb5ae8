"""Whether two versions of a TypeScript or JavaScript file look alike from outside.

The compiler knows a function with a declared return type by its header. Its body shows only in these ways:

- An import brings files into the program, and their globals with them.
- An assignment to an outer variable ends that variable's narrowing in functions with inferred types.
- A function that is called where it stands is part of the surrounding control flow.
- JSX or `import.meta` can turn a script into a module. So only a file that is plainly a module counts.

JavaScript declares no return types, and declares things by assignment, so none of its bodies is sealed.
A comment shows if it is a `///` directive, or has a tag or pragma, all of which begin with `@`.
"""

import functools
import time
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Language, Node, Parser

from lspfleet.base.tolerance import tolerating

# Recovering from errors can take the parser more than linear time.
_PARSE_SECONDS = 0.5
_CHUNK_BYTES = 2**12
# Where each kind of node names what it writes to.
_TARGETS = {
    "assignment_expression": "left",
    "augmented_assignment_expression": "left",
    "update_expression": "argument",
    "for_in_statement": "left",
}
_NAMES = ("identifier", "shorthand_property_identifier_pattern")


class _ParsedFile(NamedTuple):
    """A syntax tree with its text."""

    root: Node
    data: bytes

    def text(self, node: Node) -> bytes:
        return self.data[node.start_byte : node.end_byte]

    def parts(self, node: Node) -> list[Node]:
        """Without the comments that mean nothing to the compiler."""
        return [
            each
            for each in node.children
            if each.type != "comment" or (text := self.text(each)).startswith(b"///") or b"@" in text
        ]


def _grammar_for(path: str) -> Language:
    return _grammar(with_jsx=not path.endswith((".ts", ".mts", ".cts")))


def parses(path: str, text: str) -> bool:
    with tolerating(SyntaxError):
        return bool(_parse(text, _grammar_for(path)))
    return False


def look_alike(path: str, old: str, new: str) -> bool:
    grammar = _grammar_for(path)
    with tolerating(SyntaxError, RecursionError):
        before = _parse(old, grammar)
        after = _parse(new, grammar)
        is_module = any(each.type in ("import_statement", "export_statement") for each in after.root.children)
        may_seal = is_module and path.endswith(("ts", "tsx"))

        def same(one: Node, other: Node) -> bool:
            if one.type != other.type:
                return False
            if before.text(one) == after.text(other):
                return True
            if not (one.child_count and other.child_count):
                return False
            ours = before.parts(one)
            theirs = after.parts(other)
            if may_seal and _is_sealed(one, before) and _is_sealed(other, after):
                ours.remove(_field(one, "body"))
                theirs.remove(_field(other, "body"))
            return len(ours) == len(theirs) and all(map(same, ours, theirs))

        return same(before.root, after.root)
    return False


@functools.cache
def _grammar(*, with_jsx: bool) -> Language:
    import tree_sitter_typescript as grammars  # only a worker that parses pays for it

    return Language(grammars.language_tsx() if with_jsx else grammars.language_typescript())


# One edit's new text is the next one's old text.
@functools.lru_cache(maxsize=4)
def _parse(text: str, grammar: Language) -> _ParsedFile:
    data = text.encode(errors="replace")
    deadline = time.thread_time() + _PARSE_SECONDS

    def read(offset: int, _: object) -> bytes:
        return data[offset : offset + _CHUNK_BYTES] if time.thread_time() < deadline else b""

    root = Parser(grammar).parse(read).root_node
    if root.has_error or time.thread_time() >= deadline:
        raise SyntaxError
    return _ParsedFile(root, data)


def _field(node: Node, name: str) -> Node:
    return node.children_by_field_name(name)[0]


def _is_sealed(function: Node, file: _ParsedFile) -> bool:
    if not (function.child_by_field_name("return_type") and function.child_by_field_name("body")):
        return False
    user = function.parent
    while user and user.type == "parenthesized_expression":
        user = user.parent
    return not ((user and user.type == "call_expression") or _leaks(function, frozenset(), file))


def _leaks(node: Node, local: frozenset[bytes], file: _ParsedFile) -> bool:
    if node.type in ("import", "meta_property") or (
        node.type == "identifier" and file.text(node) == b"require"
    ):
        return True
    if declared := set(map(file.text, _declared_in(node))):
        local |= declared
    if node.type in _TARGETS and not local.issuperset(
        map(file.text, _written(_field(node, _TARGETS[node.type])))
    ):
        return True
    return any(_leaks(each, local, file) for each in node.children)


def _declared_in(scope: Node) -> Iterator[Node]:
    """The variables of this very scope. One that is overlooked counts as an outer one."""
    if scope.type == "for_in_statement" and scope.child_by_field_name("kind"):
        yield from _bound(_field(scope, "left"))
    for part in scope.named_children:
        if part.type in ("lexical_declaration", "variable_declaration", "formal_parameters"):
            for each in part.named_children:
                for pattern in each.children_by_field_name("name") + each.children_by_field_name("pattern"):
                    yield from _bound(pattern)


def _bound(pattern: Node) -> Iterator[Node]:
    if pattern.type in _NAMES:
        yield pattern
    elif pattern.type in ("array_pattern", "object_pattern", "rest_pattern"):
        for each in pattern.named_children:
            yield from _bound(each)


def _written(target: Node) -> Iterator[Node]:
    """All variables that an assignment may write to. A property's type is declared elsewhere."""
    if target.type in _NAMES:
        yield target
    elif target.type not in ("member_expression", "subscript_expression"):
        for each in target.named_children:
            yield from _written(each)
