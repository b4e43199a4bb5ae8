"""What must change with a Python name although the servers see no use there: overrides, and lists of names.

The syntax is read here. What a base class or an imported module is, the server says.
"""

import ast
import re
from collections.abc import Iterable, Iterator

from lspfleet.languages.python.source import PythonSource, own_nodes
from lspfleet.workers.navigation import mentions
from lspfleet.workers.navigation.locations import FilePosition
from lspfleet.workers.navigation.request import NavigationRequest


class RelatedNameFinder:
    """Finds the overrides of a renamed member, and the strings that list its name."""

    def __init__(self, request: NavigationRequest, name: str) -> None:
        # Where the classes that `relatives` found declare the member.
        self.members: set[FilePosition] = set()
        self._request = request
        self._name = name
        self._sources: dict[str, PythonSource | None] = {}
        self._classes: dict[FilePosition, ast.ClassDef] = {}
        self._family: set[FilePosition] = set()
        self._ancestors: dict[FilePosition, set[FilePosition]] = {}

    def source(self, path: str) -> PythonSource | None:
        if path not in self._sources:
            try:
                source = self._sources[path] = PythonSource(self._request.places.text(path))
            except SyntaxError as error:
                self._sources[path] = None
                self._request.leave_out(
                    path, f"it has the name, and cannot be parsed: {error.msg}", error.lineno
                )
            else:
                classes = (node for node in ast.walk(source.tree) if isinstance(node, ast.ClassDef))
                self._classes |= {FilePosition(path, source.name_start(node)): node for node in classes}
        return self._sources[path]

    def _parsed(self, paths: Iterable[str], sign: str) -> Iterator[tuple[str, PythonSource]]:
        pattern = re.compile(sign, re.MULTILINE)
        for path in paths:
            if pattern.search(self._request.places.text(path)) and (source := self.source(path)):
                yield path, source

    def is_owner(self, spot: FilePosition) -> bool:
        """Whether it is the name of a class, or the start of a module."""
        if self._request.borders.foreign(spot.path):
            before = self._request.places.text(spot.path)[: spot.offset]
            is_any = self._request.places.word(spot)[1] in ("Any", "Unknown", "object")
            return (not before or before.endswith("class ")) and not is_any
        return not spot.offset or bool(self.source(spot.path) and spot in self._classes)

    async def member(self, owner: FilePosition, name: str) -> list[FilePosition]:
        """Where a module, or a class or its ancestors, binds the name. It is empty if that is unknown."""
        if self._request.borders.foreign(owner.path) or not (source := self.source(owner.path)):
            return []
        if owner not in self._classes:
            return await self._in_module(owner.path, name, set())
        found = []
        for each in [owner, *await self._ancestors_of(owner)]:
            if each in self._classes and (source := self.source(each.path)):
                found += [FilePosition(each.path, at) for at in _declared(source, self._classes[each], name)]
        return found

    def _members_in(self, paths: Iterable[str]) -> dict[FilePosition, list[FilePosition]]:
        """By class, where it declares the name."""
        name = re.escape(self._name)
        sources = dict(self._parsed(paths, rf"^[ \t]+(?:(?:async +)?def +|class +|self\.)?{name}\b"))
        found = {
            spot: [
                FilePosition(spot.path, offset) for offset in _declared(sources[spot.path], node, self._name)
            ]
            for spot, node in self._classes.items()
            if spot.path in sources
        }
        return {spot: members for spot, members in found.items() if members}

    async def relatives(self, declarations: list[FilePosition], files: list[str]) -> list[FilePosition]:
        """One declaration for each class whose member of this name overrides ours, or is overridden by it."""
        if parameters := await self._parameters_of_overrides(declarations):
            return parameters
        own = self._members_in({spot.path for spot in declarations})
        if not (ours := {owner for owner, spots in own.items() if not set(spots).isdisjoint(declarations)}):
            return []
        members = own | self._members_in(files)
        related: dict[FilePosition, set[FilePosition]] = {owner: set() for owner in members}
        for owner in members:
            for ancestor in await self._ancestors_of(owner) & members.keys():
                related[owner].add(ancestor)
                related[ancestor].add(owner)
        family = set(ours)
        waiting = list(ours)
        while waiting:
            waiting += (fresh := related[waiting.pop()] - family)
            family |= fresh
        self._family = family
        for owner in family:
            source = self.source(owner.path)
            assert source
            listed = source.listed(self._classes[owner], ("__slots__", "__match_args__"), self._name)
            self.members.update(members[owner], (FilePosition(owner.path, offset) for offset in listed))
        return [members[owner][0] for owner in sorted(family - ours)]

    def _methods(self, path: str) -> Iterator[tuple[FilePosition, str, FilePosition]]:
        """For each method with a parameter of our name: its place, its name, and the parameter's place."""
        for _, source in self._parsed([path], r"^\s*class\b"):
            for owner in [node for spot, node in self._classes.items() if spot.path == path]:
                for method in own_nodes(owner):
                    if isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef):
                        for parameter in (*method.args.args, *method.args.kwonlyargs):
                            if parameter.arg == self._name:
                                yield (
                                    FilePosition(path, source.name_start(method)),
                                    method.name,
                                    FilePosition(path, source.start(parameter)),
                                )

    async def _parameters_of_overrides(self, declarations: list[FilePosition]) -> list[FilePosition]:
        """A caller may name a parameter, so all overrides of a method must call it the same."""
        for method, name, parameter in self._methods(declarations[0].path):
            if parameter in declarations and not name.startswith("__"):
                overrides = RelatedNameFinder(self._request, name)
                files = await mentions.sources_with(self._request, re.compile(rf"\bdef +{re.escape(name)}\b"))
                await overrides.relatives([method], files)
                paths = sorted({spot.path for spot in overrides.members})
                others = overrides.members - {method}
                return [each for path in paths for spot, _, each in self._methods(path) if spot in others]
        return []

    async def _ancestors_of(self, owner: FilePosition) -> set[FilePosition]:
        if owner not in self._ancestors:
            found = self._ancestors[owner] = set()
            if not self._request.borders.foreign(owner.path):
                for parent in await self._bases(owner):
                    found |= {parent, *await self._ancestors_of(parent)}
        return self._ancestors[owner]

    async def _bases(self, owner: FilePosition) -> list[FilePosition]:
        found = []
        if (source := self.source(owner.path)) and owner in self._classes:
            for base in self._classes[owner].bases:
                named = base.value if isinstance(base, ast.Subscript) else base
                found += await self._request.definitions(FilePosition(owner.path, source.end(named) - 1))
        return found

    async def _leave_out_overridden(self) -> None:
        """A dependency goes on using the old name of a member that we override, as unittest does `setUp`."""
        # It has classes of its own, since those of a dependency must never get into a rename.
        outside = RelatedNameFinder(self._request, self._name)
        ancestors = {each for owner in self._family for each in await self._ancestors_of(owner)}
        waiting = sorted(each for each in ancestors if self._request.borders.foreign(each.path))
        seen = set(waiting)
        while waiting:
            owner = waiting.pop()
            if members := outside._members_in([owner.path]).get(owner):
                line = self._request.places.line_of(members[0])
                self._request.leave_out(owner.path, "this member of a base class is overridden", line)
                return
            fresh = set(await outside._bases(owner)) - seen
            waiting += sorted(fresh)
            seen |= fresh

    async def further_spellings(self, renamed: set[FilePosition], files: list[str]) -> set[FilePosition]:
        """Where the name must change as well, given that it does at these spots."""
        found = self._rebindings(renamed)
        found |= self._own_names(renamed | found)
        for path, source in self._parsed(files, "^[ \t]*__all__"):
            offsets = list(source.listed(source.tree, ("__all__",), self._name))
            if offsets and not renamed.isdisjoint(await self._in_module(path, self._name, set())):
                found |= {FilePosition(path, offset) for offset in offsets}
        if self._family:
            found |= await self._in_patterns(files)
            self._leave_out_keys(renamed, files)
            await self._leave_out_overridden()
        return found

    def _own_names(self, renamed: set[FilePosition]) -> set[FilePosition]:
        """As in `T = TypeVar("T")`."""
        sign = rf"""\(\s*["']{re.escape(self._name)}["']"""
        return {
            FilePosition(path, quoted)
            for path, source in self._parsed(sorted({spot.path for spot in renamed}), sign)
            for variable, quoted in source.own_names(self._name)
            if FilePosition(path, variable) in renamed
        }

    def _rebindings(self, renamed: set[FilePosition]) -> set[FilePosition]:
        """A module may bind a name in each branch of an `if` or a `try`."""
        name = re.escape(self._name)
        found = set[FilePosition]()
        sign = rf"^[ \t]+(?:(?:(?:async +)?def|class|from .* import.*) +{name}\b|{name} *[:=])"
        for path, source in self._parsed(sorted({spot.path for spot in renamed}), sign):
            bindings = {FilePosition(path, offset) for offset in source.bindings(source.tree, self._name)}
            if not renamed.isdisjoint(bindings):
                for spot in bindings - renamed:
                    if re.search(
                        r"(?:import|[,(])\s*\Z", source.text[max(spot.offset - 200, 0) : spot.offset]
                    ):
                        line = self._request.places.line_of(spot)
                        self._request.leave_out(path, "it binds the same name to something else", line)
                    else:
                        found.add(spot)
        return found

    async def _in_patterns(self, files: list[str]) -> set[FilePosition]:
        """As in `case Point(x=0)`."""
        found = set()
        for path, source in self._parsed(files, r"^\s*case\b"):
            for node in ast.walk(source.tree):
                if isinstance(node, ast.MatchClass) and self._name in node.kwd_attrs:
                    for owner in await self._request.definitions(
                        FilePosition(path, source.end(node.cls) - 1)
                    ):
                        if self._family & {owner, *await self._ancestors_of(owner)}:
                            value = source.start(node.kwd_patterns[node.kwd_attrs.index(self._name)])
                            found.add(FilePosition(path, source.text.rindex(self._name, 0, value)))
        return found

    def _leave_out_keys(self, renamed: set[FilePosition], files: list[str]) -> None:
        """A member of a TypedDict is used as a string, and no server says of which dictionary."""
        owners = self._family.union(*(self._ancestors.get(owner, ()) for owner in self._family))
        bases = (base for owner in owners & self._classes.keys() for base in self._classes[owner].bases)
        if any(ast.unparse(base).endswith("TypedDict") for base in bases):
            for path in files:
                for key in re.finditer(
                    rf"""(?<=["']){re.escape(self._name)}["']""", self._request.places.text(path)
                ):
                    if (spot := FilePosition(path, key.start())) not in renamed:
                        line = self._request.places.line_of(spot)
                        self._request.leave_out(path, "this string may be the key that is renamed", line)

    async def _in_module(self, path: str, name: str, seen: set[str]) -> list[FilePosition]:
        """Where the module binds the name, or else one from which it imports everything."""
        if path in seen or self._request.borders.foreign(path) or not (source := self.source(path)):
            return []
        seen.add(path)
        if bindings := source.bindings(source.tree, name):
            return [FilePosition(path, offset) for offset in bindings]
        found = []
        for node in own_nodes(source.tree):
            if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                for module in await self._request.definitions(
                    FilePosition(path, source.module_span(node)[1] - 1)
                ):
                    found += await self._in_module(module.path, name, seen)
        return found


def _declared(source: PythonSource, owner: ast.ClassDef, name: str) -> list[int]:
    """Where the class binds the name, or a method assigns it to `self`."""
    methods = (node for node in own_nodes(owner) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    assigned = [
        source.end(node) - len(name)
        for method in methods
        for node in own_nodes(method)
        if isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Store)
        if isinstance(node.value, ast.Name) and node.value.id == "self"
    ]
    return source.bindings(owner, name) + assigned
