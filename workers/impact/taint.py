"""Following a change of meaning through one file: from the names that it imports to those that it exports.

A name is tainted if its meaning may have changed. So is any name whose declaration mentions a tainted one.
"""

import collections
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from lspfleet.config.catalog import Outline
from lspfleet.workers.impact.imports import Binding, Imports, Name
from lspfleet.workers.impact.outline import declared, flatten, statements

EVERYTHING: Name = ()
_DOTTED = re.compile(r"[\w$]+(?:\.[\w$]+)*")


class Effect(NamedTuple):
    # The file uses something tainted, so it may be broken.
    suspect: bool
    # What it passes on to its importers.
    exports: set[Name]
    # It may have changed what files see without importing it.
    is_global: bool


class _Taint(NamedTuple):
    name: Name
    exported: bool


class Scope:
    """The top-level names of one file, and what each is built on."""

    def __init__(self, text: str, outline: Outline, imports: Imports) -> None:
        self._outline, self._imports = outline, imports
        found = statements(text, outline)
        self._is_script = bool(found and re.search(outline.script, self._code(text), re.MULTILINE))
        self._ambient = [each.shown for each in found if re.search(outline.ambient, each.shown, re.MULTILINE)]
        # In their order: a binding for each name that is imported, and what each other statement shows.
        self._parts: list[Binding | str] = []
        code = []
        for each in found:
            if self._is_wildcard(each.shown) or (bindings := imports.bindings(each.shown)) is None:
                self._parts.append(each.shown)
                code.append(each.text)
            else:
                self._parts += bindings
        self._mentions = _by_first_word(_names_in("\n".join(code)))
        self._inner_imports = imports.modules("\n".join(code))

        self._bindings = [part for part in self._parts if isinstance(part, Binding) and part.module]
        self._users: dict[str, list[tuple[Name, Binding | str]]] = collections.defaultdict(list)
        for part in self._parts:
            used = _names_in(part) if isinstance(part, str) else [] if part.module else [part.name]
            for name in filter(None, used):
                self._users[name[0]].append((name, part))

    def changed_from(self, old: "Scope") -> Effect:
        """The effect of the edit that made this scope from the old one."""
        common = set(old._parts) & set(self._parts)
        orders = ([part for part in scope._parts if part in common] for scope in (old, self))
        moved = {
            part for pair in itertools.zip_longest(*orders) if pair[0] != pair[1] for part in pair if part
        }
        changed = moved | (set(old._parts) ^ set(self._parts))
        effect = self._follow([taint for part in changed for taint in self._declared_by(part)])
        is_global = old._is_script or self._is_script or old._ambient != self._ambient
        return effect._replace(is_global=is_global or effect.is_global)

    def importing(self, tainted: Callable[[str], Collection[Name]]) -> Effect:
        """The effect of what is tainted in each module."""
        taints, suspect = [], False
        for binding in self._bindings:
            for name in tainted(binding.module or ""):
                if _overlap(name, binding.name):
                    taints.append(_through(binding, name))
                    # The import itself fails if its name is gone, or if a star brings one that clashes.
                    suspect |= len(name) <= len(binding.name) or not binding.alias
        loaders = []
        if inner := set(filter(tainted, self._inner_imports)):
            loaders = [p for p in self._parts if isinstance(p, str) and inner & self._imports.modules(p)]
        effect = self._follow(taints, loaders)
        return effect._replace(suspect=suspect or bool(inner) or effect.suspect)

    def wholly_tainted(self) -> Effect:
        return Effect(True, {EVERYTHING}, self._has_globals(self._parts))

    def _follow(self, waiting: list[_Taint], affected_at_first: Collection[str] = ()) -> Effect:
        affected = set(affected_at_first)
        waiting += [taint for shown in affected for taint in self._declared_by(shown)]
        seen: set[_Taint] = set()
        while waiting:
            if (taint := waiting.pop()).name == EVERYTHING:
                return self.wholly_tainted()
            if taint in seen:
                continue
            seen.add(taint)
            for used, part in self._users.get(taint.name[0], ()):
                if not _overlap(used, taint.name):
                    continue
                if isinstance(part, Binding):
                    waiting.append(_through(part, taint.name))
                elif part not in affected:
                    affected.add(part)
                    waiting += self._declared_by(part)
        suspect = any(_overlap(used, name) for name, _ in seen for used in self._mentions.get(name[0], ()))
        return Effect(suspect, {name for name, exported in seen if exported}, self._has_globals(affected))

    def _declared_by(self, part: Binding | str) -> Iterator[_Taint]:
        if isinstance(part, Binding):
            yield _Taint(part.alias, part.exported)
            return
        flat = flatten(part, self._outline)
        if self._is_wildcard(part) or (names := declared(flat, self._outline)) is None:
            yield _Taint(EVERYTHING, exported=True)
        elif names:
            exported = re.search(self._outline.exports, flat) is not None
            yield from (_Taint((name,), exported) for name in names)
        elif operands := re.match(self._outline.operands, self._code(part)):
            yield from (_Taint(name, exported=False) for name in _names_in(operands[0]))

    def _code(self, text: str) -> str:
        return re.sub(self._outline.opaque, "", text)

    def _is_wildcard(self, shown: str) -> bool:
        return re.search(self._outline.wildcard, shown, re.MULTILINE) is not None

    def _has_globals(self, parts: Collection[Binding | str]) -> bool:
        return bool(parts) and (self._is_script or any(shown in parts for shown in self._ambient))


def _names_in(code: str) -> set[Name]:
    return {tuple(dotted.split(".")) for dotted in set(_DOTTED.findall(code))}


def _by_first_word(names: Iterable[Name]) -> dict[str, list[Name]]:
    groups = collections.defaultdict(list)
    for name in names:
        groups[name[0]].append(name)
    return groups


def _overlap(one: Name, other: Name) -> bool:
    """To use a namespace as a whole is to use its members, and to use a member is to use what has it."""
    return one[: len(other)] == other[: len(one)]


def _through(binding: Binding, name: Name) -> _Taint:
    return _Taint(binding.alias + name[len(binding.name) :], binding.exported)
