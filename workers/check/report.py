"""What an edit introduced in its own files."""

from collections.abc import Iterable
from typing import Literal

from lspfleet.protocol.results import Blindness
from lspfleet.workers.check import matching
from lspfleet.workers.check.baseline import Baseline
from lspfleet.workers.check.blind_spots import BlindSpotFinder
from lspfleet.workers.check.comparison import Comparison
from lspfleet.workers.check.diagnostics import without
from lspfleet.workers.check.error_tracker import save_answer
from lspfleet.workers.check.sweep import Sweep
from lspfleet.workers.check.sweep_throttle import Hear
from lspfleet.workers.freshness.checker import Checker, Outcomes
from lspfleet.workers.sync.answer_cache import Answer
from lspfleet.workers.sync.documents import Overlay


class EditReport:
    """Works out what an edit has broken in its own files.

    Filled in step by step, so that whatever is finished at the deadline can be reported.
    """

    def __init__(
        self, checker: Checker, blind_spots: BlindSpotFinder, baseline: Baseline, paths: list[str]
    ) -> None:
        self.outcomes: Outcomes = {}
        # The files whose outcome holds only what is new.
        self.compared: set[str] = set()
        # By path, what the checker cannot see of the file, and why.
        self.blind: dict[str, tuple[Blindness, str]] = {}
        self._now: Outcomes = {}
        self._blind_spots = blind_spots
        self._comparison = Comparison(checker, baseline, self._hear_verdict)
        self._checker = checker
        self._baseline = baseline
        self._paths = paths

    async def make(self) -> None:
        baseline = self._baseline
        comparison = self._comparison
        paths = [path for path in self._paths if path not in baseline.deleted and path not in baseline.inputs]
        await self._blind_spots.prepare(paths)
        try:
            await self._checker.check(paths, self._now, reuse=True)
        finally:
            for path, outcome in self._now.items():
                # With the old text under a new input, faults that the input brings would pass for old.
                if isinstance(outcome, Answer) and path in baseline.edits and not baseline.is_blind:
                    comparison.add(path, outcome)
                else:
                    self._hear_verdict(path, None)
        await comparison.settle(self._ask)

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
            if path in self._baseline.edits
            and path not in self.compared
            and isinstance(outcome, Answer)
            and any(map(matching.matters, outcome.diagnostics))
        ]

    def wanted_mirror(self, sweep: Sweep) -> Literal["wanted", "for_veil"] | None:
        if self._comparison.wants_earlier_mirror or sweep.wants_earlier_mirror:
            return "for_veil"
        return "wanted" if sweep.wants_mirror or (self._baseline.is_for_a_mirror and self.in_doubt) else None

    def saved_answers(self, folder: str) -> dict[str, str]:
        """Stores the answers in which it has found something new."""
        answers = ((path, self.outcomes[path], self._now[path]) for path in self.compared)
        return {
            path: save_answer(folder, whole)
            for path, new, whole in answers
            if isinstance(new, Answer) and isinstance(whole, Answer) and new.diagnostics
        }

    def _hear_verdict(self, path: str, new: Answer | None) -> None:
        whole = self._now[path]
        outcome = self.outcomes[path] = new or whole
        if isinstance(outcome, Answer) and isinstance(whole, Answer):
            if spot := self._blind_spots.blind_spot(path, whole, self._baseline.changed):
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
