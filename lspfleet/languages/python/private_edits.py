"""Whether two versions of a Python module look alike from outside.

A checker knows a function with a declared return type by its header. Its body shows only in these ways:

- A store to an attribute of `self` or of a class declares that attribute, and `global` or `nonlocal` reaches
  an outer name. Any other statement may have a part in their types, so such a body must not change at all.
- An import can make a submodule an attribute of its package, so its imports must stay the same.
- `__all__` decides what is exported, and `yield` makes an async function a generator.
- A body that is only a placeholder makes a protocol's method abstract.

Of a docstring, others see only that it exists. Of comments, they see only those that speak to a checker.
"""

import ast
import re
from collections.abc import Callable

from lspfleet.base.positions import Lines
from lspfleet.base.tolerance import tolerating
from lspfleet.languages.python.source import own_nodes
from lspfleet.languages.python.statements import Statements, touched_statements

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
# It may match inside a string too, which errs on the safe side. The last is a script's inline metadata.
_DIRECTIVE = re.compile(r"#[ \t]*+(?:(?:type|pyright|mypy|ty|pyrefly):(?![ \t]*+ignore)|/// )")


def look_alike(old: str, new: str) -> bool:
    pair = _parsed(old, new)
    return bool(pair and pair.alike())


def added_names(old: str, new: str, *, is_package: bool) -> set[str] | None:
    """The names that the new text adds to the module, if it looks like the old one apart from those.

    A name is new only if the old text never spells it. So nothing that was there has changed its meaning.
    """

    def is_new(name: str) -> bool:
        return not (name.startswith("__") or name == "*" or re.search(rf"(?<![\w.]){name}\b", old))

    if not (pair := _parsed(old, new)):
        return None
    remover = _NewNameRemover(is_new, is_package=is_package)
    remover.visit(pair.after.tree)
    return remover.names if pair.alike() else None


def _parsed(old: str, new: str) -> "_TreePair | None":
    before = Lines(old)
    after = Lines(new)
    if (_DIRECTIVE.search(old) or _DIRECTIVE.search(new)) and _directives(before) != _directives(after):
        return None
    with tolerating(SyntaxError, ValueError, RecursionError, MemoryError):
        return _TreePair(*touched_statements(before, after))
    return None


class _NewNameRemover(ast.NodeTransformer):
    """Takes out of a module what does nothing but bind new names, and collects those."""

    def __init__(self, is_new: Callable[[str], bool], *, is_package: bool) -> None:
        self.names: set[str] = set()
        self._is_new = is_new
        self._is_package = is_package

    def visit(self, node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Module() | ast.If(test=ast.Name("TYPE_CHECKING")):
                return self.generic_visit(node)
            case ast.Import() | ast.ImportFrom() if getattr(node, "module", "") != "__future__":
                return self._without_new_imports(node)
            case ast.Assign(targets=[ast.Name("__all__")], value=ast.List() | ast.Tuple() as listed):
                listed.elts = [each for each in listed.elts if not self._takes(getattr(each, "value", None))]
            case (
                ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.Assign(targets=[ast.Name(name)])
                | ast.AnnAssign(target=ast.Name(name))
            ) if not any(map(_binds_further, ast.walk(node))) and self._takes(name):
                return None
        return node

    def _without_new_imports(self, node: ast.Import | ast.ImportFrom) -> ast.stmt | None:
        kept = [each for each in node.names if not self._takes(each.asname or each.name.partition(".")[0])]
        if self._is_package and len(kept) < len(node.names):  # its submodules become its attributes
            self.names.update(_submodules(node))
        node.names = kept
        return node if kept else None

    def _takes(self, name: object) -> bool:
        if isinstance(name, str) and name.isidentifier() and self._is_new(name):
            self.names.add(name)
            return True
        return False


def _submodules(node: ast.Import | ast.ImportFrom) -> list[str]:
    """The parts of its modules' names that could be below the package which has this statement."""
    if isinstance(node, ast.Import):
        return [part for each in node.names for part in each.name.split(".")[1:]]
    return node.module.split(".")[0 if node.level else 1 :] if node.module else []


def _binds_further(node: ast.AST) -> bool:
    return isinstance(node, ast.Global | ast.NamedExpr)


def _directives(text: Lines) -> list[list[str]]:
    """Each speaks of the code beside it, so that must stay where it is."""
    lines = text.with_ends
    found = [lines[max(n - 1, 0) : n + 2] for n, line in enumerate(lines) if _DIRECTIVE.search(line)]
    has_metadata = any("/// " in line for each in found for line in each)
    return [*found, [line for line in lines if has_metadata and line.startswith("#")]]


class _TreePair:
    """Compares the syntax trees of two texts, less what is private."""

    def __init__(self, before: Statements, after: Statements) -> None:
        self._before = before
        self.after = after

    def alike(self) -> bool:
        with tolerating(RecursionError):
            return self._same(self._before.tree, self.after.tree)
        return False

    def _same(self, old: object, new: object) -> bool:
        if type(old) is not type(new):
            return False
        if isinstance(old, list) and isinstance(new, list):
            return len(old) == len(new) and all(map(self._same, old, new))
        if not (isinstance(old, ast.AST) and isinstance(new, ast.AST)):
            return old == new
        fields = set(old._fields)
        if isinstance(old, _FUNCTIONS | ast.ClassDef) and isinstance(new, _FUNCTIONS | ast.ClassDef):
            is_untouched = _source(old, self._before) == _source(new, self.after)
            if is_untouched or _are_bodies_private(old, new):
                fields.remove("body")
        elif _is_docstring(old) and _is_docstring(new):
            return True
        return all(self._same(getattr(old, field, None), getattr(new, field, None)) for field in fields)


def _source(definition: ast.stmt, module: Statements) -> list[str]:
    return module.lines[definition.lineno - 1 : definition.end_lineno]


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)


def _are_bodies_private(old: ast.stmt, new: ast.stmt) -> bool:
    if not (isinstance(old, _FUNCTIONS) and isinstance(new, _FUNCTIONS) and old.returns and new.returns):
        return False
    return _shown_by_body(old) == _shown_by_body(new)


def _shown_by_body(function: ast.FunctionDef | ast.AsyncFunctionDef) -> object:
    body = function.body
    nodes = [node for statement in body for node in ast.walk(statement)]
    is_abstract = all(map(_is_placeholder, body))
    is_all_shown = is_abstract or _may_declare(function, nodes) or any(map(_reaches_outside, nodes))
    shown = body if is_all_shown else []
    return (
        [ast.dump(each) for each in shown if not _is_docstring(each)],
        [ast.dump(each) for each in nodes if isinstance(each, ast.Import | ast.ImportFrom)],
        any(isinstance(each, ast.Yield | ast.YieldFrom) for each in own_nodes(function)),
        is_abstract,
    )


def _is_placeholder(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Pass | ast.Raise) or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )


def _may_declare(function: ast.FunctionDef | ast.AsyncFunctionDef, nodes: list[ast.AST]) -> bool:
    """Whether it stores an attribute of a name that is neither a local variable nor a later parameter."""
    parameters = [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]
    stored = [each for each in nodes if not isinstance(getattr(each, "ctx", ast.Load()), ast.Load)]
    others = {each.arg for each in parameters[1:]} | {e.id for e in stored if isinstance(e, ast.Name)}
    owners = (each.value for each in stored if isinstance(each, ast.Attribute))
    return any(isinstance(each, ast.Name) and each.id not in others - {"self", "cls"} for each in owners)


def _reaches_outside(node: ast.AST) -> bool:
    return isinstance(node, ast.Global | ast.Nonlocal) or (
        isinstance(node, ast.Name) and node.id == "__all__"
    )
