"""Showing an account as it is now, and closing it at the end of a run."""

import asyncio
import dataclasses
import time
from collections.abc import Mapping

from msgspec import structs

from lspfleet.base.tolerance import tolerated
from lspfleet.config import routing
from lspfleet.coordinator.checks import last_word
from lspfleet.coordinator.checks.planning import Planned
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import planning
from lspfleet.coordinator.dispatch.relay import Relay
from lspfleet.coordinator.runs.account_checks import NO_RULING, AccountChecks, Ruling
from lspfleet.coordinator.runs.job_builder import cause, cause_of
from lspfleet.coordinator.runs.job_runner import JobRunner
from lspfleet.coordinator.runs.one_off_sweeps import OneOffSweeps, SweepResult, caveat, unfinished
from lspfleet.coordinator.runs.parents import OpenWork, Parents
from lspfleet.coordinator.runs.report_builder import ReportBuilder
from lspfleet.coordinator.runs.steps import StepWatcher
from lspfleet.coordinator.state import accounts
from lspfleet.coordinator.state.accounts import AccountError, AccountRows, place
from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.state.steps import Steps, Watch
from lspfleet.coordinator.state.stops import Stops
from lspfleet.coordinator.state.told import Told
from lspfleet.coordinator.state.writes import Writes
from lspfleet.coordinator.worktrees import changes, states
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.files.checkouts import is_within
from lspfleet.protocol import results
from lspfleet.protocol.facts import fact_about
from lspfleet.protocol.requests import GetAccount, Hello

_SLACK_SECONDS = 0.3
# The servers leave this much of a stop's time, for entering what the checks have found.
_SECONDS_FOR_THE_RULING = 3.0
_NO_TIME = "not checked in time. Check with `lspfleet check`"
_UNCONFIRMED = "its errors could not be checked again, so they may be mended. Check with `lspfleet check`"


@dataclasses.dataclass
class _Inquiry:
    """What one request has learnt so far. It holds even if the time runs out."""

    conversation: str
    is_final: bool
    # Something has happened since the last stop.
    is_due: bool = True
    # What the servers have left open.
    caveats: list[results.Caveat] = dataclasses.field(default_factory=list)
    ruling: Ruling = NO_RULING


class EndOfRun:
    """Finishes a conversation's jobs, and says what is on its account."""

    def __init__(
        self,
        core: Core,
        job_runner: JobRunner,
        watcher: StepWatcher,
        one_off_sweeps: OneOffSweeps,
        checks: AccountChecks,
    ) -> None:
        self._core = core
        self._job_runner = job_runner
        self._watcher = watcher
        self._one_off_sweeps = one_off_sweeps
        self._checks = checks
        self._scheduler = core.scheduler
        self._ledger = core.scheduler.ledger

    async def account(self, hello: Hello, work: GetAccount) -> results.Account:
        name = work.of or work.handle.conversation
        is_final = work.is_final and name == work.handle.conversation
        inquiry = _Inquiry(name, is_final)
        deadline = time.monotonic() + (work.wait + work.timeout if work.within is None else work.within)
        try:
            # Whatever takes the time, the agent must hear what is known before its hook gives up.
            async with asyncio.timeout(None if work.within is None else work.within + _SLACK_SECONDS):
                if is_final:
                    await self._watcher.end_run(hello, name)
                inquiry.is_due = not (work.is_stop and self._has_said_it_all(name))
                if inquiry.is_due:
                    await self._bring_up_to_date(hello, work, inquiry, deadline)
        except TimeoutError:
            tolerated()
            inquiry.caveats = inquiry.caveats or self._out_of_time(name)
        with self._ledger.transaction():
            return self._close(work, inquiry) if is_final else self._as_it_is(inquiry)

    def _has_said_it_all(self, name: str) -> bool:
        """An earlier stop has, and nothing has been written or found since."""
        writes = Writes(self._ledger, name)
        has_unheard = Told(self._ledger, name).lacks_errors_at_the_end()
        return not (has_unheard or writes.unproved() or writes.lacks_a_verdict())

    def _late(self, name: str) -> list[results.Caveat]:
        return [unfinished(job, _NO_TIME) for job in self._job_runner.unfinished(name)]

    def _out_of_time(self, name: str) -> list[results.Caveat]:
        steps = Steps(self._ledger, name)
        unseen = steps.tops() if steps.under_way() or steps.missed() else []
        paths = {*Writes(self._ledger, name).not_passed(), *AccountRows(self._ledger, name).counts(), *unseen}
        return self._late(name) or ([caveat(list(paths), _NO_TIME)] if paths else [])

    async def _bring_up_to_date(
        self, hello: Hello, work: GetAccount, inquiry: _Inquiry, deadline: float
    ) -> None:
        """The checks run while the servers finish, and then have the last word."""
        name = inquiry.conversation
        running = await self._checks.begin(hello, name)
        left = deadline - time.monotonic()
        within = None if work.within is None else max(left - min(left / 4, _SECONDS_FOR_THE_RULING), 0)
        relay = Relay(self._core, hello, structs.replace(work, within=within), is_patient=True)
        try:
            async with asyncio.timeout(None if within is None else within + _SLACK_SECONDS):
                inquiry.caveats = await self._ask_servers(hello, relay, work, inquiry, running)
        except TimeoutError:
            tolerated()
            inquiry.caveats = self._out_of_time(name)
        is_proved = inquiry.is_final and not (inquiry.caveats or Writes(self._ledger, name).unjudged())
        deadline = min(deadline - _SLACK_SECONDS, time.monotonic() + work.timeout)
        inquiry.ruling = await self._checks.rule(
            hello, name, is_proved=is_proved, is_final=inquiry.is_final, deadline=deadline
        )

    async def _ask_servers(
        self, hello: Hello, relay: Relay, work: GetAccount, inquiry: _Inquiry, running: list[Planned]
    ) -> list[results.Caveat]:
        """First about the errors on the account, so that none is listed that has been fixed."""
        name = inquiry.conversation
        account = AccountRows(self._ledger, name)
        updater = self._job_runner.account_updater
        unknown = await updater.refresh(hello, relay, account.ids())
        if name == relay.conversation and self._job_runner.unfinished(name):
            await self._job_runner.work_off(relay, hello, work.handle, lambda job: True)
            if relay.has_time:
                unknown = await updater.refresh(hello, relay, account.ids())
        paths = list({each.diagnostic["path"] for each in unknown if each.state == "there"})
        caveats = [caveat(paths, _UNCONFIRMED)] if paths else []
        if late := self._late(name):
            return caveats + late
        return caveats + (await self._last_sweep(hello, relay, running) if inquiry.is_final else [])

    async def _last_sweep(self, hello: Hello, relay: Relay, running: list[Planned]) -> list[results.Caveat]:
        """Find what the run broke and no step has shown."""
        writes = Writes(self._ledger, relay.conversation)
        folder = self._core.home.texts
        unswept = await asyncio.to_thread(changes.net_of, folder, writes.unproved(only_unswept=True))
        # A private edit's own file has had no shortcut. What is new there since is somebody else's doing.
        judged = unswept.keys() - writes.unjudged().keys()
        # A type check that is running proves more than this sweep would.
        checked = {path for path in judged for each in running if self._covers(each, path)}
        unswept = {path: each for path, each in unswept.items() if path not in checked}
        step = cause_of(unswept, writes.kinds())
        has_unjudged = bool(unswept.keys() - judged)
        sweeps = await self._sweep(hello, relay, unswept, may_copy=has_unjudged, with_dependents=has_unjudged)
        for each in sweeps:
            self._enter(relay, each, [e for e in each.found if e["path"] not in judged], step)

        for watch in Steps(self._ledger, relay.conversation).watches().values():
            if any(is_within(path, watch.top) for path in writes.brought_in(only_in_this_run=True)):
                sweeps += await self._find_clashes(hello, relay, watch, running)
        caveats = [unfinished(each.job, _NO_TIME) for each in sweeps if not each.job.is_done]
        # A step that had a job has told of its own troubles.
        untold = judged | writes.contested().keys()
        for each in sweeps:
            has_failed = each.job.progress and each.job.progress.get("is_given_up")
            for reason, paths in each.gaps.items():
                if not (untold if has_failed else untold - judged).isdisjoint(paths):
                    caveats.append(caveat(paths, reason))
        return caveats

    def _covers(self, planned: Planned, path: str) -> bool:
        language = routing.language_of(path, self._scheduler.config)
        is_its_kind = planned.is_about_types and planned.check.tool.language == language
        return is_its_kind and is_within(path, planned.check.folder)

    async def _find_clashes(
        self, hello: Hello, relay: Relay, watch: Watch, running: list[Planned]
    ) -> list[SweepResult]:
        """The errors that neither the checkout had before a merge, nor any commit that was brought in."""
        config = self._scheduler.config
        writes = Writes(self._ledger, relay.conversation)
        git = Git(watch.top, config, hello.env)
        interest = self._core.work_trees.interest(config)
        folder = self._core.home.texts
        work = OpenWork.of(writes)
        parents = await asyncio.to_thread(Parents, git, work, watch.parents, interest, folder)
        earlier = await asyncio.to_thread(
            parents.before_the_merge, has_earlier_work=writes.has_own_before_an_arrival()
        )
        sweeps: list[SweepResult] = []
        suspects: list[tuple[SweepResult, list[results.Diagnostic]]] = []
        for index, state in enumerate(earlier):
            undone = {path: e for path, e in state.items() if not any(self._covers(c, path) for c in running)}
            found = await self._sweep(hello, relay, undone, may_copy=True)
            sweeps += found
            places = {place(error) for each in found for error in each.found}
            if not index:
                suspects = [(e, accounts.unexplained(self._ledger, e.job.root, e.found)) for e in found]
            suspects = [(each, [e for e in errors if place(e) in places]) for each, errors in suspects]
            if not any(errors for _, errors in suspects):
                break
        step = cause_of(work.brought_in, writes.kinds())
        if any(errors for _, errors in suspects) and (
            now := await asyncio.to_thread(states.load, folder, watch.state)
        ):
            others = await asyncio.to_thread(work.written_by_others, watch.top, now)
            step = cause("unsure", work.brought_in) if any(map(interest.wants, others)) else step
        for each, errors in suspects:
            self._enter(relay, each, errors, step)
        return sweeps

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

    def _as_it_is(self, inquiry: _Inquiry) -> results.Account:
        ruling = inquiry.ruling
        errors = AccountRows(self._ledger, inquiry.conversation).errors()
        late = [caveat([], f"`{each}` has not ended yet. Ask again") for each in ruling.late]
        return {
            "errors": [_as_debt(each) for each in errors if each.id not in ruling.unconfirmed],
            "files": [],
            "caveats": self._still_open(inquiry.caveats, ruling) + ruling.caveats + late,
            "notes": ruling.notes,
        }

    def _still_open(self, caveats: list[results.Caveat], ruling: Ruling) -> list[results.Caveat]:
        """What a server has not got to is no gap where a check has, or is still at it."""
        return [each for each in caveats if not all(self._is_judged(path, ruling) for path in each["paths"])]

    def _is_judged(self, path: str, ruling: Ruling) -> bool:
        return last_word.has_judged(
            ruling.verdicts, path, routing.language_of(path, self._scheduler.config), or_will=True
        )

    def _close(self, work: GetAccount, inquiry: _Inquiry) -> results.Account:
        """The account stands in for the reports that were still owed, but for their troubles."""
        name = inquiry.conversation
        ruling = inquiry.ruling
        result = self._as_it_is(inquiry)
        news = ReportBuilder(self._ledger, name, will_follow=True)
        for job in self._job_runner.jobs(name).all():
            if job.is_done:
                news.take(job, lambda path: True, (), {})
        news.take_unchecked()
        caveats = self._still_open([each for each in news.caveats if each["is_news"]], ruling)
        files = _as_files(news.unheard_outcomes(), news.roots)
        result["files"] = [e for e in files if not (e["root"] and self._is_judged(e["path"], ruling))]
        result["caveats"] += caveats
        Writes(self._ledger, name).end_run(is_proved=True)
        self._watcher.forget_visited(name)
        errors = [e for e in AccountRows(self._ledger, name).errors() if e.id not in ruling.unconfirmed]
        if not work.is_stop:
            Told(self._ledger, name).add_errors([each.id for each in errors], at_a_stop=True)
            return result
        return self._at_a_stop(
            work, inquiry, errors, result["files"], self._still_open(inquiry.caveats, ruling) + caveats
        )

    def _at_a_stop(
        self,
        work: GetAccount,
        inquiry: _Inquiry,
        errors: list[AccountError],
        files: list[results.FileReport],
        caveats: list[results.Caveat],
    ) -> results.Account:
        """All that it lists blocks the stop. What is left over goes into the notes, for the person."""
        name = inquiry.conversation
        ruling = inquiry.ruling
        told = Told(self._ledger, name)
        stops = Stops(self._ledger, name)
        notes = [each for each in ruling.notes if told.is_news(each)]
        notes += [
            f"`{each}` is still running. The agent gets its result in the next run." for each in ruling.late
        ]
        heard = told.errors_at_stops()
        unheard = [each for each in errors if each.id not in heard]
        if stops.may_block(is_continued=work.is_continued):
            files = [each for each in files if _is_news(each, told)]
            caveats = caveats + [
                each for each in ruling.caveats if told.is_news(each["reason"].partition(" It ends with")[0])
            ]
            if unheard or files or caveats:
                stops.add_block()
                told.add_errors([each.id for each in unheard], at_a_stop=True)
                return {
                    "errors": list(map(_as_debt, unheard)),
                    "files": files,
                    "caveats": caveats,
                    "notes": notes,
                }
        elif files or caveats:
            notes.append("Some of the agent's changes were not checked. See `lspfleet check --since HEAD`.")
        stops.end_run()
        remaining = [each.diagnostic["path"] for each in errors] if inquiry.is_due else []
        return {"errors": [], "files": [], "caveats": [], "notes": notes, "remaining": remaining}


def _is_news(file: results.FileReport, told: Told) -> bool:
    """A hook says each trouble only once."""
    return file["status"] not in ("unavailable", "unconfirmed") or told.is_news(fact_about(file))


def _as_debt(error: AccountError) -> results.Debt:
    return {**error.diagnostic, "causes": error.steps, "is_certain": bool(error.is_certain)}


def _as_files(outcomes: Mapping[str, results.Outcome], roots: Mapping[str, str]) -> list[results.FileReport]:
    """Those that were not compared with their old text."""
    return [
        {"path": path, "root": roots.get(path), **each}
        for path, each in outcomes.items()
        if each["status"] != "skipped" and not (each["status"] == "checked" and each.get("new_only"))
    ]
