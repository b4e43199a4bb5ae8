"""Which diagnostics an edit introduced. Pure functions of two texts and their diagnostics."""

import collections
import functools
import re
import zlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from lspfleet import languages
from lspfleet.base.alignment import common_ends, kept_lines
from lspfleet.base.positions import Lines
from lspfleet.findings.answer import Answer
from lspfleet.protocol.results import Diagnostic

_WORD = re.compile(r"\w+")
_MOST_CANDIDATES = 8
_LINE_NUMBER = re.compile(r"(?<=line )\d+|(?<=\w:)\d+(?::\d+)?")
_UNSUGGESTED = {
    code: plain for support in languages.all_support() for code, plain in support.suggestion_codes.items()
}


class _PlacedDiagnostic(NamedTuple):
    """A diagnostic, with all by which it can be recognized in another text."""

    diagnostic: Diagnostic
    # The same before and after the edit, for a line that was kept and for all lines of one hunk.
    place: Hashable
    line: str
    # Where in that line it is, whatever the indentation.
    span: Hashable
    code: str | None
    message: str
    # Its index in the answer.
    number: int


_Pair = tuple[_PlacedDiagnostic, _PlacedDiagnostic]


def _code(each: Diagnostic) -> str | None:
    return _UNSUGGESTED.get(each["code"] or "", each["code"])


def _message(each: Diagnostic) -> str:
    """Without what changes while the error stays."""
    message = each["message"]
    return _LINE_NUMBER.sub("", message.partition(" Did you")[0] if each["code"] in _UNSUGGESTED else message)


def _words(message: str) -> Hashable:
    # TypeScript lists a union's members in the order in which it happened to meet them, and then
    # names the first again as its example.
    # Needed by TypeScript 5.9.3: https://github.com/microsoft/TypeScript/issues/29146
    return frozenset(_WORD.findall(message)) if " | " in message else message


# What an old and a new diagnostic must share to be the same one, surest first.
_LIKENESSES: tuple[Callable[[_PlacedDiagnostic], Hashable], ...] = (
    lambda each: (each.place, each.line, each.diagnostic["column"], each.message),
    lambda each: (each.place, each.line, _words(each.message)),
    lambda each: (each.line, each.message),  # its line was moved
    lambda each: (each.place, each.message),  # its line was edited
    # The same check fails on the same piece of code, in other words.
    lambda each: (each.place, each.line, each.span),
    lambda each: (each.line, each.span),
)


def matters(diagnostic: Diagnostic) -> bool:
    return diagnostic["severity"] in ("error", "warning")


def introduced(before: Answer, after: Answer, renamed: Mapping[str, str] | None = None) -> list[Diagnostic]:
    """The diagnostics of `after` that none of `before` explains. Each old one explains at most one."""
    if not (before.diagnostics and after.diagnostics):
        return after.diagnostics
    if before[:2] == after[:2]:
        return []
    old, new, _ = _compare(before, after)
    if renamed:  # the message may quote either name, in any of the places where it has that word
        pattern = re.compile("|".join(rf"\b{re.escape(name)}\b" for pair in renamed.items() for name in pair))
        old, new = _unmatched(old, new, lambda each: (each.place, _words(pattern.sub("", each.message))), [])
    return [each.diagnostic for each in new]


def successors(before: Answer, after: Answer) -> dict[int, int]:
    """By the index of each diagnostic that is still there, its index now."""
    old, new, pairs = _compare(before, after)
    # Nobody says what was renamed meanwhile, so one word of the message may have changed.
    by_place = collections.defaultdict(list)
    for each in new:
        by_place[each.place, each.code].append(each)
    for each in old:
        candidates = by_place[each.place, each.code]
        if twin := next((other for other in candidates[:_MOST_CANDIDATES] if _are_akin(each, other)), None):
            candidates.remove(twin)
            pairs.append((each, twin))
    return {was.number: now.number for was, now in pairs}


def _are_akin(one: _PlacedDiagnostic, other: _PlacedDiagnostic) -> bool:
    def differing(first: str, second: str) -> int:
        return len(set(_WORD.findall(first)) ^ set(_WORD.findall(second)))

    return differing(one.message, other.message) <= 2 and differing(one.line, other.line) <= 2


def _compare(
    before: Answer, after: Answer
) -> tuple[list[_PlacedDiagnostic], list[_PlacedDiagnostic], list[_Pair]]:
    """Those that are only in the one, those that are only in the other, and those that are in both."""
    old_lines = Lines(before.text)
    places: Sequence[Sequence[Hashable]]
    if before.text == after.text:
        new_lines = old_lines
        places = [range(len(old_lines) + 1)] * 2
    else:
        new_lines = Lines(after.text)
        places = _places(_stripped(old_lines), _stripped(new_lines))
    old = _placed(before, old_lines, places[0])
    new = _placed(after, new_lines, places[1])
    pairs: list[_Pair] = []
    for likeness in _LIKENESSES:
        old, new = _unmatched(old, new, likeness, pairs) if old and new else (old, new)
    return old, new, pairs


def fingerprinted(answer: Answer) -> list[Diagnostic]:
    """Each with two names, and a space between. One lasts as long as its line, and one as its message."""
    lines = Lines(answer.text)
    # Many diagnostics may share one long line.
    of_line = functools.cache(lambda number: _digest(lines.line(number).strip()))
    indents = _indents(lines)

    def fingerprint(each: Diagnostic) -> str:
        by_place = _digest(f"{of_line(each['line'])} {_span(each, indents)[0]} {_code(each)}")
        return f"{by_place} {_digest(_message(each))}"

    text = _digest(answer.text) if answer.diagnostics else ""
    return [{**each, "fingerprint": fingerprint(each), "seen_in": text} for each in answer.diagnostics]


def mark(answer: Answer) -> str:
    """A name for all of its errors together, wherever they are."""
    return _digest(str(sorted(_message(each) for each in answer.diagnostics if matters(each))))


def _digest(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def _indents(lines: Lines) -> Callable[[int], int]:
    return functools.cache(lambda number: len(line := lines.line(number)) - len(line.lstrip()))


def _span(each: Diagnostic, indents: Callable[[int], int]) -> tuple[int, int | None]:
    width = each["end_column"] - each["column"] if each["end_line"] == each["line"] else None
    return each["column"] - indents(each["line"]), width


def _placed(answer: Answer, lines: Lines, places: Sequence[Hashable]) -> list[_PlacedDiagnostic]:
    numbers = ((each, min(each["line"], len(places))) for each in answer.diagnostics)
    stripped = functools.cache(lambda number: lines.line(number).strip())
    indents = _indents(lines)
    return [
        _PlacedDiagnostic(
            each,
            places[n - 1],
            stripped(n),
            _span(each, indents),
            _code(each),
            _message(each),
            index,
        )
        for index, (each, n) in enumerate(numbers)
    ]


def _unmatched(
    old: list[_PlacedDiagnostic],
    new: list[_PlacedDiagnostic],
    likeness: Callable[[_PlacedDiagnostic], Hashable],
    pairs: list[_Pair],
) -> tuple[list[_PlacedDiagnostic], list[_PlacedDiagnostic]]:
    """Those that match are added to `pairs`."""

    def key(each: _PlacedDiagnostic) -> Hashable:
        return each.diagnostic["severity"], each.code, likeness(each)

    spare = collections.defaultdict(list)
    for each in reversed(old):  # so that twins keep their order
        spare[key(each)].append(each)
    unexplained = []
    for each in new:
        if twins := spare.get(key(each)):
            pairs.append((twins.pop(), each))
        else:
            unexplained.append(each)
    return [each for twins in spare.values() for each in reversed(twins)], unexplained


def _stripped(lines: Lines) -> list[str]:
    return [line.strip() for line in lines.with_ends] + [""]


def _places(old: list[str], new: list[str]) -> tuple[list[Hashable], list[Hashable]]:
    """A name for the place of each line. Lines that were kept share theirs, and so do those of one hunk."""
    head, tail = common_ends(old, new)
    old = old[head : len(old) - tail]
    new = new[head : len(new) - tail]
    old_places: list[Hashable] = []
    new_places: list[Hashable] = []
    for i, j in [*kept_lines(old, new), (len(old), len(new))]:
        old_places += [("before", j)] * (i - len(old_places)) + [j]
        new_places += [("before", j)] * (j - len(new_places)) + [j]
    first = range(-head, 0)
    last = range(len(new), len(new) + tail)
    return [*first, *old_places[:-1], *last], [*first, *new_places[:-1], *last]
