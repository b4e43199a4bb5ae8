"""Where the scheduler's decisions meet the event loop: requests wait here for leases and cleanups."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator
from functools import partial

from lspfleet.base.home import Home
from lspfleet.config.launch import Launch
from lspfleet.config.settings import ConfigFile
from lspfleet.coordinator.processes.runners import RunnerExitWatch
from lspfleet.coordinator.processes.supervisor import WorkerSupervisor
from lspfleet.coordinator.processes.tasks import BackgroundTasks
from lspfleet.coordinator.processes.worker import ServerEnded, WorkerProcess
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.coordinator.state.scheduler import Scheduler, ServerEnding
from lspfleet.coordinator.worktrees.work_tree import WorkTrees
from lspfleet.errors import FleetError
from lspfleet.protocol.requests import ConversationHandle, Runner


class Lease:
    """One request's claim on a server, from the queue on. Its holder says how the request went."""

    def __init__(self) -> None:
        self.granted: asyncio.Future[WorkerProcess] = asyncio.get_running_loop().create_future()
        self.answered = False
        self.pending = False


class Core:
    """What all operations share: the scheduler, the supervisor, and waiting for their decisions."""

    def __init__(
        self, home: Home, ledger: Ledger, config_file: ConfigFile, on_failure: Callable[[BaseException], None]
    ) -> None:
        self.home = home
        self.tasks = BackgroundTasks(on_failure)
        self.scheduler = Scheduler(ledger, config_file.config, self)
        self.supervisor = WorkerSupervisor(home, self.scheduler, self.tasks)
        self.runners = RunnerExitWatch(partial(self.tasks.call, self.bury))
        self.work_trees = WorkTrees()
        self.stop = self.supervisor.stop
        self.before_spawn: Callable[[], None] = lambda: None
        # A server has worked since memory was last measured.
        self.active = False
        self._config_file = config_file
        self._set_log_level()
        self._closed: ServerEnding | None = None
        self._leases: dict[int, Lease] = {}
        self._calls: dict[str, dict[asyncio.Task[object], FleetError | None]] = {}
        self._cleanups: dict[str, asyncio.Future[str | None]] = {}
        self._alarm: tuple[float, asyncio.TimerHandle] | None = None

    @property
    def busy(self) -> bool:
        return bool(self._leases)

    @property
    def is_closed(self) -> bool:
        return self._closed is not None

    def refresh_config(self) -> None:
        if self._config_file.refresh():
            self.scheduler.reconfigure(self._config_file.config)
            self._config_file.save_last_good()
            self._set_log_level()

    def _set_log_level(self) -> None:
        # The coordinator's log is the record of the fleet, so it never has less than its events.
        is_debugging = self.scheduler.settings.log_level == "debug"
        logging.getLogger("lspfleet").setLevel(logging.DEBUG if is_debugging else logging.INFO)

    def bury(self, runner: Runner) -> None:
        self.scheduler.clean_up(self.scheduler.ownership.owned_by(runner), "dispose")

    def close(self, ending: ServerEnding) -> None:
        """Refuse all requests from now on, and stop every server."""
        self._closed = ending
        for lease in self._leases.values():
            if not lease.granted.done():
                lease.granted.set_exception(ServerEnded(ending))
        self.scheduler.stop_everything(ending)

    @contextlib.contextmanager
    def lease(
        self, handle: ConversationHandle, runner: Runner, launch: Launch, operation: str
    ) -> Iterator[Lease]:
        if self._closed:
            raise ServerEnded(self._closed)
        ticket = self.scheduler.new_ticket()
        lease = self._leases[ticket] = Lease()
        try:
            self.scheduler.request(ticket, handle, runner, launch, operation)
            self.runners.add(runner)  # the request may have renewed a lapsed claim
            yield lease
        finally:
            del self._leases[ticket]
            self.active = True
            self.scheduler.finish(ticket, answered=lease.answered, pending=lease.pending)

    def warm(self, handle: ConversationHandle, runner: Runner, launch: Launch) -> None:
        if not self._closed:
            self.scheduler.warm(handle, runner, launch)

    @contextlib.contextmanager
    def fenceable(self, conversation: str) -> Iterator[None]:
        """Inside this block, a cleanup of the conversation interrupts the task with its Fenced error."""
        task = asyncio.current_task()
        assert task is not None
        calls = self._calls.setdefault(conversation, {})
        calls[task] = None
        try:
            yield
        except asyncio.CancelledError:
            if (error := calls[task]) and task.uncancel() == 0:
                raise error from None
            raise
        finally:
            del calls[task]
            if not calls:
                del self._calls[conversation]

    async def until_clean(self, conversation: str) -> str | None:
        """Join the conversation's cleanup, if one is running. Returns its cause if it failed."""
        found = self.scheduler.ownership.get(conversation)
        if found is None or found.state != "cleaning":
            return found.cause if found else None
        if conversation not in self._cleanups:
            self._cleanups[conversation] = asyncio.get_running_loop().create_future()
        return await asyncio.shield(self._cleanups[conversation])

    # The scheduler's effects.

    def spawn(self, server_id: int, launch: Launch) -> None:
        self.before_spawn()
        self.supervisor.spawn(server_id, launch)

    def granted(self, ticket: int, server_id: int) -> None:
        # A request that has just been cancelled still gives its lease back.
        if not (granted := self._leases[ticket].granted).done():
            granted.set_result(self.supervisor.workers[server_id])

    def fenced(self, conversation: str, error: FleetError) -> None:
        calls = self._calls.get(conversation, {})
        for task in calls:
            if calls[task] is None and task is not asyncio.current_task():
                calls[task] = type(error)(*error.args)
                task.cancel()

    def cleaned(self, conversation: str, failure: str | None) -> None:
        if cleanup := self._cleanups.pop(conversation, None):
            cleanup.set_result(failure)

    def wake_at(self, moment: float) -> None:
        if self._alarm is None or moment < self._alarm[0]:
            if self._alarm:
                self._alarm[1].cancel()
            delay = moment - self.scheduler.ledger.now()
            self._alarm = moment, asyncio.get_running_loop().call_later(delay, self._wake)

    def _wake(self) -> None:
        self._alarm = None
        self.tasks.call(self.scheduler.reconsider)
