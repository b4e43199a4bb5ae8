-- The ledger of one fleet. Only the coordinator writes it, and only while it holds the fleet's lock.
-- This is the newest format. A change to it needs a step in coordinator/state/migrations.py too.
-- The fleet_* views are public and stable. The tables are private.
-- Times are seconds since 1970. No environment value is ever stored here.

PRAGMA user_version = 5;

CREATE TABLE fleet (
    id                   INTEGER PRIMARY KEY CHECK (id = 1),
    -- Handles carry this, so that an epoch from a ledger since rebuilt means nothing.
    ledger_id            TEXT NOT NULL,
    -- The highest epoch of any forgotten conversation. New conversations start above it.
    epoch_floor          INTEGER NOT NULL DEFAULT 0,
    coordinator_pid      INTEGER,
    coordinator_identity TEXT,
    version              TEXT,
    -- The limits in force and the config's problems, as JSON, for status.
    limits               TEXT
);
INSERT INTO fleet (id, ledger_id) VALUES (1, lower(hex(randomblob(8))));

CREATE TABLE runners (
    id       TEXT PRIMARY KEY,
    name     TEXT NOT NULL,
    pid      INTEGER,
    identity TEXT,
    -- The runner is the process itself, so its turns are sure to end and never lapse.
    attended INTEGER NOT NULL,
    CHECK ((pid IS NULL) = (identity IS NULL))
) WITHOUT ROWID;

-- One row has one runner_id: a conversation cannot have two owners.
CREATE TABLE conversations (
    id          TEXT PRIMARY KEY,
    epoch       INTEGER NOT NULL CHECK (epoch > 0),
    runner_id   TEXT REFERENCES runners,
    state       TEXT NOT NULL CHECK (state IN ('idle', 'turn', 'cleaning', 'settled', 'failed')),
    -- What the cleanup is for, which decides what follows it.
    purpose     TEXT CHECK (purpose IN ('settle', 'lapse', 'release', 'dispose')),
    cause       TEXT,
    keep_warm   INTEGER NOT NULL,
    active_at   REAL NOT NULL,
    -- The runner whose claim lapsed, and which may renew it until someone else claims.
    lapsed_from TEXT,
    CHECK ((state IN ('cleaning', 'failed')) = (purpose IS NOT NULL)),
    CHECK ((state = 'failed') = (cause IS NOT NULL)),
    CHECK (runner_id IS NOT NULL OR state IN ('idle', 'settled'))
) WITHOUT ROWID;
CREATE INDEX conversations_by_runner ON conversations (runner_id);
CREATE INDEX conversations_in_cleanup ON conversations (purpose) WHERE purpose IS NOT NULL;

CREATE TRIGGER epochs_only_rise BEFORE UPDATE OF epoch ON conversations
WHEN new.epoch < old.epoch
BEGIN SELECT raise(ABORT, 'an epoch cannot fall'); END;

CREATE TRIGGER owners_leave_nothing BEFORE UPDATE OF runner_id ON conversations
WHEN old.runner_id IS NOT NULL AND new.runner_id IS NOT old.runner_id
    AND (new.runner_id IS NOT NULL OR EXISTS (SELECT 1 FROM slots WHERE conversation = old.id))
BEGIN SELECT raise(ABORT, 'a conversation must be cleaned up before it changes hands'); END;

-- A row is written before the spawn and deleted when the tree is confirmed gone.
-- Every row counts against the cap.
CREATE TABLE servers (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    -- A digest of all that makes two servers interchangeable.
    key          TEXT NOT NULL,
    name         TEXT NOT NULL,
    root         TEXT NOT NULL,
    state        TEXT NOT NULL CHECK (state IN ('reserved', 'starting', 'ready', 'draining', 'stopping')),
    pid          INTEGER,
    worker_pid   INTEGER,
    reserved_at  REAL NOT NULL,
    -- When its last lease ended, or it became ready.
    used_at      REAL NOT NULL,
    memory_mib   REAL NOT NULL DEFAULT 0,
    peak_mib     REAL NOT NULL DEFAULT 0,
    -- What its key needed last time. It stands in for memory_mib until the server has done some work.
    expected_mib REAL NOT NULL DEFAULT 0,
    -- Seconds from its reservation to its first answer: what a cold start of it costs.
    cold_seconds REAL,
    -- Why it must be replaced, if it must: its project's config or packages changed under it.
    outdated     TEXT,
    -- Why its tree could not be confirmed gone.
    stuck        TEXT CHECK (stuck IS NULL OR state = 'stopping')
);
CREATE UNIQUE INDEX one_server_per_key ON servers (key) WHERE state != 'stopping' AND outdated IS NULL;

CREATE TRIGGER server_states_follow_their_order BEFORE UPDATE OF state ON servers
WHEN new.state != 'stopping' AND old.state || '>' || new.state
    NOT IN ('reserved>starting', 'starting>ready', 'ready>draining', 'draining>ready')
BEGIN SELECT raise(ABORT, 'illegal change of a server''s state'); END;

CREATE TRIGGER leased_servers_do_not_stop BEFORE UPDATE OF state ON servers
WHEN new.state = 'stopping' AND EXISTS (SELECT 1 FROM leases WHERE server_id = old.id)
BEGIN SELECT raise(ABORT, 'a server with a lease cannot stop'); END;

-- The primary key gives a conversation one slot.
CREATE TABLE slots (
    conversation    TEXT PRIMARY KEY REFERENCES conversations,
    server_id       INTEGER NOT NULL REFERENCES servers ON DELETE CASCADE,
    -- Set while work that came back pending may be asked for again.
    protected_until REAL,
    UNIQUE (server_id, conversation)
) WITHOUT ROWID;
CREATE INDEX protected_slots ON slots (server_id, protected_until) WHERE protected_until IS NOT NULL;

-- A request is a waiter, then a lease, under one ticket.
CREATE TABLE waiters (
    ticket       INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL REFERENCES conversations,
    key          TEXT NOT NULL,
    name         TEXT NOT NULL,
    root         TEXT NOT NULL,
    operation    TEXT NOT NULL,
    since        REAL NOT NULL,
    -- Set once the caller has been told "pending": its place is held until then.
    held_until   REAL
);

CREATE TABLE leases (
    ticket       INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    server_id    INTEGER NOT NULL,
    operation    TEXT NOT NULL,
    since        REAL NOT NULL,
    FOREIGN KEY (server_id, conversation) REFERENCES slots (server_id, conversation)
);
CREATE INDEX leases_by_slot ON leases (server_id, conversation);

CREATE TRIGGER leases_need_a_live_server_and_owner BEFORE INSERT ON leases
WHEN (SELECT state FROM servers WHERE id = new.server_id) = 'stopping'
    OR (SELECT runner_id IS NULL OR state NOT IN ('idle', 'turn') FROM conversations WHERE id = new.conversation)
BEGIN SELECT raise(ABORT, 'no lease on a stopping server or for a fenced conversation'); END;

-- What outlives a server: its key's appetite and its failures.
CREATE TABLE history (
    key      TEXT PRIMARY KEY,
    seen_at  REAL NOT NULL,
    peak_mib REAL NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    retry_at REAL NOT NULL DEFAULT 0,
    cause    TEXT
) WITHOUT ROWID;

-- What files held before an edit.
CREATE TABLE baselines (
    conversation TEXT NOT NULL,
    -- before: saved for an edit.
    -- reported: what the last report was for, which serves an edit whose own baseline that report used up.
    role         TEXT NOT NULL CHECK (role IN ('before', 'reported')),
    path         BLOB NOT NULL,
    kind         TEXT NOT NULL CHECK (kind IN ('content', 'absent', 'unknown')),
    -- The name of the content's file in the folder `texts`.
    digest       TEXT CHECK ((digest IS NOT NULL) = (kind = 'content')),
    saved_at     REAL NOT NULL,
    -- When the agent went on to something else. From then on, its edit is not running beside the next.
    passed_at    REAL,
    PRIMARY KEY (conversation, role, path)
) WITHOUT ROWID;

-- The report that a conversation is owed on one or more edits, for one server. It outlives that server.
CREATE TABLE jobs (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation    TEXT NOT NULL,
    root            TEXT NOT NULL,
    -- These two are empty for a job from format 1.
    language        TEXT NOT NULL,
    server          TEXT NOT NULL,
    -- Whether other files are to be swept.
    elsewhere       INTEGER NOT NULL DEFAULT FALSE,
    -- It rises whenever its files have changed again.
    revision        INTEGER NOT NULL DEFAULT 0,
    since           REAL NOT NULL,
    revised_at      REAL,
    -- All is known, and only waits to be reported.
    is_done         INTEGER NOT NULL DEFAULT FALSE,
    -- When its worker last answered, in nanoseconds of the clock that files have their times from.
    heard_at        INTEGER NOT NULL DEFAULT 0,
    -- The errors that were last seen before this time may be fixed by it, and have yet to be looked at. Else 0.
    follow_before   INTEGER NOT NULL DEFAULT 0,
    -- How long its server has been asked without any progress.
    stalled_seconds REAL NOT NULL DEFAULT 0,
    -- As JSON: the new name of each renamed symbol, and the worker's last word.
    renamed         TEXT NOT NULL DEFAULT '{}',
    progress        TEXT NOT NULL DEFAULT 'null',
    -- edit: for steps of its own. joint: for those and others' that overlapped.
    -- dependent: for its steps in another project, which this root uses. inquiry: for one call alone.
    purpose         TEXT NOT NULL DEFAULT 'edit' CHECK (purpose IN ('edit', 'joint', 'dependent', 'inquiry')),
    -- When its first file was written, on the same clock as `heard_at`.
    written_at      INTEGER NOT NULL DEFAULT 0,
    -- A report has gone out since its last step.
    is_late         INTEGER NOT NULL DEFAULT FALSE,
    -- As JSON, the kind of each step and the files that it wrote.
    steps           TEXT NOT NULL DEFAULT '[]',
    -- As in `findings`, from when it was opened.
    findings        TEXT,
    -- As JSON, the earlier states that its errors are compared with. The first is from just before its steps.
    -- A second is from before earlier steps that may have hidden old errors. Each is a list of:
    --   further:   the changes that lie between it and the first
    --   hidden_by: the errors in `account` that are the only reason for it, until they have been looked at
    --   answers:   the name in `texts` of what the server of a copy has said in this state
    --   may_copy:  whether such a copy can be had
    --   copy_for:  the files that wait for one
    --   ended_at:  for a second, when the first of those steps was noticed, in nanoseconds of the wall clock
    states          TEXT NOT NULL
);
CREATE INDEX jobs_by_conversation ON jobs (conversation);

-- The whole of a job's edits, with what each file held before the first.
CREATE TABLE job_files (
    job     INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    path    BLOB NOT NULL,
    -- The text of a link is its target. That of a folder of packages lists them.
    kind    TEXT NOT NULL CHECK (kind IN ('content', 'absent', 'unknown', 'link', 'packages')),
    digest  TEXT CHECK ((digest IS NULL) = (kind IN ('absent', 'unknown'))),
    -- The file itself has not been reported on. Its outcome is JSON, once it is known.
    is_owed INTEGER NOT NULL,
    outcome TEXT,
    -- What the last of the edits left.
    left_kind   TEXT NOT NULL DEFAULT 'unknown',
    left_digest TEXT,
    PRIMARY KEY (job, path)
) WITHOUT ROWID;

-- What a conversation's last sweep of a root found, as long as nobody unknown has written there since.
CREATE TABLE findings (
    conversation TEXT NOT NULL,
    root         TEXT NOT NULL,
    language     TEXT NOT NULL,
    -- Its name in `texts`.
    name         TEXT NOT NULL,
    at           REAL NOT NULL,
    PRIMARY KEY (conversation, root, language)
) WITHOUT ROWID;

-- What the steps of conversations wrote, one row for each file and step.
CREATE TABLE writes (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    path         BLOB NOT NULL,
    -- The job that it joined, and the revision that it led to. A write that cannot be judged yet has job 0.
    -- One that no server reads has job -1, and what git brought in has job -2.
    job          INTEGER NOT NULL,
    revision     INTEGER NOT NULL,
    -- The text before and the text after, each as in `job_files`.
    kind         TEXT NOT NULL,
    digest       TEXT,
    left_kind    TEXT NOT NULL,
    left_digest  TEXT,
    at           REAL NOT NULL,
    -- Whether it is this conversation's even if another's step was under way.
    is_claim     INTEGER NOT NULL,
    -- Its job has come to a verdict. Unless it is private, when its sweep ended, in nanoseconds of the
    -- clock that files have their times from.
    is_judged    INTEGER NOT NULL DEFAULT FALSE,
    swept_at     INTEGER,
    -- open: its run goes on. over: its run has ended without the last sweep. proved: it has had that.
    stage        TEXT NOT NULL DEFAULT 'open' CHECK (stage IN ('open', 'over', 'proved')),
    -- The kind of step that it is put down to. unsure: there is no evidence that the conversation wrote it.
    step         TEXT NOT NULL DEFAULT 'command' CHECK (step IN ('edit', 'command', 'unsure')),
    -- The word of the project's checks. Until they have passed, they are compared with the state before it.
    verdict      TEXT NOT NULL DEFAULT 'none' CHECK (verdict IN ('none', 'failed', 'passed'))
);
CREATE INDEX writes_by_conversation ON writes (conversation);
CREATE INDEX writes_by_job ON writes (job);
CREATE INDEX writes_by_path ON writes (path, at);
CREATE INDEX writes_by_time ON writes (at);
CREATE INDEX swept_writes ON writes (swept_at) WHERE swept_at IS NOT NULL;

-- The tool calls whose writes have not all been looked for.
CREATE TABLE steps (
    conversation TEXT NOT NULL,
    id           TEXT NOT NULL,
    since        REAL NOT NULL,
    -- background: its call has returned, and its command goes on.
    -- missed: one of its ends was not seen, so it began at `since` or later.
    phase        TEXT NOT NULL CHECK (phase IN ('running', 'background', 'missed')),
    -- For a missed one, when its run ended.
    until        REAL,
    -- The rest is JSON. First checksums of the paths that its command names, and whether it seems only to read.
    -- The command itself may hold a secret. Then where it ran, and for an edit the only files that it can write.
    names        TEXT NOT NULL,
    only_reads   TEXT NOT NULL,
    folder       TEXT NOT NULL,
    paths        TEXT NOT NULL,
    PRIMARY KEY (conversation, id, phase)
) WITHOUT ROWID;

-- The work trees that a conversation's steps can write to.
CREATE TABLE watches (
    conversation     TEXT NOT NULL,
    top              BLOB NOT NULL,
    -- The name in `texts` of its state at the last look, and the time of that.
    state            TEXT NOT NULL,
    seen_at          REAL NOT NULL,
    -- The same two as they were at the last report, and the time of that. A missed step is compared with this.
    reported_state   TEXT NOT NULL,
    reported_seen_at REAL NOT NULL,
    reported_at      REAL NOT NULL,
    -- As JSON: the commits that its steps have brought files in from, until the checks have passed. And for
    -- each commit that its steps have made, the nearest ancestors that they have not.
    parents          TEXT NOT NULL,
    own_commits      TEXT NOT NULL,
    PRIMARY KEY (conversation, top)
) WITHOUT ROWID;

-- What could not be judged, until the conversation has been told. The outcome is JSON, and has the cause.
CREATE TABLE unchecked (
    conversation TEXT NOT NULL,
    path         BLOB NOT NULL,
    outcome      TEXT NOT NULL,
    at           REAL NOT NULL,
    PRIMARY KEY (conversation, path)
) WITHOUT ROWID;

-- The errors that conversations introduced. One that is gone stays for a while, since git may bring it back.
CREATE TABLE account (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    -- The job that found it, which may be long over, and as JSON that job's steps.
    job          INTEGER NOT NULL,
    steps        TEXT NOT NULL,
    is_certain   INTEGER NOT NULL,
    root         TEXT NOT NULL,
    language     TEXT NOT NULL,
    since        REAL NOT NULL,
    -- Where it was last seen: its file, its kind, and as JSON all of it.
    path         BLOB NOT NULL,
    kind         TEXT NOT NULL,
    diagnostic   TEXT NOT NULL,
    -- The name in `texts` of the answer that had it. The time of that, in nanoseconds of the clock that files
    -- have their times from.
    saved_answer TEXT NOT NULL,
    seen_at      INTEGER NOT NULL,
    -- may_return: it was shelved, and may be back.
    state        TEXT NOT NULL DEFAULT 'there' CHECK (state IN ('there', 'gone', 'may_return')),
    -- If it is gone, that may be only because git took it away, or another error hides it.
    is_shelved   INTEGER NOT NULL DEFAULT FALSE,
    -- For what one of the project's checks has found, a name for that check. It has no job and no language.
    check_id     TEXT NOT NULL DEFAULT ''
);
CREATE INDEX account_by_conversation ON account (conversation, state, kind);
CREATE INDEX account_by_root ON account (root, path);

-- What conversations have been told.
CREATE TABLE told (
    -- fact: something that is said only once. The key is a digest of the conversation and the fact.
    -- finding: one that this job must not report again. The key is its fingerprint.
    -- error: that this error is there. stop: the same, at the end of a run.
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

-- The stops that each conversation was held at.
CREATE TABLE stops (
    conversation TEXT PRIMARY KEY,
    -- The number in its present run, and whether the last stop was one of them.
    blocks       INTEGER NOT NULL,
    is_blocked   INTEGER NOT NULL,
    -- Its latest row in `writes` at the last block.
    last_write   INTEGER NOT NULL,
    at           REAL NOT NULL
) WITHOUT ROWID;

CREATE TABLE events (
    id           INTEGER PRIMARY KEY,
    at           REAL NOT NULL,
    kind         TEXT NOT NULL,
    server_id    INTEGER,
    server       TEXT,
    root         TEXT,
    conversation TEXT,
    detail       TEXT NOT NULL
);

CREATE TRIGGER events_are_bounded AFTER INSERT ON events
BEGIN DELETE FROM events WHERE id <= new.id - 10000; END;

CREATE VIEW fleet_servers AS
SELECT
    id AS server_id, name AS server, root, state, pid, worker_pid,
    (SELECT count(*) FROM leases WHERE server_id = servers.id) AS inflight,
    (SELECT count(*) FROM slots WHERE server_id = servers.id) AS slots,
    round(memory_mib, 1) AS memory_mib,
    CASE WHEN EXISTS (SELECT 1 FROM leases WHERE server_id = servers.id) THEN 0.0
         ELSE round(max(0.0, (julianday('now') - 2440587.5) * 86400 - used_at), 3)
    END AS idle_seconds
FROM servers;

CREATE VIEW fleet_conversations AS
SELECT c.id AS conversation, r.name AS runner, r.pid AS runner_pid, c.epoch, s.server_id, c.state, c.cause
FROM conversations c
JOIN runners r ON r.id = c.runner_id
LEFT JOIN slots s ON s.conversation = c.id;

CREATE VIEW fleet_leases AS
SELECT server_id, conversation, operation,
    round(max(0.0, (julianday('now') - 2440587.5) * 86400 - since), 3) AS age_seconds
FROM leases;

CREATE VIEW fleet_queue AS
SELECT conversation, name AS server, root, operation,
    round(max(0.0, (julianday('now') - 2440587.5) * 86400 - since), 3) AS age_seconds,
    held_until IS NOT NULL AS held
FROM waiters
ORDER BY since;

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

CREATE VIEW fleet_events AS
SELECT strftime('%Y-%m-%dT%H:%M:%fZ', at, 'unixepoch') AS at, kind, server_id, server, root, conversation, detail,
    id AS event_id
FROM events
ORDER BY id;
