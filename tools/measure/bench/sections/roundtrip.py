"""What the fleet itself adds to a request."""

from collections.abc import Iterator
from statistics import median

from measure.bench.run import Run
from measure.samples import ms, percentile
from measure.scratch import faulty_file, scratch_fleet
from measure.tables import target, targets


def measure(run: Run) -> Iterator[str]:
    with scratch_fleet() as box:
        chat, file = box.chat(), faulty_file(box, "root")
        run.check(chat, file)
        times = [run.check(chat, file) for _ in range(run.size(5000, quick=200))]
    middle, tail = median(times), percentile(times, 99)
    yield f"{len(times):,} checks, one after another, through the fleet to an instant mock."
    yield targets(
        target("median", "at most 2 ms", ms(middle), met=middle <= 0.002),
        target("99th percentile", "at most 10 ms", ms(tail), met=tail <= 0.010),
    )
