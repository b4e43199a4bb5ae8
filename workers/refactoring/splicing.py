"""Replacing parts of a text, and showing that as a diff. Both take time in proportion to the text."""

import bisect
import itertools
import operator
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lspfleet.base.alignment import common_ends
from lspfleet.base.positions import Lines

_LINE_END = re.compile(r"\r\n|\r|\n")


class Span(NamedTuple):
    """The characters from `start` up to `end`, and what is to stand there."""

    start: int
    end: int
    text: str


class OverlappingEdits(Exception):
    """Two edits touch the same characters."""


def spliced(text: str, spans: Iterable[Span]) -> str:
    """Spans that insert at one point keep their order. New lines end as their neighbours do."""
    pieces = []
    done = 0
    for start, end, new in _in_order(Lines(text), spans):
        pieces += [text[done:start], new]
        done = end
    return "".join(pieces) + text[done:]


def _in_order(lines: Lines, spans: Iterable[Span]) -> Iterator[Span]:
    done = 0
    for start, end, new in sorted(spans, key=lambda span: span[:2]):
        if not done <= start <= end:
            raise OverlappingEdits
        done = end
        yield Span(start, end, _with_line_ends_of(lines, start, end, new) if _LINE_END.search(new) else new)


def _with_line_ends_of(lines: Lines, start: int, end: int, new: str) -> str:
    replaced = _LINE_END.findall(lines.text, start, end)
    parts = _LINE_END.split(new)
    if len(replaced) != len(parts) - 1:
        number = min(lines.place(start)[0], len(lines))
        ends = (lines.with_ends[n - 1][len(lines.line(n)) :] for n in (number, number - 1) if n > 0)
        replaced = [next(filter(None, ends), "\n")] * (len(parts) - 1)
    return "".join(map(operator.add, parts, [*replaced, ""]))


class _LineChange(NamedTuple):
    """Lines that go, and the lines that take their place."""

    # The index of the first line that goes.
    row: int
    removed: list[str]
    added: list[str]


def hunks(text: str, spans: Iterable[Span]) -> Iterator[str]:
    """The lines of a unified diff, with one line of context."""
    lines = Lines(text)
    shift = 0
    old = _bare(text)
    groups: list[list[_LineChange]] = []
    for change in _changes(lines, list(_in_order(lines, spans))):
        if groups and change.row - groups[-1][-1].row - len(groups[-1][-1].removed) <= 2:
            groups[-1].append(change)
        else:
            groups.append([change])
    for group in groups:
        first = done = max(group[0].row - 1, 0)
        body = []
        growth = 0
        for index, removed, added in group:
            body += [f" {each}" for each in old[done:index]]
            body += [f"-{each}" for each in removed] + [f"+{each}" for each in added]
            done = index + len(removed)
            growth = growth + len(added) - len(removed)
        body += [f" {each}" for each in old[done : done + 1]]
        size = min(done + 1, len(old)) - first
        yield f"@@ -{_range(first, size)} +{_range(first + shift, size + growth)} @@"
        yield from body
        shift += growth


def _range(first: int, size: int) -> str:
    return f"{first + 1}" if size == 1 else f"{first + bool(size)},{size}"


def _bare(text: str) -> list[str]:
    return [line.rstrip("\r\n") for line in Lines(text).with_ends]


def _changes(lines: Lines, spans: list[Span]) -> Iterator[_LineChange]:
    """The spans are widened to whole lines, and those that then meet are taken together."""
    stretches: list[tuple[int, int, list[Span]]] = []
    for span in spans:
        first = lines.place(span.start)[0]
        last = lines.place(span.end)[0]
        if stretches and first <= stretches[-1][1]:
            stretches[-1][2].append(span)
            stretches[-1] = stretches[-1][0], last, stretches[-1][2]
        else:
            stretches.append((first, last, [span]))
    for first, last, inside in stretches:
        start = lines.start_of(first)
        old = lines.text[start : lines.start_of(last + 1)]
        new = spliced(old, (Span(each.start - start, each.end - start, each.text) for each in inside))
        yield from _narrowed(first - 1, _bare(old), _bare(new))


def _narrowed(index: int, old: list[str], new: list[str]) -> Iterator[_LineChange]:
    """Some servers replace a whole file to change a word."""
    if len(old) == len(new):
        for differs, run in itertools.groupby(range(len(old)), lambda i: old[i] != new[i]):
            if differs and (rows := list(run)):
                yield _LineChange(index + rows[0], [old[i] for i in rows], [new[i] for i in rows])
        return
    head, tail = common_ends(old, new)
    yield _LineChange(index + head, old[head : len(old) - tail], new[head : len(new) - tail])


class SpanIndex:
    """Tells quickly whether any of some spans, none of which overlap, touches a stretch."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._spans = sorted(spans)

    def __call__(self, start: int, end: int) -> bool:
        index = bisect.bisect_right(self._spans, end, key=lambda span: span.start)
        return index > 0 and self._spans[index - 1].end >= start
