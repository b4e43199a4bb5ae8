"""Getting diagnostics that are provably for a known state of the files."""

import asyncio
import contextlib
import itertools
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.config.versions import is_older
from lspfleet.errors import Unavailable
from lspfleet.files import sources
from lspfleet.findings.answer import Answer
from lspfleet.protocol.results import Diagnostic
from lspfleet.workers.freshness import conversion
from lspfleet.workers.freshness.choice import strategy_for
from lspfleet.workers.freshness.configs import ConfigValidity
from lspfleet.workers.freshness.strategies import RawDiagnostics, unnoticed
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.answer_cache import AnswerCache, digest
from lspfleet.workers.sync.barrier import DiskBarrier
from lspfleet.workers.sync.documents import Document, Documents, Overlay
from lspfleet.workers.sync.restart_triggers import ServerRoot
from lspfleet.workers.sync.rwlock import ReadWriteLock

# Enough requests in flight to keep a server busy, and few enough to give way to others quickly.
WINDOW = 4
BATCH = 32

Outcomes = dict[str, Answer | Unavailable]


class TimeLimit(NamedTuple):
    """The time that a request has, on the loop's clock."""

    deadline: float
    # How long past the deadline the server may go on with a question.
    grace: float

    def has_passed(self) -> bool:
        return self.remaining() < 0.001

    def remaining(self) -> float:
        return self.deadline - asyncio.get_running_loop().time()


# Unset where a question is not worth finishing once its asker has gone.
LIMIT: ContextVar[TimeLimit | None] = ContextVar("limit", default=None)


class Checker:
    """Gets a server's diagnostics for files as they are on disk, or with other text in their place."""

    def __init__(self, session: Session, root: ServerRoot, watch: str, crash: Callable[[str], None]) -> None:
        self.session = session
        self.name = session.launch.name
        self.crash = crash
        self.cache = AnswerCache()
        self.documents = Documents(session, self.cache)
        self.barrier = DiskBarrier(session, root, watch, self.documents, self.cache)
        self.strategy = strategy_for(session.launch.server)(session, self.documents, crash)
        session.on_version = self.strategy.adapt_to
        if session.version:
            self.strategy.adapt_to(session.version)
        self.turns = ReadWriteLock()
        self._configs = ConfigValidity(session, self.strategy.publications)
        self._left_running: dict[str, tuple[tuple[int, int], asyncio.Task[RawDiagnostics | None]]] = {}
        # By path, whether the server has ever found fault with it. False once a canary went unnoticed.
        self._noticed: dict[str, bool] = {}

    @contextlib.asynccontextmanager
    async def turn(self, *, alone: bool = False, patience: float = 0) -> AsyncIterator[None]:
        """Use the server, behind the disk barrier. Only who is `alone` may show it an overlay."""
        await self.session.until(lambda: self.session.is_ready)
        async with self.turns.take(alone=alone or self.strategy.plants, patience=patience):
            await self.barrier.cross()
            await self.strategy.catch_up()
            yield
            # An overlay whose asker gave up stays for the retry. The next request ends it, if it wants none.
            if alone:
                self.documents.present({})

    async def check(self, paths: list[str], outcomes: Outcomes, *, reuse: bool = False) -> None:
        """Fill in `outcomes` as they come, so that a caller who runs out of time keeps what is finished."""

        async def ask(path: str) -> Answer:
            answer = await (self.current if reuse else self.diagnose)(path)
            if not self._is_unvouched(path, answer):
                outcomes[path] = self._with_doubt(path, answer)
            return answer

        for batch in batches(paths, BATCH):
            found: Outcomes = {}
            try:
                async with self.turn():
                    await self.fill(found, batch, ask)
                await self._try_canary([path for path, e in found.items() if self._is_unvouched(path, e)])
            finally:
                outcomes |= {
                    path: self._with_doubt(path, each)
                    for path, each in found.items()
                    if not self._is_unvouched(path, each)
                }

    async def fill(
        self, outcomes: Outcomes, paths: Iterable[str], ask: Callable[[str], Awaitable[Answer]]
    ) -> None:
        waiting = list(paths)[::-1]

        async def work() -> None:
            while waiting:
                path = waiting.pop()
                try:
                    outcomes[path] = await ask(path)
                except Unavailable as problem:
                    outcomes[path] = problem

        if len(waiting) == 1:
            await work()
        else:
            await asyncio.gather(*(work() for _ in range(WINDOW)))

    async def learn_contents(self, paths: Iterable[str]) -> None:
        """Answers serve as a baseline for the edit of a file only if we know what it held at their time."""
        cache = self.cache
        generation = self.cache.generation

        def read(unknown: list[str]) -> dict[str, bytes]:
            found = {}
            for path in unknown:
                with tolerating(Unavailable):
                    content = sources.read_bytes(path)
                    if self.barrier.scan.covers(path) and not self.documents.may_be_untold(path):
                        found[path] = digest(content)
            return found

        if unknown := [path for path in paths if not cache.knows(path)]:
            cache.learn(await asyncio.to_thread(read, unknown), generation)

    def known(self, path: str) -> Answer | None:
        """An earlier answer for the same state of the disk."""
        return self.cache.current(path) if self.barrier.scan.covers(path) else None

    async def current(self, path: str, *, briefly: bool = False) -> Answer:
        return self.known(path) or await self.diagnose(path, briefly=briefly)

    async def diagnose(self, path: str, overlay: Overlay | None = None, *, briefly: bool = False) -> Answer:
        """The file's diagnostics, with the disk as it is except for the overlay. The caller has a turn."""
        self.documents.present(overlay or {})
        while True:
            with self.documents.using(path, briefly=briefly) as document:
                text = document.text
                generation = self.cache.generation
                findings = await self.ask(document)
                if findings is not None and self.documents.refresh(path).text is text:
                    break
        answer = Answer(self.convert(findings, path, text), text if findings.items else "", findings.doubt)
        if answer.diagnostics:
            self._noticed[path] = True
        if not overlay and generation == self.cache.generation:
            self.cache.remember(path, answer)
        return answer

    async def ask(self, document: Document) -> RawDiagnostics | None:
        """A question outlives an asker who gives up, so that asking again makes progress.

        It is also put anew, in case the server has dropped it. The first answer wins.
        """
        if limit := LIMIT.get():
            self.session.patience = limit.grace / 2
        attempts = [asyncio.create_task(self._put(document))]
        state = self.documents.revision, document.opened_as
        if earlier := self._left_running.pop(document.path, None):
            if earlier[0] == state and not earlier[1].cancelled():
                attempts.insert(0, earlier[1])
            else:
                earlier[1].cancel()
        try:
            done, _ = await asyncio.wait(attempts, return_when=asyncio.FIRST_COMPLETED)
            return done.pop().result()
        except asyncio.CancelledError:
            if limit and limit.has_passed():
                self._leave_running(document.path, state, attempts.pop(0), limit.grace)
            raise
        finally:
            for attempt in attempts:
                attempt.cancel()

    def _leave_running(
        self, path: str, state: tuple[int, int], attempt: asyncio.Task[RawDiagnostics | None], grace: float
    ) -> None:
        entry = self._left_running[path] = state, attempt

        def expire() -> None:
            if self._left_running.get(path) is entry:
                del self._left_running[path]
                attempt.cancel()

        asyncio.get_running_loop().call_later(grace, expire)

    async def _put(self, document: Document) -> RawDiagnostics | None:
        try:
            return await self.strategy.ask(document)
        except ResponseError as error:
            raise Unavailable(f"{self.name} could not check the file: {error}") from None

    def convert(self, findings: RawDiagnostics, path: str, text: str) -> list[Diagnostic]:
        language = self.documents.language(path)
        if (
            findings.items
            and language
            and language.template_marks
            and re.search(language.template_marks, text)
        ):
            return []
        return conversion.convert(findings.items, path, self.session.lines(text), self.session.launch)

    # Some servers answer "nothing" for a file that their config excludes. A planted fault shows that.
    # Needed by ty 1.5.0, pyrefly 1.5.3, ruff 0.17.8: https://github.com/astral-sh/ruff/pull/22455

    def _is_unvouched(self, path: str, outcome: Answer | Unavailable) -> bool:
        return bool(self.strategy.canary) and isinstance(outcome, Answer) and path not in self._noticed

    async def _try_canary(self, paths: list[str]) -> None:
        if not paths:
            return
        async with self.turn(alone=True):
            shown = {path: self.documents.get(path) for path in paths}
            canary = self.strategy.canary
            overlay = {path: f"{canary}\n{each.text if each else ''}" for path, each in shown.items()}
            await self.fill({}, paths, lambda path: self.diagnose(path, overlay))
        for path in paths:
            self._noticed.setdefault(path, False)

    def _age_trouble(self) -> str | None:
        """Behind a wrapper script, a server that is too old shows that only once it runs."""
        entry = self.session.launch.server
        version = self.session.version
        if entry.node_package or not (version and is_older(version, entry.lowest_version)):
            return None
        return f"{self.name} is version {version}, and {entry.lowest_version} or newer is needed. Upgrade it"

    def _with_doubt(self, path: str, outcome: Answer | Unavailable) -> Answer | Unavailable:
        if isinstance(outcome, Unavailable):
            return outcome
        doubt = self._age_trouble() or self._configs.trouble(path)
        if not (doubt or self._noticed.get(path, True)):
            doubt = unnoticed(self.session.launch)
        doubt = doubt or outcome.doubt
        if doubt and self.session.denial:
            doubt = f"{doubt.rstrip('.')}. {self.session.denial}"
        return outcome._replace(doubt=doubt)


def batches(paths: Iterable[str], size: int) -> Iterator[list[str]]:
    remaining = iter(paths)
    while batch := list(itertools.islice(remaining, size)):
        yield batch
