"""The actions of a `navigate` request, by name."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec

from lspfleet.errors import BadRequest, Pending, Unavailable, Unsupported
from lspfleet.protocol.requests import NavigationArguments
from lspfleet.protocol.worker_messages import NavigationCall
from lspfleet.workers.freshness.checker import Checker, TimeLimit
from lspfleet.workers.lsp.rpc import METHOD_NOT_FOUND, ResponseError
from lspfleet.workers.navigation import queries
from lspfleet.workers.navigation.request import LinterFixes, NavigationRequest
from lspfleet.workers.refactoring.code_actions import code_actions, sort_imports
from lspfleet.workers.refactoring.move import move
from lspfleet.workers.refactoring.rename import rename

_ATTEMPTS = 3


class _Action(NamedTuple):
    """One kind of question, and the function that answers it."""

    # What the server must offer, if anything.
    method: str
    run: Callable[[NavigationRequest, str], Awaitable[Any]]
    # Its answer is for writing, so it must be for one state of the files.
    is_change: bool = False


_ACTIONS = {
    "definition": _Action("textDocument/definition", queries.locations),
    "type_definition": _Action("textDocument/typeDefinition", queries.locations),
    "implementation": _Action("textDocument/implementation", queries.implementations),
    "references": _Action("textDocument/references", queries.references),
    "target": _Action("", queries.named_place),
    "declarations": _Action("", queries.declarations),
    "hover": _Action("textDocument/hover", queries.hover),
    "symbols": _Action("textDocument/documentSymbol", queries.symbols),
    "workspace_symbols": _Action("workspace/symbol", queries.workspace_symbols),
    "callers": _Action("textDocument/prepareCallHierarchy", queries.callers),
    "callees": _Action("textDocument/prepareCallHierarchy", queries.callees),
    "request": _Action("", queries.raw),
    "rename": _Action("textDocument/rename", rename, is_change=True),
    "move": _Action("", move, is_change=True),
    "code_actions": _Action("", code_actions, is_change=True),
    "sort_imports": _Action("", sort_imports, is_change=True),
}


async def perform(checker: Checker, call: NavigationCall, limit: TimeLimit, linter_fixes: LinterFixes) -> Any:
    """The caller has a turn."""
    action = _ACTIONS[call["action"]]
    try:
        given = msgspec.convert(call["arguments"], NavigationArguments)
    except msgspec.ValidationError as error:
        raise BadRequest(f"bad argument: {error}") from None
    for _ in range(_ATTEMPTS):
        with NavigationRequest(checker, call["path"], given, limit, linter_fixes) as request:
            generation = checker.cache.generation
            try:
                result = await _run(action, request)
            except Unavailable:  # an edit does not fit a file that has changed meanwhile
                if not (action.is_change and await _sources_changed(checker, generation)):
                    raise
            else:
                if not (action.is_change and await _sources_changed(checker, generation)):
                    return result
    raise Pending("source files changed while the server was working out the change. Ask again")


async def _run(action: _Action, request: NavigationRequest) -> Any:
    method = action.method or request.given.method
    try:
        if action.method and not request.offers(method):
            raise ResponseError({"code": METHOD_NOT_FOUND})
        return await action.run(request, method)
    except ResponseError as error:
        if error.code == METHOD_NOT_FOUND:
            raise Unsupported(f"{request.name} does not support {method or 'the move'}") from None
        raise Unavailable(f"{request.name} refused {method or 'the move'}: {error}") from None
    except (AttributeError, IndexError, KeyError, TypeError) as error:
        raise Unavailable(
            f"{request.name} gave a malformed answer to {method or 'the move'}: {error!r}"
        ) from error


async def _sources_changed(checker: Checker, generation: int) -> bool:
    await checker.barrier.cross()
    await checker.strategy.catch_up()
    return any(map(checker.documents.language, checker.cache.changed_since(generation)))
