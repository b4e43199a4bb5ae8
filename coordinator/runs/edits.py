"""The two operations around an edit. The second makes the edit a job, and reports what is known in time."""

import collections
import os
from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import planning
from lspfleet.coordinator.dispatch.disk import DiskExecutor
from lspfleet.coordinator.dispatch.planning import EditPlan, Group, outcome
from lspfleet.coordinator.dispatch.relay import ONLY_PENDING, Relay
from lspfleet.coordinator.runs.job_builder import JobBuilder, cause
from lspfleet.coordinator.runs.job_runner import JobRunner
from lspfleet.coordinator.runs.report_builder import ReportBuilder
from lspfleet.coordinator.runs.steps import StepWatcher
from lspfleet.coordinator.state.accounts import AccountRows
from lspfleet.coordinator.state.baselines import Baselines, SavedBaseline, Text, TextChange, tell
from lspfleet.coordinator.state.jobs import Job
from lspfleet.coordinator.state.writes import Writes
from lspfleet.errors import CoordinatorError, Pending, Unavailable
from lspfleet.protocol import results, worker_messages
from lspfleet.protocol.requests import AfterEdit, BeforeEdit, Hello

_CATCH_UP_SECONDS = 0.5


class _Part(NamedTuple):
    """The share of an edit that one server answers for."""

    job_id: int
    group: Group
    # What its files held just before. None if they must be compared with what the job has.
    texts: dict[str, TextChange] | None


class EditOperations:
    """The operations before_edit and after_edit."""

    def __init__(self, core: Core, disk: DiskExecutor, job_runner: JobRunner, watcher: StepWatcher) -> None:
        self._core = core
        self._disk = disk
        self._job_runner = job_runner
        self._watcher = watcher
        self._scheduler = core.scheduler
        self._ledger = core.scheduler.ledger
        # By conversation and path, the calls in flight that will report on that file themselves.
        self._asking = collections.Counter[tuple[str, str]]()

    async def before_edit(self, hello: Hello, work: BeforeEdit) -> None:
        store = Baselines(self._ledger, work.handle.conversation)
        folder = self._core.home.texts
        relay = Relay(self._core, hello, work)
        read = partial(planning.plan_baselines, work.paths, folder, self._scheduler.config, hello.caller)
        try:
            texts, to_record = await self._disk.run(work.paths, read)
        except CoordinatorError:
            with self._ledger.transaction():
                store.forget(map(os.path.realpath, work.paths))  # an older one would give a wrong report
            raise
        recorded: dict[str, str] = {}
        for group in to_record:
            sources = [path for path in group.paths if not planning.is_input(path, group)]
            request: worker_messages.Record = {
                "op": "record",
                "paths": sources,
                "has_input": sources != group.paths,
                "folder": folder,
            }
            with tolerating(Pending, Unavailable):
                if name := await relay.ask(group.launches, "before_edit", request):
                    recorded |= dict.fromkeys(group.paths, name)
        with self._ledger.transaction():
            store.save(texts, recorded, may_overlap=work.may_overlap)

    async def after_edit(self, hello: Hello, work: AfterEdit) -> results.Report:
        name = work.handle.conversation
        relay = Relay(self._core, hello, work)
        jobs = self._job_runner.jobs(name)
        troubles = await self._watcher.end(hello, work)
        waiting = {
            job.id: (job.heard_at, files) for job in jobs.all() if (files := self._at_stake(name, job))
        }
        plan = partial(
            planning.plan_edit, work, waiting, self._core.home.texts, self._scheduler.config, hello.caller
        )
        edit = await self._disk.run(work.paths, plan) if work.paths or waiting else plan()
        edit = edit._replace(plan=edit.plan.with_decided(troubles))
        with self._ledger.transaction():
            for job in filter(None, map(jobs.get, edit.stale_jobs)):
                jobs.revise(job)
            store = Baselines(self._ledger, name)
            groups = relay.present_server_first(edit.plan.groups)
            saved = store.take({path for group in groups for path in group.paths}, edit.originals)
            store.save_as_reported(edit.present if work.may_overlap else {})
            if work.step == "":
                store.abandon_edits()
            parts = [self._enter(work, edit, group, saved) for group in groups]
        if work.is_deferred:
            return planning.report(edit.plan, edit.plan.decided, self._scheduler.config) | {"is_late": False}
        if work.patience is not None and not parts and all(job.is_late for job in jobs.all()):
            relay.hurry(work.patience)
        asked = collections.Counter((name, path) for part in parts for path in part.group.paths)
        self._asking.update(asked)
        try:
            pending = await self._advance(relay, parts)
            if parts and not pending:
                await self._serve_dependents(relay, hello, work)
            if work.owed and not pending:
                pending = await self._catch_up(relay, hello, work, parts)
                if not (parts or pending):
                    await self._serve_dependents(relay, hello, work)
            # Moving on to another root would cost an unfinished job its server.
            if (tops := self._watcher.take_changed_by_git(name)) and not jobs.has_unfinished():
                await self._job_runner.account_updater.look_after_git(hello, relay, tops)
        finally:
            self._asking -= asked
        with self._ledger.transaction():
            return self._report(work, edit, parts, pending)

    def _at_stake(self, conversation: str, job: Job) -> list[str]:
        """The files whose change would put in doubt the errors that the job has yet to report."""
        jobs = self._job_runner.jobs(conversation)
        found = [each["path"] for each in job.progress["found"]] if job.progress else []
        has_errors = found or any(each and each.get("diagnostics") for each in jobs.owed(job).values())
        return [*jobs.changes(job), *dict.fromkeys(found)] if has_errors else []

    def _enter(
        self, work: AfterEdit, edit: EditPlan, group: Group, saved: Mapping[str, SavedBaseline]
    ) -> _Part:
        name = work.handle.conversation
        jobs = self._job_runner.jobs(name)
        job_builder = JobBuilder(self._core, name)
        own = {path: saved[path] for path in group.paths if path in saved}
        recorded = next(filter(None, (each.recorded for each in own.values())), None)
        job = job_builder.job_for(group, edit.written_at, joins_any=work.owed, recorded=recorded)
        written = {
            path: TextChange(
                job_builder.old_text(path, own[path]) if path in own else Text("unknown"), edit.present[path]
            )
            for path in group.paths
        }
        is_behind = any(path in written or not self._asking[name, path] for path in jobs.owed(job))
        is_asked_again = not own and jobs.changes(job).keys() >= set(group.paths)
        job_builder.add(job, written, are_owed=True, renamed=work.renamed, elsewhere=work.elsewhere)
        if not is_asked_again:
            Writes(self._ledger, name).add(job, written)
            if work.within is not None:
                job_builder.set_earlier_state(job, group, written)
            jobs.add_steps(job, [cause("edit", written)])
            jobs.revise(job)
        elif not work.owed:
            jobs.set_told(job, {})  # who asks again wants the whole answer
        # The library's plain report is on all that has changed in the file since `before_edit`.
        asked = {path: each._replace(old=own[path].text) for path, each in written.items() if path in own}
        shown = written if work.owed else written | asked
        return _Part(job.id, group, None if is_behind or is_asked_again else shown)

    async def _advance(self, relay: Relay, parts: list[_Part]) -> dict[str, results.Outcome]:
        """Returns the outcomes that are pending."""
        jobs = self._job_runner.jobs(relay.conversation)
        pending = dict[str, results.Outcome]()
        for index, (job_id, (launches, paths), texts) in enumerate(parts):
            if pending:
                # Moving on would cost the pending work its server.
                reason = "the time went to other files' servers. Ask again"
                pending |= dict.fromkeys(paths, outcome("pending", reason, launches[0].name))
            elif (job := jobs.get(job_id)) and not job.is_done:
                wanted = paths if texts else None
                share = 1 / (len(parts) - index)
                left = await self._job_runner.advance(
                    relay, job, launches, paths=wanted, texts=texts, share=share
                )
                pending |= {
                    path: each
                    for path, each in left.items()
                    if not planning.is_input(path, parts[index].group)
                }
        if len(parts) > 1:
            pending = {
                path: each | {"reason": f"{each['reason']}{ONLY_PENDING}"} for path, each in pending.items()
            }
        return pending

    async def _serve_dependents(self, relay: Relay, hello: Hello, work: AfterEdit) -> None:
        """In turn, while there is time. Moving on would cost an unfinished job its server."""
        while relay.has_time and (jobs := self._job_runner.unfinished(relay.conversation)):
            if jobs[0].purpose != "dependent":
                return
            if launches := await self._job_runner.launches(hello, work.handle, jobs[0]):
                await self._job_runner.advance(relay, jobs[0], launches)
            if any(job.id == jobs[0].id for job in self._job_runner.unfinished(relay.conversation)):
                return

    async def _catch_up(
        self, relay: Relay, hello: Hello, work: AfterEdit, parts: list[_Part]
    ) -> dict[str, results.Outcome]:
        """Work on the jobs of earlier edits. They must not hold up the report on the edit at hand."""
        pending: dict[str, results.Outcome] = {}
        if work.paths:
            relay.hurry(0 if relay.is_hurried else _CATCH_UP_SECONDS)
        for job in self._job_runner.unfinished(relay.conversation):
            if pending or not relay.has_time or any(part.job_id == job.id for part in parts):
                continue
            if launches := await self._job_runner.launches(hello, work.handle, job):
                pending = await self._job_runner.advance(relay, job, launches)
        return pending

    def _report(
        self, work: AfterEdit, edit: EditPlan, parts: list[_Part], pending: Mapping[str, results.Outcome]
    ) -> results.Report:
        name = work.handle.conversation
        by_job = {part.job_id: part for part in parts}
        jobs = self._job_runner.jobs(name)
        news = ReportBuilder(self._ledger, name, will_follow=work.owed)
        asked = {path for part in parts for path in part.group.paths}
        includes_earlier = False

        def is_wanted(path: str) -> bool:
            return path in asked or not self._asking[name, path]

        # One that a job of this call has led to is part of the answer.
        led_to = [
            job.id
            for job in jobs.all()
            if (job.purpose == "joint" and job.id > min(by_job, default=job.id))
            or (job.purpose == "dependent" and not asked.isdisjoint(jobs.changes(job)))
        ]
        has_job_ended = any(job.is_done for job in jobs.all())
        for job_id in [job.id for job in jobs.all()] if work.owed else [*by_job, *led_to]:
            if job := jobs.get(job_id):
                fresh: Collection[str] = (by_job[job_id].texts or {}) if job_id in by_job else {}
                if job.purpose == "dependent" and asked >= jobs.changes(job).keys():
                    fresh = asked
                includes_earlier |= news.take(job, is_wanted, fresh, pending)
        if edit.escaping and work.elsewhere and not news.is_private:
            reason = "it links to another project, so its users here are unchecked. Run `lspfleet check`"
            news.admit(dict.fromkeys(edit.escaping, ""), reason)

        outcomes = edit.plan.decided | news.outcomes
        plan = edit.plan
        named = set(plan.real_paths.values())
        plan = plan._replace(
            real_paths=plan.real_paths | {path: path for path in outcomes if path not in named}
        )
        report = planning.report(plan, outcomes, self._scheduler.config, news.roots)
        if work.elsewhere:
            has_failed = any(each["status"] == "unavailable" for each in outcomes.values())
            report["elsewhere"], report["elsewhere_complete"] = (
                news.elsewhere,
                news.is_complete and not has_failed,
            )
            report["caveats"], report["includes_earlier"] = (
                news.caveats,
                includes_earlier and work.owed and bool(parts),
            )
        if notices := [
            e for e in sorted(self._job_runner.notices.pop(name, ())) if tell(self._ledger, name, e)
        ]:
            report["notices"] = notices
        report["is_late"], report["fresh"] = news.is_late, [*news.fresh, *edit.plan.decided]
        # The report on an edit is about that edit, unless it says otherwise.
        if not parts or any(each["kind"] != "edit" for each in news.causes):
            report["causes"] = news.causes
        if work.owed and has_job_ended and (remainder := AccountRows(self._ledger, name).take_remainder()):
            report["remainder"] = remainder
        return report
