"""Runs the chosen sections, and prints their tables. Only a wrong answer of ours makes it fail."""

import argparse
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil

from lspfleet.version import VERSION
from measure.bench.run import Run
from measure.bench.sections import (
    barrier,
    changes,
    checkers,
    cold,
    confinement,
    cost,
    hook,
    idle,
    incident,
    mcp,
    memory,
    project_checks,
    roundtrip,
    run_scaling,
    scaling,
    stdio,
    step,
    sweeps,
    throughput,
    warm,
)

SECTIONS: dict[str, Callable[[Run], Iterator[str]]] = {
    **{server: partial(warm.measure, server) for server in warm.MATCHES},
    **{f"sweep-{server}": partial(sweeps.measure, server) for server in sweeps.MATCHES},
    **{f"cost-{server}": partial(cost.measure, server) for server in cost.MATCHES},
    "checkers": checkers.measure,
    "confinement": confinement.measure,
    "cold": cold.measure,
    "incident": incident.measure,
    "roundtrip": roundtrip.measure,
    "throughput": throughput.measure,
    "memory": memory.measure,
    "idle": idle.measure,
    "scaling": scaling.measure,
    "run-scaling": run_scaling.measure,
    "checks": project_checks.measure,
    "changes": changes.measure,
    "barrier": barrier.measure,
    "hook": hook.measure,
    "step": step.measure,
    "stdio": stdio.measure,
    "mcp": mcp.measure,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (all)")
    parser.add_argument("--quick", action="store_true", help="very few rounds, to see that it works")
    parser.add_argument("--seed", type=int, default=1, help="for the edits of a cost section")
    parser.add_argument(
        "--project", type=Path, help="the absolute path of a clean checkout for a cost section"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}. Choose from {', '.join(SECTIONS)}")
    return arguments


def say(paragraph: str) -> None:
    print(paragraph, end="\n\n", flush=True)


def main() -> int:
    arguments = parse_arguments()
    say(
        f"lspfleet {VERSION} on {platform.machine()}, Python {platform.python_version()}, "
        f"{len(os.sched_getaffinity(0))} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"load {os.getloadavg()[0]:.1f} at the start. "
        "A figure is a median, with the 10th to the 90th percentile in brackets."
    )
    if arguments.quick:
        say("**A quick run: it has too few rounds for its verdicts to count.**")
    wrong = 0
    for name in arguments.sections or SECTIONS:
        say(f"## {name}")
        run = Run(quick=arguments.quick, seed=arguments.seed, project=arguments.project)
        began = time.monotonic()
        for paragraph in SECTIONS[name](run):
            say(paragraph)
        say(run.answers_table())
        say(f"This section took {time.monotonic() - began:.0f} s.")
        wrong += run.our_wrong_answers
    say(f"Wrong answers of lspfleet: {wrong}.")
    return 1 if wrong else 0


sys.exit(main())
