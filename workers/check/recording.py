"""A sweep that is kept in a file. One is made before an edit that a server cannot be shown undone."""

import asyncio
import json
import math
import os
import time

import msgspec
from msgspec import Struct

from lspfleet.base.tolerance import tolerating
from lspfleet.config.routing import Launch
from lspfleet.errors import Unavailable
from lspfleet.files import texts
from lspfleet.protocol.worker_messages import Record
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.check.sweep_throttle import SweepThrottle
from lspfleet.workers.freshness.checker import Outcomes
from lspfleet.workers.sync.answer_cache import Answer


class Recording(Struct):
    """The answers for all files of a project at one moment."""

    server: str
    root: str
    # In nanoseconds of the wall clock.
    began: int
    # Clean files are left out. None stands for a file that could not be checked.
    answers: dict[str, Answer | None]
    # It was made later, with the packages that are installed by then.
    is_of_a_mirror: bool = False


async def make(coverage: Coverage, request: Record) -> str | None:
    """Returns its name in the folder. It also covers the edit's own sources, as the report will."""
    sources = list(filter(os.path.isfile, request["paths"]))
    own = Outcomes()
    if not (request["has_input"] or coverage.is_wholesale):
        # What only looks like a move is not worth a slow sweep. The checker remembers these answers.
        await coverage.checker.check(sources, own, reuse=True)
        return None
    launch = coverage.checker.session.launch
    throttle = SweepThrottle(coverage)
    made = Recording(launch.name, launch.root, time.time_ns(), {}, "mirror" in request)

    def hear(path: str, answer: Answer | Unavailable) -> None:
        if isinstance(answer, Unavailable):
            made.answers[path] = None
        elif answer.diagnostics:
            made.answers[path] = answer

    throttle.permit(math.inf)
    await throttle.ask(await throttle.files(None), {}, hear)
    await coverage.checker.check(sources, own, reuse=True)
    for path, answer in own.items():
        hear(path, answer)
    return await asyncio.to_thread(_store, made, request)


def _store(made: Recording, request: Record) -> str:
    text = json.dumps(msgspec.to_builtins(made))
    if "mirror" in request:  # messages name files too
        copy, original = (json.dumps(folder)[1:-1] for folder in request["mirror"])
        text = text.replace(copy, original)
    return texts.store(request["folder"], text.encode())


def load(file: str, launch: Launch) -> Recording | None:
    """None if it is gone, or if the edit has led to another checker or a wider root."""
    with tolerating(OSError, ValueError, msgspec.ValidationError), open(file, "rb") as opened:
        found = msgspec.convert(json.load(opened), Recording)
        if found.server == launch.name and os.path.commonpath([found.root, launch.root]) == found.root:
            return found
    return None
