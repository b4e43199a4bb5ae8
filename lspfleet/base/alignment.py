"""Which lines two versions of a text have in common."""

import bisect
import collections
import difflib
import itertools
import operator

# difflib is quadratic at worst. Beyond this many pairs of lines, a changed stretch is taken as one hunk.
_MOST_PAIRS = 1_000_000


def kept_lines(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The pairs of indexes of the lines that the edit left alone, in order."""
    pairs = []
    start = 0, 0
    for end in [*_anchors(old, new), (len(old), len(new))]:
        i, j = start
        last_i, last_j = end
        while i < last_i and j < last_j and old[i] == new[j]:
            pairs.append((i, j))
            i += 1
            j += 1
        while i < last_i and j < last_j and old[last_i - 1] == new[last_j - 1]:
            last_i -= 1
            last_j -= 1
        if 0 < (last_i - i) * (last_j - j) <= _MOST_PAIRS:
            for a, b, size in difflib.SequenceMatcher(
                None, old[i:last_i], new[j:last_j]
            ).get_matching_blocks():
                pairs += [(i + a + step, j + b + step) for step in range(size)]
        pairs += zip(range(last_i, end[0] + 1), range(last_j, end[1] + 1), strict=True)
        start = end[0] + 1, end[1] + 1
    return pairs[:-1]


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest run, in order in both texts, of the lines that each has exactly once."""
    old_counts = collections.Counter(old)
    new_counts = collections.Counter(new)
    new_index = {line: j for j, line in enumerate(new)}
    unique = [(i, new_index[line]) for i, line in enumerate(old) if old_counts[line] == new_counts[line] == 1]
    ends: list[int] = []
    lengths = []
    for _, j in unique:
        length = bisect.bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    run: list[tuple[int, int]] = []
    for pair, length in zip(reversed(unique), reversed(lengths), strict=True):
        if length == len(ends) - len(run) - 1:
            run.append(pair)
    return run[::-1]


def common_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many lines two texts share at their start, and at their end. No line counts for both."""
    head = _common_start(old, new)
    return head, _common_start(old[head:][::-1], new[head:][::-1])


def _common_start(old: list[str], new: list[str]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, old, new)))
