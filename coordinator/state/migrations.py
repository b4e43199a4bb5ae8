"""Bringing the ledger of an earlier version up to the format of schema.sql.

There is one step for each format. A released step never changes, so it must not use code that may.
"""

import hashlib
import os
import shutil
import sqlite3
from collections.abc import Callable
from pathlib import Path

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.state import format_5

_FORMAT_2 = """
CREATE TABLE baselines (
    conversation TEXT NOT NULL,
    role         TEXT NOT NULL CHECK (role IN ('before', 'reported')),
    path         BLOB NOT NULL,
    kind         TEXT NOT NULL CHECK (kind IN ('content', 'absent', 'unknown')),
    digest       TEXT CHECK ((digest IS NOT NULL) = (kind = 'content')),
    recorded     TEXT,
    saved_at     REAL NOT NULL,
    PRIMARY KEY (conversation, role, path)
) WITHOUT ROWID;

CREATE TABLE told ( key TEXT PRIMARY KEY, at REAL NOT NULL ) WITHOUT ROWID;

CREATE TABLE jobs (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation    TEXT NOT NULL,
    root            TEXT NOT NULL,
    language        TEXT NOT NULL,
    server          TEXT NOT NULL,
    elsewhere       INTEGER NOT NULL DEFAULT FALSE,
    recorded        TEXT,
    revision        INTEGER NOT NULL DEFAULT 0,
    since           REAL NOT NULL,
    revised_at      REAL,
    is_done         INTEGER NOT NULL DEFAULT FALSE,
    heard_at        INTEGER NOT NULL DEFAULT 0,
    stalled_seconds REAL NOT NULL DEFAULT 0,
    renamed         TEXT NOT NULL DEFAULT '{}',
    progress        TEXT NOT NULL DEFAULT 'null',
    told            TEXT NOT NULL DEFAULT '{}'
);
CREATE INDEX jobs_by_conversation ON jobs (conversation);

CREATE TABLE job_files (
    job     INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    path    BLOB NOT NULL,
    kind    TEXT NOT NULL CHECK (kind IN ('content', 'absent', 'unknown')),
    digest  TEXT CHECK ((digest IS NOT NULL) = (kind = 'content')),
    is_owed INTEGER NOT NULL,
    outcome TEXT,
    PRIMARY KEY (job, path)
) WITHOUT ROWID;

CREATE VIEW fleet_jobs AS
SELECT j.id AS job_id, j.conversation, j.server, j.root,
    CASE WHEN j.is_done THEN 'done'
         WHEN c.state NOT IN ('idle', 'turn') THEN 'paused'
         WHEN EXISTS (SELECT 1 FROM slots JOIN servers s ON s.id = server_id
                      WHERE slots.conversation = c.id AND s.root = j.root) THEN 'running'
         ELSE 'waiting'
    END AS state,
    (SELECT count(*) FROM job_files WHERE job = j.id) AS edited_files,
    ifnull(json_extract(j.progress, '$.checked'), 0) AS checked_files,
    ifnull(json_extract(j.progress, '$.total'), 0) AS total_files,
    round(max(0.0, (julianday('now') - 2440587.5) * 86400 - j.since), 3) AS age_seconds
FROM jobs j
JOIN conversations c ON c.id = j.conversation AND c.runner_id IS NOT NULL
ORDER BY j.id;
"""

_FORMAT_3 = """
ALTER TABLE jobs ADD purpose TEXT NOT NULL DEFAULT 'edit'
    CHECK (purpose IN ('edit', 'joint', 'dependent', 'inquiry'));
ALTER TABLE jobs ADD mirror TEXT NOT NULL DEFAULT 'no'
    CHECK (mirror IN ('no', 'possible', 'wanted', 'for_veil'));
ALTER TABLE jobs ADD written_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD is_late INTEGER NOT NULL DEFAULT FALSE;
ALTER TABLE jobs ADD steps TEXT NOT NULL DEFAULT '[]';
ALTER TABLE jobs ADD veil TEXT NOT NULL DEFAULT '{}';
ALTER TABLE jobs ADD veil_recorded TEXT;
ALTER TABLE baselines ADD is_passed INTEGER NOT NULL DEFAULT FALSE;
ALTER TABLE job_files ADD left_kind TEXT NOT NULL DEFAULT 'unknown';
ALTER TABLE job_files ADD left_digest TEXT;

CREATE TABLE writes (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    path         BLOB NOT NULL,
    job          INTEGER NOT NULL,
    revision     INTEGER NOT NULL,
    kind         TEXT NOT NULL,
    digest       TEXT,
    left_kind    TEXT NOT NULL,
    left_digest  TEXT,
    at           REAL NOT NULL,
    is_claim     INTEGER NOT NULL,
    is_judged    INTEGER NOT NULL DEFAULT FALSE,
    swept_at     INTEGER,
    stage        TEXT NOT NULL DEFAULT 'open' CHECK (stage IN ('open', 'over', 'proved'))
);
CREATE INDEX writes_by_conversation ON writes (conversation);
CREATE INDEX writes_by_job ON writes (job);
CREATE INDEX writes_by_path ON writes (path, at);
CREATE INDEX swept_writes ON writes (swept_at) WHERE swept_at IS NOT NULL;

CREATE TABLE steps (
    conversation  TEXT NOT NULL,
    id            TEXT NOT NULL,
    since         REAL NOT NULL,
    is_background INTEGER NOT NULL,
    names         TEXT NOT NULL,
    git_calls     TEXT NOT NULL,
    PRIMARY KEY (conversation, id)
) WITHOUT ROWID;

CREATE TABLE watches (
    conversation    TEXT NOT NULL,
    top             BLOB NOT NULL,
    snapshot        TEXT NOT NULL,
    seen_at         REAL NOT NULL,
    brought_in      TEXT NOT NULL,
    PRIMARY KEY (conversation, top)
) WITHOUT ROWID;

CREATE TABLE account (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    job          INTEGER NOT NULL,
    steps        TEXT NOT NULL,
    is_certain   INTEGER NOT NULL,
    root         TEXT NOT NULL,
    language     TEXT NOT NULL,
    since        REAL NOT NULL,
    diagnostic   TEXT NOT NULL,
    sighting     TEXT NOT NULL,
    seen_at      INTEGER NOT NULL,
    state        TEXT NOT NULL DEFAULT 'there' CHECK (state IN ('there', 'gone', 'may_return')),
    is_shelved   INTEGER NOT NULL DEFAULT FALSE,
    heard        TEXT NOT NULL DEFAULT '' CHECK (heard IN ('', 'news', 'end'))
);
CREATE INDEX account_by_conversation ON account (conversation);
CREATE INDEX account_by_root ON account (root) WHERE state != 'gone';

CREATE VIEW fleet_accounts AS
SELECT conversation, root,
    json_extract(diagnostic, '$.path') AS path,
    json_extract(diagnostic, '$.line') AS line,
    json_extract(diagnostic, '$.column') AS "column",
    json_extract(diagnostic, '$.message') AS message,
    json_extract(diagnostic, '$.code') AS code,
    is_certain,
    round(max(0.0, (julianday('now') - 2440587.5) * 86400 - since), 3) AS age_seconds
FROM account
WHERE state = 'there'
ORDER BY conversation, path, line, "column";
"""


def _baselines_become_rows(db: sqlite3.Connection, state: Path) -> None:
    """Format 1 kept each in a file: the source's path, a NUL, a byte for its kind, and the content.

    Its folder was a digest of the conversation, and its suffix was its role. The files are left to expire.
    Those of a pending report become a job for each folder and kind of file, since these share a server.
    """
    for statement in _FORMAT_2.split(";"):
        db.execute(statement)
    roles = {"": "before", ".reported": "reported"}
    kinds = {b"+": "content", b"-": "absent"}
    (state / "texts").mkdir(exist_ok=True)
    for [conversation] in db.execute("SELECT id FROM conversations").fetchall():
        folder = hashlib.blake2b(ascii(conversation).encode(), digest_size=12).hexdigest()
        jobs: dict[tuple[str, bytes], int | None] = {}
        for file in (state / "baselines" / folder).glob("[0-9a-f]" * 24 + "*"):
            path, _, body = file.read_bytes().partition(b"\0")
            kind = kinds.get(body[:1], "unknown")
            digest = None
            saved_at = file.stat().st_mtime
            if kind == "content":
                (state / "texts" / (digest := hashlib.sha256(body[1:]).hexdigest())).write_bytes(body[1:])
            if file.suffix != ".owed":
                row = conversation, roles.get(file.suffix), path, kind, digest, saved_at
                db.execute("INSERT OR IGNORE INTO baselines VALUES (?, ?, ?, ?, ?, NULL, ?)", row)
                continue
            if (
                key := (os.path.dirname(path).decode(errors="replace"), os.path.splitext(path)[1])
            ) not in jobs:
                jobs[key] = db.execute(
                    "INSERT INTO jobs (conversation, root, language, server, elsewhere, since)"
                    " VALUES (?, ?, '', '', TRUE, ?)",
                    (conversation, key[0], saved_at),
                ).lastrowid
            db.execute(
                "INSERT INTO job_files VALUES (?, ?, ?, ?, TRUE, NULL)", (jobs[key], path, kind, digest)
            )
    for mark in state.glob("baselines/told-*"):
        with tolerating(FileNotFoundError):
            db.execute("INSERT INTO told VALUES (?, ?)", (mark.name[5:], os.path.getmtime(mark)))


def _accounts_begin(db: sqlite3.Connection, state: Path) -> None:
    for statement in _FORMAT_3.split(";"):
        db.execute(statement)


def _complete_early_format_3(db: sqlite3.Connection) -> None:
    """The first ledgers of format 3 lack some of its columns, and allow fewer values in others."""
    tables = ("baselines", "told", "jobs", "job_files", "writes", "steps", "watches", "account")
    additions = {
        "writes": {"job": "0", "revision": "0"},
        "steps": {"names": "words", "git_calls": "'[]'"},
        "watches": {"brought_in": "'{}'"},
    }
    last_ids = db.execute("SELECT name, seq FROM sqlite_sequence").fetchall()
    for view in ("fleet_jobs", "fleet_accounts"):
        db.execute(f"DROP VIEW {view}")
    for table in tables:
        db.execute(f"CREATE TEMP TABLE early_{table} AS SELECT * FROM {table}")
        db.execute(f"DROP TABLE {table}")
    for statement in (_FORMAT_2 + _FORMAT_3).split(";"):
        db.execute(statement)
    for table in tables:
        kept = _columns(db, table) & _columns(db, f"early_{table}")
        values = {column: column for column in kept} | additions.get(table, {})
        rows = f"SELECT {', '.join(values.values())} FROM early_{table}"
        db.execute(f"INSERT INTO {table} ({', '.join(values)}) {rows}")
        db.execute(f"DROP TABLE early_{table}")
    db.execute("DELETE FROM sqlite_sequence")
    db.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", last_ids)


def _columns(db: sqlite3.Connection, table: str) -> set[str]:
    return {name for [name] in db.execute("SELECT name FROM pragma_table_info(?)", (table,))}


def _veils_name_their_reason(db: sqlite3.Connection, state: Path) -> None:
    if "veil" not in _columns(db, "jobs"):
        _complete_early_format_3(db)
    db.execute("ALTER TABLE jobs ADD veiled_by TEXT NOT NULL DEFAULT '[]'")


# By the format that each leads to.
STEPS: dict[int, Callable[[sqlite3.Connection, Path], None]] = {
    2: _baselines_become_rows,
    3: _accounts_begin,
    4: _veils_name_their_reason,
    5: format_5.migrate,
}
FORMAT_VERSION = max(STEPS)


def migrate(db: sqlite3.Connection, version: int, state: Path) -> None:
    """All steps are one transaction, so a kill leaves a ledger that the earlier version can still open."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        for number in range(version + 1, FORMAT_VERSION + 1):
            STEPS[number](db, state)
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    # Format 1's texts have been copied, and format 4's mirrors are made again where they are needed.
    for folder in ("baselines", "mirrors"):
        shutil.rmtree(state / folder, ignore_errors=True)
