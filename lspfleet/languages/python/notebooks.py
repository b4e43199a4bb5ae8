"""Asking about a Jupyter notebook, cell by cell. Each finding is placed at its line in the JSON."""

import json
import re

from lspfleet.base.positions import Lines, to_uri
from lspfleet.errors import Unavailable
from lspfleet.files import sources
from lspfleet.findings.answer import Answer
from lspfleet.protocol.results import Diagnostic
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.freshness.strategies import RawDiagnostics

EXTENSION = ".ipynb"
_CODE = 2
_SOURCE = re.compile(r'"source"\s*:\s*\[?\s*')
_STRING = re.compile(r'\s*,?\s*"((?:[^"\\]|\\.)*+)"')


async def diagnose(checker: Checker, path: str) -> Answer:
    """Only one call may have a notebook open at a time."""
    text = sources.decode(sources.read_bytes(path))
    notify = checker.session.rpc.notify
    cells = _python_cells(text)
    uri = to_uri(path)
    uris = {number: f"notebook-cell:{uri.removeprefix('file:')}#{number}" for number in cells}
    listed = [{"kind": _CODE, "document": each} for each in uris.values()]
    notebook = {"uri": uri, "notebookType": "jupyter-notebook", "version": 1, "cells": listed}
    documents = [{"uri": uris[n], "languageId": "python", "version": 1, "text": cells[n]} for n in cells]
    notify("notebookDocument/didOpen", {"notebookDocument": notebook, "cellTextDocuments": documents})
    try:
        items = {number: await checker.session.pull(each) for number, each in uris.items()}
    finally:
        closed = [{"uri": each} for each in uris.values()]
        notify("notebookDocument/didClose", {"notebookDocument": {"uri": uri}, "cellTextDocuments": closed})

    found = list[Diagnostic]()
    lines = Lines(text)
    starts = [each.end() for each in _SOURCE.finditer(text)]
    for number in filter(items.get, cells):
        offsets = _line_offsets(text, starts[min(number, len(starts)) - 1])
        for each in checker.convert(RawDiagnostics(items[number]), path, cells[number]):
            line, column = lines.place(offsets[min(each["line"], len(offsets)) - 1] + each["column"] - 1)
            message = f"cell {number}: {each['message']}"
            found.append(
                {
                    **each,
                    "line": line,
                    "column": column,
                    "end_line": line,
                    "end_column": column,
                    "message": message,
                }
            )
    return Answer(found, text if found else "")


def _python_cells(text: str) -> dict[int, str]:
    """By their number among all cells."""
    try:
        notebook = json.loads(text)
        metadata = notebook.get("metadata", {})
        language = metadata.get("language_info", {}).get("name") or metadata.get("kernelspec", {}).get(
            "language"
        )
        return {
            number: "".join(cell["source"])
            for number, cell in enumerate(notebook["cells"], 1)
            if cell["cell_type"] == "code" and language in ("python", None)
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise Unavailable(f"it is not a valid notebook: {error!r}") from None


def _line_offsets(text: str, start: int) -> list[int]:
    """Jupyter saves a cell as a list of its lines."""
    offsets = [start]
    while line := _STRING.match(text, start):
        offsets.append(line.start(1))
        start = line.end()
    return offsets[1:] or offsets
