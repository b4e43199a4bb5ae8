"""Bringing the ledger of an earlier version up to the format of schema.sql.

There is one step for each format. A released step never changes, so it must not use code that may.
"""

import hashlib
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path

from lspfleet.base.tolerance import tolerating


def _baselines_become_rows(db: sqlite3.Connection, state: Path) -> None:
    """Format 1 kept each in a file: the source's path, a NUL, a byte for its kind, and the content.

    Its folder was a digest of the conversation, and its suffix was its role. The files are left to expire.
    """
    db.execute(
        """CREATE TABLE baselines (
            conversation TEXT NOT NULL,
            role         TEXT NOT NULL CHECK (role IN ('before', 'owed', 'reported')),
            path         BLOB NOT NULL,
            kind         TEXT NOT NULL CHECK (kind IN ('content', 'absent', 'unknown')),
            digest       TEXT CHECK ((digest IS NOT NULL) = (kind = 'content')),
            saved_at     REAL NOT NULL,
            PRIMARY KEY (conversation, role, path)
        ) WITHOUT ROWID"""
    )
    db.execute("CREATE TABLE told ( key TEXT PRIMARY KEY, at REAL NOT NULL ) WITHOUT ROWID")
    roles, kinds = {"": "before", ".owed": "owed", ".reported": "reported"}, {b"+": "content", b"-": "absent"}
    (state / "texts").mkdir(exist_ok=True)
    for [conversation] in db.execute("SELECT id FROM conversations").fetchall():
        folder = hashlib.blake2b(ascii(conversation).encode(), digest_size=12).hexdigest()
        for file in (state / "baselines" / folder).glob("[0-9a-f]" * 24 + "*"):
            path, _, body = file.read_bytes().partition(b"\0")
            kind, digest = kinds.get(body[:1], "unknown"), None
            if kind == "content":
                (state / "texts" / (digest := hashlib.sha256(body[1:]).hexdigest())).write_bytes(body[1:])
            row = conversation, roles.get(file.suffix), path, kind, digest, file.stat().st_mtime
            db.execute("INSERT OR IGNORE INTO baselines VALUES (?, ?, ?, ?, ?, ?)", row)
    for mark in state.glob("baselines/told-*"):
        with tolerating(FileNotFoundError):
            db.execute("INSERT INTO told VALUES (?, ?)", (mark.name[5:], os.path.getmtime(mark)))


# By the format that each leads to.
STEPS: dict[int, Callable[[sqlite3.Connection, Path], None]] = {2: _baselines_become_rows}
FORMAT_VERSION = max(STEPS)


def migrate(db: sqlite3.Connection, version: int, state: Path) -> None:
    """All steps are one transaction, so a kill leaves a ledger that the earlier version can still open."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        for number in range(version + 1, FORMAT_VERSION + 1):
            STEPS[number](db, state)
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
