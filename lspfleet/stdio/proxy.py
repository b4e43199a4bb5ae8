"""The client's view of one lasting server, over however many real ones it takes."""

import asyncio
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_uri
from lspfleet.protocol import wire
from lspfleet.stdio.callbacks import Send, ServerRequests
from lspfleet.stdio.expectations import AwaitedDiagnostics
from lspfleet.stdio.replay import SessionReplay
from lspfleet.stdio.result_ids import ResultIdFilter

_NOT_INITIALIZED = -32002
_INVALID_REQUEST = -32600
_CANCELLED = -32800
_FAILED = -32803
_CHANGES = ("textDocument/didOpen", "textDocument/didChange", "textDocument/didSave")
_PUBLISH = "textDocument/publishDiagnostics"
_START_LEASE = 0
# Our requests' ids, which are also their leases' numbers, stay clear of the worker's own.
_INITIALIZE = 1000
# A client opens its first document just after initialize.
_AFTER_START_SECONDS = 2


class ServerLoss(NamedTuple):
    """Why a server has gone, and what that means for the requests in flight."""

    cause: str
    # Whether the work that it cut short may be tried once more.
    retry: bool
    # The leases that it cut short, or None for all.
    caught: list[int] | None = None

    def struck(self, lease: int) -> bool:
        return self.caught is None or _START_LEASE in self.caught or lease in self.caught


@dataclass
class _Request:
    """A request of the client that has no answer yet."""

    message: LspObject
    timer: asyncio.TimerHandle | None = None
    retried: bool = False


class StdioProxy:
    """Makes a series of servers look like one to the client.

    After `attach` is called, it expects `attached`, then `from_server`, then `ended`.
    """

    def __init__(
        self,
        to_client: Send,
        to_bridge: Callable[[wire.Message], None],
        attach: Callable[[], None],
        wait: float,
        timeout: float,
    ) -> None:
        self.replay = SessionReplay()
        self.was_initialized = self.shut_down = False
        # Set if initialize fails, which no client recovers from.
        self.failed = asyncio.Event()
        self._to_client = to_client
        self._to_bridge = to_bridge
        self._attach = attach
        self._wait = wait
        self._timeout = timeout
        self._new_number = itertools.count(_INITIALIZE + 1).__next__
        self._callbacks = ServerRequests(
            to_client, lambda message: to_bridge({"message": message, "urgent": True})
        )
        self._expectations = AwaitedDiagnostics(to_bridge, self._new_number)
        self._result_ids = ResultIdFilter()
        self._requests: dict[int, _Request] = {}
        self._has_server = self._is_ready = self._just_crashed = False
        # The documents for which the client shows published diagnostics.
        self._marked: set[str] = set()
        self._backlog: list[Callable[[], None]] = []

    def from_client(self, message: LspObject) -> None:
        if "method" not in message:
            self._callbacks.from_client(message)
        elif "id" in message:
            self._request(message)
        elif message["method"] == "$/cancelRequest":
            self._cancel(message["params"]["id"])
        elif self.replay.initialize and not self.shut_down:
            self._notification(message)

    def _notification(self, message: LspObject) -> None:
        replayed = self.replay.record(message) and not self._has_server
        if message["method"] in _CHANGES:
            self._start()
            self._when_ready(partial(self._expectations.send, message, lease_only=replayed))
        elif self._has_server:  # no other notification is worth a start
            self._when_ready(partial(self._to_bridge, {"message": message}))
        if message["method"] == "textDocument/didClose":
            self._expectations.fulfilled(uri := message["params"]["textDocument"]["uri"])
            if uri in self._marked and not self._is_ready:  # its server would have cleared them
                self.from_server({"method": _PUBLISH, "params": {"uri": uri, "diagnostics": []}})

    def _request(self, message: LspObject) -> None:
        method = message["method"]
        if self.shut_down or (method == "initialize" and self.replay.initialize):
            self._refuse(message, _INVALID_REQUEST, f"{method} is out of turn")
        elif method == "initialize":
            self.replay.initialize = message
            self._submit(_INITIALIZE, _Request(message))
        elif not self.replay.initialize:
            self._refuse(message, _NOT_INITIALIZED, "the first request must be initialize")
        elif method == "shutdown":  # the real one is sent when the fleet stops the server
            self.shut_down = True
            self._to_client({"id": message["id"], "result": None})
        else:
            self._submit(self._new_number(), _Request(message))

    def _submit(self, number: int, request: _Request) -> None:
        self._requests[number] = request
        self._start()
        if not self._is_ready:
            self._limit(number, self._wait, "no server was ready")
        if number != _INITIALIZE:
            self._when_ready(partial(self._send_request, number))

    def _send_request(self, number: int) -> None:
        if request := self._requests.get(number):
            lease = {
                "lease": number,
                "operation": str(request.message["method"]),
                "seconds": self._timeout,
            }
            message = self._result_ids.without_stale(request.message)
            self._to_bridge({"message": message | {"id": number}, **lease})
            self._limit(number, self._timeout, "the server did not answer")

    def _limit(self, number: int, seconds: float, what: str) -> None:
        if timer := self._requests[number].timer:
            timer.cancel()
        give_up = partial(self._give_up, number, _FAILED, f"{what} within {seconds:g} s")
        self._requests[number].timer = asyncio.get_running_loop().call_later(seconds, give_up)

    def _cancel(self, their_id: object) -> None:
        for number in [number for number, each in self._requests.items() if each.message["id"] == their_id]:
            self._give_up(number, _CANCELLED, "the request was cancelled")

    def _give_up(self, number: int, code: int, cause: str) -> None:
        if self._is_ready:
            self._to_bridge({"message": {"method": "$/cancelRequest", "params": {"id": number}}})
        self._finish(number, _error(code, cause))

    def _refuse(self, message: LspObject, code: int, cause: str) -> None:
        self._to_client({"id": message["id"], **_error(code, cause)})

    def _finish(self, number: int, response: LspObject) -> None:
        if not (request := self._requests.pop(number, None)):
            return
        self._to_client(response | {"id": request.message["id"]})
        if request.timer:
            request.timer.cancel()
        self._to_bridge({"end": number})
        if "result" in response:
            self._result_ids.answered(request.message)
        match request.message:
            case {"method": "textDocument/diagnostic", "params": {"textDocument": {"uri": str(uri)}}}:
                self._expectations.fulfilled(uri)
            case {"method": "initialize"} if "error" in response:
                self.failed.set()

    def _start(self) -> None:
        if not self._has_server:
            self._has_server = True
            self._backlog = [
                partial(self._to_bridge, {"message": each}) for each in self.replay.notifications()
            ]
            self._attach()

    def _when_ready(self, action: Callable[[], None]) -> None:
        if self._is_ready:
            action()
        else:
            self._backlog.append(action)

    def attached(self, grace: float) -> None:
        self._expectations.grace = grace
        self._to_bridge({"message": {**(self.replay.initialize or {}), "id": _INITIALIZE}})

    def from_server(self, message: LspObject) -> None:
        if "method" in message:
            self._callbacks.from_server(message)
            if message["method"] == _PUBLISH:
                params = message["params"]
                (self._marked.add if params["diagnostics"] else self._marked.discard)(params["uri"])
                self._just_crashed = False
                self._expectations.published(params)
        elif message.get("id") == _INITIALIZE:
            self._initialized(message)
        elif isinstance(message.get("id"), int):
            self._finish(message["id"], message)

    def _initialized(self, response: LspObject) -> None:
        self._is_ready = self.was_initialized = True
        self.replay.learn(response["result"])
        self._finish(_INITIALIZE, response)
        backlog = self._backlog
        self._backlog = []
        for action in backlog:
            action()
        self._to_bridge({"end": _START_LEASE, "after": 0 if backlog else _AFTER_START_SECONDS})

    def ended(self, ending: ServerLoss) -> None:
        """Whatever was waiting goes to a new server, unless this ending or an earlier one forbids it."""
        waits = self._expectations.abandon()
        was_ready = self._is_ready
        self._has_server = self._is_ready = False
        self._callbacks.server_ended()
        self._result_ids.server_ended()
        for number, request in list(self._requests.items()):
            if ending.struck(number) and (request.retried or not ending.retry):
                self._finish(number, _error(_FAILED, ending.cause))
            else:
                request.retried |= ending.struck(number)
                self._submit(number, request)
        may_retry = ending.retry and not self._just_crashed
        paths = [path for lease, path in waits.items() if may_retry or not ending.struck(lease)]
        self._just_crashed = ending.retry
        if paths or (may_retry and not was_ready):
            self._start()
        for path in paths:
            change = {"method": "textDocument/didOpen", "params": {"textDocument": {"uri": to_uri(path)}}}
            self._when_ready(partial(self._expectations.send, change, lease_only=True))
        if not (was_ready or self._has_server):
            params = {"type": 1, "message": f"lspfleet: {ending.cause}"}
            self._to_client({"method": "window/logMessage", "params": params})


def _error(code: int, cause: str) -> LspObject:
    return {"error": {"code": code, "message": f"lspfleet: {cause}"}}
