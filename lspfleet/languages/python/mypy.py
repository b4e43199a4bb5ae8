"""mypy checks its whole project at once, and our adapter says which files that is."""

from collections.abc import Collection
from typing import Any

from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.process.tree import ProcessTree


class MypyCoverage(Coverage):
    """Gets the findings for all of mypy's files in one request."""

    is_wholesale = True

    def __init__(self, checker: Checker, tree: ProcessTree) -> None:
        super().__init__(checker, tree)
        # The revision of the documents, and by path the findings for it.
        self._findings: tuple[int, dict[str, list[Any]]] | None = None

    async def _all(self) -> dict[str, list[Any]]:
        revision = self.checker.documents.revision
        if not (self._findings and self._findings[0] == revision):
            self._findings = revision, await self._session.rpc.request("lspfleet/findings")
        return self._findings[1]

    async def files(self, edited: Collection[str] | None) -> list[str]:
        return list(await self._all())

    async def _items(self, path: str) -> list[Any] | None:
        return (await self._all()).get(path, [])
