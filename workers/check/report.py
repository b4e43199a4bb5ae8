"""What an edit introduced in its own files."""

import asyncio
from collections.abc import Iterable

from lspfleet.base.tolerance import tolerated
from lspfleet.findings import matching
from lspfleet.findings.answer import Answer
from lspfleet.findings.saved_answers import save_answer
from lspfleet.protocol.results import Blindness
from lspfleet.protocol.worker_messages import JobRequest
from lspfleet.workers.check.baseline import Baseline
from lspfleet.workers.check.blind_spots import BlindSpotFinder
from lspfleet.workers.check.comparison import BaselineComparison
from lspfleet.workers.check.diagnostics import without
from lspfleet.workers.check.novelty import NewDiagnostics
from lspfleet.workers.check.sweep import may_be_new
from lspfleet.workers.check.sweep_throttle import Hear
from lspfleet.workers.freshness.checker import Checker, Outcomes
from lspfleet.workers.sync.documents import Overlay

_FIRST_OVERRUN_SECONDS = 0.25


class EditReport:
    """Works out what an edit has broken in its own files.

    Whatever is finished at the deadline can be reported, and the next `make` goes on from there.
    """

    def __init__(
        self,
        checker: Checker,
        blind_spots: BlindSpotFinder,
        baseline: Baseline,
        job: JobRequest,
        paths: list[str],
    ) -> None:
        self.baseline = baseline
        self.paths = paths
        self.outcomes: Outcomes = {}
        # The files whose outcome holds only what is new.
        self.compared: set[str] = set()
        # By path, what the checker cannot see of the file, and why.
        self.blind: dict[str, tuple[Blindness, str]] = {}
        # By path, why the errors that its outcome leaves out may be new too.
        self.doubts: dict[str, str] = {}
        self.comparison = BaselineComparison(checker, baseline, job, self._hear_verdict)
        self._arrived: Outcomes = {}
        self._now: Outcomes = {}
        self._blind_spots = blind_spots
        self._checker = checker
        self._task: asyncio.Task[None] | None = None
        self._lapse: asyncio.TimerHandle | None = None
        # How long it goes on with no call attending, or keeps others waiting. It doubles at each cut.
        self._overrun_seconds = _FIRST_OVERRUN_SECONDS

    @property
    def is_done(self) -> bool:
        return bool(self._task and self._task.done() and not self._task.cancelled())

    async def make(self) -> None:
        """The work outlives a caller whose time is up, so that a job's next slice finds it further on."""
        if self._lapse:
            self._lapse.cancel()
        if self._task and self._checker.turns.is_wanted(self._overrun_seconds):
            self._cut_short()
        if self._task and self._task.cancelling():
            await asyncio.wait([self._task])
        if not self._task or self._task.cancelled():
            self._task = asyncio.create_task(self._work())
            self._task.add_done_callback(
                lambda task: None if task.cancelled() else tolerated(task.exception())
            )
        try:
            await asyncio.shield(self._task)
        finally:
            if not self._task.done():
                self._take_arrivals()
                self._lapse = asyncio.get_running_loop().call_later(self._overrun_seconds, self._cut_short)

    def abandon(self) -> None:
        if self._task:
            self._task.cancel()

    def _cut_short(self) -> None:
        if self._task and self._task.cancel():
            self._overrun_seconds *= 2

    async def _work(self) -> None:
        baseline = self.baseline
        skipped = baseline.deleted | baseline.inputs | self._now.keys()
        paths = [path for path in self.paths if path not in skipped]
        await self._blind_spots.prepare(paths)
        try:
            await self._checker.check(paths, self._arrived, reuse=True)
        finally:
            self._take_arrivals()
        await self.comparison.settle(self._ask)

    def _take_arrivals(self) -> None:
        """Compare the answers that have come so far."""
        for path in [path for path in self._arrived if path not in self._now]:
            outcome = self._now[path] = self._arrived[path]
            if isinstance(outcome, Answer) and path in self.baseline.edits:
                self.comparison.add(path, outcome)
            else:
                self._hear_verdict(path, None)

    @property
    def is_current(self) -> bool:
        """Whether the answers that it has still hold."""
        cache = self._checker.cache
        are_kept = all(cache.current(path) for path in self.answers)
        return are_kept and not self.baseline.is_overtaken

    @property
    def answers(self) -> dict[str, Answer]:
        """With the old findings too."""
        return {path: each for path, each in self._now.items() if isinstance(each, Answer)}

    @property
    def in_doubt(self) -> list[str]:
        """The edited files with findings that may be old."""
        return [
            path
            for path, outcome in self.outcomes.items()
            if path in self.baseline.edits
            and path not in self.compared
            and isinstance(outcome, Answer)
            and any(map(matching.matters, outcome.diagnostics))
        ]

    def saved_answers(self, folder: str) -> dict[str, str]:
        """Stores the answers in which it has found something new."""
        answers = ((path, self.outcomes[path], self._now[path]) for path in self.compared)
        return {
            path: save_answer(folder, whole)
            for path, new, whole in answers
            if isinstance(new, Answer) and isinstance(whole, Answer) and new.diagnostics
        }

    def _hear_verdict(self, path: str, verdict: NewDiagnostics | None) -> None:
        whole = self._now[path]
        new = whole._replace(diagnostics=verdict.new) if verdict and isinstance(whole, Answer) else None
        if verdict and verdict.doubt:
            self.doubts[path] = may_be_new(verdict.doubt)
        outcome = self.outcomes[path] = new or whole
        if isinstance(outcome, Answer) and isinstance(whole, Answer):
            if spot := self._blind_spots.blind_spot(path, whole, self.baseline.changed):
                self.blind[path] = ("environment", spot.reason)
                outcome = without(spot.excused, outcome)
            elif new and (reason := self._blind_spots.lacking(without(new.diagnostics, whole))):
                self.blind[path] = "import", reason
            self.outcomes[path] = outcome._replace(diagnostics=matching.fingerprinted(outcome))
        if new:
            self.compared.add(path)

    async def _ask(self, paths: Iterable[str], overlay: Overlay, hear: Hear) -> None:
        outcomes: Outcomes = {}
        try:
            async with self._checker.turn(alone=bool(overlay)):
                await self._checker.fill(
                    outcomes, paths, lambda path: self._checker.diagnose(path, overlay, briefly=True)
                )
        finally:
            for path, outcome in outcomes.items():
                hear(path, outcome)
