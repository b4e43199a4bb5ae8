"""Giving the project's own checks the last word on a conversation's account."""

import asyncio
import collections
import itertools
import logging
import time
from collections.abc import Collection, Coroutine, Mapping
from typing import Any, NamedTuple

from lspfleet.base.tolerance import tolerated
from lspfleet.coordinator.checks import judge, last_word, own_checks
from lspfleet.coordinator.checks.judge import CheckJudge, PendingVerdicts
from lspfleet.coordinator.checks.last_word import ServerError
from lspfleet.coordinator.checks.planning import PlannedCheck
from lspfleet.coordinator.checks.verdicts import CheckVerdict, gaps
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.runs.caveats import caveat
from lspfleet.coordinator.runs.check_errors import CheckErrors
from lspfleet.coordinator.runs.parents import MergeParents, Undone, UnpassedWrites
from lspfleet.coordinator.state.accounts import AccountRows
from lspfleet.coordinator.state.jobs import Job
from lspfleet.coordinator.state.ledger import LedgerLost
from lspfleet.coordinator.state.steps import StepRows
from lspfleet.coordinator.state.writes import WriteRows
from lspfleet.coordinator.worktrees import changes
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.errors import FleetError, Unavailable
from lspfleet.files import checkouts
from lspfleet.files.checkouts import is_within
from lspfleet.protocol import results
from lspfleet.protocol.requests import Hello

log = logging.getLogger(__name__)

# A check starts while the model thinks if the conversation has been idle for so long, and it is this quick.
_IDLE_SECONDS = 3.0
_QUICK_SECONDS = 2.0
# Such checks then rest, so that they take at most this share of one core.
_SHARE_OF_A_CORE = 0.2
# In place of one sweep, it runs now, at the stop, and for the earlier state if it fails.
_RUNS_OF_A_CHECK = 3


class _CheckedWork(NamedTuple):
    """One conversation's open work, and the checks that it calls for."""

    planned: list[PlannedCheck]
    history: UnpassedWrites
    # With what git has brought in.
    undone: Undone
    # The files that no server reads.
    unread: Undone
    kinds: Mapping[str, results.StepKind]
    last_write: int
    # By top, why a checkout's checks could not be planned.
    problems: dict[str, str]

    def kinds_with_others(self) -> dict[str, results.StepKind]:
        """What others have written meanwhile puts a check's finding in doubt."""
        held = {each.checkout for each in self.planned}
        others = (path for each in held for path in self.history.written_by_others(each.tree, each.state))
        rewritten = self.history.rewritten_by_others()
        return {**self.kinds, **dict.fromkeys([*others, *rewritten], "unsure")}


class ChecksOutcome(NamedTuple):
    """What the checks have left open. What they have decided is on the account."""

    caveats: list[results.Caveat]
    # The commands of those that have not ended, and why the findings of others do not count.
    late: list[str]
    notes: list[str]
    # The errors on the account that their check has not confirmed.
    unconfirmed: set[int]
    verdicts: list[CheckVerdict]


NO_RULING = ChecksOutcome([], [], [], set(), [])


class AccountChecks:
    """Runs the checks for what conversations have written, and enters their verdicts."""

    def __init__(self, core: Core, check_judge: CheckJudge) -> None:
        self._core = core
        self._judge = check_judge
        self._scheduler = core.scheduler
        self._ledger = core.scheduler.ledger
        # By conversation, the work that nobody waits for. What has begun to run goes on if it is cancelled.
        self._background: dict[str, asyncio.Task[None]] = {}
        # By conversation, its last write for which the data files have been parsed, and the quick checks run.
        self._parsed = collections.Counter[str]()
        self._prepared = collections.Counter[str]()
        self._resting_until = 0.0

    def _replace_background(self, name: str, task: asyncio.Task[None] | None) -> None:
        if earlier := self._background.pop(name, None):
            earlier.cancel()
        if task:
            self._background[name] = task
            task.add_done_callback(
                lambda _: self._background.get(name) is task and self._background.pop(name)
            )

    def _in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """The next stop does it again if it fails."""

        async def run() -> None:
            try:
                await work
            except (FleetError, LedgerLost):
                tolerated()
            except Exception:
                log.exception("a project's checks failed")

        task = self._core.tasks.start(run())
        task.add_done_callback(lambda _: work.close())  # it may be cancelled before it has begun
        return task

    async def _work(self, hello: Hello, name: str, faulty: Collection[str]) -> _CheckedWork:
        config = self._scheduler.config
        folder = self._core.home.texts
        writes = WriteRows(self._ledger, name)
        work = UnpassedWrites.of(writes)
        unread, kinds, last_write = writes.unread(), writes.kinds(), writes.last_id()
        watches = StepRows(self._ledger, name).watches()
        interest = self._core.work_trees.interest(config)
        tops = await asyncio.to_thread(judge.tops_of, [*work.both, *faulty], config)
        planned = []
        problems = {}
        for top in tops:
            commits = watches[top].parents if top in watches else []
            git = Git(top, config, hello.env)
            inner = [
                each for each in tops if each.startswith(f"{top}/") and checkouts.is_linked_worktree(each)
            ]
            try:
                parents = await asyncio.to_thread(MergeParents, git, work, commits, interest, folder)
                states = [_outside(inner, each) for each in await asyncio.to_thread(parents.before_the_run)]
                planned += await self._judge.plan(top, states, faulty, hello.caller)
            except Unavailable as problem:
                problems[top] = str(problem)
        undone, unread_net = await asyncio.to_thread(
            lambda: [changes.net_of(folder, e) for e in (work.both, unread)]
        )
        return _CheckedWork(planned, work, undone, unread_net, kinds, last_write, problems)

    # Between steps

    async def after_step(self, hello: Hello, name: str) -> None:
        """Parse the data files that it wrote, and have the quick checks run while the model thinks."""
        writes = WriteRows(self._ledger, name)
        if self._parsed[name] == (last_write := writes.last_id()):
            return
        self._parsed[name] = last_write
        config = self._scheduler.config
        if history := {path: e for path, e in writes.unread().items() if own_checks.has_parser(path, config)}:
            undone = await asyncio.to_thread(changes.net_of, self._core.home.texts, history)
            verdict = await asyncio.to_thread(own_checks.syntax, undone, config, {})
            with self._ledger.transaction():
                CheckErrors(AccountRows(self._ledger, name), undone, writes.kinds()).enter(
                    verdict, list(verdict.new)
                )
        if config.settings.block_stop and name not in self._background and writes.lacks_a_verdict():
            self._replace_background(name, self._in_background(self._while_idle(hello, name)))

    async def _while_idle(self, hello: Hello, name: str) -> None:
        """Their results wait in the cache. They never take the room of a server."""
        while name in self._parsed and self._prepared[name] != (last_write := self._parsed[name]):
            await asyncio.sleep(max(_IDLE_SECONDS, self._resting_until - time.monotonic()))
            if last_write != self._parsed[name] or self._resting_until > time.monotonic():
                continue
            self._prepared[name] = last_write
            if self._has_room() and (owner := self._scheduler.ownership.get(name)) and owner.state == "turn":
                await self._run_quick_checks(hello, name)

    async def _run_quick_checks(self, hello: Hello, name: str) -> None:
        began = time.monotonic()
        self._resting_until = began + _QUICK_SECONDS / _SHARE_OF_A_CORE

        def is_quick(planned: PlannedCheck) -> bool:
            seconds = self._judge.runner.last_seconds(planned)
            return planned.only is not None if seconds is None else seconds <= _QUICK_SECONDS

        work = await self._work(hello, name, [])
        await self._judge.start(list(filter(is_quick, work.planned))).task
        self._resting_until = began + (time.monotonic() - began) / _SHARE_OF_A_CORE

    def _has_room(self) -> bool:
        count, mib = self._ledger.execute("SELECT count(*), total(memory_mib) FROM servers").fetchone()
        settings = self._scheduler.settings
        return bool(count + 2 <= settings.max_servers and mib < settings.memory_budget_mib / 2)

    # In place of a long sweep

    async def seconds_for(self, hello: Hello, name: str, job: Job) -> float | None:
        """What it would cost the checks to judge all that the job's server covers. None if they cannot."""
        work = await self._work(hello, name, [])
        able = [each for each in work.planned if _covers(each, job) and await self._judge.counts(each)]
        if not (able and self._scheduler.settings.block_stop and self._has_room()):
            return None
        costs = [self._judge.runner.last_seconds(each) or each.check.tool.untried_seconds for each in able]
        return _RUNS_OF_A_CHECK * sum(costs) if all(costs) else None

    def take_over(self, hello: Hello, name: str) -> None:
        """Run the type checks soon. If the conversation writes again meanwhile, its stop must do so anew."""
        self._replace_background(name, self._in_background(self._run_type_checks(hello, name)))

    async def _run_type_checks(self, hello: Hello, name: str) -> None:
        await asyncio.sleep(self._resting_until - time.monotonic())
        began = time.monotonic()
        work = await self._work(hello, name, [])
        verdicts = self._judge.start([each for each in work.planned if each.is_about_types], is_proved=False)
        await verdicts.task
        self._resting_until = began + (time.monotonic() - began) / _SHARE_OF_A_CORE
        account = AccountRows(self._ledger, name)
        known = [(e.diagnostic, e.root, e.language) for e in account.present() if not e.check_id]
        complaints = await asyncio.to_thread(judge.complaints, known, self._scheduler.config, hello.caller)
        kinds = await asyncio.to_thread(work.kinds_with_others)
        with self._ledger.transaction():
            is_current = WriteRows(self._ledger, name).last_id() == work.last_write
            for verdict, news in zip(
                verdicts.all, last_word.additions(verdicts.all, complaints), strict=True
            ):
                if is_current and not verdict.obstacle:
                    CheckErrors(account, work.undone, kinds).enter(verdict, news)

    # When the account is asked for

    async def begin(self, hello: Hello, name: str, *, is_proved: bool = True) -> list[PlannedCheck]:
        """Start those that no server's proof stands for. Returns the type checks among them that count."""
        self._parsed.pop(name, None)
        self._prepared.pop(name, None)
        work = await self._work(hello, name, self._faulty(name))
        planned = [each for each in work.planned if each.program and not (is_proved and each.stood_for_by)]
        task = self._judge.start(planned, is_proved=is_proved).task if self._has_room() else None
        self._replace_background(name, task)
        return [each for each in planned if each.is_about_types and await self._judge.counts(each)]

    def _faulty(self, name: str) -> set[str]:
        return {each.diagnostic["path"] for each in AccountRows(self._ledger, name).present()}

    async def rule(
        self, hello: Hello, name: str, *, is_proved: bool, is_final: bool, deadline: float
    ) -> ChecksOutcome:
        """Unless the servers' answer `is_proved`, even the checks that they stand for are run."""
        faulty = self._faulty(name)
        work = await self._work(hello, name, faulty)
        verdicts = self._judge.start(work.planned, faulty=faulty, is_proved=is_proved)
        self._replace_background(name, verdicts.task)
        await verdicts.wait(deadline - time.monotonic())
        ruling = await self._apply(hello, name, work, verdicts.all, is_final=is_final)
        if ruling.late:
            self._background.pop(name, None)
            later = self._apply_later(hello, name, work, verdicts, is_final=is_final)
            self._replace_background(name, self._in_background(later))
        return ruling

    async def _apply_later(
        self, hello: Hello, name: str, work: _CheckedWork, verdicts: PendingVerdicts, *, is_final: bool
    ) -> None:
        """What they find is told with the next report."""
        await verdicts.task
        await self._apply(hello, name, work, verdicts.all, is_final=is_final, is_late=True)

    async def _apply(
        self,
        hello: Hello,
        name: str,
        work: _CheckedWork,
        verdicts: list[CheckVerdict],
        *,
        is_final: bool,
        is_late: bool = False,
    ) -> ChecksOutcome:
        """If it `is_late`, the servers' errors may be from newer work than the verdicts are."""
        config = self._scheduler.config
        account = AccountRows(self._ledger, name)
        writes = WriteRows(self._ledger, name)
        is_outdated = is_late and writes.last_id() != work.last_write
        of_servers = [each for each in account.present() if not each.check_id]

        def examine() -> tuple[list[CheckVerdict], list[ServerError], set[str]]:
            own = own_checks.both(work.undone, work.unread, config, {})
            complaints = judge.complaints(
                ((e.diagnostic, e.root, e.language) for e in of_servers), config, hello.caller
            )
            return own, complaints, judge.removed_names(work.undone, config, {}) if complaints else set()

        own, complaints, removed = await asyncio.to_thread(examine)
        verdicts = [*own, *verdicts]
        has_news = any(each.new for each in verdicts)
        kinds = await asyncio.to_thread(work.kinds_with_others) if has_news else work.kinds
        holding = last_word.holding(complaints, verdicts, removed)
        holding = [each or is_outdated for each in holding]
        held = list(itertools.compress(complaints, holding))
        patterns = dict(rule for e in config.settings.servers.values() for rule in e.repeats_checker.items())
        are_distinct, additions = last_word.without_repeats(held, verdicts, patterns)
        held_ids = [each.id for each in itertools.compress(of_servers, holding)]
        kept = set(held_ids if is_outdated else itertools.compress(held_ids, are_distinct))
        unsettled = {each.identity for each in verdicts if each.is_late or each.obstacle}
        with self._ledger.transaction():
            account.remove(each.id for each in of_servers if each.id not in kept)
            known = {"", *(each.identity for each in verdicts)}
            account.remove(e.id for e in account.present() if e.check_id not in known and not work.problems)
            for verdict, news in zip(verdicts, additions, strict=True):
                if verdict.identity not in unsettled:
                    CheckErrors(account, work.undone, kinds).enter(verdict, news)
            present = account.present()
            # A gap is told with the next stop, if this one is over.
            if is_final and not any(each.is_late or (is_late and each.has_gap) for each in verdicts):
                has_passed = not (present or work.problems or any(each.has_gap for each in verdicts))
                writes.record_verdict(work.last_write, has_passed=has_passed)
                if has_passed and not is_outdated:
                    StepRows(self._ledger, name).forget_parents()
        caveats = [caveat([top], f"its checks cannot run: {why}") for top, why in work.problems.items()]
        return ChecksOutcome(
            caveats + [caveat([folder], reason) for folder, reason in gaps(verdicts)],
            [each.check.command for each in verdicts if each.is_late],
            list(dict.fromkeys(last_word.advice(each) for each in verdicts if each.advisory)),
            {each.id for each in present if each.check_id in unsettled},
            verdicts,
        )


def _covers(planned: PlannedCheck, job: Job) -> bool:
    check = planned.check
    return planned.is_about_types and job.server in check.tool.servers and is_within(job.root, check.folder)


def _outside(folders: list[str], undone: Undone) -> Undone:
    return {path: each for path, each in undone.items() if not any(is_within(path, e) for e in folders)}
