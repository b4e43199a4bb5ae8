"""A server whose client is another program. We only add the catalog's defaults to what that program says."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from lspfleet.base.framing import LspObject
from lspfleet.config.launch import Launch
from lspfleet.config.validation import merge
from lspfleet.errors import Unsupported
from lspfleet.protocol.worker_messages import CallResult, FromWorker, WorkerCall
from lspfleet.workers.lsp.rpc import Rpc
from lspfleet.workers.lsp.session import section

log = logging.getLogger(__name__)


class LspPassthrough:
    """Passes LSP between an outside client and its server."""

    def __init__(self, rpc: Rpc, launch: Launch, send: Callable[[FromWorker], None]) -> None:
        self._rpc = rpc
        self._entry = launch.server
        self._send = send
        self._initialize: asyncio.Future[LspObject] = asyncio.get_running_loop().create_future()
        # The sections that each of the server's open workspace/configuration requests asks for.
        self._sections: dict[int | str, list[str | None]] = {}
        rpc.receive = rpc.receive_stray = self._from_server
        send({"kind": "listening"})

    async def initialize_params(self) -> LspObject:
        params = dict((await self._initialize).get("params") or {})
        if defaults := self._entry.initialization_options:
            params["initializationOptions"] = _over(defaults, params.get("initializationOptions"))
        return params

    def initialized(self, result: LspObject) -> None:
        self._from_server({"id": self._initialize.result()["id"], "result": result})

    async def serve(self, call: WorkerCall) -> CallResult:
        raise Unsupported("this server belongs to an outside client")

    def from_client(self, message: LspObject) -> None:
        _log("to the server", message)
        settings = self._entry.settings
        match message:
            case {"method": "initialize"} if not self._initialize.done():
                self._initialize.set_result(message)
                return
            case {"method": "workspace/didChangeConfiguration", "params": dict(params)} if settings:
                params["settings"] = params.get("settings") and _over(settings, params["settings"])
            case {"id": int() | str() as number} if "method" not in message and number in self._sections:
                names = self._sections.pop(number)
                given = message.get("result")
                values = (
                    given if isinstance(given, list) and len(given) == len(names) else [None] * len(names)
                )
                result = [
                    _over(section(settings, name), value) for name, value in zip(names, values, strict=True)
                ]
                message = {"id": number, "result": result}
        self._rpc.send(message)
        if message.get("method") == "initialized" and settings:  # for the servers that never ask
            self._rpc.notify("workspace/didChangeConfiguration", {"settings": settings})

    def _from_server(self, message: LspObject) -> None:
        _log("from the server", message)
        if message.get("method") == "workspace/configuration" and self._entry.settings:
            self._sections[message["id"]] = [item.get("section") for item in message["params"]["items"]]
        self._send({"kind": "lsp", "message": message})


def _log(direction: str, message: LspObject) -> None:
    log.debug("%s: %s, id %s", direction, message.get("method", "a response"), message.get("id"))


def _over(default: Any, given: Any) -> Any:
    if isinstance(default, dict) and isinstance(given, dict):
        return merge(default, given)
    return default if default is not None and given in (None, []) else given  # Lua writes {} as []
