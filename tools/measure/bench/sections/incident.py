"""Many agents at once, on httpx with pyright: what the cap saves, and what it costs."""

import concurrent.futures
import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from measure.bench import gauges
from measure.bench.contestants import EDIT, Contestant, Player, hermes, playing
from measure.bench.run import Run
from measure.bench.workload import HTTPX, Script, Subject, check_out, prepare
from measure.scratch import scratch_fleet
from measure.tables import table
from support.environments import worktree
from support.runs import committed
from support.sandbox import Sandbox, running

_CAPPED: dict[str, object] = {"max_servers": 3}
_AS_SET_UP: dict[str, object] = {"max_servers": "memory", "share_worktrees": True, "idle_ttl_minutes": 10}
# With its default of 5 s it gives up on servers that start on a busy host, and then answers nothing.
_HERMES = hermes(wait_seconds=60)
_MODULES = ("_client", "_models", "_urls", "_auth", "_config", "_content", "_multipart", "_utils")
_SAMPLE_SECONDS = 0.25

# The files that one agent works on, each with its root.
Assignment = list[tuple[Path, Script]]


def measure(run: Run) -> Iterator[str]:
    passes, worktrees, many = run.size(2, quick=1), run.size(13, quick=5), run.size(30, quick=6)
    spread = f"4 agents on {worktrees} worktrees", partial(_spread_out, agents=4, worktrees=worktrees), passes
    wide = f"4 agents on {many} worktrees", partial(_spread_out, agents=4, worktrees=many), 1
    crowded = f"{len(_MODULES)} agents on one", _crowded, passes
    plays = [
        (spread, EDIT, _CAPPED),
        (spread, EDIT, _AS_SET_UP),
        (spread, _HERMES, {}),
        (wide, EDIT, _AS_SET_UP | {"memory_budget_mib": 2048}),
        (crowded, EDIT, _CAPPED),
        (crowded, _HERMES, {}),
    ]
    yield (
        f"Each agent goes through its files (passes: {passes}, and 1 for {many} worktrees), and breaks, "
        "fixes and touches each, with no pause. Memory is the PSS of everything, the agents included. "
        "The budget counts the resident memory of the servers alone. All are peaks."
    )
    yield table(
        ["scene", "contestant", "settings", "servers", "memory", "resident", "total time", "cold starts"],
        (
            [scene, contestant.name, str(settings or ""), *_play(run, contestant, assign, times, settings)]
            for (scene, assign, times), contestant, settings in plays
        ),
    )


def _spread_out(box: Sandbox, agents: int, worktrees: int) -> list[Assignment]:
    main = committed(check_out(box, "worktree-0", HTTPX, "pyright"))
    roots = [main, *(worktree(main, f"../worktree-{number}") for number in range(1, worktrees))]
    files = [(root, prepare(root, HTTPX.with_old_errors)) for root in roots]
    return [files[agent::agents] for agent in range(agents)]


def _crowded(box: Sandbox) -> list[Assignment]:
    root = check_out(box, "worktree", HTTPX, "pyright")
    return [[(root, prepare(root, Subject(f"httpx/{module}.py")))] for module in _MODULES]


def _work(player: Player, assignment: Assignment) -> list[bool]:
    """Whether each answer was right."""
    edits = [(root, edit) for root, script in assignment for edit in script.round()]
    return [player.edit(root, edit).has(edit.introduced) for root, edit in edits]


def _play(
    run: Run,
    contestant: Contestant,
    assign: Callable[[Sandbox], list[Assignment]],
    passes: int,
    settings: dict[str, object],
) -> list[str]:
    with scratch_fleet() as box, contextlib.ExitStack() as stack:
        box.configure(**settings)
        assignments = [each * passes for each in assign(box)]
        # It is left last, so that on an interrupt the players' end sets its threads free.
        pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor(len(assignments)))
        players = [
            stack.enter_context(playing(box, contestant.player, contestant.argument)) for _ in assignments
        ]

        began = time.perf_counter()
        agents = [pool.submit(_work, *each) for each in zip(players, assignments, strict=True)]
        servers, memory, resident, seen = 0, 0.0, 0.0, set()
        while concurrent.futures.wait(agents, _SAMPLE_SECONDS).not_done:
            everything = box.processes()
            live = running("pyright-langserver", everything)
            servers, memory = max(servers, len(live)), max(memory, gauges.pss_mib(everything))
            resident = max(resident, gauges.resident_mib(live))
            seen.update(live)
        seconds = time.perf_counter() - began

        for agent in agents:
            for is_right in agent.result():
                run.judge(is_right, contestant.name)
        starts = len(box.events("spawned") if contestant == EDIT else seen)
    return [str(servers), f"{memory:,.0f} MiB", f"{resident:,.0f} MiB", f"{seconds:.1f} s", str(starts)]
