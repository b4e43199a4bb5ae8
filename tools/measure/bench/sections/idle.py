"""What a fleet costs while nobody asks it anything."""

import time
from collections.abc import Iterator

from measure.bench import gauges
from measure.bench.run import Run
from measure.scratch import faulty_file, scratch_fleet
from measure.tables import target, targets

_SERVERS = 4


def measure(run: Run) -> Iterator[str]:
    seconds = run.size(30, quick=6)
    with scratch_fleet(max_servers=_SERVERS) as box:
        for number in range(_SERVERS):
            run.check(box.chat(f"chat-{number}"), faulty_file(box, f"root-{number}"))
        ours = gauges.own_processes()
        before = gauges.cpu_seconds(ours)
        time.sleep(seconds)
        share = (gauges.cpu_seconds(ours) - before) / seconds
    yield f"The CPU time of the fleet's own processes over {seconds} s, with {_SERVERS} servers held."
    yield targets(target("share of a core", "under 0.5%", f"{share:.2%}", met=share < 0.005))
