"""The rows for what files held before an edit, and what was told. Runs inside the caller's transaction."""

import math
import os
import zlib
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.protocol import wire

EXPIRY_SECONDS = 3600
OVERDUE_SECONDS = 180
# Edits of one file this close together may be running side by side.
_OVERLAP_SECONDS = 10

# schema.sql says what each is for.
Role = Literal["before", "owed", "reported"]


class Text(NamedTuple):
    kind: Literal["content", "absent", "unknown"]
    # The name of the stored content.
    digest: str | None = None


class Baselines:
    """One conversation's baselines, by real path."""

    def __init__(self, ledger: Ledger, conversation: str) -> None:
        self._ledger, self._conversation = ledger, conversation

    def save(self, texts: Mapping[str, Text], *, may_overlap: bool) -> None:
        for path, text in texts.items():
            if not (self._get(path, "owed") or (may_overlap and self._get(path, "before", _OVERLAP_SECONDS))):
                self._put(path, "before", text)

    def save_as_reported(self, texts: Mapping[str, Text]) -> None:
        for path, text in texts.items():
            self._put(path, "reported", text)

    def find(self, paths: Iterable[str], originals: Mapping[str, Text]) -> dict[str, Text]:
        """The baseline of each path that has one. `originals` stand in for those that were not saved."""
        found = {}
        for path in paths:
            if text := self._get(path, "owed") or self._get(path, "before"):
                found[path] = text
            elif text := originals.get(path) or self._get(path, "reported", _OVERLAP_SECONDS):
                found[path] = text
                self._put(path, "before", text)
                self._drop(path, "reported")
        return found

    def owed(self, *, older_than: float = -math.inf) -> list[str]:
        paths = self._ledger.column(
            "SELECT path FROM baselines WHERE conversation = ? AND role = 'owed'"
            " AND ? - saved_at BETWEEN ? AND ?",
            *(self._conversation, self._ledger.now(), older_than, EXPIRY_SECONDS),
        )
        return list(map(os.fsdecode, paths))

    def hand_on(self, heir: str) -> None:
        """Make what is owed to this conversation owed to another."""
        self._ledger.execute(
            "UPDATE OR IGNORE baselines SET conversation = ? WHERE conversation = ? AND role = 'owed'",
            (heir, self._conversation),
        )

    def close(self, *, reported: Iterable[str], pending: Iterable[str], failed: Iterable[str]) -> None:
        """A baseline is used up by a report. After a failure it stays, until the next edit replaces it."""
        for path in reported:
            self._drop(path, "before")
            self._drop(path, "owed")
        for path in failed:
            self._change_role(path, "owed", "before")
        for path in pending:
            self._change_role(path, "before", "owed")
            if not self._get(path, "owed"):
                self._put(path, "owed", Text("unknown"))

    def forget(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._drop(path, "before")

    def _get(self, path: str, role: Role, younger_than: float = EXPIRY_SECONDS) -> Text | None:
        row = self._ledger.execute(
            "SELECT kind, digest FROM baselines"
            " WHERE conversation = ? AND role = ? AND path = ? AND saved_at > ?",
            (self._conversation, role, _key(path), self._ledger.now() - younger_than),
        ).fetchone()
        return Text._make(row) if row else None

    def _put(self, path: str, role: Role, text: Text) -> None:
        self._ledger.execute(
            "INSERT OR REPLACE INTO baselines VALUES (?, ?, ?, ?, ?, ?)",
            (self._conversation, role, _key(path), *text, self._ledger.now()),
        )

    def _drop(self, path: str, role: Role) -> None:
        query = "DELETE FROM baselines WHERE conversation = ? AND role = ? AND path = ?"
        self._ledger.execute(query, (self._conversation, role, _key(path)))

    def _change_role(self, path: str, old: Role, new: Role) -> None:
        self._ledger.execute(
            "UPDATE OR REPLACE baselines SET role = ? WHERE conversation = ? AND role = ? AND path = ?",
            (new, self._conversation, old, _key(path)),
        )


def _key(path: str) -> bytes:
    """A path need not be UTF-8."""
    return os.fsencode(path)


def tell(ledger: Ledger, conversation: str, fact: str) -> bool:
    """Note that the conversation is being told this. Returns whether that is news to it."""
    key = f"{zlib.crc32(wire.encode({conversation: fact})):08x}"
    was_told = ledger.value("SELECT 1 FROM told WHERE key = ?", key)
    ledger.execute("INSERT OR REPLACE INTO told VALUES (?, ?)", (key, ledger.now()))
    return not was_told


def forget_old(ledger: Ledger) -> list[str]:
    """Returns the texts that are still needed."""
    oldest = ledger.now() - EXPIRY_SECONDS
    ledger.execute("DELETE FROM baselines WHERE saved_at < ?", (oldest,))
    ledger.execute("DELETE FROM told WHERE at < ?", (oldest,))
    return ledger.column("SELECT DISTINCT digest FROM baselines WHERE digest IS NOT NULL")
