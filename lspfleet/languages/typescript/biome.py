"""Getting an answer from biome."""

from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.workers.freshness.strategies import PushStrategy, RawDiagnostics
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.sync.documents import Document


class Biome(PushStrategy):
    """The strategy for biome, which first asks whether it takes the file.

    It publishes nothing for a file that its config leaves out, or if it cannot load that.

    Needed by biome 2.6.12.
    """

    async def ask(self, document: Document) -> RawDiagnostics | None:
        session = self._session
        is_ignored = False
        with tolerating(ResponseError, KeyError, TypeError):
            opening = {"path": session.launch.root, "openUninitialized": False}
            key = (await session.rpc.request("biome/open_project", opening))["projectKey"]
            file = {"projectKey": key, "path": document.path, "features": ["lint"], "ignoreKind": "ancestors"}
            is_ignored = await session.rpc.request("biome/is_path_ignored", file)
        if session.failure:
            raise Unavailable("biome cannot load its config. Run it to see why")
        return RawDiagnostics([]) if is_ignored else await super().ask(document)
