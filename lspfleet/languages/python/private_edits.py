"""Whether two versions of a Python module look alike from outside.

A checker knows a function with a declared return type by its header. Its body shows only in these ways:

- A store to an attribute declares that attribute, and `global` or `nonlocal` reaches an outer name. Their
  types depend on all that comes before them, so such a body must not change at all.
- An import can make a submodule an attribute of its package, and `__all__` decides what is exported.
- `yield` makes an async function a generator instead of a coroutine.
- A body that is only a placeholder makes a protocol's method abstract.

Of a docstring, others see only that it exists. Of comments, they see only those that speak to a checker.
"""

import ast
import re

from lspfleet.base.positions import Lines
from lspfleet.base.tolerance import tolerating
from lspfleet.languages.python.statements import Statements, touched_statements

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
_LEAKS = ast.Global | ast.Nonlocal | ast.Import | ast.ImportFrom | ast.Yield | ast.YieldFrom
# It may match inside a string too, which errs on the safe side. The last is a script's inline metadata.
_DIRECTIVE = re.compile(r"#[ \t]*+(?:(?:type|pyright|mypy|ty|pyrefly):(?![ \t]*+ignore)|/// )")


def look_alike(old: str, new: str) -> bool:
    before = Lines(old)
    after = Lines(new)
    if (_DIRECTIVE.search(old) or _DIRECTIVE.search(new)) and _directives(before) != _directives(after):
        return False
    with tolerating(SyntaxError, ValueError, RecursionError, MemoryError):
        return _Pair(*touched_statements(before, after)).alike()
    return False


def _directives(text: Lines) -> list[list[str]]:
    """Each speaks of the code beside it, so that must stay where it is."""
    lines = text.with_ends
    found = [lines[max(n - 1, 0) : n + 2] for n, line in enumerate(lines) if _DIRECTIVE.search(line)]
    has_metadata = any("/// " in line for each in found for line in each)
    return [*found, [line for line in lines if has_metadata and line.startswith("#")]]


class _Pair:
    """Compares the syntax trees of two texts, less what is private."""

    def __init__(self, before: Statements, after: Statements) -> None:
        self._before = before
        self._after = after

    def alike(self) -> bool:
        return self._same(self._before.tree, self._after.tree)

    def _same(self, old: object, new: object) -> bool:
        if type(old) is not type(new):
            return False
        if isinstance(old, list) and isinstance(new, list):
            return len(old) == len(new) and all(map(self._same, old, new))
        if not (isinstance(old, ast.AST) and isinstance(new, ast.AST)):
            return old == new
        fields = set(old._fields)
        if isinstance(old, _FUNCTIONS | ast.ClassDef) and isinstance(new, _FUNCTIONS | ast.ClassDef):
            is_untouched = _source(old, self._before) == _source(new, self._after)
            if is_untouched or (_is_sealed(old) and _is_sealed(new)):
                fields.remove("body")
        elif _is_docstring(old) and _is_docstring(new):
            return True
        return all(self._same(getattr(old, field, None), getattr(new, field, None)) for field in fields)


def _source(definition: ast.stmt, module: Statements) -> list[str]:
    return module.lines[definition.lineno - 1 : definition.end_lineno]


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)


def _is_sealed(function: ast.stmt) -> bool:
    if not (isinstance(function, _FUNCTIONS) and function.returns):
        return False
    if all(map(_is_placeholder, function.body)):
        return False
    return not any(_leaks(node) for statement in function.body for node in ast.walk(statement))


def _is_placeholder(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Pass | ast.Raise) or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )


def _leaks(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return not isinstance(node.ctx, ast.Load)
    return isinstance(node, _LEAKS) or (isinstance(node, ast.Name) and node.id == "__all__")
