"""Telling which of a file's diagnostics are new: those that it lacks when the edit is undone."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping
from functools import partial

from lspfleet import baselines, sources, wire
from lspfleet.errors import Unavailable
from lspfleet.positions import Lines
from lspfleet.workers import delta
from lspfleet.workers.analyst import Analyst, Outcomes
from lspfleet.workers.dependents import Edit
from lspfleet.workers.imports import WORD, import_words
from lspfleet.workers.journal import Answer, digest

_SAME_FILE_SIMILARITY = 0.5
_ABOUT_IMPORTS = re.compile(r"\b(?:import|module|namespace|file)", re.IGNORECASE)

# By path.
NewDiagnostics = dict[str, list[wire.Message]]


class Comparison:
    def __init__(self, analyst: Analyst, saved: Mapping[str, str | None]) -> None:
        """`saved` has each edited file's baseline, if there is one."""
        self.deleted = [path for path in saved if not os.path.lexists(path)]
        # The files whose text before and after is known.
        self.edits: dict[str, Edit] = {}
        self._analyst = analyst
        self._digests: dict[str, bytes] = {}
        for path, file in saved.items():
            self._load(path, file)
        changed = {path: edit for path, edit in self.edits.items() if edit.old != edit.new}
        # A server cannot be shown that a file is absent. An empty one comes closest.
        self._overlay = {path: edit.old or "" for path, edit in changed.items()}
        self._created_names = self._names(path for path, edit in changed.items() if edit.old is None)
        self._deleted_names = self._names(path for path, edit in changed.items() if edit.new is None)
        self._server_lost_a_module = self._called_some_old = False

    @property
    def may_have_missed(self) -> bool:
        """What follows from a missing module was there on both sides, and so passed for old."""
        return self._server_lost_a_module and self._called_some_old

    def _load(self, path: str, file: str | None) -> None:
        decode = partial(self._analyst.documents.decode, path)
        with contextlib.suppress(baselines.NoBaseline, Unavailable):
            old = baselines.read(file)
            new = decode(sources.read_bytes(path)) if os.path.lexists(path) else None
            self.edits[path] = Edit(None if old is None else decode(old), new)
            self._digests[path] = digest(old)

    def _names(self, paths: Iterable[str]) -> set[str]:
        languages = ((path, self._analyst.documents.language(path)) for path in paths)
        return {word for path, language in languages if language for word in import_words(path, language)}

    async def sift(self, answers: Mapping[str, Answer], new: NewDiagnostics) -> None:
        """Fill in what is new in each file. A file is left out if there is no telling."""
        journal, unexplained = self._analyst.journal, {}
        for path, now in answers.items():
            if not now.diagnostics or (origin := self._origin(path)) is None:
                new[path] = now.diagnostics
            elif not self._overlay:
                new[path] = []
            elif journal.current(path) == now and (known := journal.before(origin, self._digests)):
                new[path] = delta.introduced(known, now)
            elif self._analyst.strategy.sees_overlay(path, self._overlay):
                unexplained[path] = origin
        while unexplained:
            async with self._analyst.turn(alone=True):
                unexplained = await self._ask_both_sides(unexplained, new)

    async def _ask_both_sides(self, origins: dict[str, str], new: NewDiagnostics) -> dict[str, str]:
        """Both sides must see the same of others' edits. Returns the files for which they did not."""
        analyst, generation = self._analyst, self._analyst.journal.generation
        after: Outcomes = {}
        disturbed = {}

        async def compare(path: str) -> Answer:
            old = await analyst.diagnose(origins[path], self._overlay, briefly=True)
            if generation != analyst.journal.generation:
                disturbed[path] = origins[path]
            elif isinstance(now := after[path], Answer):
                new[path] = delta.introduced(self._without_artefacts(old), now)
                self._called_some_old |= sum(map(delta.matters, now.diagnostics)) > sum(
                    map(delta.matters, new[path])
                )
            return old

        await analyst.fill(after, origins, partial(analyst.current, briefly=True))
        await analyst.fill({}, origins, compare)
        return disturbed

    def _origin(self, path: str) -> str | None:
        """Where the file's content was before the edit: in itself, in a file that was renamed, or nowhere."""
        edit = self.edits.get(path)
        if edit is None or edit.old is not None:
            return path
        likeness = {
            gone: delta.similarity(self._overlay[gone], edit.new or "")
            for gone in self.deleted
            if gone in self._overlay
        }
        best = max(likeness, key=likeness.__getitem__, default=None)
        return best if best and likeness[best] >= _SAME_FILE_SIMILARITY else None

    def _without_artefacts(self, old: Answer) -> Answer:
        """A created module is there, though empty. And some servers look for a deleted one only on disk."""
        lines, kept = Lines(old.text), []
        for each in old.diagnostics:
            is_about_imports = _ABOUT_IMPORTS.search(each["message"])
            words = WORD.findall(f"{each['message']} {lines.line(each['line'])}") if is_about_imports else ()
            if not self._deleted_names.isdisjoint(words):
                self._server_lost_a_module = True
            elif self._created_names.isdisjoint(words):
                kept.append(each)
        return old._replace(diagnostics=kept)
