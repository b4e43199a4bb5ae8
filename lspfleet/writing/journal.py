"""The record of a change that is being written, from which another process can finish or undo it.

It is a file in the state folder: a line with the cursor, a line with the root, and the steps, each line JSON.
The steps before the cursor are done, the one at it may be half done, and the rest have not begun.
"""

import base64
import contextlib
import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator
from typing import Any

from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.errors import Unavailable
from lspfleet.writing.steps import Folder, Move, Step, Write

# The cursor is overwritten in place, so that moving it needs no room on a full disk.
_CURSOR = b"%12d\n"
_LOCK_SECONDS = 10
_KINDS: dict[str, Any] = {"Write": Write, "Move": Move, "Folder": Folder}


class Journal:
    """There is at most one for a root. Only the holder of its lock may use it."""

    def __init__(self, home: Home, root: str) -> None:
        name = hashlib.sha256(os.fsencode(root)).hexdigest()[:32]
        self.root = root
        self.title = ""
        self.steps: list[Step] = []
        # The files that a step sets aside, and that are deleted once all steps are done.
        self.discarded: list[str] = []
        self.cursor = 0
        self._home = home
        self._path, self._lock = os.path.join(home.journals, name), os.path.join(home.write_locks, name)
        self._draft = self._lock + ".part"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The kernel frees the lock when its holder dies, which tells a dead writer from a slow one."""
        self._home.prepare()
        for folder in (self._home.journals, self._home.write_locks):
            os.makedirs(folder, exist_ok=True)
        deadline = time.monotonic() + _LOCK_SECONDS
        while time.monotonic() < deadline:
            with open(self._lock, "ab") as lock:
                if self._take(lock.fileno()):
                    try:
                        yield
                    finally:
                        os.unlink(self._lock)
                    return
            time.sleep(0.01)
        raise Unavailable(f"another process is writing a change in {self.root}. Try again")

    def _take(self, descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its last holder may have removed it since we opened it.
            return os.path.samestat(os.fstat(descriptor), os.stat(self._lock))
        except (BlockingIOError, FileNotFoundError):
            tolerated()
            return False

    def begin(self, title: str, steps: list[Step], discarded: list[str]) -> None:
        self.title, self.steps, self.discarded, self.cursor = title, steps, discarded, 0
        body = {
            "title": title,
            "steps": [[type(each).__name__, *each] for each in steps],
            "discarded": discarded,
        }
        text = f"{json.dumps(self.root)}\n{json.dumps(body, default=_from_bytes)}\n"
        try:
            with open(self._draft, "wb") as draft:
                draft.write(_CURSOR % 0 + text.encode())
            os.rename(self._draft, self._path)
        finally:
            with tolerating(FileNotFoundError):
                os.unlink(self._draft)

    def load(self) -> bool:
        """Returns whether there is one."""
        if not os.path.exists(self._path):
            return False
        with open(self._path, "rb") as file:
            cursor, _, body = (json.loads(line, object_hook=_to_bytes) for line in file)
        self.cursor, self.title, self.discarded = cursor, body["title"], body["discarded"]
        self.steps = [_KINDS[kind](*fields) for kind, *fields in body["steps"]]
        return True

    def move_to(self, cursor: int) -> None:
        with open(self._path, "r+b", buffering=0) as file:
            file.write(_CURSOR % cursor)
        self.cursor = cursor

    def end(self) -> None:
        os.unlink(self._path)


def open_roots(home: Home) -> Iterator[str]:
    """The roots in which a change is being written, or was when its writer died."""
    for name in os.listdir(home.journals):
        with tolerating(FileNotFoundError), open(os.path.join(home.journals, name), "rb") as file:
            file.readline()
            yield json.loads(file.readline())


def _from_bytes(data: bytes) -> dict[str, str]:
    return {"base64": base64.b64encode(data).decode()}


def _to_bytes(table: dict[str, Any]) -> object:
    return base64.b64decode(table["base64"]) if "base64" in table else table
