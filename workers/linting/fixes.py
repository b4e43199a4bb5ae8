"""Asking a linter for its own fixes."""

import re
from collections.abc import Callable

from lspfleet.base.framing import LspObject
from lspfleet.base.tolerance import tolerating
from lspfleet.protocol.results import Diagnostic
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.freshness.strategies import RawDiagnostics
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.sync.documents import Document

# Such an action hides a finding, and fixes nothing.
_SUPPRESSION = re.compile(r"\b(disable|suppress|ignore)", re.IGNORECASE)


async def fixes_for(checker: Checker, path: str, is_wanted: Callable[[Diagnostic], bool]) -> list[LspObject]:
    """The caller has a turn of the linter's own checker."""
    checker.documents.present({})
    actions: list[LspObject] = []
    with checker.documents.using(path, briefly=True) as document:
        items = found.items if (found := await checker.ask(document)) else []
        converted = [checker.convert(RawDiagnostics([each]), path, document.text) for each in items]
        wanted = [
            (item, each[0])
            for item, each in zip(items, converted, strict=True)
            if each and is_wanted(each[0])
        ]
        for item, diagnostic in wanted:
            offered = await _actions(checker, document, item, "quickfix")
            # Needed by biome 2.6.12.
            if not offered and diagnostic.get("transient") == "import order":
                offered = await _actions(checker, document, item, "source.organizeImports")
            actions += [each for each in offered if each not in actions]
        # Its single fixes are commands, which we do not run. Needed by vscode-eslint-language-server 4.10.0.
        if wanted and len(wanted) == len(items) and not actions:
            actions = await _actions(checker, document, items[0], "source.fixAll")
    checker.documents.close(path)
    return actions


async def _actions(checker: Checker, document: Document, item: LspObject, kind: str) -> list[LspObject]:
    rpc = checker.session.rpc
    context = {"diagnostics": [item], "only": [kind]}
    params = {"textDocument": {"uri": document.uri}, "range": item["range"], "context": context}
    found = []
    with tolerating(ResponseError):
        for action in await rpc.request("textDocument/codeAction", params) or ():
            if not _SUPPRESSION.search(action["title"]):
                is_lazy = not action.get("edit") and "data" in action
                found.append(await rpc.request("codeAction/resolve", action) if is_lazy else action)
    return [each for each in found if each and each.get("edit")]
