"""Who may use the server: many requests at once, or alone one that shows it text which is not on disk."""

import asyncio
import collections
import contextlib
from collections.abc import AsyncIterator


class ReadWriteLock:
    """A readers-writer lock that serves in order of arrival."""

    def __init__(self) -> None:
        self._queue: collections.deque[tuple[asyncio.Future[None], bool]] = collections.deque()

    @contextlib.asynccontextmanager
    async def take(self, *, alone: bool) -> AsyncIterator[None]:
        entry = asyncio.get_running_loop().create_future(), alone
        self._queue.append(entry)
        try:
            self._admit()
            await entry[0]
            yield
        finally:
            self._queue.remove(entry)
            self._admit()

    def _admit(self) -> None:
        for index, (admitted, alone) in enumerate(self._queue):
            if not admitted.done() and not (alone and index):
                admitted.set_result(None)
            if alone:
                break
