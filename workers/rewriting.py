"""Working out the bytes that a server's WorkspaceEdit would leave on disk. Nothing is written here."""

import base64
import difflib
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lspfleet import sources, wire
from lspfleet.errors import Unavailable, Unsupported
from lspfleet.positions import Lines, to_path
from lspfleet.workers.documents import Documents

_LINE_END = re.compile(r"\r\n|\r|\n")
_BOM = b"\xef\xbb\xbf"


@dataclass
class _File:
    data: bytes | None
    old: str | None
    new: str | None
    encoding: str = "utf-8"
    # The file whose permissions it takes.
    renamed_from: str | None = None


class Rewrite:
    def __init__(self, edit: wire.Message, documents: Documents) -> None:
        self._documents = documents
        self._files: dict[str, _File] = {}
        plain = [{"textDocument": {"uri": uri}, "edits": e} for uri, e in (edit.get("changes") or {}).items()]
        for step in edit.get("documentChanges") or plain:
            self._apply(step)

    def _file(self, uri: str) -> _File:
        path = os.path.realpath(to_path(uri))
        if not uri.startswith("file:") or os.path.isdir(path):
            raise Unsupported(f"the change involves {to_path(uri)}, which is not a file")
        if path not in self._files and os.path.lexists(path):
            data = sources.read_bytes(path)
            text = self._documents.decode(path, data)
            encoding = sources.encoding_of(data, python=self._documents.is_python(path))
            self._files[path] = _File(
                data, text, text, encoding if data.startswith(_BOM) else encoding.removesuffix("-sig")
            )
        return self._files.setdefault(path, _File(None, None, None))

    def _apply(self, step: wire.Message) -> None:
        overwrite = (step.get("options") or {}).get("overwrite")
        match step.get("kind"):
            case "create":
                if (file := self._file(step["uri"])).new is None or overwrite:
                    file.new = ""
            case "delete":
                self._file(step["uri"]).new = None
            case "rename":
                source, target = self._file(step["oldUri"]), self._file(step["newUri"])
                if target.new is not None and not overwrite:
                    raise Unavailable(f"the change would overwrite {to_path(step['newUri'])}")
                target.new, target.encoding, source.new = source.new, source.encoding, None
                target.renamed_from = to_path(step["oldUri"])
            case _:
                file = self._file(step["textDocument"]["uri"])
                file.new = _edited(file.new or "", step["edits"])

    def result(self, root: str) -> wire.Message:
        changed = {path: file for path, file in sorted(self._files.items()) if file.old != file.new}
        diff = "".join(
            line for path, file in changed.items() for line in _diff(os.path.relpath(path, root), file)
        )
        return {
            "root": root,
            "diff": diff,
            "files": [_describe(path, file) for path, file in changed.items()],
        }


def _edited(text: str, edits: list[Any]) -> str:
    lines, done = Lines(text), 0
    pieces: list[str] = []
    line_end = found[0] if (found := _LINE_END.search(text)) else "\n"
    spans = [
        (lines.offset(e["range"]["start"]), lines.offset(e["range"]["end"]), e["newText"]) for e in edits
    ]
    for start, end, new in sorted(spans, key=lambda span: span[:2]):
        if not done <= start <= end:
            raise Unavailable("the server's edits overlap")
        pieces += text[done:start], _LINE_END.sub(line_end, new)
        done = end
    return "".join(pieces) + text[done:]


def _describe(path: str, file: _File) -> wire.Message:
    try:
        content = None if file.new is None else base64.b64encode(file.new.encode(file.encoding)).decode()
    except UnicodeError as error:
        raise Unavailable(f"{path} cannot hold the new text in its encoding: {error}") from None
    before = None if file.data is None else hashlib.sha256(file.data).hexdigest()
    return {"path": path, "sha256_before": before, "content": content, "renamed_from": file.renamed_from}


def _diff(name: str, file: _File) -> Iterator[str]:
    old, new = (
        [line.rstrip("\r\n") + "\n" for line in Lines(text or "").with_ends] for text in (file.old, file.new)
    )
    before, after = (
        "/dev/null" if text is None else f"{side}/{name}" for side, text in (("a", file.old), ("b", file.new))
    )
    return difflib.unified_diff(old, new, before, after, n=1)
