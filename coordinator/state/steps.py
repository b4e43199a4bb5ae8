"""The rows for the tool calls under way, and the work trees that they can write to.

It runs inside the caller's transaction.
"""

import json
import os
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from lspfleet.coordinator.state.baselines import EXPIRY_SECONDS, RUN_SECONDS
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.coordinator.state.unchecked import note_expiry


class Step(NamedTuple):
    """A tool call whose writes have not all been looked for. schema.sql says what each field is for."""

    id: str
    since: float
    phase: Literal["running", "background", "missed"]
    names: list[int]
    only_reads: bool = False
    folder: str = ""
    paths: list[str] | None = None
    until: float | None = None


class WatchedTree(NamedTuple):
    """A work tree that a conversation's steps can write to. schema.sql says what each field is for."""

    top: str
    state: str
    seen_at: float
    reported_state: str
    reported_seen_at: float
    reported_at: float
    parents: list[str]
    own_commits: dict[str, list[str]]


class StepRows:
    """Reads and writes the steps and watches of one conversation."""

    def __init__(self, ledger: Ledger, conversation: str) -> None:
        self._ledger = ledger
        self._conversation = conversation

    def under_way(self) -> list[Step]:
        return self._select("conversation = ? AND phase != 'missed'")

    def missed(self) -> list[Step]:
        return self._select("conversation = ? AND phase = 'missed'")

    def of_others(self, top: str) -> list[Step]:
        """Those of live conversations that can write to this work tree."""
        return self._select(
            "conversation != ? AND conversation IN (SELECT conversation FROM watches WHERE top = ?)"
            " AND until IS NULL"
            " AND conversation IN (SELECT id FROM conversations WHERE runner_id IS NOT NULL)",
            os.fsencode(top),
        )

    def _select(self, condition: str, *parameters: object) -> list[Step]:
        query = f"SELECT {', '.join(Step._fields)} FROM steps WHERE {condition}"
        rows = self._ledger.execute(query, (self._conversation, *parameters))
        return [Step._make((*row[:3], *map(json.loads, row[3:-1]), row[-1])) for row in rows]

    def put(self, step: Step) -> None:
        query = "INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self._ledger.execute(query, (self._conversation, *step[:3], step.until, *map(json.dumps, step[3:-1])))

    def end(self, steps: Iterable[Step]) -> None:
        for step in steps:
            query = "DELETE FROM steps WHERE conversation = ? AND id = ? AND phase = ?"
            self._ledger.execute(query, (self._conversation, step.id, step.phase))

    def watches(self) -> dict[str, WatchedTree]:
        query = f"SELECT {', '.join(WatchedTree._fields)} FROM watches WHERE conversation = ? ORDER BY top"
        return {watch.top: watch for watch in map(_watch, self._ledger.execute(query, (self._conversation,)))}

    def tops(self) -> list[str]:
        query = "SELECT top FROM watches WHERE conversation = ?"
        return list(map(os.fsdecode, self._ledger.column(query, self._conversation)))

    def is_watched_by_others(self, top: str) -> bool:
        query = "SELECT 1 FROM watches WHERE conversation != ? AND top = ?"
        return bool(self._ledger.value(query, self._conversation, os.fsencode(top)))

    def latest_state(self, top: str) -> str | None:
        """Of any conversation."""
        query = "SELECT state FROM watches WHERE top = ? ORDER BY seen_at DESC"
        name: str | None = self._ledger.value(query, os.fsencode(top))
        return name

    def watch(self, watch: WatchedTree) -> None:
        self._ledger.execute(
            "INSERT OR REPLACE INTO watches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (self._conversation, os.fsencode(watch.top), *watch[1:-2], *map(json.dumps, watch[-2:])),
        )

    def mark_reported(self) -> None:
        """No call from before now can still turn out to have been missed."""
        self._ledger.execute(
            "UPDATE watches SET reported_state = state, reported_seen_at = seen_at, reported_at = ?"
            " WHERE conversation = ?",
            (self._ledger.now(), self._conversation),
        )

    def forget_parents(self) -> None:
        self._ledger.execute(
            "UPDATE watches SET parents = '[]' WHERE conversation = ?", (self._conversation,)
        )

    def unwatch(self, top: str) -> None:
        query = "DELETE FROM watches WHERE conversation = ? AND top = ?"
        self._ledger.execute(query, (self._conversation, os.fsencode(top)))

    def hand_on(self, heir: str) -> None:
        """Its steps become missed ones of the heir, who thus looks for what they wrote. It may be its own."""
        query = (
            "UPDATE OR REPLACE steps SET conversation = ?, phase = 'missed', until = ifnull(until, ?)"
            " WHERE conversation = ?"
        )
        self._ledger.execute(query, (heir, self._ledger.now(), self._conversation))


def _watch(row: tuple[Any, ...]) -> WatchedTree:
    return WatchedTree._make((os.fsdecode(row[0]), *row[1:-2], *map(json.loads, row[-2:])))


def forget_old(ledger: Ledger) -> list[WatchedTree]:
    """Returns the watches that are left."""
    oldest = ledger.now() - RUN_SECONDS
    # A call whose start was never seen has no time. It is as old as its conversation's last request.
    last_active = "SELECT active_at FROM conversations WHERE id = steps.conversation"
    is_old = f"coalesce(nullif(since, 0), ({last_active}), 0) < ?"
    query = f"SELECT DISTINCT conversation, top FROM steps JOIN watches USING (conversation) WHERE {is_old}"
    note_expiry(ledger, query, oldest, "a command there was never seen to end. Check with `lspfleet check`")
    ledger.execute(f"DELETE FROM steps WHERE {is_old}", (oldest,))
    ledger.execute(
        "DELETE FROM watches WHERE max(seen_at, reported_at) < ?1 - iif(conversation IN"
        " (SELECT id FROM conversations WHERE runner_id IS NOT NULL UNION SELECT conversation FROM steps),"
        " ?2, ?3)",
        (ledger.now(), RUN_SECONDS, EXPIRY_SECONDS),
    )
    return list(map(_watch, ledger.execute(f"SELECT {', '.join(WatchedTree._fields)} FROM watches")))
