"""Following a conversation's tool calls, so that no write of theirs goes unseen.

What a command wrote is the difference between the states at its two ends. If an end was missed, the state at
the last report stands in for the first, and the writes are the conversation's only in doubt.
"""

import asyncio
import collections
import os
import time
import weakref
from collections.abc import Collection, Coroutine, Iterable
from typing import Any, TypeVar

from lspfleet.base import shell
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.runs import shell_commands
from lspfleet.coordinator.runs.looks import WorkTreeInspection
from lspfleet.coordinator.state.baselines import BaselineRows
from lspfleet.coordinator.state.steps import Step, StepRows
from lspfleet.coordinator.state.unchecked import UncheckedPaths
from lspfleet.coordinator.state.writes import WriteRows
from lspfleet.errors import FleetError, Pending, Unavailable
from lspfleet.files.checkouts import is_within
from lspfleet.files.dependencies import is_installed
from lspfleet.files.stamps import CLOCK_TICK_NANOSECONDS, last_change
from lspfleet.protocol.requests import AfterEdit, BeforeStep, Hello, MissedCall

T = TypeVar("T")

_MOST_REMEMBERED = 1000
# Calls that begin this close together may run side by side.
_SIDE_BY_SIDE_SECONDS = 1.0


class _RunMemory:
    """What is known of one conversation's run. If it is lost, that costs only a look."""

    def __init__(self) -> None:
        # The folder that has last had its first look, and the work trees of that.
        self.folder = ""
        self.own_tops: list[str] = []
        # The steps and the edited files whose end has come since the last report.
        self.ended: set[str] = set()
        # Where git has changed files since the last report.
        self.changed_by_git: set[str] = set()
        self.first_command_at: float | None = None


class StepWatcher:
    """Looks at a conversation's work trees around each step."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._scheduler = core.scheduler
        self._ledger = core.scheduler.ledger
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()
        self._running: set[asyncio.Task[Any]] = set()
        self._memories = collections.OrderedDict[str, _RunMemory]()

    def _memory(self, conversation: str) -> _RunMemory:
        memory = self._memories.setdefault(conversation, _RunMemory())
        self._memories.move_to_end(conversation)
        if len(self._memories) > _MOST_REMEMBERED:
            self._memories.popitem(last=False)
        return memory

    async def notice(self, hello: Hello, conversation: str, folder: str) -> None:
        """The first look reads every file, so it is taken while the model thinks."""
        memory = self._memory(conversation)

        async def first_look() -> None:
            steps = StepRows(self._ledger, conversation)
            memory.own_tops = (await self._read(hello, "", folder)).tops
            unwatched = [top for top in memory.own_tops if top not in steps.tops()]
            if not steps.missed():  # else the look that finds its writes must be the first
                await self._look(hello, conversation, unwatched, [])

        if memory.folder != folder:
            memory.folder = folder
            with tolerating(Pending):
                await self._in_turn(conversation, first_look(), seconds=0)

    async def before_step(self, hello: Hello, work: BeforeStep) -> None:
        await self._in_turn(
            work.handle.conversation, self._begin(hello, work, self._ledger.now()), work.within
        )

    async def _begin(self, hello: Hello, work: BeforeStep, began: float) -> None:
        name = work.handle.conversation
        steps = StepRows(self._ledger, name)
        memory = self._memory(name)
        memory.first_command_at = memory.first_command_at or began
        tops, names, only_reads = await self._read(hello, work.command, work.folder)
        if not work.may_overlap:
            await self.abandon_edits(name)
        under_way = steps.under_way()
        watched = steps.tops()
        # Calls that run side by side share their first state.
        is_beside = any(began - e.since < _SIDE_BY_SIDE_SECONDS and e.phase == "running" for e in under_way)
        # A tree that is new to the conversation has nothing from its earlier calls.
        problems = await self._look(hello, name, [top for top in tops if top not in watched], [])
        if not is_beside:
            problems |= await self._look(hello, name, watched, under_way)
        step = Step(work.step, self._ledger.now(), "running", names, only_reads, work.folder)
        with self._ledger.transaction():
            steps.put(step)
            if work.within is not None and step.since > began + work.within:  # the command did not wait
                steps.put(step._replace(since=began, phase="missed"))
        if work.within is None and (failed := [problems[top] for top in tops if top in problems]):
            raise failed[0]

    async def missed(self, hello: Hello, note: MissedCall) -> None:
        """A hook could not reach us."""
        steps = StepRows(self._ledger, note.conversation)
        since = note.began and self._ledger.now() - (time.time() - note.began)
        with self._ledger.transaction():
            self._add_missed(
                steps, Step(note.step, since, "missed", [], False, note.folder, note.paths or None)
            )

    def _add_missed(self, steps: StepRows, step: Step) -> None:
        if all(each.id != step.id for each in steps.missed()):
            steps.put(step)

    async def abandon_edits(self, conversation: str, paths: Collection[str] | None = None) -> None:
        """An edit whose end never came was denied, unless its file changed before the agent went on."""
        store = BaselineRows(self._ledger, conversation)
        unended = {path: times for path, times in store.unended().items() if paths is None or path in paths}
        if not unended:
            return
        lag = self._ledger.now() - time.time()
        changed = await asyncio.to_thread(lambda: {path: last_change(path) / 1e9 + lag for path in unended})
        with self._ledger.transaction():
            store.forget(unended)
            for path, (began, passed) in unended.items():
                is_in_time = passed is None or changed[path] <= passed
                if changed[path] > began - CLOCK_TICK_NANOSECONDS / 1e9 and is_in_time:
                    self._miss_edit(conversation, path, began)

    def _miss_edit(self, conversation: str, path: str, since: float = 0) -> None:
        step = Step(f"edit of {path!r}", since, "missed", [], False, os.path.dirname(path), [path])
        self._add_missed(StepRows(self._ledger, conversation), step)

    def take_over_edits(self, conversation: str, paths: Iterable[str]) -> set[str]:
        """Of these files, whose edit's start was not seen, those whose old text a state has."""
        tops = StepRows(self._ledger, conversation).tops()
        taken = {path for path in paths if any(is_within(path, top) for top in tops)}
        with self._ledger.transaction():
            for path in taken:
                self._miss_edit(conversation, path)
        return taken

    async def end(self, hello: Hello, work: AfterEdit) -> None:
        """Make jobs of what the calls wrote that have ended with this event."""
        name = work.handle.conversation
        steps = StepRows(self._ledger, name)
        memory = self._memory(name)
        edited = list(map(os.path.realpath, work.paths))
        if work.step == "":
            await self.abandon_edits(name)
        with self._ledger.transaction():
            for path in filter(is_installed, edited):  # only the states show what a patch does to its users
                self._miss_edit(name, path)
            known = memory.ended.union(each.id for each in steps.under_way())
            for path in {os.path.realpath(each) for each in work.batch_paths} - known:
                self._miss_edit(name, path)
            for unseen in {*work.batch_steps, *filter(None, [work.step])} - known:
                self._add_missed(steps, Step(unseen, 0, "missed", [], False, work.folder))
        memory.ended.update(edited, filter(None, [work.step]))
        if work.step or steps.missed() or (work.step == "" and steps.under_way()):
            await self._in_turn(name, self._end(hello, work), work.within)

    async def _end(self, hello: Hello, work: AfterEdit) -> None:
        name = work.handle.conversation
        steps = StepRows(self._ledger, name)
        under_way = steps.under_way()
        ending = [e for e in under_way if e.id == work.step or (work.step == "" and e.phase == "running")]
        missed = [each for each in steps.missed() if each.id == work.step or not work.is_deferred]
        if ending or missed:
            tops = await self._tops_at_the_end(hello, name, work.command, [*ending, *missed])
            await self._look_after(hello, name, tops, under_way + missed, is_certain=bool(work.step))
        with self._ledger.transaction():
            steps.end(ending + missed)
            if work.step and (work.is_background or shell.leaves_running(work.command)):
                for each in (ending + missed)[:1]:
                    steps.put(each._replace(phase="background", since=each.since or self._ledger.now()))

    async def end_run(self, hello: Hello, conversation: str) -> None:
        """End all its steps. The last look trusts no watch."""

        async def finish() -> None:
            steps = StepRows(self._ledger, conversation)
            await self.abandon_edits(conversation)
            if ending := steps.under_way() + steps.missed():
                tops = await self._tops_at_the_end(hello, conversation, "", ending)
                await self._look_after(hello, conversation, tops, ending, is_certain=False)
                with self._ledger.transaction():
                    steps.end(ending)
            if memory.first_command_at:
                await self._look_thoroughly(hello, conversation, memory.first_command_at)
            memory.first_command_at = None
            memory.changed_by_git.clear()

        memory = self._memory(conversation)
        await self._in_turn(conversation, finish(), None)

    async def _look_thoroughly(self, hello: Hello, conversation: str, since: float) -> None:
        """What only this finds was written unseen at some time in the run."""
        for top in StepRows(self._ledger, conversation).tops():
            with tolerating(Unavailable):
                if (look := WorkTreeInspection(self._core, hello, conversation, top)).is_fallible:
                    await look.take([], is_certain=False)
                    await look.take([Step("", since, "running", [])], is_certain=False, is_thorough=True)

    def forget_visited(self, conversation: str) -> None:
        """After a run, it no longer watches the trees in which it has only read."""
        steps = StepRows(self._ledger, conversation)
        own = self._memory(conversation).own_tops
        written = WriteRows(self._ledger, conversation).all()
        kept = [*own, *(top for top in steps.tops() if any(is_within(path, top) for path in written))]
        linked = self._core.work_trees.links(kept).values()
        for top in steps.tops() if own else ():
            if not any(is_within(top, each) for each in kept) and not any(is_within(e, top) for e in linked):
                steps.unwatch(top)

    def mark_reported(self, conversation: str) -> set[str]:
        """Returns the tops of the work trees in which git has changed files since the last report."""
        memory = self._memory(conversation)
        tops = memory.changed_by_git
        memory.changed_by_git = set()
        memory.ended.clear()
        with self._ledger.transaction():
            if not (steps := StepRows(self._ledger, conversation)).missed():
                steps.mark_reported()
        return tops

    async def _tops_at_the_end(self, hello: Hello, name: str, command: str, ending: list[Step]) -> list[str]:
        """A command may have made a checkout, or have run in one that its call did not name."""
        steps = StepRows(self._ledger, name)
        tops = steps.tops()
        lag = time.time() - self._ledger.now()

        def find(step: Step) -> tuple[list[str], list[str]]:
            named = shell_commands.read(command, step.folder, self._scheduler.config, hello.env).tops
            since = int((step.since + lag) * 1e9) - CLOCK_TICK_NANOSECONDS
            is_blind = not (named and step.since) or step.paths
            return named, [] if is_blind else shell_commands.touched_worktrees(command, named[0], since)

        for step in {each.folder: each for each in ending if each.folder}.values():
            named, touched = await asyncio.to_thread(find, step)
            tops += named + [top for top in touched if not steps.is_watched_by_others(top)]
        return list(dict.fromkeys(tops))

    async def _look_after(
        self, hello: Hello, name: str, tops: list[str], steps: list[Step], *, is_certain: bool
    ) -> None:
        problems = await self._look(hello, name, tops, steps, is_certain=is_certain)
        with self._ledger.transaction():
            for top in filter(os.path.isdir, problems):
                reason = f"no command's writes there are checked: {problems[top]}. Use `lspfleet check`"
                UncheckedPaths(self._ledger, name).add_lasting_trouble([top], reason)

    async def _look(
        self, hello: Hello, name: str, tops: Iterable[str], steps: list[Step], *, is_certain: bool = False
    ) -> dict[str, Unavailable]:
        """Also at the trees that are linked to these. Returns why each cannot be watched, if so."""
        problems = {}
        waiting = list(tops)
        watched = set(StepRows(self._ledger, name).tops()) if waiting else set()
        for top in waiting:
            look = WorkTreeInspection(self._core, hello, name, top)
            try:
                await look.take(steps, is_certain=is_certain)
            except Unavailable as problem:
                problems[top] = problem
                with self._ledger.transaction():
                    StepRows(self._ledger, name).unwatch(top)
            waiting += [each for each in look.linked_tops if each not in waiting and each not in watched]
            if look.has_arrivals:
                self._memory(name).changed_by_git.add(top)
        return problems

    async def _read(self, hello: Hello, command: str, folder: str) -> shell_commands.CommandClues:
        return await asyncio.to_thread(
            shell_commands.read, command, folder, self._scheduler.config, hello.env
        )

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
