"""The step that brings a ledger from format 4 to 5. Like every released step, it never changes."""

import hashlib
import json
import os
import sqlite3
from pathlib import Path
from typing import Any

from lspfleet.base.tolerance import tolerating

_REBUILT = ("baselines", "job_files", "jobs", "steps", "watches", "account", "told", "writes")
_TABLES = """
CREATE TABLE baselines (
    conversation TEXT NOT NULL,
    role         TEXT NOT NULL CHECK (role IN ('before', 'reported')),
    path         BLOB NOT NULL,
    kind         TEXT NOT NULL CHECK (kind IN ('content', 'absent', 'unknown')),
    digest       TEXT CHECK ((digest IS NOT NULL) = (kind = 'content')),
    saved_at     REAL NOT NULL,
    passed_at    REAL,
    PRIMARY KEY (conversation, role, path)
) WITHOUT ROWID;
CREATE TABLE jobs (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation    TEXT NOT NULL,
    root            TEXT NOT NULL,
    language        TEXT NOT NULL,
    server          TEXT NOT NULL,
    elsewhere       INTEGER NOT NULL DEFAULT FALSE,
    revision        INTEGER NOT NULL DEFAULT 0,
    since           REAL NOT NULL,
    revised_at      REAL,
    is_done         INTEGER NOT NULL DEFAULT FALSE,
    heard_at        INTEGER NOT NULL DEFAULT 0,
    follow_before   INTEGER NOT NULL DEFAULT 0,
    stalled_seconds REAL NOT NULL DEFAULT 0,
    renamed         TEXT NOT NULL DEFAULT '{}',
    progress        TEXT NOT NULL DEFAULT 'null',
    purpose         TEXT NOT NULL DEFAULT 'edit' CHECK (purpose IN ('edit', 'joint', 'dependent', 'inquiry')),
    written_at      INTEGER NOT NULL DEFAULT 0,
    is_late         INTEGER NOT NULL DEFAULT FALSE,
    steps           TEXT NOT NULL DEFAULT '[]',
    findings        TEXT,
    states          TEXT NOT NULL
);
CREATE INDEX jobs_by_conversation ON jobs (conversation);
CREATE TABLE job_files (
    job     INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    path    BLOB NOT NULL,
    kind    TEXT NOT NULL CHECK (kind IN ('content', 'absent', 'unknown', 'link', 'packages')),
    digest  TEXT CHECK ((digest IS NULL) = (kind IN ('absent', 'unknown'))),
    is_owed INTEGER NOT NULL,
    outcome TEXT,
    left_kind   TEXT NOT NULL DEFAULT 'unknown',
    left_digest TEXT,
    PRIMARY KEY (job, path)
) WITHOUT ROWID;
CREATE TABLE findings (
    conversation TEXT NOT NULL,
    root         TEXT NOT NULL,
    language     TEXT NOT NULL,
    name         TEXT NOT NULL,
    at           REAL NOT NULL,
    PRIMARY KEY (conversation, root, language)
) WITHOUT ROWID;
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
    stage        TEXT NOT NULL DEFAULT 'open' CHECK (stage IN ('open', 'over', 'proved')),
    step         TEXT NOT NULL DEFAULT 'command' CHECK (step IN ('edit', 'command', 'unsure')),
    verdict      TEXT NOT NULL DEFAULT 'none' CHECK (verdict IN ('none', 'failed', 'passed'))
);
CREATE INDEX writes_by_conversation ON writes (conversation);
CREATE INDEX writes_by_job ON writes (job);
CREATE INDEX writes_by_path ON writes (path, at);
CREATE INDEX writes_by_time ON writes (at);
CREATE INDEX swept_writes ON writes (swept_at) WHERE swept_at IS NOT NULL;
CREATE TABLE steps (
    conversation TEXT NOT NULL,
    id           TEXT NOT NULL,
    since        REAL NOT NULL,
    phase        TEXT NOT NULL CHECK (phase IN ('running', 'background', 'missed')),
    until        REAL,
    names        TEXT NOT NULL,
    only_reads   TEXT NOT NULL,
    folder       TEXT NOT NULL,
    paths        TEXT NOT NULL,
    PRIMARY KEY (conversation, id, phase)
) WITHOUT ROWID;
CREATE TABLE watches (
    conversation     TEXT NOT NULL,
    top              BLOB NOT NULL,
    state            TEXT NOT NULL,
    seen_at          REAL NOT NULL,
    reported_state   TEXT NOT NULL,
    reported_seen_at REAL NOT NULL,
    reported_at      REAL NOT NULL,
    parents          TEXT NOT NULL,
    own_commits      TEXT NOT NULL,
    PRIMARY KEY (conversation, top)
) WITHOUT ROWID;
CREATE TABLE unchecked (
    conversation TEXT NOT NULL,
    path         BLOB NOT NULL,
    outcome      TEXT NOT NULL,
    at           REAL NOT NULL,
    PRIMARY KEY (conversation, path)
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
    path         BLOB NOT NULL,
    kind         TEXT NOT NULL,
    diagnostic   TEXT NOT NULL,
    saved_answer TEXT NOT NULL,
    seen_at      INTEGER NOT NULL,
    state        TEXT NOT NULL DEFAULT 'there' CHECK (state IN ('there', 'gone', 'may_return')),
    is_shelved   INTEGER NOT NULL DEFAULT FALSE,
    check_id     TEXT NOT NULL DEFAULT ''
);
CREATE INDEX account_by_conversation ON account (conversation, state, kind);
CREATE INDEX account_by_root ON account (root, path);
CREATE TABLE told (
    kind  TEXT NOT NULL CHECK (kind IN ('fact', 'finding', 'error', 'stop')),
    key   TEXT,
    at    REAL NOT NULL,
    job   INTEGER REFERENCES jobs ON DELETE CASCADE,
    path  BLOB,
    error INTEGER REFERENCES account ON DELETE CASCADE
);
CREATE UNIQUE INDEX told_facts ON told (key) WHERE kind = 'fact';
CREATE INDEX told_findings ON told (job, path);
CREATE UNIQUE INDEX told_errors ON told (error, kind);
CREATE TABLE stops (
    conversation TEXT PRIMARY KEY,
    blocks       INTEGER NOT NULL,
    is_blocked   INTEGER NOT NULL,
    last_write   INTEGER NOT NULL,
    at           REAL NOT NULL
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
_ROWS = """
INSERT INTO baselines SELECT conversation, role, path, kind, digest, saved_at, iif(is_passed, saved_at, NULL)
    FROM old_baselines;
INSERT INTO jobs (id, conversation, root, language, server, elsewhere, revision, since, revised_at, is_done,
        heard_at, stalled_seconds, renamed, progress, purpose, written_at, is_late, steps, states)
    SELECT id, conversation, root, language, server, elsewhere, revision, since, revised_at, is_done,
        heard_at, stalled_seconds, renamed, progress, purpose, written_at, is_late, steps,
        '[[{}, [], null, true, [], 0]'
        || iif(veil = '{}', '', ', [' || veil || ', ' || veiled_by || ', null, true, [], 0]') || ']'
    FROM old_jobs;
INSERT INTO job_files SELECT * FROM old_job_files;
INSERT INTO steps SELECT conversation, id, since, iif(is_background, 'background', 'running'), NULL, names,
    'false', '""', 'null' FROM old_steps;
INSERT INTO writes SELECT id, conversation, path, iif(conversation = '', -2, job), revision, kind, digest,
    left_kind, left_digest, at, is_claim, is_judged, swept_at, stage, iif(is_claim, 'command', 'unsure'),
    iif(stage = 'proved' OR conversation = '', 'passed', 'none') FROM old_writes;
INSERT INTO told (kind, key, at) SELECT 'fact', key, at FROM old_told
"""


def migrate(db: sqlite3.Connection, state: Path) -> None:
    """A sweep that was recorded before an edit is left behind, since a copy can give its answers again."""
    last_ids = db.execute("SELECT name, seq FROM sqlite_sequence").fetchall()
    for view in ("fleet_jobs", "fleet_accounts"):
        db.execute(f"DROP VIEW {view}")
    for table in _REBUILT:
        db.execute(f"CREATE TEMP TABLE old_{table} AS SELECT * FROM {table}")
        db.execute(f"DROP TABLE {table}")
    for statement in (_TABLES + _ROWS).split(";"):
        db.execute(statement)
    _accounts(db)
    _findings_told(db)
    for conversation, top, snapshot, seen_at, brought_in in db.execute(
        "SELECT * FROM old_watches"
    ).fetchall():
        name = _state_of(state / "texts", snapshot)
        row = conversation, top, name, seen_at, name, seen_at, seen_at
        db.execute("INSERT INTO watches VALUES (?, ?, ?, ?, ?, ?, ?, '[]', '{}')", row)
        _arrivals(db, conversation, seen_at, json.loads(brought_in))
    for table in _REBUILT:
        db.execute(f"DROP TABLE old_{table}")
    db.execute("DELETE FROM sqlite_sequence")
    db.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", last_ids)


def _arrivals(db: sqlite3.Connection, conversation: str, at: float, brought_in: dict[str, Any]) -> None:
    db.executemany(
        "INSERT INTO writes (conversation, path, job, revision, kind, digest, left_kind, left_digest, at,"
        " is_claim) VALUES (?, ?, -2, 0, ?, ?, ?, ?, ?, FALSE)",
        [(conversation, os.fsencode(path), *old, *new, at) for path, (old, new) in brought_in.items()],
    )


def _accounts(db: sqlite3.Connection) -> None:
    for *first, diagnostic, saved_answer, seen_at, state, is_shelved, heard in db.execute(
        "SELECT * FROM old_account"
    ).fetchall():
        error = json.loads(diagnostic)
        place = os.fsencode(error["path"]), error.get("kind", "")
        row = *first, *place, diagnostic, saved_answer, seen_at, state, is_shelved, ""
        db.execute(f"INSERT INTO account VALUES ({', '.join('?' * len(row))})", row)
        for kind in {"news": ["error"], "end": ["error", "stop"]}.get(heard, []):
            db.execute("INSERT INTO told (kind, at, error) VALUES (?, ?, ?)", (kind, seen_at / 1e9, first[0]))


def _findings_told(db: sqlite3.Connection) -> None:
    for job, since, told in db.execute("SELECT id, since, told FROM old_jobs").fetchall():
        rows = [
            (key, since, job, os.fsencode(path)) for path, keys in json.loads(told).items() for key in keys
        ]
        db.executemany("INSERT INTO told (kind, key, at, job, path) VALUES ('finding', ?, ?, ?, ?)", rows)


def _state_of(folder: Path, snapshot: str) -> str:
    """A snapshot listed only the files that a server may read, so all of the tree counts as unlisted."""
    with tolerating(OSError, ValueError):
        stamps, contents, (_, reflog, stashes) = json.loads((folder / snapshot).read_bytes())
        files = {
            path: [stamps[path], digest or "unknown", blob, bool(digest and not blob), False]
            for path, (digest, blob) in contents.items()
        }
        stored: dict[str, Any] = {"earlier": "", "files": files, "packages": {}, "checkouts": []}
        marks = [[], [each.partition(" ")[0] for each in reflog[:1]], stashes]
        text = json.dumps(stored | {"unlisted": [""], "marks": marks}).encode()
        (folder / (name := hashlib.sha256(text).hexdigest())).write_bytes(text)
        return name
    return ""
