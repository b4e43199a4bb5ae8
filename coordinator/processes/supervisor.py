"""Making the processes match the ledger: starting workers, hearing from them, and seeing them gone."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from lspfleet.base.home import Home
from lspfleet.config.launch import Launch
from lspfleet.coordinator.processes import trees
from lspfleet.coordinator.processes.tasks import BackgroundTasks
from lspfleet.coordinator.processes.worker import WorkerProcess
from lspfleet.coordinator.state.scheduler import Scheduler, ServerEnding
from lspfleet.protocol.worker_messages import Event, WorkerArguments

# The worker enforces the start's deadline, with a better message. This is for a frozen worker.
_START_SLACK_SECONDS = 2.0


class WorkerSupervisor:
    """Starts, stops and measures the workers, as the scheduler decides."""

    def __init__(self, home: Home, scheduler: Scheduler, tasks: BackgroundTasks) -> None:
        self.workers: dict[int, WorkerProcess] = {}
        self._home = home
        self._scheduler = scheduler
        self._tasks = tasks
        self._forker = ThreadPoolExecutor(1, "fork")
        # Not the loop's own few threads: trees that will not die and slow disks must not hold each other up.
        self._inspectors = ThreadPoolExecutor(32, "trees")
        self._forking: dict[int, asyncio.Task[None]] = {}
        self._stopping: dict[int, asyncio.Task[None]] = {}

    def spawn(self, server_id: int, launch: Launch) -> None:
        worker = self.workers[server_id] = WorkerProcess(partial(self._tasks.call, self._hear, server_id))
        self._forking[server_id] = self._tasks.start(self._fork(server_id, worker, launch))

    async def _fork(self, server_id: int, worker: WorkerProcess, launch: Launch) -> None:
        settings = self._scheduler.settings
        assignment: WorkerArguments = {
            "launch": msgspec.to_builtins(launch),
            "marker": self._marker(server_id),
            "temporary": self._home.temporary_of(server_id),
            "stderr_log": self._home.server_log(server_id),
            "log": self._home.worker_log(server_id),
            "log_level": settings.log_level,
            "start_seconds": settings.start_timeout_seconds,
            "watch": settings.watch,
        }
        try:
            await worker.fork(assignment, self._forker)
        except (OSError, EOFError) as error:
            self._scheduler.ended(server_id, ServerEnding(f"no worker could be started: {error}", "crash"))
        else:
            self._tasks.start(self._watch(server_id, worker, launch.name, settings.start_timeout_seconds))
        finally:
            del self._forking[server_id]

    async def _watch(self, server_id: int, worker: WorkerProcess, name: str, start_seconds: float) -> None:
        await asyncio.wait([worker.closed], timeout=start_seconds + _START_SLACK_SECONDS)
        if not (worker.closed.done() or worker.is_ready):
            self._scheduler.ended(
                server_id, ServerEnding(f"the worker of {name} froze during its start", "failure")
            )
        await asyncio.wait([worker.closed])
        self._scheduler.ended(server_id, ServerEnding(f"the worker of {name} died", "crash"))

    def _hear(self, server_id: int, event: Event) -> None:
        if event["kind"] == "spawned":
            self._scheduler.spawned(server_id, event["pid"], event["worker_pid"])
        elif event["kind"] == "ready":
            self._scheduler.ready(server_id)
            self.workers[server_id].mark_ready()
        elif event["kind"] == "outdated":
            self._scheduler.outdated(server_id, event["cause"])
        else:
            self._scheduler.ended(server_id, ServerEnding(event["cause"], event["ending"]))

    def stop(self, server_id: int, ending: ServerEnding) -> None:
        """Start an attempt to end the server's tree, unless one is under way."""
        if worker := self.workers.get(server_id):
            worker.fail_calls(ending)
        if server_id not in self._stopping:
            self._stopping[server_id] = self._tasks.start(self._stop(server_id, worker))

    async def _stop(self, server_id: int, worker: WorkerProcess | None) -> None:
        try:
            if forking := self._forking.get(server_id):
                await asyncio.wait([forking])
            if worker:
                await worker.ask_to_stop()
            process, tidy = (worker.process, worker.tidy) if worker else (None, False)
            others = partial(self._worker_pids, but=server_id)
            inspect = partial(asyncio.get_running_loop().run_in_executor, self._inspectors)
            failure = await inspect(trees.confirm_gone, self._marker(server_id), process, tidy, others)
            await inspect(partial(shutil.rmtree, self._home.temporary_of(server_id), ignore_errors=True))
        finally:
            del self._stopping[server_id]
        if failure:
            self._scheduler.stuck(server_id, failure)
            return
        if worker:
            del self.workers[server_id]
            worker.dispose(self._forker)
        self._scheduler.gone(server_id)

    async def stop_all(self, ending: ServerEnding) -> None:
        for server_id in list(self.workers):
            self.stop(server_id, ending)
        if self._stopping:
            await asyncio.wait(self._stopping.values())

    async def measure(self) -> None:
        if pids := {key: each.process.pid for key, each in self.workers.items() if each.process}:
            loop = asyncio.get_running_loop()
            began = self._scheduler.ledger.now()
            self._scheduler.measured(await loop.run_in_executor(self._inspectors, trees.measure, pids), began)

    def _worker_pids(self, but: int) -> set[int]:
        workers = self.workers.copy()  # this runs on another thread
        return {worker.process.pid for key, worker in workers.items() if key != but and worker.process}

    def _marker(self, server_id: int) -> str:
        return f"{self._home.fleet_id}:{server_id}"
