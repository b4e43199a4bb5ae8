"""Parsing only the part of a Python module that an edit touches.

A parser takes longer over a large file than a quick server does. So we keep where the statements of recent
texts begin. One edit's new text is the next one's old text.
"""

import ast
import bisect
import warnings
from typing import NamedTuple

from lspfleet.base.alignment import common_ends
from lspfleet.base.positions import Lines

_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_KNOWN_TEXTS = 8
_known_starts: dict[str, list[int]] = {}


class Statements(NamedTuple):
    """Some whole statements of a module, parsed."""

    tree: ast.Module
    lines: list[str]

    def starts(self) -> list[int]:
        """The indexes of the lines before which it can be cut in two."""
        return [
            each.lineno - 1
            for each in self.tree.body
            if isinstance(each, _DEFINITIONS) and not each.decorator_list
        ]


def parse(lines: list[str]) -> Statements:
    with warnings.catch_warnings(action="ignore"):
        return Statements(ast.parse("".join(lines)), lines)


def touched_statements(old: Lines, new: Lines) -> tuple[Statements, Statements]:
    """As they were and as they are. All lines outside them are the same in both texts."""
    before = old.with_ends
    after = new.with_ends
    starts = _known_starts.get(old.text) or _remember(old.text, [0, *parse(before).starts(), len(before)])
    head, tail = common_ends(before, after)
    first = max(bisect.bisect_left(starts, head) - 1, 0)
    last = bisect.bisect_left(starts, len(before) - tail, lo=first + 1)
    begin = starts[first]
    end = starts[last]
    growth = len(after) - len(before)
    was = parse(before[begin:end])
    now = parse(after[begin : end + growth])
    inner = (begin + each for each in now.starts() if each)
    _remember(new.text, [*starts[: first + 1], *inner, *(each + growth for each in starts[last:])])
    return was, now


def _remember(text: str, starts: list[int]) -> list[int]:
    _known_starts[text] = starts
    for oldest in list(_known_starts)[:-_KNOWN_TEXTS]:
        _known_starts.pop(oldest, None)
    return starts
