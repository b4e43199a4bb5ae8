"""ty checks its whole project in one request, and sends only what differs from the last time."""

import asyncio
from collections.abc import Collection
from typing import Any, ClassVar

from lspfleet.base.positions import to_path, to_uri
from lspfleet.base.tolerance import tolerating
from lspfleet.findings.answer import Answer
from lspfleet.languages.python import notebooks
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.process.tree import ProcessTree

# Fewer are quicker to ask about one by one.
_MANY = 64


class TyCoverage(Coverage):
    """Gets the findings for all of ty's files in one request, and adds the notebooks."""

    settings: ClassVar[dict[str, Any]] = {"ty": {"diagnosticMode": "workspace"}}
    is_wholesale = True

    def __init__(self, checker: Checker, tree: ProcessTree) -> None:
        super().__init__(checker, tree)
        # By path, the last report on each file that has findings.
        self._reports: dict[str, Any] = {}
        # The revision of the documents that they are for.
        self._revision: int | None = None
        self._notebook_lock = asyncio.Lock()

    async def files(self, edited: Collection[str] | None) -> list[str]:
        own = await asyncio.to_thread(self._scan.files, (*self._extensions, notebooks.EXTENSION))
        await self._pull_all()
        return list(dict.fromkeys([*own, *(path for path in self._reports if path.startswith("/"))]))

    async def covered_among(self, paths: Collection[str]) -> list[str]:
        """It says nothing of a file that its config leaves out. A notebook may import any."""
        own = await asyncio.to_thread(self._scan.files, (*self._extensions, notebooks.EXTENSION))
        ignored = await asyncio.to_thread(self._scan.ignored_files, self._extensions)
        if any(path in paths for path in ignored):  # only its own list says whether it covers those
            own = await self.files(None)
        return [path for path in own if path in paths or path.endswith(notebooks.EXTENSION)]

    async def prepare(self, count: int) -> None:
        if count >= _MANY:
            await self._pull_all()

    async def _pull_all(self) -> None:
        if (revision := self.checker.documents.revision) == self._revision:
            return
        # ty holds the request until something changes, unless it has a file to clear. Its report on that file
        # also shows that it is in the mode that we asked for.
        # Needed by ty 1.5.0.
        stranger = f"{self._session.launch.root}/.lspfleet-no-such-file.py"
        earlier = self._reports
        known = [{"uri": each["uri"], "value": each.get("resultId", "")} for each in earlier.values()]
        params = {"previousResultIds": [*known, {"uri": to_uri(stranger), "value": "0"}]}
        with tolerating(ResponseError, KeyError, TypeError):
            paths = {each["uri"]: path for path, each in earlier.items()}
            found = (await self._session.rpc.request("workspace/diagnostic", params))["items"]
            reports = {paths.get(each["uri"]) or to_path(each["uri"]): each for each in found}
            del reports[stranger]
            reports |= {path: earlier[path] for path, each in reports.items() if each["kind"] == "unchanged"}
            self._reports = {path: each for path, each in reports.items() if each["items"]}
            self._revision = revision

    async def _ask_unopened(self, path: str) -> Answer | None:
        # Its server leaves notebooks out of the project until they are open.
        # Needed by ty 1.5.0.
        if path.endswith(notebooks.EXTENSION):
            async with self._notebook_lock:
                return await notebooks.diagnose(self.checker, path)
        return await super()._ask_unopened(path)

    async def _items(self, path: str) -> list[Any] | None:
        if self._revision == self.checker.documents.revision or not self.checker.documents.language(path):
            return self._reports[path]["items"] if path in self._reports else []
        return await self._session.pull(to_uri(path))
