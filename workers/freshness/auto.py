"""The strategy for a server that we know nothing of."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from msgspec import structs

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_path
from lspfleet.base.tolerance import tolerated
from lspfleet.workers.freshness.planting import DocumentChanged, FaultUnnoticed
from lspfleet.workers.freshness.publications import has_errors
from lspfleet.workers.freshness.strategies import (
    PlantedFaultStrategy,
    PullStrategy,
    PushStrategy,
    RawDiagnostics,
    unnoticed,
)
from lspfleet.workers.freshness.trial import BehaviourCache, BehaviourProbe, ServerBehaviour, sources_of
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.documents import Document, Documents, Overlay

# It gets so long to carry a change over to other files, unless its entry says how long it needs.
_SPREAD_SECONDS = 1.5
# A trial may fail only because the server's config leaves that file out.
_MOST_FAILED_TRIALS = 3
_PAUSE_SECONDS = 60
# How long it waits for a publication that proves nothing anyway.
_UNPROVED_SECONDS = 3


class AutoStrategy(PlantedFaultStrategy, PushStrategy, PullStrategy):
    """The strategy for an unknown server. A trial shows which of the other ways work for it."""

    def __init__(self, session: Session, documents: Documents, crash: Callable[[str], None]) -> None:
        super().__init__(session, documents, crash)
        self._behaviour: ServerBehaviour | None = None
        self._trying = asyncio.Lock()
        self._failed_on: set[str] = set()
        # The time that trials have had before they were cut short, and when the last of them was.
        self._wasted_seconds = self._wasted_at = 0.0
        # The sources that its pulled findings have named.
        self._pulled_sources: set[str | None] = set()
        # By path, the state for which we took the server's word as final, and what it had published.
        self._taken: dict[str, tuple[tuple[int, int], list[Any]]] = {}
        session.listen("textDocument/publishDiagnostics", self._hear_second_thoughts)

    async def ask(self, document: Document) -> RawDiagnostics | None:
        try:
            behaviour = self._behaviour or await self._learn(document)
        except DocumentChanged:
            tolerated()
            return None
        if not behaviour:
            return await self._unproved(document)
        await self._let_changes_spread(document)
        found: list[RawDiagnostics | None] = []
        if behaviour.pushes_by == "version":
            found.append(await self._by_version(document, behaviour.publications))
        elif behaviour.pushes_by != "nothing":
            found.append(await self._by_planting(document, behaviour.pushes_by, behaviour.publications))
        if behaviour.pushes_by != "tracer":
            self._taken[document.path] = self._state(document), self.publications.latest(document.path)
        if behaviour.answers_pulls:
            found.append(pulled := await PullStrategy.ask(self, document))
            self._pulled_sources |= behaviour.sources | sources_of(pulled.items if pulled else [])
        return None if None in found else self._merged(document.path, list(filter(None, found)))

    def _merged(self, path: str, found: list[RawDiagnostics]) -> RawDiagnostics:
        assert self._behaviour
        doubt = next((each.doubt for each in found if each.doubt), None)
        lists = [e.items for e in found]
        if self._behaviour.pushes_by == "nothing" and (more := self._beyond_pulls(path)):
            self._adopt(structs.replace(self._behaviour, is_erratic=True))
            lists.append(more)
        if self._behaviour.is_erratic:
            doubt = f"{self._session.launch.name} adds to its findings later, with no sign of when it is done"
        items = lists[0] + [each for more in lists[1:] for each in more if each not in lists[0]]
        if not (doubt or has_errors(items)) and self._may_lag(path):
            doubt = (
                f"{self._session.launch.name} gives no sign of when a change has reached other files."
                " Set `spread_seconds` in its entry"
            )
        return RawDiagnostics(items, doubt)

    def _may_lag(self, path: str) -> bool:
        """The answer to a pull is in the light of all that came before. A publication need not be."""
        assert self._behaviour
        is_bounded = self._session.launch.server.spread_seconds or self._behaviour.pushes_by == "nothing"
        return (
            not is_bounded and self._depends_on_others(path) and self._documents.last_change_besides(path) > 0
        )

    def _depends_on_others(self, path: str) -> bool:
        language = self._documents.language(path)
        return bool(self._session.launch.server.cross_file and language and language.reach != "file")

    def _beyond_pulls(self, path: str) -> list[Any]:
        return [e for e in self.publications.latest(path) if e.get("source") not in self._pulled_sources]

    def _state(self, document: Document) -> tuple[int, int]:
        return document.version, self._documents.revision

    def _hear_second_thoughts(self, params: LspObject) -> None:
        path = to_path(params["uri"])
        state, taken = self._taken.get(path, (None, []))
        document = self._documents.get(path)
        behaviour = self._behaviour
        if not (document and behaviour and state == self._state(document)):
            self._taken.pop(path, None)
        elif behaviour.pushes_by == "nothing":
            self._documents.retract(path)
        elif (
            params.get("version") in (None, document.version)
            and not has_errors(taken)
            and any(each not in taken for each in params["diagnostics"])
        ):
            self._documents.retract(path)
            self._adopt(structs.replace(behaviour, is_erratic=True))

    async def _learn(self, document: Document) -> ServerBehaviour | None:
        async with self._trying:
            if not self._behaviour and (kept := BehaviourCache(self._session).load()):
                self._adopt(kept)
            may_try = document.path not in self._failed_on and len(self._failed_on) < _MOST_FAILED_TRIALS
            # Frequent edits could cut every trial short. Then it answers without proof for a while.
            if self._wasted_seconds > self._session.patience:
                may_try &= time.monotonic() - self._wasted_at > _PAUSE_SECONDS
            if not self._behaviour and may_try:
                await self._try(document)
            return self._behaviour

    async def _try(self, document: Document) -> None:
        began = time.monotonic()
        try:
            self._adopt(await BehaviourProbe(self._session, self._planter, self.publications, document).run())
        except FaultUnnoticed:
            tolerated()
            self._failed_on.add(document.path)
        except (DocumentChanged, asyncio.CancelledError):
            self._wasted_at = time.monotonic()
            self._wasted_seconds += self._wasted_at - began
            raise

    def _adopt(self, behaviour: ServerBehaviour) -> None:
        if behaviour != self._behaviour:
            BehaviourCache(self._session).save(behaviour)
        self._behaviour = behaviour
        self.plants = behaviour.pushes_by in ("probe", "tracer")
        self.canary = "" if self.plants else self._planter.canary

    async def _unproved(self, document: Document) -> RawDiagnostics:
        """Its errors are still worth having. Some servers look only when a file is saved."""
        doubt = unnoticed(self._session.launch)
        if not self._session.launch.server.canary:
            doubt += ", or its entry needs a `canary`"
        if self._session.offers_pull:
            return RawDiagnostics(await self._session.pull(document.uri, document.language_id), doubt)
        with self.publications.watching(document.path) as heard:
            self._documents.resend(document)
            self._documents.save(document)
            versions = None, document.version
            await self.publications.within(
                _UNPROVED_SECONDS, lambda: any(e.version in versions for e in heard)
            )
        return RawDiagnostics(self.publications.latest(document.path), doubt)

    async def _let_changes_spread(self, document: Document) -> None:
        if self._depends_on_others(document.path):
            allowed = self._session.launch.server.spread_seconds or _SPREAD_SECONDS
            due = self._documents.last_change_besides(document.path) + allowed
            if (seconds := due - time.monotonic()) > 0:
                await asyncio.sleep(seconds)
                if not self.plants and self._documents.get(document.path) is document:
                    self._documents.resend(document)

    def may_miss_overlay(self, path: str, overlay: Overlay) -> bool:
        return self._session.launch.server.cross_file and overlay.keys() != {path}
