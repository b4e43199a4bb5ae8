"""The questions that only read."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_uri
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.protocol.results import Hover, Listing, Place, Symbol
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.navigation import mentions, target
from lspfleet.workers.navigation.locations import FUNCTIONS, DeclaredSymbol, FilePosition
from lspfleet.workers.navigation.request import NavigationRequest, as_list, work_off
from lspfleet.workers.navigation.uses import UsesFinder

P = TypeVar("P", bound=Place)

_LONGEST_HOVER = 20_000
# Requests that only read. The rest can change files or the state of a server that others share.
_READ_ONLY = ("textDocument/", "callHierarchy/", "typeHierarchy/", "workspace/symbol", "workspace/diagnostic")
_NOT_REQUESTS = ("textDocument/did", "textDocument/will")
_ARGUMENTS = re.compile(r"(?:<[^()\n]{0,200}>|\?\.)?\(")
_IMPORT = re.compile(r"\s*(?:import\b|from\s)|\s*(?:type\s+)?[\w$]+(?:\s+as\s+[\w$]+)?,?\s*$")


async def locations(request: NavigationRequest, method: str) -> Listing[Place]:
    is_indexed = await request.until_indexed(everywhere=False)
    found = as_list(await request.ask_at(method, await target.find(request)))
    return _listing(request, map(request.places.of_location, found), is_indexed=is_indexed)


async def named_place(request: NavigationRequest, method: str) -> list[Place]:
    return [request.places.of_spot(await target.find(request))]


async def declarations(request: NavigationRequest, method: str) -> list[Place]:
    """Those of the same name. An alias is a symbol of its own."""
    places = request.places
    spot = await target.find(request)
    found = await request.definitions(spot)
    return [places.of_spot(each) for each in found if places.word(each)[1] == places.word(spot)[1]]


async def references(request: NavigationRequest, method: str) -> Listing[Place]:
    is_indexed, uses = await _search(request)
    return _listing(request, map(request.places.of_spot, sorted(uses.spots)), is_indexed=is_indexed)


async def implementations(request: NavigationRequest, method: str) -> Listing[Place]:
    is_indexed, uses = await _search(request)
    found = [each for origin in uses.origins for each in as_list(await request.ask_at(method, origin))]
    return _listing(request, _ordered(map(request.places.of_location, found)), is_indexed=is_indexed)


async def _search(request: NavigationRequest) -> tuple[bool, UsesFinder]:
    is_indexed = await request.until_indexed(everywhere=True)
    uses = UsesFinder(request)
    await uses.search(await target.find(request))
    return is_indexed, uses


async def callers(request: NavigationRequest, method: str) -> Listing[Symbol]:
    """Each is shown where it calls."""
    is_indexed, uses = await _search(request)
    found: list[Symbol] = []
    for origin in uses.origins:
        for caller, call in await _calls(request, method, origin, "incomingCalls", "from"):
            sites = [request.places.at(call["from"]["uri"], site) for site in call["fromRanges"]]
            found += [{**caller, **site} for site in sites] or [caller]
    listed = {os.path.realpath(each["path"]) for each in found}
    unlisted: dict[str, list[FilePosition]] = {}
    for spot in uses.spots.keys() - uses.declarations:
        if spot.path not in listed and _is_called(request, spot):
            unlisted.setdefault(spot.path, []).append(spot)

    async def add_calls(path: str) -> None:
        found.extend(_with_callers(request, unlisted[path], await request.declared(path)))

    # Servers pass over calls in other projects, and some over those at the top level of a file.
    # Needed by typescript-language-server 5.3.
    async with request.searching(unsearched := dict.fromkeys(unlisted)):
        await work_off(unsearched, add_calls)
    return _listing(request, _ordered(found), is_indexed=is_indexed)


def _is_called(request: NavigationRequest, spot: FilePosition) -> bool:
    (_, start), name = request.places.word(spot)
    text = request.places.text(spot.path)
    return bool(_ARGUMENTS.match(text, start + len(name))) and not text.endswith(
        ("def ", "function "), 0, start
    )


def _with_callers(
    request: NavigationRequest, calls: list[FilePosition], declared: list[DeclaredSymbol]
) -> Iterator[Symbol]:
    names = {(each.place["line"], each.place["column"]) for each in declared}
    by_line = {
        line: each.place for each in declared if each.place["kind"] in FUNCTIONS for line in each.lines
    }
    for call in map(request.places.of_spot, calls):
        if (call["line"], call["column"]) not in names:
            module: Symbol = {
                **call,
                "name": os.path.basename(call["path"]),
                "kind": "module",
                "container": "",
            }
            yield {**by_line.get(call["line"], module), **call}


async def callees(request: NavigationRequest, method: str) -> Listing[Symbol]:
    """Each is shown where it is defined."""
    is_indexed = await request.until_indexed(everywhere=False)
    found = await _calls(request, method, await target.find(request), "outgoingCalls", "to")
    return _listing(request, _ordered(callee for callee, _ in found), is_indexed=is_indexed)


async def _calls(
    request: NavigationRequest, method: str, spot: FilePosition, direction: str, side: str
) -> list[tuple[Symbol, LspObject]]:
    """The function on the other side of each call, and the call."""
    return [
        (next(request.places.of_symbols([call[side]], item["uri"])).place, call)
        for item in as_list(await request.ask_at(method, spot))
        for call in as_list(await request.ask(f"callHierarchy/{direction}", {"item": item}))
    ]


async def hover(request: NavigationRequest, method: str) -> Hover:
    is_indexed = await request.until_indexed(everywhere=False)
    parts = as_list((await request.ask_at(method, await target.find(request)) or {}).get("contents"))
    text = "\n\n".join(part if isinstance(part, str) else part["value"] for part in parts).strip()
    return {"text": text[:_LONGEST_HOVER] + "..." * (len(text) > _LONGEST_HOVER), "complete": is_indexed}


async def symbols(request: NavigationRequest, method: str) -> Listing[Symbol]:
    declared = await request.declared(request.path)
    shown = [each.place for each in declared if not (request.given.outline and each.is_inner)]
    return {**_listing(request, _ordered(shown), is_indexed=True), "hidden": len(declared) - len(shown)}


async def workspace_symbols(request: NavigationRequest, method: str) -> Listing[Symbol]:
    """The server's own matches, and then those in the outline of each file that holds the query.

    A server searches only the projects that it has loaded, and some stop at a hundred results.
    Needed by TypeScript 5.9.3, tsc 7.1.2, ty 1.5.0, pyright 1.1.414:
    https://github.com/microsoft/TypeScript/issues/47839
    """
    is_indexed = await request.until_indexed(everywhere=True)
    query = request.given.query
    listed = request.places.of_symbols(await request.ask(method, {"query": query}), to_uri(request.path))
    found = {_identity(each.place): each.place for each in listed}
    pattern = re.compile(re.escape(query), re.IGNORECASE)
    further: list[Symbol] = []

    async def read_outline(path: str) -> None:
        try:
            further.extend(each.place for each in await request.declared(path) if not each.is_inner)
        except (ResponseError, Unavailable) as problem:
            request.leave_out(path, f"{request.name} cannot answer for it: {problem}")

    unsearched: dict[str, None] = {}
    async with request.searching(unsearched):
        unsearched |= dict.fromkeys(await mentions.sources_with(request, pattern))
        await work_off(unsearched, read_outline)
    for place in _ordered(further):
        is_import = place["kind"] == "variable" and _IMPORT.match(place["text"])
        if pattern.search(place["name"]) and not is_import:
            found.setdefault(_identity(place), place)
    return _listing(request, found.values(), is_indexed=is_indexed)


def _identity(place: Place) -> tuple[str, int, int]:
    return os.path.realpath(place["path"]), place["line"], place["column"]


async def raw(request: NavigationRequest, method: str) -> Any:
    is_resolve = method.endswith("/resolve")
    if not (method.startswith(_READ_ONLY) or is_resolve) or method.startswith(_NOT_REQUESTS):
        raise BadRequest(f"{method!r} is not a request that is known only to read")
    defaults: LspObject = dict(request.file) if method.startswith("textDocument/") else {}
    if request.given.line is not None or request.given.symbol:
        defaults |= request.places.params(await target.find(request, a_line_will_do=True))
    return await request.ask(method, defaults | (request.given.params or {}))


def _listing(request: NavigationRequest, items: Iterable[P], *, is_indexed: bool) -> Listing[P]:
    distinct = {tuple(each.values()): each for each in items}.values()
    ours = [each for each in distinct if not request.is_in_another_worktree(each["path"])]
    kept = ours[: request.given.limit]
    complete = is_indexed and not request.left_out
    return {"items": kept, "omitted": len(ours) - len(kept), "complete": complete, "left_out": request.gaps()}


def _ordered(places: Iterable[P]) -> list[P]:
    return sorted(places, key=lambda place: (place["path"], place["line"], place["column"]))
