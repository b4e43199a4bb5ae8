"""The rows for what a conversation is still owed on its edits. Runs inside the caller's transaction."""

import json
import os
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from lspfleet.coordinator.state.baselines import (
    EXPIRY_SECONDS,
    RUN_SECONDS,
    SavedText,
    TextChange,
    load_changes,
)
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.coordinator.state.told import ToldRecord
from lspfleet.findings.fingerprints import fingerprints, not_among
from lspfleet.protocol.results import Cause, Diagnostic, FileOutcome
from lspfleet.protocol.worker_messages import SweepProgress

_ALL_KNOWN = "NOT EXISTS (SELECT 1 FROM job_files WHERE job = id AND is_owed AND outcome IS NULL)"

Purpose = Literal["edit", "joint", "dependent", "inquiry"]
_MOST_STEPS = 20


class EarlierState(NamedTuple):
    """A state that a job's errors are compared with. schema.sql explains the fields."""

    further: dict[str, TextChange] = {}  # noqa: RUF012
    hidden_by: tuple[int, ...] = ()
    answers: str | None = None
    may_copy: bool = True
    copy_for: tuple[str, ...] = ()
    ended_at: int = 0


class Job(NamedTuple):
    """The check that a conversation is owed for its writes in one root. schema.sql explains the fields."""

    id: int
    root: str
    language: str
    server: str
    elsewhere: bool
    revision: int
    since: float
    is_done: bool
    heard_at: int
    follow_before: int
    stalled_seconds: float
    purpose: Purpose
    written_at: int
    is_late: bool
    findings: str | None
    states: list[EarlierState]
    steps: list[Cause]
    renamed: dict[str, str]
    progress: SweepProgress | None

    @property
    def wants_copy(self) -> bool:
        return any(each.copy_for for each in self.states)

    @property
    def is_swept(self) -> bool:
        return bool(self.progress and not self.progress["is_private"])

    @property
    def before_hiding(self) -> EarlierState | None:
        """The state before earlier steps that may have hidden old errors."""
        return self.states[1] if len(self.states) > 1 else None


def _job(row: tuple[Any, ...]) -> Job:
    states, *others = map(json.loads, row[-4:])
    loaded = [
        EarlierState(load_changes(further), tuple(hidden_by), answers, may_copy, tuple(copy_for), ended_at)
        for further, hidden_by, answers, may_copy, copy_for, ended_at in states
    ]
    return Job._make((*row[:-4], loaded, *others))


class JobRows:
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
        query = f"SELECT {', '.join(Job._fields)} FROM jobs WHERE {condition} ORDER BY id"
        return list(map(_job, self._ledger.execute(query, parameters)))

    def has_unfinished(self) -> bool:
        query = "SELECT 1 FROM jobs WHERE conversation = ? AND NOT is_done AND purpose != 'inquiry'"
        return bool(self._ledger.value(query, self._conversation))

    def changes(self, job: Job) -> dict[str, TextChange]:
        """What each of its files held before its first edit, and after its last."""
        query = "SELECT path, kind, digest, left_kind, left_digest FROM job_files WHERE job = ?"
        rows = self._ledger.execute(query, (job.id,))
        return {os.fsdecode(row[0]): TextChange(SavedText(*row[1:3]), SavedText(*row[3:])) for row in rows}

    def owed(self, job: Job) -> dict[str, FileOutcome | None]:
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
        purpose: Purpose = "edit",
        may_copy: bool = True,
        written_at: int = 0,
    ) -> Job:
        query = "SELECT name FROM findings WHERE conversation = ? AND root = ? AND language = ?"
        findings = (
            self._ledger.value(query, self._conversation, root, language) if purpose == "edit" else None
        )
        job_id = self._ledger.insert(
            "INSERT INTO jobs"
            " (conversation, root, language, server, since, purpose, written_at, findings, states)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(self._conversation, root, language, server, self._ledger.now(), purpose, written_at, findings),
            json.dumps([EarlierState(may_copy=may_copy)]),
        )
        return self._select("id = ?", job_id)[0]

    def keep_findings(self, job: Job, name: str) -> None:
        query = "INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?, ?)"
        self._ledger.execute(query, (self._conversation, job.root, job.language, name, self._ledger.now()))

    def forget_findings(self, top: str, *, since: float = 0) -> None:
        """Those of the sweeps in this work tree, which no longer say how things were before the next step."""
        query = "DELETE FROM findings WHERE conversation = ? AND instr(root || '/', ?) = 1 AND at >= ?"
        self._ledger.execute(query, (self._conversation, f"{top}/", since))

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

    def set_states(self, job: Job, states: list[EarlierState]) -> None:
        self._ledger.execute("UPDATE jobs SET states = ? WHERE id = ?", (json.dumps(states), job.id))

    def set_state(self, job: Job, index: int, state: EarlierState) -> None:
        self.set_states(job, [*job.states[:index], state, *job.states[index + 1 :]])

    def set_follow_before(self, job: Job, moment: int) -> None:
        query = "UPDATE jobs SET follow_before = ? WHERE id = ? AND revision = ?"
        self._ledger.execute(query, (moment, job.id, job.revision))

    def revise(self, job: Job) -> None:
        """Its files have changed again, so what it has found may no longer be there."""
        self._ledger.execute("UPDATE job_files SET outcome = NULL WHERE job = ?", (job.id,))
        self._ledger.execute(
            "UPDATE jobs SET revision = revision + 1, is_done = FALSE, stalled_seconds = 0,"
            " progress = 'null', revised_at = ? WHERE id = ?",
            (self._ledger.now(), job.id),
        )
        if (now := self.get(job.id)) and now.wants_copy:
            self.set_states(now, [each._replace(copy_for=()) for each in now.states])

    def hear(
        self, job: Job, outcomes: Mapping[str, FileOutcome], progress: SweepProgress | None, seconds: float
    ) -> None:
        """Record what an attempt of so many seconds has brought."""
        known = {path: each for path, each in outcomes.items() if each["status"] != "pending"}
        for path, each in known.items():
            query = "UPDATE job_files SET outcome = ? WHERE job = ? AND path = ? AND is_owed"
            self._ledger.execute(query, (json.dumps(each), job.id, os.fsencode(path)))
        progress = progress if progress and progress["revision"] == job.revision else job.progress
        steps = [each["steps"] if each else 0 for each in (progress, job.progress)]
        is_swept = not job.elsewhere or bool(progress and progress["is_done"])
        if progress and progress["judged_again"]:
            self._forget_fixed(job, progress)
        self._ledger.execute(
            "UPDATE jobs SET progress = ?, heard_at = ?, stalled_seconds = ?,"
            f" is_done = ? AND {_ALL_KNOWN} WHERE id = ?",
            (
                json.dumps(progress),
                time.time_ns(),
                0 if known or steps[0] != steps[1] else job.stalled_seconds + seconds,
                is_swept,
                job.id,
            ),
        )

    def _forget_fixed(self, job: Job, progress: SweepProgress) -> None:
        """An error that was fixed is news if it comes back."""
        told = ToldRecord(self._ledger, self._conversation)
        judged = set(progress["judged_again"])
        found = [each for each in progress["found"] if each["path"] in judged]
        new = set(map(id, not_among(found, told.findings(job.id))))
        told.forget_findings(job.id, judged)
        told.add_findings(job.id, fingerprints(each for each in found if id(each) not in new))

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
            ToldRecord(self._ledger, self._conversation).add_findings(each.id, told)

    def drop(self, job: Job) -> None:
        self._ledger.execute("DELETE FROM jobs WHERE id = ?", (job.id,))

    def hand_on(self, heir: str) -> None:
        """Make what is owed to this conversation owed to another."""
        query = "UPDATE jobs SET conversation = ? WHERE conversation = ?"
        self._ledger.execute(query, (heir, self._conversation))


def forget_old(ledger: Ledger) -> list[str]:
    """Returns the texts that are still needed. The writes of a job that is dropped stay to be judged."""
    oldest = ledger.now() - EXPIRY_SECONDS
    expired = "SELECT id FROM jobs WHERE ifnull(revised_at, since) < ?"
    ledger.execute(
        f"UPDATE writes SET is_judged = FALSE, swept_at = NULL WHERE job IN ({expired} AND NOT is_done)",
        (oldest,),
    )
    ledger.execute(f"DELETE FROM jobs WHERE id IN ({expired})", (oldest,))
    ledger.execute("DELETE FROM findings WHERE at < ?", (ledger.now() - RUN_SECONDS,))
    rows = ledger.execute(f"SELECT {', '.join(Job._fields)} FROM jobs")
    states = [state for row in rows for state in _job(row).states]
    further = [text.digest for each in states for change in each.further.values() for text in change]
    named = ledger.column(
        "SELECT digest FROM job_files UNION SELECT left_digest FROM job_files"
        " UNION SELECT findings FROM jobs UNION SELECT name FROM findings"
    )
    return [*named, *filter(None, further), *filter(None, (each.answers for each in states))]
