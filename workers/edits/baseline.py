"""Telling which of a file's diagnostics are new: those that it lacks when the edit is undone."""

import os
from collections.abc import Mapping
from functools import partial

from lspfleet.base import sources
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.protocol.results import Diagnostic
from lspfleet.protocol.worker_messages import Saved
from lspfleet.workers.diagnostics.checker import Checker, Outcomes
from lspfleet.workers.disk import symlinks
from lspfleet.workers.edits import matching
from lspfleet.workers.edits.absent_files import AbsentFiles
from lspfleet.workers.edits.moved_files import MovedFiles
from lspfleet.workers.impact.dependents import Edit
from lspfleet.workers.sync.answer_cache import Answer, digest

# By path.
NewDiagnostics = dict[str, list[Diagnostic]]


class Baseline:
    def __init__(
        self, checker: Checker, saved: Mapping[str, Saved | None], renamed: Mapping[str, str]
    ) -> None:
        """`saved` has each edited file's baseline, if there is one."""
        self.deleted = {path for path in saved if not os.path.lexists(path)}
        # The files whose text before and after is known.
        self.edits: dict[str, Edit] = {}
        self._checker, self._renamed = checker, renamed
        self._digests: dict[str, bytes] = {}
        for path, baseline in saved.items():
            if baseline:
                self._load(path, baseline["text_file"])
        changed = {path: edit for path, edit in self.edits.items() if edit.old != edit.new}
        # A server cannot be shown that a file is absent. An empty one comes closest.
        self._overlay = {path: edit.old or "" for path, edit in changed.items()}
        targets = checker.barrier.scan.links(tuple(checker.documents.languages))
        for path in changed:
            self._overlay |= dict.fromkeys(symlinks.other_paths(path, targets), self._overlay[path])
        self._moved_files = MovedFiles(
            {path: text for path, text in self._overlay.items() if path in self.deleted}
        )
        self._absent_files = AbsentFiles(changed, checker.documents.language)

    @property
    def may_have_missed(self) -> bool:
        return self._absent_files.may_have_hidden_something

    def _load(self, path: str, file: str | None) -> None:
        decode = partial(self._checker.documents.decode, path)
        with tolerating(Unavailable):
            old = None if file is None else sources.read_bytes(file)
            new = decode(sources.read_bytes(path)) if os.path.lexists(path) else None
            self.edits[path] = Edit(None if old is None else decode(old), new)
            self._digests[path] = digest(old)

    async def sift(self, answers: Mapping[str, Answer], new: NewDiagnostics) -> None:
        """Fill in what is new in each file. A file is left out if there is no telling."""
        cache, unexplained = self._checker.cache, {}
        for path, now in answers.items():
            if not now.diagnostics or (origin := self._origin(path)) is None:
                new[path] = now.diagnostics
            elif not self._overlay:
                new[path] = []
            elif cache.current(path) == now and (known := cache.before(origin, self._digests, self._shows)):
                new[path] = matching.introduced(known, now, self._renamed)
            elif self._checker.strategy.sees_overlay(path, self._overlay):
                unexplained[path] = origin
        while unexplained:
            async with self._checker.turn(alone=True):
                unexplained = await self._ask_both_sides(unexplained, new)

    def _shows(self, path: str, old: bytes, new: bytes) -> bool:
        documents = self._checker.documents
        with tolerating(Unavailable):
            if language := documents.language(path):
                return Edit(documents.decode(path, old), documents.decode(path, new)).is_visible(language)
        return True

    async def _ask_both_sides(self, origins: dict[str, str], new: NewDiagnostics) -> dict[str, str]:
        """Both sides must see the same of others' edits. Returns the files for which they did not."""
        checker, generation = self._checker, self._checker.cache.generation
        after: Outcomes = {}
        disturbed = {}

        async def compare(path: str) -> Answer:
            old = await checker.diagnose(origins[path], self._overlay, briefly=True)
            if generation != checker.cache.generation:
                disturbed[path] = origins[path]
            elif isinstance(now := after[path], Answer):
                new[path] = matching.introduced(self._absent_files.removed_from(old), now, self._renamed)
                self._absent_files.called_old(origins[path], now, but=new[path])
            return old

        await checker.fill(after, origins, partial(checker.current, briefly=True))
        await checker.fill({}, origins, compare)
        return disturbed

    def _origin(self, path: str) -> str | None:
        """Where the file's content was before the edit: in itself, in a file that was renamed, or nowhere."""
        edit = self.edits.get(path)
        if edit is None or edit.old is not None:
            return path
        return self._moved_files.most_like(path, edit.new or "")
