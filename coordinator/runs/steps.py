"""Steps that name no files, such as shell commands. What each wrote is the difference of two snapshots."""

import asyncio
import os
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import planning
from lspfleet.coordinator.runs import authorship, shell_commands, shell_syntax
from lspfleet.coordinator.runs.authorship import Attribution, Evidence
from lspfleet.coordinator.runs.job_builder import JobBuilder
from lspfleet.coordinator.state import baselines
from lspfleet.coordinator.state.baselines import Baselines
from lspfleet.coordinator.state.steps import Step, Steps, Watch
from lspfleet.coordinator.state.writes import Writes
from lspfleet.coordinator.worktrees import changes, snapshots
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.coordinator.worktrees.history import GitCall
from lspfleet.coordinator.worktrees.listing import CheckedFiles
from lspfleet.coordinator.worktrees.snapshots import Snapshot, WorkTree
from lspfleet.errors import FleetError, Pending, Unavailable
from lspfleet.protocol.requests import AfterEdit, BeforeStep, Hello
from lspfleet.protocol.results import Outcome

T = TypeVar("T")

_MOST_TREES = 32
_MOST_GREETED = 1000
# Calls that begin this close together may run side by side.
_SIDE_BY_SIDE_SECONDS = 1.0
# A command that was running this long before ours began names a file in order to run it, not to write it.
_LONG_RUNNING_SECONDS = 5.0


class StepWatcher:
    """Takes snapshots around each step, and makes jobs of what differs."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._scheduler = core.scheduler
        self._ledger = core.scheduler.ledger
        self._trees: dict[str, WorkTree] = {}
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()
        self._running: set[asyncio.Task[Any]] = set()
        self._interest = (core.scheduler.config, CheckedFiles(core.scheduler.config))
        # By conversation, the folder that has last had its first look.
        self._greeted: dict[str, str] = {}
        # By conversation, where git changed files since its last report. Without it, the next job looks.
        self._changed_by_git: dict[str, set[str]] = {}

    @property
    def interest(self) -> CheckedFiles:
        if self._interest[0] is not (config := self._scheduler.config):
            self._interest = config, CheckedFiles(config)
        return self._interest[1]

    async def notice(self, hello: Hello, conversation: str, folder: str) -> None:
        """The first look reads every file, so it is taken while the model thinks."""

        async def first_look() -> None:
            for top in (
                await asyncio.to_thread(shell_commands.read, "", folder, self._scheduler.config)
            ).tops:
                if not Steps(self._ledger, conversation).is_watching(top):
                    await self._collect(hello, conversation, top, [], is_certain=True)

        if self._greeted.get(conversation) != folder:
            self._greeted = dict(list(self._greeted.items())[-_MOST_GREETED:]) | {conversation: folder}
            with tolerating(Pending, Unavailable):
                await self._in_turn(conversation, first_look(), seconds=0)

    async def before_step(self, hello: Hello, work: BeforeStep) -> None:
        await self._in_turn(work.handle.conversation, self._begin(hello, work), work.within)

    async def _begin(self, hello: Hello, work: BeforeStep) -> None:
        name = work.handle.conversation
        steps = Steps(self._ledger, name)
        began = self._ledger.now()
        tops, names, git_calls = await asyncio.to_thread(
            shell_commands.read, work.command, work.folder, self._scheduler.config
        )
        under_way = steps.under_way()
        watched = steps.watches()
        problems = []
        # Calls that run side by side share their first snapshot.
        is_beside = any(
            began - each.since < _SIDE_BY_SIDE_SECONDS and not each.is_background for each in under_way
        )
        for top in dict.fromkeys([*tops, *watched]):
            try:
                if not (is_beside and top in watched):
                    await self._collect(hello, name, top, under_way, is_certain=False)
            except Unavailable as problem:
                problems += [problem] if top in tops else []
        with self._ledger.transaction():
            if not work.may_overlap:
                Baselines(self._ledger, name).abandon_edits()
            steps.put(Step(work.step, self._ledger.now(), False, names, list(git_calls)))
        if problems:
            raise problems[0]

    async def end(self, hello: Hello, work: AfterEdit) -> dict[str, Outcome]:
        """Make jobs of what a step wrote. Returns the outcomes of its files that no server can check."""
        name = work.handle.conversation
        step = work.step
        if step:
            goes_on = work.is_background or shell_syntax.leaves_running(work.command)
            return await self._end(hello, name, lambda each: each.id == step, work.within, goes_on)
        if step is None or not Steps(self._ledger, name).under_way():
            return {}
        return await self._end(hello, name, lambda each: not each.is_background, work.within, None)

    async def end_all(self, hello: Hello, conversation: str) -> dict[str, Outcome]:
        try:
            return await self._end(hello, conversation, lambda each: True, None, None)
        finally:
            self._changed_by_git.pop(conversation, None)

    def take_changed_by_git(self, conversation: str) -> set[str]:
        """The tops of those work trees, each only once."""
        return self._changed_by_git.pop(conversation, set())

    async def _end(
        self,
        hello: Hello,
        name: str,
        ends: Callable[[Step], bool],
        seconds: float | None,
        goes_on: bool | None,
    ) -> dict[str, Outcome]:
        """`goes_on` is None for steps whose own end never came. Those may have been denied."""

        async def finish() -> dict[str, Outcome]:
            steps = Steps(self._ledger, name)
            troubles = dict[str, Outcome]()
            ending = list(filter(ends, under_way := steps.under_way()))
            for top in steps.watches() if ending else ():
                with tolerating(Unavailable):
                    troubles |= await self._collect(
                        hello, name, top, under_way, is_certain=goes_on is not None
                    )
            with self._ledger.transaction():
                steps.end(ending)
                for each in ending if goes_on else ():
                    steps.put(each._replace(is_background=True))
            return troubles

        return await self._in_turn(name, finish(), seconds)

    async def _in_turn(self, conversation: str, work: Coroutine[Any, Any, T], seconds: float | None) -> T:
        """After the conversation's earlier work. It is finished even if its caller gives up."""
        lock = self._locks.setdefault(conversation, asyncio.Lock())

        async def run() -> T:
            async with lock:
                return await work

        def forget(task: asyncio.Task[T]) -> None:
            self._running.discard(task)
            if not task.cancelled() and isinstance(error := task.exception(), FleetError):
                tolerated(error)

        self._running.add(task := asyncio.create_task(run()))
        task.add_done_callback(forget)
        if not (await asyncio.wait([task], timeout=seconds))[0]:
            raise Pending("the project's files are still being read")
        return task.result()

    async def _collect(
        self, hello: Hello, name: str, top: str, under_way: list[Step], *, is_certain: bool
    ) -> dict[str, Outcome]:
        """Take a snapshot. What differs from the last is the doing of any steps under way."""
        steps = Steps(self._ledger, name)
        git = Git(top, self._scheduler.config, hello.env)
        tree = self._tree(top)
        watch = steps.watches().get(top)
        looked_at = self._ledger.now()
        try:
            now = await asyncio.to_thread(tree.look, git, steps.latest_snapshot(top))
        except Unavailable:
            with self._ledger.transaction():
                steps.unwatch(top)
            raise
        watch = watch or Watch(top, now.name, looked_at, {})
        verdict = authorship.NO_CHANGE
        plan = None
        if under_way and watch.snapshot != now.name:
            verdict = await self._judge(name, git, watch, now, under_way)
        if not is_certain:
            verdict = verdict._replace(certain={}, doubtful=verdict.certain | verdict.doubtful)
        if written := verdict.certain | verdict.doubtful:
            plan = await asyncio.to_thread(
                planning.plan_step, written, tree.listing, self._scheduler.config, hello.caller
            )
        brought_in = watch.brought_in
        if verdict.brought_in:
            self._changed_by_git.setdefault(name, set()).add(top)
            brought_in = await asyncio.to_thread(
                changes.net, self._core.home.texts, brought_in, verdict.brought_in
            )
        with self._ledger.transaction():
            steps.watch(Watch(top, now.name, looked_at, brought_in))
            job_builder = JobBuilder(self._core, name)
            job_builder.add_arrivals(top, verdict)
            if plan:
                job_builder.add_step(plan, verdict)
        decided = plan.plan.decided if plan else {}
        return {path: each for path, each in decided.items() if each["status"] != "skipped"}

    async def _judge(
        self, name: str, git: Git, watch: Watch, now: Snapshot, under_way: list[Step]
    ) -> Attribution:
        folder = self._core.home.texts
        writes = Writes(self._ledger, name)
        if not (then := await asyncio.to_thread(snapshots.load, folder, watch.snapshot)):
            return authorship.NO_CHANGE
        paths = [os.path.join(watch.top, each) for each in await asyncio.to_thread(then.differing, now)]
        rivals = Steps(self._ledger, name).of_others(watch.top)
        began = max(each.since for each in under_way)
        recent = [e for e in rivals if not e.is_background and e.since > began - _LONG_RUNNING_SECONDS]
        own_names, rival_names = (
            {name for each in group for name in each.names} for group in (under_way, recent)
        )
        evidence = Evidence(
            claims={path: writes.claimed_since(path, watch.seen_at) for path in paths},
            being_edited=baselines.being_edited(self._ledger),
            has_rival=bool(rivals),
            began_last=all(each.since < began for each in rivals),
            is_named=lambda path: shell_commands.checksum(path) in own_names,
            is_named_by_rival=lambda path: shell_commands.checksum(path) in rival_names,
            git_calls=[GitCall(*call) for each in under_way for call in each.git_calls],
        )
        return await asyncio.to_thread(authorship.judge, git, folder, then, now, paths, evidence)

    def _tree(self, top: str) -> WorkTree:
        tree = self._trees.pop(top, None)
        if not tree or tree.listing.interest.key != self.interest.key:
            tree = WorkTree(top, self.interest, self._core.home.texts)
        self._trees[top] = tree
        if len(self._trees) > _MOST_TREES:
            del self._trees[next(iter(self._trees))]
        return tree
