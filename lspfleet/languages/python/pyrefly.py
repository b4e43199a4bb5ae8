"""Getting a fresh answer from pyrefly."""

import collections
from collections.abc import Callable

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_uri
from lspfleet.workers.freshness.strategies import PullStrategy, RawDiagnostics
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.documents import Document, Documents, Overlay


class RecheckStrategy(PullStrategy):
    """The strategy for pyrefly, which waits for its rechecks.

    pyrefly reads the disk in a queue of rechecks, and answers from the old state meanwhile.

    It merges notifications that come together, so they are sent one by one, and each has its own progress.
    Needed by pyrefly 1.5.3.
    """

    def __init__(self, session: Session, documents: Documents, crash: Callable[[str], None]) -> None:
        super().__init__(session, documents, crash)
        # A recheck reports its end before its result is in force. The end of an idle one behind it is proof.
        self._idle = "textDocument/didSave", {"textDocument": {"uri": to_uri(session.launch.root)}}
        self._unsent: collections.deque[tuple[str, LspObject]] = collections.deque()
        self._is_rechecking = False
        documents.tell_of_disk = self._hold
        session.listen("$/progress", self._hear)

    def _hold(self, method: str, params: LspObject) -> None:
        if self._unsent:
            self._unsent.pop()
        self._unsent += (method, params), self._idle

    def _hear(self, params: LspObject) -> None:
        self._is_rechecking &= params["value"]["kind"] != "end"

    async def catch_up(self) -> None:
        while self._is_rechecking or self._unsent:
            if not self._is_rechecking:
                self._is_rechecking = True
                self._session.rpc.notify(*self._unsent.popleft())
            await self._session.until(lambda: not self._is_rechecking)

    async def ask(self, document: Document) -> RawDiagnostics | None:
        await self.catch_up()
        return await super().ask(document)

    def sees_overlay(self, path: str, overlay: Overlay) -> bool:
        # Needed by pyrefly 1.5.3: https://github.com/facebook/pyrefly/issues/5005
        return overlay.keys() == {path}  # it reads imports from the disk, even those that are open
