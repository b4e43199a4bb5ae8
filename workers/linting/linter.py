"""One linter's process, and what it finds in a text. It starts again if it ends or its config changes."""

import asyncio
import fnmatch
import os
import time
from collections.abc import Callable
from typing import cast

from lspfleet.base.framing import LspObject
from lspfleet.base.tolerance import tolerating
from lspfleet.config.detection import LanguageDetector
from lspfleet.config.launch import Launch
from lspfleet.errors import Unavailable
from lspfleet.files import sources
from lspfleet.findings.answer import Answer
from lspfleet.printable import one_line
from lspfleet.protocol.results import Diagnostic
from lspfleet.workers.check.blind_spots import denial_in
from lspfleet.workers.freshness.checker import LIMIT, Checker
from lspfleet.workers.linting.fixes import fixes_for
from lspfleet.workers.lsp.capabilities import initialize_params
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.process.companion import LinterProcess
from lspfleet.workers.process.tree import ProcessTree
from lspfleet.workers.sync.answer_cache import AnswerCache
from lspfleet.workers.sync.barrier import RestartNeeded
from lspfleet.workers.sync.restart_triggers import ServerRoot

# The findings, or why there are none.
Linted = asyncio.Task[Answer | str]

_ANSWER_SECONDS = 120
_BACKOFF_SECONDS = 30
_REMEMBERED_TEXTS = 256
# If more have changed, starting again is quicker than showing it each.
_MOST_FILES_TO_SHOW = 20


class Linter:
    """One linter that runs beside a checker."""

    def __init__(self, launch: Launch, tree: ProcessTree, root: ServerRoot, changes: AnswerCache) -> None:
        """The checker's `changes` say what has happened on disk."""
        self.name = launch.name
        self.launch = launch
        self._tree = tree
        self._root = root
        self._extensions = tuple(
            each for language in launch.languages.values() for each in language.extensions
        )
        self._detector = LanguageDetector(launch.languages)
        self._changes = changes
        self._generation = changes.generation
        self._running: tuple[LinterProcess, Checker] | None = None
        self._turn = asyncio.Lock()
        self._linted: dict[tuple[str, str], Linted] = {}
        # The files of which it may remember another text than the one on disk.
        self._misremembered: set[str] = set()
        # Why it has failed, and when it may be tried again.
        self._failure: tuple[str, float] | None = None

    def takes(self, path: str) -> bool:
        """Whether it is asked about the file. Its config may still leave that out."""
        may_choose = self.launch.server.lints_as
        return path.endswith(self._extensions) or bool(may_choose and self._detector.language(path))

    def lint(self, path: str, text: str) -> Linted:
        """The work goes on if the asker gives up, so that asking again makes progress."""
        self._catch_up()
        known = self._linted.pop((path, text), None)
        if not known or (known.done() and isinstance(known.result(), str)):
            known = asyncio.create_task(self._lint(path, text))
        self._linted[path, text] = known
        if len(self._linted) > _REMEMBERED_TEXTS and next(iter(self._linted.values())).done():
            del self._linted[next(iter(self._linted))]
        return known

    async def fixes(self, path: str, text: str, is_wanted: Callable[[Diagnostic], bool]) -> list[LspObject]:
        """Code actions, each with its edit, for some of the findings in the file as it is on disk."""
        if isinstance(await asyncio.shield(self.lint(path, text)), str):
            return []
        async with self._turn:
            if not self._running:
                return []
            async with (checker := self._running[1]).turn(alone=True):
                return await fixes_for(checker, path, is_wanted)

    def _catch_up(self) -> None:
        entry = self.launch.server
        changed = set(self._changes.changed_since(self._generation))
        self._generation = self._changes.generation
        names = set(map(os.path.basename, changed))
        is_outdated = any(fnmatch.filter(names, pattern) for pattern in entry.restart_on)
        if self._running and self._running[1].barrier.restart_triggers.outdated(frozenset()):
            is_outdated = True
        # Even ruff looks at other files, to tell the project's own modules from the rest.
        if read := {path for path in changed if path.endswith(self._extensions)}:
            self._linted = {key: each for key, each in self._linted.items() if read == {key[0]}}
            self._misremembered |= read if self._running and entry.remembers_files else set()
        if is_outdated or len(self._misremembered) > _MOST_FILES_TO_SHOW:
            self._linted = {}
            self._failure = None
            self.stop()

    def close(self) -> None:
        for task in self._linted.values():
            task.cancel()
        self.stop()

    def stop(self) -> None:
        if self._running:
            self._running[0].kill()
        self._running = None
        self._misremembered = set()

    async def _lint(self, path: str, text: str) -> Answer | str:
        LIMIT.set(None)
        async with self._turn:
            while not (self._failure and time.monotonic() < self._failure[1]):
                try:
                    if (answer := await self._attempt(path, text)) is not None:
                        return answer
                except Unavailable as problem:
                    return self.launch.denial_in(str(problem)) or str(problem)
            return self._failure[0]

    async def _attempt(self, path: str, text: str) -> Answer | None:
        """None if the process has ended."""
        is_new = not self._running
        try:
            running = self._running = self._running or await self._spawn()
        except OSError as error:
            raise Unavailable(f"{self.name} cannot be started: {error}") from None
        companion, checker = running
        work = asyncio.create_task(self._ask(checker, path, text, is_new=is_new))
        waited = cast("list[asyncio.Future[object]]", [work, companion.death])
        await asyncio.wait(waited, timeout=_ANSWER_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if work.done() and not isinstance(work.exception(), RestartNeeded):
            return work.result()
        if self._running is running:
            if not work.done():
                what = (
                    companion.death.result()
                    if companion.death.done()
                    else f"gave no answer in {_ANSWER_SECONDS} s"
                )
                # One that had been working gets a second chance at once.
                seconds = _BACKOFF_SECONDS if is_new or not companion.death.done() else 0
                self._failure = one_line(f"{self.name} {what}", 600), time.monotonic() + seconds
            self.stop()
        work.cancel()
        return None

    async def _spawn(self) -> tuple[LinterProcess, Checker]:
        companion = LinterProcess(self._tree, self.launch)
        await companion.connect()
        return companion, Checker(Session(companion.rpc, self.launch), self._root, "none", companion.fail)

    async def _ask(self, checker: Checker, path: str, text: str, *, is_new: bool) -> Answer:
        session = checker.session
        if is_new:
            await self._initialize(checker)
        for other in self._misremembered - {path}:
            with tolerating(Unavailable):
                async with checker.turn():
                    await checker.diagnose(other, briefly=True)
            self._misremembered.discard(other)
        async with checker.turn(alone=True):
            answer = await checker.diagnose(path, {path: text}, briefly=True)
        checker.documents.close(path)
        if self.launch.server.remembers_files and text != present_text(checker, path):
            self._misremembered.add(path)
        if denial := denial_in(answer, self.launch):
            raise Unavailable(denial.reason)
        if session.failure:
            raise Unavailable(session.denial or f"{self.name} cannot load its config. Run it to see why")
        if answer.doubt:
            raise Unavailable(answer.doubt)
        failing = ("error", self.launch.server.fails_on)
        return Answer([self._named(each) for each in answer.diagnostics if each["severity"] in failing], text)

    async def _initialize(self, checker: Checker) -> None:
        session = checker.session
        strategy = checker.strategy
        params = initialize_params(self.launch, pull=strategy.pulls, push=strategy.pushes)
        try:
            result: LspObject = await session.rpc.request("initialize", params | {"processId": None})
            session.initialized(result)
        except (ResponseError, KeyError, TypeError) as error:
            self.stop()
            raise Unavailable(f"{self.name} refused to initialize: {error}") from None

    def _named(self, finding: Diagnostic) -> Diagnostic:
        message = f"{self.name}: {finding['message']}"
        return finding | {"severity": "error", "source": self.name, "message": message}


def present_text(checker: Checker, path: str) -> str | None:
    with tolerating(Unavailable):
        return checker.documents.decode(path, sources.read_bytes(path))
    return None
