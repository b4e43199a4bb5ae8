"""Running work that touches a project's files, without letting a slow disk block the loop."""

import asyncio
import os
import time
from collections.abc import Callable
from typing import TypeVar

from lspfleet.base.tolerance import tolerating
from lspfleet.config.tool_questions import WouldWait, without_waiting

T = TypeVar("T")

_QUICK_SECONDS = 0.005
_TRUSTED_SECONDS = 2.0
_REMEMBERED_FILES = 1000


class DiskExecutor:
    """Runs a function that reads a project's files, on a thread where that may be slow.

    A thread costs more than the work on one file. So a file that has just been quick gets none.
    """

    def __init__(self) -> None:
        self._trusted_until: dict[str, float] = {}

    async def run(self, paths: list[str], work: Callable[[], T]) -> T:
        if len(paths) != 1:
            return await asyncio.to_thread(work)
        [path] = paths

        def timed() -> tuple[T, bool]:
            began = time.monotonic()
            return work(), time.monotonic() - began < _QUICK_SECONDS and os.path.isfile(path)

        done = None
        if time.monotonic() < self._trusted_until.pop(path, 0):
            with tolerating(WouldWait), without_waiting():
                done = timed()
        result, was_quick = done or await asyncio.to_thread(timed)
        if len(self._trusted_until) >= _REMEMBERED_FILES:
            self._trusted_until.clear()
        if was_quick:
            self._trusted_until[path] = time.monotonic() + _TRUSTED_SECONDS
        return result
