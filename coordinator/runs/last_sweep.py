"""The sweeps at the end of a run, for the writes that no step has judged and for what a merge has broken."""

import asyncio
from collections.abc import Collection, Mapping
from functools import partial

from lspfleet.config.readers import language_of
from lspfleet.coordinator.checks.planning import PlannedCheck
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import planning
from lspfleet.coordinator.dispatch.relay import RequestRelay
from lspfleet.coordinator.runs.caveats import caveat, unfinished
from lspfleet.coordinator.runs.job_builder import cause, cause_of
from lspfleet.coordinator.runs.one_off_sweeps import OneOffSweeps, SweepResult
from lspfleet.coordinator.runs.parents import MergeParents, UnpassedWrites
from lspfleet.coordinator.state import accounts
from lspfleet.coordinator.state.accounts import AccountRows, place
from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.state.steps import StepRows, WatchedTree
from lspfleet.coordinator.state.writes import WriteRows
from lspfleet.coordinator.worktrees import changes, states
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.coordinator.worktrees.work_tree import WorkTree
from lspfleet.files.checkouts import is_within
from lspfleet.findings.saved_answers import findings_in
from lspfleet.protocol import results

NO_TIME = "not checked in time. Check with `lspfleet check`"


class EndOfRunSweep:
    """Puts what it finds on one conversation's account."""

    def __init__(
        self, core: Core, one_off_sweeps: OneOffSweeps, relay: RequestRelay, running: list[PlannedCheck]
    ) -> None:
        """It leaves to the type checks that are `running` what they will see anyway."""
        self._core = core
        self._config = core.scheduler.config
        self._ledger = core.scheduler.ledger
        self._folder = core.home.texts
        self._one_off_sweeps = one_off_sweeps
        self._relay = relay
        self._type_checks = [each.check for each in running]
        self._writes = WriteRows(self._ledger, relay.conversation)

    async def run(self) -> list[results.Caveat]:
        """Returns what it could not judge."""
        writes = self._writes
        unjudged = await asyncio.to_thread(changes.net_of, self._folder, writes.unjudged())
        sweeps = await self._sweep(unjudged)
        watches = StepRows(self._ledger, self._relay.conversation).watches().values()
        for each in (each for each in sweeps if each.found):
            around = [watch for watch in watches if is_within(each.job.root, watch.top)]
            self._enter(each, each.found, await self._cause(unjudged, around))

        brought_in = writes.brought_in(only_in_this_run=True)
        for watch in watches:
            if any(is_within(path, watch.top) for path in brought_in):
                sweeps += await self._find_clashes(watch)
        caveats = [unfinished(each.job, NO_TIME) for each in sweeps if not each.job.is_done]
        # A step that had a job has told of its own troubles.
        untold = writes.contested().keys()
        for each in sweeps:
            caveats += [
                caveat(paths, why) for why, paths in each.gaps.items() if not untold.isdisjoint(paths)
            ]
        return caveats

    def _is_checked(self, path: str) -> bool:
        language = language_of(path, self._config)
        return any(
            each.tool.language == language and is_within(path, each.folder) for each in self._type_checks
        )

    async def _find_clashes(self, watch: WatchedTree) -> list[SweepResult]:
        """The errors that neither the checkout had before a merge, nor any commit that was brought in."""
        git = Git(watch.top, self._config, self._relay.caller.env)
        interest = self._core.work_trees.interest(self._config)
        work = UnpassedWrites.of(self._writes)
        parents = await asyncio.to_thread(MergeParents, git, work, watch.parents, interest, self._folder)
        has_earlier_work = self._writes.has_own_before_an_arrival()
        earlier = await asyncio.to_thread(parents.before_the_merge, has_earlier_work=has_earlier_work)
        sweeps: list[SweepResult] = []
        suspects: list[tuple[SweepResult, list[results.Diagnostic]]] = []
        for index, state in enumerate(earlier):
            found = await self._sweep(state)
            sweeps += found
            if not index:
                suspects = [(each, self._unexplained(each, each.found)) for each in found]
            places = {place(error) for each in found for error in each.found}
            suspects = [(each, [e for e in errors if place(e) in places]) for each, errors in suspects]
            if not any(errors for _, errors in suspects):
                return sweeps
        step = await self._cause(work.brought_in, [watch])
        for each, errors in suspects:
            self._enter(each, errors, step)
        return sweeps

    async def _cause(self, paths: Collection[str], watches: list[WatchedTree]) -> results.Cause:
        """It is in doubt if somebody else has written in one of these work trees meanwhile."""
        work = UnpassedWrites.of(self._writes)
        for watch in watches:
            tree = self._core.work_trees.get(watch.top, self._config, self._relay.caller)
            if await asyncio.to_thread(self._have_others_written, work, watch, tree):
                return cause("unsure", paths)
        return cause_of(paths, self._writes.kinds())

    def _have_others_written(self, work: UnpassedWrites, watch: WatchedTree, tree: WorkTree) -> bool:
        if not (now := states.load(self._folder, watch.state)):
            return True
        wants = self._core.work_trees.interest(self._config).wants
        written = work.written_by_others(tree, now) | work.rewritten_by_others()
        return any(wants(path) or path in now.packages for path in written)

    async def _sweep(self, changed: Mapping[str, TextChange]) -> list[SweepResult]:
        relay = self._relay
        undone = {path: each for path, each in changed.items() if not self._is_checked(path)}
        if not undone:
            return []
        trees = self._core.work_trees
        planned = await asyncio.to_thread(planning.plan_step, undone, trees, self._config, relay.caller)
        groups = await self._one_off_sweeps.with_dependents(relay, planned.plan.groups)
        return [
            await self._one_off_sweeps.sweep(relay, each, undone, may_copy=True)
            for each in relay.present_server_first(groups)
            if each.paths
        ]

    def _unexplained(self, sweep: SweepResult, found: list[results.Diagnostic]) -> list[results.Diagnostic]:
        whole = partial(findings_in, self._folder, sweep.saved_answers)
        return accounts.unexplained(self._ledger, sweep.job.root, found, whole)

    def _enter(self, sweep: SweepResult, found: list[results.Diagnostic], step: results.Cause) -> None:
        with self._ledger.transaction():
            news = self._unexplained(sweep, found)
            account = AccountRows(self._ledger, self._relay.conversation)
            account.add(sweep.job._replace(steps=[step]), news, sweep.saved_answers)
