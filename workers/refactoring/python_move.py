"""Rewriting Python's imports for a move.

pyright cannot do this, and ty only for a module that stays in its folder, where it passes over some forms.
So the syntax is read here, and the server is asked which file an absolute import means.
"""

import ast
import collections
import functools
import os
import re
from typing import NamedTuple

from lspfleet.base.checkouts import is_within
from lspfleet.base.tolerance import tolerated
from lspfleet.config.project import folder_and_parents
from lspfleet.workers.navigation.inquiry import Inquiry
from lspfleet.workers.navigation.locations import Spot
from lspfleet.workers.refactoring.draft import Draft
from lspfleet.workers.refactoring.python_source import PythonSource
from lspfleet.workers.refactoring.relocation import Relocation
from lspfleet.workers.refactoring.splicing import Span

_DOTTED_STRING = re.compile(r"\w+(?:[.:]\w+)+")


class _CannotRewrite(Exception):
    pass


class _Module(NamedTuple):
    # Its path without an extension, and the folder from which an absolute import names it.
    path: str
    base: str | None


class PythonMove:
    def __init__(self, inquiry: Inquiry, files: Relocation) -> None:
        self.inquiry, self.files = inquiry, files
        is_module = files.old.endswith((".py", ".pyi")) and os.path.isfile(files.old)
        self.modules = Relocation(*(os.path.splitext(each)[0] for each in files)) if is_module else files
        # The absolute names that it may have, each with the folder from which it would have it.
        self.bases = {
            os.path.relpath(self.modules.old, folder).replace("/", "."): folder
            for folder in _parents(self.modules.old)
            if is_within(folder, inquiry.given.root) and not _is_package(folder)
        }
        self.module_names = set(self.bases)
        self._confirmed: dict[tuple[str, str], bool] = {}
        if is_module and self.modules.old.endswith("/__init__"):
            inquiry.leave_out(files.old, "its package would lose what it defines. Move the whole folder")
            self.bases, self.modules = {}, files
        for twin in (self.modules.old + ".py", self.modules.old + ".pyi") if is_module else ():
            if twin != files.old and os.path.isfile(twin):
                inquiry.leave_out(twin, "it describes the same module, and must be moved too")

    async def rewrite(self, path: str, draft: Draft) -> None:
        try:
            source = PythonSource(self.inquiry.places.text(path))
        except SyntaxError as error:
            self.inquiry.leave_out(path, f"its imports cannot be read: {error.msg}", error.lineno)
            return
        if spans := await _Importer(self, path, source).spans():
            draft.add(path, spans)

    def base_of(self, dotted: str) -> str | None:
        """The folder from which this name would lead to what moves, or into it."""
        parts = dotted.split(".")
        prefixes = (".".join(parts[:count]) for count in range(len(parts), 0, -1))
        return next((self.bases[prefix] for prefix in prefixes if prefix in self.bases), None)

    async def confirms(self, importer: str, offsets: list[int], dotted: str, base: str) -> bool:
        """Whether the import is of the project's module, and not of another with its name."""
        key = os.path.dirname(importer), dotted.partition(".")[0]
        if key not in self._confirmed:
            for offset in offsets:
                if found := await self.inquiry.definitions(Spot(importer, offset)):
                    top = os.path.join(base, key[1])
                    self._confirmed[key] = any(
                        is_within(_without_extension(each.path), top) for each in found
                    )
                    break
            else:
                raise _CannotRewrite(
                    f"{self.inquiry.name} cannot resolve this import, which may be of what moves"
                )
        return self._confirmed[key]

    def absolute_name(self, module: _Module) -> str:
        """The name that the module will have."""
        path = self.modules.after(module.path)
        outside_packages = [each for each in _parents(path) if not self.will_be_package(each)]
        known = [each for each in (module.base, *self.bases.values()) if each and is_within(path, each)]
        base = known[0] if known and known[0] in outside_packages else outside_packages[0]
        parts = os.path.relpath(path, base).split("/")
        if not all(part.isidentifier() for part in parts):
            raise _CannotRewrite(f"{'/'.join(parts)} is no name that Python can import")
        return ".".join(parts)

    def will_be_package(self, folder: str) -> bool:
        return any(self.files.will_be_file(f"{folder}/__init__{end}") for end in (".py", ".pyi"))


class _Importer:
    """The edits for one file."""

    def __init__(self, move: PythonMove, path: str, source: PythonSource) -> None:
        self._move, self._path, self._source = move, path, source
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
                elif isinstance(node, ast.Constant) and self._names_it(node.value):
                    raise _CannotRewrite("a string names what moves, and must be changed by hand")
            except _CannotRewrite as problem:
                self._move.inquiry.leave_out(self._path, str(problem), getattr(node, "lineno", None))
        for node in self._nodes if self._respelt else ():
            if isinstance(node, ast.Name | ast.Attribute) and (new := self._respelt.get(_dotted(node))):
                self._replace(node, new)
        return self._spans

    def _names_it(self, value: object) -> bool:
        """As in a mock's target, a setting or an annotation. A file's name has the same form."""
        if not (isinstance(value, str) and _DOTTED_STRING.fullmatch(value)):
            return False
        base = self._move.base_of(dotted := value.replace(":", "."))
        if base is None or re.fullmatch(r"\w+\.[a-z]{1,4}", value):
            return base is not None and dotted in self._move.bases
        return True

    def _replace(self, node: ast.expr | ast.alias, text: str) -> None:
        self._spans.append(Span(self._source.start(node), self._source.end(node), text))

    async def _absolute(self, dotted: str, offsets: list[int]) -> _Module | None:
        """The module, if it is one that moves."""
        base = self._move.base_of(dotted)
        if base and await self._move.confirms(self._path, offsets, dotted, base):
            return _Module(os.path.join(base, *dotted.split(".")), base)
        return None

    async def _plain_import(self, alias: ast.alias) -> None:
        move, start = self._move, self._source.start(alias)
        last = start + len(alias.name) - 1
        if module := await self._absolute(alias.name, [last]):
            new = move.absolute_name(module)
            if alias.asname:
                self._replace(alias, new if new == alias.asname else f"{new} as {alias.asname}")
                return
            if "." not in alias.name and not self._may_respell(alias.name, new.partition(".")[0]):
                self._replace(alias, f"{new} as {alias.name}")
                return
            self._replace(alias, new)
            self._respell_chains(module.base)
        elif not alias.asname:
            # `import shop` is enough to write `shop.pricing.total`.
            for name, base in move.bases.items():
                top = alias.name.partition(".")[0]
                is_reached = name.startswith(f"{top}.") and name in self._chains
                if is_reached and await move.confirms(self._path, [last], name, base):
                    self._respell_chains(base, bound=top)

    def _respell_chains(self, base: str | None, bound: str = "") -> None:
        move = self._move
        old = next(name for name, each in move.bases.items() if each == base)
        new = move.absolute_name(_Module(move.modules.old, base))
        if bound and not new.startswith(f"{bound}.") and not self._imports_plainly(old):
            raise _CannotRewrite(f"it reaches {old} through this import, and would need one of {new}")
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
        is_package = os.path.basename(self._path).startswith("__init__.")
        return self._bound[old] == 1 and not (in_use or is_quoted or is_package)

    async def _from_import(self, node: ast.ImportFrom) -> None:
        move, source = self._move, self._source
        span, dotted = source.module_span(node), node.module or ""
        parent = _Module(_relative_target(self._path, node), None)
        if not node.level:
            named = (dotted, *(f"{dotted}.{alias.name}" for alias in node.names))
            wanted = next((each for each in named if move.base_of(each)), "")
            if not (found := await self._absolute(wanted, [span[1] - 1, *map(source.start, node.names)])):
                return
            assert found.base
            parent = _Module(os.path.join(found.base, *dotted.split(".")), found.base)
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
            source = PythonSource(self._move.inquiry.places.text(entry))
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

    def _spelling(self, module: _Module, node: ast.ImportFrom) -> str:
        """What is to stand between `from` and `import`. A relative import stays one where it can."""
        move, here = self._move, os.path.dirname(self._move.files.after(self._path))
        path = move.modules.after(module.path)
        if node.level:
            as_it_is = _relative_target(move.files.after(self._path), node)
            is_untouched = path == module.path and here == os.path.dirname(self._path)
            if as_it_is == path and (is_untouched or self._shares_a_package(here, path, node)):
                return "." * node.level + (node.module or "")
            if self._shares_a_package(here, path, node):
                return _relative_name(here, path)
        return move.absolute_name(module)

    def _spelling_of_parent(self, parent: _Module, node: ast.ImportFrom) -> str:
        """For the folder that the moved module will be in. It is empty if that is no package."""
        move, here = self._move, os.path.dirname(self._move.files.after(self._path))
        if node.level and self._shares_a_package(here, folder := os.path.dirname(move.modules.new), node):
            return _relative_name(here, folder)
        return move.absolute_name(_Module(move.modules.old, parent.base)).rpartition(".")[0]

    def _shares_a_package(self, here: str, path: str, node: ast.ImportFrom) -> bool:
        """A folder without `__init__.py` counts as one if the import already relied on that."""
        shared, reached = os.path.commonpath([here, path]), _parents(self._path)[: node.level][-1]
        relied_on = not _is_package(reached) and is_within(shared, self._move.files.after(reached))
        return relied_on or any(map(self._move.will_be_package, folder_and_parents(shared)))

    def _imported_anew(self, alias: ast.alias) -> str:
        name = os.path.basename(self._move.modules.new)
        if not name.isidentifier():
            raise _CannotRewrite(f"{name} is no name that Python can import")
        if alias.asname:
            is_needless = alias.asname == name != alias.name
            return name if is_needless else f"{name} as {alias.asname}"
        if name != alias.name and not self._may_respell(alias.name, name):
            return f"{name} as {alias.name}"
        self._respelt[alias.name] = name
        return name

    def _as_plain_import(self, node: ast.ImportFrom, leaving: list[ast.alias]) -> None:
        start, end = self._source.start(node), self._source.end(node)
        self._spans = [each for each in self._spans if not start <= each.start < end]
        self._spans.append(Span(start, end, self._statement("", leaving)))

    def _statement(self, home: str, aliases: list[ast.alias]) -> str:
        names = ", ".join(self._imported_anew(alias) for alias in aliases)
        return f"from {home} import {names}" if home else f"import {names}"

    def _split(self, node: ast.ImportFrom, leaving: list[ast.alias], home: str) -> None:
        """The module gets a statement of its own, just before the others'."""
        source, start = self._source, self._source.start(node)
        if len(leaving) > 1:
            raise _CannotRewrite("it imports what moves twice in one statement")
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


def _parents(path: str) -> list[str]:
    return folder_and_parents(os.path.dirname(path))


def _relative_target(importer: str, node: ast.ImportFrom) -> str:
    steps = [".."] * (node.level - 1) + (node.module or "").split(".")
    return os.path.normpath(os.path.join(os.path.dirname(importer), *steps))


def _is_package(folder: str) -> bool:
    return any(os.path.isfile(f"{folder}/__init__{end}") for end in (".py", ".pyi"))


def _without_extension(path: str) -> str:
    return os.path.splitext(path)[0]


def _relative_name(here: str, path: str) -> str:
    parts = [part for part in os.path.relpath(path, here).split("/") if part != "."]
    names = [part for part in parts if part != ".."]
    if not all(name.isidentifier() for name in names):
        raise _CannotRewrite(f"{'/'.join(names)} is no name that Python can import")
    return "." * (len(parts) - len(names) + 1) + ".".join(names)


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
