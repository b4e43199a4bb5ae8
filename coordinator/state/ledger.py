"""The SQLite database that is the fleet's state: opening it, changing it and reading it for the policy."""

import contextlib
import logging
import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, cast

import sqlite_utils

from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.coordinator.state import policy
from lspfleet.coordinator.state.migrations import FORMAT_VERSION, migrate
from lspfleet.errors import CoordinatorError
from lspfleet.printable import one_line

# Each request begins with a check of our files. No successor can be serving this soon after one.
_TRUSTED_SECONDS = 0.01
_OLDEST_SQLITE = (3, 34)

log = logging.getLogger(__name__)

_SERVERS = """
    SELECT id, key, state, used_at, memory_mib, expected_mib, ifnull(cold_seconds, 0), outdated, stuck,
        EXISTS (SELECT 1 FROM leases WHERE server_id = servers.id),
        (SELECT count(*) FROM slots WHERE server_id = servers.id),
        ifnull((SELECT max(protected_until) FROM slots
                WHERE server_id = servers.id AND protected_until IS NOT NULL), 0),
        EXISTS (SELECT 1 FROM jobs CROSS JOIN slots USING (conversation)
                WHERE server_id = servers.id AND jobs.root = servers.root AND NOT is_done)
    FROM servers"""
_SLOT = """
    c.id, s.server_id, c.keep_warm,
    EXISTS (SELECT 1 FROM leases l WHERE l.server_id = s.server_id AND l.conversation = c.id),
    ifnull(s.protected_until, 0)"""
_WAITERS = f"""
    SELECT w.ticket, w.key, w.since, w.held_until, ifnull(h.peak_mib, 0), w.operation = 'warm', {_SLOT},
        w.operation = 'job' AS is_job
    FROM waiters w
    CROSS JOIN conversations c ON c.id = w.conversation
    LEFT JOIN slots s ON s.conversation = c.id
    LEFT JOIN history h ON h.key = w.key
    ORDER BY is_job, w.since, w.ticket"""
_CLEANUPS = f"""
    SELECT c.state, {_SLOT}
    FROM conversations c INDEXED BY conversations_in_cleanup
    LEFT JOIN slots s ON s.conversation = c.id
    WHERE c.purpose IS NOT NULL"""

# What `lspfleet status` reads.
_SHOWN = ("fleet", "fleet_servers", "fleet_conversations", "fleet_leases", "fleet_queue", "fleet_jobs")


class LedgerLost(CoordinatorError):
    """This coordinator can no longer keep its books. It must end, and leave them to the next."""


class Ledger:
    """The open database, which only the coordinator writes."""

    def __init__(self, path: str, clock: Callable[[], float], check_lock: Callable[[], None]) -> None:
        """`check_lock` raises LedgerLost unless the caller still holds the fleet's lock."""
        self.now = clock
        self.on_loss: Callable[[LedgerLost], None] = lambda error: None
        self.loss: LedgerLost | None = None
        self._path = path
        self._checked_at = 0.0
        self._check_lock = check_lock
        self._log_lines: list[str] = []
        _require_sqlite()
        damage = None
        try:
            try:
                self._db = _open(path)
            except (sqlite3.DatabaseError, UnicodeError) as error:
                # An error without a code is from `_verify`, or from text that cannot be decoded.
                if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF not in _DAMAGE:
                    raise
                damage = f"the ledger was damaged ({error}) and is now {_set_aside(path)}"
                self._db = _open(path)
        except (sqlite3.Error, OSError) as error:
            raise CoordinatorError(f"the ledger {path} cannot be opened: {error}") from error
        self._file = os.stat(path)
        side_files = filter(os.path.exists, (f"{path}-wal", f"{path}-shm"))
        self._side_files = {each: os.stat(each) for each in side_files}
        self._audited: list[tuple[int, int]] = []
        self.id: str = self.value("SELECT ledger_id FROM fleet")
        if damage:
            with self.transaction():
                self.event("rebuilt", damage)

    def check(self) -> None:
        """Raises LedgerLost unless this is still the fleet's ledger, and ours to write."""
        if self.loss:
            raise LedgerLost(str(self.loss))
        try:
            self._check_lock()
        except LedgerLost as error:
            raise self._lose(error) from error
        if not is_same_file(self._path, self._file):
            raise self._lose("it was deleted or replaced")
        self._checked_at = time.monotonic()

    def audit(self) -> None:
        """Like `check`, and it also fails if a reader would not find in the files what we take them to hold.

        It opens none of them, since closing a descriptor would drop SQLite's locks on that file.
        """
        self.check()
        for path, known in self._side_files.items():
            if not is_same_file(path, known):
                self.execute("PRAGMA wal_checkpoint")  # SQLite still has it open, so no row need be lost
                raise self._lose(f"{path} was deleted or replaced")
        stamps = []
        with tolerating(OSError):
            found = map(os.stat, (self._path, f"{self._path}-wal"))
            stamps = [(each.st_ctime_ns, each.st_size) for each in found]
        if stamps != self._audited:
            self._audited = stamps
            self.execute("PRAGMA shrink_memory")  # cached pages would hide the damage
            with self.transaction():
                for name in _SHOWN:
                    self.execute(f"SELECT * FROM {name}").fetchall()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        if self.loss or time.monotonic() - self._checked_at > _TRUSTED_SECONDS:
            self.check()
        try:
            with self._db.atomic():
                yield
            for line in self._log_lines:
                log.info("%s", line)
        except sqlite3.Error as error:
            raise self._lose(error) from error
        finally:
            self._log_lines.clear()

    def _lose(self, cause: object) -> LedgerLost:
        self.loss = LedgerLost(f"the coordinator cannot keep its ledger {self._path}: {cause}")
        self.on_loss(self.loss)
        return self.loss

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> sqlite3.Cursor:
        try:
            return self._db.conn.execute(sql, parameters)
        except sqlite3.Error as error:  # damage can also show in a read outside any transaction
            raise self._lose(error) from error

    def value(self, sql: str, *parameters: object) -> Any:
        row = self.execute(sql, parameters).fetchone()
        return row[0] if row else None

    def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.execute(sql, parameters)]

    # SQLite 3.34 has no RETURNING. These two stand in for it.

    def insert(self, sql: str, *parameters: object) -> int:
        """Returns the new row's id."""
        return cast(int, self.execute(sql, parameters).lastrowid)

    def take(self, columns: str, rows: str, *parameters: object) -> list[Any]:
        """Delete the `rows`, given as a table with a condition. Returns those columns of each."""
        if found := self.execute(f"SELECT {columns} FROM {rows}", parameters).fetchall():
            self.execute(f"DELETE FROM {rows}", parameters)
        return found

    def event(
        self, kind: str, detail: str, server_id: int | None = None, conversation: str | None = None
    ) -> None:
        found = self.execute("SELECT name, root FROM servers WHERE id = ?", (server_id,)).fetchone()
        name, root = found or (None, None)
        detail = one_line(detail, 2000)
        self.execute(
            "INSERT INTO events (at, kind, server_id, server, root, conversation, detail)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (self.now(), kind, server_id, name, root, conversation, detail),
        )
        subject = f" {name} #{server_id} in {root}" if found else f" {conversation}" if conversation else ""
        self._log_lines.append(one_line(f"{kind}{subject}: {detail}"))

    def snapshot(self) -> policy.FleetState:
        cleanups = self.execute(_CLEANUPS).fetchall()
        return policy.FleetState(
            [policy.Server._make(row) for row in self.execute(_SERVERS)],
            [
                policy.Waiter._make((*row[:6], policy.Slot._make(row[6:-1]), row[-1]))
                for row in self.execute(_WAITERS)
            ],
            [policy.Slot._make(row[1:]) for row in cleanups if row[0] == "cleaning"],
            [policy.Slot._make(row[1:]) for row in cleanups if row[0] == "failed"],
        )

    def close(self) -> None:
        self._db.close()


def is_same_file(path: str, known: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(path), known)
    except OSError:
        tolerated()
        return False


# SQLITE_ERROR is what a missing table gives.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def _require_sqlite() -> None:
    """To SQL that it does not know, SQLite answers as it does to a damaged ledger."""
    found = f"{sys.executable} has SQLite {sqlite3.sqlite_version}"
    needed = (
        f"lspfleet needs SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or newer, with its JSON functions."
        " Install it with a Python that has one, such as uv's or conda's"
    )
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise CoordinatorError(f"{found}, and {needed}")
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        try:
            db.execute("SELECT json('1')")  # optional before 3.38
        except sqlite3.OperationalError as error:
            raise CoordinatorError(f"{found} without JSON, and {needed}") from error


def _open(path: str) -> sqlite_utils.Database:
    version = _format_of(path)
    if version > FORMAT_VERSION:
        raise CoordinatorError(
            f"the ledger {path} has format {version}, from a newer lspfleet. Upgrade this install"
        )
    # Nobody else may write, so a long wait for a lock would only block the loop.
    db = sqlite_utils.Database(sqlite3.connect(path, timeout=0.5), execute_plugins=False)
    try:
        # A power cut may cost the last transactions, but cannot damage the ledger.
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304")
        # A request changes a few bytes in each of several tables, and every changed page is written whole.
        db.execute("PRAGMA page_size = 1024")
        db.enable_wal()
        if version == 0:
            schema = resources.files("lspfleet").joinpath("schema.sql").read_text(encoding="utf-8")
            db.conn.executescript(f"BEGIN; {schema} COMMIT;")
        elif version < FORMAT_VERSION:
            _migrate(db.conn, version, path)
        db.execute("PRAGMA foreign_keys = ON")
        _verify(db)
    except BaseException:
        db.close()
        raise
    return db


def _migrate(db: sqlite3.Connection, version: int, path: str) -> None:
    try:
        migrate(db, version, Path(path).parent)
    except sqlite3.OperationalError as error:  # no sign of damage, so the ledger must not be set aside
        raise CoordinatorError(
            f"the ledger {path} cannot be brought from format {version} to {FORMAT_VERSION}: {error}."
            " It is left as it was. Delete it to start afresh"
        ) from error


def _format_of(path: str) -> int:
    """It only reads, since closing any other connection would fold the write-ahead log into the file."""
    if not os.path.isfile(path):
        return 0
    with contextlib.closing(
        sqlite3.connect(f"{Path(path).absolute().as_uri()}?mode=ro", uri=True, timeout=0.5)
    ) as db:
        return int(db.execute("PRAGMA user_version").fetchone()[0])


def _verify(db: sqlite_utils.Database) -> None:
    for query in (
        _SERVERS,
        _WAITERS,
        _CLEANUPS,
        "SELECT 1 FROM events, fleet_conversations, baselines, told, job_files LIMIT 1",
        "SELECT 1 FROM writes, steps, watches, account, findings, unchecked LIMIT 1",
    ):
        db.execute(query).fetchall()
    verdict = db.execute("PRAGMA integrity_check(1)").fetchone()[0]
    if verdict != "ok" or db["fleet"].count != 1:
        raise sqlite3.DatabaseError(verdict if verdict != "ok" else "its first row is missing")


def _set_aside(path: str) -> str:
    aside = path + ".corrupt"
    for suffix in ("-shm", "-wal", ""):
        with tolerating(FileNotFoundError):
            os.replace(path + suffix, aside + suffix)
    return aside
