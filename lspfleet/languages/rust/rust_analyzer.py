"""Getting a whole answer from rust-analyzer."""

import re
from collections.abc import Callable

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_path
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.languages.rust.cargo_check import CargoCheck
from lspfleet.workers.freshness.strategies import PullStrategy, RawDiagnostics
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.documents import Document, Documents, Overlay

_NEED_NO_LIBRARY = ("syntax-error", "inactive-code", "unlinked-file")


class RustAnalyzer(PullStrategy):
    """The strategy for rust-analyzer.

    rust-analyzer's own findings lack what only the compiler sees, so those of `cargo check` are added.

    Needed by rust-analyzer 1.96.0: https://github.com/rust-lang/rust-analyzer/issues/6346
    """

    pushes = True

    def __init__(self, session: Session, documents: Documents, crash: Callable[[str], None]) -> None:
        super().__init__(session, documents, crash)
        self.cargo = CargoCheck(session, documents.embedded)
        self._changed: set[str] = set()
        # By path, whether its last answer had findings that only cargo made.
        self._needed_cargo: dict[str, bool] = {}
        documents.tell_of_disk = self._tell

    def _tell(self, method: str, params: LspObject) -> None:
        self.cargo.is_stale = True
        self._changed.update(to_path(each["uri"]) for each in params.get("changes", ()))
        self._session.rpc.notify(method, params)

    async def catch_up(self) -> None:
        # After an event it reads the file in the background. What is opened, it knows at once.
        # Needed by rust-analyzer 1.96.0.
        while self._changed:
            if self._documents.language(path := self._changed.pop()):
                with tolerating(Unavailable), self._documents.using(path, briefly=True):
                    pass

    async def ask(self, document: Document) -> RawDiagnostics | None:
        path = document.path
        overlay = self._documents.overlay
        run = await self.cargo.latest()
        if not overlay and run.sources.get(path, hash(document.text)) != hash(document.text):
            self.cargo.is_stale = True
            return None
        await self.catch_up()
        own = await self._session.pull(document.uri)
        compiled = self.cargo.earlier(overlay) if overlay else run
        if run.lacks_library and not overlay:
            # Without it, its own findings are guesses.
            confirmed = set(map(_line_and_severity, run.findings.get(path, ())))
            own = [e for e in own if _line_and_severity(e) in confirmed or e.get("code") in _NEED_NO_LIBRARY]
        # It reads a file that is in no crate by the newest edition, which has reserved this word.
        # Needed by rust-analyzer 1.96.0.
        if (stray := [e for e in own if e.get("code") == "unlinked-file"]) and re.search(
            r"\bgen\b", document.text
        ):
            own = stray
        # The two word one fault differently.
        # Needed by rust-analyzer 1.96.0: https://github.com/rust-lang/rust-analyzer/issues/19491
        seen = set(map(_line_and_severity, own))
        more = [
            each
            for each in (compiled.findings.get(path, ()) if compiled else ())
            if _line_and_severity(each) not in seen
        ]
        if not overlay:
            self._needed_cargo[path] = bool(more)
        return RawDiagnostics(own + more, run.doubt(path))

    def sees_overlay(self, path: str, overlay: Overlay) -> bool:
        return not self._needed_cargo.get(path, True) or self.cargo.earlier(overlay) is not None


def _line_and_severity(item: LspObject) -> tuple[int, int | None]:
    return item["range"]["start"]["line"], item.get("severity")
