"""Where a name stands in code that a checker may skip, because it is for another platform or version."""

import ast
import re
from collections.abc import Iterator

from lspfleet.base.tolerance import tolerated
from lspfleet.languages.python.source import PythonSource

_STATIC_CONDITION = re.compile(r"\b(?:platform|version_info|os\.name|TYPE_CHECKING)\b")


def conditional_uses(text: str, names: re.Pattern[str]) -> list[int]:
    """The offsets at which one of the names is read or imported."""
    if not _STATIC_CONDITION.search(text):
        return []
    try:
        source = PythonSource(text)
    except SyntaxError:
        tolerated()
        return [found.start() for found in names.finditer(text)]
    found = set()
    for node in (node for statement in _conditional(source, source.tree) for node in ast.walk(statement)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and names.fullmatch(node.id):
            found.add(source.start(node))
        elif isinstance(node, ast.Attribute) and names.fullmatch(node.attr):
            found.add(source.end(node) - len(node.attr))
        elif isinstance(node, ast.alias) and names.fullmatch(node.name):
            found.add(source.start(node))
    return sorted(found)


def _conditional(source: PythonSource, parent: ast.AST) -> Iterator[ast.AST]:
    children = list(ast.iter_child_nodes(parent))
    for index, node in enumerate(children):
        test = node.test if isinstance(node, ast.If | ast.Assert) else None
        if not (test and _STATIC_CONDITION.search(source.text, source.start(test), source.end(test))):
            yield from () if isinstance(node, ast.expr) else _conditional(source, node)
        elif isinstance(node, ast.If) and not isinstance(node.body[-1], ast.Return | ast.Raise):
            yield node
        else:  # what follows may be out of reach too
            yield from children[index:]
            return
