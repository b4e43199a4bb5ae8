"""Questions about code: definitions, references, symbols, calls, and the changes that a server offers."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from lspfleet import wire
from lspfleet.errors import BadRequest, Pending, Unavailable, Unsupported
from lspfleet.positions import Lines
from lspfleet.workers import locating
from lspfleet.workers.analyst import Analyst, Limit
from lspfleet.workers.documents import Document
from lspfleet.workers.rewriting import Rewrite
from lspfleet.workers.rpc import METHOD_NOT_FOUND, ResponseError

_MOST_PROBES = 20
_MOST_ACTIONS = 30
# Requests that only read. The rest can change files or the state of a server that others share.
_READ_ONLY = ("textDocument/", "callHierarchy/", "typeHierarchy/", "workspace/symbol", "workspace/diagnostic")
_NOT_REQUESTS = ("textDocument/did", "textDocument/will")
_PROVIDERS = {
    "textDocument/references": "referencesProvider",
    "textDocument/prepareCallHierarchy": "callHierarchyProvider",
    "workspace/symbol": "workspaceSymbolProvider",
}


class Arguments(Struct):
    line: int | None = None
    column: int | None = None
    symbol: str | None = None
    limit: Annotated[int, Meta(gt=0, le=100_000)] = 1000
    query: str = ""
    new_name: str = ""
    method: str = ""
    params: dict[str, Any] | None = None


class Navigation:
    """One request. The caller has a turn."""

    def __init__(self, analyst: Analyst, document: Document, arguments: wire.Message, limit: Limit) -> None:
        try:
            self._given = msgspec.convert(arguments, Arguments)
        except msgspec.ValidationError as error:
            raise BadRequest(f"bad argument: {error}") from None
        self._analyst, self._session, self._document, self._limit = analyst, analyst.session, document, limit
        self._places = locating.Places(analyst.documents)
        self._lines = Lines(document.text)
        self._file = {"textDocument": {"uri": document.uri}}

    async def perform(self, action: str) -> Any:
        actions: dict[str, tuple[str, Callable[[str], Awaitable[Any]]]] = {
            "definition": ("textDocument/definition", self._locations),
            "type_definition": ("textDocument/typeDefinition", self._locations),
            "implementation": ("textDocument/implementation", partial(self._locations, everywhere=True)),
            "references": ("textDocument/references", partial(self._locations, everywhere=True)),
            "hover": ("textDocument/hover", self._hover),
            "symbols": ("textDocument/documentSymbol", self._symbols),
            "workspace_symbols": ("workspace/symbol", self._workspace_symbols),
            "callers": ("textDocument/prepareCallHierarchy", partial(self._calls, "incomingCalls", "from")),
            "callees": ("textDocument/prepareCallHierarchy", partial(self._calls, "outgoingCalls", "to")),
            "rename": ("textDocument/rename", self._rename),
            "code_actions": ("textDocument/codeAction", self._code_actions),
        }
        if action != "request" and action not in actions:
            raise Unsupported(f"the running fleet has no navigation {action!r}. Run `lspfleet restart`")
        method, run = actions.get(action, (self._given.method, self._raw))
        try:
            if action != "request" and not self._offers(method):
                raise ResponseError({"code": METHOD_NOT_FOUND})
            return await run(method)
        except ResponseError as error:
            if error.code == METHOD_NOT_FOUND:
                raise Unsupported(f"{self._analyst.name} does not support {method}") from None
            raise Unavailable(f"{self._analyst.name} refused {method}: {error}") from None
        except (AttributeError, IndexError, KeyError, TypeError) as error:
            raise Unavailable(
                f"{self._analyst.name} gave a malformed answer to {method}: {error!r}"
            ) from None

    def _offers(self, method: str) -> bool:
        provider = _PROVIDERS.get(method, f"{method.partition('/')[2]}Provider")
        return self._session.options(method, provider) is not None

    async def _ask(self, method: str, params: wire.Message) -> Any:
        answer = await self._session.rpc.request(method, params)
        if not (doubtful := self._places.may_be_misread(answer)):
            return answer
        with contextlib.ExitStack() as opened:
            for path in doubtful:
                opened.enter_context(self._analyst.documents.using(path, briefly=True))
            return await self._session.rpc.request(method, params)

    async def _until_indexed(self, *, everywhere: bool) -> bool:
        """Give the server half of the time to finish reading its project. Returns whether it has."""
        server = self._session.launch.server
        if server.indexed == "at-once":
            return True
        with contextlib.suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(self._limit.remaining() / 2):
                # Only an analysis makes such a server begin to index, or read a changed header again.
                if server.indexed == "after-analysis":
                    await self._analyst.current(self._document.path)
                await self._session.until(lambda: self._session.is_indexed)
                return not (everywhere and server.indexed == "unknown")
        return False

    async def _position(self, *, a_line_will_do: bool = False) -> wire.Message:
        line, column, symbol = self._given.line, self._given.column, self._given.symbol
        if line is not None:
            candidates = await self._distinct(locating.on_line(self._lines, line, column, symbol))
            if column is None and not (symbol or a_line_will_do):
                candidates = [
                    (line, each["column"]) for each in await self._declared() if each["line"] == line
                ][:1]
            if not candidates:
                raise BadRequest(f"line {line} declares nothing, so give a symbol or a column too")
        elif not symbol:
            raise BadRequest("give a line and a column, or a symbol")
        elif not (candidates := await self._find(symbol)):
            raise BadRequest(f"{symbol!r} does not occur in {self._document.path}")
        if len(candidates) > 1:
            raise locating.ambiguous(symbol or "", candidates, self._lines)
        return self._at(candidates[0])

    def _at(self, place: tuple[int, int]) -> wire.Message:
        return self._file | {"position": self._lines.to_lsp(*place)}

    async def _declared(self) -> list[wire.Message]:
        if not self._offers(method := "textDocument/documentSymbol"):
            return []
        return list(self._places.of_symbols(await self._ask(method, self._file), self._document.uri))

    async def _find(self, symbol: str) -> list[tuple[int, int]]:
        """Where the file declares the symbol, or else where it uses it."""
        declared: dict[str, tuple[int, int]] = {}
        for each in await self._declared():
            name = f"{each['container']}.{each['name']}".lstrip(".")
            if f".{name}".endswith(f".{symbol}"):
                declared.setdefault(name, (each["line"], each["column"]))  # overloads are one symbol
        if symbol in declared or len(declared) > 1:
            return sorted(declared.values())
        # A member's bare name may also be that of something which the file imports.
        shift = len(symbol) - len(symbol.rpartition(".")[2])
        uses = [(line, column + shift) for line, column in locating.occurrences(self._lines, symbol)]
        if declared and not self._offers("textDocument/definition"):
            return list(declared.values())
        distinct = await self._distinct(uses)
        return distinct if len(distinct) > 1 else list(declared.values()) or distinct

    async def _distinct(self, uses: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """One of these places for each thing that they name."""
        if len(uses) < 2 or not self._offers(method := "textDocument/definition"):
            return uses
        by_target: dict[str, tuple[int, int]] = {}
        for use in uses[:_MOST_PROBES]:
            if targets := _as_list(await self._ask(method, self._at(use))):  # none in a comment
                by_target.setdefault(str(self._places.of_location(targets[0])), use)
        return list(by_target.values()) or uses

    def _bounded(self, items: Iterable[wire.Message], complete: bool) -> wire.Message:
        distinct = list({tuple(each.values()): each for each in items}.values())
        kept = distinct[: self._given.limit]
        return {"items": kept, "omitted": len(distinct) - len(kept), "complete": complete}

    async def _locations(self, method: str, *, everywhere: bool = False) -> wire.Message:
        complete = await self._until_indexed(everywhere=everywhere)
        context = {"context": {"includeDeclaration": True}} if method.endswith("references") else {}
        found = map(
            self._places.of_location, _as_list(await self._ask(method, await self._position() | context))
        )
        return self._bounded(sorted(found, key=_order) if everywhere else found, complete)

    async def _hover(self, method: str) -> wire.Message:
        complete = await self._until_indexed(everywhere=False)
        parts = _as_list((await self._ask(method, await self._position()) or {}).get("contents"))
        text = "\n\n".join(part if isinstance(part, str) else part["value"] for part in parts).strip()
        return {"text": text if len(text) <= 20_000 else text[:20_000] + "...", "complete": complete}

    async def _symbols(self, method: str) -> wire.Message:
        found = self._places.of_symbols(await self._ask(method, self._file), self._document.uri)
        return self._bounded(sorted(found, key=_order), complete=True)

    async def _workspace_symbols(self, method: str) -> wire.Message:
        complete = await self._until_indexed(everywhere=True)
        found = await self._ask(method, {"query": self._given.query})
        return self._bounded(self._places.of_symbols(found, self._document.uri), complete)

    async def _calls(self, direction: str, side: str, method: str) -> wire.Message:
        complete = await self._until_indexed(everywhere=side == "from")
        found = []
        for item in _as_list(await self._ask(method, await self._position())):
            for call in _as_list(await self._ask(f"callHierarchy/{direction}", {"item": item})):
                [other] = self._places.of_symbols([call[side]], item["uri"])
                # A caller is shown where it calls, a callee where it is defined.
                sites = call["fromRanges"] if side == "from" else []
                found += [other | self._places.at(call[side]["uri"], site) for site in sites] or [other]
        return self._bounded(sorted(found, key=_order), complete)

    async def _rename(self, method: str) -> wire.Message:
        if not self._given.new_name.strip():
            raise BadRequest("the new name is empty")
        complete = await self._until_indexed(everywhere=True)
        if not complete and self._session.launch.server.indexed != "unknown":
            raise Pending(f"{self._analyst.name} is still indexing, so it would miss some uses. Ask again")
        generation = self._analyst.journal.generation
        edit = await self._ask(method, await self._position() | {"newName": self._given.new_name})
        if not edit:
            raise Unavailable(f"{self._analyst.name} finds nothing there that it can rename")
        change = self._change(f"Rename to {self._given.new_name}", edit) | {"complete": complete}
        if not change["files"]:
            raise BadRequest(f"renaming it to {self._given.new_name} would change nothing")
        await self._require_unchanged(generation)
        return change

    async def _code_actions(self, method: str) -> wire.Message:
        complete = await self._until_indexed(everywhere=False)
        generation = self._analyst.journal.generation
        start = end = (await self._position(a_line_will_do=True))["position"]
        findings = await self._analyst.ask(self._document)
        here = [
            each
            for each in (findings.items if findings else ())
            if each["range"]["start"]["line"] <= start["line"] <= each["range"]["end"]["line"]
        ]
        if here and self._given.column is None and not self._given.symbol:
            start, end = here[0]["range"]["start"], here[-1]["range"]["end"]
        fixes = await self._analyst.strategy.quick_fixes(self._document, here)
        context = {"diagnostics": here} if fixes is None else {"diagnostics": [], "only": ["refactor"]}
        params = self._file | {"range": {"start": start, "end": end}, "context": context}
        offered = (fixes or []) + _as_list(await self._ask(method, params))
        offered = [each for each in offered if not each.get("disabled")]
        changes = []
        for action in offered[:_MOST_ACTIONS]:
            # What the server could only do by running a command of its own is left out.
            with contextlib.suppress(ResponseError, Unsupported):
                if not action.get("edit") and "data" in action:
                    action = await self._ask("codeAction/resolve", action) or action
                if action.get("edit") and (change := self._change(action["title"], action["edit"]))["files"]:
                    changes.append(change | {"kind": action.get("kind") or ""})
        await self._require_unchanged(generation)
        return {"items": changes, "omitted": len(offered[_MOST_ACTIONS:]), "complete": complete}

    def _change(self, title: str, edit: wire.Message) -> wire.Message:
        rewrite = Rewrite(edit, self._analyst.documents).result(self._session.launch.root)
        return {"title": title, "kind": "", "complete": True, **rewrite}

    async def _require_unchanged(self, generation: int) -> None:
        """The server's positions are for the files as it knew them."""
        await self._analyst.barrier.cross()
        extensions = tuple(self._analyst.documents.languages)
        if any(path.endswith(extensions) for path in self._analyst.journal.changed_since(generation)):
            raise Pending("source files changed while the server was working out the change. Ask again")

    async def _raw(self, method: str) -> Any:
        is_resolve = method.endswith("/resolve")
        if not (method.startswith(_READ_ONLY) or is_resolve) or method.startswith(_NOT_REQUESTS):
            raise BadRequest(f"{method!r} is not a request that is known only to read")
        defaults: wire.Message = dict(self._file) if method.startswith("textDocument/") else {}
        if self._given.line is not None or self._given.symbol:
            defaults |= await self._position(a_line_will_do=True)
        return await self._ask(method, defaults | (self._given.params or {}))


def _as_list(result: Any) -> list[Any]:
    return result if isinstance(result, list) else [result] if result else []


def _order(place: wire.Message) -> tuple[str, int, int]:
    return place["path"], place["line"], place["column"]
