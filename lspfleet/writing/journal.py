"""The record of a change that is being written, from which another process can finish or undo it.

It is a file in the state folder: a line with the cursor, a line with the root, and the steps, each line JSON.
The steps before the cursor are done, the one at it may be half done, and the rest have not begun.
All of it is synced before the first step. The cursor is not, so it means nothing after a reboot.
"""

import base64
import contextlib
import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from lspfleet.base import system
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.errors import Unavailable
from lspfleet.files import durability
from lspfleet.files.checkouts import is_within
from lspfleet.writing.steps import MakeFolder, Move, Step, Write

# The cursor is overwritten in place, so that moving it needs no room on a full disk.
_CURSOR = b"%12d\n"
_LOCK_SECONDS = 10
# By the name under which a journal stores it.
_KINDS: dict[str, Any] = {"Write": Write, "Move": Move, "Folder": MakeFolder}


class DamagedJournal(Exception):
    """The journal cannot be read."""


class Journal:
    """There is at most one for a root. Only the holder of its lock may use it."""

    def __init__(self, home: Home, root: str) -> None:
        name = _name_for(root)
        self.root = root
        self.title = ""
        self.steps: list[Step] = []
        # The files that a step sets aside, and that are deleted once all steps are done.
        self.discarded: list[str] = []
        self.cursor = 0
        # False if the machine was restarted since it was written. Any step may then be half done.
        self.is_cursor_sure = True
        self._boot = system.boot_identity()
        self._home = home
        self._path = os.path.join(home.journals, name)
        self._lock = os.path.join(home.write_locks, name)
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
                        with tolerating(FileNotFoundError):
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
        self.title = title
        self.steps = steps
        self.discarded = discarded
        self.cursor = 0
        self._store()

    def _store(self) -> None:
        body = {
            "title": self.title,
            "steps": [[_kind_of(each), *each] for each in self.steps],
            "discarded": self.discarded,
            "boot": self._boot,
        }
        text = f"{json.dumps(self.root)}\n{json.dumps(body, default=_from_bytes)}\n"
        for folder in (self._home.journals, self._home.write_locks):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        try:
            with open(self._draft, "wb") as draft:
                draft.write(_CURSOR % self.cursor + text.encode())
            durability.sync([self._draft])
            os.rename(self._draft, self._path)
            durability.sync([self._home.journals, self._home.state])
        finally:
            with tolerating(FileNotFoundError):
                os.unlink(self._draft)

    def exists(self) -> bool:
        return os.path.lexists(self._path)

    def load(self) -> bool:
        """Returns whether there is one. Raises Damaged."""
        if not self.exists():
            return False
        try:
            with open(self._path, "rb") as file:
                cursor, _, body = (json.loads(line, object_hook=_to_bytes) for line in file)
            self.cursor = cursor
            self.title = body["title"]
            self.discarded = body["discarded"]
            self.steps = [_KINDS[kind](*fields) for kind, *fields in body["steps"]]
            if cursor not in range(len(self.steps) + 1):
                raise DamagedJournal
        except (ValueError, KeyError, TypeError, IsADirectoryError):
            raise DamagedJournal from None
        self.is_cursor_sure = body.get("boot", self._boot) == self._boot
        return True

    def move_to(self, cursor: int) -> None:
        """If a cleaner has removed the journal, it is stored again. The change goes on even if that fails."""
        self.cursor = cursor
        try:
            with open(self._path, "r+b", buffering=0) as file:
                file.write(_CURSOR % cursor)
        except FileNotFoundError:
            with tolerating(OSError):
                self._store()

    def sync_files(self) -> None:
        """This comes before the end, since the journal has the only other copy of their texts."""
        paths = [path for step in self.steps for path in step if isinstance(path, str)]
        durability.sync([*paths, *map(os.path.dirname, paths)])

    def end(self) -> None:
        with tolerating(FileNotFoundError):
            os.unlink(self._path)
        durability.sync([self._home.journals])

    def set_aside(self) -> str:
        """Returns where it is kept now."""
        os.makedirs(self._home.damaged_journals, exist_ok=True)
        kept = os.path.join(self._home.damaged_journals, f"{os.path.basename(self._path)}-{time.time_ns()}")
        os.rename(self._path, kept)
        return kept


def _name_for(root: str) -> str:
    return hashlib.sha256(os.fsencode(root)).hexdigest()[:32]


def open_roots(home: Home, paths: list[str]) -> Iterator[str]:
    """The roots near these real paths in which a change is being written, or was when its writer died."""
    for name in os.listdir(home.journals):
        if root := _root_of(home, name):
            if any(is_within(path, root) or is_within(root, path) for path in paths):
                yield root
        else:  # only its name is left to go by
            above = {str(folder) for path in paths for folder in (path, *PurePath(path).parents)}
            yield from (folder for folder in above if _name_for(folder) == name)


def unclaimed(home: Home) -> list[str]:
    """The journals that are too damaged to name their root."""
    names = os.listdir(home.journals) if os.path.isdir(home.journals) else []
    return [os.path.join(home.journals, name) for name in names if not _root_of(home, name)]


def _root_of(home: Home, name: str) -> str | None:
    with tolerating(OSError, ValueError), open(os.path.join(home.journals, name), "rb") as file:
        file.readline()
        root = json.loads(file.readline())
        return root if isinstance(root, str) and _name_for(root) == name else None
    return None


def _from_bytes(data: bytes) -> dict[str, str]:
    return {"base64": base64.b64encode(data).decode()}


def _to_bytes(table: dict[str, Any]) -> object:
    return base64.b64decode(table["base64"]) if "base64" in table else table


def _kind_of(step: Step) -> str:
    return next(name for name, kind in _KINDS.items() if isinstance(step, kind))
