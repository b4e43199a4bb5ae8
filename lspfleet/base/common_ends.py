"""How much two versions of a text share at their start and at their end."""

import itertools
import operator


def common_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """The number of lines at each. No line counts for both."""
    head = _common_start(old, new)
    return head, _common_start(old[head:][::-1], new[head:][::-1])


def _common_start(old: list[str], new: list[str]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, old, new)))
