"""Mixed runs: what the end of each reports, against what the checker's command line says was left broken."""

import collections
import sys

from measure.scratch import scratch_fleet
from support.mixed_run import DIALECTS, MixedRun

SERVERS = list(DIALECTS)


def column(server: str, count: int, seed: int) -> dict[str, str]:
    totals = collections.Counter[str]()
    faults = 0
    with scratch_fleet() as box:
        for number in range(seed * 1000, seed * 1000 + count):
            with box.new_case():
                run = MixedRun(box, server, number)
                endings = run.play()
                copies = sum(each["root"].startswith(f"{box.home}/copies") for each in box.events("spawned"))
            totals["runs"] += 1
            totals["kills"] += sum(line.startswith("kill") for line in run.log)
            totals["other mishaps"] += sum(line.endswith(("dropped", "lost", "stalls")) for line in run.log)
            totals["copies for a server"] += copies
            for ending in endings.values():
                totals.update({name.replace("_", " "): len(each) for name, each in ending._asdict().items()})
                faults += len(ending.faults)
            if any(each.faults for each in endings.values()):
                print(f"run {number} with {server}: {endings}", *run.log, sep="\n  ", file=sys.stderr)
    return {name: str(each) for name, each in totals.items()} | {"targets": "**missed**" if faults else "met"}
