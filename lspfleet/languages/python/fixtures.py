"""What pytest finds by name: fixtures, hooks, and the parameters that it fills."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from lspfleet.languages.python.source import PythonSource, own_nodes
from lspfleet.workers.navigation.locations import FilePosition

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_ASKING_BY_NAME = ("usefixtures", "getfixturevalue", "lazy_fixture", "lf")


class FixtureUses(NamedTuple):
    """The places where pytest goes by one name."""

    certain: set[FilePosition]
    # Those that cannot simply get the new name.
    doubtful: set[FilePosition]


class _Definition(NamedTuple):
    """A fixture, or an import of one, and the code that can ask for it."""

    name: FilePosition
    node: ast.AST
    # A file, or a folder with a slash at its end. Within a file, its class if it has one.
    reach: str
    owner: ast.ClassDef | None


def fixture_uses(sources: Mapping[str, PythonSource], name: str, renamed: Set[FilePosition]) -> FixtureUses:
    """It is empty unless one of the `renamed` places is the name of a fixture."""
    uses = FixtureUses(set(), set())
    definitions = [
        each for path, source in sources.items() for each in _definitions(path, source, name, renamed)
    ]
    if not any(each.name in renamed and isinstance(each.node, _Function) for each in definitions):
        return uses
    for path, source in sources.items():
        for node, owner in _with_classes(source.tree):
            visible = [e for e in definitions if e.node is not node and _reaches(e, path, owner)]
            # Where none is in sight, it comes from a plugin.
            nearest = max(visible, key=lambda e: (bool(e.owner), len(e.reach)), default=None)
            plugins = [e for e in definitions if e.node is not node and not _is_collected(e.name.path)]
            if not any(each.name in renamed for each in ([nearest] if nearest else plugins)):
                continue
            places = {FilePosition(path, offset) for offset in _requests(source, node, name)}
            (uses.doubtful if _is_parametrized([node, owner], name) else uses.certain).update(places)
    return uses


def declaration_uses(declaration: FilePosition, source: PythonSource, name: str) -> FixtureUses:
    """For a parameter, where `parametrize` names it. It is in doubt itself if pytest needs its name."""
    uses = FixtureUses(set(), set())
    path, offset = declaration
    for function, _ in _with_classes(source.tree):
        if not isinstance(function, _Function):
            continue
        is_hook = function.name.startswith("pytest_") and path.endswith("/conftest.py")
        is_called = (
            is_hook or _is_fixture(function) or (function.name.startswith("test") and _is_collected(path))
        )
        if is_hook and source.name_start(function) == offset:
            uses.doubtful.add(declaration)
        elif is_called and offset in map(source.start, _filled_parameters(function)):
            uses.certain.update(FilePosition(path, each) for each in _parametrized_at(source, function, name))
            if not uses.certain:
                uses.doubtful.add(declaration)
    return uses


def _filled_parameters(function: _Function) -> list[ast.arg]:
    """pytest leaves alone those with a default."""
    given = function.args
    required = given.args[: len(given.args) - len(given.defaults)]
    required += [
        each for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not default
    ]
    return [each for each in required if each.arg not in ("self", "cls")]


def _parametrized_at(source: PythonSource, function: _Function, name: str) -> Iterator[int]:
    """With `indirect`, the name is that of a fixture too."""
    pattern = re.compile(rf"\b{re.escape(name)}\b")
    for call in (each for each in function.decorator_list if isinstance(each, ast.Call) and each.args):
        is_direct = all(each.arg != "indirect" for each in call.keywords)
        if is_direct and ast.unparse(call.func).endswith("parametrize"):
            for text in (each for each in ast.walk(call.args[0]) if isinstance(each, ast.Constant)):
                found = pattern.finditer(source.text, source.start(text), source.end(text))
                yield from (each.start() for each in found)


def _definitions(
    path: str, source: PythonSource, name: str, renamed: Set[FilePosition]
) -> Iterator[_Definition]:
    whole = f"{os.path.dirname(path)}/" if path.endswith("/conftest.py") else path
    for node, owner in _with_classes(source.tree):
        if isinstance(node, _Function) and node.name == name and _is_fixture(node, with_own_name=True):
            yield _Definition(
                FilePosition(path, source.name_start(node)), node, path if owner else whole, owner
            )
        elif isinstance(node, ast.ImportFrom) and not owner:
            places = (
                FilePosition(path, source.start(e)) for e in node.names if e.name == name and not e.asname
            )
            yield from (_Definition(each, node, whole, None) for each in places if each in renamed)


def _with_classes(scope: ast.Module | ast.ClassDef) -> Iterator[tuple[ast.AST, ast.ClassDef | None]]:
    """The statements of a module and of its classes, each with its class."""
    for node in own_nodes(scope):
        if isinstance(node, ast.stmt):
            yield node, scope if isinstance(scope, ast.ClassDef) else None
        if isinstance(node, ast.ClassDef):
            yield from _with_classes(node)


def _reaches(definition: _Definition, path: str, owner: ast.ClassDef | None) -> bool:
    if definition.owner and owner:
        return definition.owner is owner or definition.owner.name in map(ast.unparse, owner.bases)
    is_below = definition.reach.endswith("/") and path.startswith(definition.reach)
    return not definition.owner and (is_below or path == definition.reach)


def _is_collected(path: str) -> bool:
    name = os.path.basename(path)
    return name == "conftest.py" or name.startswith("test_") or name.endswith("_test.py")


def _is_fixture(function: _Function, *, with_own_name: bool = False) -> bool:
    for decorator in function.decorator_list:
        call = decorator if isinstance(decorator, ast.Call) else None
        if ast.unparse(call.func if call else decorator).endswith("fixture"):
            return not (with_own_name and call and any(each.arg == "name" for each in call.keywords))
    return False


def _requests(source: PythonSource, statement: ast.AST, name: str) -> Iterator[int]:
    """The offsets of the name where the statement asks for the fixture, and where it then uses that."""
    if isinstance(statement, _Function) and (statement.name.startswith("test") or _is_fixture(statement)):
        parameters = [*statement.args.args, *statement.args.kwonlyargs]
        for parameter in (each for each in parameters if each.arg == name):
            yield source.start(parameter)
            yield from (source.start(each) for node in statement.body for each in _readings(node, name))
    is_whole = isinstance(statement, _Function | ast.Assign)
    parts = [statement] if is_whole else getattr(statement, "decorator_list", [])
    for call in (node for part in parts for node in ast.walk(part) if isinstance(node, ast.Call)):
        if ast.unparse(call.func).rpartition(".")[2] in _ASKING_BY_NAME:
            named = (e for e in call.args if isinstance(e, ast.Constant) and e.value == name)
            yield from (source.end(each) - 1 - len(name) for each in named)


def _readings(node: ast.AST, name: str) -> Iterator[ast.Name]:
    """An inner function may have a parameter of the same name."""
    if isinstance(node, ast.Name) and node.id == name:
        yield node
    is_shadowed = isinstance(node, _Function | ast.Lambda) and any(
        isinstance(each, ast.arg) and each.arg == name for each in ast.walk(node.args)
    )
    for child in () if is_shadowed else ast.iter_child_nodes(node):
        yield from _readings(child, name)


def _is_parametrized(definitions: list[ast.AST | None], name: str) -> bool:
    decorators = (each for node in definitions for each in getattr(node, "decorator_list", ()))
    calls = (each for each in decorators if isinstance(each, ast.Call) and each.args)
    lists = (ast.unparse(each.args[0]) for each in calls if ast.unparse(each.func).endswith("parametrize"))
    return any(name in re.findall(r"\w+", each) for each in lists)
