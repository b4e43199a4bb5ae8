"""The rows for what files held before an edit. Runs inside the caller's transaction."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from lspfleet.coordinator.state.ledger import Ledger

EXPIRY_SECONDS = 3600
# No run is taken to be longer.
RUN_SECONDS = 12 * 3600
# Edits of one file this close together may be running side by side.
_OVERLAP_SECONDS = 10
# An edit that has not ended by then was probably denied.
_EDIT_SECONDS = 600

# schema.sql says what each is for.
Role = Literal["before", "reported"]


class SavedText(NamedTuple):
    """What a path held at one moment. A link's text is its target, and a folder of packages is listed."""

    kind: Literal["content", "absent", "unknown", "link", "packages"]
    # The name of the stored text.
    digest: str | None = None

    @property
    def is_plain(self) -> bool:
        return self.kind not in ("link", "packages")


class TextChange(NamedTuple):
    """What a file held before and after."""

    old: SavedText
    new: SavedText

    @property
    def is_plain(self) -> bool:
        return self.old.is_plain and self.new.is_plain

    @property
    def is_real(self) -> bool:
        """Whether the two may differ."""
        return self.old != self.new or self.new.kind == "unknown"


def load_changes(stored: dict[str, list[list[Any]]]) -> dict[str, TextChange]:
    """From their form in JSON."""
    return {path: TextChange(*map(SavedText._make, each)) for path, each in stored.items()}


class SavedBaseline(NamedTuple):
    """What a file held before an edit that has been announced."""

    text: SavedText
    # None for the host's own copy, which is from the very moment of the edit.
    saved_at: float | None = None


class BaselineRows:
    """One conversation's baselines, by real path."""

    def __init__(self, ledger: Ledger, conversation: str) -> None:
        self._ledger = ledger
        self._conversation = conversation

    def save(self, texts: Mapping[str, SavedText], *, may_overlap: bool) -> None:
        for path, text in texts.items():
            if not (may_overlap and self.is_under_way(path)):
                self._put(path, "before", text)

    def is_under_way(self, path: str) -> bool:
        query = (
            "SELECT 1 FROM baselines"
            " WHERE conversation = ? AND role = 'before' AND path = ? AND saved_at > ? AND passed_at IS NULL"
        )
        return bool(
            self._ledger.value(query, self._conversation, _key(path), self._ledger.now() - _OVERLAP_SECONDS)
        )

    def mark_passed(self) -> None:
        query = (
            "UPDATE baselines SET passed_at = ifnull(passed_at, ?) WHERE conversation = ? AND role = 'before'"
        )
        self._ledger.execute(query, (self._ledger.now(), self._conversation))

    def unended(self) -> dict[str, tuple[float, float | None]]:
        """By path, when each edit began whose end has not come, and when the agent went on."""
        query = "SELECT path, saved_at, passed_at FROM baselines WHERE conversation = ? AND role = 'before'"
        rows = self._ledger.execute(query, (self._conversation,))
        return {os.fsdecode(path): (saved_at, passed_at) for path, saved_at, passed_at in rows}

    def has(self, path: str) -> bool:
        return bool(self._get(path, "before") or self._get(path, "reported", _OVERLAP_SECONDS))

    def left_lately(self, paths: Iterable[str]) -> dict[str, SavedText]:
        """What the last edit of each file left, if that has only just ended."""
        found = ((path, self._get(path, "reported", _OVERLAP_SECONDS)) for path in paths)
        return {path: each.text for path, each in found if each}

    def save_as_reported(self, texts: Mapping[str, SavedText]) -> None:
        for path, text in texts.items():
            self._put(path, "reported", text)

    def take(self, paths: Iterable[str], originals: Mapping[str, SavedText]) -> dict[str, SavedBaseline]:
        """Use up each path's baseline. `originals` are the host's, and come before what was saved."""
        found = {}
        for path in paths:
            saved = self._get(path, "before")
            original = SavedBaseline(originals[path]) if path in originals else None
            if baseline := original or saved or self._get(path, "reported", _OVERLAP_SECONDS):
                found[path] = baseline
            self.forget([path])
        return found

    def give_back(self, texts: Mapping[str, SavedText]) -> None:
        """After a failure a baseline stays, until the next edit replaces it."""
        for path, text in texts.items():
            if not self._get(path, "before"):
                self._put(path, "before", text, passed_at=0)

    def forget(self, paths: Iterable[str]) -> None:
        for path in paths:
            query = (
                "DELETE FROM baselines WHERE conversation = ? AND role IN ('before', 'reported') AND path = ?"
            )
            self._ledger.execute(query, (self._conversation, _key(path)))

    def _get(self, path: str, role: Role, younger_than: float = EXPIRY_SECONDS) -> SavedBaseline | None:
        row = self._ledger.execute(
            "SELECT kind, digest, saved_at FROM baselines"
            " WHERE conversation = ? AND role = ? AND path = ? AND saved_at > ?",
            (self._conversation, role, _key(path), self._ledger.now() - younger_than),
        ).fetchone()
        return SavedBaseline(SavedText._make(row[:2]), *row[2:]) if row else None

    def _put(self, path: str, role: Role, text: SavedText, passed_at: float | None = None) -> None:
        self._ledger.execute(
            "INSERT OR REPLACE INTO baselines VALUES (?, ?, ?, ?, ?, ?, ?)",
            (self._conversation, role, _key(path), *text, self._ledger.now(), passed_at),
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


def forget_old(ledger: Ledger) -> list[str]:
    """Returns the texts that are still needed."""
    oldest = ledger.now() - EXPIRY_SECONDS
    ledger.execute("DELETE FROM baselines WHERE saved_at < ?", (oldest,))
    return ledger.column("SELECT digest FROM baselines")
