"""How a contestant is driven: an edit comes in on one line, and its time and errors go out on another."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

# The 1-based line of each error, or None if the contestant says that it has no answer.
Errors = list[int] | None


class Request(NamedTuple):
    root: str
    file: str
    text: str

    @property
    def path(self) -> Path:
        return Path(self.root, self.file)

    def write(self) -> None:
        self.path.write_text(self.text)


def error_lines(diagnostics: Iterable[Any]) -> list[int]:
    """Of diagnostics in LSP's form."""
    return [each["range"]["start"]["line"] + 1 for each in diagnostics if each.get("severity", 1) == 1]


def serve(edit: Callable[[Request], Errors]) -> None:
    """`edit` writes the file and gets its diagnostics. All of that is timed."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints must not pass for a reply
    os.chdir(Path.home())
    print(json.dumps("ready"), file=replies)
    for line in sys.stdin:
        request = Request(*json.loads(line))
        began = time.perf_counter()
        errors = edit(request)
        print(json.dumps([time.perf_counter() - began, errors]), file=replies)
