"""Which files may read a class's private member, as `a["name"]` does. No declaration shows its type."""

import collections
import re
from collections.abc import Callable, Iterable

_QUOTED = re.compile(r"""["'`]([\w$]++)["'`]""")
_IN_BRACKETS = re.compile(
    r"""(?<=[\w$)\]!.])\[\s*+(?:["'`]([\w$]++)["'`]|(?:[\w$]++\.)*+([^\W\d][\w$]*+))\s*+\]"""
)
# A name that is declared with strings, as its value or its type.
_KEY = re.compile(r"""(?<![\w$])([\w$]++)\??\s*+[:=]\s*+((?:["'`][\w$]++["'`](?:\s*+\|\s*+)?)++)""")


class BracketReads:
    """An index of the words that files put in brackets, in quotes or by a name that stands for them."""

    def __init__(self, paths: Iterable[str], read: Callable[[str], str]) -> None:
        self._read = read
        # By word, the files that have it in brackets: quoted, and not.
        self._by_string = collections.defaultdict[str, set[str]](set)
        self._by_name = collections.defaultdict[str, set[str]](set)
        # By string, the names that stand for it.
        self._keys = collections.defaultdict[str, set[str]](set)
        self._with_names: set[str] = set()
        for path in paths:
            self._add(path, read(path))

    def _add(self, path: str, text: str) -> None:
        for string, name in _IN_BRACKETS.findall(text):
            (self._by_string[string] if string else self._by_name[name]).add(path)
            self._with_names.update([path] if name else ())
        for name, strings in _KEY.findall(text):
            for string in _QUOTED.findall(strings):
                self._keys[string].add(name)

    def readers(self, members: frozenset[str], importers: Iterable[str]) -> set[str]:
        """One of the class's direct `importers` may get its key in any way, as from a list."""
        found = {path for member in members for path in self._by_string.get(member, ())}
        keys = {key for member in members for key in self._keys.get(member, ())}
        found.update(path for key in keys for path in self._by_name.get(key, ()))
        near = self._with_names.intersection(importers)
        return found | {path for path in near if not members.isdisjoint(_QUOTED.findall(self._read(path)))}
