"""Getting gopls to load a project anew where it would keep a stale list of packages."""

from collections.abc import Callable, Collection
from typing import Any

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_path, to_uri
from lspfleet.config.project import Project
from lspfleet.files.changes import ChangeKind
from lspfleet.languages.go import constraints
from lspfleet.languages.go.ecosystem import DownloadedModules, GoEcosystem, module_of
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.freshness.strategies import PullStrategy, RawDiagnostics
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.documents import Document, Documents


class Gopls(PullStrategy):
    """The strategy for gopls.

    gopls keeps what `go list` said of an import cycle or an embedded file, until it loads all anew.

    Needed by gopls 0.20.0: https://github.com/golang/go/issues/46667
    """

    def __init__(self, session: Session, documents: Documents, crash: Callable[[str], None]) -> None:
        super().__init__(session, documents, crash)
        launch = session.launch
        self.downloads = DownloadedModules(
            [launch.root, *GoEcosystem.all_uses(launch.root), *launch.setup.neighbours], launch.env
        )
        # The files that are in no build. If go could not list the packages, that is all of them.
        self.left_out: set[str] = set()
        self.has_packages = False
        # The revision of the documents that it was last loaded for, and whether that had a cycle.
        self._loaded = documents.revision
        self._has_cycle = False
        self._embedding: set[str] = set()
        documents.tell_of_disk = self._tell

    def _tell(self, method: str, params: LspObject) -> None:
        self._session.rpc.notify(method, params)
        if any(to_path(each["uri"]) in self._embedding for each in params.get("changes", ())):
            self._reload()

    def _reload(self) -> None:
        """An event for this file does it, even where there is none."""
        self._loaded = self._documents.revision
        self._has_cycle = False
        event = {
            "uri": to_uri(f"{self._session.launch.root}/vendor/modules.txt"),
            "type": ChangeKind.CHANGED.value,
        }
        self._session.rpc.notify("workspace/didChangeWatchedFiles", {"changes": [event]})

    async def catch_up(self) -> None:
        if self._has_cycle and self._loaded != self._documents.revision:
            self._reload()

    async def ask(self, document: Document) -> RawDiagnostics | None:
        await self.catch_up()
        if unknown := constraints.embedded_folders(document.path, document.text) - self._embedding:
            self._embedding |= unknown
            self._documents.embedded.follow(unknown)
            if self._loaded != self._documents.revision:
                self._reload()
        items = await self._pull(document)
        if constraints.shows_cycle(items) and self._loaded != self._documents.revision:
            self._reload()
            items = await self._pull(document)
        self._has_cycle |= constraints.shows_cycle(items)
        return RawDiagnostics(items)

    async def _pull(self, document: Document) -> list[Any]:
        is_on_disk = not self._documents.has_overlay
        try:
            items = await self._session.pull(document.uri)
        except ResponseError as error:
            if "no package" not in str(error) or not self._has_excuse(document):
                raise
            self.left_out |= {document.path} if is_on_disk else set()
            return []
        self.left_out -= {document.path} if is_on_disk else set()
        self.has_packages = True
        return items

    def _has_excuse(self, document: Document) -> bool:
        """For being in no package. A broken go.mod is none."""
        return constraints.may_be_left_out(document.path, document.text, self._session.launch.root) or (
            not self.has_packages and bool(self.downloads.missing(module_of(document.path)[0]))
        )


class GoplsCoverage(Coverage):
    """gopls covers the packages that `go build ./...` finds, with the tags that the project asks for."""

    def fit_options(self, options: dict[str, Any]) -> dict[str, Any]:
        launch = self._session.launch
        if "buildFlags" in options or "-tags" in launch.env.get("GOFLAGS", ""):
            return options
        folders = Project(launch.root, None).folders
        tags = constraints.declared_tags(folders, self._scan.files(self._extensions))
        return options | {"buildFlags": [f"-tags={','.join(tags)}"]} if tags else options

    async def files(self, edited: Collection[str] | None) -> list[str]:
        root = self._session.launch.root
        return [path for path in await super().files(edited) if not constraints.is_passed_over(path, root)]
