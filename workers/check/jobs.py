"""The jobs that a worker has begun. Each goes on only while a call attends to it, and waits in between."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from lspfleet.base.tolerance import tolerated
from lspfleet.findings.answer import Answer
from lspfleet.findings.saved_answers import save_answer
from lspfleet.protocol.worker_messages import BLIND, CheckEdit, JobRequest, SweepProgress
from lspfleet.workers.check.baseline import Baseline
from lspfleet.workers.check.blind_spots import BlindSpotFinder
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.check.reach import ReachAnalysis
from lspfleet.workers.check.report import EditReport
from lspfleet.workers.check.sweep import Sweep
from lspfleet.workers.check.sweep_throttle import SweepThrottle

_GLANCE_SECONDS = 0.1
# Long enough for a job's next slice to arrive.
_LINGER_SECONDS = 0.25
# Long enough for the slices of other jobs.
_KEPT_SECONDS = 30
_KEPT_REPORTS = 16
_NAMED_FILES = 5

# By the reason, the files that were not judged, each with a name for its trouble.
Gaps = dict[str, dict[str, str]]


class ActiveJob:
    """A job whose sweep this worker has begun."""

    _sweep: Sweep
    _task: asyncio.Task[None]

    def __init__(self, coverage: Coverage, blind_spots: BlindSpotFinder, reach: ReachAnalysis) -> None:
        self.job: JobRequest | None = None
        # The calls that are using it, and what will drop it once there is none.
        self.users = 0
        self.awaits_linters = self.was_blind = False
        self.expiry: asyncio.TimerHandle | None = None
        # The linters' look at the files that the edit did not write. It follows the sweep.
        self.side_effects: asyncio.Task[Gaps] | None = None
        self._coverage = coverage
        self._blind_spots = blind_spots
        self._reach = reach
        self._throttle = SweepThrottle(coverage)
        # By path, the answer that was last stored, and its name.
        self._saved_answers: dict[str, tuple[Answer, str]] = {}

    @property
    def has_ended(self) -> bool:
        return not self.job or (self._task.done() and not (self.awaits_linters or self._is_linting))

    @property
    def _is_linting(self) -> bool:
        return bool(self.side_effects and not self.side_effects.done())

    @property
    def is_done(self) -> bool:
        return self._task.done() and not self._task.cancelled() and not self._task.exception()

    def update(self, job: JobRequest, own: Baseline, paths: list[str]) -> None:
        """A newer state of the job supersedes the sweep. The call itself compares `paths` with `own`."""
        if self.job and self.job["revision"] >= job["revision"]:
            self.renew_if_overtaken()
            return
        is_all = own.state == job["states"][0]
        baseline = own if is_all else Baseline(self._coverage.checker, job["states"][0], job)
        self._begin(job, baseline, own.edits.keys() & paths if is_all else set[str]())

    def renew_if_overtaken(self) -> bool:
        if not (self.job and self._sweep.baseline.is_overtaken):
            return False
        baseline = Baseline(self._coverage.checker, self.job["states"][0], self.job)
        self._begin(self.job, baseline, self._sweep.spared)
        return True

    def _begin(self, job: JobRequest, baseline: Baseline, spared: set[str]) -> None:
        earlier = self._sweep if self.job else None
        self.cancel()
        self.job = job
        self.side_effects = None
        self._sweep = Sweep(
            self._coverage, self._blind_spots, self._reach, self._throttle, baseline, spared, job
        )
        self._task = asyncio.create_task(self._sweep.run(earlier, job["faulty"]))

    def cancel(self) -> None:
        if self.side_effects:
            self.side_effects.cancel()
        if self.job and not self._task.cancel() and not self._task.cancelled():
            tolerated(self._task.exception())

    async def attend(self, seconds: float, is_hurried: bool, longest_rest: float | None) -> None:
        """Let it go on, until it is done or the time is up."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if self._task.done() and not self.renew_if_overtaken():
                break
            self._throttle.permit(_GLANCE_SECONDS + _LINGER_SECONDS)
            if longest_rest is not None and self._sweep.seconds_left > longest_rest:
                self._sweep.is_left_to_a_check = True
            elif is_hurried and self._sweep.has_judged_likely_files and self._sweep.seconds_left > 3 * left:
                return
            await asyncio.wait([self._task], timeout=min(left, _GLANCE_SECONDS))
        if self._task.done():
            self._task.result()

    @property
    def sweep(self) -> Sweep:
        return self._sweep

    def saved_answers(self, folder: str) -> dict[str, str]:
        """Stores the answers in which it has found new errors."""
        for path, answer in self._sweep.faulty.items():
            verdict = self._sweep.verdicts.get(path)
            known = self._saved_answers.get(path)
            if verdict and isinstance(verdict, list) and not (known and known[0] is answer):
                self._saved_answers[path] = answer, save_answer(folder, answer)
        return {path: name for path, (_, name) in self._saved_answers.items()}

    def progress(self) -> SweepProgress:
        assert self.job
        verdicts = self._sweep.verdicts
        files = self._sweep.files
        gaps = Gaps(self.side_effects.result() if self.side_effects and not self._is_linting else {})
        for path, verdict in verdicts.items():
            if isinstance(verdict, str):
                gaps.setdefault(verdict, {})[path] = self._sweep.trouble(path)
        for path, reason in self._sweep.doubts.items():
            gaps.setdefault(reason, {})[path] = self._sweep.trouble(path)
        for path, reason in self._sweep.blind_spots.items():
            gaps.setdefault(reason, {})[path] = BLIND
        faulty = {path: each for path, each in verdicts.items() if each and isinstance(each, list)}
        waiting = [path for path in files if path not in verdicts] if not self.is_done else []
        return {
            "revision": self.job["revision"],
            "is_done": self.is_done and not self._is_linting,
            "is_private": self._sweep.is_private,
            "seconds_left": self._sweep.seconds_left,
            "found": [each for path in sorted(faulty) for each in faulty[path]],
            "judged_again": [
                path for path in self.job["faulty"] if path in verdicts and path not in self._sweep.spared
            ],
            "gaps": gaps,
            "checked": len(files) - len(waiting),
            "total": len(files),
            "next": waiting[:_NAMED_FILES],
            "steps": self._throttle.steps,
            "is_left_to_a_check": self._sweep.is_left_to_a_check,
            "was_blind": self.was_blind or bool(self._sweep.blind_spots) or not self._coverage.is_whole,
        }


class ActiveJobs:
    """The jobs that this worker has begun, kept for a while between calls."""

    def __init__(self, coverage: Coverage, blind_spots: BlindSpotFinder, reach: ReachAnalysis) -> None:
        self._coverage = coverage
        self._blind_spots = blind_spots
        self._reach = reach
        self._active: dict[int, ActiveJob] = {}
        # By job and revision, a report that its call's time did not suffice for.
        self._reports: dict[tuple[int, int], EditReport] = {}

    def report_for(self, request: CheckEdit) -> EditReport:
        """One that was cut short, if it is for the same files and the disk has not changed since."""
        job = request["job"]
        paths = request["paths"]
        state = job["states"][0]
        if request["baselines"] not in (None, state["files"]) or not paths:
            # A slice that only sweeps has no need to read the edited files again.
            state = {
                "files": request["baselines"] or {},
                "answers": None,
                "may_copy": False,
                "ended_at": 0,
                "findings": None,
            }
        begun = self._reports.pop((job["id"], job["revision"]), None) if paths else None
        if begun and begun.baseline.state == state and set(begun.paths) >= set(paths) and begun.is_current:
            return begun
        if begun:
            begun.abandon()
        checker = self._coverage.checker
        return EditReport(checker, self._blind_spots, Baseline(checker, state, job), job, paths)

    def keep(self, job: JobRequest, report: EditReport) -> None:
        """For the job's next slice, if it is not finished."""
        if report.paths and not report.is_done:
            self._reports = dict(list(self._reports.items())[-_KEPT_REPORTS:])
            self._reports[job["id"], job["revision"]] = report

    @contextlib.contextmanager
    def using(self, job: JobRequest, own: Baseline, paths: list[str]) -> Iterator[ActiveJob]:
        if not (active := self._active.get(job["id"])):
            active = self._active[job["id"]] = ActiveJob(self._coverage, self._blind_spots, self._reach)
        if active.expiry:
            active.expiry.cancel()
        active.users += 1
        try:
            active.update(job, own, paths)
            yield active
        finally:
            active.users -= 1
            if not active.users and active.has_ended:
                self._drop(job["id"])
            elif not active.users:
                active.expiry = asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._drop, job["id"])

    def drop_all(self) -> None:
        for job_id, active in list(self._active.items()):
            if active.expiry:
                active.expiry.cancel()
            self._drop(job_id)

    def _drop(self, job_id: int) -> None:
        self._active.pop(job_id).cancel()
