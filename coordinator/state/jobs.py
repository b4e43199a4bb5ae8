"""The rows for what a conversation is still owed on its edits. Runs inside the caller's transaction."""

import collections
import json
import os
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, NamedTuple

from lspfleet.coordinator.state.baselines import EXPIRY_SECONDS, Text, TextChange, load_changes
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.protocol.results import Cause, Diagnostic, Outcome
from lspfleet.protocol.worker_messages import Progress

_ALL_KNOWN = "NOT EXISTS (SELECT 1 FROM job_files WHERE job = id AND is_owed AND outcome IS NULL)"

# By path, the fingerprints of the errors that the conversation has been told of.
Told = dict[str, list[str]]
Purpose = Literal["edit", "joint", "dependent", "inquiry"]
# "for_veil" is the ledger's word for a mirror of the job's earlier state.
Mirror = Literal["no", "possible", "wanted", "for_veil"]
_MOST_STEPS = 20


class Job(NamedTuple):
    """The check that a conversation is owed for its writes in one root. schema.sql explains the fields."""

    id: int
    root: str
    language: str
    server: str
    elsewhere: bool
    recorded: str | None
    revision: int
    since: float
    is_done: bool
    heard_at: int
    stalled_seconds: float
    purpose: Purpose
    mirror: Mirror
    written_at: int
    is_late: bool
    earlier_recorded: str | None
    earlier_state: dict[str, TextChange]
    hidden_by: list[int]
    steps: list[Cause]
    renamed: dict[str, str]
    progress: Progress | None
    told: Told

    @property
    def wants_mirror(self) -> bool:
        return self.mirror in ("wanted", "for_veil")


# The fields that have another name in the ledger.
_STORED_AS = {"earlier_recorded": "veil_recorded", "earlier_state": "veil", "hidden_by": "veiled_by"}
_COLUMNS = ", ".join(_STORED_AS.get(name, name) for name in Job._fields)


class Jobs:
    """One conversation's jobs. Paths are real paths."""

    def __init__(self, ledger: Ledger, conversation: str) -> None:
        self._ledger = ledger
        self._conversation = conversation

    def all(self) -> list[Job]:
        """Oldest first. An inquiry is owed to nobody, so it is not among them."""
        return self._select("conversation = ? AND purpose != 'inquiry'", self._conversation)

    def get(self, job_id: int) -> Job | None:
        return next(iter(self._select("id = ? AND conversation = ?", job_id, self._conversation)), None)

    def _select(self, condition: str, *parameters: object) -> list[Job]:
        rows = self._ledger.execute(f"SELECT {_COLUMNS} FROM jobs WHERE {condition} ORDER BY id", parameters)
        return [Job._make((*row[:-6], load_changes(row[-6]), *map(json.loads, row[-5:]))) for row in rows]

    def has_unfinished(self) -> bool:
        query = "SELECT 1 FROM jobs WHERE conversation = ? AND NOT is_done AND purpose != 'inquiry'"
        return bool(self._ledger.value(query, self._conversation))

    def changes(self, job: Job) -> dict[str, TextChange]:
        """What each of its files held before its first edit, and after its last."""
        query = "SELECT path, kind, digest, left_kind, left_digest FROM job_files WHERE job = ?"
        rows = self._ledger.execute(query, (job.id,))
        return {os.fsdecode(row[0]): TextChange(Text(*row[1:3]), Text(*row[3:])) for row in rows}

    def owed(self, job: Job) -> dict[str, Outcome | None]:
        """The files that have not been reported on, with their outcome once it is known."""
        rows = self._ledger.execute(
            "SELECT path, outcome FROM job_files WHERE job = ? AND is_owed", (job.id,)
        )
        return {os.fsdecode(path): outcome and json.loads(outcome) for path, outcome in rows}

    def open(
        self,
        root: str,
        language: str,
        server: str,
        *,
        recorded: str | None = None,
        purpose: Purpose = "edit",
        mirror: Mirror = "no",
        written_at: int = 0,
    ) -> Job:
        job_id = self._ledger.insert(
            "INSERT INTO jobs"
            " (conversation, root, language, server, recorded, since, purpose, mirror, written_at)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(self._conversation, root, language, server, recorded, self._ledger.now()),
            *(purpose, mirror, written_at),
        )
        return self._select("id = ?", job_id)[0]

    def add(
        self,
        job: Job,
        changes: Mapping[str, TextChange],
        *,
        are_owed: bool = False,
        renamed: Mapping[str, str] | None = None,
        elsewhere: bool = True,
    ) -> None:
        """Files that `are_owed` get an outcome of their own. The others count only if a sweep covers them."""
        for path, (old, new) in changes.items():
            self._ledger.execute(
                "INSERT INTO job_files VALUES (?1, ?2, ?3, ?4, ?5, NULL, ?6, ?7)"
                " ON CONFLICT (job, path) DO UPDATE SET"
                " kind = ?3, digest = ?4, is_owed = is_owed OR ?5, left_kind = ?6, left_digest = ?7",
                (job.id, os.fsencode(path), *old, are_owed, *new),
            )
        self._ledger.execute(
            f"UPDATE jobs SET is_done = is_done AND elsewhere >= ?1 AND {_ALL_KNOWN},"
            " elsewhere = elsewhere OR ?1, renamed = ?2 WHERE id = ?3",
            (elsewhere, json.dumps(job.renamed | dict(renamed or {})), job.id),
        )

    def add_steps(self, job: Job, steps: list[Cause]) -> None:
        joined = [*(each for each in job.steps if each not in steps), *steps][-_MOST_STEPS:]
        query = "UPDATE jobs SET steps = ?, is_late = FALSE WHERE id = ?"
        self._ledger.execute(query, (json.dumps(joined), job.id))

    def set_earlier_state(
        self, job: Job, earlier_state: Mapping[str, TextChange], *, by: Collection[int] = ()
    ) -> None:
        query = "UPDATE jobs SET veil = ?, veiled_by = ? WHERE id = ?"
        self._ledger.execute(
            query, (json.dumps(earlier_state), json.dumps(list(by) if earlier_state else []), job.id)
        )

    def set_mirror(self, job: Job, mirror: Mirror) -> None:
        self._ledger.execute("UPDATE jobs SET mirror = ? WHERE id = ?", (mirror, job.id))

    def set_recorded(self, job: Job, recorded: str) -> None:
        """From the mirror that it wants."""
        column = "veil_recorded" if job.mirror == "for_veil" else "recorded"
        self._ledger.execute(f"UPDATE jobs SET {column} = ? WHERE id = ?", (recorded, job.id))

    def revise(self, job: Job) -> None:
        """Its files have changed again, so what it has found may no longer be there."""
        self._ledger.execute("UPDATE job_files SET outcome = NULL WHERE job = ?", (job.id,))
        self._ledger.execute(
            "UPDATE jobs SET revision = revision + 1, is_done = FALSE, stalled_seconds = 0,"
            " mirror = iif(mirror = 'no', 'no', 'possible'),"
            " progress = 'null', revised_at = ? WHERE id = ?",
            (self._ledger.now(), job.id),
        )

    def hear(
        self, job: Job, outcomes: Mapping[str, Outcome], progress: Progress | None, seconds: float
    ) -> None:
        """Record what an attempt of so many seconds has brought."""
        known = {path: each for path, each in outcomes.items() if each["status"] != "pending"}
        for path, each in known.items():
            query = "UPDATE job_files SET outcome = ? WHERE job = ? AND path = ? AND is_owed"
            self._ledger.execute(query, (json.dumps(each), job.id, os.fsencode(path)))
        progress = progress if progress and progress["revision"] == job.revision else job.progress
        steps = [each["steps"] if each else 0 for each in (progress, job.progress)]
        is_swept = not job.elsewhere or bool(progress and progress["is_done"])
        self._ledger.execute(
            "UPDATE jobs SET progress = ?, told = ?, heard_at = ?, stalled_seconds = ?,"
            f" is_done = ? AND {_ALL_KNOWN} WHERE id = ?",
            (
                json.dumps(progress),
                json.dumps(_still_there(job.told, progress) if progress else job.told),
                time.time_ns(),
                0 if known or steps[0] != steps[1] else job.stalled_seconds + seconds,
                is_swept,
                job.id,
            ),
        )

    def mark_reported(self, job: Job, paths: Collection[str], news: Iterable[Diagnostic]) -> None:
        """A job ends when it is done and all of it has been reported."""
        for path in paths:
            query = "UPDATE job_files SET is_owed = FALSE, outcome = NULL WHERE job = ? AND path = ?"
            self._ledger.execute(query, (job.id, os.fsencode(path)))
        self._ledger.execute("UPDATE jobs SET is_late = TRUE WHERE id = ? AND NOT is_late", (job.id,))
        if job.is_done and not self.owed(job):
            self.drop(job)
        # Another job may find the same errors.
        for each in self.all() if (told := fingerprints(news)) else ():
            self.set_told(each, each.told | {path: each.told.get(path, []) + told[path] for path in told})

    def set_told(self, job: Job, told: Told) -> None:
        self._ledger.execute("UPDATE jobs SET told = ? WHERE id = ?", (json.dumps(told), job.id))

    def drop(self, job: Job) -> None:
        self._ledger.execute("DELETE FROM jobs WHERE id = ?", (job.id,))

    def hand_on(self, heir: str) -> None:
        """Make what is owed to this conversation owed to another."""
        query = "UPDATE jobs SET conversation = ? WHERE conversation = ?"
        self._ledger.execute(query, (heir, self._conversation))


def untold(found: Iterable[Diagnostic], told: Told) -> list[Diagnostic]:
    """Each error that was told accounts for one of those found: by its place, or else by its message."""
    news = list(found)
    left = [(path, each.partition(" ")[::2]) for path in told for each in told[path]]
    for index in range(2):
        spare = collections.defaultdict(list)
        for path, names in left:
            spare[path, names[index]].append((path, names))
        news = [
            each for each in news if not ((twins := spare[each["path"], _names(each)[index]]) and twins.pop())
        ]
        left = [each for twins in spare.values() for each in twins]
    return news


def _names(diagnostic: Diagnostic) -> tuple[str, str]:
    return diagnostic.get("fingerprint", "").partition(" ")[::2]


def fingerprints(diagnostics: Iterable[Diagnostic]) -> Told:
    found: Told = {}
    for each in diagnostics:
        found.setdefault(each["path"], []).append(each.get("fingerprint", ""))
    return found


def _still_there(told: Told, progress: Progress) -> Told:
    """An error that was mended is news if it comes back."""
    new = set(map(id, untold(progress["found"], told)))
    found = fingerprints(each for each in progress["found"] if id(each) not in new)
    kept = {path: found.get(path, []) for path in progress["judged_again"]}
    return {path: each for path, each in (told | kept).items() if each}


def forget_old(ledger: Ledger) -> list[str]:
    """Returns the texts that are still needed."""
    ledger.execute("DELETE FROM jobs WHERE ifnull(revised_at, since) < ?", (ledger.now() - EXPIRY_SECONDS,))
    return ledger.column(
        "SELECT digest FROM job_files UNION SELECT left_digest FROM job_files"
        " UNION SELECT recorded FROM jobs UNION SELECT veil_recorded FROM jobs"
    )
