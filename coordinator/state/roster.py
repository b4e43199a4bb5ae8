"""The ledger's rows for servers, and the history of their keys. Runs inside the caller's transaction."""

import math
from collections.abc import Collection, Mapping

from lspfleet.config.launch import Launch
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.errors import Multiline, Unavailable
from lspfleet.printable import many_lines

_LONGEST_BACKOFF_SECONDS = 60
_LONGEST_PROTECTION_SECONDS = 600
_HISTORY_SECONDS = 7 * 86_400


class ServerRoster:
    """Reads and writes the servers, and what is known of their cost and their failures."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        # A server that fails for want of something on one runner's PATH may work for another runner.
        # By server, and by key. They hold environment values, which must stay out of the ledger.
        self._paths: dict[int, str | None] = {}
        self._failed_paths: dict[str, set[str | None]] = {}

    def state(self, server_id: int) -> str | None:
        state: str | None = self._ledger.value("SELECT state FROM servers WHERE id = ?", server_id)
        return state

    def ids(self) -> list[int]:
        return self._ledger.column("SELECT id FROM servers")

    def stuck(self) -> list[int]:
        return self._ledger.column("SELECT id FROM servers WHERE stuck IS NOT NULL")

    def held_key(self, conversation: str) -> str | None:
        query = "SELECT key FROM slots JOIN servers ON id = server_id WHERE conversation = ?"
        key: str | None = self._ledger.value(query, conversation)
        return key

    def held_root(self, conversation: str) -> str | None:
        query = "SELECT root FROM slots JOIN servers ON id = server_id WHERE conversation = ?"
        root: str | None = self._ledger.value(query, conversation)
        return root

    def holds_one_newer_than(self, conversation: str, moment: float) -> bool:
        query = (
            "SELECT 1 FROM slots JOIN servers ON id = server_id WHERE conversation = ? AND reserved_at >= ?"
        )
        return bool(self._ledger.value(query, conversation, moment))

    def delay_of_its_job(self, conversation: str, server_id: int) -> float:
        """How long a job had been owed when the server started.

        Protection for so long about doubles each time that a sweep is cut short, so the sweep ends at last.
        """
        delay = self._ledger.value(
            "SELECT max(reserved_at - since) FROM jobs, servers s"
            " WHERE conversation = ? AND NOT is_done AND s.id = ? AND s.name = server",
            *(conversation, server_id),
        )
        return min(float(delay or 0), _LONGEST_PROTECTION_SECONDS)

    def estimate(self, launch: Launch) -> None:
        """A key that has never been measured is taken to need what that server has needed elsewhere."""
        measured = (
            "SELECT max(max(peak_mib, expected_mib)) FROM servers WHERE name = ? AND cold_seconds IS NOT NULL"
        )
        mib = self._ledger.value(measured, launch.name) or launch.server.typical_mib
        self._ledger.execute(
            "INSERT INTO history (key, seen_at, peak_mib) VALUES (?1, ?2, ?3)"
            " ON CONFLICT (key) DO UPDATE SET peak_mib = ?3 WHERE peak_mib = 0",
            (launch.key, self._ledger.now(), mib),
        )

    def choose(self, launches: list[Launch]) -> Launch:
        """The first that works. One that has failed is tried again after its backoff, if no other runs."""
        causes = []
        recovering = None
        for launch in launches:
            query = "SELECT retry_at, cause FROM history WHERE key = ? AND failures > 0"
            is_suspect = launch.env.get("PATH") in self._failed_paths.get(launch.key, ())
            failed = is_suspect and self._ledger.execute(query, (launch.key,)).fetchone()
            if not failed and not recovering:
                return launch
            if self._ledger.value("SELECT 1 FROM servers WHERE key = ? AND state != 'stopping'", launch.key):
                return launch
            if failed and (delay := failed[0] - self._ledger.now()) > 0:
                causes.append(f"{failed[1]}\nIt will be tried again in {delay:.0f} s.")
            else:
                recovering = recovering or launch
        if recovering:
            return recovering
        raise Unavailable(Multiline("\n".join(causes)))

    def reserve(self, launch: Launch) -> int:
        server_id = self._ledger.insert(
            "INSERT INTO servers (key, name, root, state, reserved_at, used_at, expected_mib)"
            " VALUES (?1, ?2, ?3, 'reserved', ?4, ?4,"
            " ifnull((SELECT peak_mib FROM history WHERE key = ?1), 0))",
            *(launch.key, launch.name, launch.root, self._ledger.now()),
        )
        self._ledger.execute(
            "INSERT INTO history (key, seen_at) VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET seen_at = ?2",
            (launch.key, self._ledger.now()),
        )
        self._paths[server_id] = launch.env.get("PATH")
        return server_id

    def record_spawn(self, server_id: int, pid: int, worker_pid: int) -> None:
        self._ledger.execute(
            "UPDATE servers SET pid = ?, worker_pid = ?, state = iif(state = 'reserved', 'starting', state)"
            " WHERE id = ?",
            (pid, worker_pid, server_id),
        )
        conversation = self._ledger.value("SELECT conversation FROM slots WHERE server_id = ?", server_id)
        self._ledger.event("spawned", f"pid {pid}", server_id, conversation)

    def record_ready(self, server_id: int) -> None:
        query = "UPDATE servers SET state = 'ready', used_at = ? WHERE id = ? AND state = 'starting'"
        self._ledger.execute(query, (self._ledger.now(), server_id))

    def record_answer(self, server_id: int) -> None:
        """The first answer shows what a cold start costs, and that the key works."""
        first = self._ledger.value(
            "SELECT key FROM servers WHERE id = ? AND cold_seconds IS NULL AND state != 'stopping'", server_id
        )
        if first:
            query = "UPDATE servers SET cold_seconds = ? - reserved_at WHERE id = ?"
            self._ledger.execute(query, (self._ledger.now(), server_id))
            self._failed_paths.pop(first, None)
            self._ledger.execute("UPDATE history SET failures = 0 WHERE key = ?", (first,))

    def record_failure(self, server_id: int, cause: str, *, forgive_one: bool) -> None:
        key = self._ledger.value("SELECT key FROM servers WHERE id = ?", server_id)
        self._failed_paths.setdefault(key, set()).add(self._paths.get(server_id))
        self._ledger.execute(
            """
            UPDATE history SET cause = ?2, failures = failures + 1,
                retry_at = iif(?3 AND failures = 0, 0, ?4 + min(1 << min(failures, 16), ?5))
            WHERE key = ?1
            """,
            (key, many_lines(cause), forgive_one, self._ledger.now(), _LONGEST_BACKOFF_SECONDS),
        )

    def record_memory(self, samples: Mapping[int, float], began: float = math.inf) -> None:
        """A sample that `began` before the first answer may show half a server, so the estimate stays."""
        for server_id, mib in samples.items():
            self._ledger.execute(
                "UPDATE servers SET memory_mib = ?2, peak_mib = max(peak_mib, ?2),"
                " expected_mib = iif(reserved_at + cold_seconds <= ?3, 0, expected_mib)"
                " WHERE id = ?1 AND state != 'stopping'",
                (server_id, mib, began),
            )

    def set_draining(self, server_id: int, draining: bool) -> None:
        query = "UPDATE servers SET state = ? WHERE id = ?"
        self._ledger.execute(query, ("draining" if draining else "ready", server_id))

    def set_outdated(self, server_id: int, cause: str) -> None:
        self._ledger.execute("UPDATE servers SET outdated = ? WHERE id = ?", (many_lines(cause), server_id))

    def set_stopping(self, server_id: int) -> None:
        self._ledger.execute("UPDATE servers SET state = 'stopping' WHERE id = ?", (server_id,))
        # One that answered and was gone before the next sample must still wear down an old estimate.
        self._ledger.execute(
            "UPDATE history SET peak_mib = max(s.peak_mib, s.expected_mib / iif(s.cold_seconds, 2, 1))"
            " FROM servers s WHERE s.id = ? AND history.key = s.key",
            (server_id,),
        )

    def set_stuck(self, server_id: int, cause: str | None) -> None:
        query = "UPDATE servers SET stuck = ?1 WHERE id = ?2 AND stuck IS NOT ?1"
        if self._ledger.execute(query, (cause, server_id)).rowcount and cause:
            self._ledger.event("stuck", cause, server_id)

    def remove(self, server_id: int) -> None:
        self._paths.pop(server_id, None)
        self._ledger.execute("DELETE FROM servers WHERE id = ?", (server_id,))

    def clear_after_restart(self, survivors: Collection[int]) -> None:
        for server_id in self.ids():
            if self.state(server_id) != "stopping":
                self._ledger.event("crashed", "the coordinator ended without stopping it", server_id)
                self.set_stopping(server_id)
            if server_id in survivors:
                self.set_stuck(server_id, "it outlived an earlier coordinator and does not die of SIGKILL")
            else:
                self.remove(server_id)

    def forget_old(self) -> None:
        self._ledger.execute(
            "DELETE FROM history WHERE seen_at < ? AND key NOT IN (SELECT key FROM servers)",
            (self._ledger.now() - _HISTORY_SECONDS,),
        )
