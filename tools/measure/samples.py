"""Taking samples, and summing them up."""

import math
import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import TypeVar

T = TypeVar("T")
Samples = Sequence[float]


def timed(call: Callable[..., T], *arguments: object, **options: object) -> tuple[float, T]:
    began = time.perf_counter()
    result = call(*arguments, **options)
    return time.perf_counter() - began, result


def rotated(items: Sequence[T], turn: int) -> list[T]:
    """So that nobody always goes first."""
    cut = turn % len(items)
    return [*items[cut:], *items[:cut]]


def interleaved(rounds: int, *takers: Callable[[], float]) -> list[list[float]]:
    """The samples of each taker, taken in turns, so that a slow spell of the host hits all alike."""
    samples: list[list[float]] = [[] for _ in takers]
    for turn in range(rounds):
        for index in rotated(range(len(takers)), turn):
            samples[index].append(takers[index]())
    return samples


def percentile(samples: Samples, percent: float) -> float:
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def ratios(ours: Samples, theirs: Samples) -> list[float]:
    return [one / other for one, other in zip(ours, theirs, strict=True)]


def differences(ours: Samples, theirs: Samples) -> list[float]:
    return [one - other for one, other in zip(ours, theirs, strict=True)]


def ms(seconds: float) -> str:
    value = 1000 * seconds
    return f"{value:,.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f} ms"


def factor(ratio: float) -> str:
    return f"{ratio:.{3 if ratio < 0.1 else 2}f} x"


def with_spread(samples: Samples, show: Callable[[float], str]) -> str:
    return f"{show(median(samples))} ({show(percentile(samples, 10))} to {show(percentile(samples, 90))})"
