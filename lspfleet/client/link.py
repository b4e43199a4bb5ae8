"""Reaching the coordinator, in steps that the blocking and asyncio clients share."""

from __future__ import annotations

import os
import socket
import sys
import time
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from lspfleet.base import system
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.client.steps import SocketExchange, Steps, WriteStep
from lspfleet.errors import BadRequest, CoordinatorError
from lspfleet.protocol import notes, wire
from lspfleet.version import VERSION, is_older

PathName = str | os.PathLike[str]

# What the coordinator may take beyond a request's own limits. It covers the slowest cleanup.
_PATIENCE_SECONDS = 20.0
_MOST_IDLE_CONNECTIONS = 8
_START_ATTEMPTS = 5


def absolute(paths: Iterable[PathName]) -> list[str]:
    try:
        names = [os.fsdecode(path) for path in paths]
        # Dropping ".." by its spelling would be wrong after a symlink.
        whole = [(os.path.realpath if ".." in name.split("/") else os.path.abspath)(name) for name in names]
        return system.as_stored(whole)
    except TypeError as error:
        raise BadRequest(f"bad path: {error}") from None
    except FileNotFoundError:
        raise BadRequest("a path is relative, and the current folder has been deleted") from None


def describe_runner(name: str | None, pid: int | None, detached: bool) -> wire.Message:
    if detached and pid is not None:
        raise BadRequest("a runner is either detached or acts for a pid")
    if name is None:
        name = "".join(filter(str.isprintable, os.path.basename(sys.argv[0] if sys.argv else ""))).lstrip("-")
        name = name if len(name) > 1 else "python"
    if detached:
        return {"name": name}
    process = os.getpid() if pid is None else pid
    if (identity := system.process_identity(process)) is None:
        raise BadRequest(f"there is no process with pid {process}")
    return {"name": name, "pid": process, "identity": identity, "attended": pid is None}


class CoordinatorLink:
    """A pool of connections. Each carries one request at a time, and closing it cancels that request."""

    def __init__(
        self, runner: wire.Message, keep_warm: bool | None, env: Mapping[str, str] | None = None
    ) -> None:
        self.home = Home()
        self.runner = runner
        self._identity = {"runner": runner, "keep_warm": keep_warm}
        hello = {
            "op": "hello",
            "version": VERSION,
            **self._identity,
            "env": dict(os.environ if env is None else env),
            "scripts": os.path.dirname(sys.executable),
        }
        self._hello = _encode(hello)
        self._idle: list[socket.socket] = []
        self._pid = os.getpid()
        self._closed = False
        # What `recover` has done, until the caller has been told.
        self._notices: list[str] = []

    def recover(self, paths: list[str]) -> Steps[None]:
        """Finish or undo any change that was cut short where these paths are."""
        if self.home.awaits_takeover and (connection := (yield from self.connection(start=True))):
            self._keep(connection)  # its coordinator has brought the journals
        if self.home.has_journals:
            from lspfleet.writing.transaction import recover

            self._notices += yield WriteStep(partial(recover, self.home, paths))

    def take_notices(self) -> list[str]:
        notices = self._notices
        self._notices = []
        return notices

    def call(self, request: wire.Message) -> Steps[Any]:
        """Make the request, starting a coordinator if there is none."""
        return wire.result((yield from self._attempt_twice(request, start=True)) or {})

    def call_if_running(self, request: wire.Message) -> Steps[Any]:
        """None if there is no coordinator."""
        return wire.result((yield from self._attempt_twice(request, start=False)) or {})

    def tear_down(self, request: wire.Message) -> Steps[None]:
        """Make the request, or leave it for the next coordinator."""
        reply = yield from self._attempt_twice(request, start=False)
        if reply is None and self.home.has_ledger:
            note = self.leave_note(request)
            # A coordinator that has started meanwhile may have missed the note.
            if reply := (yield from self._attempt_twice(request, start=False)):
                notes.withdraw(note)
        wire.result(reply or {})

    def leave_note(self, request: wire.Message) -> str:
        """For a coordinator that is not there, or does not answer now."""
        try:
            return notes.leave(self.home, {**self._identity, **request})
        except OSError as error:
            raise CoordinatorError(f"cannot write to the state folder: {error}") from error

    def _attempt_twice(self, request: Mapping[str, object], *, start: bool) -> Steps[wire.Message | None]:
        line = _encode(request)
        began = time.time()
        limits = {key: _seconds(request, key) for key in ("wait", "timeout") if key in request}
        seconds = _PATIENCE_SECONDS + sum(limits.values())
        for is_last in (False, True):
            if is_last and start and self.home.was_stopped_since(began):
                raise CoordinatorError("the fleet was stopped")
            if is_last and (allowed := sum(limits.values())):
                left = min(max(1 - (time.time() - began) / allowed, 0), 1)
                line = _encode({**request, **{key: round(each * left, 2) for key, each in limits.items()}})
            if (connection := (yield from self.connection(start=start))) is None:
                return None
            try:
                reply = yield from self._exchange(connection, line, seconds)
            except ConnectionError:
                tolerated()
                continue
            if reply.get("retry") and not is_last:
                yield partial(self._await_hang_up, connection)
                continue
            self._keep(connection)
            return reply
        raise CoordinatorError(f"the coordinator died twice during this call. See {self.home.log}")

    def _exchange(self, connection: socket.socket, line: bytes, seconds: float) -> Steps[wire.Message]:
        try:
            return wire.decode((yield SocketExchange(connection, line, seconds)))
        except BaseException as error:
            # Closing alone would cancel nothing while a forked child still has the descriptor.
            with connection, tolerating(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            if isinstance(error, TimeoutError):
                raise _frozen() from None
            raise

    def _await_hang_up(self, connection: socket.socket) -> None:
        with connection, tolerating(OSError):
            connection.settimeout(_PATIENCE_SECONDS)
            connection.recv(1)

    def connection(self, *, start: bool) -> Steps[socket.socket | None]:
        """A connection that has said hello, for the caller alone."""
        if idle := self._take_idle():
            return idle
        for _ in range(_START_ATTEMPTS):
            if connection := dial(self.home):
                with tolerating(ConnectionError):  # it was on its way out
                    greeting = yield from self._exchange(connection, self._hello, _PATIENCE_SECONDS)
                    if "error" in greeting:
                        connection.close()
                    if not is_older(wire.result(greeting)["version"]):
                        return connection
                    yield from self._make_way(connection)
                    start = True  # a fleet was running, so one must go on running
            elif not start:
                return None
            else:
                from lspfleet.client.launcher import start_coordinator

                yield partial(start_coordinator, self.home, lambda: _answers(self.home))
        raise CoordinatorError(f"the coordinator ends as soon as it has started. See {self.home.log}")

    def _make_way(self, connection: socket.socket) -> Steps[None]:
        """End the older coordinator on this connection. Conversations and accounts are kept."""
        yield from self._exchange(connection, _encode({"op": "stop", "restart": True}), _PATIENCE_SECONDS)
        yield partial(self._await_hang_up, connection)

    def _take_idle(self) -> socket.socket | None:
        if self._pid != os.getpid():  # after a fork, they are the parent's
            self._pid = os.getpid()
            self._idle = []
        with tolerating(IndexError):
            while connection := self._idle.pop():
                try:
                    connection.setblocking(False)
                    connection.recv(1, socket.MSG_PEEK)
                except BlockingIOError:
                    tolerated()
                    return connection
                except OSError:
                    tolerated()
                connection.close()  # its coordinator has gone
        return None

    def _keep(self, connection: socket.socket) -> None:
        self._idle.append(connection)
        self._trim(0 if self._closed else _MOST_IDLE_CONNECTIONS)

    def _trim(self, size: int) -> None:
        with tolerating(IndexError):  # another thread took the last
            while len(self._idle) > size:
                self._idle.pop(0).close()

    def close(self) -> None:
        self._closed = True
        self._trim(0)


def _encode(request: Mapping[str, object]) -> bytes:
    try:
        line = wire.encode(request)
    except (TypeError, ValueError) as error:
        raise BadRequest(f"bad argument: {error}") from None
    if len(line) > wire.MAX_MESSAGE_BYTES:
        raise BadRequest("the request is over the limit of 64 MiB")
    return line


def dial(home: Home) -> socket.socket | None:
    """Connect to the coordinator, if there is one."""
    if not os.path.lexists(home.socket):
        return None
    home.prepare()  # the environment is about to go to whoever listens there
    try:
        connection = socket.socket(socket.AF_UNIX)
    except OSError as error:
        _blame_sandbox(error)
        raise CoordinatorError(f"this process cannot open another connection: {error.strerror}") from error
    connection.setblocking(False)
    try:
        connection.connect(home.socket)
    except OSError as error:
        connection.close()
        if isinstance(error, BlockingIOError):
            raise _frozen() from None
        _blame_sandbox(error)
        return None
    return connection


def _blame_sandbox(error: OSError) -> None:
    if isinstance(error, PermissionError):
        from lspfleet import sandbox

        if sandbox.is_denial(error):
            raise sandbox.denial() from error


def _answers(home: Home) -> bool:
    if connection := dial(home):
        connection.close()
    return connection is not None


def _frozen() -> CoordinatorError:
    return CoordinatorError("the coordinator does not answer. End it with `lspfleet stop`")


def _seconds(request: Mapping[str, object], key: str) -> float:
    value = request[key]
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 86_400:
        raise BadRequest(f"{key} must be a number of seconds from 0 to 86400, not {value!r}")
    return value
