"""Looking at a work tree, and booking each difference from its last state to whoever made it."""

import asyncio
import os
import time
from collections.abc import Callable, Collection, Mapping

from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import planning
from lspfleet.coordinator.runs import authorship, shell_commands
from lspfleet.coordinator.runs.authorship import AuthorshipEvidence, WriteAttribution
from lspfleet.coordinator.runs.job_builder import JobBuilder, StepWrites
from lspfleet.coordinator.state import accounts, baselines
from lspfleet.coordinator.state.accounts import AccountRows
from lspfleet.coordinator.state.baselines import SavedText, TextChange
from lspfleet.coordinator.state.jobs import JobRows
from lspfleet.coordinator.state.steps import Step, StepRows, WatchedTree
from lspfleet.coordinator.state.unchecked import UncheckedPaths
from lspfleet.coordinator.state.writes import History, WriteRows
from lspfleet.coordinator.worktrees import differences, states
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.coordinator.worktrees.states import CheckoutState
from lspfleet.files.checkouts import is_within
from lspfleet.files.dependencies import holds_packages, is_dependency
from lspfleet.files.ignores import is_small
from lspfleet.files.paths import is_shared
from lspfleet.files.stamps import CLOCK_TICK_NANOSECONDS, last_change
from lspfleet.protocol.requests import Hello
from lspfleet.protocol.results import StepKind

# A command that was running this long before ours began names a file in order to run it, not to write it.
_LONG_RUNNING_SECONDS = 5.0
_MOST_PARENTS = 8
_MOST_OWN_COMMITS = 200
_STATE_LOST = "its saved state was lost, so what this step broke is unknown in part. Run `lspfleet check`"
_START_UNSEEN = (
    "the start of a step was not seen, so what it wrote is unknown. Check with `lspfleet check --since HEAD`"
)


class WorkTreeInspection:
    """One look at one work tree, for one conversation. Its methods raise Unavailable."""

    def __init__(self, core: Core, hello: Hello, conversation: str, top: str) -> None:
        self._core = core
        self._config = core.scheduler.config
        self._ledger = core.scheduler.ledger
        self._folder = core.home.texts
        self._caller = hello.caller
        self._conversation = conversation
        self._top = top
        self._steps = StepRows(self._ledger, conversation)
        self._git = Git(top, self._config, hello.env)
        self._tree = core.work_trees.get(top, self._config, hello.caller)
        # Git has changed files.
        self.has_arrivals = False
        # The work trees inside it and those that its links lead to, if they may be new to the conversation.
        self.linked_tops: list[str] = []

    async def take(self, steps: list[Step], *, is_certain: bool, is_thorough: bool = False) -> None:
        """What has changed is the doing of these steps. With none, it is somebody else's."""
        began = self._ledger.now()
        latest = self._steps.latest_state(self._top)
        now = await asyncio.to_thread(
            self._tree.look, self._git, self._config, self._caller, latest, is_thorough=is_thorough
        )
        known = self._steps.watches().get(self._top)
        watch = known or WatchedTree(self._top, "", 0, now.name, self._ledger.now(), began, [], {})
        seen = [each for each in steps if each.phase != "missed"]
        if watch.state != now.name:
            then = await asyncio.to_thread(states.load, self._folder, watch.state)
            if seen:
                start = watch.seen_at or min(each.since for each in seen)
                if known and not then:
                    with self._ledger.transaction():
                        UncheckedPaths(self._ledger, self._conversation).add_incident(
                            [self._top], _STATE_LOST
                        )
                is_sure = is_certain and (bool(then) or self._is_newer_than(start))
                watch = await self._book(watch, then, start, now, seen, is_certain=is_sure)
            elif known:
                await self._note_outside_changes(watch, then, now)
        for step in (each for each in steps if each.phase == "missed"):
            watch = await self._book_missed(watch, now, step, is_first_look=not known)
        with self._ledger.transaction():
            self._steps.watch(watch._replace(state=now.name, seen_at=began))
        if not known or known.state != now.name:
            self.linked_tops = await asyncio.to_thread(self._linked_tops, now)

    @property
    def is_fallible(self) -> bool:
        """Whether a thorough look could find more."""
        return self._tree.listing.is_watched or bool(self._tree.packages.readers)

    def _linked_tops(self, now: CheckoutState) -> list[str]:
        outside = (each for each in self._tree.links.values() if not is_within(each, self._top))
        # Packages have a state of their own, and the checkout around them is no part of this one.
        targets = [each for each in outside if not (is_dependency(each) or holds_packages(each))]
        tops = (
            shell_commands.tops_for(targets, self._config, known=now.checkouts) if targets else now.checkouts
        )
        loose = (each for each in targets if not any(is_within(each, top) for top in tops))
        folders = (
            each if os.path.isdir(each) else os.path.dirname(each) for each in loose if self._is_source(each)
        )
        return [*tops, *(each for each in folders if not is_shared(each) and is_small(each))]

    def _is_source(self, target: str) -> bool:
        is_named_so = target.endswith(self._tree.listing.interest.importable)
        return os.path.isdir(target) or (is_named_so and os.path.isfile(target))

    def _is_newer_than(self, moment: float) -> bool:
        return last_change(f"{self._top}/.git", or_its_folder=False) >= self._on_disk(moment)

    def _on_disk(self, moment: float) -> int:
        """The earliest time that a file can have if it was written at that time of the ledger's."""
        return int((moment + time.time() - self._ledger.now()) * 1e9) - CLOCK_TICK_NANOSECONDS

    async def _note_outside_changes(
        self, watch: WatchedTree, then: CheckoutState | None, now: CheckoutState
    ) -> None:
        writes = WriteRows(self._ledger, self._conversation)
        claimed = writes.claimed_since(watch.seen_at)
        by_others = writes.claimed_since(watch.seen_at, own_too=False)
        names = await asyncio.to_thread(then.differing, now) if then else [""]
        changed = {f"{self._top}/{name}" for name in names}.union(
            then.with_other_packages(now) if then else ()
        )
        if unclaimed := {path for path in changed if not self._is_as_left(path, claimed, now)}:
            self._tree.outside_writes |= await asyncio.to_thread(
                lambda: {e: last_change(e) for e in unclaimed}
            )
        # An error that somebody else has fixed would pass for a new one in the same words.
        if unclaimed or not changed.isdisjoint(by_others):
            with self._ledger.transaction():
                JobRows(self._ledger, self._conversation).forget_findings(self._top)
                AccountRows(self._ledger, self._conversation).doubt_returns(self._top)

    def _is_as_left(self, path: str, claimed: History, now: CheckoutState) -> bool:
        """Whether it holds what the last step to claim it has left there."""
        # Only a command changes packages, and its end had a look of its own.
        if path not in claimed or path in now.packages:
            return False
        entry = now.files.get(os.path.relpath(path, self._top))
        left = claimed[path][-1].new
        return not (entry and left.digest) or entry.is_unread or entry.digest == left.digest

    async def _book_missed(
        self, watch: WatchedTree, now: CheckoutState, step: Step, *, is_first_look: bool
    ) -> WatchedTree:
        """It began after the last report, if no more is known."""
        if is_first_look and not step.since:
            if any(is_within(each, self._top) for each in step.paths or [step.folder]):
                with self._ledger.transaction():
                    UncheckedPaths(self._ledger, self._conversation).add_incident(
                        step.paths or [self._top], _START_UNSEEN
                    )
            return watch
        if step.since and step.since < watch.reported_seen_at:
            return await self._book(watch, None, step.since, now, [step], is_certain=False)
        then = await asyncio.to_thread(states.load, self._folder, watch.reported_state)
        step = step._replace(since=step.since or watch.reported_at)
        return await self._book(watch, then, watch.reported_seen_at, now, [step], is_certain=False)

    async def _book(
        self,
        watch: WatchedTree,
        then: CheckoutState | None,
        start: float,
        now: CheckoutState,
        steps: list[Step],
        *,
        is_certain: bool,
    ) -> WatchedTree:
        """`then` is the state at `start`, unless none was kept."""
        if not then:
            then = await asyncio.to_thread(differences.worked_out, self._git, now, self._on_disk(start))
            with self._ledger.transaction():  # what git has brought back cannot be told from the rest
                accounts.expect_returns(self._ledger, self._top)
        claimed = WriteRows(self._ledger, self._conversation).claimed_since(start)
        found = await asyncio.to_thread(self._differences, then, start, now, steps, claimed)
        evidence = self._evidence(start, steps, found)
        verdict = await asyncio.to_thread(
            authorship.judge, self._git, self._folder, then, now, found, evidence
        )
        if not is_certain:
            verdict = verdict._replace(certain={}, doubtful=verdict.certain | verdict.doubtful)
        is_alone = is_certain and not self._steps.of_others(self._top)
        await self._enter(verdict, start, is_alone=is_alone)
        self.has_arrivals |= bool(verdict.brought_in)
        return _with_commits(watch, verdict)

    def _differences(
        self, then: CheckoutState, start: float, now: CheckoutState, steps: list[Step], claimed: History
    ) -> Mapping[str, TextChange]:
        found = differences.between(
            self._git, self._folder, self._tree.listing, then, now, self._on_disk(start), claimed
        )
        if steps[0].phase != "missed":
            return found
        [step] = steps
        period = range(self._on_disk(step.since), self._on_disk((step.until or self._ledger.now()) + 0.1))
        return {
            path: change
            for path, change in found.items()
            if step.paths is None or any(is_within(each, path) for each in step.paths)
            if change.new.kind == "packages" or last_change(path) in period
        }

    def _evidence(
        self, start: float, steps: list[Step], found: Mapping[str, TextChange]
    ) -> AuthorshipEvidence:
        rivals = self._steps.of_others(self._top)
        began = max(each.since for each in steps)
        writers = [each for each in rivals if not each.only_reads]
        recent = [e for e in writers if e.phase == "running" and e.since > began - _LONG_RUNNING_SECONDS]
        only_reads = all(each.only_reads for each in steps)
        writes = WriteRows(self._ledger, self._conversation)

        def named_by(commands: list[Step]) -> Callable[[str], bool]:
            names = {name for each in commands if not each.only_reads for name in each.names}
            return lambda path: shell_commands.is_named(
                path, names, has_come_or_gone=SavedText("absent") in found[path]
            )

        return AuthorshipEvidence(
            since=self._on_disk(start) + CLOCK_TICK_NANOSECONDS // 2,
            claims=writes.claimed_since(start) | (writes.of_others_since(start) if only_reads else {}),
            being_edited=baselines.being_edited(self._ledger),
            is_named=named_by(steps),
            is_named_by_rival=named_by(recent),
            is_bystander=only_reads and bool(writers),
        )

    async def _enter(self, verdict: WriteAttribution, start: float, *, is_alone: bool) -> None:
        """If the step `is_alone`, no other conversation can have brought anything in."""
        written = verdict.certain | verdict.doubtful
        planned = await asyncio.to_thread(
            planning.plan_step, written, self._core.work_trees, self._config, self._caller
        )
        with self._ledger.transaction():
            jobs = JobRows(self._ledger, self._conversation)
            if verdict.brought_in or not all(each.is_plain for each in written.values()):
                # A sweep that ran meanwhile may have seen the new packages already.
                jobs.forget_findings(self._top, since=0 if verdict.brought_in else start)
            builder = JobBuilder(self._core, self._conversation)
            builder.add_arrivals(self._top, verdict, is_certain=is_alone)
            baselines.BaselineRows(self._ledger, self._conversation).forget(
                written
            )  # their edits did not happen
            kinds: dict[StepKind, Collection[str]] = {
                "command": verdict.certain.keys(),
                "unsure": verdict.doubtful.keys(),
            }
            step = StepWrites(written, kinds, planned.written_at)
            for group in planned.plan.groups:
                builder.add_step(builder.job_for(group, step), group, step)
            builder.add_rest(planned.plan, step)


def _with_commits(watch: WatchedTree, verdict: WriteAttribution) -> WatchedTree:
    """A commit of its own is no excuse for an error, so its ancestors stand in for it."""
    own = dict(watch.own_commits)

    def foreign(names: list[str]) -> list[str]:
        return list(dict.fromkeys(each for name in names for each in own.get(name, [name])))

    own |= {name: foreign(bases) for name, bases in verdict.own_commits.items()}
    parents = foreign([*reversed(verdict.sources), *watch.parents]) if verdict.brought_in else watch.parents
    return watch._replace(
        parents=parents[:_MOST_PARENTS], own_commits=dict(list(own.items())[-_MOST_OWN_COMMITS:])
    )
