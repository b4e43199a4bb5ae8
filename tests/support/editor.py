"""A small LSP client for `lspfleet stdio`."""

import itertools
import os
import subprocess
import threading

from lspfleet.base import framing
from support.sandbox import LSPFLEET, until


class Editor:
    """It answers the server's requests from `answers`, and keeps all that it has heard in `heard`."""

    def __init__(self, box, *arguments, answers=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = box.spawn(LSPFLEET, "stdio", *arguments, **pipes, bufsize=0, cwd=box.folder)
        self.heard = []
        self._answers = answers or {}
        self._new_id = (f"editor-{number}" for number in itertools.count()).__next__
        self._writing = threading.Lock()
        threading.Thread(
            target=self._listen, args=[os.dup(self.process.stdout.fileno())], daemon=True
        ).start()

    def _listen(self, descriptor):
        deframer = framing.Deframer()
        with open(descriptor, "rb", buffering=0) as output:
            while data := output.read(2**16):
                for message in deframer.feed(data):
                    self.heard.append(message)
                    if "method" in message and "id" in message:
                        self.send(id=message["id"], result=self._answers.get(message["method"]))

    def send(self, **message):
        with self._writing:
            self.process.stdin.write(framing.frame({"jsonrpc": "2.0", **message}))

    def ask(self, method, **params):
        self.send(id=(number := self._new_id()), method=method, params=params)
        return number

    def response(self, number):
        return until(lambda: [m for m in self.heard if m.get("id") == number and "method" not in m], 120)[0]

    def request(self, method, **params):
        return self.response(self.ask(method, **params))

    def initialize(self, root, **params):
        response = self.request("initialize", **{"rootUri": root.as_uri(), "capabilities": {}} | params)
        if "result" in response:
            self.send(method="initialized", params={})
        return response

    def open(self, path, text):
        item = {"uri": path.as_uri(), "languageId": "mock", "version": 1, "text": text}
        self.send(method="textDocument/didOpen", params={"textDocument": item})

    def change(self, path, version, *changes):
        params = {"textDocument": {"uri": path.as_uri(), "version": version}, "contentChanges": changes}
        self.send(method="textDocument/didChange", params=params)

    def pull(self, path):
        return self.ask("textDocument/diagnostic", textDocument={"uri": path.as_uri()})

    def of_kind(self, method):
        return [message["params"] for message in self.heard if message.get("method") == method]
