"""Getting jobs done: within the call that asks for one, and afterwards in slices, behind every request."""

import asyncio
import collections
import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping

from lspfleet.base.system import half_of_the_cores
from lspfleet.base.tolerance import tolerating
from lspfleet.config import routing
from lspfleet.config.launch import Launch
from lspfleet.config.readers import language_of
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import dependents
from lspfleet.coordinator.dispatch.planning import FileGroup, outcome
from lspfleet.coordinator.dispatch.relay import RequestRelay
from lspfleet.coordinator.runs import job_request
from lspfleet.coordinator.runs.account_checks import AccountChecks
from lspfleet.coordinator.runs.account_updater import AccountUpdater
from lspfleet.coordinator.runs.copies import CopySweeps
from lspfleet.coordinator.runs.job_builder import JobBuilder
from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.state.jobs import Job, JobRows
from lspfleet.coordinator.state.steps import StepRows
from lspfleet.coordinator.state.told import ToldRecord
from lspfleet.errors import FleetError, Pending, Unavailable
from lspfleet.protocol import worker_messages
from lspfleet.protocol.requests import AfterEdit, BeforeStep, ConversationHandle, Hello, ServerRequest
from lspfleet.protocol.results import FileOutcome
from lspfleet.protocol.worker_messages import BLIND, CheckedEdit, SweepProgress

log = logging.getLogger(__name__)

OVERDUE_SECONDS = 180
# A request that needs the room waits for at most one slice.
_SLICE_SECONDS = 0.5
_FOR_EVER = 86_400
_LONG_REST_SECONDS = 5
_MOST_WEIGHED = 1000


class JobRunner:
    """Has the workers do the jobs that conversations are owed."""

    def __init__(self, core: Core, checks: AccountChecks) -> None:
        self._core = core
        self._checks = checks
        self._scheduler = core.scheduler
        self.account_updater = AccountUpdater(core)
        self._copies = CopySweeps(core)
        self._cores = asyncio.Semaphore(half_of_the_cores())
        # By conversation: its calls in flight, and the task that does its jobs while there is none.
        self._calls = collections.Counter[str]()
        self._tasks: dict[str, asyncio.Task[None]] = {}
        # By job, the seconds within which one of the project's checks would finish its sweep, if any would.
        self._longest_rests: dict[int, float | None] = {}
        # By conversation, those of the servers that its jobs have had since its last report.
        self.notices: dict[str, set[str]] = {}

    @contextlib.contextmanager
    def standing_by(self, hello: Hello, work: ServerRequest) -> Iterator[None]:
        """A call has the slot to itself. It also brings the environment that the jobs need afterwards."""
        handle = work.handle
        name = work.handle.conversation
        self._calls[name] += 1
        # If it gave way to a call that only collects results, frequent calls would keep it from having any.
        only_collects = isinstance(work, BeforeStep) or (
            isinstance(work, AfterEdit) and not (work.paths or work.timeout)
        )
        if not only_collects and (task := self._tasks.pop(name, None)):
            task.cancel()
        try:
            yield
        finally:
            self._calls[name] -= 1
            if not self._calls[name]:
                del self._calls[name]
                if (
                    not (name in self._tasks or self._scheduler.ledger.loss)
                    and self.jobs(name).has_unfinished()
                ):
                    self._tasks[name] = self._core.tasks.start(self._work(hello, handle))

    def jobs(self, conversation: str) -> JobRows:
        return JobRows(self._scheduler.ledger, conversation)

    async def _work(self, hello: Hello, handle: ConversationHandle) -> None:
        name = handle.conversation
        try:
            with tolerating(FleetError), self._core.fenceable(name):
                # A place that is held for one of its requests comes first.
                while self._scheduler.leases.has_place(name):
                    await asyncio.sleep(_SLICE_SECONDS / 5)
                while not self._core.is_closed and (jobs := self.unfinished(name)):
                    await self._finish(hello, handle, jobs[0])
        except Exception:
            log.exception("a job of %s failed", name)
        finally:
            if self._tasks.get(name) is asyncio.current_task():
                del self._tasks[name]

    def unfinished(self, conversation: str) -> list[Job]:
        """One for the root that its slot points at comes first."""
        root = self._scheduler.roster.held_root(conversation)
        return sorted(
            (job for job in self.jobs(conversation).all() if not job.is_done),
            key=lambda job: job.root != root,
        )

    async def work_off(
        self, relay: RequestRelay, hello: Hello, handle: ConversationHandle, is_wanted: Callable[[Job], bool]
    ) -> dict[str, FileOutcome]:
        """Do such jobs in turn, for the relay's time. Returns the outcomes that are pending.

        It stops at one that is left unfinished, since moving on would cost that its server.
        """
        while relay.has_time and (job := next(filter(is_wanted, self.unfinished(relay.conversation)), None)):
            launches = await self.launches(hello, handle, job)
            pending = await self.advance(relay, job, launches) if launches else {}
            if relay.is_hurried and (now := self.jobs(relay.conversation).get(job.id)) and not now.is_done:
                return pending
            if pending and not relay.has_time:
                return pending
        return {}

    async def follow_fixes(self, relay: RequestRelay, hello: Hello, handle: ConversationHandle) -> None:
        """Before a job is reported, what it has fixed must be known. A slice can end short of that."""
        for job in self.jobs(relay.conversation).all():
            is_due = job.is_done and job.follow_before and relay.has_time
            if is_due and (launches := await self.launches(hello, handle, job)):
                await self.account_updater.follow_fixes(relay, job, launches)

    async def _finish(self, hello: Hello, handle: ConversationHandle, job: Job) -> None:
        launches = await self.launches(hello, handle, job)
        jobs = self.jobs(handle.conversation)
        while launches and not self._core.is_closed and (now := jobs.get(job.id)) and not now.is_done:
            # It waits for its server without holding up other jobs. A failure shows again in the slice.
            with tolerating(Pending, Unavailable):
                if not now.wants_copy:
                    waiting = RequestRelay(self._core, hello, ServerRequest(handle=handle, wait=_FOR_EVER))
                    await waiting.reach(launches, job.since)
            is_long = now.progress and now.progress.get("seconds_left", 0) > _LONG_REST_SECONDS
            if is_long and job.id not in self._longest_rests:
                await self.weigh_checks(hello, handle.conversation, now)
            async with self._cores:
                work = ServerRequest(handle=handle, wait=_SLICE_SECONDS, timeout=_SLICE_SECONDS)
                await self.advance(RequestRelay(self._core, hello, work), now, launches, operation="job")
        if (now := jobs.get(job.id)) and now.progress and now.progress.get("is_left_to_a_check"):
            self._checks.take_over(hello, handle.conversation)

    async def weigh_checks(self, hello: Hello, conversation: str, job: Job) -> None:
        """From now on, the rest of its sweep is left to a check as soon as that looks cheaper."""
        is_in_a_run = bool(StepRows(self._scheduler.ledger, conversation).tops())
        seconds = await self._checks.seconds_for(hello, conversation, job) if is_in_a_run else None
        self._longest_rests = dict(list(self._longest_rests.items())[-_MOST_WEIGHED:]) | {job.id: seconds}

    async def launches(self, hello: Hello, handle: ConversationHandle, job: Job) -> list[Launch]:
        """The servers for the job. If there is none, the job has ended."""
        config = self._scheduler.config
        jobs = self.jobs(handle.conversation)
        paths = list(jobs.changes(job))
        path = next(iter(paths), "")

        def route() -> list[Launch]:
            language = job.language or language_of(path, config)
            if language not in config.settings.languages or not os.path.isdir(job.root):
                return []
            if job.language:
                return routing.route_again(job.root, paths, language, config, hello.caller)
            return routing.route(os.path.dirname(path), language, config, hello.caller)

        try:
            if launches := await asyncio.to_thread(route):
                return launches
            with self._scheduler.ledger.transaction():
                jobs.drop(job)
        except Unavailable as problem:
            self._give_up(jobs, job, str(problem), job.server)
        return []

    async def advance(
        self,
        relay: RequestRelay,
        job: Job,
        launches: list[Launch],
        *,
        operation: str = "after_edit",
        paths: list[str] | None = None,
        texts: Mapping[str, TextChange] | None = None,
        share: float = 1,
        saved_answers: dict[str, str] | None = None,
    ) -> dict[str, FileOutcome]:
        """Work on the job for the relay's time, and record the result. Returns the outcomes that are pending.

        It asks about `paths`, by default all that still need it. They are compared with `texts`, by default
        the job's own. The sweep gets that `share` of the time. It adds to `saved_answers`.
        """
        jobs = self.jobs(relay.conversation)
        began = time.time_ns()
        pending = dict[str, FileOutcome]()
        if launches[0].notices and job.purpose != "inquiry":
            self.notices.setdefault(relay.conversation, set()).update(launches[0].notices)
        if job.before_hiding and job.before_hiding.hidden_by:
            job = await self.account_updater.drop_needless_state(relay, job, launches)
        if not job.wants_copy:
            pending = await self._attempt(relay, job, launches, operation, paths, texts, share, saved_answers)
        while (now := jobs.get(job.id)) and now.wants_copy and relay.has_time:
            await self._copies.ask(relay, now)
            if (now := jobs.get(job.id)) and not now.wants_copy:
                pending = await self._attempt(
                    relay, now, launches, operation, None, None, share, saved_answers
                )
        if (now := jobs.get(job.id)) and now.is_done and not job.is_done:
            with self._scheduler.ledger.transaction():
                joint = self.account_updater.close(relay.conversation, now, began)
            if (closed := jobs.get(job.id)) and closed.follow_before:
                await self.account_updater.follow_fixes(relay, closed, launches)
            if joint and relay.has_time:
                await self._attempt(relay, joint, launches, operation, None, None, share, None)
        return pending

    async def _attempt(
        self,
        relay: RequestRelay,
        job: Job,
        launches: list[Launch],
        operation: str,
        paths: list[str] | None,
        texts: Mapping[str, TextChange] | None,
        share: float,
        saved_answers: dict[str, str] | None,
    ) -> dict[str, FileOutcome]:
        jobs = self.jobs(relay.conversation)
        began = time.monotonic()
        if paths is None:
            paths = [path for path, known in jobs.owed(job).items() if not known]
        folder = self._core.home.texts
        faulty = list(ToldRecord(self._scheduler.ledger, relay.conversation).findings(job.id))
        tops = StepRows(self._scheduler.ledger, relay.conversation).tops()
        request: worker_messages.CheckEdit = {
            "op": "after_edit",
            "paths": paths,
            "baselines": job_request.baselines(folder, texts) if texts else None,
            "job": job_request.describe_job(
                folder, job, jobs.changes(job), faulty, keeps_findings=bool(tops)
            ),
            "share": share if job.elsewhere else 0,
            "is_hurried": relay.is_hurried,
            # A step's report must not come out clean while a check has yet to run.
            "longest_rest": None if relay.is_hurried else self._longest_rests.get(job.id),
            "folder": folder,
        }
        answer: CheckedEdit
        try:
            answer = await relay.ask(launches, operation, request, job_since=job.since)
        except Pending as trouble:
            answer = {"files": dict.fromkeys(paths, outcome("pending", str(trouble), relay.server))}
        except Unavailable as problem:
            if not (self._core.is_closed and operation == "job"):  # the next coordinator will do it
                self._give_up(jobs, job, str(problem), relay.server)
            return {}
        self._note_a_stand_in(relay, launches[0])
        users = await self._users(relay, job, launches, answer)
        with self._scheduler.ledger.transaction():
            if now := jobs.get(job.id):
                if now.revision == job.revision:
                    JobBuilder(self._core, relay.conversation).add_dependents(now, users)
                is_wider = bool(texts and len(now.steps) == 1 and texts != jobs.changes(now))
                self.account_updater.enter(relay.conversation, now, answer, with_files=not is_wider)
                jobs.hear(now, answer["files"], answer.get("progress"), time.monotonic() - began)
                if now.revision == job.revision:
                    self._note_wishes(jobs, now, answer)
        if saved_answers is not None:
            saved_answers |= answer.get("saved_answers", {})
        if (now := jobs.get(job.id)) and now.stalled_seconds > OVERDUE_SECONDS:
            reason = f"its server has not answered for {OVERDUE_SECONDS} s. See `lspfleet status`"
            self._give_up(jobs, job, reason, relay.server)
        return {path: each for path, each in answer["files"].items() if each["status"] == "pending"}

    def _note_a_stand_in(self, relay: RequestRelay, first: Launch) -> None:
        if first.is_chosen and relay.server != first.name:
            notice = (
                f"The project uses {first.name}, but its server does not start. "
                f"See `lspfleet logs {first.name}`. So {relay.server} stands in, and may differ."
            )
            self.notices.setdefault(relay.conversation, set()).add(notice)

    def _note_wishes(self, jobs: JobRows, job: Job, answer: CheckedEdit) -> None:
        if wanted := answer.get("wants_copy"):
            state = job.states[wanted["state"]]
            jobs.set_state(job, wanted["state"], state._replace(copy_for=tuple(wanted["paths"])))
        if "progress" in answer and (findings := answer["progress"].get("findings")):
            jobs.keep_findings(job, findings)

    async def _users(
        self, relay: RequestRelay, job: Job, launches: list[Launch], answer: CheckedEdit
    ) -> list[FileGroup]:
        """Once a sweep is done, the other projects that its edit can have broken."""
        progress = answer.get("progress")
        if job.purpose != "edit" or not progress or not progress["is_done"] or progress["is_private"]:
            return []
        written = self.jobs(relay.conversation).changes(job)
        group = FileGroup(launches, [path for path, each in written.items() if each.is_plain], job.language)
        links = self._core.work_trees.links(StepRows(self._scheduler.ledger, relay.conversation).tops())
        users = await asyncio.to_thread(dependents.of, group, self._scheduler.config, relay.caller, links)
        # A project inside the root was swept too, but its own server has the right environment.
        covered = tuple(f"{each.launches[0].root}/" for each in users if each.launches[0].root > job.root)
        gaps = {
            reason: {
                path: each for path, each in troubles.items() if each != BLIND or not path.startswith(covered)
            }
            for reason, troubles in progress["gaps"].items()
        }
        progress["gaps"] = {reason: troubles for reason, troubles in gaps.items() if troubles}
        return users

    def _give_up(self, jobs: JobRows, job: Job, reason: str, server: str | None) -> None:
        with self._scheduler.ledger.transaction():
            if not (now := jobs.get(job.id)):
                return
            failed = [path for path, known in jobs.owed(now).items() if not known]
            others = sorted(jobs.changes(now).keys() - set(failed))
            cause = reason.rstrip(".")
            gap = f"what it broke elsewhere is unknown: {cause}. Check the project with `lspfleet check`"
            progress: SweepProgress = {
                "revision": now.revision,
                "is_done": True,
                "is_private": False,
                "found": now.progress["found"] if now.progress else [],
                "judged_again": [],
                "gaps": {gap: dict.fromkeys(others, str(now.id))} if others and now.elsewhere else {},
                "checked": 0,
                "total": 0,
                "next": [],
                "steps": -1,
                "is_given_up": True,
            }
            jobs.hear(now, dict.fromkeys(failed, outcome("unavailable", reason, server)), progress, 0)
