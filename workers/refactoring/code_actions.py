"""The fixes and refactorings that a server and its linters offer for a place."""

import re

from lspfleet.base.framing import LspObject
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable, Unsupported
from lspfleet.protocol.results import Change, Listing
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.navigation import mentions, target
from lspfleet.workers.navigation.locations import FilePosition
from lspfleet.workers.navigation.request import NavigationRequest, as_list
from lspfleet.workers.refactoring.draft import ChangeDraft
from lspfleet.workers.refactoring.splicing import SpanIndex

_CODE_ACTION = "textDocument/codeAction"
_MOST_ACTIONS = 30


async def code_actions(request: NavigationRequest, method: str) -> Listing[Change]:
    is_indexed = await request.until_indexed(everywhere=False)
    spot = await target.find(request, a_line_will_do=True)
    line = request.places.line_of(spot)
    offered = await request.linter_fixes(request.path, lambda each: each["line"] <= line <= each["end_line"])
    if request.offers(_CODE_ACTION):
        offered += [each for each in await _offered(request, spot) if not each.get("disabled")]
    elif not offered:
        raise Unsupported(f"{request.name} does not support {_CODE_ACTION}")
    changes: list[Change] = []
    for action in offered[:_MOST_ACTIONS]:
        # What the server could only do by running a command of its own is left out.
        with tolerating(ResponseError, Unsupported):
            if not action.get("edit") and "data" in action:
                action = await request.ask("codeAction/resolve", action, for_writing=True) or action
            draft = ChangeDraft(request, action.get("edit"))
            if not draft.withheld and (change := draft.change(action["title"]))["files"]:
                changes.append({**change, "kind": action.get("kind") or "", "complete": True, "left_out": []})
    return {"items": changes, "omitted": len(offered[_MOST_ACTIONS:]), "complete": is_indexed}


async def sort_imports(request: NavigationRequest, method: str) -> Change:
    """Puts the imports of the `changed` files in the order that the project's linters want."""
    draft = ChangeDraft(request)
    for path in request.given.changed:
        for action in await request.linter_fixes(path, lambda each: each.get("transient") == "import order"):
            spans = ChangeDraft(request, action["edit"]).spans.get(path, [])
            taken = SpanIndex(draft.spans.get(path, ()))
            if not any(taken(each.start, each.end) for each in spans):
                draft.add(path, spans)
    return draft.change("Sort the imports")


async def _offered(request: NavigationRequest, spot: FilePosition) -> list[LspObject]:
    checker = request.checker
    given = request.given
    lines = request.places.lines(request.path)
    start = end = lines.position(spot.offset)
    line = request.places.line_of(spot)
    findings = await checker.ask(request.document)
    here = [
        each
        for each in (findings.items if findings else ())
        if lines.from_lsp(each["range"]["start"])[0] <= line <= lines.from_lsp(each["range"]["end"])[0]
    ]
    if here and given.column is None and not given.symbol:
        start = min((each["range"]["start"] for each in here), key=_order)
        end = max((each["range"]["end"] for each in here), key=_order)
    fixes = await checker.strategy.quick_fixes(request.document, here)
    context = {"diagnostics": here} if fixes is None else {"diagnostics": [], "only": ["refactor"]}
    params = request.file | {"range": {"start": start, "end": end}, "context": context}
    offered = (fixes or []) + as_list(await request.ask(_CODE_ACTION, params, for_writing=True))
    if any("import" in each["title"].lower() for each in offered):
        return offered
    undefined = [each for each in here if each.get("code") and each["code"] == request.entry.undefined_name]
    imports = [
        action for each in undefined for action in await _imports_by_completion(request, each["range"])
    ]
    return list({action["title"]: action for action in imports}.values()) + offered


def _order(position: LspObject) -> tuple[int, int]:
    return position["line"], position["character"]


async def _imports_by_completion(request: NavigationRequest, span: LspObject) -> list[LspObject]:
    """pyright proposes an import only as a completion, and only from the modules that it has read.

    Needed by pyright 1.1.414: https://github.com/microsoft/pyright/issues/251
    """
    end = FilePosition(request.path, request.places.lines(request.path).offset(span["end"]))
    name = request.places.word(end)[1]
    declaration = re.compile(rf"^(?:(?:async +)?def +|class +|type +)?{re.escape(name)}\b", re.MULTILINE)
    for path in (await mentions.sources_with(request, declaration))[:_MOST_ACTIONS]:
        request.open([path])
        with tolerating(ResponseError, Unavailable):
            await request.declared(path)
    found = await request.ask_at("textDocument/completion", end)
    return [
        {
            "title": f"Import {name} from {each.get('labelDetails', {}).get('description', 'its module')}",
            "kind": "quickfix",
            "edit": {"changes": {request.document.uri: each["additionalTextEdits"]}},
        }
        for each in (found.get("items", ()) if isinstance(found, dict) else as_list(found))
        if each["label"] == name and each.get("additionalTextEdits")
    ]
