"""What the steps of one navigation request share: the server, the files it has opened, and its time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, Self

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_uri
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.errors import Unavailable
from lspfleet.files.checkouts import ForeignReason, ProjectBoundary, top_of, worktrees
from lspfleet.protocol.requests import NavigationArguments
from lspfleet.protocol.results import Diagnostic, LeftOut
from lspfleet.workers.freshness.checker import WINDOW, Checker, TimeLimit
from lspfleet.workers.navigation.locations import DeclaredSymbol, FilePosition, PositionDescriber

DEFINITION = "textDocument/definition"
REFERENCES = "textDocument/references"
_PROVIDERS = {
    "textDocument/prepareCallHierarchy": "callHierarchyProvider",
    "workspace/symbol": "workspaceSymbolProvider",
}
# The rest of a request's time is for putting its answer together.
_SHARE_FOR_SEARCHING = 0.7

# Gives the linters' code actions for those findings of a file that are wanted.
LinterFixes = Callable[[str, Callable[[Diagnostic], bool]], Awaitable[list[LspObject]]]


class NavigationRequest:
    """One question to a server, with the files that were opened for it and the time that it has.

    The caller has a turn. Leaving the `with` closes the files that were opened on the way.
    """

    def __init__(
        self,
        checker: Checker,
        path: str,
        given: NavigationArguments,
        limit: TimeLimit,
        linter_fixes: LinterFixes,
    ) -> None:
        self.checker = checker
        self.linter_fixes = linter_fixes
        self.path = path
        self.given = given
        self.limit = limit
        self.name = checker.name
        self.entry = checker.session.launch.server
        self.root = given.root if given.is_from_other_project else checker.session.launch.root
        self.places = PositionDescriber(checker)
        self.borders = ProjectBoundary(self.root)
        self.support = checker.session.launch.support
        self.file = {"textDocument": {"uri": to_uri(path)}}
        # By path, the line and the reason for each file that the answer should cover and does not.
        self.left_out: dict[tuple[str, int | None], LeftOut] = {}
        self._opened: set[str] = set()
        self._closing = contextlib.ExitStack()
        self._searching_until = limit.deadline

    def __enter__(self) -> Self:
        self.document = self._closing.enter_context(self.checker.documents.using(self.path))
        self._opened.add(self.path)
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def offers(self, method: str) -> bool:
        provider = _PROVIDERS.get(method, f"{method.partition('/')[2]}Provider")
        return self.checker.session.options(method, provider) is not None

    def open(self, paths: Iterable[str]) -> bool:
        """Keep these open until the request ends. Returns whether that is news for any of them."""
        known = len(self._opened)
        for path in paths:
            if path not in self._opened and self.checker.documents.language(path):
                self._opened.add(path)
                with tolerating(Unavailable):  # whoever needs its text will say so
                    self._closing.enter_context(self.checker.documents.using(path, briefly=True))
        return len(self._opened) > known

    async def ask(self, method: str, params: LspObject, *, for_writing: bool = False) -> Any:
        """The answer, with positions that are sure to be for our own reading of each file."""
        scan = self.checker.barrier.scan

        def is_doubtful(path: str) -> bool:
            is_stale = for_writing and (scan.has_missed(path) or not scan.covers(path))
            return (is_stale and not self.borders.foreign(path)) or not self.places.is_plain(path)

        answer = await self.checker.session.rpc.request(method, params)
        if self.open(filter(is_doubtful, self.places.closed_sources(answer))):
            return await self.checker.session.rpc.request(method, params)
        return answer

    async def ask_at(self, method: str, spot: FilePosition, **more: object) -> Any:
        self.open([spot.path])
        return await self.ask(method, self.places.params(spot) | more, for_writing="newName" in more)

    async def definitions(self, spot: FilePosition) -> list[FilePosition]:
        found = await self.ask_at(DEFINITION, spot) if self.offers(DEFINITION) else None
        return list(map(self.places.spot, as_list(found)))

    async def declared(self, path: str) -> list[DeclaredSymbol]:
        if not self.offers(method := "textDocument/documentSymbol"):
            return []
        with self.checker.documents.using(path, briefly=True) as document:
            symbols = await self.ask(method, {"textDocument": {"uri": document.uri}})
        return list(self.places.of_symbols(symbols, document.uri))

    async def until_indexed(self, *, everywhere: bool) -> bool:
        """Give the server half of the time to finish reading its project. Returns whether it has."""
        if self.entry.indexed == "at-once":
            return True
        session = self.checker.session
        with tolerating(TimeoutError, Unavailable):
            async with asyncio.timeout(self.limit.remaining() / 2):
                # Only an analysis makes such a server begin to index, or read a changed header again.
                # Needed by clangd 22.1.1, pyrefly 1.5.3.
                if self.entry.indexed == "after-analysis":
                    await self.checker.current(self.path)
                await session.until(lambda: session.is_indexed)
                return not (everywhere and self.entry.indexed == "unknown")
        return False

    @contextlib.asynccontextmanager
    async def searching(self, unsearched: Iterable[str]) -> AsyncIterator[None]:
        """Leave the block in good time. The files that are still in `unsearched` then are left out."""
        if self._searching_until == self.limit.deadline:
            self._searching_until -= (1 - _SHARE_FOR_SEARCHING) * self.limit.remaining()
        try:
            async with asyncio.timeout_at(self._searching_until):
                yield
        except TimeoutError:
            tolerated()
            for path in list(unsearched) or [self.root]:
                self.leave_out(path, "not searched in time. Ask again, or allow a longer timeout")

    def leave_out(self, path: str, reason: str, line: int | None = None, *, is_unread: bool = False) -> None:
        gap = LeftOut(path=path, line=line, reason=reason, is_unread=is_unread)
        self.left_out.setdefault((path, line), gap)

    def is_in_another_worktree(self, path: str) -> bool:
        """A server that worktrees share also knows those that lie beside this one."""
        is_shared = self.checker.session.launch.folder_key
        foreign = self.borders.foreign(path)
        if is_shared and foreign is ForeignReason.OUTSIDE:
            return top_of(path) in worktrees(top_of(self.root) or self.root)[1:]
        return foreign is ForeignReason.WORKTREE

    def gaps(self) -> list[LeftOut]:
        return sorted(self.left_out.values(), key=lambda each: (each["path"], each["line"] or 0))


async def work_off(waiting: dict[str, None], work: Callable[[str], Awaitable[None]]) -> None:
    """A few at a time. Each file leaves `waiting` when it is done, so a cancellation shows what is not."""
    paths = iter(list(waiting))

    async def take_turns() -> None:
        for path in paths:
            await work(path)
            del waiting[path]
            await asyncio.sleep(0)  # the work may have asked nothing

    tasks = [asyncio.create_task(take_turns()) for _ in range(WINDOW)]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def as_list(result: Any) -> list[Any]:
    return result if isinstance(result, list) else [result] if result else []
