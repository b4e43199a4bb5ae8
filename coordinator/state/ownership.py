"""The states of a conversation, and who owns it. Every method runs inside a transaction of the caller's.

idle <-> turn        idle, turn, settled, failed -> cleaning
settled -> turn      cleaning, failed -> settled, or no owner        cleaning -> failed
"""

from typing import Literal, NamedTuple, get_args

from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.errors import CleanupFailed, FleetError, OwnedElsewhere, OwnershipLost, Settled
from lspfleet.protocol.requests import ConversationHandle, Runner

# When cleanups join, the purpose that comes later here wins.
Purpose = Literal["settle", "lapse", "release", "dispose"]
_REMEMBERED_CONVERSATIONS = 10_000


class ConversationRow(NamedTuple):
    """One conversation, as the ledger has it."""

    id: str
    epoch: int
    runner_id: str | None
    state: str
    purpose: Purpose | None
    cause: str | None
    lapsed_from: str | None

    def is_held(self, runner: Runner) -> bool:
        return runner.id in (self.runner_id, self.lapsed_from)


def cleanup_failed(conversation: str, cause: str | None) -> CleanupFailed:
    return CleanupFailed(f"the cleanup of conversation {conversation!r} failed: {cause}. Retry later")


def fence(conversation: str, purpose: Purpose | None) -> FleetError:
    if purpose in ("settle", None):
        return Settled(f"conversation {conversation!r} is settled. Begin a turn to use it again")
    return OwnershipLost(f"conversation {conversation!r} was released. Claim it again to use it")


class Ownership:
    """Moves conversations between their states and their owners."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def get(self, conversation: str) -> ConversationRow | None:
        row = self._ledger.execute(
            "SELECT id, epoch, runner_id, state, purpose, cause, lapsed_from FROM conversations WHERE id = ?",
            (conversation,),
        ).fetchone()
        return ConversationRow._make(row) if row else None

    def runner(self, runner_id: str) -> Runner:
        query = "SELECT name, pid, identity, attended FROM runners WHERE id = ?"
        return Runner(*self._ledger.execute(query, (runner_id,)).fetchone())

    def runners(self) -> list[Runner]:
        query = "SELECT name, pid, identity, attended FROM runners"
        return [Runner(*row) for row in self._ledger.execute(query)]

    def owned_by(self, runner: Runner) -> list[str]:
        return self._ledger.column("SELECT id FROM conversations WHERE runner_id = ?", runner.id)

    def claim(self, conversation: str, runner: Runner, keep_warm: bool) -> ConversationHandle:
        found = self.get(conversation)
        if found and found.runner_id not in (None, runner.id):
            owner = self.runner(found.runner_id)
            where = "detached" if owner.pid is None else f"pid {owner.pid}"
            raise OwnedElsewhere(
                f"conversation {conversation!r} is owned by {owner.name!r} ({where}). "
                "Route the turn there, or pass take_over=True"
            )
        if found and found.runner_id:
            # An owner who asks again wants to stay, even if an earlier dispose has yet to succeed.
            self._ledger.execute(
                "UPDATE conversations SET keep_warm = ?, active_at = ?,"
                " purpose = iif(state = 'failed', 'settle', purpose) WHERE id = ?",
                (keep_warm, self._ledger.now(), conversation),
            )
            return ConversationHandle(conversation, found.epoch, self._ledger.id)
        epoch = found.epoch if found else self._ledger.value("SELECT epoch_floor FROM fleet")
        if not (found and found.is_held(runner)):
            epoch += 1
        self._register(runner)
        self._ledger.execute(
            "INSERT INTO conversations (id, epoch, runner_id, state, keep_warm, active_at)"
            " VALUES (?1, ?2, ?3, 'idle', ?4, ?5) ON CONFLICT (id) DO UPDATE SET"
            " epoch = ?2, runner_id = ?3, state = 'idle', keep_warm = ?4, active_at = ?5, lapsed_from = NULL",
            (conversation, epoch, runner.id, keep_warm, self._ledger.now()),
        )
        self._ledger.event("claimed", f"by {runner.name}, epoch {epoch}", conversation=conversation)
        return ConversationHandle(conversation, epoch, self._ledger.id)

    def _register(self, runner: Runner) -> None:
        self._ledger.execute(
            "INSERT INTO runners VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (id) DO UPDATE SET attended = ?5",
            (runner.id, runner.name, runner.pid, runner.identity, runner.attended),
        )

    def held(self, handle: ConversationHandle, runner: Runner) -> ConversationRow:
        """The conversation, if the handle is still good for it."""
        if handle.ledger != self._ledger.id:
            raise OwnershipLost(
                f"the ledger was rebuilt since {handle.conversation!r} was claimed. Claim it again"
            )
        found = self.get(handle.conversation)
        if found is None or found.epoch != handle.epoch or not found.is_held(runner):
            raise fence(handle.conversation, "release")
        return found

    def admit(self, handle: ConversationHandle, runner: Runner, *, begin_turn: bool = False) -> None:
        """Let a request or a turn through, or raise why not. A claim that has only lapsed is renewed."""
        found = self.held(handle, runner)
        if found.state == "failed":
            raise cleanup_failed(found.id, found.cause)
        if found.state == "cleaning" or (found.state == "settled" and not begin_turn):
            raise fence(found.id, found.purpose)
        if found.runner_id is None:
            self._register(runner)
            self._ledger.execute(
                "UPDATE conversations SET runner_id = ?, lapsed_from = NULL WHERE id = ?",
                (runner.id, found.id),
            )
        if begin_turn:
            self._ledger.execute("UPDATE conversations SET state = 'turn' WHERE id = ?", (found.id,))
        self.touch(found.id)

    def is_in_use(self, handle: ConversationHandle, runner: Runner, ttl_seconds: float) -> bool:
        """Whether `admit` would only move the claim's clock, and by too little to matter. It just reads."""
        query = (
            "SELECT 1 FROM conversations WHERE id = ? AND epoch = ? AND runner_id = ?"
            " AND state IN ('idle', 'turn') AND active_at > ?"
        )
        recently = self._ledger.now() - ttl_seconds / 100
        found = self._ledger.value(query, handle.conversation, handle.epoch, runner.id, recently)
        return bool(found) and handle.ledger == self._ledger.id

    def touch(self, conversation: str) -> None:
        query = "UPDATE conversations SET active_at = ? WHERE id = ?"
        self._ledger.execute(query, (self._ledger.now(), conversation))

    def end_turn(self, conversation: str) -> None:
        self._ledger.execute(
            "UPDATE conversations SET state = 'idle', active_at = ? WHERE id = ? AND state = 'turn'",
            (self._ledger.now(), conversation),
        )

    def begin_cleanup(self, found: ConversationRow, purpose: Purpose) -> None:
        if found.runner_id is None:  # lapsed, so there is nothing to clean
            self._ledger.execute(
                "UPDATE conversations SET state = 'settled', lapsed_from = iif(?, lapsed_from, NULL)"
                " WHERE id = ?",
                (purpose == "settle", found.id),
            )
            return
        if found.state == "settled" and purpose == "lapse":
            self._disown(found, "lapse", "settled")
            return
        joined = max(purpose, found.purpose or purpose, key=get_args(Purpose).index)
        self._ledger.execute(
            "UPDATE conversations SET state = 'cleaning', purpose = ?, cause = NULL WHERE id = ?",
            (joined, found.id),
        )

    def end_cleanup(self, conversation: str, failure: str | None) -> None:
        found = self.get(conversation)
        assert found is not None
        if failure:
            # Whoever asked for a release is told that it failed, so it must not go on to happen by itself.
            self._ledger.execute(
                "UPDATE conversations SET state = 'failed', cause = ?,"
                " purpose = iif(purpose = 'release', 'settle', purpose) WHERE id = ?",
                (failure, conversation),
            )
            self._ledger.event("cleanup_failed", failure, conversation=conversation)
        elif found.purpose == "settle":
            self._ledger.execute(
                "UPDATE conversations SET state = 'settled', purpose = NULL, cause = NULL, active_at = ?"
                " WHERE id = ?",
                (self._ledger.now(), conversation),
            )
        else:
            self._disown(found, found.purpose, "idle")

    def _disown(self, found: ConversationRow, purpose: Purpose | None, state: str) -> None:
        lapsed = purpose == "lapse"
        self._ledger.execute(
            "UPDATE conversations SET runner_id = NULL, state = ?, purpose = NULL, cause = NULL,"
            " lapsed_from = ?, active_at = ? WHERE id = ?",
            (state, found.runner_id if lapsed else None, self._ledger.now(), found.id),
        )
        self._ledger.execute(
            "DELETE FROM runners WHERE id = ?1"
            " AND NOT EXISTS (SELECT 1 FROM conversations WHERE runner_id = ?1)",
            (found.runner_id,),
        )
        self._ledger.event("lapsed" if lapsed else "disowned", "it has no owner now", conversation=found.id)

    def lapsed(self, ttl_seconds: float) -> list[str]:
        return self._ledger.column(
            """
            SELECT c.id FROM runners r JOIN conversations c ON c.runner_id = r.id
            WHERE c.active_at <= ? AND c.state != 'cleaning' AND NOT (c.state = 'turn' AND r.attended)
                AND c.id NOT IN (SELECT conversation FROM leases UNION SELECT conversation FROM waiters)
            """,
            self._ledger.now() - ttl_seconds,
        )

    def forget_old(self) -> None:
        forgotten = self._ledger.take(
            "epoch",
            "conversations WHERE id IN (SELECT id FROM conversations WHERE runner_id IS NULL"
            " ORDER BY active_at DESC LIMIT -1 OFFSET ?)",
            _REMEMBERED_CONVERSATIONS,
        )
        if forgotten:
            self._ledger.execute("UPDATE fleet SET epoch_floor = max(epoch_floor, ?)", max(forgotten))
