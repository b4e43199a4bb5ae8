"""The tsserver behind typescript-language-server, asked in its own protocol."""

import asyncio
import json
import os
import urllib.parse
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_path, to_uri
from lspfleet.config.launch import Launch
from lspfleet.config.versions import is_older
from lspfleet.errors import Unavailable
from lspfleet.languages.typescript import plugins
from lspfleet.languages.typescript.compiler import Program
from lspfleet.languages.typescript.exports import SOURCE, DeclarationOutput
from lspfleet.workers.freshness.strategies import RawDiagnostics, Strategy
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.documents import Document, Documents

# Without a range the wrapper counts the old text's lines. tsserver may count more, and would keep the rest.
# Needed by typescript-language-server 5.3.
WHOLE_TEXT = {"range": {"start": {"line": 0, "character": 0}, "end": {"line": 2**30, "character": 0}}}

_MARKS_ELISIONS_SINCE = "5.8"
_HEARS_OF_FILES_SINCE = "5.4.4"
_SEVERITIES = {"error": 1, "warning": 2, "message": 3}
_ADD_FLAG = 'if (process.argv[1]?.endsWith("/tsserver.js")) process.argv.push("--suppressDiagnosticEvents")'


def without_background_checks(env: dict[str, str]) -> dict[str, str]:
    """The wrapper's environment, changed so that tsserver checks only what we ask about.

    Whenever a file opens, changes or closes, the wrapper cancels its check of all open files and starts
    another. A cancelled check costs tsserver all the types that it has worked out. The wrapper has no option
    against this, and none that passes a flag on, so Node adds the flag as it starts tsserver.
    Needed by typescript-language-server 5.3.
    """
    option = f"--import=data:text/javascript,{urllib.parse.quote(_ADD_FLAG)}"
    return env | {"NODE_OPTIONS": f"{env.get('NODE_OPTIONS', '')} {option}"}


def with_compiler_plugin(options: dict[str, Any], scratch: str) -> dict[str, Any]:
    """It makes `Tsserver` a `Compiler`."""
    script = json.dumps(str(Path(__file__).with_name("compiler_plugin.cjs")))
    return plugins.with_plugin(options, scratch, "lspfleet-compiler", f"require({script})", [])


class TsserverStrategy(Strategy):
    """The strategy for typescript-language-server. That publishes stale results, so we ask its tsserver.

    Needed by typescript-language-server 5.3:
    https://github.com/typescript-language-server/typescript-language-server/issues/983
    """

    borrows_packages = True

    @staticmethod
    def environment(launch: Launch) -> dict[str, str]:
        return without_background_checks(launch.env)

    def __init__(self, session: Session, documents: Documents, crash: Callable[[str], None]) -> None:
        super().__init__(session, documents, crash)
        self._tsserver = Tsserver(session, crash)
        documents.whole_text = WHOLE_TEXT
        documents.needs_events_for_overlay = True
        # Needed by TypeScript 5.9.3: https://github.com/microsoft/TypeScript/issues/38078
        session.line_breaks = "ecmascript"

    def adapt_to(self, version: str) -> None:
        """An old tsserver, or Yarn's, takes no word of the disk from its client, and watches it with a delay.

        Needed by TypeScript 4.9.5.
        """
        if is_older(version, _HEARS_OF_FILES_SINCE) or self._session.launch.setup.places.get("stand_in"):
            self._documents.tell_of_disk = self._tell_through_plugin

    def sees_deleted(self, path: str) -> bool:
        """It does not look into a folder that is not on disk, nor try the import of a component again.

        Needed by TypeScript 5.9.3, @volar/typescript 2.4.31.
        """
        is_told_late = self._documents.tell_of_disk == self._tell_through_plugin
        return bool(SOURCE.search(path)) and os.path.isdir(os.path.dirname(path)) and not is_told_late

    def _tell_through_plugin(self, method: str, params: LspObject) -> None:
        self._session.rpc.notify(method, params)
        if changes := params.get("changes"):
            paths = [to_path(each["uri"]) for each in changes]
            self._tsserver.notify("lspfleet-disk", {"files": paths})

    async def ask(self, document: Document) -> RawDiagnostics | None:
        return RawDiagnostics(await self._tsserver.diagnostics(document.uri))

    async def quick_fixes(self, document: Document, diagnostics: list[Any]) -> list[Any] | None:
        # Soon after a change the wrapper ignores the diagnostics that it is given, in favour of its own.
        # Needed by typescript-language-server 5.3.
        return await self._tsserver.fixes(document, diagnostics)


class Tsserver:
    """Asks tsserver in its own protocol. What it returns is in LSP's form."""

    def __init__(self, session: Session, crash: Callable[[str], None]) -> None:
        self._session = session
        self._crash = crash
        session.listen("window/logMessage", self._hear)

    def _hear(self, params: LspObject) -> None:
        # The wrapper outlives its tsserver, and then answers everything with nothing.
        # Needed by typescript-language-server 5.3:
        # https://github.com/typescript-language-server/typescript-language-server/pull/1125
        if "[tsserver] Exited" in (message := str(params.get("message"))[:300]):
            self._crash(f"lost its tsserver: {message}")

    async def project_of(self, file: str, *, with_files: bool) -> tuple[str, list[str]]:
        """The name of an open file's project, which is its config if it has one, and the files in that."""
        body = await self._request("projectInfo", {"file": file, "needFileNameList": with_files})
        return body["configFileName"], body.get("fileNames", [])

    async def diagnostics(self, name: str, config: str | None = None) -> list[LspObject]:
        """For the URI of an open file, or the path of any file in the loaded program of that config."""
        file = {"file": name} | ({"projectFileName": config} if config else {})
        bodies = await asyncio.gather(
            self._request("syntacticDiagnosticsSync", file), self._request("semanticDiagnosticsSync", file)
        )
        return [_diagnostic(item) for body in bodies for item in body]

    def forget_resolutions(self) -> None:
        """It keeps none."""

    async def options(self, config: str) -> dict[str, Any]:
        found: dict[str, Any] = await self._request("lspfleet-options", {"projectFileName": config})
        return found

    async def program(self, config: str) -> Program:
        body = await self._request("lspfleet-program", {"projectFileName": config})
        return Program(set(body["files"]), body["imports"])

    async def outputs(self, config: str, paths: Collection[str]) -> dict[str, DeclarationOutput]:
        body = await self._request("lspfleet-outputs", {"projectFileName": config, "files": list(paths)})
        marks = not is_older(body["version"], _MARKS_ELISIONS_SINCE)
        return {
            path: DeclarationOutput(each["declarations"], marks, each.get("source"))
            for path, each in zip(paths, body["outputs"], strict=True)
        }

    async def config_diagnostics(self, config: str) -> list[LspObject]:
        """What is wrong in the config of a loaded program, or with that program as a whole."""
        project = {"projectFileName": config}
        placed = await self._request(
            "semanticDiagnosticsSync", {"file": config, "includeLinePosition": True} | project
        )
        start = {"line": 1, "offset": 1}
        return [
            _diagnostic(
                item
                | {"text": item["message"]}
                | {end: item.get(f"{end}Location") or start for end in ("start", "end")}
            )
            for item in placed + await self._request("compilerOptionsDiagnostics-full", project)
        ]

    async def fixes(self, document: Document, diagnostics: list[LspObject]) -> list[LspObject]:
        """Code actions for these diagnostics, and then those that fix all of their kind in the file."""
        actions = []
        repeated = {}
        for each in diagnostics:
            start = each["data"]["start"]
            end = each["data"]["end"]
            span = {"startLine": start["line"], "startOffset": start["offset"]}
            span |= {"endLine": end["line"], "endOffset": end["offset"]}
            arguments = {"file": document.uri, "errorCodes": [each["code"]], **span}
            for fix in await self._request("getCodeFixes", arguments):
                if (action := _action(fix["description"], fix["changes"])) not in actions:
                    actions.append(action)
                if "fixId" in fix:
                    repeated[fix["fixId"]] = fix["fixAllDescription"]
        scope = {"type": "file", "args": {"file": document.path}}
        for kind, title in repeated.items():
            combined = await self._request("getCombinedCodeFix", {"scope": scope, "fixId": kind})
            actions.append(_action(title, combined["changes"]))
        return actions

    def notify(self, command: str, arguments: LspObject) -> None:
        """It takes its requests in order, so nobody needs to wait for this one."""
        params = {"command": "typescript.tsserverRequest", "arguments": [command, arguments]}
        self._session.rpc.start("workspace/executeCommand", params)

    async def _request(self, command: str, arguments: LspObject) -> Any:
        params = {"command": "typescript.tsserverRequest", "arguments": [command, arguments]}
        while True:
            match await self._session.rpc.request("workspace/executeCommand", params):
                case {"success": True, "body": list() | dict() as body}:
                    return body
                case {"type": "cancelled"}:
                    await asyncio.sleep(0.01)  # if tsserver died, the next attempt says so
                case {"type": "noServer"}:
                    self._crash("lost its tsserver")
                    await asyncio.Future()  # the caller is retried on a new server
                case other:
                    raise Unavailable(f"tsserver did not answer {command}: {str(other)[:200]}")


def _diagnostic(item: LspObject) -> LspObject:
    return {
        "range": _range(item),
        "severity": _SEVERITIES.get(item["category"], 4),
        "message": item["text"],
        "code": item.get("code"),
        "source": item.get("source", "typescript"),
        "data": {"start": item["start"], "end": item["end"]},
        "relatedInformation": [
            {"message": each["message"], "location": {"uri": to_uri(span["file"]), "range": _range(span)}}
            for each in item.get("relatedInformation") or ()
            if (span := each.get("span"))
        ],
    }


def _action(title: str, changes: list[LspObject]) -> LspObject:
    edits = {
        to_uri(change["fileName"]): [
            {"range": _range(each), "newText": each["newText"]} for each in change["textChanges"]
        ]
        for change in changes
    }
    return {"title": title, "kind": "quickfix", "edit": {"changes": edits} if edits else None}


def _range(span: LspObject) -> LspObject:
    return {
        end: {"line": span[end]["line"] - 1, "character": span[end]["offset"] - 1} for end in ("start", "end")
    }
