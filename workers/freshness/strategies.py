"""The ways in which a server can prove which content its diagnostics are for. The catalog picks one."""

import asyncio
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_path
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.config.launch import Launch
from lspfleet.workers.freshness.planting import DocumentChanged, FaultPlanter, FaultUnnoticed
from lspfleet.workers.freshness.publications import Publications
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.documents import Document, Documents, Overlay

_TRACING_ATTEMPTS = 2


class RawDiagnostics(NamedTuple):
    """A server's own diagnostics for one document, and why they may not be fresh."""

    # In LSP's form.
    items: list[Any]
    doubt: str | None = None


class Strategy:
    """A way to get diagnostics that are provably for a document's present text.

    `ask` gives them for the document as it is open, or None if it changed meanwhile.
    """

    # What the server is told that we can do: ask for diagnostics, and hear those that it publishes.
    pulls = False
    pushes = False
    # The server can be made to see another checkout's packages.
    borrows_packages = False
    # It shows the server other text as it asks, which no other request may see.
    plants = False

    def __init__(self, session: Session, documents: Documents, crash: Callable[[str], None]) -> None:
        self._session = session
        self._documents = documents
        self._crash = crash
        self.publications = Publications(session)
        # The server must find fault with this in each file, or its silence about that one means nothing.
        self.canary = session.launch.server.canary

    @staticmethod
    def environment(launch: Launch) -> dict[str, str]:
        """What the server is to run in, where that differs from what any other client would give it."""
        return launch.env

    def adapt_to(self, version: str) -> None:
        """The server has said which version it is."""

    def sees_deleted(self, path: str) -> bool:
        """Whether an import can lead to that file if it is only shown to the server, and not on disk."""
        return self._session.launch.server.sees_deleted_modules

    async def ask(self, document: Document) -> RawDiagnostics | None:
        raise NotImplementedError

    async def quick_fixes(self, document: Document, diagnostics: list[Any]) -> list[Any] | None:
        """Code actions for items that `ask` gave, or None if the server offers them in the usual way."""
        return None

    async def catch_up(self) -> None:
        """Return when the server has taken in all that it was told of the disk. Most do so at once."""

    def sees_overlay(self, path: str, overlay: Overlay) -> bool:
        """Whether the file's findings would follow this text, which is only in memory, as a baseline is."""
        return True

    def may_miss_overlay(self, path: str, overlay: Overlay) -> bool:
        """Whether it is unknown if they would. Then findings that stay the same prove nothing."""
        return False


class PullStrategy(Strategy):
    """The strategy that asks. A server answers in the light of all that it was sent before."""

    pulls = True

    async def ask(self, document: Document) -> RawDiagnostics | None:
        return RawDiagnostics(await self._session.pull(document.uri, document.language_id))


class PushStrategy(Strategy):
    """The strategy that waits for a publication which names the document's version."""

    pushes = True

    def __init__(self, session: Session, documents: Documents, crash: Callable[[str], None]) -> None:
        super().__init__(session, documents, crash)
        # By path, a version and all that has been published for it.
        self._published: dict[str, tuple[int, list[RawDiagnostics]]] = {}
        self._names_versions = False
        session.listen("textDocument/publishDiagnostics", self._hear)

    def _hear(self, params: LspObject) -> None:
        path = to_path(params["uri"])
        version = params.get("version")
        self._names_versions |= version is not None
        if not (document := self._documents.get(path)):
            self._published.pop(path, None)
        elif version == document.version or not self._names_versions:
            doubt = (
                f"{self._session.launch.name} does not say which version of a file its diagnostics are for"
            )
            if self._published.get(path, (None,))[0] != document.version:
                self._published[path] = document.version, []
            found = self._published[path][1]
            found.append(RawDiagnostics(params["diagnostics"], None if self._names_versions else doubt))
            if found[1:] and found[-2] != found[-1]:
                self._documents.retract(path)

    async def ask(self, document: Document) -> RawDiagnostics | None:
        return await self._by_version(document, self._session.launch.server.publications)

    async def _by_version(self, document: Document, publications: int) -> RawDiagnostics | None:
        # A version speaks for this file only. A new one makes the server look at the others again.
        if document.revision < self._documents.revision:
            self._documents.resend(document)
        return await self.publication(document, publications)

    async def publication(self, document: Document, publications: int = 1) -> RawDiagnostics | None:
        """The latest for the version which was last sent, once there have been so many."""
        version = document.version

        def published() -> RawDiagnostics | None:
            known, found = self._published.get(document.path, (None, []))
            return found[-1] if known == version == document.version and found[publications - 1 :] else None

        def is_overtaken() -> bool:
            return document.version != version or self._documents.get(document.path) is not document

        await self._session.until(lambda: published() or is_overtaken())
        return published()


class PromptedStrategy(Strategy):
    """The strategy for a server that publishes when it is asked.

    It answers a pull with "unchanged", but only after it has published all that it finds.

    Needed by lua-language-server 3.17.1, which otherwise publishes in parts, and nothing for a clean file.
    """

    pulls = pushes = True

    async def ask(self, document: Document) -> RawDiagnostics | None:
        await self._documents.flush_besides(document.path)
        await self._session.rpc.request("textDocument/diagnostic", {"textDocument": {"uri": document.uri}})
        return RawDiagnostics(self.publications.latest(document.path))


class PlantedFaultStrategy(Strategy):
    """The strategy for a server that names no versions. planting.py has the two proofs."""

    pushes = plants = True

    def __init__(self, session: Session, documents: Documents, crash: Callable[[str], None]) -> None:
        super().__init__(session, documents, crash)
        self._planter = FaultPlanter(session, documents, self.publications)
        self.canary = ""  # each answer has one
        self._flushing = asyncio.Lock()
        # The files whose last change the server may have overlooked.
        self._untraced: set[str] = set()

    async def catch_up(self) -> None:
        await self._planter.finish()

    async def ask(self, document: Document) -> RawDiagnostics | None:
        entry = self._session.launch.server
        return await self._by_planting(document, entry.freshness, entry.publications)

    async def _by_planting(self, document: Document, way: str, publications: int) -> RawDiagnostics | None:
        session = self._session
        planter = self._planter
        if session.launch.server.indexed_log:
            await session.until(lambda: session.is_indexed)
        try:
            await self._flush_besides(document.path, way)
            if way == "tracer":
                return RawDiagnostics(await planter.with_tracer(document), self._doubt_besides(document.path))
            return RawDiagnostics(await planter.after_probe(document, publications))
        except DocumentChanged:
            tolerated()
            return None
        except FaultUnnoticed:
            tolerated()
            return RawDiagnostics([], unnoticed(session.launch))

    async def _flush_besides(self, path: str, way: str) -> None:
        if way != "tracer" or not self._session.launch.server.overlooks_changes:
            return await self._documents.flush_besides(path)
        async with self._flushing:  # so that the files of one batch trace each changed one once
            for other in self._documents.revised_besides(path):
                self._untraced.add(other.path)
                for _ in range(_TRACING_ATTEMPTS):
                    with tolerating(FaultUnnoticed):
                        await self._planter.with_tracer(other)
                        self._untraced.discard(other.path)
                        break
            return await self._documents.flush_besides(path)

    def _doubt_besides(self, path: str) -> str | None:
        if not (others := sorted(self._untraced - {path})):
            return None
        name = os.path.basename(others[0])
        return f"{self._session.launch.name} has given no sign that it has read the change of {name}"


def unnoticed(launch: Launch) -> str:
    because = launch.server.silent_because
    return f"{launch.name} reports nothing for this file even with a planted error: {because}"
