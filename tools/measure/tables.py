"""Markdown tables, and the verdict on a target."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

from measure.samples import Samples, differences, factor, ms, ratios, with_spread


class Row(NamedTuple):
    measure: str
    target: str
    measured: str
    verdict: str


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def targets(*rows: Row) -> str:
    return table(Row._fields, rows)


def target(measure: str, limit: str, measured: str, *, met: bool) -> Row:
    return Row(measure, limit, measured, "met" if met else "**missed**")


def figure(measure: str, measured: str) -> Row:
    """A row that has no target."""
    return Row(measure, "", measured, "")


def paired_ratio(ours: Samples, theirs: Samples) -> str:
    return f"{with_spread(ratios(ours, theirs), factor)}; {_medians(ours, theirs)}"


def at_most_times(measure: str, ours: Samples, theirs: Samples, times: float, plus_ms: float = 0) -> Row:
    """It is met if the median pair keeps to the limit."""
    limit = f"at most {times:g} x" + (f" + {plus_ms:g} ms" if plus_ms else "")
    excess = differences(ours, [times * each + plus_ms / 1000 for each in theirs])
    return target(measure, limit, paired_ratio(ours, theirs), met=median(excess) <= 0)


def at_most_more(measure: str, ours: Samples, theirs: Samples, more_ms: float) -> Row:
    added = differences(ours, theirs)
    measured = f"{with_spread(added, ms)}; {_medians(ours, theirs)}"
    return target(measure, f"at most {more_ms:g} ms more", measured, met=median(added) <= more_ms / 1000)


def _medians(ours: Samples, theirs: Samples) -> str:
    return f"{ms(median(ours))} against {ms(median(theirs))}"
