"""Finding out what has become of errors that were seen earlier: where each is now, if it is still there."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection

from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.files import sources
from lspfleet.files.paths import folder_and_parents
from lspfleet.files.stamps import CLOCK_TICK_NANOSECONDS, changed_at
from lspfleet.findings import fingerprints, matching
from lspfleet.findings.answer import Answer
from lspfleet.findings.moved_files import MovedFiles
from lspfleet.findings.saved_answers import load_answer, name_of, save_answer
from lspfleet.protocol.results import Diagnostic
from lspfleet.protocol.worker_messages import KnownError, TrackedErrors, TrackErrors
from lspfleet.workers.check.coverage import Coverage

# Adds to a file's answer what the linters among these sources find.
WithLinting = Callable[[str, Answer, Collection[str | None]], Awaitable[Answer]]


class KnownErrorLocator:
    """Finds out whether known errors are still there, and where.

    Filled in file by file, so that whatever is finished at the deadline can be used.
    """

    def __init__(self, coverage: Coverage, request: TrackErrors, with_linting: WithLinting) -> None:
        self._with_linting = with_linting
        self.result: TrackedErrors = {"unchanged": [], "fates": []}
        self._coverage = coverage
        self._checker = coverage.checker
        self._folder = request["folder"]
        self._errors: dict[tuple[str, str], list[KnownError]] = {}
        for each in request["errors"]:
            self._errors.setdefault((each["diagnostic"]["path"], each["saved_answer"]), []).append(each)

    async def make(self) -> None:
        checker = self._checker
        answers = dict[str, Answer]()
        async with checker.turn():
            checker.documents.present({})
            moves = await self._moves()
            await self._coverage.prepare(len(self._errors))
            simple = (path for path, _ in self._errors if not self._coverage.has_further_judges(path))
            answers |= {path: known for path in simple if (known := checker.known(path))}
        for (path, saved_answer), errors in self._errors.items():
            place = moves.get((path, saved_answer), path)
            with tolerating(Unavailable):
                now = answers.get(path) or await self._answer(place)
                finders = {each["diagnostic"]["source"] for each in errors}
                now = await self._with_linting(place, now, finders)
                if name_of(now) == saved_answer:
                    self.result["unchanged"] += [each["id"] for each in errors]
                elif then := load_answer(self._folder, saved_answer):
                    self._compare(errors, then, now)
                else:
                    self._compare_by_fingerprint(errors, place, now)

    async def _answer(self, path: str) -> Answer:
        if not os.path.lexists(path):
            return Answer([], "")
        async with self._checker.turn():
            return await self._coverage.answer(path, {})

    def _compare(self, errors: list[KnownError], then: Answer, now: Answer) -> None:
        successors = matching.successors(then, now)
        present = matching.fingerprinted(now)
        numbers: dict[object, list[int]] = {}
        for number, each in enumerate(then.diagnostics):
            numbers.setdefault(_identity(each), []).append(number)
        saved_answer = save_answer(self._folder, now) if successors else ""
        for error in errors:
            twins = numbers.get(_identity(error["diagnostic"]), [-1])
            twins.append(number := twins.pop(0))
            found = present[successors[number]] if number in successors else None
            if found or not now.doubt:
                self.result["fates"].append({"id": error["id"], "now": found, "saved_answer": saved_answer})

    def _compare_by_fingerprint(self, errors: list[KnownError], path: str, now: Answer) -> None:
        """For errors whose saved answer is lost. Their file is at that `path` by now."""
        present = matching.fingerprinted(now)
        saved_answer = save_answer(self._folder, now)
        for error in errors:
            # Another commit's text may have a like error, which is not this one on an edited line.
            known: list[Diagnostic] = [error["diagnostic"] | {"path": path}]
            pairs = fingerprints.successors(known, present, by_message=not error["is_shelved"])
            found = present.pop(pairs[0]) if pairs else None
            is_guess = bool(found and not fingerprints.successors(known, [found], by_message=False))
            if found or not now.doubt:
                self.result["fates"].append(
                    {"id": error["id"], "now": found, "saved_answer": saved_answer, "is_guess": is_guess}
                )

    async def _moves(self) -> dict[tuple[str, str], str]:
        """By path and saved answer, where each file that is gone has moved to. The caller has a turn."""
        gone = await asyncio.to_thread(lambda: [key for key in self._errors if not os.path.lexists(key[0])])
        if not gone:
            return {}
        arrived = await asyncio.to_thread(self._arrived_after, gone)
        candidates = MovedFiles(arrived)

        def by_likeness() -> dict[tuple[str, str], str]:
            saved = ((key, load_answer(self._folder, key[1])) for key in gone)
            return {key: candidates.most_like(key[0], then.text) or key[0] for key, then in saved if then}

        places = await asyncio.to_thread(by_likeness)
        if without_text := [key for key in gone if key not in places]:
            holders = await self._by_fingerprint(arrived)
            for key in without_text:
                found = (holders.get(each["diagnostic"].get("fingerprint")) for each in self._errors[key])
                places[key] = next(filter(None, found), key[0])
        return places

    def _arrived_after(self, gone: list[tuple[str, str]]) -> dict[str, str]:
        """The texts of the files that may have come since the errors in these were seen."""
        since = min(each["seen_at"] for key in gone for each in self._errors[key]) - CLOCK_TICK_NANOSECONDS
        names = {os.path.basename(path) for path, _ in gone}
        arrived = {}
        for path in self._checker.barrier.scan.files(tuple(self._checker.documents.languages)):
            # Moving a folder leaves the times of its files as they were.
            places = folder_and_parents(path) if os.path.basename(path) in names else [path]
            if any(changed_at(each) >= since for each in places):
                with tolerating(Unavailable):
                    arrived[path] = self._checker.documents.decode(path, sources.read_bytes(path))
        return arrived

    async def _by_fingerprint(self, paths: Collection[str]) -> dict[str | None, str]:
        """For each error in these files, the file that has it."""
        holders: dict[str | None, str] = {}
        for path in paths:
            with tolerating(Unavailable):
                found = matching.fingerprinted(await self._coverage.answer(path, {}))
                holders |= {each["fingerprint"]: path for each in found}
        return holders


def _identity(diagnostic: Diagnostic) -> object:
    return diagnostic["line"], diagnostic["column"], diagnostic["code"], diagnostic["message"]
