"""Who may use the server: many requests at once, or alone one that shows it text which is not on disk."""

import asyncio
import collections
import contextlib
import time
from collections.abc import AsyncIterator
from typing import NamedTuple


class _Waiter(NamedTuple):
    """A request that waits for its turn, or has it."""

    admitted: asyncio.Future[None]
    alone: bool
    # From when on a sweep should make way for it.
    due: float


class ReadWriteLock:
    """A readers-writer lock that serves in order of arrival."""

    def __init__(self) -> None:
        self._queue: collections.deque[_Waiter] = collections.deque()

    @contextlib.asynccontextmanager
    async def take(self, *, alone: bool, patience: float = 0) -> AsyncIterator[None]:
        entry = _Waiter(asyncio.get_running_loop().create_future(), alone, time.monotonic() + patience)
        self._queue.append(entry)
        try:
            self._admit()
            await entry.admitted
            yield
        finally:
            self._queue.remove(entry)
            self._admit()

    def is_wanted(self, seconds: float = 0) -> bool:
        """Whether somebody has waited so much longer than their patience."""
        return any(
            not each.admitted.done() and each.due + seconds <= time.monotonic() for each in self._queue
        )

    def _admit(self) -> None:
        for index, (admitted, alone, _) in enumerate(self._queue):
            if not admitted.done() and not (alone and index):
                admitted.set_result(None)
            if alone:
                break
