"""Getting one request to a ready server and back, within its two time limits."""

import asyncio
import math
import time
from typing import Any

from lspfleet.config.launch import Launch
from lspfleet.coordinator.core import Core, Lease
from lspfleet.coordinator.dispatch.planning import FileGroup
from lspfleet.coordinator.processes.worker import ServerEnded, WorkerProcess
from lspfleet.errors import Multiline, Pending, Unavailable
from lspfleet.protocol import wire
from lspfleet.protocol.requests import Hello, HurriedRequest, ServerRequest
from lspfleet.protocol.worker_messages import CallLimits, CallResult, Request

# The worker keeps to the timeout itself, and returns what it has by then. This is for a frozen worker.
_WORKER_SLACK_SECONDS = 0.5
_REACHED: CallResult = {"result": None, "unfinished": True}
# Where several servers are asked, asking for all again could close each just as it gets warm.
ONLY_PENDING = ", for the pending files only"


class RequestRelay:
    """Takes the requests of one call to their servers.

    `wait` and `timeout` each cover all its requests. Neither pays for the other.
    """

    def __init__(self, core: Core, hello: Hello, work: ServerRequest, *, is_patient: bool = False) -> None:
        """One that `is_patient` uses up its time even on work that will not be done by then."""
        self._core = core
        self._runner = hello.runner
        self._work = work
        self.caller = hello.caller
        self.conversation = work.handle.conversation
        within = work.within if isinstance(work, HurriedRequest) else None
        self.is_hurried = within is not None and not is_patient
        self._wait, self._timeout = (work.wait, work.timeout) if within is None else (within, within)
        self._allowed_wait = self._wait
        self._deadline = math.inf if within is None else time.monotonic() + within
        self._is_kept_waiting = False
        # The name of the server that was last tried.
        self.server: str | None = None

    def hurry(self, seconds: float) -> None:
        self._wait = min(self._wait, seconds)
        self._timeout = min(self._timeout, seconds)

    @property
    def has_time(self) -> bool:
        return self._left(self._timeout) > 0 and not self._is_kept_waiting

    @property
    def seconds_left(self) -> float:
        return self._left(self._timeout)

    def _left(self, seconds: float) -> float:
        return max(min(seconds, self._deadline - time.monotonic()), 0)

    def present_server_first(self, groups: list[FileGroup]) -> list[FileGroup]:
        if len(groups) < 2:
            return groups
        held = self._core.scheduler.roster.held_key(self.conversation)
        return sorted(
            groups, key=lambda group: all(each.key != held for each in self.candidates(group.launches))
        )

    def candidates(self, launches: list[Launch]) -> list[Launch]:
        if self._core.scheduler.settings.share_servers:
            return launches
        return [launch.private_to(self._work.handle.conversation) for launch in launches]

    async def reach(self, launches: list[Launch], job_since: float) -> None:
        """Wait until a job has its server."""
        await self.ask(launches, "job", None, job_since=job_since)

    async def ask(
        self, launches: list[Launch], operation: str, request: Request | None, *, job_since: float = math.inf
    ) -> Any:
        """The worker's result. Raises Pending or Unavailable when the server has trouble.

        A server that was started for a job is protected until it has done that job.
        """
        roster = self._core.scheduler.roster
        remaining = self.candidates(launches)
        crashed = False
        failures = []
        self.server = remaining[0].name
        while True:
            launch = roster.choose(remaining)
            self.server = launch.name
            try:
                with self._core.lease(self._work.handle, self._runner, launch, operation) as lease:
                    lease.pending = True
                    try:
                        worker = await self.ready_worker(lease, launch)
                        reply = await self._call(worker, request, launch) if request else _REACHED
                    except (asyncio.CancelledError, ServerEnded):
                        lease.pending = False
                        raise
                    lease.pending = reply.get("pending", False)
                    lease.answered = request is not None and "result" in reply and not lease.pending
                    if reply.get("unfinished"):
                        lease.pending |= roster.holds_one_newer_than(self.conversation, job_since)
                if not reply.get("outdated"):
                    return wire.result(reply)
            except ServerEnded as ended:
                failures.append(ended.ending.cause)
                if ended.ending.kind == "crash" and not crashed:
                    crashed = True
                    continue
                remaining = [other for other in remaining if other is not launch]
                if ended.ending.kind != "failure" or not remaining:
                    raise Unavailable(Multiline("\n".join(dict.fromkeys(failures)))) from None

    async def ready_worker(self, lease: Lease, launch: Launch) -> WorkerProcess:
        if lease.granted.done() and lease.granted.result().is_ready:
            return lease.granted.result()
        began = time.monotonic()
        phase = "is waiting for room in the fleet"
        if self._core.scheduler.roster.held_key(self._work.handle.conversation) not in (None, launch.key):
            phase += ", or for its conversation's last server to finish,"
        try:
            async with asyncio.timeout(self._left(self._wait)):
                worker = await lease.granted
                phase = "is still starting"
                await worker.until_ready()
        except TimeoutError:
            self._is_kept_waiting = True
            raise Pending(f"{launch.name} {phase} after {self._allowed_wait:g} s. Ask again") from None
        finally:
            self._wait -= time.monotonic() - began
        return worker

    async def _call(self, worker: WorkerProcess, request: Request, launch: Launch) -> CallResult:
        began = time.monotonic()
        seconds = self._left(self._timeout)
        settings = self._core.scheduler.settings
        terms: CallLimits = {
            "timeout": seconds,
            "grace": settings.pending_grace_seconds,
            "elsewhere_seconds": settings.elsewhere_seconds,
            "idle_seconds": settings.idle_ttl_minutes * 60,
            "memory_budget_mib": settings.memory_budget_mib,
            "log_level": settings.log_level,
        }
        try:
            async with asyncio.timeout(seconds + _WORKER_SLACK_SECONDS):
                return await worker.call(request, terms, launch)
        except TimeoutError:
            raise Pending(f"{self.server} gave no answer in {self._work.timeout:g} s. Ask again") from None
        finally:
            self._timeout -= time.monotonic() - began
