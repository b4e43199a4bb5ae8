"""The diagnostics that a server sends of its own accord, and waiting for them."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_path
from lspfleet.base.tolerance import tolerating
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.process.tree import processor_seconds

_SAMPLE_SECONDS = 0.5
# Of one core. An idle runtime's timers stay below it, and work on a crowded machine above it.
_BUSY_SHARE = 0.05


class Publication(NamedTuple):
    """The diagnostics that a server has published for one file."""

    version: int | None
    items: list[Any]


class Publications:
    """Keeps the latest that a server has published for each file."""

    def __init__(self, session: Session) -> None:
        self._session = session
        # By path, the items that are in force, where there are any.
        self._latest: dict[str, list[Any]] = {}
        self._watches: list[tuple[str, list[Publication]]] = []
        session.listen("textDocument/publishDiagnostics", self._hear)

    def _hear(self, params: LspObject) -> None:
        path = to_path(params["uri"])
        items = list(params["diagnostics"])
        self._latest.pop(path, None)
        if items:
            self._latest[path] = items
        for watched, heard in self._watches:
            if watched == path:
                heard.append(Publication(params.get("version"), items))

    def latest(self, path: str) -> list[Any]:
        return self._latest.get(path, [])

    @contextlib.contextmanager
    def watching(self, path: str) -> Iterator[list[Publication]]:
        """A list that gets each publication for the file from now on."""
        heard: list[Publication] = []
        self._watches.append((path, heard))
        try:
            yield heard
        finally:
            self._watches = [each for each in self._watches if each[1] is not heard]

    async def within(self, seconds: float, condition: Callable[[], object]) -> bool:
        with tolerating(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._session.until(condition)
        return bool(condition())

    async def patiently(self, condition: Callable[[], object]) -> bool:
        """Gives up when the server has long been idle and silent. That proves nothing but its silence."""
        session = self._session
        seconds = session.patience
        while not await self.within(seconds, condition):
            silence = time.monotonic() - session.last_heard
            seconds = session.patience - silence if silence < session.patience else session.patience
            if session.progress or silence < session.patience:
                continue
            # A server may work for long without a word, as jdtls does when it indexes the JDK.
            before = await processor_seconds()
            if await self.within(_SAMPLE_SECONDS, condition):
                break
            if await processor_seconds() - before < _BUSY_SHARE * _SAMPLE_SECONDS:
                return bool(condition())
        return True


def has_errors(items: list[Any]) -> bool:
    return any(each.get("severity", 1) == 1 for each in items)
