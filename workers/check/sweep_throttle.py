"""Asking a server about many files without being in anybody's way."""

import asyncio
import collections
import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import TypeVar

from lspfleet.base.system import half_of_the_cores
from lspfleet.errors import Unavailable
from lspfleet.findings.answer import Answer
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.freshness.checker import WINDOW
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.sync.documents import Overlay

T = TypeVar("T")
Hear = Callable[[str, Answer | Unavailable], None]

# Showing a server other text costs it much, so one sweep lets another go on for a while.
_PATIENCE_SECONDS = 2.0
_GLANCE_SECONDS = 0.05
_LONGEST_STRETCH_SECONDS = 0.005


class SweepThrottle:
    """Keeps a sweep from holding up other requests.

    It goes on only while it is permitted to, and gives up its turn to any request that waits.
    """

    def __init__(self, coverage: Coverage) -> None:
        # The number of answers so far.
        self.steps = 0
        self._coverage = coverage
        self._checker = coverage.checker
        self._permitted_until = 0.0
        self._permitted = asyncio.Event()
        # How long others may wait for a question to end. It doubles, so that even a slow one ends at last.
        self._overrun_seconds = 0.15

    def permit(self, seconds: float) -> None:
        """A question that is under way when the time is up may still end."""
        self._permitted_until = time.monotonic() + seconds
        self._permitted.set()

    async def files(self, edited: Collection[str] | None) -> list[str]:
        """All that a sweep is to ask about. Raises Unavailable if the server cannot say which it covers."""
        return await self._listed(lambda: self._coverage.files_to_sweep(edited))

    async def files_among(self, affected: Collection[str]) -> list[str]:
        return await self._listed(lambda: self._coverage.affected_to_sweep(affected))

    async def _listed(self, listing: Callable[[], Awaitable[list[str]]]) -> list[str]:
        try:
            found = await self.in_turn(listing)
        except ResponseError as error:
            raise Unavailable(f"{self._checker.name} could not list its files: {error}") from None
        await self._checker.learn_contents(found)
        return found

    async def in_turn(self, question: Callable[[], Awaitable[T]], overlay: Overlay | None = None) -> T:
        """Put any question to the server. If it must give way, it is put again."""
        found: list[T] = []

        async def ask() -> None:
            self._checker.documents.present(overlay or {})
            found.append(await question())

        while not found:
            await self._take_turn(ask, alone=bool(overlay))
        self.steps += 1
        return found[0]

    async def ask(self, paths: Iterable[str], overlay: Overlay, hear: Hear) -> None:
        await self.work_off(collections.deque(paths), overlay, hear)

    async def ask_anew(self, paths: Iterable[str], overlay: Overlay, hear: Hear) -> None:
        await self.work_off(collections.deque(paths), overlay, hear, anew=True)

    async def work_off(
        self,
        waiting: collections.deque[str],
        overlay: Overlay,
        hear: Hear,
        *,
        anew: bool = False,
        enough: Callable[[], bool] = lambda: False,
    ) -> None:
        """Take files from `waiting`, until there is none or that is `enough`, which cuts a question short."""

        async def work() -> None:
            rested = time.monotonic()
            while waiting:
                path = waiting.popleft()
                answer: Answer | Unavailable
                try:
                    answer = await self._coverage.answer(path, overlay, anew=anew)
                except Unavailable as problem:
                    answer = problem
                except ResponseError as error:
                    answer = Unavailable(f"{self._checker.name} could not check the file: {error}")
                except asyncio.CancelledError:
                    waiting.appendleft(path)
                    raise
                self.steps += 1
                hear(path, answer)
                if time.monotonic() - rested > _LONGEST_STRETCH_SECONDS:
                    await asyncio.sleep(0)  # an answer that is known takes no waiting
                    rested = time.monotonic()
                if enough() or not self._is_permitted() or self._checker.turns.is_wanted():
                    return

        async def work_together() -> None:
            self._checker.documents.present(overlay)
            await self._coverage.prepare(len(waiting))
            async with asyncio.TaskGroup() as group:
                for _ in range(min(half_of_the_cores(), WINDOW)):
                    group.create_task(work())

        while waiting and not enough():
            await self._take_turn(work_together, alone=bool(overlay), enough=enough)

    def _is_permitted(self) -> bool:
        return time.monotonic() < self._permitted_until

    async def _take_turn(
        self, work: Callable[[], Awaitable[None]], *, alone: bool, enough: Callable[[], bool] = lambda: False
    ) -> None:
        while not self._is_permitted():
            self._permitted.clear()
            await self._permitted.wait()
        async with self._checker.turn(alone=alone, patience=_PATIENCE_SECONDS):
            task = asyncio.ensure_future(work())
            try:
                while not (task.done() or enough() or self._checker.turns.is_wanted(self._overrun_seconds)):
                    await asyncio.wait([task], timeout=_GLANCE_SECONDS)
            finally:
                task.cancel()
                await asyncio.wait([task])
            if not task.cancelled():
                task.result()
            elif not enough():
                self._overrun_seconds *= 2
