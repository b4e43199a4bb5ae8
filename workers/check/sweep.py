"""The proof that nothing else broke: every file that the checker covers is compared with its baseline."""

import asyncio
import collections
import math
import os
import re
import time
from collections.abc import Mapping

from lspfleet.errors import Unavailable
from lspfleet.files.paths import text_or_empty
from lspfleet.files.stamps import changed_at
from lspfleet.findings import matching
from lspfleet.findings.answer import Answer
from lspfleet.protocol.results import Diagnostic
from lspfleet.protocol.worker_messages import JobRequest
from lspfleet.workers.check.baseline import Baseline
from lspfleet.workers.check.blind_spots import BlindSpotFinder
from lspfleet.workers.check.comparison import Comparison
from lspfleet.workers.check.coverage import NOTHING, Coverage
from lspfleet.workers.check.diagnostics import without
from lspfleet.workers.check.novelty import Verdict
from lspfleet.workers.check.private_edits import is_private
from lspfleet.workers.check.sweep_order import EditedText
from lspfleet.workers.check.sweep_throttle import SweepThrottle
from lspfleet.workers.freshness.checker import LIMIT

# A thread that parses would compete with the loop, which has yet to put the server to work.
_HEAD_START_SECONDS = 0.001
# After a doubtful error it looks on for so long before it asks about the old text. Then for twice as long.
_FIRST_ROUND_SECONDS = 1.0
_BODY = re.compile(r"\)[\w\s]*+\{")
_HOW = " with `lspfleet check`"
_SEE = "Run `lspfleet check` on it"


def may_be_new(cause: str) -> str:
    return f"it has errors that may be new, since {cause}. {_SEE}"


class Sweep:
    """Compares every covered file with its baseline. What it has judged stays valid if it is cancelled."""

    def __init__(
        self,
        coverage: Coverage,
        blind_spots: BlindSpotFinder,
        throttle: SweepThrottle,
        baseline: Baseline,
        spared: set[str],
        job: JobRequest,
    ) -> None:
        """Somebody else compares the `spared` files with the same baseline."""
        self.baseline = baseline
        self.spared = spared
        self.is_private = False
        # That of the job's state which its oldest verdicts are for.
        self.revision = job["revision"]
        # By path: the new errors, or the reason why there is no telling.
        self.verdicts: dict[str, list[Diagnostic] | str] = {path: [] for path in spared}
        # By path, the whole answer for each file that has errors, old or new.
        self.faulty: dict[str, Answer] = {}
        # By path, why the checker cannot see what the edit did there.
        self.blind_spots: dict[str, str] = {}
        # By path, why the errors that its verdict leaves out may be new too.
        self.doubts: dict[str, str] = {}
        self.files: list[str] = []
        # When it came to the files that are not likely to be broken, and how many it had judged by then.
        self._unlikely_since: tuple[float, int] | None = None
        self._coverage = coverage
        self._blind_spots = blind_spots
        self._throttle = throttle
        self._checker = coverage.checker
        self.comparison = Comparison(self._checker, baseline, job, self._hear_verdict)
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
            # A later edit may have taken back what one of these files had begun to use.
            await self._judge(list(baseline.changed))
            self._examine(own)
            return
        if earlier and not baseline.changed_inputs:
            await self._take_over(earlier)
        is_plain = not (baseline.has_absent_files or baseline.changed_inputs or baseline.is_thorough)
        try:
            self.files = await self._throttle.files(baseline.overlay.keys() if is_plain else None)
        except Unavailable as problem:
            self.verdicts[self._checker.session.launch.root] = f"{problem}. Check the project{_HOW}"
            return
        waiting = [path for path in self.files if path not in self.verdicts]
        if not self._coverage.is_wholesale:
            urgent = set(waiting).intersection(first)
            likely, waiting = await asyncio.to_thread(baseline.order.sort, waiting)
            await self._judge([*sorted(urgent), *likely])
            self._unlikely_since = time.monotonic(), len(self.verdicts)
        await self._judge(waiting)
        self._admit_doubts()
        self._examine(own)
        self.blind_spots |= await self._blind_spots.beyond(baseline.changed)

    def trouble(self, path: str) -> str:
        """A name for what kept the file from being judged. Its caveat is news again when that differs."""
        if self._checker.session.failure and path in self.baseline.changed_inputs:
            return str(changed_at(path))
        return matching.mark(self.faulty[path]) if path in self.faulty else ""

    def will_take_longer(self, seconds: float) -> bool:
        """Whether the likely files are done, and the others need well over that time at their rate."""
        if not self._unlikely_since:
            return False
        spent = time.monotonic() - self._unlikely_since[0]
        done = len(self.verdicts) - self._unlikely_since[1]
        left = len(self.files) - len(self.verdicts)
        return spent > _FIRST_ROUND_SECONDS and spent / max(done, 1) * left > 3 * seconds

    def _reaches_others(self, path: str) -> bool:
        language = self._checker.documents.language(path)
        return bool(language and language.reach != "file" and self._checker.session.launch.server.cross_file)

    async def _shows(self, edits: Mapping[str, EditedText]) -> bool:
        language_of = self._checker.documents.language
        paths = list(filter(self._reaches_others, edits))

        def are_private() -> bool:
            return all(is_private(path, *edits[path], language_of(path)) for path in paths)

        return bool(paths) and (self.baseline.is_thorough or not await asyncio.to_thread(are_private))

    async def _take_over(self, earlier: "Sweep") -> None:
        seen = earlier.baseline.edits
        since = {
            path: EditedText(was, edit.new)
            for path, edit in self.baseline.edits.items()
            if (was := seen[path].new if path in seen else edit.old) != edit.new
        }
        if not (
            earlier.baseline.has_absent_files or earlier.comparison.copy_wanted or await self._shows(since)
        ):
            for path in earlier.verdicts.keys() - since.keys() - earlier.spared - self.spared:
                self.verdicts[path] = earlier.verdicts[path]
            self.faulty |= earlier.faulty
            self.doubts |= {path: each for path, each in earlier.doubts.items() if path not in since}
            self.blind_spots |= {
                path: each for path, each in earlier.blind_spots.items() if path not in since
            }
            self.revision = earlier.revision

    async def _judge(self, paths: list[str]) -> None:
        waiting = collections.deque(path for path in dict.fromkeys(paths) if path not in self.verdicts)
        while waiting:
            self._round_ends = math.inf
            await self._throttle.work_off(
                waiting, {}, self._hear, enough=lambda: time.monotonic() > self._round_ends
            )
            await self.comparison.settle(self._throttle.ask_anew)
            self._round_seconds *= 2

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

    def _hear_verdict(self, path: str, verdict: Verdict | None) -> None:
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
            reason = f"{name} cannot load its config now. Mend that first. `lspfleet logs {name}` says why"
            self.verdicts = dict.fromkeys(baseline.changed_inputs, reason)
