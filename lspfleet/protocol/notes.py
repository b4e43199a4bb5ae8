"""Teardown requests that no coordinator answered, kept until one reads them.

Letting go of a conversation must not start a coordinator. But the ledger outlives the coordinator, and
without a note it would go on naming the runner as the owner.
"""

import os
import time
from collections.abc import Iterator

from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import BadRequest
from lspfleet.protocol import wire


def leave(home: Home, request: wire.Message) -> str:
    home.prepare()
    os.makedirs(home.notes, exist_ok=True)
    path = os.path.join(home.notes, f"{time.time_ns():020}-{os.getpid()}")
    with open(path + ".part", "wb") as note:
        note.write(wire.encode(request))
    os.rename(path + ".part", path)
    return path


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
