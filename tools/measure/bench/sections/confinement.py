"""What confinement adds to a spawn, and to a warm edit."""

import os
import time
from collections.abc import Iterator
from functools import partial

from lspfleet.confinement import credentials
from lspfleet.confinement.launcher import ConfinedLauncher
from lspfleet.confinement.policy import SandboxPolicy
from measure.bench.run import Run
from measure.bench.sections.checkers import editor, warm
from measure.bench.workload import HTTPX, check_out, prepare
from measure.samples import interleaved
from measure.scratch import scratch_fleet
from measure.tables import at_most_more, at_most_times, targets


def measure(run: Run) -> Iterator[str]:
    spawns, rounds = run.size(300, quick=10), run.size(200, quick=3)
    yield f"{spawns} starts of `true`, and {rounds} edits to a function's body in httpx, each way in turns."
    policy = SandboxPolicy(credential_variables=credentials.variables_in(os.environ))
    confined, free = interleaved(spawns, partial(_spawn, policy), partial(_spawn, None))
    rows = [at_most_more("a spawn, over unconfined", confined, free, 10)]
    for server in ("ty", "pyright"):
        with scratch_fleet() as box:
            roots = [check_out(box, name, HTTPX, server) for name in ("confined", "free")]
            box.configure(projects={str(roots[1]): {"confine": False}})
            editors = (editor(run, box, root, prepare(root, HTTPX.wholly_clean)) for root in roots)
            rows.append(
                at_most_times(f"an edit with {server}, over unconfined", *warm(rounds, *editors), 1.03)
            )
    yield targets(*rows)


def _spawn(policy: SandboxPolicy | None) -> float:
    began = time.perf_counter()
    ConfinedLauncher(policy).start(["/bin/true"]).wait()
    return time.perf_counter() - began
