"""Getting a file's findings in each earlier state, by whichever way is open, and so the verdict on it.

Some errors come and go with the order in which a checker meets the files. So one that the step does not
plainly explain is new only if it goes when the server is shown the old text, and comes back with the new.
"""

import collections
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial

from lspfleet.base.tolerance import tolerated
from lspfleet.errors import Unavailable
from lspfleet.findings import matching
from lspfleet.findings.answer import Answer
from lspfleet.protocol.results import Diagnostic
from lspfleet.protocol.worker_messages import CopyWanted, JobRequest
from lspfleet.workers.check import novelty
from lspfleet.workers.check.baseline import Baseline
from lspfleet.workers.check.novelty import BaselineSource, EarlierAnswer, NewDiagnostics
from lspfleet.workers.check.sweep_throttle import Hear
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.sync.documents import Overlay

# Asks the server anew about these files, with this overlay.
Ask = Callable[[Iterable[str], Overlay, Hear], Awaitable[None]]


@dataclass
class _OpenComparison:
    """One file on its way to a verdict."""

    path: str
    now: Answer
    # By the states so far.
    verdict: NewDiagnostics
    # The index of the state that it is being compared with, and its file in that state.
    state: int = 0
    origin: str = ""
    # What is new by a stored answer, where the server is asked as well.
    suspects: list[Diagnostic] | None = None
    # What is new by the old text, until it has come back with the new.
    unconfirmed: NewDiagnostics | None = None


class BaselineComparison:
    """Decides for each file which of its diagnostics are new. What is cut short goes on later."""

    def __init__(
        self,
        checker: Checker,
        baseline: Baseline,
        job: JobRequest,
        on_verdict: Callable[[str, NewDiagnostics | None], None],
    ) -> None:
        """`on_verdict` gets None if there is no telling."""
        self._checker = checker
        self._job = job
        self._baselines = {0: baseline}
        self._on_verdict = on_verdict
        # By path, the files that wait for the server.
        self._open: dict[str, _OpenComparison] = {}
        # By the index of a state, the files that only a copy can answer for.
        self._for_copy = collections.defaultdict[int, set[str]](set)

    @property
    def is_open(self) -> bool:
        return bool(self._open)

    @property
    def copy_wanted(self) -> CopyWanted | None:
        for state, paths in sorted(self._for_copy.items()):
            return {"state": state, "paths": sorted({*paths, *self._baselines[state].asked_in_copy})}
        return None

    def add(self, path: str, now: Answer) -> None:
        """The verdict comes at once, unless the server must be asked again."""
        self._compare(_OpenComparison(path, now, NewDiagnostics(now.diagnostics)))

    def _baseline(self, case: _OpenComparison) -> Baseline:
        if case.state not in self._baselines:
            self._baselines[case.state] = Baseline(self._checker, self._job["states"][case.state], self._job)
        return self._baselines[case.state]

    def _compare(self, case: _OpenComparison) -> None:
        baseline = self._baseline(case)
        path = case.path
        if not case.now.diagnostics or (origin := baseline.origin(path)) is None:
            return self._conclude(case, NewDiagnostics(case.now.diagnostics))
        case.origin = origin
        try:
            if earlier := baseline.from_copy(path, origin):
                return self._conclude(case, self._judge(case, earlier))
        except Unavailable:
            tolerated()
            return self._conclude(case, None)
        cached = baseline.from_cache(origin) if self._is_current(case) else None
        situation = baseline.situation(path, case.now, is_cached=bool(cached))
        way = novelty.way_to_ask(situation)
        if way is BaselineSource.STORED and cached:
            verdict = self._judge(case, baseline.cached(path, cached))
            # A stored answer is truer than old text, which cannot make a file absent.
            if baseline.has_absent_files or not situation.sees_shown_text or self._is_plain(case, verdict):
                return self._conclude(case, verdict)
            case.suspects = verdict.new
        elif way is BaselineSource.ASK_A_COPY:
            self._for_copy[case.state].add(origin)
            return self._on_verdict(path, None)
        elif way is BaselineSource.NONE:
            return self._conclude(case, None)
        if not baseline.overlay:
            return self._conclude(case, self._judge(case, baseline.shown(path, case.now, case.now)))
        self._open[path] = case
        return None

    async def settle(self, ask: Ask) -> None:
        while self._open:
            first = next((e for e in self._open.values() if not e.unconfirmed), None)
            if first is None:
                await ask(list(self._open), {}, self._hear_again)
                continue
            by_origin = collections.defaultdict(list)
            for case in self._open.values():
                if case.state == first.state and not case.unconfirmed:
                    by_origin[case.origin].append(case)
            await ask(by_origin, self._baseline(first).overlay, partial(self._hear_old, by_origin))

    def _hear_old(
        self, by_origin: dict[str, list[_OpenComparison]], origin: str, old: Answer | Unavailable
    ) -> None:
        for case in by_origin[origin]:
            now = case.now
            if isinstance(old, Unavailable) or (old.doubt and old.diagnostics and not now.doubt):
                self._conclude(case, None)
                continue
            baseline = self._baseline(case)
            verdict = self._judge(case, baseline.shown(case.path, now, old))
            if case.suspects is not None:
                verdict = verdict._replace(new=novelty.among(verdict.new, case.suspects))
            if self._may_be_unseen(case, verdict):
                self._conclude(case, None)
            # If the disk has changed meanwhile, the difference may be somebody else's doing.
            elif not verdict.new or now.doubt or (self._is_current(case) and self._is_plain(case, verdict)):
                self._conclude(case, verdict)
            else:
                case.unconfirmed = verdict

    def _hear_again(self, path: str, again: Answer | Unavailable) -> None:
        case = self._open[path]
        assert case.unconfirmed
        gone = set(map(id, self._judge(case, EarlierAnswer(again)).new if isinstance(again, Answer) else []))
        lasting = [each for each in case.unconfirmed.new if id(each) not in gone]
        self._conclude(case, case.unconfirmed._replace(new=lasting))

    def _conclude(self, case: _OpenComparison, verdict: NewDiagnostics | None) -> None:
        """With one state. An error that is new against it may have been only hidden there."""
        self._open.pop(case.path, None)
        if case.state:
            is_real = not self._baseline(case).has_later_text(case.path)
            verdict = (
                novelty.against_both(case.verdict, verdict, is_real=is_real) if verdict else case.verdict
            )
        has_further = case.state + 1 < len(self._job["states"])
        if verdict and has_further and any(map(matching.matters, verdict.new)):
            self._compare(_OpenComparison(case.path, case.now, verdict, case.state + 1))
        else:
            self._on_verdict(case.path, verdict)

    def _judge(self, case: _OpenComparison, earlier: EarlierAnswer) -> NewDiagnostics:
        verdict = novelty.judge(case.now, earlier, {})
        # Finding the renames takes a pass over the edited texts.
        if verdict.new and earlier.answer.diagnostics and (renamed := self._baseline(case).renamed):
            return novelty.judge(case.now, earlier, renamed)
        return verdict

    def _may_be_unseen(self, case: _OpenComparison, verdict: NewDiagnostics) -> bool:
        """A server that reads imports from the disk finds the new errors under the old text too."""
        has_errors = any(map(matching.matters, case.now.diagnostics))
        has_only_old = has_errors and not any(map(matching.matters, verdict.new))
        return has_only_old and self._checker.strategy.may_miss_overlay(
            case.path, self._baseline(case).overlay
        )

    def _is_current(self, case: _OpenComparison) -> bool:
        return self._checker.cache.current(case.path) == case.now

    def _is_plain(self, case: _OpenComparison, verdict: NewDiagnostics) -> bool:
        errors = list(filter(matching.matters, verdict.new))
        order = self._baseline(case).order
        return not errors or order.explain(case.path, case.now._replace(diagnostics=errors))
