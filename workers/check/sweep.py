"""The proof that nothing else broke: every file that an edit can affect is compared with its baseline."""

import asyncio
import collections
import logging
import math
import os
import re
import time
from collections.abc import AsyncIterator, Collection, Mapping

from lspfleet.base.tolerance import tolerated
from lspfleet.errors import Unavailable
from lspfleet.files.paths import text_or_empty
from lspfleet.files.stamps import changed_at
from lspfleet.findings import matching
from lspfleet.findings.answer import Answer
from lspfleet.protocol.results import Diagnostic
from lspfleet.protocol.worker_messages import JobRequest
from lspfleet.workers.check.baseline import Baseline
from lspfleet.workers.check.blind_spots import BlindSpotFinder
from lspfleet.workers.check.comparison import BaselineComparison
from lspfleet.workers.check.coverage import NOTHING, Coverage
from lspfleet.workers.check.diagnostics import without
from lspfleet.workers.check.novelty import MOST_SHOWN, NewDiagnostics
from lspfleet.workers.check.private_edits import is_private
from lspfleet.workers.check.reach import AffectedFiles, ReachAnalysis, SourceChanges, UnboundedReach
from lspfleet.workers.check.sweep_order import OldAndNewText
from lspfleet.workers.check.sweep_throttle import SweepThrottle
from lspfleet.workers.freshness.checker import LIMIT

log = logging.getLogger(__name__)

# A thread that parses would compete with the loop, which has yet to put the server to work.
_HEAD_START_SECONDS = 0.001
# After a doubtful error it looks on for so long before it asks about the old text. Then for twice as long.
_FIRST_ROUND_SECONDS = 1.0
_SECONDS_TO_ESTIMATE = 2.0
_BODY = re.compile(r"\)[\w\s]*+\{")
_HOW = " with `lspfleet check`"
_SEE = "Run `lspfleet check` on it"


def may_be_new(cause: str) -> str:
    return f"it has errors that may be new, since {cause}. {_SEE}"


class Sweep:
    """Compares files with their baseline. What it has judged stays valid if it is cancelled."""

    def __init__(
        self,
        coverage: Coverage,
        blind_spots: BlindSpotFinder,
        reach: ReachAnalysis,
        throttle: SweepThrottle,
        baseline: Baseline,
        spared: set[str],
        job: JobRequest,
    ) -> None:
        """Somebody else compares the `spared` files with the same baseline."""
        self.baseline = baseline
        self.spared = spared
        self.is_private = False
        # Once it is set, no further file is judged.
        self.is_left_to_a_check = False
        # By path: the new errors, or the reason why there is no telling.
        self.verdicts: dict[str, list[Diagnostic] | str] = {path: [] for path in spared}
        # By path, the whole answer for each file that has errors, old or new.
        self.faulty: dict[str, Answer] = {}
        # By path, why the checker cannot see what the edit did there.
        self.blind_spots: dict[str, str] = {}
        # By path, why the errors that its verdict leaves out may be new too.
        self.doubts: dict[str, str] = {}
        self.files: list[str] = []
        # When it began with its present list of files, and how many of those were waiting then.
        self._began: tuple[float, int] | None = None
        self.has_judged_likely_files = False
        self._coverage = coverage
        self._blind_spots = blind_spots
        self._reach = reach
        self._throttle = throttle
        self._checker = coverage.checker
        self.comparison = BaselineComparison(self._checker, baseline, job, self._hear_verdict)
        self._round_seconds = _FIRST_ROUND_SECONDS
        self._round_ends = math.inf

    async def run(self, earlier: "Sweep | None", first: list[str]) -> None:
        """It keeps what is still valid of an `earlier` state of the same job."""
        LIMIT.set(None)
        await asyncio.sleep(_HEAD_START_SECONDS)
        baseline = self.baseline
        reason = "its text before the edit is unknown, so what it broke elsewhere is too. Check the project"
        self.verdicts |= dict.fromkeys(filter(self._reaches_others, baseline.unknown), reason + _HOW)
        own = [path for path, edit in baseline.changed.items() if edit.new and path not in self.spared]
        await self._blind_spots.prepare(own)
        if not (baseline.changed_inputs or await self._shows(baseline.changed)):
            self.is_private = not baseline.unknown
            self._take_back(baseline.changed)
            # A later edit may have taken back what one of these files had begun to use.
            await self._judge([*baseline.changed, *first])
            self._examine(own)
            return
        if earlier and not baseline.changed_inputs:
            await self._take_over(earlier)
        try:
            await self._sweep(first)
        except Unavailable as problem:
            self.verdicts[self._checker.session.launch.root] = f"{problem}. Check the project{_HOW}"
            return
        log.debug("the sweep has judged: %s", self.files)
        self._admit_doubts()
        self._examine(own)
        if not self.is_private:
            self.blind_spots |= await self._blind_spots.beyond(baseline.changed)

    async def _sweep(self, first: list[str]) -> None:
        """The `first` files had errors at an earlier revision of the job, which may be gone."""
        baseline = self.baseline
        try:
            async for affected in self._affected(baseline.change):
                await self._judge_in_order(await self._throttle.files_among({*affected.paths, *first}), first)
            self.is_private = affected.is_private and not baseline.unknown
        except UnboundedReach as cause:
            log.debug("all files are swept: %s", cause)
            is_plain = not (baseline.has_absent_files or baseline.changed_inputs)
            files = await self._throttle.files(baseline.overlay.keys() if is_plain else None)
            await self._judge_in_order(files, first)

    def _affected(self, change: SourceChanges) -> AsyncIterator[AffectedFiles]:
        if self.baseline.changed_inputs:
            raise UnboundedReach("an input that is no source has changed")
        if len(change.overlay) > MOST_SHOWN:
            raise UnboundedReach("too many files have changed")
        return self._reach.affected(change, self._throttle)

    async def _judge_in_order(self, files: list[str], first: list[str]) -> None:
        self.files = files
        self._take_back(files)
        waiting = [path for path in files if path not in self.verdicts]
        self.has_judged_likely_files = False
        if waiting and not self._coverage.is_wholesale:
            self._began = time.monotonic(), len(waiting)
            urgent = set(waiting).intersection(first)
            likely, waiting = await asyncio.to_thread(self.baseline.order.sort, waiting)
            await self._judge([*sorted(urgent), *likely])
        self.has_judged_likely_files = True
        await self._judge(waiting)
        self._began = None

    def _take_back(self, files: Collection[str]) -> None:
        """Whoever spares us a file asks only its own program."""
        for path in filter(self._coverage.has_further_judges, self.spared.intersection(files)):
            self.spared = self.spared - {path}
            del self.verdicts[path]

    def trouble(self, path: str) -> str:
        """A name for what kept the file from being judged. Its caveat is news again when that differs."""
        if self._checker.session.failure and path in self.baseline.changed_inputs:
            return str(changed_at(path))
        return matching.mark(self.faulty[path]) if path in self.faulty else ""

    @property
    def seconds_left(self) -> float:
        """What the files that are waiting will need, at the rate so far. It is 0 until that is known."""
        if not self._began or (spent := time.monotonic() - self._began[0]) < _SECONDS_TO_ESTIMATE:
            return 0
        left = sum(path not in self.verdicts for path in self.files)
        return spent / max(self._began[1] - left, 1) * left

    def _reaches_others(self, path: str) -> bool:
        language = self._checker.documents.language(path)
        return bool(language and language.reach != "file" and self._checker.session.launch.server.cross_file)

    async def _shows(self, edits: Mapping[str, OldAndNewText]) -> bool:
        language_of = self._checker.documents.language
        paths = list(filter(self._reaches_others, edits))

        def are_private() -> bool:
            return all(is_private(path, *edits[path], language_of(path)) for path in paths)

        return bool(paths) and not await asyncio.to_thread(are_private)

    async def _take_over(self, earlier: "Sweep") -> None:
        seen = earlier.baseline.edits
        since = {
            path: OldAndNewText(was, edit.new)
            for path, edit in self.baseline.edits.items()
            if (was := seen[path].new if path in seen else edit.old) != edit.new
        }
        if earlier.baseline.has_absent_files or earlier.comparison.copy_wanted or not earlier.verdicts:
            return
        stale = set(since)
        try:
            if await self._shows(since):
                async for affected in self._affected(self.baseline.change_of(since)):
                    stale |= affected.paths
        except UnboundedReach:
            tolerated()
            return
        for path in earlier.verdicts.keys() - stale - earlier.spared - self.spared:
            self.verdicts[path] = earlier.verdicts[path]
        self.faulty |= {path: each for path, each in earlier.faulty.items() if path not in stale}
        self.doubts |= {path: each for path, each in earlier.doubts.items() if path not in stale}
        self.blind_spots |= {path: each for path, each in earlier.blind_spots.items() if path not in stale}

    async def _judge(self, paths: list[str]) -> None:
        waiting = collections.deque(path for path in dict.fromkeys(paths) if path not in self.verdicts)
        while waiting and not self.is_left_to_a_check:
            self._round_ends = math.inf
            await self._throttle.work_off(waiting, {}, self._hear, enough=self._has_round_ended)
            await self.comparison.settle(self._throttle.ask_anew)
            self._round_seconds *= 2

    def _has_round_ended(self) -> bool:
        return self.is_left_to_a_check or time.monotonic() > self._round_ends

    def _hear(self, path: str, answer: Answer | Unavailable) -> None:
        if isinstance(answer, Unavailable):
            self.verdicts[path] = f"not checked: {answer}" if os.path.lexists(path) else []
        elif answer.doubt:
            self.verdicts[path] = f"not confirmed: {answer.doubt}. Run the project's own checks"
        elif not any(map(matching.matters, answer.diagnostics)):
            self.verdicts[path] = []
        else:
            self.faulty[path] = answer
            self.comparison.add(path, answer)
            if self.comparison.is_open:
                self._round_ends = min(self._round_ends, time.monotonic() + self._round_seconds)

    def _hear_verdict(self, path: str, verdict: NewDiagnostics | None) -> None:
        if verdict is None:
            self.verdicts[path] = f"it has errors that may be old, since its state before is unknown. {_SEE}"
            return
        if verdict.doubt:
            self.doubts[path] = may_be_new(verdict.doubt)
        whole = self.faulty[path]
        new = whole._replace(diagnostics=verdict.new)
        changed = self.baseline.changed
        old = without(new.diagnostics, whole)
        spot = self._blind_spots.blind_spot(path, whole, changed) if new.diagnostics else None
        if spot and (own := without(spot.excused, new)) != new:
            self.blind_spots[path] = spot.reason
            new = own
        errors = list(filter(matching.matters, new.diagnostics))
        self.verdicts[path] = errors and matching.fingerprinted(new._replace(diagnostics=errors))
        if reason := self._blind_spots.misses(path, old, changed):
            self.blind_spots[path] = reason

    def _examine(self, edited: list[str]) -> None:
        for path in edited:
            if spot := self._blind_spots.blind_spot(
                path, self.faulty.get(path, NOTHING), self.baseline.changed
            ):
                self.blind_spots[path] = spot.reason

    def _admit_doubts(self) -> None:
        """About files that seemed to have nothing new."""
        baseline = self.baseline
        session = self._checker.session
        name = self._checker.name
        if session.launch.server.skips_included_bodies:
            reason = f"{name} does not check the bodies of functions in an included file. Build the project"
            with_bodies = (path for path in baseline.changed_inputs if _BODY.search(text_or_empty(path)))
            self.verdicts |= dict.fromkeys(with_bodies, reason)
        if session.failure and baseline.changed_inputs:
            reason = f"{name} cannot load its config now. Fix that first. `lspfleet logs {name}` says why"
            self.verdicts = dict.fromkeys(baseline.changed_inputs, reason)
