"""Many runners at once on a few instant mocks."""

import contextlib
import time
from collections.abc import Iterator
from statistics import fmean

from measure.bench.contestants import playing
from measure.bench.run import Run
from measure.samples import ms
from measure.scratch import PLANTED, faulty_file, scratch_fleet
from measure.tables import figure, target, targets

_RUNNERS, _SERVERS = 64, 4


def measure(run: Run) -> Iterator[str]:
    seconds = run.size(10, quick=2)
    with scratch_fleet(max_servers=_SERVERS) as box, contextlib.ExitStack() as stack:
        files = [faulty_file(box, f"root-{number}") for number in range(_SERVERS)]
        runners = [
            stack.enter_context(playing(box, "hammer", str(files[number % _SERVERS]), str(seconds)))
            for number in range(_RUNNERS)
        ]
        began = time.perf_counter()
        for runner in runners:
            runner.send("go")
        answers = [runner.receive() for runner in runners]
        elapsed = time.perf_counter() - began

    everyone = [answer for own in answers for answer in own]
    for _, found in everyone:
        run.judge(found == [PLANTED])
    rate, share = len(everyone) / elapsed, min(map(len, answers)) / fmean(map(len, answers))
    yield f"{_RUNNERS} processes check without a pause for {seconds} s, on {_SERVERS} instant mocks."
    yield targets(
        target("checks a second", "at least 1,000", f"{rate:,.0f}", met=rate >= 1000),
        target(
            "the least served runner", "not starved: half the mean", f"{share:.0%} of it", met=share >= 0.5
        ),
        figure("the longest check", ms(max(wait for wait, _ in everyone))),
    )
