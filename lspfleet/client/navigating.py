"""The navigation calls. A place is a line and column, or a symbol's name with an optional line."""

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from lspfleet.base.tolerance import tolerating
from lspfleet.client import applying
from lspfleet.client.answers import (
    Change,
    Hover,
    Listing,
    Location,
    Outlook,
    Symbol,
    caveats,
    parse_change,
    parse_listing,
    parse_location,
    parse_symbol,
)
from lspfleet.client.calls import ConversationCalls
from lspfleet.client.link import PathName
from lspfleet.client.reports import Caveat, Report
from lspfleet.client.steps import Steps, WriteStep
from lspfleet.errors import FleetError, Multiline, Unavailable
from lspfleet.protocol import results, wire
from lspfleet.protocol.wire import DEFAULT_TIMEOUT as TIMEOUT
from lspfleet.protocol.wire import DEFAULT_WAIT as WAIT

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

LIMIT = 1000


def _navigate(
    chat: ConversationCalls,
    action: str,
    path: PathName,
    wait: float,
    timeout: float,
    given: wire.Message,
) -> Steps[Any]:
    request = {
        "op": "navigate",
        **chat.work([path], wait, timeout),
        "action": action,
        "arguments": given,
    }
    return (yield from chat.send(request))


def _at_place(action: str, read: Callable[[Any, list[str]], T], doc: str) -> "PositionQuery[T]":
    def call(
        chat: ConversationCalls,
        path: PathName,
        line: int | None = None,
        column: int | None = None,
        symbol: str | None = None,
        *,
        limit: int = LIMIT,
        wait: float = WAIT,
        timeout: float = TIMEOUT,
    ) -> Steps[T]:
        given = {"line": line, "column": column, "symbol": symbol, "limit": limit}
        return read((yield from _navigate(chat, action, path, wait, timeout, given)), chat.take_notices())

    call.__name__ = action
    call.__doc__ = doc
    return call


class PositionQuery(Protocol[T_co]):
    """The type of a call that asks about one place in a file."""

    def __call__(
        self,
        chat: ConversationCalls,
        path: PathName,
        line: int | None = None,
        column: int | None = None,
        symbol: str | None = None,
        *,
        limit: int = LIMIT,
        wait: float = WAIT,
        timeout: float = TIMEOUT,
    ) -> Steps[T_co]: ...


def _locations(found: results.Listing[results.Place], notices: list[str]) -> Listing[Location]:
    return parse_listing(parse_location, found, notices)


def _symbols(found: results.Listing[results.Symbol], notices: list[str]) -> Listing[Symbol]:
    return parse_listing(parse_symbol, found, notices)


def _changes(found: results.Listing[results.Change], notices: list[str]) -> Listing[Change]:
    return parse_listing(parse_change, found, notices)


def _hover(found: results.Hover, notices: list[str]) -> Hover:
    return Hover(found["text"], found["complete"], notices)


definition = _at_place("definition", _locations, "Where the symbol is defined.")
type_definition = _at_place("type_definition", _locations, "Where the symbol's type is defined.")
implementation = _at_place("implementation", _locations, "What implements the symbol.")
references = _at_place("references", _locations, "Every use of the symbol, its declaration included.")
hover = _at_place("hover", _hover, "The symbol's type and documentation.")
callers = _at_place("callers", _symbols, "Each call of the function, with the name of the caller.")
callees = _at_place("callees", _symbols, "The functions that the function calls.")
code_actions = _at_place("code_actions", _changes, "The fixes and refactorings on offer, each with its diff.")


def symbols(
    chat: ConversationCalls,
    path: PathName,
    *,
    outline: bool = False,
    limit: int = LIMIT,
    wait: float = WAIT,
    timeout: float = TIMEOUT,
) -> Steps[Listing[Symbol]]:
    """What the file declares. An `outline` only counts what is declared inside functions."""
    found = yield from _navigate(chat, "symbols", path, wait, timeout, {"limit": limit, "outline": outline})
    return _symbols(found, chat.take_notices())


def outlook(
    chat: ConversationCalls, path: PathName, *, wait: float = WAIT, timeout: float = TIMEOUT
) -> Steps[Outlook]:
    """What the file's server is, and what it cannot see."""
    said: results.Outlook = yield from _navigate(chat, "outlook", path, wait, timeout, {})
    return Outlook(said["version"], said["config"], said["unresolved"], said["trouble"], said["lacks"])


def workspace_symbols(
    chat: ConversationCalls,
    path: PathName,
    query: str,
    *,
    limit: int = LIMIT,
    wait: float = WAIT,
    timeout: float = TIMEOUT,
) -> Steps[Listing[Symbol]]:
    """The symbols that match the query, in the project of this file."""
    found = yield from _navigate(
        chat, "workspace_symbols", path, wait, timeout, {"query": query, "limit": limit}
    )
    return _symbols(found, chat.take_notices())


def rename(
    chat: ConversationCalls,
    path: PathName,
    line: int | None = None,
    column: int | None = None,
    symbol: str | None = None,
    *,
    new_name: str,
    apply: bool = False,
    partial: bool | None = None,
    wait: float = WAIT,
    timeout: float = TIMEOUT,
) -> Steps[Change]:
    """The change that renames the symbol everywhere. With `apply` it is written too, and has a report.

    With `partial`, it is written whatever it leaves out, and with False only if that is nothing. By default
    it may leave out components that the server cannot read, and its report is then not clean.
    """
    given = {"line": line, "column": column, "symbol": symbol, "new_name": new_name}
    change = parse_change(
        (yield from _navigate(chat, "rename", path, wait, timeout, given)), chat.take_notices()
    )
    return (yield from _apply_unseen(chat, change, partial, wait, timeout)) if apply else change


def move(
    chat: ConversationCalls,
    old: PathName,
    new: PathName,
    *,
    apply: bool = False,
    partial: bool | None = None,
    wait: float = WAIT,
    timeout: float = TIMEOUT,
) -> Steps[Change]:
    """The change that moves a file or a folder, and rewrites the imports. The flags are those of `rename`."""
    request = {
        "op": "move",
        **chat.work([old, new], wait, timeout),
        "into": os.fspath(new).endswith("/"),
    }
    change = parse_change((yield from chat.send(request)), chat.take_notices())
    return (yield from _apply_unseen(chat, change, partial, wait, timeout)) if apply else change


def _apply_unseen(
    chat: ConversationCalls, change: Change, partial: bool | None, wait: float, timeout: float
) -> Steps[Change]:
    refuse_if_incomplete(change, partial)
    return change.applied((yield from apply_change(chat, change, wait=wait, timeout=timeout)))


def refuse_if_incomplete(change: Change, partial: bool | None) -> None:
    """For a change that is written unseen, this is the only warning. `partial` is as for `rename`."""
    is_allowed = all(each.is_unread for each in change.left_out) if partial is None else partial
    if change.left_out and not is_allowed:
        lines = caveats(change.complete, change.left_out, change.notices, change.root)
        refusal = (
            "nothing was written, since the change is incomplete. --partial (partial=True) writes the rest"
        )
        raise Unavailable(Multiline("\n".join([refusal, *lines])))


def apply_change(
    chat: ConversationCalls,
    change: Change,
    *,
    elsewhere: bool = True,
    wait: float = WAIT,
    timeout: float = TIMEOUT,
) -> Steps[Report]:
    """Write all of the change, or none of it if a file has changed meanwhile. Returns what it broke."""
    yield from chat.recover([change.root])
    with chat.telling_of_recovery():
        yield functools.partial(applying.verify, change)
        yield from chat.before_edit(*change.paths)
        yield WriteStep(functools.partial(applying.write, change))
    if change.renamed or change.moves:
        yield from _sort_imports(chat, change, wait, timeout)
    report = yield from chat.after_edit(
        *change.paths, elsewhere=elsewhere, renamed=change.renamed, wait=wait, timeout=timeout
    )
    unread = [
        Caveat([each.path], 1, each.reason, is_news=False) for each in change.left_out if each.is_unread
    ]
    return replace(report, elsewhere_complete=False, caveats=report.caveats + unread) if unread else report


def _sort_imports(chat: ConversationCalls, change: Change, wait: float, timeout: float) -> Steps[None]:
    """Only now can a linter tell where a moved module belongs. If this fails, its finding is reported."""
    with tolerating(FleetError):
        paths = list(filter(os.path.isfile, change.paths))
        routes: results.ServerRoutes = yield from chat.send(
            {"op": "route", "paths": paths, "timeout": timeout}
        )
        for group in (each["paths"] for each in routes["groups"] if each["sorts_imports"]):
            found = yield from _navigate(chat, "sort_imports", group[0], wait, timeout, {"changed": group})
            if (sorting := parse_change(found, [])).files:
                yield WriteStep(functools.partial(applying.write, sorting))


def request(
    chat: ConversationCalls,
    path: PathName,
    method: str,
    params: Mapping[str, Any] | None = None,
    *,
    line: int | None = None,
    column: int | None = None,
    symbol: str | None = None,
    wait: float = WAIT,
    timeout: float = TIMEOUT,
) -> Steps[Any]:
    """The raw result of a read-only LSP request. `textDocument` and `position` are filled in if missing."""
    given = {
        "line": line,
        "column": column,
        "symbol": symbol,
        "method": method,
        "params": dict(params or {}),
    }
    return (yield from _navigate(chat, "request", path, wait, timeout, given))
