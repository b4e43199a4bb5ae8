"""Getting clangd to check a file with its headers as they are now, and a header as it is included.

Needed by clangd 22.1.1.
"""

import asyncio
import dataclasses
import re
from collections.abc import Callable

from lspfleet.base.framing import LspObject
from lspfleet.languages.c.includers import IncludeContext, IncluderFinder, errors_in
from lspfleet.languages.c.syntax import SYNTAX
from lspfleet.workers.freshness.strategies import PushStrategy, RawDiagnostics
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.documents import Document, Documents

_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\r?\n)*.*", re.MULTILINE)
_ERROR = 1


class Clangd(PushStrategy):
    """The strategy for clangd."""

    def __init__(self, session: Session, documents: Documents, crash: Callable[[str], None]) -> None:
        super().__init__(session, documents, crash)
        self.includers = IncluderFinder(session.launch)
        # By path: what a header is checked after, and an open document as it was at its last answer.
        self._contexts: dict[str, IncludeContext] = {}
        self._answered: dict[str, Document] = {}
        documents.tell_of_disk = self._tell

    def _tell(self, method: str, params: LspObject) -> None:
        self.includers.forget()
        self._session.rpc.notify(method, params)

    async def ask(self, document: Document) -> RawDiagnostics | None:
        """A header also gets the errors that it has under the macros of any of its includers."""
        path = document.path
        usual = await self._ask_as_usual(document)
        others = await asyncio.to_thread(
            self.includers.other_contexts, path, document.text, self._documents.overlay
        )
        if not (usual and others):
            return usual
        kept = self._contexts.get(path)
        items = list(usual.items)
        for context in (each for each in others if each.flags is not None and each != kept):
            if not (
                await self._set_context(document, context) and (found := await self._ask_afresh(document))
            ):
                return None
            known = [each["range"]["start"] for each in items]
            items += [
                each for each in found.items if _is_own_error(each) and each["range"]["start"] not in known
            ]
        return usual._replace(items=items) if await self._set_context(document, kept) else None

    async def _ask_as_usual(self, document: Document) -> RawDiagnostics | None:
        """It checks a header as if that stood alone. One that fails so gets its includer's context."""
        path = document.path
        alone = None
        if path not in self._contexts:
            alone = await self._ask_afresh(document)
            if not (alone and _errors(alone)):
                return alone
        context = await asyncio.to_thread(self.includers.context, path, self._documents.overlay)
        if context and context.flags is None:
            with self._documents.using(context.command.file, briefly=True) as unit:
                whole = await self._ask_afresh(unit)
            return whole and RawDiagnostics(errors_in(path, whole.items))
        if not await self._set_context(document, context):
            return None
        included = await self._ask_afresh(document)
        # A context that has read the header already would have it twice.
        if (
            alone
            and included
            and _errors(included) > _errors(alone)
            and "redefinition" in str(included.items)
        ):
            await self._set_context(document, None)
            return alone
        return included

    async def _ask_afresh(self, document: Document) -> RawDiagnostics | None:
        if self._may_use_old_headers(document) and not await self._reopen(document):
            return None
        if findings := await super().ask(document):
            self._answered = {
                path: each for path, each in self._answered.items() if self._documents.get(path)
            }
            self._answered[document.path] = dataclasses.replace(document)
        return findings

    def _may_use_old_headers(self, document: Document) -> bool:
        """Its first answer for a new text rests on the headers as it last read them, even with forceRebuild.

        That will do if nothing has changed but the file's own code.
        """
        was = self._answered.get(document.path)
        if not (was and was.opened_as == document.opened_as):
            return document.rewrites > 0
        is_all = self._documents.revision == was.revision + 1
        return document.rewrites > was.rewrites and not (
            is_all and _directives(was.text) == _directives(document.text)
        )

    async def _reopen(self, document: Document, settings: LspObject | None = None) -> bool:
        """False if the document has changed meanwhile."""
        # It hangs for good if a file is closed while two changes of it are waiting.
        if await self.publication(document) is None:
            return False
        with self._documents.reopening(document):
            if settings:
                self._session.rpc.notify("workspace/didChangeConfiguration", {"settings": settings})
        self._answered[document.path] = dataclasses.replace(document)
        return True

    async def _set_context(self, document: Document, context: IncludeContext | None) -> bool:
        """A command cannot be taken back, so a header without a context keeps the includer's plain one."""
        path = document.path
        known = self._contexts.get(document.path)
        if context != known and (given := context or (known and known._replace(flags=[]))):
            change = {"workingDirectory": given.command.directory, "compilationCommand": given.arguments}
            if not await self._reopen(document, {"compilationDatabaseChanges": {path: change}}):
                return False
            self._contexts.pop(path, None)
            self._contexts |= {path: context} if context else {}
        return self._documents.get(path) is document


def _directives(text: str) -> list[str]:
    return _DIRECTIVE.findall(SYNTAX.without_comments(text))


def _errors(findings: RawDiagnostics) -> int:
    return sum(each.get("severity") == _ERROR for each in findings.items)


def _is_own_error(item: LspObject) -> bool:
    """A context that has read the header already would have it twice."""
    return item.get("severity") == _ERROR and "redefinition" not in str(item).lower()
