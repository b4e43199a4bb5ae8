"""The operations that claim, hand over and tear down conversations."""

import os

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.operations.siblings import HookRegistry
from lspfleet.coordinator.processes import runners
from lspfleet.coordinator.runs.steps import StepWatcher
from lspfleet.coordinator.state.accounts import AccountRows
from lspfleet.coordinator.state.baselines import BaselineRows
from lspfleet.coordinator.state.jobs import JobRows
from lspfleet.coordinator.state.ownership import Purpose, cleanup_failed
from lspfleet.coordinator.state.steps import StepRows
from lspfleet.coordinator.state.stops import StopRecord
from lspfleet.coordinator.state.told import ToldRecord
from lspfleet.coordinator.state.unchecked import UncheckedPaths
from lspfleet.coordinator.state.writes import WriteRows
from lspfleet.errors import ConversationBusy, OwnershipLost
from lspfleet.protocol import results, wire
from lspfleet.protocol.requests import (
    BeginTurn,
    ConversationHandle,
    ConversationRequest,
    Hello,
    LeaveFleet,
    Runner,
    TellFact,
)


class ConversationOperations:
    """The operations on who owns a conversation, and on its turns."""

    def __init__(self, core: Core, siblings: HookRegistry, watcher: StepWatcher) -> None:
        self._core = core
        self._siblings = siblings
        self._watcher = watcher
        self._scheduler = core.scheduler
        self._ownership = core.scheduler.ownership

    async def claim(self, hello: Hello, request: ConversationRequest) -> wire.Message:
        name = request.conversation
        runner = hello.runner
        while (found := self._ownership.get(name)) and found.runner_id:
            if found.runner_id == runner.id:
                if found.state != "cleaning" or found.purpose == "settle":
                    break
                await self._core.until_clean(name)
                continue
            if not runners.is_alive(owner := self._ownership.runner(found.runner_id)):
                self._core.bury(owner)
            elif not request.take_over:
                break
            elif found.state == "turn":
                raise ConversationBusy(
                    f"conversation {name!r} is busy: {owner.name!r} is running a turn. Retry when it ends"
                )
            else:
                self._scheduler.clean_up([name], "release")
            if failure := await self._core.until_clean(name):
                raise cleanup_failed(name, failure)
        keep_warm = self._scheduler.settings.keep_warm if hello.keep_warm is None else hello.keep_warm
        handle = self._scheduler.claim(name, runner, keep_warm)
        self._core.runners.add(runner)
        return {"conversation": name, "epoch": handle.epoch, "ledger": handle.ledger}

    async def owner(self, hello: Hello, request: ConversationRequest) -> results.Owner | None:
        found = self._ownership.get(request.conversation)
        if found is None or found.runner_id is None:
            return None
        owner = self._ownership.runner(found.runner_id)
        return {
            "name": owner.name,
            "pid": owner.pid,
            "epoch": found.epoch,
            "state": found.state,
            "cause": found.cause,
        }

    async def release(self, hello: Hello, request: ConversationRequest) -> results.ReleaseReply:
        found = self._ownership.get(request.conversation)
        in_turn = found.runner_id if found and found.state == "turn" else None
        if in_turn and not request.force and runners.is_alive(self._ownership.runner(in_turn)):
            return {"outcome": "busy"}
        self._scheduler.clean_up([request.conversation], "release")
        failure = await self._core.until_clean(request.conversation)
        return {"outcome": "failed" if failure else "released", "cause": failure}

    async def begin_turn(self, hello: Hello, request: BeginTurn) -> results.TurnTerms:
        await self._core.until_clean(request.handle.conversation)
        self._scheduler.admit(request.handle, hello.runner, begin_turn=True)
        self._siblings.locate(request)
        self._core.runners.add(hello.runner)
        if request.has_moved_on:
            with self._scheduler.ledger.transaction():
                store = BaselineRows(self._scheduler.ledger, request.handle.conversation)
                store.forget(map(os.path.realpath, request.failed))
                store.mark_passed()
                if request.is_prompt:
                    StopRecord(self._scheduler.ledger, request.handle.conversation).end_run()
        if request.folder.startswith("/") and not request.is_after_call:
            await self._watcher.notice(hello, request.handle.conversation, request.folder)
        settings = self._scheduler.settings
        return {"stop_seconds": settings.stop_seconds if settings.block_stop else 0}

    async def end_turn(self, hello: Hello, request: ConversationRequest) -> None:
        if self._holds(hello.runner, request.conversation, request.handle):
            self._scheduler.end_turn(request.conversation)

    async def settle(self, hello: Hello, request: ConversationRequest) -> None:
        began = self._tear_down(hello.runner, request.conversation, request.handle, "settle")
        if began:
            self._end_run(request.conversation, request.heir)
        if began and (failure := await self._core.until_clean(request.conversation)):
            raise cleanup_failed(request.conversation, failure)

    def _end_run(self, name: str, heir: str | None) -> None:
        ledger = self._scheduler.ledger
        steps = StepRows(self._scheduler.ledger, name)
        with ledger.transaction():
            # The run may have ended without its last look. The next one makes up for that.
            steps.hand_on(heir or name)
            WriteRows(ledger, name).end_run(is_proved=False)
            if heir:
                JobRows(ledger, name).hand_on(heir)
                ToldRecord(ledger, name).forget_errors()
                UncheckedPaths(ledger, name).hand_on(heir)
                AccountRows(ledger, name).hand_on(heir)
                WriteRows(ledger, name).hand_on(heir)

    async def dispose(self, hello: Hello, request: ConversationRequest) -> None:
        self._tear_down(hello.runner, request.conversation, request.handle, "dispose")

    async def tell(self, hello: Hello, request: TellFact) -> bool:
        """Whether the fact is news to the conversation. It will not be the next time."""
        with self._scheduler.ledger.transaction():
            return ToldRecord(self._scheduler.ledger, request.conversation).is_news(request.fact)

    async def leave(self, hello: Hello, request: LeaveFleet) -> None:
        own = [h.conversation for h in request.handles if self._holds(hello.runner, h.conversation, h)]
        self._scheduler.clean_up(own, "dispose")
        for name in own:
            await self._core.until_clean(name)

    def _tear_down(
        self, runner: Runner, name: str, handle: ConversationHandle | None, purpose: Purpose
    ) -> bool:
        if holds := self._holds(runner, name, handle):
            self._scheduler.clean_up([name], purpose)
        return holds

    def _holds(self, runner: Runner, name: str, handle: ConversationHandle | None) -> bool:
        with tolerating(OwnershipLost):
            found = self._ownership.held(handle, runner) if handle else self._ownership.get(name)
            return found is not None and found.id == name and found.is_held(runner)
        return False
