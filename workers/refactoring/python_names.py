"""What must change with a Python name although the servers see no use there: overrides, and lists of names.

The syntax is read here. What a base class or an imported module is, the server says.
"""

import ast
import re
from collections.abc import Iterable, Iterator

from lspfleet.base.tolerance import tolerated
from lspfleet.workers.navigation.inquiry import Inquiry
from lspfleet.workers.navigation.locations import Spot
from lspfleet.workers.refactoring.python_source import PythonSource, own_nodes


class PythonNames:
    def __init__(self, inquiry: Inquiry, name: str) -> None:
        # Where the classes that `relatives` found declare the member.
        self.members: set[Spot] = set()
        self._inquiry, self._name = inquiry, name
        self._sources: dict[str, PythonSource | None] = {}
        self._classes: dict[Spot, ast.ClassDef] = {}
        self._ancestors: dict[Spot, set[Spot]] = {}

    def _source(self, path: str) -> PythonSource | None:
        """A file that does not parse has only what the server finds in it."""
        if path not in self._sources:
            try:
                source = self._sources[path] = PythonSource(self._inquiry.places.text(path))
            except SyntaxError:
                tolerated()
                self._sources[path] = None
            else:
                classes = (node for node in ast.walk(source.tree) if isinstance(node, ast.ClassDef))
                self._classes |= {Spot(path, source.name_start(node)): node for node in classes}
        return self._sources[path]

    def _parsed(self, paths: Iterable[str], sign: str) -> Iterator[tuple[str, PythonSource]]:
        pattern = re.compile(sign, re.MULTILINE)
        for path in paths:
            if pattern.search(self._inquiry.places.text(path)) and (source := self._source(path)):
                yield path, source

    def _members_in(self, paths: Iterable[str]) -> dict[Spot, list[Spot]]:
        """By class, where it declares the name."""
        name = re.escape(self._name)
        sources = dict(self._parsed(paths, rf"^[ \t]+(?:(?:async +)?def +|class +|self\.)?{name}\b"))
        found = {
            spot: [Spot(spot.path, offset) for offset in self._declared(sources[spot.path], node)]
            for spot, node in self._classes.items()
            if spot.path in sources
        }
        return {spot: members for spot, members in found.items() if members}

    def _declared(self, source: PythonSource, owner: ast.ClassDef) -> list[int]:
        methods = (
            node for node in own_nodes(owner) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        )
        assigned = [
            source.end(node) - len(self._name)
            for method in methods
            for node in own_nodes(method)
            if isinstance(node, ast.Attribute) and node.attr == self._name and isinstance(node.ctx, ast.Store)
            if isinstance(node.value, ast.Name) and node.value.id == "self"
        ]
        return source.bindings(owner, self._name) + assigned

    async def relatives(self, declarations: list[Spot], files: list[str]) -> list[Spot]:
        """One declaration for each class whose member of this name overrides ours, or is overridden by it."""
        own = self._members_in({spot.path for spot in declarations})
        if not (ours := {owner for owner, spots in own.items() if not set(spots).isdisjoint(declarations)}):
            return []
        members = own | self._members_in(files)
        related: dict[Spot, set[Spot]] = {owner: set() for owner in members}
        for owner in members:
            for ancestor in await self._ancestors_of(owner) & members.keys():
                related[owner].add(ancestor)
                related[ancestor].add(owner)
        family, waiting = set(ours), list(ours)
        while waiting:
            waiting += (fresh := related[waiting.pop()] - family)
            family |= fresh
        for owner in family:
            source = self._source(owner.path)
            assert source
            listed = source.listed(self._classes[owner], ("__slots__", "__match_args__"), self._name)
            self.members.update(members[owner], (Spot(owner.path, offset) for offset in listed))
        return [members[owner][0] for owner in sorted(family - ours)]

    async def _ancestors_of(self, owner: Spot) -> set[Spot]:
        if owner not in self._ancestors:
            found = self._ancestors[owner] = set()
            if not self._inquiry.borders.foreign(owner.path) and (source := self._source(owner.path)):
                for base in self._classes[owner].bases if owner in self._classes else ():
                    named = base.value if isinstance(base, ast.Subscript) else base
                    for parent in await self._inquiry.definitions(Spot(owner.path, source.end(named) - 1)):
                        found |= {parent, *await self._ancestors_of(parent)}
        return self._ancestors[owner]

    async def listings(self, renamed: set[Spot], files: list[str]) -> set[Spot]:
        """The name in the `__all__` of each module that has the symbol, be it through `import *`."""
        found = set()
        for path, source in self._parsed(files, "^[ \t]*__all__"):
            offsets = list(source.listed(source.tree, ("__all__",), self._name))
            if offsets and await self._has_symbol(path, renamed, set()):
                found |= {Spot(path, offset) for offset in offsets}
        return found

    async def _has_symbol(self, path: str, renamed: set[Spot], seen: set[str]) -> bool:
        if path in seen or self._inquiry.borders.foreign(path) or not (source := self._source(path)):
            return False
        seen.add(path)
        if bindings := source.bindings(source.tree, self._name):
            return any(Spot(path, offset) in renamed for offset in bindings)
        for node in own_nodes(source.tree):
            if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                for module in await self._inquiry.definitions(Spot(path, source.module_span(node)[1] - 1)):
                    if await self._has_symbol(module.path, renamed, seen):
                        return True
        return False
