"""The disk barrier in a large tree in which nothing changes."""

from collections.abc import Iterator
from functools import partial
from statistics import median

import psutil

from measure.bench import gauges
from measure.bench.run import Run
from measure.samples import differences, interleaved, ms, with_spread
from measure.scratch import INSTANT, faulty_file, scratch_fleet
from measure.tables import figure, target, targets
from support.sandbox import Sandbox, write

_FILES_IN_A_FOLDER = 20


def measure(run: Run) -> Iterator[str]:
    count = run.size(100_000, quick=5000)
    with scratch_fleet() as box:
        files = [faulty_file(box, "large"), faulty_file(box, "tiny")]
        for number in range(count):
            write(
                box.folder / f"large/{number // 1000}/{number // _FILES_IN_A_FOLDER}/{number}.{INSTANT}", ""
            )
        checks = [partial(run.check, box.chat(file.parent.name), file) for file in files]
        first, _ = (check() for check in checks)
        before, in_tiny = _descriptors(box, "large"), _descriptors(box, "tiny")
        large, tiny = interleaved(run.size(1000, quick=100), *checks)
        after = _descriptors(box, "large")

    yield f"Checks on an instant mock in a tree of {count:,} files. Each includes a barrier."
    yield targets(
        target("a whole check", "under 5 ms", with_spread(large, ms), met=median(large) < 0.005),
        figure("more than in a tree of one file", with_spread(differences(large, tiny), ms)),
        figure("the first check, with the start and the first scan", ms(first)),
        target(
            "the worker's descriptors",
            "flat",
            f"{before} at first, {after} at the end, {in_tiny} in a tree of one file",
            met=max(before, after) <= in_tiny,
        ),
    )


def _descriptors(box: Sandbox, root: str) -> int:
    [server] = [each for each in box.servers() if each["root"] == str(box.folder / root)]
    return gauges.descriptors([psutil.Process(server["worker_pid"])])
