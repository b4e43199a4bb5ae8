"""The rows for the tool calls under way, and the work trees that they can write to.

It runs inside the caller's transaction.
"""

import json
import os
from typing import NamedTuple

from lspfleet.coordinator.state.baselines import EXPIRY_SECONDS, TextChange, load_changes
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.coordinator.state.writes import RUN_SECONDS

# Each costs time at both ends of every step.
_MOST_WATCHES = 8


class Step(NamedTuple):
    """A tool call that is under way. schema.sql says what each field is for."""

    id: str
    since: float
    is_background: bool
    names: list[int]
    git_calls: list[tuple[str, list[str]]]


class Watch(NamedTuple):
    """A work tree that a conversation's steps can write to. schema.sql says what each field is for."""

    top: str
    snapshot: str
    seen_at: float
    # By real path.
    brought_in: dict[str, TextChange]


class Steps:
    """Reads and writes the steps and watches of one conversation."""

    def __init__(self, ledger: Ledger, conversation: str) -> None:
        self._ledger = ledger
        self._conversation = conversation

    def under_way(self) -> list[Step]:
        return self._select("conversation = ?")

    def of_others(self, top: str) -> list[Step]:
        """Those of live conversations that can write to this work tree."""
        return self._select(
            "conversation != ? AND conversation IN (SELECT conversation FROM watches WHERE top = ?)"
            " AND conversation IN (SELECT id FROM conversations WHERE runner_id IS NOT NULL)",
            os.fsencode(top),
        )

    def _select(self, condition: str, *parameters: object) -> list[Step]:
        query = f"SELECT id, since, is_background, names, git_calls FROM steps WHERE {condition}"
        rows = self._ledger.execute(query, (self._conversation, *parameters))
        return [Step._make((*row[:-2], *map(json.loads, row[-2:]))) for row in rows]

    def put(self, step: Step) -> None:
        query = "INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?)"
        self._ledger.execute(query, (self._conversation, *step[:-2], *map(json.dumps, step[-2:])))

    def end(self, steps: list[Step]) -> None:
        for step in steps:
            query = "DELETE FROM steps WHERE conversation = ? AND id = ?"
            self._ledger.execute(query, (self._conversation, step.id))

    def watches(self) -> dict[str, Watch]:
        rows = self._ledger.execute(
            f"SELECT {', '.join(Watch._fields)} FROM watches WHERE conversation = ?"
            " ORDER BY seen_at DESC LIMIT ?",
            (self._conversation, _MOST_WATCHES),
        )
        return {watch.top: watch for watch in map(_watch, rows)}

    def is_watching(self, top: str) -> bool:
        query = "SELECT 1 FROM watches WHERE conversation = ? AND top = ?"
        return bool(self._ledger.value(query, self._conversation, os.fsencode(top)))

    def latest_snapshot(self, top: str) -> str | None:
        """Of any conversation."""
        query = "SELECT snapshot FROM watches WHERE top = ? ORDER BY seen_at DESC"
        name: str | None = self._ledger.value(query, os.fsencode(top))
        return name

    def watch(self, watch: Watch) -> None:
        self._ledger.execute(
            "INSERT OR REPLACE INTO watches VALUES (?, ?, ?, ?, ?)",
            (self._conversation, os.fsencode(watch.top), *watch[1:-1], json.dumps(watch.brought_in)),
        )

    def unwatch(self, top: str) -> None:
        query = "DELETE FROM watches WHERE conversation = ? AND top = ?"
        self._ledger.execute(query, (self._conversation, os.fsencode(top)))


def _watch(row: tuple[bytes, str, float, str]) -> Watch:
    return Watch(os.fsdecode(row[0]), *row[1:-1], load_changes(row[-1]))


def forget_old(ledger: Ledger) -> list[Watch]:
    """Returns the watches that are left."""
    ledger.execute("DELETE FROM steps WHERE since < ?", (ledger.now() - RUN_SECONDS,))
    ledger.execute(
        "DELETE FROM watches WHERE seen_at < ?1 - iif(conversation IN"
        " (SELECT id FROM conversations WHERE runner_id IS NOT NULL UNION SELECT conversation FROM steps),"
        " ?2, ?3)",
        (ledger.now(), RUN_SECONDS, EXPIRY_SECONDS),
    )
    return list(map(_watch, ledger.execute(f"SELECT {', '.join(Watch._fields)} FROM watches")))
