"""Reading the ledger. It starts nothing, writes nothing and refreshes no clock."""

import contextlib
import errno
import json
import os
import socket
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lspfleet import sandbox
from lspfleet.base import system
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import CoordinatorError

Row = dict[str, Any]


@contextlib.contextmanager
def _reading(home: Home) -> Iterator[sqlite3.Connection]:
    """One consistent view."""
    with contextlib.closing(sqlite3.connect(f"{Path(home.ledger).as_uri()}?mode=ro", uri=True)) as db:
        db.row_factory = sqlite3.Row
        db.execute("BEGIN")
        yield db


def _rows(db: sqlite3.Connection, sql: str, *parameters: object) -> list[Row]:
    return [dict(row) for row in db.execute(sql, parameters)]


def status() -> Row:
    """The fleet as it is now. What a dead coordinator left in the ledger is not shown."""
    home = Home()
    fleet = _recorded(home) or _unrecorded(home)
    return fleet | {"sandbox": str(sandbox.denial()) if sandbox.denies_socket(home) else None}


def _recorded(home: Home) -> Row | None:
    """None unless the ledger can be read, and names a live coordinator."""
    with tolerating(sqlite3.Error, ValueError, TypeError), _reading(home) as db:
        for fleet in _rows(db, "SELECT * FROM fleet WHERE coordinator_pid IS NOT NULL"):
            is_seen = system.process_identity(fleet["coordinator_pid"]) == fleet["coordinator_identity"]
            if is_seen or sandbox.hides_coordinator(home):
                views = {name: _rows(db, f"SELECT * FROM fleet_{name}") for name in _VIEWS}
                running = {
                    "running": True,
                    "coordinator_pid": fleet["coordinator_pid"],
                    "version": fleet["version"],
                }
                limits: Row = json.loads(fleet["limits"])
                return running | limits | views | {"ledger_problem": None}
    return None


def _unrecorded(home: Home) -> Row:
    from lspfleet.config.settings import ConfigFile

    # A sandbox may keep us from the ledger too.
    fleet: Row = {"running": sandbox.hides_coordinator(home), "coordinator_pid": None, "version": None}
    fleet |= ConfigFile(home).config.limits() | {name: [] for name in _VIEWS} | {"ledger_problem": None}
    if fleet["running"] or not _is_listening(home):
        return fleet
    # A coordinator listens only while the ledger names it. But one may have just come, or just gone.
    if (recorded := _recorded(home)) or not _is_listening(home):
        return recorded or fleet

    from lspfleet.base import census

    problem = (
        f"the ledger {home.ledger} is damaged or gone, so this shows only the fleet's processes."
        " If that lasts, run `lspfleet restart`"
    )
    return fleet | census.take(home) | {"running": True, "ledger_problem": problem}


def _is_listening(home: Home) -> bool:
    with tolerating(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(home.socket) in (0, errno.EAGAIN)  # a frozen one's queue fills up
    return False


_VIEWS = ("servers", "conversations", "leases", "queue", "jobs")


def events(limit: int) -> list[Row]:
    """The latest events, oldest first."""
    home = Home()
    if not os.path.exists(home.ledger):
        return []
    try:
        with _reading(home) as db:
            return _rows(db, "SELECT * FROM fleet_events ORDER BY event_id DESC LIMIT ?", limit)[::-1]
    except sqlite3.Error as error:
        raise CoordinatorError(f"the ledger {home.ledger} cannot be read: {error}") from error


def account_roots() -> dict[str, set[str]]:
    """For each known conversation, the roots in which it has errors on account, or is still owed a report."""
    roots: dict[str, set[str]] = {}
    with tolerating(sqlite3.Error), _reading(Home()) as db:
        roots = {row["id"]: set() for row in _rows(db, "SELECT id FROM conversations")}
        query = (
            "SELECT conversation, root FROM account WHERE state != 'gone'"
            " UNION SELECT conversation, root FROM jobs"
        )
        for row in _rows(db, query):
            roots.setdefault(row["conversation"], set()).add(row["root"])
    return roots
