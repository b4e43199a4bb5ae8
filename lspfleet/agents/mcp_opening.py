"""Answering a host's first MCP requests while the SDK loads, which takes longer than hosts wait.

The SDK then reads all that the host has sent, so it is in the state that it would have been in. Its answers
to what was answered here are dropped. Anything unusual is left to it.
"""

import io
import json
import os
import queue
import sys
import threading
from typing import Any

from lspfleet.base.tolerance import tolerating
from lspfleet.version import VERSION

INSTRUCTIONS = (
    "Language servers for the files on disk. Name a symbol instead of counting columns."
    " To see a change without writing it, use preview."
)
# What the SDK makes of the functions in mcp.py.
TOOLS_FILE = os.path.join(os.path.dirname(__file__), "mcp_tools.json")

_Object = dict[str, Any]

_SERVER = {"name": "lspfleet", "version": VERSION}
# These versions of MCP begin with `initialize`. The later one names its version in every request.
_WITH_HANDSHAKE = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_STATELESS = "2026-07-28"
_META = "io.modelcontextprotocol/"
_LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
# The id under which the SDK gets a request that has its answer already.
_ANSWERED = "lspfleet-answered-"


def begin() -> None:
    """Take over stdin and stdout. The SDK finds our ends of them in `sys`."""
    output = _SdkOutput(os.fdopen(os.dup(1), "wb"))
    source = _SdkInput(os.fdopen(os.dup(0), "rb"), output)
    # No child process may read or write the host's messages.
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdin = io.TextIOWrapper(io.BufferedReader(source), encoding="utf-8")
    sys.stdout = io.TextIOWrapper(io.BufferedWriter(output), encoding="utf-8")
    threading.Thread(target=source.listen, daemon=True).start()


class _EarlyAnswers:
    """The answers that can be given before the SDK has loaded."""

    def __init__(self) -> None:
        self._version: str | None = None
        with open(TOOLS_FILE, encoding="utf-8") as file:
            self._tools = json.load(file)

    def result(self, method: str, params: _Object) -> _Object | None:
        """What the SDK would answer, if that is certain."""
        meta = params.get("_meta", {})
        if f"{_META}protocolVersion" in meta:
            is_known = meta[f"{_META}protocolVersion"] == _STATELESS and self._version in (None, _STATELESS)
            if not (is_known and isinstance(meta.get(f"{_META}clientCapabilities"), dict)):
                return None
            self._version = _STATELESS
            found = self._list(method, params)
            if method == "server/discover":
                found = _offer(changes=True) | {"supportedVersions": [_STATELESS]}
            envelope = {"resultType": "complete", "cacheScope": "private", "ttlMs": 0}
            return found and found | envelope | {"_meta": {f"{_META}serverInfo": _SERVER}}
        if method == "initialize" and self._version is None:
            return self._initialize(params)
        if self._version in _WITH_HANDSHAKE:
            return {} if method == "ping" else self._list(method, params)
        return None

    def _initialize(self, params: _Object) -> _Object | None:
        match params:
            case {
                "protocolVersion": str(asked),
                "capabilities": dict(),
                "clientInfo": {"name": str(), "version": str()},
            }:
                self._version = asked if asked in _WITH_HANDSHAKE else _WITH_HANDSHAKE[-1]
                return _offer(changes=False) | {"protocolVersion": self._version, "serverInfo": _SERVER}
        return None

    def _list(self, method: str, params: _Object) -> _Object | None:
        if method not in _LISTS or params.get("cursor") is not None:
            return None
        return {_LISTS[method]: self._tools if method == "tools/list" else []}


def _offer(*, changes: bool) -> _Object:
    listed = {"listChanged": changes}
    capabilities = {"prompts": listed, "resources": listed | {"subscribe": changes}, "tools": listed}
    return {"capabilities": capabilities, "instructions": INSTRUCTIONS}


class _SdkOutput(io.RawIOBase):
    """The SDK's stdout, which leaves out the answers that have been given already."""

    def __init__(self, host: io.BufferedWriter) -> None:
        self._host = host
        self._lock = threading.Lock()
        self._partial = b""
        self.answered: set[str] = set()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        *lines, self._partial = (self._partial + bytes(data)).split(b"\n")
        for line in lines:
            if self.answered and (request := json.loads(line).get("id")) in self.answered:
                self.answered.remove(request)
            else:
                self.send(line)
        return len(data)

    def send(self, line: bytes) -> None:
        with self._lock:
            self._host.write(line + b"\n")
            self._host.flush()


class _SdkInput(io.RawIOBase):
    """The SDK's stdin, which replays the requests that came before it had loaded."""

    def __init__(self, host: io.BufferedReader, output: _SdkOutput) -> None:
        self._host = host
        self._output = output
        self._opening: _EarlyAnswers | None = _EarlyAnswers()
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._rest = memoryview(b"")

    def listen(self) -> None:
        with tolerating(OSError):
            for number, line in enumerate(self._host):
                self._lines.put(self._answer(line, f"{_ANSWERED}{number}") or line)
        self._lines.put(b"")

    def _answer(self, line: bytes, new_id: str) -> bytes | None:
        """If it can be answered here, returns what the SDK is to read in its place."""
        if not (opening := self._opening):
            return None
        with tolerating(ValueError, TypeError, AttributeError, RecursionError):
            match json.loads(line):
                case {"jsonrpc": "2.0", "id": int() | str() as request, "method": str(method)} as message:
                    result = opening.result(method, message.get("params") or {})
                    if result is not None:
                        reply = {"jsonrpc": "2.0", "id": request, "result": result}
                        self._output.answered.add(new_id)
                        self._output.send(json.dumps(reply).encode())
                        return json.dumps(message | {"id": new_id}).encode() + b"\n"
        return None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._opening = None  # the SDK has loaded
        self._rest = self._rest or memoryview(self._lines.get())
        if not self._rest:
            self._lines.put(b"")  # the end stays the end
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size
