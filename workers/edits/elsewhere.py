"""Asking the server about the files that an edit may have broken, for a bounded time."""

import asyncio
import itertools
import os

from lspfleet.base.positions import to_path
from lspfleet.base.tolerance import tolerating
from lspfleet.config.project import Project
from lspfleet.errors import Unavailable
from lspfleet.protocol.results import Diagnostic
from lspfleet.workers.diagnostics.checker import WINDOW, Checker
from lspfleet.workers.edits import matching
from lspfleet.workers.edits.absent_files import is_unresolved_import
from lspfleet.workers.edits.baseline import Baseline, NewDiagnostics
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.sync.answer_cache import Answer

# Once it has met an error, the search keeps the rest of its time for finding out whether that is new.
_SHARE_FOR_LOOKING = 0.6
_BATCH = 2 * WINDOW


class Search:
    """Whatever it has finished stays valid when it is cancelled."""

    def __init__(self, checker: Checker, baseline: Baseline, edited: list[str]) -> None:
        self._checker, self._baseline = checker, baseline
        self._waiting: dict[str, None] = {}
        self._asked = set(edited)
        self._faulty: dict[str, Answer] = {}
        self._new: NewDiagnostics = {}
        self._has_gaps = False

    @property
    def found(self) -> list[Diagnostic]:
        return [each for path in self._faulty for each in self._new.get(path, ()) if matching.matters(each)]

    async def run(self, suspects: list[str], deadline: float) -> bool:
        """Returns whether every suspect was judged. The caller cancels it at the deadline."""
        self._waiting = dict.fromkeys(suspects)
        listing = asyncio.create_task(self._hear_workspace())
        try:
            while self._waiting:
                with tolerating(TimeoutError):
                    await self._look(deadline)
                fresh = {path: answer for path, answer in self._faulty.items() if path not in self._new}
                await self._baseline.sift(fresh, self._new)
        finally:
            listing.cancel()
        return not self._has_gaps and self._new.keys() == self._faulty.keys()

    async def _look(self, deadline: float) -> None:
        """Ask about the waiting files. Raises TimeoutError when it is time to judge what has been met."""
        now = asyncio.get_running_loop().time()

        async def ask(path: str) -> Answer:
            try:
                answer = await self._checker.current(path, briefly=True)
            except Unavailable as problem:
                answer = Answer([], "", doubt=str(problem))
            self._waiting.pop(path, None)
            self._asked.add(path)
            self._has_gaps |= bool(answer.doubt) or self._is_out_of_its_depth(path, answer)
            if not answer.doubt and any(map(matching.matters, answer.diagnostics)):
                self._faulty[path] = answer
                if pause.when() is None:
                    pause.reschedule(now + _SHARE_FOR_LOOKING * (deadline - now))
            return answer

        async with asyncio.timeout(None) as pause:
            while batch := list(itertools.islice(self._waiting, _BATCH)):
                async with self._checker.turn():
                    await self._checker.fill({}, batch, ask)

    def _is_out_of_its_depth(self, path: str, answer: Answer) -> bool:
        """A nested project has a server of its own. Ours will do, unless it cannot resolve the imports."""
        if not any(is_unresolved_import(each["message"]) for each in answer.diagnostics):
            return False
        project = Project(os.path.dirname(path), self._checker.documents.language(path))
        return project.root.startswith(os.path.join(self._checker.session.launch.root, ""))

    async def _hear_workspace(self) -> None:
        """Let the server's own list of faulty files, if it has one, correct ours.

        It is never waited for, since a server may hold the request until it has something to say. And a file
        that it leaves out is not cleared, since some servers list only what is open.
        Needed by ty 1.5.0: https://github.com/astral-sh/ruff/pull/19670
        """
        session, documents = self._checker.session, self._checker.documents
        options = session.options("textDocument/diagnostic", "diagnosticProvider") or {}
        if not options.get("workspaceDiagnostics"):
            return
        revision = documents.revision
        with tolerating(ResponseError, AttributeError, KeyError, TypeError):
            report = await session.rpc.request("workspace/diagnostic", {"previousResultIds": []})
            for each in (
                report["items"] if revision == documents.revision and not documents.has_overlay else ()
            ):
                path = to_path(each["uri"])
                if each["items"] == []:
                    self._waiting.pop(path, None)
                elif path not in self._asked and documents.language(path):
                    self._waiting[path] = None
