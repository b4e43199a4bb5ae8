"""The two operations around an edit. The second makes the edit a job, and reports what is known in time."""

import asyncio
import collections
import os
from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple

from msgspec import structs

from lspfleet.coordinator.checks import listing
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import planning
from lspfleet.coordinator.dispatch.disk import DiskExecutor
from lspfleet.coordinator.dispatch.planning import EditPlan, FileGroup, outcome
from lspfleet.coordinator.dispatch.relay import ONLY_PENDING, RequestRelay
from lspfleet.coordinator.runs.account_checks import AccountChecks
from lspfleet.coordinator.runs.job_builder import JobBuilder, StepWrites
from lspfleet.coordinator.runs.job_runner import JobRunner
from lspfleet.coordinator.runs.report_builder import ReportBuilder
from lspfleet.coordinator.runs.steps import StepWatcher
from lspfleet.coordinator.state.accounts import AccountRows
from lspfleet.coordinator.state.baselines import BaselineRows, SavedBaseline, SavedText, TextChange
from lspfleet.coordinator.state.jobs import Job
from lspfleet.coordinator.state.told import ToldRecord
from lspfleet.coordinator.state.unchecked import UncheckedPaths
from lspfleet.errors import CoordinatorError
from lspfleet.protocol import results
from lspfleet.protocol.requests import AfterEdit, BeforeEdit, Hello

_CATCH_UP_SECONDS = 0.5


class _EditPart(NamedTuple):
    """The share of an edit that one server answers for."""

    job_id: int
    group: FileGroup
    # What its files held just before. None if they must be compared with what the job has.
    texts: dict[str, TextChange] | None


class EditOperations:
    """The operations before_edit and after_edit."""

    def __init__(
        self,
        core: Core,
        disk: DiskExecutor,
        job_runner: JobRunner,
        watcher: StepWatcher,
        checks: AccountChecks,
    ) -> None:
        self._checks = checks
        self._core = core
        self._disk = disk
        self._job_runner = job_runner
        self._watcher = watcher
        self._scheduler = core.scheduler
        self._ledger = core.scheduler.ledger
        # By conversation and path, the calls in flight that will report on that file themselves.
        self._asking = collections.Counter[tuple[str, str]]()

    async def before_edit(self, hello: Hello, work: BeforeEdit) -> None:
        name = work.handle.conversation
        store = BaselineRows(self._ledger, name)
        folder = self._core.home.texts
        read = partial(planning.read_baselines, work.paths, folder, self._scheduler.config, hello.caller)
        try:
            texts = await self._disk.run(work.paths, read)
        except CoordinatorError:
            with self._ledger.transaction():
                store.forget(map(os.path.realpath, work.paths))  # an older one would give a wrong report
            raise
        if work.within is not None:
            replaced = [path for path in texts if not (work.may_overlap and store.is_under_way(path))]
            await self._watcher.abandon_edits(name, replaced)
        with self._ledger.transaction():
            store.save(texts, may_overlap=work.may_overlap)

    async def after_edit(self, hello: Hello, work: AfterEdit) -> results.Report:
        name = work.handle.conversation
        relay = RequestRelay(self._core, hello, work)
        jobs = self._job_runner.jobs(name)
        if work.within is not None:
            work = await self._with_paths_of_a_hook(work)
        await self._watcher.end(hello, work)
        edit, parts = await self._take_in(hello, relay, work)
        if work.within is not None and not self._scheduler.settings.report_steps:
            return self._leave_to_the_stop(name, edit)
        if work.is_deferred:
            return planning.report(edit.plan, edit.plan.decided, self._scheduler.config) | {"is_late": False}
        changed_by_git = self._watcher.mark_reported(name) if work.owed else set()
        if work.patience is not None and not parts and all(job.is_late for job in jobs.all()):
            relay.hurry(work.patience)
        asked = collections.Counter((name, path) for part in parts for path in part.group.paths)
        self._asking.update(asked)
        try:
            pending = await self._advance(relay, parts) or await self._work_off(relay, hello, work, parts)
            # Moving on to another root would cost an unfinished job its server.
            if work.owed and not jobs.has_unfinished():
                await self._job_runner.follow_fixes(relay, hello, work.handle)
                if changed_by_git:
                    await self._job_runner.account_updater.look_after_git(hello, relay, changed_by_git)
        finally:
            self._asking -= asked
        if work.owed:
            await self._checks.after_step(hello, name)
        with self._ledger.transaction():
            report = self._report(work, edit, parts, pending)
        if work.within is None and (paths := [*report["fresh"], *edit.plan.real_paths.values()]):
            config = self._scheduler.config
            report["remaining_checks"] = await asyncio.to_thread(
                listing.beyond_the_servers, paths, config, hello.caller
            )
        return report

    def _leave_to_the_stop(self, conversation: str, edit: EditPlan) -> results.Report:
        """The step's job waits there, and so do the files that have none."""
        troubles = {path: each for path, each in edit.plan.decided.items() if each["status"] != "skipped"}
        with self._ledger.transaction():
            UncheckedPaths(self._ledger, conversation).add(troubles)
        return {"files": [], "warnings": []}

    async def _with_paths_of_a_hook(self, work: AfterEdit) -> AfterEdit:
        """Without the files whose edit's start was missed, and with those that a formatter has rewritten."""
        name = work.handle.conversation
        store = BaselineRows(self._ledger, name)
        real = {named: os.path.realpath(named) for named in work.paths if named not in work.originals}
        missed = self._watcher.take_over_edits(name, (path for path in real.values() if not store.has(path)))
        paths = [named for named in work.paths if real.get(named) not in missed]
        # The host runs the user's own hooks beside ours, and all of them before the batch ends.
        jobs = self._job_runner.jobs(name)
        unreported = [path for job in jobs.all() if not job.is_late for path in jobs.owed(job)]
        if left := store.left_lately(unreported if work.step == "" else []):
            now = await asyncio.to_thread(planning.present_texts, left, self._core.home.texts)
            paths += [path for path in left if now[path] != left[path]]
        return structs.replace(work, paths=paths)

    async def _take_in(
        self, hello: Hello, relay: RequestRelay, work: AfterEdit
    ) -> tuple[EditPlan, list[_EditPart]]:
        name = work.handle.conversation
        jobs = self._job_runner.jobs(name)
        store = BaselineRows(self._ledger, name)
        waiting = {
            job.id: (job.heard_at, files) for job in jobs.all() if (files := self._at_stake(name, job))
        }
        begun = store.unended() if work.paths else {}
        folder = self._core.home.texts
        plan = partial(planning.plan_edit, work, begun, waiting, folder, self._scheduler.config, hello.caller)
        edit = await self._disk.run(work.paths, plan) if work.paths or waiting else plan()
        with self._ledger.transaction():
            for job in filter(None, map(jobs.get, edit.stale_jobs)):
                jobs.revise(job)
            builder = JobBuilder(self._core, name)
            saved = store.take(edit.present, edit.originals)
            store.save_as_reported(edit.present if work.may_overlap else {})
            written = {
                path: TextChange(
                    builder.old_text(path, saved[path]) if path in saved else SavedText("unknown"), now
                )
                for path, now in edit.present.items()
            }
            step = StepWrites(
                written,
                {"edit": written.keys()},
                edit.written_at,
                are_owed=True,
                renamed=work.renamed,
                elsewhere=work.elsewhere,
                is_in_a_run=work.within is not None,
                joins_any_job=work.owed,
            )
            groups = relay.present_server_first(edit.plan.groups)
            parts = [self._enter(work, builder, step, group, saved) for group in groups]
            builder.add_rest(edit.plan, step)
        return edit, parts

    def _at_stake(self, conversation: str, job: Job) -> list[str]:
        """The files whose change would put in doubt the errors that the job has yet to report."""
        jobs = self._job_runner.jobs(conversation)
        found = [each["path"] for each in job.progress["found"]] if job.progress else []
        has_errors = found or any(each and each.get("diagnostics") for each in jobs.owed(job).values())
        return [*jobs.changes(job), *dict.fromkeys(found)] if has_errors else []

    def _enter(
        self,
        work: AfterEdit,
        builder: JobBuilder,
        step: StepWrites,
        group: FileGroup,
        saved: Mapping[str, SavedBaseline],
    ) -> _EditPart:
        name = work.handle.conversation
        jobs = self._job_runner.jobs(name)
        job = builder.job_for(group, step)
        written = {path: step.changes[path] for path in group.paths}
        is_behind = any(path in written or not self._asking[name, path] for path in jobs.owed(job))
        if saved.keys().isdisjoint(written) and jobs.changes(job).keys() >= written.keys():  # it asks again
            builder.add(job, written, are_owed=True, renamed=work.renamed, elsewhere=work.elsewhere)
            if not work.owed:
                ToldRecord(self._ledger, name).forget_findings(job.id)  # it wants the whole answer
            return _EditPart(job.id, group, None)
        builder.add_step(job, group, step)
        # The library's plain report is on all that has changed in the file since `before_edit`.
        asked = {path: each._replace(old=saved[path].text) for path, each in written.items() if path in saved}
        return _EditPart(job.id, group, None if is_behind else written if work.owed else written | asked)

    async def _advance(self, relay: RequestRelay, parts: list[_EditPart]) -> dict[str, results.FileOutcome]:
        """Returns the outcomes that are pending."""
        jobs = self._job_runner.jobs(relay.conversation)
        pending = dict[str, results.FileOutcome]()
        for index, (job_id, (launches, paths, _), texts) in enumerate(parts):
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

    async def _work_off(
        self, relay: RequestRelay, hello: Hello, work: AfterEdit, parts: list[_EditPart]
    ) -> dict[str, results.FileOutcome]:
        """The jobs that this edit has led to, then those of earlier steps, which must not hold it up."""
        unfinished = {job.id for job in self._job_runner.unfinished(relay.conversation)}
        if any(part.job_id in unfinished for part in parts):
            return {}  # moving on would cost it its server
        if parts:
            await self._job_runner.work_off(relay, hello, work.handle, lambda job: job.purpose == "dependent")
            relay.hurry(0 if relay.is_hurried else _CATCH_UP_SECONDS)
        return await self._job_runner.work_off(relay, hello, work.handle, lambda job: work.owed)

    def _report(
        self,
        work: AfterEdit,
        edit: EditPlan,
        parts: list[_EditPart],
        pending: Mapping[str, results.FileOutcome],
    ) -> results.Report:
        name = work.handle.conversation
        by_job = {part.job_id: part for part in parts}
        jobs = self._job_runner.jobs(name)
        is_for_a_hook = work.within is not None
        has_stop = is_for_a_hook and self._scheduler.settings.block_stop
        news = ReportBuilder(
            self._ledger, name, will_follow=work.owed, is_for_a_hook=is_for_a_hook, has_stop=has_stop
        )
        asked = {path for part in parts for path in part.group.paths}
        told = ToldRecord(self._ledger, name)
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
        if work.owed:
            news.take_unchecked()
            news.take_errors_of_checks()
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
        if notices := [e for e in sorted(self._job_runner.notices.pop(name, ())) if told.is_news(e)]:
            report["notices"] = notices
        report["is_late"], report["fresh"] = news.is_late, [*news.fresh, *edit.plan.decided]
        # The report on an edit is about that edit, unless it says otherwise.
        if not parts or any(each["kind"] != "edit" for each in news.causes):
            report["causes"] = news.causes
        if work.owed and has_job_ended and (fixed := told.take_fixed_errors()):
            # It is working through what those steps broke. Its other errors may be meant to stay for now.
            report["remainder"] = {"fixed": len(fixed), "left": AccountRows(self._ledger, name).counts(fixed)}
        return report
