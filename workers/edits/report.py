"""The report on an edit: what it introduced in its own files, and then elsewhere."""

import asyncio
import time
from collections.abc import Mapping

from lspfleet.base.tolerance import tolerating
from lspfleet.config.catalog import Language
from lspfleet.protocol.results import Diagnostic
from lspfleet.protocol.worker_messages import Saved
from lspfleet.workers.diagnostics.checker import LIMIT, Checker, Limit, Outcomes
from lspfleet.workers.edits.baseline import Baseline, NewDiagnostics
from lspfleet.workers.edits.elsewhere import Search
from lspfleet.workers.impact.dependents import Dependents, Edit, Suspects
from lspfleet.workers.sync.answer_cache import Answer

# A thread that reads source would compete with the loop, which has yet to put the server to work.
_HEAD_START_SECONDS = 0.001


class EditReport:
    """Filled in step by step, so that whatever is finished at the deadline can be reported."""

    def __init__(
        self,
        checker: Checker,
        dependents: Dependents,
        saved: Mapping[str, Saved | None],
        renamed: Mapping[str, str],
    ) -> None:
        self.outcomes: Outcomes = {}
        # The files whose outcome holds only what is new.
        self.compared: set[str] = set()
        self.complete = False
        # No other file, in any project, can see the edit.
        self.is_private = False
        self._checker, self._dependents, self._paths = checker, dependents, dict.fromkeys(saved)
        self._baseline = Baseline(checker, saved, renamed)
        self._search = Search(checker, self._baseline, list(saved))
        self.deleted = self._baseline.deleted

    @property
    def elsewhere(self) -> list[Diagnostic]:
        return self._search.found

    async def make(self, limit: Limit, search_seconds: float | None) -> None:
        if search_seconds is None:
            return await self._own_files()
        # The suspects are found while the server is busy with the edited files.
        finding = asyncio.create_task(self._find_suspects(time.monotonic() + limit.remaining()))
        try:
            await self._own_files()
            if not self.outcomes:
                # A cold server loads the project for its first answer. That is not the search's time.
                await self._checker.check((await finding).paths[:1], {}, reuse=True)
            LIMIT.set(None)
            with tolerating(TimeoutError):
                await self._other_files(finding, min(search_seconds, limit.remaining()))
        finally:
            finding.cancel()

    async def _own_files(self) -> None:
        now: Outcomes = {}
        new: NewDiagnostics = {}
        edits = self._baseline.edits
        try:
            await self._checker.check([p for p in self._paths if p not in self.deleted], now, reuse=True)
            answers = {path: each for path, each in now.items() if path in edits and isinstance(each, Answer)}
            await self._baseline.sift(answers, new)
            self.outcomes |= answers
        finally:
            for path, outcome in now.items():
                if isinstance(outcome, Answer) and path in new:
                    self.outcomes[path] = outcome._replace(diagnostics=new[path])
                    self.compared.add(path)
                elif not isinstance(outcome, Answer) or path not in edits:
                    self.outcomes[path] = outcome

    async def _other_files(self, finding: asyncio.Task[Suspects], seconds: float) -> None:
        deadline = asyncio.get_running_loop().time() + seconds
        async with asyncio.timeout_at(deadline):
            suspects = await finding
            judged_all = not suspects.paths or await self._search.run(suspects.paths, deadline)
        self.complete = suspects.complete and judged_all and not self._baseline.may_have_missed

    async def _find_suspects(self, deadline: float) -> Suspects:
        await asyncio.sleep(_HEAD_START_SECONDS)
        languages = {path: language for path in self._paths if (language := self._reaching_language(path))}
        # With no baseline, there is no telling what an edit changed.
        paths, complete = [], languages.keys() <= self._baseline.edits.keys()
        visible = await asyncio.to_thread(self._visible_edits, languages)
        self.is_private = not visible
        for language, edits in visible:
            async with self._checker.turn():
                pass  # the list of files must be up to date
            found = await asyncio.to_thread(self._dependents.find, edits, language, deadline)
            paths += [path for path in found.paths if path not in self._paths]
            complete &= found.complete
        return Suspects(paths, complete)

    def _reaching_language(self, path: str) -> Language | None:
        """The file's language, if an edit of it can break another file."""
        language = self._checker.documents.language(path)
        reaches = language and language.reach != "file" and self._checker.session.launch.server.cross_file
        return language if reaches else None

    def _visible_edits(self, languages: Mapping[str, Language]) -> list[tuple[Language, dict[str, Edit]]]:
        groups: dict[int, tuple[Language, dict[str, Edit]]] = {}
        for path, edit in self._baseline.edits.items():
            if (language := languages.get(path)) and edit.is_visible(language):
                groups.setdefault(id(language), (language, {}))[1][path] = edit
        return list(groups.values())
