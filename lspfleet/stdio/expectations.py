"""A client that has changed a document may be waiting for its diagnostics. A lease covers that wait."""

import time
from collections.abc import Callable
from typing import NamedTuple

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_path
from lspfleet.protocol import wire

# For when more diagnostics may follow, but probably none will.
_UNLIKELY_SECONDS = 5


class _DiagnosticsWait(NamedTuple):
    """The wait for the diagnostics of one document."""

    lease: int
    until: float
    version: object


class AwaitedDiagnostics:
    """Holds a lease while the client may be waiting for diagnostics."""

    def __init__(self, to_bridge: Callable[[wire.Message], None], new_lease: Callable[[], int]) -> None:
        self.grace = 0.0
        self._to_bridge = to_bridge
        self._new_lease = new_lease
        self._waits: dict[str, _DiagnosticsWait] = {}

    def send(self, change: LspObject, *, lease_only: bool = False) -> None:
        document = change["params"]["textDocument"]
        now = time.monotonic()
        earlier = self._waits.get(path := to_path(document["uri"]))
        carried = {} if lease_only else {"message": change}
        is_save = change["method"] == "textDocument/didSave"
        if is_save and earlier and earlier.until > now:
            self._to_bridge(carried)
            return
        seconds = min(_UNLIKELY_SECONDS, self.grace) if is_save else self.grace
        wait = self._waits[path] = _DiagnosticsWait(self._new_lease(), now + seconds, document.get("version"))
        self._to_bridge(carried | {"lease": wait.lease, "operation": "diagnostics", "seconds": seconds})
        if earlier:
            self._to_bridge({"end": earlier.lease})

    def published(self, params: LspObject) -> None:
        if not (wait := self._waits.get(path := to_path(params["uri"]))):
            return
        if params.get("version") is None and not params.get("diagnostics"):
            # Servers without versions clear a document before they have looked at it.
            self._waits[path] = wait._replace(until=min(wait.until, time.monotonic() + _UNLIKELY_SECONDS))
            self._to_bridge({"end": wait.lease, "after": _UNLIKELY_SECONDS})
        elif None in (params.get("version"), wait.version) or params["version"] == wait.version:
            self.fulfilled(params["uri"])

    def fulfilled(self, uri: str) -> None:
        if wait := self._waits.pop(to_path(uri), None):
            self._to_bridge({"end": wait.lease})

    def abandon(self) -> dict[int, str]:
        """The server has ended. Returns the path of each wait that was still going on, by its lease."""
        waits = self._waits
        self._waits = {}
        return {wait.lease: path for path, wait in waits.items() if wait.until > time.monotonic()}
