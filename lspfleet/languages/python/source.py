"""A Python file's syntax tree, with offsets into its text."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import cast

from lspfleet.base.positions import Lines

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_BEFORE_NAME = re.compile(r"(?:async\s+)?(?:def|class)[\s\\]+")
_MODULE = re.compile(r"from[\s\\]*(.*?)[\s\\]*(?:(?<=[\s.])import\b)", re.DOTALL)
# A checker wants their first argument to be the name of the variable that gets the result.
_MAKER_OF_A_TYPE = re.compile(
    r"TypeVar|TypeVarTuple|ParamSpec|NewType|TypeAliasType|TypedDict|NamedTuple|namedtuple"
    r"|(?:Int|Str)?Enum|(?:Int)?Flag"
)


class PythonSource:
    """A parsed Python file, whose nodes can be found in its text."""

    def __init__(self, text: str) -> None:
        """Raises SyntaxError."""
        self.text = text
        parsable = text
        try:
            self.tree = _parse(text)
        except SyntaxError:
            from lspfleet.languages.python.newer_syntax import in_older_syntax  # it loads a second parser

            parsable = in_older_syntax(text)
            self.tree = _parse(parsable)
        self._lines = Lines(parsable, "utf-8")

    def start(self, node: ast.stmt | ast.expr | ast.alias | ast.arg | ast.pattern) -> int:
        return self._lines.offset({"line": node.lineno - 1, "character": node.col_offset})

    def end(self, node: ast.stmt | ast.expr | ast.alias) -> int:
        assert node.end_lineno is not None
        return self._lines.offset({"line": node.end_lineno - 1, "character": node.end_col_offset})

    def name_start(self, node: Definition) -> int:
        return found.end() if (found := _BEFORE_NAME.match(self.text, self.start(node))) else self.start(node)

    def module_span(self, node: ast.ImportFrom) -> tuple[int, int]:
        """What stands between `from` and `import`."""
        found = _MODULE.match(self.text, self.start(node))
        assert found
        return found.span(1)

    def bindings(self, scope: ast.Module | ast.ClassDef, name: str) -> list[int]:
        """Where the scope's own statements bind the name."""
        found = []
        for node in own_nodes(scope):
            if isinstance(node, Definition) and node.name == name:
                found.append(self.name_start(node))
            elif isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store):
                found.append(self.start(node))
            elif isinstance(node, ast.alias) and (node.asname or node.name) == name:
                found.append(self.end(node) - len(name))
        return found

    def listed(self, scope: ast.Module | ast.ClassDef, lists: tuple[str, ...], name: str) -> Iterator[int]:
        """Where the name is a string in a statement that builds one of these lists, such as `__all__`."""
        for node in own_nodes(scope):
            is_simple = isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr)
            if is_simple and isinstance(node, ast.stmt) and self.text.startswith(lists, self.start(node)):
                for each in ast.walk(node):
                    is_name = isinstance(each, ast.Constant) and each.value == name
                    if is_name and self.text.endswith(name, 0, end := self.end(cast(ast.expr, each)) - 1):
                        yield end - len(name)

    def own_names(self, name: str) -> Iterator[tuple[int, int]]:
        """For each statement like `T = TypeVar("T")`, the offsets of the variable and of the string."""
        for node in ast.walk(self.tree):
            match node:
                case ast.Assign([ast.Name() as target], ast.Call(maker, [ast.Constant() as given, *_])):
                    is_maker = _MAKER_OF_A_TYPE.fullmatch(ast.unparse(maker).rpartition(".")[2])
                    end = self.end(given) - 1
                    if is_maker and target.id == given.value == name and self.text.endswith(name, 0, end):
                        yield self.start(target), end - len(name)


def _parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Those of the scope itself, and not of the functions and classes in it."""
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, _SCOPES):
            waiting += ast.iter_child_nodes(node)
