"""The least that an LSP client can be: one thread, blocking pipes and no bookkeeping."""

import itertools
import json
import os
import subprocess
from pathlib import Path
from typing import Any

Message = dict[str, Any]

_CAPABILITIES = {
    "textDocument": {"diagnostic": {"dynamicRegistration": True}},
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        # Otherwise a server watches the tree itself.
        "didChangeWatchedFiles": {"dynamicRegistration": True, "relativePatternSupport": True},
    },
}
_ASK_AGAIN = (-32800, -32801, -32802)


class BareClient:
    def __init__(
        self, command: list[str], root: Path, options: Message | None = None, settings: Message | None = None
    ) -> None:
        self._server = subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._server.stdin and self._server.stdout
        self._input, self._output = self._server.stdin, self._server.stdout
        self._settings = settings or {}
        self._numbers = itertools.count(1)
        self._opened: set[Path] = set()
        params = {
            "processId": os.getpid(),
            "rootUri": root.as_uri(),
            "workspaceFolders": [{"uri": root.as_uri(), "name": root.name}],
            "capabilities": _CAPABILITIES,
            "initializationOptions": options or {},
        }
        self.ask("initialize", params)
        self._send(method="initialized", params={})

    def show(self, path: Path, text: str, language: str) -> None:
        document = {"uri": path.as_uri(), "version": next(self._numbers)}
        if path in self._opened:
            change = {"textDocument": document, "contentChanges": [{"text": text}]}
            self._send(method="textDocument/didChange", params=change)
        else:
            self._opened.add(path)
            item = document | {"languageId": language, "text": text}
            self._send(method="textDocument/didOpen", params={"textDocument": item})

    def pull(self, path: Path) -> list[Message]:
        [report] = self.ask("textDocument/diagnostic", {"textDocument": {"uri": path.as_uri()}})
        return list(report["items"])

    def ask(self, method: str, *all_params: Message) -> list[Any]:
        """Send the requests together, and return their results in order."""
        numbers = [next(self._numbers) for _ in all_params]
        for number, params in zip(numbers, all_params, strict=True):
            self._send(id=number, method=method, params=params)
        responses = {each["id"]: each for each in [self._next_response() for _ in numbers]}
        errors = [each["error"] for each in responses.values() if "error" in each]
        if any(error["code"] not in _ASK_AGAIN for error in errors):
            raise RuntimeError(f"{method} failed: {errors}")
        return self.ask(method, *all_params) if errors else [responses[each]["result"] for each in numbers]

    def close(self) -> None:
        with self._server:
            self._send(method="exit")

    def _next_response(self) -> Message:
        while "method" in (message := self._read()):
            if message["method"] == "workspace/configuration":
                sections = [item.get("section") for item in message["params"]["items"]]
                self._send(id=message["id"], result=[self._settings.get(each) for each in sections])
            elif "id" in message:
                self._send(id=message["id"], result=None)
        return message

    def _read(self) -> Message:
        headers = {}
        while line := self._output.readline().strip():
            name, _, value = line.partition(b":")
            headers[name.lower()] = value
        if not headers:
            raise EOFError(f"{self._server.args!r} has ended")
        return dict(json.loads(self._output.read(int(headers[b"content-length"]))))

    def _send(self, **message: object) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._input.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self._input.flush()
