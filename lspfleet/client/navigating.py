"""The navigation calls. A place is a line and column, or a symbol's name with an optional line."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol, TypeVar

from lspfleet.client import applying
from lspfleet.client.answers import Change, Hover, Listing, Location, Symbol, parse, parse_listing
from lspfleet.client.calls import ConversationCalls
from lspfleet.client.link import PathName, Steps
from lspfleet.client.reports import Report
from lspfleet.wire import DEFAULT_TIMEOUT as TIMEOUT
from lspfleet.wire import DEFAULT_WAIT as WAIT

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

LIMIT = 1000


def _navigate(
    chat: ConversationCalls, action: str, path: PathName, wait: float, timeout: float, **given: object
) -> Steps[Any]:
    return (yield from chat.work("navigate", [path], wait, timeout, action=action, arguments=given))


def _at_place(action: str, read: Callable[[Any], T], doc: str) -> "AtPlace[T]":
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
        place = {"line": line, "column": column, "symbol": symbol}
        return read((yield from _navigate(chat, action, path, wait, timeout, limit=limit, **place)))

    call.__name__, call.__doc__ = action, doc
    return call


class AtPlace(Protocol[T_co]):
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


def _locations(answer: Any) -> Listing[Location]:
    return parse_listing(answer, Location)


def _symbols(answer: Any) -> Listing[Symbol]:
    return parse_listing(answer, Symbol)


def _changes(answer: Any) -> Listing[Change]:
    return parse_listing(answer, Change)


def _hover(answer: Any) -> Hover:
    return Hover(answer["text"], answer["complete"])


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
    limit: int = LIMIT,
    wait: float = WAIT,
    timeout: float = TIMEOUT,
) -> Steps[Listing[Symbol]]:
    """What the file declares."""
    return _symbols((yield from _navigate(chat, "symbols", path, wait, timeout, limit=limit)))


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
    return _symbols(
        (yield from _navigate(chat, "workspace_symbols", path, wait, timeout, query=query, limit=limit))
    )


def rename(
    chat: ConversationCalls,
    path: PathName,
    line: int | None = None,
    column: int | None = None,
    symbol: str | None = None,
    *,
    new_name: str,
    apply: bool = False,
    wait: float = WAIT,
    timeout: float = TIMEOUT,
) -> Steps[Change]:
    """The change that renames the symbol everywhere. With `apply` it is written too, and has a report."""
    place = {"line": line, "column": column, "symbol": symbol}
    change: Change = parse(
        (yield from _navigate(chat, "rename", path, wait, timeout, new_name=new_name, **place)), Change
    )
    if apply:
        return change.applied((yield from apply_change(chat, change, wait=wait, timeout=timeout)))
    return change


def apply_change(
    chat: ConversationCalls,
    change: Change,
    *,
    elsewhere: bool = True,
    wait: float = WAIT,
    timeout: float = TIMEOUT,
) -> Steps[Report]:
    """Write all of the change, or none of it if a file has changed meanwhile. Returns what it broke."""
    yield partial(applying.verify, change)
    yield from chat.before_edit(*change.paths)
    yield partial(applying.write, change)
    return (yield from chat.after_edit(*change.paths, elsewhere=elsewhere, wait=wait, timeout=timeout))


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
    place = {"line": line, "column": column, "symbol": symbol}
    given = dict(params or {})
    return (yield from _navigate(chat, "request", path, wait, timeout, method=method, params=given, **place))
