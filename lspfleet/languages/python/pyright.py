"""Getting fresh answers from any version of pyright, for the files that its command line covers."""

import asyncio
from collections.abc import Callable, Collection

from lspfleet.config.versions import is_older
from lspfleet.languages.python.pyright_config import inclusion_test
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.freshness.strategies import PlantedFaultStrategy, PullStrategy, RawDiagnostics
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.documents import Document, Documents

_ANSWERS_PULLS_SINCE = "1.1.397"


class PyrightStrategy(PlantedFaultStrategy, PullStrategy):
    """The strategy for pyright. An old one answers no pull, and publishes for files that it has only parsed.

    Needed by pyright 1.1.380.
    """

    def __init__(self, session: Session, documents: Documents, crash: Callable[[str], None]) -> None:
        super().__init__(session, documents, crash)
        self.plants = False

    def adapt_to(self, version: str) -> None:
        self.plants = is_older(version, _ANSWERS_PULLS_SINCE)

    async def ask(self, document: Document) -> RawDiagnostics | None:
        if self.plants:
            return await self._by_planting(document, "tracer", 1)
        return await PullStrategy.ask(self, document)


class PyrightCoverage(Coverage):
    """Lists the files that pyright's config includes, whether or not git ignores them.

    Its server checks any file that it is asked about, and cannot be asked which are the project's.
    Needed by pyright 1.1.414.
    """

    async def files(self, edited: Collection[str] | None) -> list[str]:
        return await asyncio.to_thread(self._included)

    def _included(self) -> list[str]:
        found = self._scan.files(self._extensions) + self._scan.ignored_files(self._extensions)
        return list(filter(inclusion_test(self._session.launch.root), found))
