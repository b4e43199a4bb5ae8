"""The compiler inside TypeScript 7's server, asked through the API that it serves on a socket.

Needed by tsc 7.1.2. With a version whose API differs, the requests fail, and every edit gets a whole sweep.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Collection
from typing import Any

from lspfleet.base.framing import LspObject
from lspfleet.errors import Unavailable
from lspfleet.files.dependencies import is_installed
from lspfleet.files.paths import text_or_empty
from lspfleet.files.stamps import file_stamp
from lspfleet.languages.typescript.compiler import Program
from lspfleet.languages.typescript.exports import DeclarationOutput, specifiers_in
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.lsp.rpc import Rpc
from lspfleet.workers.process import transport

# ESNext, CommonJS and none. The compiler has resolved each import in one of these modes.
_MODES = 99, 1, 0
# By the compiler's category: warning, error, suggestion and message.
_SEVERITIES = 2, 1, 4, 3
_BATCH = 2000

# An importer's folder and extension, and a specifier. Imports that agree in these lead to the same files.
_Import = tuple[str, str, str]


class TscApi:
    """A `Compiler` that reads snapshots of the server's own state."""

    def __init__(self, checker: Checker, temporary: str) -> None:
        self._checker = checker
        self._temporary = temporary
        self._connecting: asyncio.Future[Rpc] | None = None
        # By path, a file's stamp and its specifiers. The API lists no imports, but says where one leads.
        self._specifiers: dict[str, tuple[int | None, set[str]]] = {}
        # By config, the program's files, and what its imports led to while it had those.
        self._resolved: dict[str, tuple[set[str], dict[_Import, list[str]]]] = {}

    def forget_resolutions(self) -> None:
        self._resolved.clear()

    async def _connect(self) -> Rpc:
        folder = f"{self._temporary}/api"
        opened = await self._checker.session.rpc.request("custom/initializeAPISession", {"pipe": folder})
        pattern = os.path.relpath(opened["pipe"], self._temporary)
        return await transport.dial(self._temporary, pattern, self._checker.crash)

    async def _request(self, method: str, params: LspObject) -> Any:
        self._connecting = self._connecting or asyncio.ensure_future(self._connect())
        return await (await asyncio.shield(self._connecting)).request(method, params)

    @contextlib.asynccontextmanager
    async def _snapshot(self, config: str) -> AsyncIterator[tuple[LspObject, dict[str, Any]]]:
        """What names the program in a request, and its options."""
        # The socket could overtake the changes that we have sent. An answer in LSP cannot.
        await self._checker.session.rpc.start("$/lspfleet/areYouThere")
        changes = {"openProjects": [config], "ensurePrograms": True}
        taken = await self._request("getCurrentLanguageServerSnapshot", {"changes": changes})
        try:
            project = next((e for e in taken["projects"] if e.get("configFileName") == config), None)
            if not project:
                raise Unavailable(f"tsc has not loaded {config}")
            yield (
                {"snapshot": taken["snapshot"], "project": project["handle"]},
                project["parsedCommandLine"]["options"],
            )
        finally:
            assert self._connecting
            self._connecting.result().start("release", {"snapshot": taken["snapshot"]})

    async def options(self, config: str) -> dict[str, Any]:
        async with self._snapshot(config) as (_, options):
            return options

    async def program(self, config: str) -> Program:
        async with self._snapshot(config) as (program, _):
            files = set(await self._request("getSourceFileNames", program))
            specifiers = await asyncio.to_thread(lambda: {path: self._specifiers_of(path) for path in files})
            resolved = self._known_resolutions(config, files)
            wanted = {
                key: (path, name)
                for path, names in specifiers.items()
                for name in names
                if (key := _key(path, name)) not in resolved
            }
            resolved |= await self._resolve(program, wanted)
        imports = {
            path: {name: resolved[_key(path, name)] for name in each} for path, each in specifiers.items()
        }
        return Program(
            files, {path: each for path, each in imports.items() if each or not is_installed(path)}
        )

    def _known_resolutions(self, config: str, files: set[str]) -> dict[_Import, list[str]]:
        """An import can lead elsewhere only if a file has come or gone that it could mean."""
        known_files, resolved = self._resolved.get(config, (files, {}))
        if differing := files ^ known_files:
            stems = {part.partition(".")[0] for path in differing for part in path.split("/")[-2:]}
            for key in [key for key, found in resolved.items() if _may_move(key, found, stems, differing)]:
                del resolved[key]
        self._resolved[config] = files, resolved
        return resolved

    def _specifiers_of(self, path: str) -> set[str]:
        if (shown := self._checker.documents.overlay.get(path)) is not None:
            return specifiers_in(shown)
        known = self._specifiers.get(path)
        if known and is_installed(path):  # a change there replaces the server
            return known[1]
        stamp = file_stamp(path)
        if not (known and stamp and known[0] == stamp):
            names = specifiers_in(text_or_empty(path))
            # A package leaves itself only by a name.
            names = {each for each in names if not (is_installed(path) and each.startswith("."))}
            known = self._specifiers[path] = stamp, names
        return known[1]

    async def _resolve(
        self, program: LspObject, wanted: dict[_Import, tuple[str, str]]
    ) -> dict[_Import, list[str]]:
        found: dict[_Import, list[str]] = {key: [] for key in wanted}
        for mode in _MODES:
            keys = [key for key, targets in found.items() if not targets]
            for start in range(0, len(keys), _BATCH):
                batch = keys[start : start + _BATCH]
                places = (
                    {"file": wanted[key][0], "moduleName": wanted[key][1], "mode": mode} for key in batch
                )
                requests = [{"method": "getResolvedModule", "params": program | each} for each in places]
                answer = await self._request("batchRequests", {"requests": requests})
                for key, response in zip(batch, answer["responses"], strict=True):
                    found[key] = [response["result"]["resolvedFileName"]] if response.get("result") else []
        return found

    async def outputs(self, config: str, paths: Collection[str]) -> dict[str, DeclarationOutput]:
        found = {}
        async with self._snapshot(config) as (program, _):
            for path in paths:
                emitted = await self._request("getDeclarationEmit", program | {"files": [path]})
                texts = [e["text"] for e in emitted["outputFiles"] if not e["fileName"].endswith(".map")]
                found[path] = DeclarationOutput(
                    texts[0] if texts and not emitted["diagnostics"] else None, marks_elisions=True
                )
        return found

    async def diagnostics(self, name: str, config: str) -> list[LspObject]:
        async with self._snapshot(config) as (program, _):
            found = await self._request("getSemanticDiagnostics", program | {"files": [name]})
        return list(map(_diagnostic, found or ()))


def _key(path: str, specifier: str) -> _Import:
    return os.path.dirname(path), os.path.splitext(path)[1], specifier


def _may_move(key: _Import, found: list[str], stems: set[str], differing: set[str]) -> bool:
    specifier = key[2]
    if is_installed(key[0]):
        return not differing.isdisjoint(found)
    last = specifier.rstrip("/").rpartition("/")[2].partition(".")[0]
    return not (found and specifier.startswith(".") and last) or last in stems


def _diagnostic(item: LspObject) -> LspObject:
    return {
        "range": {"start": item["startPosition"], "end": item["endPosition"]},
        "severity": _SEVERITIES[item["category"]],
        "message": "\n".join(_lines(item, 0)),
        "code": item["code"],
        "source": "ts",
    }


def _lines(item: LspObject, depth: int) -> list[str]:
    below = (line for each in item.get("messageChain", ()) for line in _lines(each, depth + 1))
    return ["  " * depth + item["text"], *below]
