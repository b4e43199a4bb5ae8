"""Showing an account as it is now, and closing it at the end of a run."""

import asyncio
from collections.abc import Mapping

from lspfleet.base.tolerance import tolerated
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import planning
from lspfleet.coordinator.dispatch.relay import Relay
from lspfleet.coordinator.runs.job_builder import cause
from lspfleet.coordinator.runs.job_runner import JobRunner
from lspfleet.coordinator.runs.one_off_sweeps import OneOffSweeps, SweepResult, caveat, unfinished
from lspfleet.coordinator.runs.report_builder import ReportBuilder
from lspfleet.coordinator.runs.steps import StepWatcher
from lspfleet.coordinator.state import accounts
from lspfleet.coordinator.state.accounts import AccountRows, place
from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.state.steps import Steps
from lspfleet.coordinator.state.told import Told
from lspfleet.coordinator.state.writes import Writes
from lspfleet.coordinator.worktrees import changes
from lspfleet.protocol import results
from lspfleet.protocol.requests import GetAccount, Hello

_SLACK_SECONDS = 0.3
_NO_TIME = "not checked in time. Check with `lspfleet check`"
_UNCONFIRMED = "its errors could not be checked again, so they may be mended. Check with `lspfleet check`"


class EndOfRun:
    """Finishes a conversation's jobs, and says what is on its account."""

    def __init__(
        self, core: Core, job_runner: JobRunner, watcher: StepWatcher, one_off_sweeps: OneOffSweeps
    ) -> None:
        self._core = core
        self._job_runner = job_runner
        self._watcher = watcher
        self._one_off_sweeps = one_off_sweeps
        self._scheduler = core.scheduler
        self._ledger = core.scheduler.ledger

    async def account(self, hello: Hello, work: GetAccount) -> results.Account:
        name = work.of or work.handle.conversation
        result: results.Account = {"errors": [], "files": [], "caveats": [], "is_news": True}
        account = AccountRows(self._ledger, name)
        is_final = work.is_final and name == work.handle.conversation
        try:
            # Whatever takes the time, the agent must hear what is known before its hook gives up.
            async with asyncio.timeout(None if work.within is None else work.within + _SLACK_SECONDS):
                if is_final:
                    await self._watcher.end_run(hello, name)
                if not (is_final and work.within is not None and self._has_said_it_all(name)):
                    result["caveats"] = await self._bring_up_to_date(hello, work, name, is_final)
        except TimeoutError:
            tolerated()
            steps = Steps(self._ledger, name)
            unseen = steps.tops() if steps.under_way() or steps.missed() else []
            paths = {*Writes(self._ledger, name).unproved(), *account.counts(), *unseen}
            result["caveats"] = self._late(name) or ([caveat(list(paths), _NO_TIME)] if paths else [])
        with self._ledger.transaction():
            result["errors"] = [
                {**each.diagnostic, "causes": each.steps, "is_certain": bool(each.is_certain)}
                for each in account.errors()
            ]
            if is_final:
                self._close(name, result)
        return result

    def _has_said_it_all(self, name: str) -> bool:
        """An earlier stop has, and nothing has been written or found since."""
        has_arrivals = any(each.brought_in for each in Steps(self._ledger, name).watches().values())
        has_unheard = Told(self._ledger, name).lacks_errors_at_the_end()
        return not (has_arrivals or has_unheard or Writes(self._ledger, name).unproved())

    def _late(self, name: str) -> list[results.Caveat]:
        return [unfinished(job, _NO_TIME) for job in self._job_runner.unfinished(name)]

    async def _bring_up_to_date(
        self, hello: Hello, work: GetAccount, name: str, is_final: bool
    ) -> list[results.Caveat]:
        relay = Relay(self._core, hello, work, is_patient=True)
        if name == relay.conversation:
            await self._job_runner.work_off(relay, hello, work.handle, lambda job: True)
        ids = AccountRows(self._ledger, name).ids()
        unknown = await self._job_runner.account_updater.refresh(hello, relay, ids)
        paths = list({each.diagnostic["path"] for each in unknown if each.state == "there"})
        caveats = [caveat(paths, _UNCONFIRMED)] if paths else []
        return caveats + (self._late(name) or (await self._last_sweep(hello, relay) if is_final else []))

    async def _last_sweep(self, hello: Hello, relay: Relay) -> list[results.Caveat]:
        """Find what the run broke and no step has shown."""
        writes = Writes(self._ledger, relay.conversation)
        folder = self._core.home.texts
        unswept = await asyncio.to_thread(changes.net_of, folder, writes.unproved(only_unswept=True))
        # A private edit's own file has had no shortcut. What is new there since is somebody else's doing.
        judged = unswept.keys() - writes.unjudged().keys()
        step = cause("unsure" if writes.contested() else "edit", unswept)
        has_unjudged = bool(unswept.keys() - judged)
        sweeps = await self._sweep(hello, relay, unswept, may_copy=has_unjudged, with_dependents=has_unjudged)
        for each in sweeps:
            self._enter(relay, each, [e for e in each.found if e["path"] not in judged], step)

        watches = Steps(self._ledger, relay.conversation).watches().values()
        if brought_in := {path: change for each in watches for path, change in each.brought_in.items()}:
            sweeps += await self._find_clashes(hello, relay, brought_in)
        caveats = [unfinished(each.job, _NO_TIME) for each in sweeps if not each.job.is_done]
        # A step that had a job has told of its own troubles.
        untold = judged | writes.contested().keys()
        for each in sweeps:
            has_failed = each.job.progress and each.job.progress.get("is_given_up")
            for reason, paths in each.gaps.items():
                if not (untold if has_failed else untold - judged).isdisjoint(paths):
                    caveats.append(caveat(paths, reason))
        return caveats

    async def _find_clashes(
        self, hello: Hello, relay: Relay, brought_in: Mapping[str, TextChange]
    ) -> list[SweepResult]:
        """The errors that go when its own work is undone, and also when what git brought in is."""
        history = Writes(self._ledger, relay.conversation).all()
        own = await asyncio.to_thread(changes.net_of, self._core.home.texts, history)
        ours = await self._sweep(hello, relay, own)
        if not any(accounts.unexplained(self._ledger, each.job.root, each.found) for each in ours):
            return ours
        theirs = await self._sweep(hello, relay, brought_in, may_copy=True)
        by_git = {place(error) for each in theirs for error in each.found}
        for each in ours:
            self._enter(relay, each, [e for e in each.found if place(e) in by_git], cause("unsure", own))
        return ours + theirs

    async def _sweep(
        self,
        hello: Hello,
        relay: Relay,
        undone: Mapping[str, TextChange],
        *,
        may_copy: bool = False,
        with_dependents: bool = True,
    ) -> list[SweepResult]:
        """Without a copy, a config stays as it is."""
        planned = await asyncio.to_thread(
            planning.plan_step, undone, self._core.work_trees, self._scheduler.config, hello.caller
        )
        found = planned.plan.groups
        found = await self._one_off_sweeps.with_dependents(relay, found) if with_dependents else found
        groups = [
            group._replace(
                paths=[
                    each
                    for each in group.paths
                    if may_copy or (undone[each].is_plain and not planning.is_input(each, group))
                ]
            )
            for group in relay.present_server_first(found)
        ]
        return [
            await self._one_off_sweeps.sweep(relay, each, undone, may_copy=may_copy)
            for each in groups
            if each.paths
        ]

    def _enter(
        self, relay: Relay, sweep: SweepResult, found: list[results.Diagnostic], step: results.Cause
    ) -> None:
        with self._ledger.transaction():
            news = accounts.unexplained(self._ledger, sweep.job.root, found)
            AccountRows(self._ledger, relay.conversation).add(
                sweep.job._replace(steps=[step]), news, sweep.saved_answers
            )

    def _close(self, name: str, result: results.Account) -> None:
        """The account stands in for the reports that were still owed, but for their troubles."""
        told = Told(self._ledger, name)
        writes = Writes(self._ledger, name)
        steps = Steps(self._ledger, name)
        result["is_news"] = writes.has_any_in_this_run() or told.lacks_errors_at_the_end()
        news = ReportBuilder(self._ledger, name, will_follow=True)
        for job in self._job_runner.jobs(name).all():
            if job.is_done:
                news.take(job, lambda path: True, (), {})
        news.take_unchecked()
        result["caveats"] += [each for each in news.caveats if each["is_news"]]
        result["files"] += _as_files(news.unheard_outcomes(), news.roots)
        writes.end_run(is_proved=True)
        told.add_errors_at_the_end()
        for watch in steps.watches().values():
            steps.watch(watch._replace(brought_in={}))
        self._watcher.forget_visited(name)


def _as_files(outcomes: Mapping[str, results.Outcome], roots: Mapping[str, str]) -> list[results.FileReport]:
    """Those that were not compared with their old text."""
    return [
        {"path": path, "root": roots.get(path), **each}
        for path, each in outcomes.items()
        if each["status"] != "skipped" and not (each["status"] == "checked" and each.get("new_only"))
    ]
