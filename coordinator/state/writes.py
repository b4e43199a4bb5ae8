"""The rows for who wrote what. Runs inside the caller's transaction."""

import os
import time
from collections.abc import Collection, Mapping

from lspfleet.coordinator.state.baselines import EXPIRY_SECONDS, RUN_SECONDS, Text, TextChange
from lspfleet.coordinator.state.jobs import Job
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.coordinator.state.unchecked import note_expiry

# The job of a write that no server reads.
_NO_JOB = -1

# By real path, oldest first.
History = dict[str, list[TextChange]]


class Writes:
    """Reads and writes the record of who wrote which file, as one conversation sees it."""

    def __init__(self, ledger: Ledger, conversation: str) -> None:
        self._ledger = ledger
        self._conversation = conversation

    def add(self, job: Job, changes: Mapping[str, TextChange], *, shared: Collection[str] = ()) -> None:
        """They are about to revise the job. Those that are `shared` may as well be another's."""
        for path, change in changes.items():
            self._insert(self._conversation, path, change, (job.id, job.revision + 1), path not in shared)
            query = "DELETE FROM writes WHERE job = 0 AND conversation != '' AND path = ? AND digest IS ?"
            self._ledger.execute(query, (os.fsencode(path), change.old.digest))

    def add_unread(self, changes: Mapping[str, TextChange]) -> None:
        """Those of files that no server reads."""
        for path, change in changes.items():
            self._insert(self._conversation, path, change, (_NO_JOB, 0), True)

    def add_contested(self, changes: Mapping[str, TextChange]) -> None:
        """Unless another conversation claims them, the end of the run answers for them."""
        for path, change in changes.items():
            self._insert(self._conversation, path, change, (0, 0), False)

    def take_from(self, job: Job) -> None:
        """Leave its writes to the end of the run."""
        query = "UPDATE writes SET job = 0, is_judged = FALSE, swept_at = NULL WHERE job = ?"
        self._ledger.execute(query, (job.id,))

    def add_nobodys(self, changes: Mapping[str, TextChange]) -> None:
        for path, change in changes.items():
            self._insert("", path, change, (0, 0), True)

    def _insert(
        self, conversation: str, path: str, change: TextChange, job: tuple[int, int], is_claim: bool
    ) -> None:
        if change.is_real:
            self._ledger.execute(
                "INSERT INTO writes (conversation, path, job, revision, kind, digest, left_kind,"
                " left_digest, at, is_claim) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    conversation,
                    os.fsencode(path),
                    *job,
                    *change.old,
                    *change.new,
                    self._ledger.now(),
                    is_claim,
                ),
            )

    def claimed_since(self, moment: float, *, path: str | None = None, own_too: bool = True) -> History:
        condition = "iif(conversation = ?, ?, is_claim) AND at >= ?"
        if path is None:
            return self._select(condition, own_too, moment)
        return self._select(f"{condition} AND path = ?", own_too, moment, os.fsencode(path))

    def of_others_swept_since(self, nanoseconds: int) -> History:
        return self._select("conversation != ? AND swept_at > ?", nanoseconds)

    def unproved(self, *, only_unswept: bool = False) -> History:
        return self._select(
            "conversation = ? AND stage != 'proved' AND job >= 0 AND (swept_at IS NULL OR NOT ?)",
            only_unswept,
        )

    def unjudged(self) -> History:
        return self._select("conversation = ? AND stage != 'proved' AND job >= 0 AND NOT is_judged")

    def contested(self) -> History:
        return self._select("conversation = ? AND stage != 'proved' AND job = 0")

    def all(self) -> History:
        return self._select("conversation = ?")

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

    def has_any_in_this_run(self) -> bool:
        query = "SELECT 1 FROM writes WHERE conversation = ? AND stage = 'open' AND job >= 0"
        return bool(self._ledger.value(query, self._conversation))

    def _select(self, condition: str, *parameters: object) -> History:
        found: History = {}
        for row in self._ledger.execute(
            f"SELECT path, kind, digest, left_kind, left_digest FROM writes WHERE {condition} ORDER BY +id",
            (self._conversation, *parameters),
        ):
            found.setdefault(os.fsdecode(row[0]), []).append(TextChange(Text(*row[1:3]), Text(*row[3:])))
        return found

    def mark_judged(self, job: Job, swept_revision: int) -> None:
        """Those of later revisions have had a shortcut."""
        query = "UPDATE writes SET is_judged = TRUE, swept_at = iif(revision <= ?, ?, NULL) WHERE job = ?"
        self._ledger.execute(query, (swept_revision, time.time_ns(), job.id))

    def end_run(self, *, is_proved: bool) -> None:
        self._ledger.execute(
            "UPDATE writes SET stage = iif(?, 'proved', 'over') WHERE conversation = ? AND stage != 'proved'",
            (is_proved, self._conversation),
        )


def forget_old(ledger: Ledger) -> list[str]:
    """Returns the texts that are still needed."""
    unjudged = "conversation != '' AND stage != 'proved' AND job >= 0 AND NOT is_judged AND at < ?"
    reason = "its change was never judged, and is now too old for that. Check it with `lspfleet check`"
    note_expiry(
        ledger, f"SELECT conversation, path FROM writes WHERE {unjudged}", ledger.now() - RUN_SECONDS, reason
    )
    query = "DELETE FROM writes WHERE at < ? - iif(conversation = '', ?, ?)"
    ledger.execute(query, (ledger.now(), EXPIRY_SECONDS, RUN_SECONDS))
    return ledger.column("SELECT digest FROM writes UNION SELECT left_digest FROM writes")
