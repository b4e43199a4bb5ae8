"""The rows for who wrote what. Runs inside the caller's transaction."""

import os
import time
from collections.abc import Callable, Mapping

from lspfleet.coordinator.state.baselines import EXPIRY_SECONDS, RUN_SECONDS, SavedText, TextChange
from lspfleet.coordinator.state.jobs import Job
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.coordinator.state.unchecked import note_expiry
from lspfleet.protocol.results import StepKind

# The job of a write that no server reads, and that of what git has brought in.
_NO_JOB = -1
_BY_GIT = -2

# By real path, oldest first.
History = dict[str, list[TextChange]]
# It gives the kind of step that a file is put down to.
KindOf = Callable[[str], StepKind]


class WriteRows:
    """Reads and writes the record of who wrote which file, as one conversation sees it."""

    def __init__(self, ledger: Ledger, conversation: str) -> None:
        self._ledger = ledger
        self._conversation = conversation

    def add(self, job: Job, changes: Mapping[str, TextChange], kind_of: KindOf) -> None:
        """They are about to revise the job."""
        for path, change in changes.items():
            self._insert(path, change, (job.id, job.revision + 1), kind_of(path))
            query = "DELETE FROM writes WHERE job = 0 AND path = ? AND digest IS ?"
            self._ledger.execute(query, (os.fsencode(path), change.old.digest))

    def add_unread(self, changes: Mapping[str, TextChange], kind_of: KindOf) -> None:
        """Those of files that no server reads."""
        for path, change in changes.items():
            self._insert(path, change, (_NO_JOB, 0), kind_of(path))

    def add_unjudged(self, changes: Mapping[str, TextChange], kind_of: KindOf) -> None:
        """Unless another conversation claims them, they are judged at the end of the run."""
        for path, change in changes.items():
            self._insert(path, change, (0, 0), kind_of(path))

    def take_from(self, job: Job) -> None:
        """Leave its writes to the end of the run."""
        query = "UPDATE writes SET job = 0, is_judged = FALSE, swept_at = NULL WHERE job = ?"
        self._ledger.execute(query, (job.id,))

    def add_brought_in(self, changes: Mapping[str, TextChange], kind_of: KindOf) -> None:
        for path, change in changes.items():
            self._insert(path, change, (_BY_GIT, 0), kind_of(path))

    def _insert(self, path: str, change: TextChange, job: tuple[int, int], kind: StepKind) -> None:
        """Only a write that is certain keeps another conversation from answering for it."""
        if change.is_real:
            is_claim = job[0] == _BY_GIT or (kind != "unsure" and job[0] != 0)
            row = self._conversation, os.fsencode(path), *job, *change.old, *change.new
            self._ledger.execute(
                "INSERT INTO writes (conversation, path, job, revision, kind, digest, left_kind,"
                " left_digest, at, is_claim, step) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*row, self._ledger.now(), is_claim, kind),
            )

    def claimed_since(self, moment: float, *, path: str | None = None, own_too: bool = True) -> History:
        condition = f"iif(conversation = ? AND job != {_BY_GIT}, ?, is_claim) AND at >= ?"
        if path is None:
            return self._select(condition, own_too, moment)
        return self._select(f"{condition} AND path = ?", own_too, moment, os.fsencode(path))

    def of_others_since(self, moment: float) -> History:
        """Even those in doubt."""
        return self._select("conversation != ? AND job != 0 AND at >= ?", moment)

    def of_others_swept_since(self, nanoseconds: int) -> History:
        return self._select("conversation != ? AND swept_at > ?", nanoseconds)

    def unproved(self) -> History:
        return self._select("conversation = ? AND stage != 'proved' AND job >= 0")

    def unjudged(self) -> History:
        return self._select("conversation = ? AND stage != 'proved' AND job >= 0 AND NOT is_judged")

    def contested(self) -> History:
        return self._select("conversation = ? AND stage != 'proved' AND job = 0")

    def all(self) -> History:
        return self._select(f"conversation = ? AND job != {_BY_GIT}")

    def not_passed(self) -> History:
        """Those that the project's checks have yet to pass."""
        return self._select(f"conversation = ? AND verdict != 'passed' AND job != {_BY_GIT}")

    def not_passed_with_git(self) -> History:
        return self._select("conversation = ? AND verdict != 'passed'")

    def brought_in(self, *, only_in_this_run: bool = False) -> History:
        stage = "stage != 'proved'" if only_in_this_run else "verdict != 'passed'"
        return self._select(f"conversation = ? AND job = {_BY_GIT} AND {stage}")

    def open_since(self) -> int:
        """In nanoseconds of the wall clock, when the first was noticed that has not passed."""
        query = "SELECT min(at) FROM writes WHERE conversation = ? AND verdict != 'passed'"
        age = self._ledger.now() - (self._ledger.value(query, self._conversation) or self._ledger.now())
        return time.time_ns() - int(age * 1e9)

    def time_of(self, job_id: int) -> int:
        """In nanoseconds of the wall clock, when that job's first write was noticed. 0 if that is unknown."""
        at = self._ledger.value("SELECT min(at) FROM writes WHERE job = ?", job_id)
        return time.time_ns() - int((self._ledger.now() - at) * 1e9) if at else 0

    def has_own_before_an_arrival(self) -> bool:
        query = (
            f"SELECT min(iif(job = {_BY_GIT}, NULL, id)) < max(iif(job = {_BY_GIT}, id, NULL)) FROM writes"
            " WHERE conversation = ? AND verdict != 'passed'"
        )
        return bool(self._ledger.value(query, self._conversation))

    def unread(self) -> History:
        return self._select(f"conversation = ? AND verdict != 'passed' AND job = {_NO_JOB}")

    def kinds(self) -> dict[str, StepKind]:
        """By path, the kind of step of those that have not passed. Any doubt counts."""
        query = (
            "SELECT path, max(step) FROM writes WHERE conversation = ? AND verdict != 'passed' GROUP BY path"
        )
        return {os.fsdecode(path): kind for path, kind in self._ledger.execute(query, (self._conversation,))}

    def last_id(self) -> int:
        query = "SELECT ifnull(max(id), 0) FROM writes WHERE conversation = ?"
        last: int = self._ledger.value(query, self._conversation)
        return last

    def lacks_a_verdict(self) -> bool:
        query = "SELECT 1 FROM writes WHERE conversation = ? AND verdict = 'none'"
        return bool(self._ledger.value(query, self._conversation))

    def record_verdict(self, last_id: int, *, has_passed: bool) -> None:
        self._ledger.execute(
            "UPDATE writes SET verdict = iif(?, 'passed', 'failed')"
            " WHERE conversation = ? AND verdict != 'passed' AND id <= ?",
            (has_passed, self._conversation, last_id),
        )

    def of_jobs(self, first: int, *, before: int) -> History:
        return self._select("conversation = ? AND job >= ? AND job < ?", first, before)

    def first_job_on(self, path: str, *, only_deleting: bool) -> int | None:
        query = (
            "SELECT min(job) FROM writes WHERE conversation = ? AND path = ? AND job > 0"
            " AND stage != 'proved' AND (left_kind = 'absent' OR NOT ?)"
        )
        job: int | None = self._ledger.value(query, self._conversation, os.fsencode(path), only_deleting)
        return job

    def hand_on(self, heir: str) -> None:
        query = (
            "UPDATE writes SET conversation = ?, stage = iif(stage = 'over', 'open', stage)"
            " WHERE conversation = ?"
        )
        self._ledger.execute(query, (heir, self._conversation))

    def _select(self, condition: str, *parameters: object) -> History:
        found: History = {}
        for row in self._ledger.execute(
            f"SELECT path, kind, digest, left_kind, left_digest FROM writes WHERE {condition} ORDER BY +id",
            (self._conversation, *parameters),
        ):
            found.setdefault(os.fsdecode(row[0]), []).append(
                TextChange(SavedText(*row[1:3]), SavedText(*row[3:]))
            )
        return found

    def mark_judged(self, job: Job, *, is_swept: bool) -> None:
        """Unless they are private, the job `is_swept`."""
        query = "UPDATE writes SET is_judged = TRUE, swept_at = ? WHERE job = ?"
        self._ledger.execute(query, (time.time_ns() if is_swept else None, job.id))

    def end_run(self, *, is_proved: bool) -> None:
        self._ledger.execute(
            "UPDATE writes SET stage = iif(?, 'proved', 'over') WHERE conversation = ? AND stage != 'proved'",
            (is_proved, self._conversation),
        )


def forget_old(ledger: Ledger) -> list[str]:
    """Returns the texts that are still needed."""
    unjudged = "stage != 'proved' AND job >= 0 AND NOT is_judged AND at < ?"
    reason = "its change was never judged, and is now too old for that. Check it with `lspfleet check`"
    note_expiry(
        ledger, f"SELECT conversation, path FROM writes WHERE {unjudged}", ledger.now() - RUN_SECONDS, reason
    )
    query = f"DELETE FROM writes WHERE at < ? - iif(job = {_BY_GIT} AND verdict = 'passed', ?, ?)"
    ledger.execute(query, (ledger.now(), EXPIRY_SECONDS, RUN_SECONDS))
    return ledger.column("SELECT digest FROM writes UNION SELECT left_digest FROM writes")
