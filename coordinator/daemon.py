"""The life of an elected coordinator: recover, serve, keep house, stop."""

import asyncio
import gc
import logging
import os
import shutil
import signal
import socket
import time
from collections.abc import Callable

import psutil

from lspfleet.base import system
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.config.settings import ConfigFile
from lspfleet.coordinator import state_folder
from lspfleet.coordinator.api.service import RunnerConnection, SocketService
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.installation import Installation
from lspfleet.coordinator.processes import forkserver, trees
from lspfleet.coordinator.state.ledger import Ledger, LedgerLost, is_same_file
from lspfleet.coordinator.state.scheduler import ServerEnding
from lspfleet.errors import CoordinatorError
from lspfleet.files import texts
from lspfleet.protocol import wire
from lspfleet.version import VERSION

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_TIDY_SECONDS = 300


class _RefusedConnection(asyncio.Protocol):
    """Hangs up on a runner that connects while the coordinator is stopping.

    A runner that is not greeted turns to the next coordinator, and has not used up its one retry.
    """

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


class Daemon:
    """The running coordinator, from its recovery to its stop."""

    def __init__(self, home: Home, *, lingers: bool) -> None:
        """The caller holds the fleet's lock. A coordinator that `lingers` leaves when it has no work."""
        self._home = home
        self._lingers = lingers
        self._own_files = {home.lock: os.stat(home.lock)}
        self._ending: asyncio.Future[tuple[str, bool]] = asyncio.get_running_loop().create_future()
        self._failed = False
        self._installation = Installation()
        self._ledger = Ledger(home.ledger, system.steady_time, self._check_files)
        self._ledger.on_loss = self._fail
        if (self._ledger.value("SELECT max(at) FROM events") or 0) < psutil.boot_time():
            texts.remove_damaged(home.texts, psutil.boot_time())
        config_file = ConfigFile(home)
        config_file.save_last_good()
        self._core = Core(home, self._ledger, config_file, self._fail)
        self._core.before_spawn = self._check_installation
        self._service = SocketService(self._core, self._asked_to_stop)

    async def run(self, survivors: set[int], on_ready: Callable[[], None]) -> int:
        loop = asyncio.get_running_loop()
        core = self._core
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, self._asked_to_stop, False)
        core.scheduler.take_office(os.getpid(), system.process_identity(os.getpid()), VERSION, survivors)
        for runner in core.scheduler.ownership.runners():
            core.runners.add(runner)
        # Listening comes first: a runner that cannot connect may then be sure that its note will be read.
        listener = self._listen()
        await self._service.read_notes()
        core.scheduler.sweep()  # claims lapse while no coordinator runs, too
        server = await loop.create_unix_server(self._accept, sock=listener, backlog=1024)
        gc.freeze()  # or every full collection would walk all that was imported
        gc.enable()
        on_ready()
        log.info("lspfleet %s is serving as pid %d", VERSION, os.getpid())

        upkeep = core.tasks.start(self._keep_house())
        reason, calls_move_on = await self._ending
        log.info("stopping: %s", reason)
        upkeep.cancel()
        if is_same_file(self._home.socket, self._own_files.pop(self._home.socket)):
            os.unlink(self._home.socket)
        server.close()
        await self._wind_down(ServerEnding(reason), calls_move_on)
        return int(self._failed)

    def _listen(self) -> socket.socket:
        with tolerating(FileNotFoundError):
            os.unlink(self._home.socket)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self._home.socket)
        listener.listen(1024)
        self._own_files[self._home.socket] = os.stat(self._home.socket)
        return listener

    def _accept(self) -> asyncio.Protocol:
        self._check_installation()
        return _RefusedConnection() if self._ending.done() else RunnerConnection(self._service)

    def _check_installation(self) -> None:
        if change := self._installation.change():
            self._fail(CoordinatorError(change))

    def _check_files(self) -> None:
        """Once the lock file is unlinked, a second coordinator can be elected."""
        for path, known in self._own_files.items():
            if not is_same_file(path, known):
                raise LedgerLost(f"{path} was deleted or replaced")

    def _asked_to_stop(self, restart: bool) -> None:
        self._end("the fleet was restarted" if restart else "the fleet was stopped", calls_move_on=restart)

    def _fail(self, error: BaseException) -> None:
        self._failed = True
        if not isinstance(error, CoordinatorError):
            log.error("a bug in the coordinator", exc_info=error)
        self._end(str(error), calls_move_on=True)

    def _end(self, reason: str, *, calls_move_on: bool) -> None:
        if not self._ending.done():
            self._ending.set_result((reason, calls_move_on))

    async def _keep_house(self) -> None:
        core = self._core
        scheduler = self._core.scheduler
        swept = needed = time.monotonic()
        tidied = swept - _TIDY_SECONDS
        written = 0
        while True:
            await asyncio.sleep(min(_TICK_SECONDS, scheduler.settings.sweep_seconds))
            now = time.monotonic()
            self._ledger.audit()
            self._check_installation()
            core.refresh_config()
            core.runners.poll()
            await self._service.read_notes()
            if sweep := now - swept >= scheduler.settings.sweep_seconds:
                swept = now
                scheduler.sweep()
                core.runners.keep_only(scheduler.ownership.runners())
            if sweep or core.active or core.busy:
                core.active = False
                with tolerating(OSError):  # out of descriptors
                    await core.supervisor.measure()
            limit = scheduler.settings.max_state_mib * 2**20
            if now - tidied >= _TIDY_SECONDS or texts.written_bytes() - written > limit / 8:
                tidied = now
                written = texts.written_bytes()
                scheduler.forget_old()
                with self._ledger.transaction():
                    in_use = state_folder.forget_old(self._ledger)
                await asyncio.to_thread(state_folder.tidy, self._home, in_use, limit * 7 / 8)
            if self._service.connections or scheduler.roster.ids() or scheduler.leases.waiting():
                needed = now
            elif self._lingers and now - needed >= scheduler.settings.linger_seconds:
                self._end("it has nothing to do", calls_move_on=True)

    async def _wind_down(self, ending: ServerEnding, calls_move_on: bool) -> None:
        """A call whose connection closes is retried on the next coordinator. An answered one is not."""
        if calls_move_on:
            self._hang_up()
            await asyncio.sleep(0)
        # Without the ledger, our servers' markers may name a successor's. Then only descendants are ended.
        with tolerating(LedgerLost):
            self._core.close(ending)
            await self._core.supervisor.stop_all(ending)
        with tolerating(TimeoutError):
            async with asyncio.timeout(1):
                while any(connection.working for connection in self._service.connections):
                    await asyncio.sleep(0.005)
        for connection in self._service.connections:
            if connection.working:
                connection.send(wire.failure(CoordinatorError(ending.cause)))
        self._hang_up()
        trees.end_descendants()
        if self._ledger.loss is None:  # else these files may be another coordinator's by now
            self._ledger.close()
            forkserver.remove_sockets(self._home.sockets)
            shutil.rmtree(self._home.temporary, ignore_errors=True)
            if self._home.sockets != self._home.state:
                with tolerating(OSError):
                    os.rmdir(self._home.sockets)

    def _hang_up(self) -> None:
        for connection in self._service.connections:
            connection.transport.close()
