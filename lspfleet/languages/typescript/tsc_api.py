"""The compiler inside TypeScript 7's server, asked through the API that it serves on a socket.

Needed by tsc 7.1.2. With a version whose API differs, the requests fail, and every edit gets a whole sweep.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Collection, Mapping
from typing import Any

from lspfleet.base.framing import LspObject
from lspfleet.errors import Unavailable
from lspfleet.files.checkouts import is_within
from lspfleet.files.dependencies import is_installed
from lspfleet.files.paths import text_or_empty
from lspfleet.files.stamps import file_stamp
from lspfleet.languages.typescript.compiler import Program
from lspfleet.languages.typescript.exports import DeclarationOutput, specifiers_in
from lspfleet.languages.typescript.tsconfigs import nearest_config
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.lsp.rpc import Rpc
from lspfleet.workers.process import transport

# ESNext, CommonJS and none. The compiler has resolved each import in one of these modes.
_MODES = 99, 1, 0
# By the compiler's category: warning, error, suggestion and message.
_SEVERITIES = 2, 1, 4, 3
_BATCH = 2000

# A file and a specifier in it.
_Import = tuple[str, str]


class TscApi:
    """A `Compiler` that reads snapshots of the server's own state."""

    def __init__(self, checker: Checker, temporary: str) -> None:
        self._checker = checker
        self._temporary = temporary
        self._connecting: asyncio.Future[Rpc] | None = None
        # By path, a file's stamp and its specifiers. The API lists no imports, but says where one leads.
        self._specifiers: dict[str, tuple[int | None, set[str]]] = {}
        # By config.
        self._resolutions: dict[str, _KnownResolutions] = {}

    def forget_resolutions(self) -> None:
        self._resolutions.clear()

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
            known = self._resolutions.setdefault(config, _KnownResolutions(files))
            known.keep_for(files)
            # One file answers for its folder. If its import is only a comment, the others are asked.
            for is_first in (True, False):
                wanted = known.unknown(specifiers, one_for_each_folder=is_first)
                known.add(specifiers, await self._resolve(program, wanted))
        imports = {path: known.of(path, names) for path, names in specifiers.items()}
        return Program(
            files, {path: each for path, each in imports.items() if each or not is_installed(path)}
        )

    def _specifiers_of(self, path: str) -> set[str]:
        if (shown := self._checker.documents.overlay.get(path)) is not None:
            return specifiers_in(shown)
        known = self._specifiers.get(path)
        if known and is_installed(path):  # a change there replaces the server
            return known[1]
        stamp = file_stamp(path)
        if not (known and stamp and known[0] == stamp):
            names = specifiers_in(text_or_empty(path).replace("\0", ""))  # tsc reads UTF-16 too
            # A package leaves itself only by a name.
            names = {each for each in names if not (is_installed(path) and each.startswith("."))}
            known = self._specifiers[path] = stamp, names
        return known[1]

    async def _resolve(self, program: LspObject, wanted: list[_Import]) -> dict[_Import, str | None]:
        found: dict[_Import, str | None] = dict.fromkeys(wanted)
        for mode in _MODES:
            waiting = [each for each, target in found.items() if not target]
            for batch in (waiting[start : start + _BATCH] for start in range(0, len(waiting), _BATCH)):
                places = ({"file": path, "moduleName": name, "mode": mode} for path, name in batch)
                requests = [{"method": "getResolvedModule", "params": program | each} for each in places]
                answer = await self._request("batchRequests", {"requests": requests})
                for each, response in zip(batch, answer["responses"], strict=True):
                    found[each] = (response.get("result") or {}).get("resolvedFileName")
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


class _KnownResolutions:
    """Where the imports of one program lead, as far as that has been asked and still holds."""

    def __init__(self, files: set[str]) -> None:
        self._files = files
        # By a folder, an extension and a specifier. Imports that agree in these lead to the same files.
        self._targets: dict[tuple[str, str, str], list[str]] = {}
        # By import that leads nowhere, its file's specifiers. It holds until those are read anew.
        self._unresolved: dict[_Import, set[str]] = {}

    def keep_for(self, files: set[str]) -> None:
        """An import can lead elsewhere only if a file has come or gone that it could mean."""
        differing = files ^ self._files
        self._files = files
        stems = {part.partition(".")[0] for path in differing for part in path.split("/")[-2:]}

        def may_move(folder: str, specifier: str, targets: list[str]) -> bool:
            last = specifier.rstrip("/").rpartition("/")[2].partition(".")[0]
            may_mean_one = not (specifier.startswith(".") and last) or last in stems
            return not differing.isdisjoint(targets) or (may_mean_one and not is_installed(folder))

        if differing:
            self._targets = {key: e for key, e in self._targets.items() if not may_move(key[0], key[2], e)}
            self._unresolved = {key: e for key, e in self._unresolved.items() if is_installed(key[0])}

    def unknown(self, specifiers: Mapping[str, set[str]], *, one_for_each_folder: bool) -> list[_Import]:
        found = [
            (path, name)
            for path, names in specifiers.items()
            for name in names
            if _key(path, name) not in self._targets and self._unresolved.get((path, name)) is not names
        ]
        return list({_key(*each): each for each in found}.values()) if one_for_each_folder else found

    def add(self, specifiers: Mapping[str, set[str]], answers: Mapping[_Import, str | None]) -> None:
        for (path, name), target in answers.items():
            if target:
                self._targets[_key(path, name)] = self._sources_of(target)
            else:
                self._unresolved[path, name] = specifiers[path]

    def _sources_of(self, target: str) -> list[str]:
        """An import of a referenced project leads to its output, but the server reads its source."""
        if target in self._files or is_installed(target) or not (config := nearest_config(target)):
            return [target]
        stem = os.path.basename(target).partition(".")[0]
        inside = (each for each in self._files if is_within(each, os.path.dirname(config)))
        return [target, *(each for each in inside if os.path.basename(each).partition(".")[0] == stem)]

    def of(self, path: str, names: set[str]) -> dict[str, list[str]]:
        return {name: self._targets.get(_key(path, name), []) for name in names}


def _key(path: str, specifier: str) -> tuple[str, str, str]:
    folder, _, name = path.rpartition("/")
    return folder, name.rpartition(".")[2], specifier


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
