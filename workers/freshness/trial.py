"""Finding out how an unknown server behaves, by showing it texts in memory. The finding is kept on disk."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.config.launch import digest
from lspfleet.workers.freshness.planting import FaultPlanter, FaultUnnoticed
from lspfleet.workers.freshness.publications import Publication, Publications
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.documents import Document

# A server that has been quiet for so long is taken to have said all about a text.
_QUIET_SECONDS = 1.0


class ServerBehaviour(Struct, frozen=True):
    """How a server delivers its diagnostics."""

    # It flags a fault when it is asked.
    answers_pulls: bool
    # What tells the text that a publication is for. With "nothing", its publications are not waited for.
    pushes_by: Literal["nothing", "version", "probe", "tracer"]
    # How many it sends for one text.
    publications: int = 1
    # The sources that its pulled findings named.
    sources: frozenset[str | None] = frozenset()
    # It has been seen to go beyond the above, so that this proves nothing.
    is_erratic: bool = False


class BehaviourCache:
    """The behaviour of one version of a server, under one entry of the catalog."""

    def __init__(self, session: Session) -> None:
        entry = session.launch.server
        program = None
        with tolerating(OSError):
            found = os.stat(entry.command[0])
            program = found.st_size, found.st_mtime_ns
        key = digest([session.version, program, msgspec.to_builtins(entry)])
        self._file = Path(Home().cache, "trials", f"{key}.json")

    def load(self) -> ServerBehaviour | None:
        with tolerating(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._file.read_bytes(), type=ServerBehaviour)
        return None

    def save(self, behaviour: ServerBehaviour) -> None:
        with tolerating(OSError):
            self._file.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file.parent.mkdir(exist_ok=True)
            draft = self._file.with_suffix(f".{os.getpid()}")
            draft.write_bytes(msgspec.json.encode(behaviour))
            draft.replace(self._file)


class BehaviourProbe:
    """Finds out a server's behaviour.

    It borrows one document. It raises what `FaultPlanter` does, and what a pull does.
    """

    def __init__(
        self, session: Session, planter: FaultPlanter, publications: Publications, document: Document
    ) -> None:
        self._session = session
        self._planter = planter
        self._publications = publications
        self._document = document

    async def run(self) -> ServerBehaviour:
        planter = self._planter
        document = self._document
        async with planter.holding(document, hides_text=True):
            probe, is_flagged = planter.probe(document)
            with planter.showing(document, probe) as heard:
                pulled = await self._pull(lambda: any(map(is_flagged, heard)))
                if not (pulled or self._session.launch.server.tracer):
                    # One that has been asked in vain has had its time.
                    await (planter.expect if pulled is None else self._listen)(
                        document, lambda: any(map(is_flagged, heard))
                    )
                await self._hear_out(heard)
                version = document.version
                for_probe = [each for each in heard if each.version == version]
                pushed = [item for each in heard if is_flagged(each) for item in each.items]
                if pulled and not for_probe and _messages(pushed) <= _messages(pulled):
                    return ServerBehaviour(True, "nothing", sources=sources_of(pulled))
                if not pulled and self._session.launch.server.tracer:
                    return ServerBehaviour(False, "tracer")
                # The first clears the probe's findings, and the second changes none.
                cleared = await self._publications_for("")
                cleared_version = document.version
                for_same = [e for e in await self._publications_for("\n") if e.version == document.version]
        for_cleared = [each for each in cleared if each.version == cleared_version]
        if for_probe and for_cleared and for_same:
            return ServerBehaviour(bool(pulled), "version", max(map(len, (for_probe, for_cleared, for_same))))
        if pushed and (count := sum(not is_flagged(each) for each in cleared)):
            return ServerBehaviour(bool(pulled), "probe", count)
        if pulled:
            return ServerBehaviour(True, "nothing", sources=sources_of(pulled), is_erratic=bool(pushed))
        raise FaultUnnoticed

    async def _pull(self, is_pushed: Callable[[], bool]) -> list[Any] | None:
        """None if it offers no pull. That may be registered late."""
        session = self._session
        document = self._document
        if not session.launch.server.tracer:
            await self._planter.expect(document, lambda: session.offers_pull or is_pushed())
        if not session.offers_pull:
            return None
        try:
            return await session.pull(document.uri, document.language_id)
        except ResponseError:
            if await self._publications.within(_QUIET_SECONDS, is_pushed):
                return None
            raise

    async def _listen(self, document: Document, condition: Callable[[], bool]) -> None:
        if not await self._publications.within(_QUIET_SECONDS, condition):
            raise FaultUnnoticed

    async def _publications_for(self, text: str) -> list[Publication]:
        with self._publications.watching(self._document.path) as heard:
            self._planter.show(self._document, text)
            await self._publications.within(min(3 * _QUIET_SECONDS, self._session.patience), lambda: heard)
            await self._hear_out(heard)
            return heard

    async def _hear_out(self, heard: list[Publication]) -> None:
        for _ in range(10):
            count = len(heard)
            await asyncio.sleep(_QUIET_SECONDS)
            if len(heard) == count and not self._session.progress:
                return


def sources_of(items: list[Any]) -> frozenset[str | None]:
    return frozenset(each.get("source") for each in items)


def _messages(items: list[Any]) -> set[str]:
    return {str(each.get("message")) for each in items}
