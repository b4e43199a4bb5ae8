"""Getting a check's result for one state: from the cache, from a run under way, or by running it."""

import asyncio
import contextlib
import itertools
import os
import time
import weakref
from collections.abc import AsyncIterator
from typing import cast

import msgspec
from msgspec.structs import replace

from lspfleet.base import system
from lspfleet.checks import arguments
from lspfleet.checks.output import Finding
from lspfleet.config.check_programs import CheckProgram, version_in
from lspfleet.config.launch import Launch, digest
from lspfleet.coordinator.checks.checkout import Overlay
from lspfleet.coordinator.checks.planning import PlannedCheck
from lspfleet.coordinator.checks.results import CheckRun, ResultCache
from lspfleet.coordinator.checks.views import CheckoutView
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch.relay import RequestRelay
from lspfleet.errors import FleetError, Pending, Unavailable
from lspfleet.files import checkouts, stamps
from lspfleet.protocol.requests import Hello, Runner, ServerRequest
from lspfleet.protocol.worker_messages import Request, RunCheck

_LONGEST_SECONDS = 1800
# A failure that names no file may have a passing cause.
_UNREADABLE_SECONDS = 20


class CheckRunner:
    """Runs the checks of all conversations. Each run has a worker of its own, and counts against the cap."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._cache = ResultCache(core.home.check_results)
        self._runner = Runner("lspfleet", os.getpid(), system.process_identity(os.getpid()), attended=True)
        self._numbers = itertools.count(1)
        # For each view, and for each result that is being made.
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()

    def last_seconds(self, planned: PlannedCheck) -> float | None:
        return self._cache.get(self._timing_name(planned), float)

    def _timing_name(self, planned: PlannedCheck) -> str:
        repository = planned.program and planned.program.router.permissions.repository
        return digest([planned.identity, repository])

    async def version(self, planned: PlannedCheck, program: CheckProgram) -> str | None:
        """Raises Unavailable if it cannot be started."""
        if not planned.check.tool.version:
            return None
        stamp = stamps.installed_stamp(os.path.realpath(program.path))
        name = digest([program.path, stamp, planned.check.tool.version, planned.checkout.package_names()])
        async with self._lock(name):
            if not (version := self._cache.get(name, str)):
                view = CheckoutView(planned)
                launch = await asyncio.to_thread(program.version_launch, view.scratch)
                result = await self._execute(planned, launch, view)
                version = None if result.status else version_in(result.last_lines)
                self._cache.put(name, version)
        return version

    async def result(self, planned: PlannedCheck, overlay: Overlay, *, is_exact: bool) -> CheckRun:
        """Unless it `is_exact`, that of a worktree with an install of its own will do. Raises Unavailable."""
        state = await asyncio.to_thread(planned.state_name, overlay)
        exact = planned.exact_name(state)
        names = [exact] if is_exact else [exact, state]
        if known := self._known(names):
            return known
        held = contextlib.AsyncExitStack()
        async with held:
            await held.enter_async_context(self._lock(names[-1]))
            await held.enter_async_context(self._lock(CheckoutView(planned).scratch))
            if known := self._known(names):
                return known
            # Once it has begun, it goes on even if nobody waits for it.
            task = asyncio.create_task(self._run_and_keep(planned, overlay, [exact, state], held.pop_all()))
        self._core.tasks.start(_finished(task))
        return await asyncio.shield(task)

    def _known(self, names: list[str]) -> CheckRun | None:
        found = next(filter(None, (self._cache.get(name, CheckRun) for name in names)), None)
        return (
            None if found and found.is_unreadable and found.at < time.time() - _UNREADABLE_SECONDS else found
        )

    @contextlib.asynccontextmanager
    async def _lock(self, name: str) -> AsyncIterator[None]:
        async with self._locks.setdefault(name, asyncio.Lock()):
            yield

    async def _run_and_keep(
        self, planned: PlannedCheck, overlay: Overlay, names: list[str], locks: contextlib.AsyncExitStack
    ) -> CheckRun:
        async with locks:
            view = CheckoutView(planned)
            await self._take_caches(planned, view)
            result = CheckRun()
            if launch := await asyncio.to_thread(self._prepare, planned, overlay, view):
                result = await self._execute(planned, launch, view)
                self._cache.put(self._timing_name(planned), result.seconds)
            if launch and planned.check.tool.kind == "format":
                rewritten = await asyncio.to_thread(lambda: list(view.rewritten()))
                result = replace(result, findings=_first_of_each_file(result.findings + rewritten))
            for name in names[:1] if result.is_unreadable else names:
                self._cache.put(name, result)
            return result

    async def _take_caches(self, planned: PlannedCheck, view: CheckoutView) -> None:
        main = planned.check.tool.caches and checkouts.main_checkout(planned.checkout.top)
        if main and (other := CheckoutView(planned, main)).scratch not in self._locks:
            async with self._lock(other.scratch):
                await asyncio.to_thread(view.take_caches, other, planned)

    def _prepare(self, planned: PlannedCheck, overlay: Overlay, view: CheckoutView) -> Launch | None:
        """None if it has no file to check."""
        checkout, check, program = planned.checkout, planned.check, planned.program
        assert program
        files = checkout.digests(overlay)
        only = planned.only and [name for name in planned.only if name in files]
        needs_a_copy = self._core.work_trees.interest(checkout.config).needs_a_copy
        if only == []:
            return None
        view.show(planned, overlay, program.version_launch(view.scratch), needs_a_copy)
        in_view = replace(check, folder=view.top + check.folder.removeprefix(checkout.top))
        if not os.path.isdir(in_view.folder):
            return None
        own = [name for name in files if not checkout.is_ignored(name)]
        words = arguments.words_for(in_view, view.top, own, only)
        return program.launch(words, view.top, view.scratch) if words else None

    async def _execute(self, planned: PlannedCheck, launch: Launch, view: CheckoutView) -> CheckRun:
        """It has a conversation of its own, so that the agent's slot keeps its server."""
        top = planned.checkout.top
        request: RunCheck = {
            "op": "run_check",
            "tool": msgspec.to_builtins(planned.check.tool),
            "folder": view.top + planned.check.folder.removeprefix(top),
            "copy": view.top,
            "original": top,
        }
        name = f"check:{os.getpid()}-{next(self._numbers)}"
        handle = self._core.scheduler.claim(name, self._runner, keep_warm=False)
        work = ServerRequest(handle=handle, wait=_LONGEST_SECONDS, timeout=_LONGEST_SECONDS)
        try:
            with self._core.fenceable(name):
                answer = await RequestRelay(self._core, Hello(self._runner), work).ask(
                    [launch], "check", cast(Request, request)
                )
        except Pending:
            raise Unavailable(f"it has not ended within {_LONGEST_SECONDS // 60} minutes") from None
        except FleetError as error:
            raise Unavailable(str(error)) from None
        finally:
            self._core.scheduler.clean_up([name], "dispose")
            await self._core.until_clean(name)
        return msgspec.convert(answer | {"at": time.time()}, CheckRun)


async def _finished(task: asyncio.Task[CheckRun]) -> None:
    """Its failure is for those who wait for it."""
    await asyncio.gather(task, return_exceptions=True)


def _first_of_each_file(findings: list[Finding]) -> list[Finding]:
    return list({each.name: each for each in reversed(findings)}.values())
