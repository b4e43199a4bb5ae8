"""The ledger's rows for waiters, slots and leases. Runs inside the caller's transaction."""

from lspfleet.config.launch import Launch
from lspfleet.coordinator.state.ledger import Ledger


class LeaseRows:
    """Reads and writes who waits for a server, who has one in its slot, and who is using one."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def lease_own_server(self, ticket: int, conversation: str, key: str, operation: str) -> int | None:
        """The usual request. It takes no room and overtakes nobody, so the policy has nothing to decide."""
        server_id: int | None = self._ledger.value(
            "SELECT id FROM slots JOIN servers ON id = server_id"
            " WHERE conversation = ? AND key = ? AND state = 'ready' AND outdated IS NULL"
            " AND NOT EXISTS (SELECT 1 FROM waiters)",
            *(conversation, key),
        )
        if server_id is not None:
            self._lease(ticket, conversation, server_id, operation)
        return server_id

    def _lease(self, ticket: int, conversation: str, server_id: int, operation: str) -> None:
        self._ledger.execute(
            "INSERT INTO leases VALUES (?, ?, ?, ?, ?)",
            (ticket, conversation, server_id, operation, self._ledger.now()),
        )

    def enqueue(self, ticket: int, conversation: str, launch: Launch, operation: str) -> None:
        """Join the queue, at the place that is held for this conversation and key if there is one."""
        held = self._ledger.take(
            "key, since, operation", "waiters WHERE conversation = ? AND held_until IS NOT NULL", conversation
        )
        since = min(
            [since for key, since, was in held if key == launch.key and was != "job"],
            default=self._ledger.now(),
        )
        self._ledger.execute(
            "INSERT INTO waiters VALUES (?, ?, ?, ?, ?, ?, ?, NULL)",
            (ticket, conversation, launch.key, launch.name, launch.root, operation, since),
        )

    def waiting(self) -> list[int]:
        return self._ledger.column("SELECT ticket FROM waiters")

    def has_slot_or_place(self, conversation: str) -> bool:
        query = (
            "SELECT 1 FROM slots WHERE conversation = ?1 UNION SELECT 1 FROM waiters WHERE conversation = ?1"
        )
        return bool(self._ledger.value(query, conversation))

    def has_place(self, conversation: str) -> bool:
        query = "SELECT 1 FROM waiters WHERE conversation = ? AND operation != 'job'"
        return bool(self._ledger.value(query, conversation))

    def slot_server(self, conversation: str) -> int | None:
        query = "SELECT server_id FROM slots WHERE conversation = ?"
        server_id: int | None = self._ledger.value(query, conversation)
        return server_id

    def dismiss(self, ticket: int) -> None:
        self._ledger.execute("DELETE FROM waiters WHERE ticket = ?", (ticket,))

    def hold_place(self, ticket: int, until: float) -> None:
        self._ledger.execute("UPDATE waiters SET held_until = ? WHERE ticket = ?", (until, ticket))

    def grant(self, ticket: int, server_id: int, protect_until: float) -> bool:
        """Point the waiter's slot at the server. Returns whether it got a lease: only a live caller does."""
        [(conversation, operation, held)] = self._ledger.take(
            "conversation, operation, held_until", "waiters WHERE ticket = ?", ticket
        )
        self._ledger.execute("INSERT OR IGNORE INTO slots VALUES (?, ?, NULL)", (conversation, server_id))
        if held is not None:
            self.protect(conversation, protect_until)
        if held is not None or operation == "warm":
            return False
        self._lease(ticket, conversation, server_id, operation)
        return True

    def give_back(self, ticket: int) -> tuple[str, int] | None:
        """End the ticket's lease, if it has one. Returns its conversation and server."""
        taken = self._ledger.take("conversation, server_id", "leases WHERE ticket = ?", ticket)
        lease: tuple[str, int] | None = taken[0] if taken else None
        if lease:
            self._ledger.execute(
                "UPDATE servers SET used_at = ? WHERE id = ?", (self._ledger.now(), lease[1])
            )
        return lease

    def protect(self, conversation: str, until: float) -> None:
        # Protection is not renewed once someone else needs the room. That is what bounds it.
        self._ledger.execute(
            "UPDATE slots SET protected_until = ? WHERE conversation = ? AND (SELECT state != 'draining'"
            " OR (protected_until IS NULL AND cold_seconds IS NULL) FROM servers WHERE id = server_id)",
            (until, conversation),
        )

    def unprotect(self, conversation: str) -> None:
        self._ledger.execute(
            "UPDATE slots SET protected_until = NULL WHERE conversation = ? AND protected_until IS NOT NULL",
            (conversation,),
        )

    def extend_protection(self, server_id: int, until: float) -> None:
        self._ledger.execute(
            "UPDATE slots SET protected_until = ? WHERE server_id = ? AND protected_until IS NOT NULL",
            (until, server_id),
        )

    def empty_slot(self, conversation: str) -> None:
        self._ledger.execute("DELETE FROM slots WHERE conversation = ?", (conversation,))

    def revoke_from(self, conversation: str) -> None:
        self._ledger.execute("DELETE FROM waiters WHERE conversation = ?", (conversation,))
        for ticket in self._ledger.column("SELECT ticket FROM leases WHERE conversation = ?", conversation):
            self.give_back(ticket)

    def revoke_on(self, server_id: int) -> None:
        self._ledger.execute("DELETE FROM leases WHERE server_id = ?", (server_id,))

    def revoke_all(self) -> None:
        self._ledger.execute("DELETE FROM waiters")
        self._ledger.execute("DELETE FROM leases")
