"""The uses of a Python name that no checker follows: those in strings, and those on values of unknown type.

A string such as "shop.cart.total" is followed part by part. What each part is, the server says.
"""

import ast
import asyncio
import os
import re
from collections.abc import Set
from enum import Enum, auto

from lspfleet.base.tolerance import tolerating
from lspfleet.files.paths import exists
from lspfleet.languages.python.imports import is_package
from lspfleet.languages.python.related_names import RelatedNameFinder
from lspfleet.languages.python.source import PythonSource
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.navigation import mentions
from lspfleet.workers.navigation.locations import FilePosition, whole_words
from lspfleet.workers.navigation.request import NavigationRequest, as_list

_SETTINGS = (
    ".toml",
    ".cfg",
    ".ini",
    ".yaml",
    ".yml",
    ".json",
    "/Procfile",
    "/Dockerfile",
    "/Makefile",
    ".sh",
)
# These take an object, and then the name of one of its attributes.
_BY_NAME = re.compile(r"(?:^|\.)(?:(?:get|set|has|del)attr|patch\.object|spy)$")


class Meaning(Enum):
    """What a mention of the name stands for."""

    RENAMED = auto()
    OTHER = auto()
    UNKNOWN = auto()


class NamedUseFinder:
    """Finds those for one rename. It names the ones that are not certain as left out."""

    def __init__(
        self, request: NavigationRequest, names: RelatedNameFinder, name: str, renamed: Set[FilePosition]
    ) -> None:
        self._request = request
        self._names = names
        self._name = name
        self._renamed = renamed
        self._certain = set[FilePosition]()
        self._dotted = re.compile(rf"(?<![\w./-])(?:\w+[.:])+{re.escape(name)}(?![\w-])")
        # By dotted name, the project's files that may be that module.
        self._modules: dict[str, list[str]] = {}

    async def find(self, sources: list[str]) -> set[FilePosition]:
        """The places that surely mean the renamed symbol. The `sources` have its name."""
        request = self._request
        self._modules = await asyncio.to_thread(self._list_modules)
        for path in sources:
            if source := self._names.source(path):
                await self._in_source(path, source)
        settings = await asyncio.to_thread(mentions.own_files, request, _SETTINGS)
        for path in await asyncio.to_thread(
            lambda: [e for e in settings if mentions.may_match(e, self._dotted)]
        ):
            await self._in_text(path, 0, len(request.places.text(path)))
        return self._certain

    def _list_modules(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in mentions.own_files(self._request, (".py",)):
            parts = (os.path.dirname(path) if is_package(path) else path.removesuffix(".py")).split("/")
            for start in range(self._request.root.count("/"), len(parts)):
                if not exists(f"{'/'.join(parts[:start])}/__init__.py"):
                    found.setdefault(".".join(parts[start:]), []).append(path)
        return found

    async def _in_source(self, path: str, source: PythonSource) -> None:
        prose = {id(node.value) for node in ast.walk(source.tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(source.tree):
            match node:
                case ast.Attribute(attr=self._name):
                    await self._attribute(FilePosition(path, source.end(node) - len(self._name)))
                case ast.Call():
                    await self._call(path, source, node)
                case ast.JoinedStr(values=[*_, ast.FormattedValue(), ast.Constant(value=str(end))]):
                    if re.fullmatch(rf"(?:[.:]\w+)*[.:]{re.escape(self._name)}", end):
                        self._note(FilePosition(path, source.start(node)), Meaning.UNKNOWN)
                case ast.Constant(value=str(value)) if self._name in value:
                    if id(node) in prose:
                        self._in_examples(path, source.start(node), source.end(node))
                    else:
                        await self._in_text(path, source.start(node), source.end(node))

    async def _attribute(self, spot: FilePosition) -> None:
        if spot in self._renamed:
            return
        targets = await self._request.definitions(spot)
        if not targets or not self._renamed.isdisjoint(targets):
            reason = f"{self._request.name} cannot tell whose `{self._name}` this is"
            self._request.leave_out(spot.path, reason, self._request.places.line_of(spot))

    async def _call(self, path: str, source: PythonSource, call: ast.Call) -> None:
        match call.args:
            case [owner, ast.Constant(value=self._name) as name, *_] if _BY_NAME.search(
                ast.unparse(call.func)
            ):
                spot = FilePosition(path, source.end(name) - 1 - len(self._name))
                is_named = isinstance(owner, ast.Name | ast.Attribute)
                owners = await self._owners_at(FilePosition(path, source.end(owner) - 1)) if is_named else []
                self._note(spot, await self._meaning(owners, [self._name]))

    async def _in_text(self, path: str, start: int, end: int) -> None:
        for found in self._dotted.finditer(self._request.places.text(path), start, end):
            parts = re.split("[.:]", found[0])
            prefixes = (".".join(parts[:count]) for count in range(len(parts) - 1, 0, -1))
            if module := next((each for each in prefixes if each in self._modules), None):
                owners = [FilePosition(each, 0) for each in self._modules[module]]
                meaning = await self._meaning(owners, parts[module.count(".") + 1 :])
                self._note(FilePosition(path, found.end() - len(self._name)), meaning)

    def _in_examples(self, path: str, start: int, end: int) -> None:
        """doctest runs them."""
        example = re.compile(rf"^[ \t]*(?:>>>|\.\.\.) .*?{whole_words(self._name).pattern}", re.MULTILINE)
        for found in example.finditer(self._request.places.text(path), start, end):
            self._note(FilePosition(path, found.end() - len(self._name)), Meaning.UNKNOWN)

    async def _meaning(self, owners: list[FilePosition], names: list[str]) -> Meaning:
        """Of the last of these attributes. Each of the `owners` is a class, or the start of a module."""
        members = [await self._names.member(owner, names[0]) for owner in owners]
        if not members or not all(members):
            is_foreign = owners and all(self._request.borders.foreign(each.path) for each in owners)
            return Meaning.OTHER if is_foreign else Meaning.UNKNOWN
        spots = [spot for each in members for spot in each]
        if names[1:]:
            inner = [owner for spot in spots for owner in await self._owners_at(spot)]
            return await self._meaning(inner, names[1:])
        verdicts = {not self._renamed.isdisjoint(each) for each in members}
        return (
            Meaning.UNKNOWN if len(verdicts) > 1 else Meaning.RENAMED if True in verdicts else Meaning.OTHER
        )

    async def _owners_at(self, spot: FilePosition) -> list[FilePosition]:
        """The module or the class that the name there stands for, or else the class of its value."""
        request = self._request
        found = await request.definitions(spot)
        if found and all(map(self._names.is_owner, found)):
            return found
        with tolerating(ResponseError):
            types = await request.ask_at("textDocument/typeDefinition", spot)
            return [each for each in map(request.places.spot, as_list(types)) if self._names.is_owner(each)]
        return []

    def _note(self, spot: FilePosition, meaning: Meaning) -> None:
        if spot in self._renamed or meaning is Meaning.OTHER:
            return
        if meaning is Meaning.RENAMED and self._request.places.word(spot) == (spot, self._name):
            self._certain.add(spot)
        else:
            line = self._request.places.line_of(spot)
            self._request.leave_out(spot.path, "this string may name what is renamed", line)
