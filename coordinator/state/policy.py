"""Who gets a server, and which server goes: one function without I/O.

It is the only definition of "full" and of "evictable". It runs after every change to the ledger, again and
again until it has nothing more to say, so no path can forget the cap.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

from lspfleet.config.settings import Settings

# How long later requests for a live server may overtake a waiter that needs room.
PATIENCE_SECONDS = 2.0
# A job gives way to requests for so long. Then it counts as one.
JOB_PATIENCE_SECONDS = 30.0
# Between one agent's edits, a server is kept for as long as its cold start took, up to this.
LONGEST_KEEP_SECONDS = 10.0
# Others wait for it up to so many cold starts, and never longer than this.
_COLD_STARTS_OF_PATIENCE = 4
LONGEST_PATIENCE_SECONDS = 20.0
# Servers last used this close together are equally old.
_EQUALLY_OLD_SECONDS = 2.0


class Server(NamedTuple):
    """A server that runs or is starting, as the policy sees it."""

    id: int
    key: str
    state: str
    used_at: float
    memory_mib: float
    expected_mib: float
    cold_seconds: float
    outdated: str | None
    stuck: str | None
    leased: bool
    slots: int
    protected_until: float
    has_job: bool = False

    @property
    def kept_until(self) -> float:
        """Once its conversations have moved on, it is kept for nobody."""
        return self.used_at + min(self.cold_seconds, LONGEST_KEEP_SECONDS) if self.slots else 0

    @property
    def patience(self) -> float:
        """How long one who needs its room lets its users go on."""
        return min(
            max(_COLD_STARTS_OF_PATIENCE * self.cold_seconds, PATIENCE_SECONDS), LONGEST_PATIENCE_SECONDS
        )


class Slot(NamedTuple):
    """A conversation's hold on one server."""

    conversation: str
    server_id: int | None
    keep_warm: bool
    leased: bool
    protected_until: float


class Waiter(NamedTuple):
    """A request in the queue for a server."""

    ticket: int
    key: str
    since: float
    held_until: float | None
    expected_mib: float
    # It takes free room, but makes none.
    modest: bool
    slot: Slot
    # It evicts only an idle server that has no job of its own, and never drains one.
    is_job: bool = False


class FleetState(NamedTuple):
    """All that the policy decides by."""

    servers: list[Server]
    waiters: list[Waiter]  # oldest first, and jobs behind all others
    cleaning: list[Slot]
    failed: list[Slot]


class GrantLease(NamedTuple):
    """Give a waiter a lease on a server."""

    ticket: int
    server_id: int


class ReserveServer(NamedTuple):
    """Write a server's row, and grant it to all who wait for its key."""

    tickets: list[int]


class DismissWaiter(NamedTuple):
    """Take a waiter out of the queue."""

    ticket: int


class StopServer(NamedTuple):
    """End a server."""

    server_id: int
    kind: str
    detail: str
    conversation: str | None = None


class DrainServer(NamedTuple):
    """Stop or resume giving new leases on a server."""

    server_id: int
    draining: bool


class VacateSlot(NamedTuple):
    """Take a conversation's server out of its slot."""

    conversation: str


class EndCleanup(NamedTuple):
    """Record that a conversation's cleanup is over, and whether it failed."""

    conversation: str
    failure: str | None


Action = GrantLease | ReserveServer | DismissWaiter | StopServer | DrainServer | VacateSlot | EndCleanup


def decide(snapshot: FleetState, settings: Settings, now: float) -> list[Action]:
    plan = _PlannedActions(snapshot, settings, now)
    plan.retire_outdated()
    wanted = plan.serve_waiters()
    plan.clean_up()
    plan.reap_idle()
    plan.make_room(wanted)
    return plan.actions


def next_deadline(snapshot: FleetState, now: float) -> float | None:
    """When the passing of time alone may next change the decision. Idle expiry is left to the sweep."""
    moments = [server.protected_until for server in snapshot.servers]
    moments += [server.kept_until for server in snapshot.servers if snapshot.waiters]
    for waiter in snapshot.waiters:
        moments += (waiter.held_until or 0, waiter.since + JOB_PATIENCE_SECONDS * waiter.is_job)
        moments += [waiter.since + server.patience for server in snapshot.servers]
    return min((moment for moment in moments if moment > now), default=None)


class _PlannedActions:
    """The actions so far, and what they will have done to the snapshot."""

    def __init__(self, snapshot: FleetState, settings: Settings, now: float) -> None:
        self.actions: list[Action] = []
        self._snapshot = snapshot
        self._settings = settings
        self._now = now
        self._servers = {server.id: server for server in snapshot.servers}
        self._slots = {server.id: server.slots for server in snapshot.servers}
        self._leased = {server.id for server in snapshot.servers if server.leased}
        self._stopping = {server.id for server in snapshot.servers if server.state == "stopping"}

    def retire_outdated(self) -> None:
        for server in self._running():
            if server.outdated and server.id not in self._leased:
                self._stop(server, "replaced", server.outdated)

    def serve_waiters(self) -> list[list[Waiter]]:
        """Grant what live servers can serve. Returns the waiters that need a new one, grouped by key."""
        live = {server.key: server for server in self._running() if not server.outdated}
        wanted: dict[str, list[Waiter]] = {}
        moving: dict[str, Slot] = {}
        # A conversation's oldest waiter decides where its slot points, or its requests could starve it.
        heading: dict[str, str] = {}
        waiters = [
            each._replace(is_job=each.is_job and self._now < each.since + JOB_PATIENCE_SECONDS)
            for each in self._snapshot.waiters
        ]
        for waiter in sorted(waiters, key=lambda each: (each.is_job, each.since)):
            slot = waiter.slot
            server = live.get(waiter.key)
            if waiter.held_until is not None and waiter.held_until <= self._now:
                self.actions.append(DismissWaiter(waiter.ticket))
            elif heading.setdefault(slot.conversation, waiter.key) != waiter.key:
                continue
            elif slot.server_id is not None and (server is None or server.id != slot.server_id):
                moving[slot.conversation] = slot
            elif server is None:
                wanted.setdefault(waiter.key, []).append(waiter)
            elif server.state != "draining" or slot.protected_until > self._now:
                self.actions.append(GrantLease(waiter.ticket, server.id))
                self._leased.add(server.id)
                self._slots[server.id] += slot.server_id is None
        for slot in moving.values():
            if not slot.leased:
                self._let_go(slot, "replaced", "its conversation moved to another root or language")
        return list(wanted.values())

    def clean_up(self) -> None:
        for slot in self._snapshot.cleaning:
            if slot.server_id is None:
                self.actions.append(EndCleanup(slot.conversation, None))
            elif failure := self._servers[slot.server_id].stuck:
                self.actions.append(EndCleanup(slot.conversation, failure))
            else:
                self._let_go(slot, "released", "its last conversation let go")
        for slot in self._snapshot.failed:
            if slot.server_id is None:
                self.actions.append(EndCleanup(slot.conversation, None))

    def _let_go(self, slot: Slot, kind: str, detail: str) -> None:
        """The last slot keeps pointing at a closing server, so that it is empty only once that is gone."""
        if slot.server_id is None or slot.server_id in self._stopping:
            return
        if slot.keep_warm or self._slots[slot.server_id] > 1:
            self._slots[slot.server_id] -= 1
            self.actions.append(VacateSlot(slot.conversation))
        else:
            self._stop(self._servers[slot.server_id], kind, detail, slot.conversation)

    def reap_idle(self) -> None:
        ttl = self._settings.idle_ttl_minutes * 60
        for server in self._running() if ttl else ():
            if self._now - server.used_at >= ttl and self._is_evictable(server):
                self._stop(server, "reaped", f"idle for {self._now - server.used_at:.0f} s")

    def make_room(self, wanted: list[list[Waiter]]) -> None:
        """Bring the fleet within its limits, then admit new servers, oldest waiter first."""
        overflows = self._settings.when_full == "overflow"
        # A stuck tree may never go, so its room is promised to nobody.
        staying = {s.id: s for s in self._servers.values() if s.id not in self._stopping or s.stuck}

        while limit := self._exceeded([server.memory_mib for server in staying.values()]):
            if not self._free_one(staying, limit, drain=not (overflows and limit == "max_servers")):
                break

        present = [_weight(server) for server in self._servers.values()]
        promised: list[float] = []
        someone_is_ahead = False
        for group in wanted:
            need = group[0].expected_mib
            limit = None
            if not all(waiter.modest for waiter in group):
                for_job = all(waiter.is_job or waiter.modest for waiter in group)
                while limit := self._exceeded([*map(_weight, staying.values()), *promised, need]):
                    # Where the fleet may overflow, nobody waits for a server that is kept.
                    never_waits = overflows and limit == "max_servers"
                    since = -math.inf if never_waits else group[0].since
                    drain = not (for_job or never_waits)
                    if not self._free_one(staying, limit, drain=drain, for_job=for_job, since=since):
                        break
            # Overflow is for when nothing can be evicted, not for when a victim is merely slow.
            lacking = self._exceeded([*present, need])
            may_overflow = overflows and limit == lacking == "max_servers"
            if may_overflow or (lacking is None and not someone_is_ahead):
                self.actions.append(ReserveServer([waiter.ticket for waiter in group]))
                present.append(need)
            else:
                someone_is_ahead = someone_is_ahead or lacking != "max_servers"
            promised.append(need)

        self.actions += [DrainServer(s.id, False) for s in staying.values() if s.state == "draining"]

    def _exceeded(self, weights: Collection[float]) -> str | None:
        """The limit that a fleet of these sizes would break. One server is always allowed."""
        if len(weights) > 1 and sum(weights) > self._settings.memory_budget_mib:
            return "memory_budget_mib"
        return "max_servers" if len(weights) > self._settings.max_servers else None

    def _free_one(
        self,
        staying: dict[int, Server],
        limit: str,
        *,
        drain: bool,
        for_job: bool = False,
        since: float = -math.inf,
    ) -> bool:
        """For one who has waited `since` then."""
        overdue = [s for s in staying.values() if self._now >= since + s.patience]
        spare = [s for s in staying.values() if s in overdue or s.kept_until <= self._now]
        if idle := [s for s in spare if self._is_evictable(s) and not (for_job and s.has_job)]:
            victim = _least_missed([server for server in idle if not server.has_job] or idle)
            self._stop(victim, "evicted", f"to keep within {limit} = {getattr(self._settings, limit):g}")
        elif drain and (busy := [s for s in overdue if s.state in ("ready", "draining")]):
            # The one that last finished a request is the least likely to be hung.
            victim = max(busy, key=lambda s: (s.state == "draining", not self._is_protected(s), s.used_at))
            if victim.state != "draining":
                self.actions.append(DrainServer(victim.id, True))
        else:
            return False
        del staying[victim.id]
        return True

    def _is_evictable(self, server: Server) -> bool:
        return (
            server.state in ("ready", "draining")
            and server.id not in self._leased
            and not self._is_protected(server)
        )

    def _is_protected(self, server: Server) -> bool:
        return server.protected_until > self._now

    def _running(self) -> list[Server]:
        return [server for server in self._servers.values() if server.id not in self._stopping]

    def _stop(self, server: Server, kind: str, detail: str, conversation: str | None = None) -> None:
        self._stopping.add(server.id)
        self.actions.append(StopServer(server.id, kind, detail, conversation))


def _weight(server: Server) -> float:
    return max(server.memory_mib, server.expected_mib)


def _least_missed(idle: list[Server]) -> Server:
    """The least recently used, unless one about as old is much cheaper to start again."""
    oldest = min(idle, key=lambda server: server.used_at)
    bargains = [
        server
        for server in idle
        if server.used_at - oldest.used_at <= _EQUALLY_OLD_SECONDS
        and 0 < server.cold_seconds < oldest.cold_seconds / 2 - 1
    ]
    return min(bargains, key=lambda server: server.cold_seconds, default=oldest)
