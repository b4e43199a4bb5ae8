"""A TypeScript file as a list of definitions, each without the code that cannot show outside it.

The compiler knows a function with a declared return type by its header, so no outline has such a body.
Where a type is inferred, the code that it comes from counts, unless declaration output stands in for that.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tree_sitter import Node

from lspfleet.languages.typescript import syntax

# It stands for all the names of a module.
EVERYTHING = "*"
# What a statement defines that changes the globals or another module.
GLOBAL = "global:"
EXPORT = "export:"
# A loose statement, such as an assertion, may narrow the variables after it.
_FLOW = "flow:"

_WORD = re.compile(r"(?<![\w$])(?:(?<!\.)|(?<=\.\.\.))[^\W\d][\w$]*+|\$[\w$]*+")
_LINE_BREAK = re.compile(r"[ \t]*+[\r\n]\s*+")
_IMPORT_CALL = re.compile(r"""\b(?:import|require)\s*+\(\s*+["'`]([^"'`]++)["'`][^)]*+\)(?:\.([\w$]++))?""")
# Declaration output is the same for `1` and `1 as const`, but only the first widens to a number.
_FIXED_LITERAL = re.compile(r"""["'\w]\s++as\s++(?:const\b|["'\d])|<const>\s*+["'\w]""")
_PRIVATE_MEMBER = re.compile(
    r"""\bprivate\s++(?:(?:static|readonly|async|get|set|override|declare|accessor)\s++)*[*"']?([\w$]++)"""
)
_HAS_HIDDEN_MEMBER = re.compile(r"\bprivate\b|#\w")
_VARIABLES = ("lexical_declaration", "variable_declaration")
_CLASSES = ("class_declaration", "abstract_class_declaration", "class")
_FUNCTION_VALUES = ("arrow_function", "function_expression", "generator_function")
_FUNCTIONS = (
    "function_declaration",
    "generator_function_declaration",
    "method_definition",
    *_FUNCTION_VALUES,
)
_NAMESPACES = ("internal_module", "module")
_TYPES = ("interface_declaration", "type_alias_declaration", "enum_declaration", "function_signature")
_BOUND_NAMES = ("identifier", "shorthand_property_identifier_pattern")


class CodeFragment(NamedTuple):
    """Some code without its comments, and what it refers to."""

    text: str
    words: frozenset[str] = frozenset()
    # Each is a module's specifier with a name in that module.
    imports: frozenset[tuple[str, str]] = frozenset()


class Definition(NamedTuple):
    """One statement at the top of a file, or one name of an import or export."""

    # The local names that it declares, and those that begin with EXPORT or GLOBAL.
    names: frozenset[str]
    # All that its type can depend on, and the part of that which declaration output may not show.
    whole: CodeFragment
    header: CodeFragment
    private_members: frozenset[str] = frozenset()
    # Those of them whose type is not declared.
    inferred_members: frozenset[str] = frozenset()
    # Declaration output may have left out a part of its type.
    is_elided: bool = False
    is_any: bool = False


class Outline(NamedTuple):
    """All that other files could learn from one text."""

    definitions: list[Definition]
    # The specifiers of `export * from`, each with its statement's text.
    stars: frozenset[tuple[str, str]] = frozenset()
    # Its `let` and `var`. An assignment in any body ends their narrowing.
    mutable: frozenset[str] = frozenset()


# One edit's new text is the next one's old text.
@functools.lru_cache(maxsize=6)
def outline_of(path: str, text: str) -> Outline | None:
    """None if it does not parse."""
    parsed = syntax.parse(path, text)
    return (
        _OutlineBuilder(parsed, is_declaration=bool(re.search(r"\.d\.[mc]?ts$", path))).outline()
        if parsed
        else None
    )


def without_comments(path: str, text: str) -> str | None:
    """But for those that may speak to the compiler. None if it does not parse."""
    parsed = syntax.parse(path, text)
    return _code(_blanked(parsed, keep=b"@")).text if parsed else None


def _blanked(parsed: syntax.ParsedFile, keep: bytes = b"") -> bytes:
    data = bytearray(parsed.data)
    for comment in syntax.comments(parsed):
        span = slice(*comment.byte_range)
        if not (keep and keep in data[span]):
            data[span] = b" " * len(data[span])
    return bytes(data)


def _code(data: bytes, *, names_members: bool = False) -> CodeFragment:
    """Only in a declaration does `import("a").b` mean the name `b` of that module."""
    text = _LINE_BREAK.sub("\n", data.decode(errors="replace")).strip()
    calls = _IMPORT_CALL.findall(text) if "import" in text or "require" in text else []
    imports = ((specifier, (names_members and name) or EVERYTHING) for specifier, name in calls)
    return CodeFragment(text, frozenset(_WORD.findall(text)), frozenset(imports))


class _OutlineBuilder:
    """Makes the outline of one syntax tree."""

    def __init__(self, parsed: syntax.ParsedFile, *, is_declaration: bool) -> None:
        self._parsed = parsed
        self._data = _blanked(parsed)
        self._is_declaration = is_declaration
        self._statements = [each for each in parsed.root.named_children if each.type != "comment"]
        self._stars: set[tuple[str, str]] = set()
        self._mutable: set[str] = set()

    def outline(self) -> Outline:
        definitions = [each for statement in self._statements for each in self._read(statement)]
        kinds = {each.type for each in self._statements}
        if kinds.isdisjoint(("import_statement", "export_statement")):  # all of a script is global
            definitions = [
                each._replace(names=each.names | {GLOBAL}, header=each.whole) for each in definitions
            ]
        elif self._is_declaration and not any(map(_is_export_list, self._statements)):
            definitions = list(map(_exported_implicitly, definitions))
        return Outline(definitions, frozenset(self._stars), frozenset(self._mutable))

    def _text(self, node: Node) -> str:
        return self._data[node.start_byte : node.end_byte].decode(errors="replace")

    def _name(self, node: Node) -> str:
        return self._text(node).strip("\"'")

    def _read(self, statement: Node) -> Iterator[Definition]:
        if statement.type == "import_statement":
            yield from self._imports(statement)
        elif statement.type == "export_statement":
            yield from self._exports(statement)
        elif statement.type not in ("empty_statement", "hash_bang_line"):
            yield self._definition(statement, statement, self._declared(statement))

    def _imports(self, statement: Node) -> Iterator[Definition]:
        source = statement.child_by_field_name("source")
        if not source:  # import a = require("b")
            required = _child(statement, "import_require_clause") or statement
            yield self._definition(statement, statement, {self._text(required.named_children[0])})
            return
        clause = _child(statement, "import_clause")
        for part in clause.named_children if clause else ():
            if part.type == "identifier":
                yield self._link(statement, self._text(part), "default", part)
            elif part.type == "namespace_import":
                yield self._link(statement, self._text(part.named_children[-1]), EVERYTHING, part)
            for each in part.named_children if part.type == "named_imports" else ():
                if name := each.child_by_field_name("name"):
                    local = each.child_by_field_name("alias") or name
                    yield self._link(statement, self._text(local), self._name(name), each)

    def _link(self, statement: Node, defined: str, original: str, part: Node) -> Definition:
        """One name of an import or an export. The `original` is in the module named, or else in this."""
        source = statement.child_by_field_name("source")
        frame = (each for each in statement.children if each.type in ("type", "string", "import_attribute"))
        text = " ".join(map(self._text, [*frame, part]))
        code = (
            CodeFragment(text, imports=frozenset({(self._name(source), original)}))
            if source
            else CodeFragment(text, frozenset({original}))
        )
        return Definition(frozenset({defined}), code, code)

    def _exports(self, statement: Node) -> Iterator[Definition]:
        kinds = {each.type for each in statement.children}
        declaration = statement.child_by_field_name("declaration")
        if "default" in kinds:
            inner = declaration or statement.child_by_field_name("value") or statement
            names = self._declared(declaration) if declaration else None
            yield self._definition(statement, inner, {*(names or ()), f"{EXPORT}default"})
        elif declaration:
            names = self._declared(declaration) or {EVERYTHING}
            yield self._definition(statement, declaration, names | {EXPORT + each for each in names})
        elif clause := _child(statement, "export_clause"):
            for each in clause.named_children:
                if name := each.child_by_field_name("name"):
                    exported = self._name(each.child_by_field_name("alias") or name)
                    yield self._link(statement, EXPORT + exported, self._name(name), each)
        elif whole := _child(statement, "namespace_export"):
            yield self._link(statement, EXPORT + self._name(whole.named_children[-1]), EVERYTHING, whole)
        elif source := statement.child_by_field_name("source"):
            self._stars.add((self._name(source), self._text(statement)))
        elif "=" in kinds:
            yield self._definition(statement, statement, {EXPORT + EVERYTHING})
        else:  # `export as namespace` makes the whole module a global
            code = _code(self._data, names_members=self._is_declaration)
            yield Definition(frozenset({GLOBAL}), code, code)

    def _declared(self, node: Node) -> set[str] | None:
        """None for a loose statement."""
        inner = next((each for each in node.named_children if each.type != "comment"), None)
        if node.type == "ambient_declaration":
            return {GLOBAL} if not inner or _child(node, "global") else self._declared(inner)
        if node.type == "expression_statement":
            return self._declared(inner) if inner and inner.type in _NAMESPACES else None
        if node.type in _VARIABLES:
            patterns = (each.child_by_field_name("name") for each in node.named_children)
            names = {self._text(name) for pattern in patterns if pattern for name in _bound(pattern)}
            self._mutable |= set() if _child(node, "const") else names
            return names
        name = inner if node.type == "import_alias" else node.child_by_field_name("name")
        if name and node.type in (*_CLASSES, *_FUNCTIONS, *_NAMESPACES, *_TYPES, "import_alias"):
            return {GLOBAL if name.type == "string" else self._text(name).partition(".")[0].strip()}
        return None

    def _definition(self, statement: Node, declaration: Node, names: set[str] | None) -> Definition:
        whole = self._without(statement, self._inner_code(declaration, is_inferred_too=False))
        if names is None:
            # It may assign to, or add a member to, whatever it names.
            return Definition(frozenset({*whole.words, _FLOW}), whole, CodeFragment(""))
        if GLOBAL in names:
            whole = self._with_augmented_module(declaration, whole)
        header = self._without(statement, self._inner_code(declaration, is_inferred_too=True))
        header = header._replace(text=f"{header.text} {_FIXED_LITERAL.findall(whole.text)}")
        if declaration.type not in (*_CLASSES, *_FUNCTIONS, *_TYPES):
            whole = whole._replace(words=whole.words | {_FLOW})
        # Hidden members decide whether one instance of a generic class can stand for another.
        is_generic = declaration.type in _CLASSES and declaration.child_by_field_name("type_parameters")
        if GLOBAL in names or (is_generic and _HAS_HIDDEN_MEMBER.search(whole.text)):
            header = whole
        return Definition(
            frozenset(names),
            whole,
            header,
            frozenset(_PRIVATE_MEMBER.findall(whole.text) if "private" in whole.words else ()),
            frozenset(self._inferred_members(declaration) if "private" in whole.words else ()),
            is_elided=b"/*elided*/" in self._parsed.data[statement.start_byte : statement.end_byte],
            is_any="any" in whole.words,
        )

    def _inferred_members(self, declaration: Node) -> Iterator[str]:
        body = declaration.child_by_field_name("body") if declaration.type in _CLASSES else None
        for member in body.named_children if body else [declaration]:
            field = member.child_by_field_name
            is_constructor = (name := field("name")) and self._text(name) == "constructor"
            if not (is_constructor or field("type") or field("return_type")):
                yield from _PRIVATE_MEMBER.findall(self._text(member))

    def _with_augmented_module(self, declaration: Node, code: CodeFragment) -> CodeFragment:
        """`declare module "a"` sees the names of that module, and clashes with them."""
        module = _child(declaration, "module") or declaration
        name = module.child_by_field_name("name")
        seen = {(self._name(name), word) for word in code.words} if name else set()
        return code._replace(imports=code.imports | seen)

    def _without(self, statement: Node, dropped: Iterable[Node]) -> CodeFragment:
        edges = [
            statement.start_byte,
            *(edge for each in dropped for edge in each.byte_range),
            statement.end_byte,
        ]
        kept = (self._data[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        return _code(b"{}".join(kept), names_members=self._is_declaration)

    def _inner_code(self, node: Node, *, is_inferred_too: bool) -> Iterator[Node]:
        """The bodies and initial values whose type is declared. If it `is_inferred_too`, all the others."""
        field = node.child_by_field_name
        if node.type in _FUNCTIONS:
            if (body := field("body")) and (is_inferred_too or field("return_type")):
                yield body
        elif node.type in (*_VARIABLES, *_CLASSES):
            for each in (field("body") or node).named_children:
                yield from self._inner_code(each, is_inferred_too=is_inferred_too)
        elif node.type in ("variable_declarator", "public_field_definition") and (value := field("value")):
            # A variable's first value narrows its declared type.
            is_declared = node.type == "public_field_definition" and field("type")
            if value.type in _FUNCTION_VALUES and not is_declared:
                yield from self._inner_code(value, is_inferred_too=is_inferred_too)
            elif is_inferred_too or is_declared:
                yield value
        elif is_inferred_too and node.parent and node.parent.child_by_field_name("value") == node:
            yield node  # of `export default`


def _child(node: Node, kind: str) -> Node | None:
    return next((each for each in node.children if each.type == kind), None)


def _bound(pattern: Node) -> Iterator[Node]:
    if pattern.type in _BOUND_NAMES:
        yield pattern
    for each in pattern.named_children:
        yield from _bound(each)


def _is_export_list(statement: Node) -> bool:
    """Also `export = a` and `export default a`, but not a declaration that is the default."""
    if statement.type != "export_statement":
        return False
    value = statement.child_by_field_name("value")
    is_a_name = value and value.type in ("identifier", "member_expression")
    return bool(is_a_name or _child(statement, "export_clause") or _child(statement, "="))


def _exported_implicitly(definition: Definition) -> Definition:
    """Without a list of exports, a declaration file exports all that it declares."""
    is_import = not definition.whole.words
    local = {each for each in definition.names if ":" not in each and not is_import}
    return definition._replace(names=definition.names | {EXPORT + each for each in local})
