"""Showing an account as it is now, and closing it at the end of a run."""

import asyncio
import dataclasses
import time
from collections.abc import Mapping

from msgspec import structs

from lspfleet.base.tolerance import tolerated
from lspfleet.config.readers import language_of
from lspfleet.coordinator.checks import last_word
from lspfleet.coordinator.checks.planning import PlannedCheck
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch.relay import RequestRelay
from lspfleet.coordinator.runs import stop
from lspfleet.coordinator.runs.account_checks import NO_RULING, AccountChecks, ChecksOutcome
from lspfleet.coordinator.runs.caveats import caveat, unfinished
from lspfleet.coordinator.runs.job_runner import JobRunner
from lspfleet.coordinator.runs.last_sweep import NO_TIME, EndOfRunSweep
from lspfleet.coordinator.runs.one_off_sweeps import OneOffSweeps
from lspfleet.coordinator.runs.report_builder import ReportBuilder
from lspfleet.coordinator.runs.steps import StepWatcher
from lspfleet.coordinator.runs.stop import OpenItems
from lspfleet.coordinator.state.accounts import AccountRows
from lspfleet.coordinator.state.steps import StepRows
from lspfleet.coordinator.state.told import ToldRecord
from lspfleet.coordinator.state.writes import WriteRows
from lspfleet.protocol import results
from lspfleet.protocol.requests import GetAccount, Hello

_SLACK_SECONDS = 0.3
# The servers leave this much of a stop's time, for entering what the checks have found.
_SECONDS_FOR_THE_RULING = 3.0
_UNCONFIRMED = "its errors could not be checked again, so they may be fixed. Check with `lspfleet check`"


@dataclasses.dataclass
class _AccountQuery:
    """What one request has learnt so far. It holds even if the time runs out."""

    conversation: str
    is_final: bool
    # Something has happened since the last stop.
    is_due: bool = True
    # What the servers have left open.
    caveats: list[results.Caveat] = dataclasses.field(default_factory=list)
    ruling: ChecksOutcome = NO_RULING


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
        inquiry = _AccountQuery(name, is_final)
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
            return self._answer(work, inquiry)

    def _has_said_it_all(self, name: str) -> bool:
        """An earlier stop has, and nothing has been written or found since."""
        writes = WriteRows(self._ledger, name)
        has_unheard = ToldRecord(self._ledger, name).lacks_errors_at_the_end()
        return not (has_unheard or writes.unproved() or writes.lacks_a_verdict())

    def _late(self, name: str) -> list[results.Caveat]:
        return [unfinished(job, NO_TIME) for job in self._job_runner.unfinished(name)]

    def _out_of_time(self, name: str) -> list[results.Caveat]:
        steps = StepRows(self._ledger, name)
        unseen = steps.tops() if steps.under_way() or steps.missed() else []
        paths = {
            *WriteRows(self._ledger, name).not_passed(),
            *AccountRows(self._ledger, name).counts(),
            *unseen,
        }
        return self._late(name) or ([caveat(list(paths), NO_TIME)] if paths else [])

    async def _bring_up_to_date(
        self, hello: Hello, work: GetAccount, inquiry: _AccountQuery, deadline: float
    ) -> None:
        """The checks run while the servers finish, and then have the last word."""
        name = inquiry.conversation
        running = await self._checks.begin(hello, name)
        left = deadline - time.monotonic()
        within = None if work.within is None else max(left - min(left / 4, _SECONDS_FOR_THE_RULING), 0)
        relay = RequestRelay(self._core, hello, structs.replace(work, within=within), is_patient=True)
        try:
            async with asyncio.timeout(None if within is None else within + _SLACK_SECONDS):
                inquiry.caveats = await self._ask_servers(hello, relay, work, inquiry, running)
        except TimeoutError:
            tolerated()
            inquiry.caveats = self._out_of_time(name)
        is_proved = inquiry.is_final and not (inquiry.caveats or WriteRows(self._ledger, name).unjudged())
        deadline = min(deadline - _SLACK_SECONDS, time.monotonic() + work.timeout)
        inquiry.ruling = await self._checks.rule(
            hello, name, is_proved=is_proved, is_final=inquiry.is_final, deadline=deadline
        )

    async def _ask_servers(
        self,
        hello: Hello,
        relay: RequestRelay,
        work: GetAccount,
        inquiry: _AccountQuery,
        running: list[PlannedCheck],
    ) -> list[results.Caveat]:
        """First about the errors on the account, so that none is listed that has been fixed."""
        name = inquiry.conversation
        account = AccountRows(self._ledger, name)
        updater = self._job_runner.account_updater
        unknown = await updater.refresh(hello, relay, account.ids())
        if name == relay.conversation and self._job_runner.unfinished(name):
            for job in self._job_runner.unfinished(name) if inquiry.is_final else ():
                await self._job_runner.weigh_checks(hello, name, job)
            await self._job_runner.work_off(relay, hello, work.handle, lambda job: True)
            if relay.has_time:
                unknown = await updater.refresh(hello, relay, account.ids())
        paths = list({each.diagnostic["path"] for each in unknown if each.state == "there"})
        caveats = [caveat(paths, _UNCONFIRMED)] if paths else []
        if late := self._late(name):
            return caveats + late
        if inquiry.is_final:
            if WriteRows(self._ledger, name).unjudged():
                running = await self._checks.begin(hello, name, is_proved=False)
            caveats += await EndOfRunSweep(self._core, self._one_off_sweeps, relay, running).run()
        return caveats

    def _leftovers(self, inquiry: _AccountQuery) -> OpenItems:
        """At the end of a run, they stand in for the reports that were still owed."""
        name = inquiry.conversation
        ruling = inquiry.ruling
        news = ReportBuilder(self._ledger, name, will_follow=True)
        if inquiry.is_final:
            for job in (each for each in self._job_runner.jobs(name).all() if each.is_done):
                news.take(job, lambda path: True, (), {})
            news.take_unchecked()

        def is_checked(path: str) -> bool:
            """What a server has not got to is no gap where a check has, or is still at it."""
            language = language_of(path, self._scheduler.config)
            return last_word.has_judged(ruling.verdicts, path, language, or_will=True)

        files = _as_files(news.unheard_outcomes(), news.roots)
        caveats = inquiry.caveats + [each for each in news.caveats if each["is_news"]]
        return OpenItems(
            [each for each in AccountRows(self._ledger, name).errors() if each.id not in ruling.unconfirmed],
            [each for each in files if not (each["root"] and is_checked(each["path"]))],
            [each for each in caveats if not all(map(is_checked, each["paths"]))],
            ruling,
        )

    def _answer(self, work: GetAccount, inquiry: _AccountQuery) -> results.Account:
        name = inquiry.conversation
        left = self._leftovers(inquiry)
        if inquiry.is_final:
            WriteRows(self._ledger, name).end_run(is_proved=True)
            self._watcher.forget_visited(name)
        if work.is_stop:
            # The person has heard of its errors already, if nothing has happened since the last stop.
            left = left if inquiry.is_due else left._replace(errors=[])
            return stop.decide(self._ledger, name, left, is_continued=work.is_continued)
        if inquiry.is_final:
            ToldRecord(self._ledger, name).add_errors([each.id for each in left.errors], at_a_stop=True)
        late = [caveat([], f"`{each}` has not ended yet. Ask again") for each in left.ruling.late]
        return {
            "errors": [each.as_debt() for each in left.errors],
            "files": left.files,
            "caveats": left.caveats + left.ruling.caveats + late,
            "notes": left.ruling.notes,
        }


def _as_files(
    outcomes: Mapping[str, results.FileOutcome], roots: Mapping[str, str]
) -> list[results.FileReport]:
    """Those that were not compared with their old text."""
    return [
        {"path": path, "root": roots.get(path), **each}
        for path, each in outcomes.items()
        if each["status"] != "skipped" and not (each["status"] == "checked" and each.get("new_only"))
    ]
