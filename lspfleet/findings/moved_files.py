"""Telling which files are the two ends of a move."""

import collections
import functools
import os
from collections.abc import Mapping

from lspfleet.base.positions import Lines

_SAME_FILE_SIMILARITY = 0.5
# Only so many files are compared with a new one, so that a move of many takes linear time.
_MOST_CANDIDATES = 8


class MovedFiles:
    """Finds the file that is most like a given text."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        """`texts` has what each of the files at one end held."""
        self._texts = texts

    @functools.cached_property
    def _lines(self) -> dict[str, collections.Counter[str]]:
        return {path: _count_lines(text) for path, text in self._texts.items()}

    @functools.cached_property
    def _by_feature(self) -> dict[str, list[str]]:
        found = collections.defaultdict(list)
        for path, lines in self._lines.items():
            for feature in (*_endings(path), *lines):
                found[feature].append(path)
        return found

    def most_like(self, path: str, text: str) -> str | None:
        """The candidates are those that share the rarest of its lines, or the end of its path."""
        lines = _count_lines(text)
        candidates = dict[str, None]()
        for sharing in sorted(
            (self._by_feature.get(each, []) for each in (*_endings(path), *lines)), key=len
        ):
            candidates |= dict.fromkeys(sharing[: _MOST_CANDIDATES - len(candidates)])
        likeness = {each: _similarity(self._lines[each], lines) for each in candidates}
        best = max(likeness, key=likeness.__getitem__, default=None)
        return best if best and likeness[best] >= _SAME_FILE_SIMILARITY else None


def _count_lines(text: str) -> collections.Counter[str]:
    return collections.Counter(filter(None, map(str.strip, Lines(text).with_ends)))


def _endings(path: str) -> tuple[str, str]:
    """With a line break, so that no line is taken for one."""
    folder, name = os.path.split(path)
    return f"\n{os.path.basename(folder)}/{name}", f"\n{name}"


def _similarity(first: collections.Counter[str], second: collections.Counter[str]) -> float:
    """The share of their lines that two texts have in common."""
    return (first & second).total() / max(first.total(), second.total(), 1)
