"""What ten times the files, conversations or diagnostics cost."""

from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import lspfleet
from measure.bench import gauges
from measure.bench.run import Run
from measure.samples import rotated, timed
from measure.scratch import INSTANT, PLANTED, faulty_file, scratch_fleet
from measure.tables import Row, at_most_times, target, targets
from support.sandbox import messages, write

_TIMES = 10
# Less than this is the allocator's noise.
_LEAST_GROWTH_MIB = 1

# Given a fleet, a faulty file and a size, it does that much work and returns the seconds that it took.
Load = Callable[[Run, lspfleet.Fleet, Path, int], float]


class Cost(NamedTuple):
    seconds: float
    mib: float


def measure(run: Run) -> Iterator[str]:
    yield (
        "Each load runs in a new fleet, on a warm instant mock. Memory is the rise of the fleet's own peak, "
        f"and counts as at least {_LEAST_GROWTH_MIB} MiB. Work that is exactly linear lands on the limit."
    )
    yield targets(
        *_compare(run, "files in one check", _files, run.size(1000, quick=100)),
        *_compare(run, "conversations on one server", _conversations, run.size(300, quick=30)),
        *_compare(run, "diagnostics in an edited file", _diagnostics, run.size(2000, quick=200)),
    )


def _files(run: Run, fleet: lspfleet.Fleet, file: Path, count: int) -> float:
    folder = file.parent / "many"
    for number in range(count):
        write(folder / str(number // 100) / f"{number}.{INSTANT}", file.read_text())
    seconds, report = timed(fleet.conversation("files").check, folder, timeout=600)
    run.judge(messages(report) == [PLANTED] * count)
    return seconds


def _conversations(run: Run, fleet: lspfleet.Fleet, file: Path, count: int) -> float:
    def claim_and_check() -> None:
        for number in range(count):
            run.check(fleet.conversation(f"chat-{number}"), file)

    return timed(claim_and_check)[0]


def _diagnostics(run: Run, fleet: lspfleet.Fleet, file: Path, count: int) -> float:
    chat, old = fleet.conversation("diagnostics"), "".join(f"ERROR old {n}\n" for n in range(count))
    chat.before_edit(write(file, old))
    seconds, report = timed(chat.after_edit, write(file, f"ERROR new\n{old}"), timeout=600)
    run.judge(messages(report) == ["new"])
    return seconds


def _cost(run: Run, load: Load, size: int) -> Cost:
    with scratch_fleet() as box:
        fleet, file = box.connect(), faulty_file(box, "root")
        run.check(fleet.conversation("first"), file)
        before = gauges.peak_resident_mib(gauges.own_processes())
        seconds = load(run, fleet, file, size)
        growth = gauges.peak_resident_mib(gauges.own_processes()) - before
    return Cost(seconds, max(growth, _LEAST_GROWTH_MIB))


def _compare(run: Run, noun: str, load: Load, size: int) -> Iterator[Row]:
    costs: dict[int, list[Cost]] = {size: [], _TIMES * size: []}
    for turn in range(run.size(3, quick=1)):
        for each in rotated(list(costs), turn):
            costs[each].append(_cost(run, load, each))
    (few_seconds, few_mib), (many_seconds, many_mib) = (zip(*each, strict=True) for each in costs.values())

    name = f"{_TIMES * size:,} {noun}, over {size:,}"
    yield at_most_times(f"{name}: time", many_seconds, few_seconds, _TIMES)
    few, many = median(few_mib), median(many_mib)
    measured = f"{many / few:.2f} x; {many:.1f} MiB against {few:.1f} MiB"
    yield target(f"{name}: memory", f"at most {_TIMES} x", measured, met=many <= _TIMES * few)
