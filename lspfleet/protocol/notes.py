"""Requests that no coordinator answered, kept until one reads them.

Letting go of a conversation must not start a coordinator. But the ledger outlives the coordinator, and
without a note it would go on naming the runner as the owner. A hook also leaves one for a missed call.
"""

import os
import time
import zlib
from collections.abc import Iterator

from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import BadRequest
from lspfleet.protocol import wire


def leave(home: Home, request: wire.Message, name: str = "") -> str:
    home.prepare()
    os.makedirs(home.notes, exist_ok=True)
    path = os.path.join(home.notes, name or f"{time.time_ns():020}-{os.getpid()}")
    draft = f"{path}.{os.getpid()}.part"
    with open(draft, "wb") as note:
        note.write(wire.encode(request))
    os.rename(draft, path)
    return path


def leave_once(home: Home, request: wire.Message, conversation: str, subject: str) -> bool:
    """Returns False if a note on that subject is waiting already."""
    name = _prefix(conversation) + _checksum(subject)
    if os.path.exists(os.path.join(home.notes, name)):
        return False
    return bool(leave(home, {"runner": {"name": "hook"}, **request}, name))


def has_any_about(home: Home, conversation: str) -> bool:
    return os.path.isdir(home.notes) and any(
        e.startswith(_prefix(conversation)) for e in os.listdir(home.notes)
    )


def _prefix(conversation: str) -> str:
    """It sorts before any time, so that these are read before a note that ends the run."""
    return f"-{_checksum(conversation)}-"


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def withdraw(path: str) -> None:
    with tolerating(FileNotFoundError):
        os.unlink(path)


def collect(home: Home) -> Iterator[wire.Message]:
    """All notes, oldest first. Each stays until the next is asked for, so that a crash loses none."""
    for name in sorted(os.listdir(home.notes)) if os.path.isdir(home.notes) else ():
        if not name.endswith(".part"):
            path = os.path.join(home.notes, name)
            with tolerating(FileNotFoundError, BadRequest), open(path, "rb") as note:
                yield wire.decode(note.read())
            withdraw(path)
