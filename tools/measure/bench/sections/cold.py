"""From nothing to the first diagnostics, against a bare client that starts the same server."""

from collections.abc import Iterator
from functools import partial

from measure.bench import gauges
from measure.bench.contestants import CHECK, Answer, Contestant, floor, playing
from measure.bench.run import Run
from measure.bench.workload import HTTPX, Edit, check_out, prepare
from measure.samples import interleaved
from measure.scratch import faulty_file, scratch_fleet
from measure.tables import Row, at_most_more, targets

_ROUNDS = {"ty": 11, "pyright": 5}


def measure(run: Run) -> Iterator[str]:
    yield "The first check of `_client.py` in a new copy of httpx, in a new fleet each time."
    yield targets(*(row for server in _ROUNDS for row in _compare(run, server)))


def _compare(run: Run, server: str) -> Iterator[Row]:
    # This start also brings the server's files into the page cache.
    edit, reference = _first_answer(run, server, floor(server))
    expected = reference.errors or []
    assert set(edit.introduced) < set(expected), expected

    def start(contestant: Contestant, *, running: bool = False) -> float:
        _, answer = _first_answer(run, server, contestant, running=running)
        run.judge(answer.has(expected), contestant.name)
        return answer.seconds

    bare, joined, alone = interleaved(
        run.size(_ROUNDS[server], quick=1),
        partial(start, floor(server)),
        partial(start, CHECK, running=True),
        partial(start, CHECK),
    )
    yield at_most_more(f"{server}, with a coordinator running, over the floor", joined, bare, 50)
    yield at_most_more(f"{server}, with no coordinator, over the floor", alone, bare, 600)


def _first_answer(
    run: Run, server: str, contestant: Contestant, *, running: bool = False
) -> tuple[Edit, Answer]:
    with scratch_fleet() as box:
        root = check_out(box, "httpx", HTTPX, server)
        breaking, *_ = prepare(root, HTTPX.with_old_errors).round()
        if running:
            run.check(box.chat(), faulty_file(box, "other"))
        with playing(box, contestant.player, contestant.argument) as player:
            gauges.await_quiet(box.processes())
            return breaking, player.edit(root, breaking)
