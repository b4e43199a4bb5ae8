"""The rows for what files held before an edit, and what was told. Runs inside the caller's transaction."""

import json
import os
import zlib
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.protocol import wire

EXPIRY_SECONDS = 3600
# Edits of one file this close together may be running side by side.
_OVERLAP_SECONDS = 10
# An edit that has not ended by then was probably denied.
_EDIT_SECONDS = 600

# schema.sql says what each is for.
Role = Literal["before", "reported"]


class Text(NamedTuple):
    """What a file held at one moment: a stored text, nothing, or something unknown."""

    kind: Literal["content", "absent", "unknown"]
    # The name of the stored content.
    digest: str | None = None


class TextChange(NamedTuple):
    """What a file held before and after."""

    old: Text
    new: Text


def load_changes(stored: str) -> dict[str, TextChange]:
    return {path: TextChange(*map(Text._make, each)) for path, each in json.loads(stored).items()}


class SavedBaseline(NamedTuple):
    """What a file held before an edit that has been announced."""

    text: Text
    # The name of a stored sweep from the same moment.
    recorded: str | None = None
    # None for the host's own copy, which is from the very moment of the edit.
    saved_at: float | None = None


class Baselines:
    """One conversation's baselines, by real path."""

    def __init__(self, ledger: Ledger, conversation: str) -> None:
        self._ledger = ledger
        self._conversation = conversation

    def save(self, texts: Mapping[str, Text], recorded: Mapping[str, str], *, may_overlap: bool) -> None:
        for path, text in texts.items():
            if not (may_overlap and self._is_under_way(path)):
                self._put(path, "before", text, recorded.get(path))

    def _is_under_way(self, path: str) -> bool:
        query = (
            "SELECT 1 FROM baselines"
            " WHERE conversation = ? AND role = 'before' AND path = ? AND saved_at > ? AND NOT is_passed"
        )
        return bool(
            self._ledger.value(query, self._conversation, _key(path), self._ledger.now() - _OVERLAP_SECONDS)
        )

    def mark_passed(self) -> None:
        query = "UPDATE baselines SET is_passed = TRUE WHERE conversation = ? AND role = 'before'"
        self._ledger.execute(query, (self._conversation,))

    def save_as_reported(self, texts: Mapping[str, Text]) -> None:
        for path, text in texts.items():
            self._put(path, "reported", text)

    def take(self, paths: Iterable[str], originals: Mapping[str, Text]) -> dict[str, SavedBaseline]:
        """Use up each path's baseline. `originals` are the host's, and come before what was saved."""
        found = {}
        for path in paths:
            saved = self._get(path, "before")
            original = SavedBaseline(originals[path], saved and saved.recorded) if path in originals else None
            if baseline := original or saved or self._get(path, "reported", _OVERLAP_SECONDS):
                found[path] = baseline
            self.forget([path])
        return found

    def give_back(self, texts: Mapping[str, Text]) -> None:
        """After a failure a baseline stays, until the next edit replaces it."""
        for path, text in texts.items():
            if not self._get(path, "before"):
                self._put(path, "before", text)

    def forget(self, paths: Iterable[str]) -> None:
        for path in paths:
            query = (
                "DELETE FROM baselines WHERE conversation = ? AND role IN ('before', 'reported') AND path = ?"
            )
            self._ledger.execute(query, (self._conversation, _key(path)))

    def abandon_edits(self) -> None:
        """The agent has gone on, so an edit whose end never came has failed or was denied."""
        query = "DELETE FROM baselines WHERE conversation = ? AND role = 'before'"
        self._ledger.execute(query, (self._conversation,))

    def _get(self, path: str, role: Role, younger_than: float = EXPIRY_SECONDS) -> SavedBaseline | None:
        row = self._ledger.execute(
            "SELECT kind, digest, recorded, saved_at FROM baselines"
            " WHERE conversation = ? AND role = ? AND path = ? AND saved_at > ?",
            (self._conversation, role, _key(path), self._ledger.now() - younger_than),
        ).fetchone()
        return SavedBaseline(Text._make(row[:2]), *row[2:]) if row else None

    def _put(self, path: str, role: Role, text: Text, recorded: str | None = None) -> None:
        self._ledger.execute(
            "INSERT OR REPLACE INTO baselines VALUES (?, ?, ?, ?, ?, ?, ?, FALSE)",
            (self._conversation, role, _key(path), *text, recorded, self._ledger.now()),
        )


def _key(path: str) -> bytes:
    """A path need not be UTF-8."""
    return os.fsencode(path)


def being_edited(ledger: Ledger) -> set[str]:
    """The files whose edit has begun and not ended, in any conversation that is at work."""
    paths = ledger.column(
        "SELECT path FROM baselines JOIN conversations c ON c.id = conversation"
        " WHERE role = 'before' AND saved_at > ? AND runner_id IS NOT NULL AND state IN ('idle', 'turn')",
        ledger.now() - _EDIT_SECONDS,
    )
    return set(map(os.fsdecode, paths))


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
    return ledger.column("SELECT digest FROM baselines UNION SELECT recorded FROM baselines")
