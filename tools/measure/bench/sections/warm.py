"""Warm edits on one server: every contestant makes the same edit in turn, each in its own copy."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean, median
from typing import NamedTuple

from measure.bench import gauges
from measure.bench.contestants import CHECK, EDIT, ELSEWHERE, Contestant, floor, hermes, playing, serena
from measure.bench.run import Run
from measure.bench.workload import HTTPX, ZOD, Corpus, Subject, check_out, prepare
from measure.samples import ms, rotated
from measure.scratch import scratch_fleet
from measure.tables import Row, at_most_times, figure, paired_ratio, table, targets


class Match(NamedTuple):
    corpus: Corpus
    rounds: int
    with_peers: bool


MATCHES = {
    "pyright": Match(HTTPX, rounds=8, with_peers=True),
    "ty": Match(HTTPX, rounds=15, with_peers=False),
    "typescript-language-server": Match(ZOD, rounds=5, with_peers=True),
    "tsc": Match(ZOD, rounds=10, with_peers=False),
}

# One contestant's seconds in each round, by file and transition.
Times = dict[tuple[Subject, str], list[float]]


def measure(server: str, run: Run) -> Iterator[str]:
    corpus, rounds, with_peers = MATCHES[server]
    rounds = run.size(rounds, quick=1)
    peers = [hermes(), serena(server)] if with_peers else []
    times = _play(run, server, corpus, [floor(server), CHECK, EDIT, ELSEWHERE, *peers], rounds)

    yield (
        f"Edits to a function's body in {corpus.copy.__name__}. Rounds: {rounds}, after one to warm up. "
        "A ratio pairs two contestants' mean times in one round."
    )
    yield table(
        ["file", "edit", *(each.name for each in times)],
        (
            [subject.label, transition, *(ms(median(own[subject, transition])) for own in times.values())]
            for subject, transition in times[CHECK]
        ),
    )
    mix = {contestant: _means(own, *corpus.subjects) for contestant, own in times.items()}
    rows = [
        at_most_times("`check` over the floor", mix[CHECK], mix[floor(server)], 1.05, plus_ms=3),
        figure("`edit` over the floor", paired_ratio(mix[EDIT], mix[floor(server)])),
        at_most_times("`elsewhere=True` over `False`", mix[ELSEWHERE], mix[EDIT], 1.25, plus_ms=5),
    ]
    for peer in peers:
        rows += _against(peer, corpus, times)
    yield targets(*rows)


def _play(
    run: Run, server: str, corpus: Corpus, contestants: list[Contestant], rounds: int
) -> dict[Contestant, Times]:
    times: dict[Contestant, Times] = {each: defaultdict(list) for each in contestants}
    with scratch_fleet() as box, contextlib.ExitStack() as stack:
        roots = {each: check_out(box, f"copy-{n}", corpus, server) for n, each in enumerate(contestants)}
        players = {each: stack.enter_context(playing(box, each.player, each.argument)) for each in roots}
        # Every copy yields the same scripts.
        scripts, *_ = [[prepare(root, subject) for subject in corpus.subjects] for root in roots.values()]

        # Which errors are old is for the server to say, since it may find some in the corpus itself.
        referee, old = floor(server), {}
        for script in scripts:
            old[script] = players[referee].edit(roots[referee], script.start).errors or []
            assert bool(old[script]) == script.subject.has_old_errors, (script.subject, old[script])

        for number, script in itertools.product(range(rounds + 1), scripts):
            for edit, contestant in itertools.product(script.round(), rotated(contestants, number)):
                gauges.await_quiet(box.processes())
                answer = players[contestant].edit(roots[contestant], edit)
                is_right = answer.has(edit.introduced + ([] if contestant.new_only else old[script]))
                run.judge(is_right, contestant.name if number else f"{contestant.name} (warming up)")
                if number:
                    times[contestant][script.subject, edit.transition].append(answer.seconds)
    return times


def _means(times: Times, *subjects: Subject) -> list[float]:
    """The mean time of an edit to these files, in each round."""
    chosen = [seconds for (subject, _), seconds in times.items() if subject in subjects]
    return [fmean(one_round) for one_round in zip(*chosen, strict=True)]


def _against(peer: Contestant, corpus: Corpus, times: dict[Contestant, Times]) -> Iterator[Row]:
    def pair(*subjects: Subject) -> tuple[list[float], list[float]]:
        return _means(times[EDIT], *subjects), _means(times[peer], *subjects)

    name, limit = f"`edit` over {peer.name}", 0.6 if peer == hermes() else 1
    yield at_most_times(f"{name}, the whole mix", *pair(*corpus.subjects), limit)
    for subject in corpus.subjects:
        if subject == ZOD.wholly_clean:
            yield at_most_times(f"{name}, {subject.label}", *pair(subject), 0.2)
        else:
            yield figure(f"{name}, {subject.label}", paired_ratio(*pair(subject)))
