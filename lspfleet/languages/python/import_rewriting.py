"""Rewriting Python's imports for a move.

pyright cannot do this, and ty only for a module that stays in its folder, where it passes over some forms.
So the syntax is read here, and the server is asked which file an absolute import means.
Needed by pyright 1.1.414, ty 1.5.0: https://github.com/astral-sh/ty/issues/1560
"""

import ast
import collections
import functools
import os
import re
from pathlib import Path

from lspfleet.base.tolerance import tolerated
from lspfleet.files.checkouts import is_within
from lspfleet.files.paths import folder_and_parents
from lspfleet.languages.python.moved_module import (
    CannotRewriteImport,
    ImportedModule,
    MovedModule,
    importable,
    is_package,
    parents,
    relative_name,
)
from lspfleet.languages.python.source import PythonSource
from lspfleet.workers.refactoring.draft import ChangeDraft
from lspfleet.workers.refactoring.splicing import Span

_DOTTED_STRING = re.compile(r"\w+(?:[.:]\w+)+")


async def rewrite_imports(move: MovedModule, draft: ChangeDraft, path: str) -> None:
    try:
        source = PythonSource(move.request.places.text(path))
    except SyntaxError as error:
        move.request.leave_out(path, f"its imports cannot be read: {error.msg}", error.lineno)
        return
    if spans := await _ImportRewriter(move, path, source).spans():
        draft.add(path, spans)


class _ImportRewriter:
    """The edits for one file."""

    def __init__(self, move: MovedModule, path: str, source: PythonSource) -> None:
        self._move = move
        self._path = path
        self._source = source
        self._nodes = list(ast.walk(source.tree))
        self._spans: list[Span] = []
        # The dotted names in expressions that are to be spelt in a new way.
        self._respelt: dict[str, str] = {}
        self._bound = collections.Counter(name for node in self._nodes for name in _names_bound_by(node))

    async def spans(self) -> list[Span]:
        for node in self._nodes:
            try:
                if isinstance(node, ast.ImportFrom):
                    await self._from_import(node)
                elif isinstance(node, ast.Import):
                    for alias in node.names:
                        await self._plain_import(alias)
                elif self._names_it(node):
                    raise CannotRewriteImport("a string names what moves, and must be changed by hand")
                if isinstance(node, ast.Import | ast.ImportFrom) and self._leaves_a_sibling(node):
                    raise CannotRewriteImport("it imports a file beside it, which it will no longer find")
            except CannotRewriteImport as problem:
                self._move.request.leave_out(self._path, str(problem), getattr(node, "lineno", None))
        for node in self._nodes if self._respelt else ():
            if isinstance(node, ast.Name | ast.Attribute) and (new := self._respelt.get(_dotted(node))):
                self._replace(node, new)
        return self._spans

    def _names_it(self, node: ast.AST) -> bool:
        """As in a mock's target or a setting. A name without a dot counts only in some places."""
        move = self._move
        name = os.path.basename(self._move.modules.old)
        match node:
            case ast.Constant(value=str(value)) if _DOTTED_STRING.fullmatch(value):
                dotted = value.replace(":", ".")
                members = [
                    dotted[len(each) + 1 :] for each in move.bases if f"{dotted}.".startswith(f"{each}.")
                ]
                return any(not each or move.has_member(each.partition(".")[0]) for each in members)
            case ast.Call(func=function, args=[ast.Constant(value=str(value)), *_]):
                is_import = _dotted(function).endswith(("import_module", "__import__"))
                return is_import and value in (name, f".{name}") and (value != name or name in move.bases)
            case ast.Assign(
                targets=[ast.Name(id=variable)], value=ast.List(elts=items) | ast.Tuple(elts=items)
            ):
                is_listed = any(isinstance(each, ast.Constant) and each.value == name for each in items)
                is_parent = self._path == f"{os.path.dirname(move.modules.old)}/__init__.py"
                is_export = variable == "__all__" and is_parent and not self._bound[name]
                return is_listed and (is_export or (variable.endswith("APPS") and name in move.bases))
        return False

    def _leaves_a_sibling(self, node: ast.Import | ast.ImportFrom) -> bool:
        """A script finds the files beside it, wherever it is."""
        move = self._move
        here = os.path.dirname(self._path)
        is_on_the_path = here == move.request.root or here.endswith("/src") or is_package(here)
        if self._path != move.files.old or os.path.dirname(move.files.new) == here or is_on_the_path:
            return False
        names = (
            [each.name for each in node.names]
            if isinstance(node, ast.Import)
            else [node.module or ""] * (not node.level)
        )
        return any(os.path.isfile(f"{here}/{name.partition('.')[0]}.py") for name in names)

    def _replace(self, node: ast.expr | ast.alias, text: str) -> None:
        self._spans.append(Span(self._source.start(node), self._source.end(node), text))

    async def _absolute(self, dotted: str, offsets: list[int]) -> ImportedModule | None:
        """The module, if it is one that moves."""
        base = self._move.base_of(dotted)
        if base and await self._move.confirms(self._path, offsets, dotted, base):
            return ImportedModule(os.path.join(base, *dotted.split(".")), base)
        return None

    async def _plain_import(self, alias: ast.alias) -> None:
        move = self._move
        start = self._source.start(alias)
        last = start + len(alias.name) - 1
        if module := await self._absolute(alias.name, [last]):
            new = move.absolute_name(module)
            if alias.asname:
                self._replace(alias, new if new == alias.asname else f"{new} as {alias.asname}")
                return
            if "." not in alias.name and not self._may_respell(alias.name, new.partition(".")[0]):
                self._replace(alias, f"{new} as {alias.name}")
                return
            self._respell_chains(module.base)
            self._replace(
                alias, f"{top}, {new}" if self._still_needs(top := alias.name.partition(".")[0], new) else new
            )
        elif alias.asname:
            for name in move.bases:
                if (
                    name.startswith(f"{alias.name}.")
                    and alias.asname + name[len(alias.name) :] in self._chains
                ):
                    raise CannotRewriteImport(
                        f"it reaches {name} through this alias, which must be changed by hand"
                    )
        else:
            # `import shop` is enough to write `shop.pricing.total`.
            for name, base in move.bases.items():
                top = alias.name.partition(".")[0]
                is_reached = name.startswith(f"{top}.") and name in self._chains
                if is_reached and await move.confirms(self._path, [last], name, base):
                    self._respell_chains(base, bound=top)

    def _still_needs(self, top: str, new: str) -> bool:
        """`import shop.pricing` also binds `shop`, which the file may use for something else."""
        if new.partition(".")[0] == top or top in self._respelt or self._bound[top] > 1:
            return False
        spellings = [_dotted(node) for node in self._nodes if isinstance(node, ast.Name | ast.Attribute)]
        return spellings.count(top) > sum(each in self._respelt for each in spellings)

    def _respell_chains(self, base: str | None, bound: str = "") -> None:
        move = self._move
        old = next(name for name, each in move.bases.items() if each == base)
        new = move.absolute_name(ImportedModule(move.modules.old, base))
        if bound and not new.startswith(f"{bound}.") and not self._imports_plainly(old):
            raise CannotRewriteImport(f"it reaches {old} through this import, and would need one of {new}")
        self._respelt[old] = new

    def _imports_plainly(self, name: str) -> bool:
        aliases = (alias for node in self._nodes if isinstance(node, ast.Import) for alias in node.names)
        return any(f"{alias.name}.".startswith(f"{name}.") and not alias.asname for alias in aliases)

    @functools.cached_property
    def _chains(self) -> set[str]:
        return {_dotted(node) for node in self._nodes if isinstance(node, ast.Attribute)}

    def _may_respell(self, old: str, new: str) -> bool:
        """Whether every `old` in the file is this import, and nobody else can depend on that name."""
        in_use = self._bound[new] or any(isinstance(n, ast.Name) and n.id == new for n in self._nodes)
        strings = (n.value for n in self._nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
        is_quoted = any(each == old or re.search(rf"(?:^|[\[|, ]){old}\.[A-Z]", each) for each in strings)
        is_passed_on = Path(self._path).stem in {"__init__", *self._move.passing_it_on}
        return self._bound[old] == 1 and not (in_use or is_quoted or is_passed_on)

    async def _from_import(self, node: ast.ImportFrom) -> None:
        move = self._move
        source = self._source
        span = source.module_span(node)
        dotted = node.module or ""
        parent = ImportedModule(_relative_target(self._path, node), None)
        if not node.level:
            named = (dotted, *(f"{dotted}.{alias.name}" for alias in node.names))
            wanted = next((each for each in named if move.base_of(each)), "")
            if not (found := await self._absolute(wanted, [span[1] - 1, *map(source.start, node.names)])):
                return
            assert found.base
            parent = ImportedModule(os.path.join(found.base, *dotted.split(".")), found.base)
        leaving = [alias for alias in node.names if self._is_the_moved_module(parent.path, alias.name)]
        staying = [alias for alias in node.names if alias not in leaving]
        spelt = self._spelling(parent, node) if staying else ""
        if leaving:
            home = self._spelling_of_parent(parent, node)
            if staying and home != spelt:
                self._split(node, leaving, home)
            else:
                spelt = home
                for alias in leaving:
                    self._replace(alias, self._imported_anew(alias))
        if not spelt:
            self._as_plain_import(node, leaving)
        elif spelt != "." * node.level + dotted:
            self._spans.append(Span(*span, spelt))

    def _is_the_moved_module(self, package: str, name: str) -> bool:
        """A package may give that name to something else, such as the module's main function."""
        if f"{package}/{name}" != self._move.modules.old:
            return False
        if (entry := f"{package}/__init__.py") == self._path or not os.path.isfile(entry):
            return True
        try:
            source = PythonSource(self._move.request.places.text(entry))
        except SyntaxError:
            tolerated()
            return True
        as_module = [
            source.end(alias) - len(name)
            for node in ast.walk(source.tree)
            if isinstance(node, ast.ImportFrom)
            and (not node.module or node.module.endswith(os.path.basename(package)))
            for alias in node.names
            if alias.name == name
        ]
        return set(source.bindings(source.tree, name)) <= set(as_module)

    def _spelling(self, module: ImportedModule, node: ast.ImportFrom) -> str:
        """What is to stand between `from` and `import`. A relative import stays one where it can."""
        move = self._move
        here = os.path.dirname(self._move.files.after(self._path))
        path = move.modules.after(module.path)
        if node.level:
            as_it_is = _relative_target(move.files.after(self._path), node)
            is_untouched = path == module.path and here == os.path.dirname(self._path)
            if as_it_is == path and (is_untouched or self._shares_a_package(here, path, node)):
                return "." * node.level + (node.module or "")
            if self._shares_a_package(here, path, node):
                return relative_name(here, path)
        return move.absolute_name(module)

    def _spelling_of_parent(self, parent: ImportedModule, node: ast.ImportFrom) -> str:
        """For the folder that the moved module will be in. It is empty if that is no package."""
        move = self._move
        here = os.path.dirname(self._move.files.after(self._path))
        if node.level and self._shares_a_package(here, folder := os.path.dirname(move.modules.new), node):
            return relative_name(here, folder)
        return move.absolute_name(ImportedModule(move.modules.old, parent.base)).rpartition(".")[0]

    def _shares_a_package(self, here: str, path: str, node: ast.ImportFrom) -> bool:
        """A folder without `__init__.py` counts as one if the import already relied on that."""
        shared = os.path.commonpath([here, path])
        reached = parents(self._path)[: node.level][-1]
        relied_on = not is_package(reached) and is_within(shared, self._move.files.after(reached))
        return relied_on or any(map(self._move.will_be_package, folder_and_parents(shared)))

    def _imported_anew(self, alias: ast.alias) -> str:
        name = importable([os.path.basename(self._move.modules.new)])
        if alias.asname:
            is_needless = alias.asname == name != alias.name
            return name if is_needless else f"{name} as {alias.asname}"
        if name != alias.name and not self._may_respell(alias.name, name):
            return f"{name} as {alias.name}"
        self._respelt[alias.name] = name
        return name

    def _as_plain_import(self, node: ast.ImportFrom, leaving: list[ast.alias]) -> None:
        start = self._source.start(node)
        end = self._source.end(node)
        self._spans = [each for each in self._spans if not start <= each.start < end]
        self._spans.append(Span(start, end, self._statement("", leaving)))

    def _statement(self, home: str, aliases: list[ast.alias]) -> str:
        names = ", ".join(self._imported_anew(alias) for alias in aliases)
        return f"from {home} import {names}" if home else f"import {names}"

    def _split(self, node: ast.ImportFrom, leaving: list[ast.alias], home: str) -> None:
        """The module gets a statement of its own, just before the others'."""
        source = self._source
        start = self._source.start(node)
        if len(leaving) > 1:
            raise CannotRewriteImport("it imports what moves twice in one statement")
        index = node.names.index(leaving[0])
        if index + 1 < len(node.names):
            gone = source.start(leaving[0]), source.start(node.names[index + 1])
        else:
            gone = source.end(node.names[index - 1]), source.end(leaving[0])
        if "#" in source.text[slice(*gone)]:  # comments stay, so only the name and its comma go
            end = source.end(leaving[0])
            gone = source.start(leaving[0]), end + source.text.startswith(",", end)
        before = source.text[start - node.col_offset : start]
        separator = "; " if before.strip() else f"\n{before}"
        self._spans += [Span(start, start, self._statement(home, leaving) + separator), Span(*gone, "")]


def _relative_target(importer: str, node: ast.ImportFrom) -> str:
    steps = [".."] * (node.level - 1) + (node.module or "").split(".")
    return os.path.normpath(os.path.join(os.path.dirname(importer), *steps))


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"


def _names_bound_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name):
            return [name]
        case ast.alias(name=name, asname=alias):
            return [alias or name.partition(".")[0]]
        case ast.Global(names=names) | ast.Nonlocal(names=names):
            return names
    # Functions, classes, handlers and patterns.
    return [name] if isinstance(name := getattr(node, "name", None) or "", str) and name else []
