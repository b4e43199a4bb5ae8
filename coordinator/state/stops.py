"""The record of when each conversation's stop was blocked. It runs inside the caller's transaction.

A host's own flag says only that some hook has blocked, which may be another's.
"""

from lspfleet.coordinator.state.baselines import RUN_SECONDS
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.coordinator.state.writes import WriteRows

_MOST_BLOCKS = 3


class StopRecord:
    """One conversation's record."""

    def __init__(self, ledger: Ledger, conversation: str) -> None:
        self._ledger = ledger
        self._conversation = conversation
        self._writes = WriteRows(ledger, conversation)

    def end_run(self) -> None:
        """A stop has passed, or a prompt has come."""
        query = "UPDATE stops SET is_blocked = FALSE WHERE conversation = ? AND is_blocked"
        self._ledger.execute(query, (self._conversation,))

    def may_block(self, *, is_continued: bool) -> bool:
        """A run that we let end `is_continued` if another hook has sent the agent back to work."""
        if not is_continued:
            query = "UPDATE stops SET blocks = 0 WHERE conversation = ? AND NOT is_blocked"
            self._ledger.execute(query, (self._conversation,))
        query = "SELECT 1 FROM stops WHERE conversation = ? AND (blocks >= ? OR last_write >= ?)"
        return not self._ledger.value(query, self._conversation, _MOST_BLOCKS, self._writes.last_id())

    def add_block(self) -> None:
        self._ledger.execute(
            "INSERT INTO stops VALUES (?1, 1, TRUE, ?2, ?3) ON CONFLICT (conversation)"
            " DO UPDATE SET blocks = blocks + 1, is_blocked = TRUE, last_write = ?2, at = ?3",
            (self._conversation, self._writes.last_id(), self._ledger.now()),
        )


def forget_old(ledger: Ledger) -> None:
    ledger.execute("DELETE FROM stops WHERE at < ?", (ledger.now() - RUN_SECONDS,))
