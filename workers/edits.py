"""What an edit introduced: now, less what was there with the old text in its place."""

import asyncio
import contextlib
import os
import time
from collections.abc import Collection, Mapping
from functools import partial

from lspfleet import baselines, sources, wire
from lspfleet.config.catalog import Language
from lspfleet.errors import Unavailable
from lspfleet.positions import Lines, to_path
from lspfleet.workers import delta
from lspfleet.workers.analyst import LIMIT, Analyst, Limit, Outcomes, batches
from lspfleet.workers.dependents import Dependents, Suspects
from lspfleet.workers.journal import Answer, digest
from lspfleet.workers.outline import WORD
from lspfleet.workers.rpc import ResponseError
from lspfleet.workers.taint import Edit, import_names

_SAME_FILE_SIMILARITY = 0.5
# The rest of the search's time is for finding out which of the errors are new.
_SHARE_FOR_LOOKING = 0.7
_SEARCH_BATCH = 8


class EditReport:
    """Filled in step by step, so that whatever is finished at the deadline can be reported."""

    def __init__(self, analyst: Analyst, dependents: Dependents, saved: Mapping[str, str | None]) -> None:
        self.outcomes: Outcomes = {}
        self.deleted: list[str] = []
        # The files whose outcome holds only what is new.
        self.compared: set[str] = set()
        self.elsewhere: list[wire.Message] = []
        self.complete = False
        self._analyst, self._dependents = analyst, dependents
        self._paths = list(saved)
        self._edits: dict[str, Edit] = {}
        self._digests: dict[str, bytes] = {}
        for path, file in saved.items():
            self._load(path, file)
        self._overlay = {path: edit.old or "" for path, edit in self._edits.items() if edit.old != edit.new}

    def _load(self, path: str, file: str | None) -> None:
        decode = partial(self._analyst.documents.decode, path)
        if not (exists := os.path.lexists(path)):
            self.deleted.append(path)
        with contextlib.suppress(baselines.NoBaseline, Unavailable):
            old = baselines.read(file)
            new = decode(sources.read_bytes(path)) if exists else None
            self._edits[path] = Edit(None if old is None else decode(old), new)
            self._digests[path] = digest(old)

    async def make(self, limit: Limit, search_seconds: float | None) -> None:
        # The suspects are found while the server is busy with the edited files.
        suspects = None if search_seconds is None else self._find_suspects(limit.remaining())
        try:
            await self._own_files()
            if suspects and search_seconds:
                LIMIT.set(None)
                await self._search(suspects, min(search_seconds, limit.remaining()))
        finally:
            if suspects:
                suspects.cancel()

    async def _own_files(self) -> None:
        now: Outcomes = {}
        try:
            await self._analyst.check([p for p in self._paths if p not in self.deleted], now, reuse=True)
        finally:
            self.outcomes |= {path: each for path, each in now.items() if path not in self._edits}
        answers = {
            path: each for path, each in now.items() if path in self._edits and isinstance(each, Answer)
        }
        self.outcomes |= {path: each for path, each in now.items() if path not in answers}
        new = await self._new_in(answers)
        self.compared.update(new)
        self.outcomes |= {
            path: a._replace(diagnostics=new.get(path, a.diagnostics)) for path, a in answers.items()
        }

    async def _new_in(self, answers: Mapping[str, Answer]) -> dict[str, list[wire.Message]]:
        """What is new in each file. A file is left out if there is no telling."""
        analyst, new, unexplained = self._analyst, {}, []
        for path, now in answers.items():
            origin = self._origin(path)
            if not now.diagnostics or origin is None:
                new[path] = now.diagnostics
            elif not self._overlay:
                new[path] = []
            elif analyst.journal.current(path) == now and (
                known := analyst.journal.before(origin, self._digests)
            ):
                new[path] = delta.introduced(known, now)
            else:
                unexplained.append(path)
        if not (unexplained and analyst.strategy.sees_overlays):
            return new

        after: Outcomes = {}
        before: Outcomes = {}
        origins = {path: self._origin(path) or path for path in unexplained}
        async with analyst.turn(alone=True):
            # Another conversation may have edited meanwhile. Both sides must see the same of that.
            await analyst.fill(after, unexplained, partial(analyst.current, briefly=True))
            await analyst.fill(
                before, origins.values(), lambda p: analyst.diagnose(p, self._overlay, briefly=True)
            )
        for path, origin in origins.items():
            if isinstance(old := before[origin], Answer) and isinstance(latest := after[path], Answer):
                new[path] = delta.introduced(self._without_lost_imports(old), latest)
        return new

    def _origin(self, path: str) -> str | None:
        """Where the file's content was before the edit: in itself, in a file that was renamed, or nowhere."""
        edit = self._edits.get(path)
        if edit is None or edit.old is not None:
            return path
        likeness = {
            gone: delta.similarity(self._overlay[gone], edit.new or "")
            for gone in self.deleted
            if gone in self._overlay
        }
        best = max(likeness, key=likeness.__getitem__, default=None)
        return best if best and likeness[best] >= _SAME_FILE_SIMILARITY else None

    def _without_lost_imports(self, old: Answer) -> Answer:
        """Most servers look for modules on disk, so they miss a deleted one even when shown its text."""
        documents, lines = self._analyst.documents, Lines(old.text)
        gone = [(path, documents.language(path)) for path in self.deleted if path in self._overlay]
        names = {name for path, language in gone if language for name in import_names(path, language)}
        kept = [each for each in old.diagnostics if names.isdisjoint(WORD.findall(lines.line(each["line"])))]
        return old._replace(diagnostics=kept)

    def _find_suspects(self, seconds: float) -> asyncio.Task[Suspects]:
        by_language: dict[str, tuple[Language, dict[str, Edit]]] = {}
        for path in self._overlay if self._analyst.session.launch.server.cross_file else ():
            if language := self._analyst.documents.language(path):
                by_language.setdefault(language.extensions[0], (language, {}))[1][path] = self._edits[path]

        async def find() -> Suspects:
            deadline, found = time.monotonic() + seconds, []
            async with self._analyst.turn():
                pass  # the list of files must be up to date
            for language, edits in by_language.values():
                found.append(await asyncio.to_thread(self._dependents.find, edits, language, deadline))
            paths = [path for each in found for path in each.paths if path not in self._paths]
            return Suspects(paths, all(each.complete for each in found))

        return asyncio.create_task(find())

    async def _search(self, finding: asyncio.Task[Suspects], seconds: float) -> None:
        answers: Outcomes = {}
        looked_everywhere = False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                began = time.monotonic()
                suspects = await finding
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(seconds * _SHARE_FOR_LOOKING - (time.monotonic() - began)):
                        await self._look_at(suspects.paths, answers)
                        looked_everywhere = suspects.complete
                sure = {path: a for path, a in answers.items() if isinstance(a, Answer) and not a.doubt}
                faulty = {path: a for path, a in sure.items() if _matters(a.diagnostics)}
                new = await self._new_in(faulty)
                self.elsewhere = [each for path in faulty for each in _matters(new.get(path, []))]
                self.complete = (
                    looked_everywhere
                    and (len(sure), len(new)) == (len(answers), len(faulty))
                    and all(path in self._edits or not self._reaches_others(path) for path in self._paths)
                )

    def _reaches_others(self, path: str) -> bool:
        language = self._analyst.documents.language(path)
        return bool(language and language.reach != "file" and self._analyst.session.launch.server.cross_file)

    async def _look_at(self, paths: list[str], answers: Outcomes) -> None:
        """Ask about each suspect, until the server's own list of faulty files comes, if it has one."""
        analyst = self._analyst
        if not paths:
            return
        listing = asyncio.create_task(self._faulty_in_workspace())
        try:
            for batch in batches(paths, _SEARCH_BATCH):
                if listing.done() and (faulty := listing.result()) is not None:
                    batch = [path for path in batch if path in faulty]
                async with analyst.turn():
                    await analyst.fill(answers, batch, partial(analyst.current, briefly=True))
        finally:
            listing.cancel()

    async def _faulty_in_workspace(self) -> Collection[str] | None:
        # Never waited for: a server may hold this request open until it has something to say.
        analyst = self._analyst
        options = analyst.session.options("textDocument/diagnostic", "diagnosticProvider") or {}
        if not options.get("workspaceDiagnostics"):
            return None
        revision = analyst.documents.revision
        with contextlib.suppress(ResponseError, KeyError, TypeError):
            report = await analyst.session.rpc.request("workspace/diagnostic", {"previousResultIds": []})
            if revision == analyst.documents.revision and not analyst.documents.has_overlay:
                return {to_path(each["uri"]) for each in report["items"] if each.get("items") != []}
        return None


def _matters(diagnostics: list[wire.Message]) -> list[wire.Message]:
    return [each for each in diagnostics if each["severity"] in ("error", "warning")]
