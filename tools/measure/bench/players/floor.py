"""The floor: a bare client that talks straight to the server by the best recipe. `floor SERVER`."""

import functools
import os
import sys
from pathlib import Path

from measure.bench.players.bare_client import BareClient
from measure.bench.players.protocol import Errors, Request, error_lines, serve

SERVER = sys.argv[1]
_TSSERVER_OPTIONS = {
    "maxTsServerMemory": 1024,
    "disableAutomaticTypingAcquisition": True,
    "tsserver": {"useSyntaxServer": "never", "useClientFileWatcher": True},
}


@functools.cache
def client_for(root: Path) -> BareClient:
    match SERVER:
        case "pyright":
            settings = {"python": {"pythonPath": str(root / ".venv/bin/python")}}
            return BareClient(["pyright-langserver", "--stdio"], root, settings=settings)
        case "ty":
            os.environ["VIRTUAL_ENV"] = str(root / ".venv")
            return BareClient(["ty", "server"], root)
        case "tsc":
            return BareClient([str(root / "node_modules/.bin/tsc"), "--lsp", "--stdio"], root)
        case _:
            return BareClient([SERVER, "--stdio"], root, options=_TSSERVER_OPTIONS)


def ask_tsserver(client: BareClient, path: Path) -> Errors:
    requests = [
        {"command": "typescript.tsserverRequest", "arguments": [command, {"file": path.as_uri()}]}
        for command in ("syntacticDiagnosticsSync", "semanticDiagnosticsSync")
    ]
    found = [each for result in client.ask("workspace/executeCommand", *requests) for each in result["body"]]
    return [each["start"]["line"] for each in found if each["category"] == "error"]


def edit(request: Request) -> Errors:
    request.write()
    client = client_for(Path(request.root))
    client.show(request.path, request.text, "python" if request.path.suffix == ".py" else "typescript")
    if SERVER == "typescript-language-server":
        return ask_tsserver(client, request.path)
    return error_lines(client.pull(request.path))


serve(edit)
