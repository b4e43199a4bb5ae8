"""What a checker said in an earlier state, kept in files so that it outlives the server."""

import asyncio
import json
import math
import time
from collections.abc import Mapping
from typing import TypeVar

import msgspec
from msgspec import Struct

from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.files import texts
from lspfleet.findings import matching
from lspfleet.findings.answer import Answer
from lspfleet.protocol.worker_messages import SweepCopy
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.check.diagnostics import is_unresolved_import
from lspfleet.workers.check.sweep_throttle import SweepThrottle
from lspfleet.workers.freshness.checker import Outcomes

T = TypeVar("T", "AnswersOfCopy", "SweepFingerprints")


class AnswersOfCopy(Struct):
    """The answers that the server of a copy gave, under the paths of the real files."""

    server: str
    # In nanoseconds of the wall clock.
    began: int
    # None stands for a file that could not be checked.
    answers: dict[str, Answer | None]


class SweepFingerprints(Struct):
    """What one sweep found, without the texts. No copy could have the packages of that time."""

    server: str
    # By path, the fingerprints of its findings. It lacks the files whose answer proved nothing.
    fingerprints: dict[str, list[str]]


async def ask_copy(coverage: Coverage, request: SweepCopy) -> str:
    """Returns the name of its `AnswersOfCopy`. A file that the checker does not cover has no findings."""
    made = AnswersOfCopy(
        coverage.checker.name, time.time_ns(), dict.fromkeys(request["paths"], Answer([], ""))
    )

    def hear(path: str, answer: Answer | Unavailable) -> None:
        made.answers[path] = answer if isinstance(answer, Answer) and not answer.doubt else None

    throttle = SweepThrottle(coverage)
    throttle.permit(math.inf)
    # A config or a data file is asked about only as a sweep would.
    sources = list(filter(coverage.checker.documents.language, request["written"]))
    covered = set(await throttle.files(None)).difference(sources)
    await throttle.ask(covered.intersection(request["paths"]), {}, hear)
    written = Outcomes()
    await coverage.checker.check(sources, written, reuse=True)
    for path, answer in written.items():
        hear(path, answer)
    await throttle.ask(filter(coverage.has_further_judges, sources), {}, hear)
    # Messages name files too.
    copy, original = (json.dumps(request[key])[1:-1] for key in ("copy", "original"))
    text = json.dumps(msgspec.to_builtins(made)).replace(copy, original)
    return await asyncio.to_thread(texts.store, request["folder"], text.encode())


class SweepFingerprintWriter:
    """Stores the `SweepFingerprints` of one server's sweeps."""

    def __init__(self, server: str) -> None:
        self._server = server
        # By path, the last answer and its fingerprints. Most answers stay the same from sweep to sweep.
        self._last: dict[str, tuple[Answer, list[str]]] = {}

    def store(
        self, folder: str, earlier: str | None, swept: Mapping[str, bool], faulty: Mapping[str, Answer]
    ) -> str:
        """Each of the `swept` files was judged or not. For the others, the `earlier` findings still hold.

        A checker says little of a file whose import fails, so what it found there is left out.
        """
        known = load(earlier, SweepFingerprints, self._server)
        found = (
            {path: each for path, each in known.fingerprints.items() if path not in swept} if known else {}
        )
        self._last = {path: (answer, self._fingerprints(path, answer)) for path, answer in faulty.items()}
        for path in (path for path, is_judged in swept.items() if is_judged):
            if path not in faulty:
                found[path] = []
            elif not any(map(is_unresolved_import, faulty[path].diagnostics)):
                found[path] = self._last[path][1]
        stored = msgspec.to_builtins(SweepFingerprints(self._server, found))
        return texts.store(folder, json.dumps(stored, sort_keys=True).encode())

    def _fingerprints(self, path: str, answer: Answer) -> list[str]:
        if (last := self._last.get(path)) and last[0] == answer:
            return last[1]
        return [each["fingerprint"] for each in matching.fingerprinted(answer)]


def load(file: str | None, form: type[T], server: str) -> T | None:
    """None if it is gone, or if a step has led to another checker."""
    if file:
        with tolerating(OSError, ValueError, msgspec.ValidationError), open(file, "rb") as opened:
            found = msgspec.convert(json.load(opened), form)
            return found if found.server == server else None
    return None
