"""The record of what each conversation has been told, so that nothing is said twice.

It runs inside the caller's transaction.
"""

import json
import os
import zlib
from collections.abc import Iterable

from lspfleet.coordinator.state.baselines import EXPIRY_SECONDS
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.findings.fingerprints import Fingerprints
from lspfleet.protocol import wire

# An SQL condition: an error on an account is none that work in progress causes by nature.
IS_LASTING = "json_extract(diagnostic, '$.transient') IS NULL"
_OWN_ERRORS = "SELECT id FROM account WHERE conversation = ?"


class ToldRecord:
    """One conversation's record. schema.sql explains the kinds of row."""

    def __init__(self, ledger: Ledger, conversation: str) -> None:
        self._ledger = ledger
        self._conversation = conversation

    def is_news(self, fact: str) -> bool:
        """It will not be the next time."""
        key = f"{zlib.crc32(wire.encode({self._conversation: fact})):08x}"
        query = "UPDATE told SET at = ? WHERE kind = 'fact' AND key = ?"
        if self._ledger.execute(query, (self._ledger.now(), key)).rowcount:
            return False
        self._ledger.execute(
            "INSERT INTO told (kind, key, at) VALUES ('fact', ?, ?)", (key, self._ledger.now())
        )
        return True

    def findings(self, job_id: int) -> Fingerprints:
        found: Fingerprints = {}
        for path, key in self._ledger.execute("SELECT path, key FROM told WHERE job = ?", (job_id,)):
            found.setdefault(os.fsdecode(path), []).append(key)
        return found

    def add_findings(self, job_id: int, findings: Fingerprints) -> None:
        query = "INSERT INTO told (kind, key, at, job, path) VALUES ('finding', ?, ?, ?, ?)"
        for path, keys in findings.items():
            for key in keys:
                self._ledger.execute(query, (key, self._ledger.now(), job_id, os.fsencode(path)))

    def forget_findings(self, job_id: int, paths: Iterable[str] | None = None) -> None:
        if paths is None:
            self._ledger.execute("DELETE FROM told WHERE job = ?", (job_id,))
        for path in paths or ():
            self._ledger.execute("DELETE FROM told WHERE job = ? AND path = ?", (job_id, os.fsencode(path)))

    def add_errors_of(self, job_id: int) -> None:
        self._add_errors("error", f"job = ? AND {IS_LASTING}", job_id)

    def add_errors(self, ids: list[int], *, at_a_stop: bool = False) -> None:
        for kind in ("error", "stop") if at_a_stop else ("error",):
            self._add_errors(kind, "id IN (SELECT value FROM json_each(?))", json.dumps(ids))

    def errors_at_stops(self) -> set[int]:
        query = f"SELECT error FROM told WHERE kind = 'stop' AND error IN ({_OWN_ERRORS})"
        return set(self._ledger.column(query, self._conversation))

    def _add_errors(self, kind: str, condition: str, *parameters: object) -> None:
        self._ledger.execute(
            "INSERT OR IGNORE INTO told (kind, at, error) SELECT ?, ?, id FROM account"
            f" WHERE conversation = ? AND state = 'there' AND {condition}",
            (kind, self._ledger.now(), self._conversation, *parameters),
        )

    def lacks_errors_at_the_end(self) -> bool:
        """Whether its account has one that no stop has named."""
        query = (
            f"{_OWN_ERRORS} AND state != 'gone'"
            " AND NOT EXISTS (SELECT 1 FROM told WHERE error = account.id AND kind = 'stop')"
        )
        return bool(self._ledger.value(query, self._conversation))

    def take_fixed_errors(self) -> list[int]:
        """The job of each error that it has heard of and that is gone. Each counts once."""
        gone = "FROM account WHERE conversation = ? AND state = 'gone'"
        query = (
            f"SELECT job {gone} AND EXISTS (SELECT 1 FROM told WHERE kind = 'error' AND error = account.id)"
        )
        jobs: list[int] = self._ledger.column(query, self._conversation)
        query = f"DELETE FROM told WHERE kind = 'error' AND error IN (SELECT id {gone})"
        self._ledger.execute(query, (self._conversation,))
        return jobs

    def forget_errors(self) -> None:
        self._ledger.execute(f"DELETE FROM told WHERE error IN ({_OWN_ERRORS})", (self._conversation,))


def forget_old(ledger: Ledger) -> None:
    ledger.execute("DELETE FROM told WHERE kind = 'fact' AND at < ?", (ledger.now() - EXPIRY_SECONDS,))
