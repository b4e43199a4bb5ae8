"""Making one change on a text that somebody else has changed too. None stands for a file that is absent."""

import bisect
import re
from typing import NamedTuple

from lspfleet.base.alignment import kept_lines

_WORD = re.compile(rb"\w+")


class _Hunk(NamedTuple):
    """Some lines of a text, and the lines that replace them."""

    # The lines of the base that it replaces.
    start: int
    end: int
    lines: tuple[bytes, ...]


def carried_over(old: bytes | None, new: bytes | None, onto: bytes | None) -> bytes | None:
    """The change from `old` to `new`, made on another text. Where both changed a line, this change wins."""
    return _merged(old, new, onto, gives_way=False)


def undone(old: bytes | None, new: bytes | None, now: bytes | None) -> bytes | None:
    """`now` without the change from `old` to `new`.

    A line that somebody has only touched up is still the change's. Where they have put something else in its
    place, nothing is left to undo.
    """
    return _merged(new, old, now, gives_way=True)


def _merged(old: bytes | None, new: bytes | None, onto: bytes | None, *, gives_way: bool) -> bytes | None:
    if onto == old:
        return new
    if old is None or onto is None or new in (old, onto):
        return onto
    base = old.splitlines(keepends=True)
    own = _hunks(base, new or b"")
    theirs = _hunks(base, onto)
    if gives_way:
        own = [each for each in own if not _is_replaced(base, each, theirs)]
    starts = [each.start for each in own]
    known = set(own)

    def clashes(hunk: _Hunk) -> bool:
        last = bisect.bisect_left(starts, hunk.end) - 1
        return hunk in known or (hunk.start < hunk.end and last >= 0 and own[last].end > hunk.start)

    lines: list[bytes] = []
    position = 0
    for hunk in sorted(own + [each for each in theirs if not clashes(each)]):
        lines += [*base[position : hunk.start], *hunk.lines]
        position = max(position, hunk.end)
    lines += base[position:]
    text = b"".join([line if line.endswith((b"\n", b"\r")) else line + b"\n" for line in lines])
    return text if new is not None or text.strip() else None


def _is_replaced(base: list[bytes], hunk: _Hunk, others: list[_Hunk]) -> bool:
    """Whether one of the others takes all of its lines, and keeps at most half of their words."""
    last = bisect.bisect_right(others, hunk.start, key=lambda each: each.start) - 1
    if last < 0 or others[last].end < hunk.end or not others[last].lines:
        return False
    words = set(_WORD.findall(b"".join(base[hunk.start : hunk.end])))
    kept = words.intersection(_WORD.findall(b"".join(others[last].lines)))
    return bool(words) and 2 * len(kept) <= len(words)


def distance(one: bytes | None, other: bytes | None) -> int:
    """The number of lines that only one of them has."""
    hunks = _hunks((one or b"").splitlines(keepends=True), other or b"") if one != other else []
    return sum(each.end - each.start + len(each.lines) for each in hunks) + ((one is None) != (other is None))


def _hunks(base: list[bytes], text: bytes) -> list[_Hunk]:
    lines = text.splitlines(keepends=True)
    hunks = []
    start = 0
    first = 0
    # Line ends do not count, since git and editors convert them.
    plain = ([line.rstrip(b"\r\n").decode("latin-1") for line in each] for each in (base, lines))
    for end, last in [*kept_lines(*plain), (len(base), len(lines))]:
        if (end, last) != (start, first):
            hunks.append(_Hunk(start, end, tuple(lines[first:last])))
        start = end + 1
        first = last + 1
    return hunks
