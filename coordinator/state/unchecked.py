"""The rows for what could not be judged, until the conversation has been told.

It runs inside the caller's transaction.
"""

import itertools
import json
import os
from collections.abc import Mapping

from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.protocol.results import FileOutcome

_MOST_PATHS = 100
_EXPIRY_SECONDS = 30 * 86_400


class UncheckedPaths:
    """One conversation's files and folders that were not judged, each with the cause."""

    def __init__(self, ledger: Ledger, conversation: str) -> None:
        self._ledger = ledger
        self._conversation = conversation

    def add(self, outcomes: Mapping[str, FileOutcome]) -> None:
        """Of very many, the rest are named by their common folder."""
        kept = dict(itertools.islice(outcomes.items(), _MOST_PATHS))
        if rest := list(outcomes)[_MOST_PATHS:]:
            kept[os.path.commonpath(rest)] = outcomes[rest[0]]
        for path, outcome in kept.items():
            self._ledger.execute(
                "INSERT OR REPLACE INTO unchecked VALUES (?, ?, ?, ?)",
                (self._conversation, os.fsencode(path), json.dumps(outcome), self._ledger.now()),
            )

    def add_lasting_trouble(self, paths: list[str], reason: str) -> None:
        self.add(dict.fromkeys(paths, FileOutcome(status="unavailable", reason=reason, server=None)))

    def add_incident(self, paths: list[str], reason: str) -> None:
        """Unlike a lasting trouble, it is told again if it happens again."""
        outcome = FileOutcome(status="unavailable", reason=reason, server=None, is_incident=True)
        self.add(dict.fromkeys(paths, outcome))

    def take(self) -> dict[str, FileOutcome]:
        rows = self._ledger.take("path, outcome", "unchecked WHERE conversation = ?", self._conversation)
        return {os.fsdecode(path): json.loads(outcome) for path, outcome in rows}

    def hand_on(self, heir: str) -> None:
        query = "UPDATE OR REPLACE unchecked SET conversation = ? WHERE conversation = ?"
        self._ledger.execute(query, (heir, self._conversation))


def note_expiry(ledger: Ledger, query: str, oldest: float, reason: str) -> None:
    """Nothing is dropped for its age in silence. The query gives a conversation and a path for each row."""
    for conversation, rows in itertools.groupby(sorted(ledger.execute(query, (oldest,))), lambda row: row[0]):
        UncheckedPaths(ledger, conversation).add_incident([os.fsdecode(path) for _, path in rows], reason)


def forget_old(ledger: Ledger) -> None:
    ledger.execute("DELETE FROM unchecked WHERE at < ?", (ledger.now() - _EXPIRY_SECONDS,))
