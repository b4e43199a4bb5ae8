"""Everything that can happen to a fleet, as one transaction each: record it, run the policy, commit, act.

Nothing here waits or touches a process. That is left to `SchedulerEffects`, so the whole can be simulated.
"""

import contextlib
import itertools
import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple, Protocol

from lspfleet.config.launch import Launch
from lspfleet.config.settings import Config, Settings
from lspfleet.coordinator.state import policy
from lspfleet.coordinator.state.leases import LeaseRows
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.coordinator.state.ownership import Ownership, Purpose, fence
from lspfleet.coordinator.state.roster import ServerRoster
from lspfleet.errors import FleetError
from lspfleet.protocol.requests import ConversationHandle, Runner
from lspfleet.protocol.results import EndingKind


class ServerEnding(NamedTuple):
    """Why a server ended, as its callers are told."""

    cause: str
    kind: EndingKind = "final"


class SchedulerEffects(Protocol):
    """What is to be done once a transaction has been committed."""

    def spawn(self, server_id: int, launch: Launch) -> None: ...
    def stop(self, server_id: int, ending: ServerEnding) -> None: ...
    def granted(self, ticket: int, server_id: int) -> None: ...
    def fenced(self, conversation: str, error: FleetError) -> None: ...
    def cleaned(self, conversation: str, failure: str | None) -> None: ...
    def wake_at(self, moment: float) -> None: ...


class Scheduler:
    """Records each event in the ledger, and carries out what the policy then decides."""

    def __init__(self, ledger: Ledger, config: Config, effects: SchedulerEffects) -> None:
        self.ledger = ledger
        self.config = config
        self.ownership = Ownership(ledger)
        self.roster = ServerRoster(ledger)
        self.leases = LeaseRows(ledger)
        self.new_ticket = itertools.count(1).__next__
        self._effects = effects
        self._after_commit: list[Callable[[], None]] = []
        # A launch holds environment values, which must stay out of the ledger.
        self._launches: dict[int, Launch] = {}

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @contextlib.contextmanager
    def _change(self) -> Iterator[None]:
        effects: list[Callable[[], None]] = []
        self._after_commit = effects
        with self.ledger.transaction():
            yield
            now = self.ledger.now()
            while actions := policy.decide(snapshot := self.ledger.snapshot(), self.settings, now):
                for action in actions:
                    self._apply(action)
        self._launches = {waiter.ticket: self._launches[waiter.ticket] for waiter in snapshot.waiters}
        for effect in effects:
            effect()
        if moment := policy.next_deadline(snapshot, now):
            self._effects.wake_at(moment)

    def _apply(self, action: policy.Action) -> None:
        match action:
            case policy.GrantLease(ticket, server_id):
                self._grant(ticket, server_id)
            case policy.ReserveServer(tickets):
                launch = self._launches[tickets[0]]
                server_id = self.roster.reserve(launch)
                self._after_commit.append(partial(self._effects.spawn, server_id, launch))
                for ticket in tickets:
                    self._grant(ticket, server_id)
            case policy.DismissWaiter(ticket):
                self.leases.dismiss(ticket)
            case policy.StopServer(server_id, kind, detail, conversation):
                self._stop(server_id, kind, ServerEnding(detail), conversation)
            case policy.DrainServer(server_id, draining):
                self.roster.set_draining(server_id, draining)
            case policy.VacateSlot(conversation):
                self.leases.empty_slot(conversation)
            case policy.EndCleanup(conversation, failure):
                self.ownership.end_cleanup(conversation, failure)
                self._after_commit.append(partial(self._effects.cleaned, conversation, failure))

    def _grant(self, ticket: int, server_id: int) -> None:
        if self.leases.grant(ticket, server_id, self._end_of_grace()):
            self._after_commit.append(partial(self._effects.granted, ticket, server_id))

    def _stop(
        self, server_id: int, event: str, ending: ServerEnding, conversation: str | None = None
    ) -> None:
        self.roster.set_stopping(server_id)
        self.ledger.event(event, ending.cause, server_id, conversation)
        self._after_commit.append(partial(self._effects.stop, server_id, ending))

    def _abort(self, server_id: int, event: str, ending: ServerEnding) -> bool:
        """Stop a server although it may be busy. Returns False if it is on its way out already."""
        if self.roster.state(server_id) in ("stopping", None):
            return False
        self.leases.revoke_on(server_id)
        self._stop(server_id, event, ending)
        return True

    def _end_of_grace(self) -> float:
        return self.ledger.now() + self.settings.pending_grace_seconds

    # What runners do.

    def claim(self, conversation: str, runner: Runner, keep_warm: bool) -> ConversationHandle:
        with self.ledger.transaction():
            return self.ownership.claim(conversation, runner, keep_warm)

    def admit(self, handle: ConversationHandle, runner: Runner, *, begin_turn: bool = False) -> None:
        with self.ledger.transaction():
            self.ownership.admit(handle, runner, begin_turn=begin_turn)

    def is_in_use(self, handle: ConversationHandle, runner: Runner) -> bool:
        return self.ownership.is_in_use(handle, runner, self.settings.owner_ttl_minutes * 60)

    def end_turn(self, conversation: str) -> None:
        with self.ledger.transaction():
            self.ownership.end_turn(conversation)

    def request(
        self, ticket: int, handle: ConversationHandle, runner: Runner, launch: Launch, operation: str
    ) -> None:
        with self.ledger.transaction():
            if not self.is_in_use(handle, runner):
                self.ownership.admit(handle, runner)
            server_id = self.leases.lease_own_server(ticket, handle.conversation, launch.key, operation)
        if server_id:
            self._effects.granted(ticket, server_id)
            return
        with self._change():
            if self.config.admits_by_memory:
                self.roster.estimate(launch)
            self.leases.enqueue(ticket, handle.conversation, launch, operation)
            self._launches[ticket] = launch

    def warm(self, handle: ConversationHandle, runner: Runner, launch: Launch) -> None:
        if not self.leases.has_slot_or_place(handle.conversation):
            ticket = self.new_ticket()
            self.request(ticket, handle, runner, launch, "warm")
            self.finish(ticket)

    def finish(self, ticket: int, *, answered: bool = False, pending: bool = False) -> None:
        """The request is over. If it is `pending`, it keeps its place or its server for a while."""
        with self._change():
            if lease := self.leases.give_back(ticket):
                conversation, server_id = lease
                self.ownership.touch(conversation)
                if answered:
                    self.roster.record_answer(server_id)
                if pending:
                    extra = self.roster.delay_of_its_job(conversation, server_id)
                    self.leases.protect(conversation, max(self._end_of_grace(), self.ledger.now() + extra))
                elif answered:
                    self.leases.unprotect(conversation)
            elif pending:
                self.leases.hold_place(ticket, self._end_of_grace())
            else:
                self.leases.dismiss(ticket)

    def clean_up(self, conversations: Collection[str], purpose: Purpose) -> None:
        with self._change():
            self._clean_up(conversations, purpose)

    def _clean_up(self, conversations: Collection[str], purpose: Purpose) -> None:
        for found in filter(None, map(self.ownership.get, conversations)):
            self.leases.revoke_from(found.id)
            self.ownership.begin_cleanup(found, purpose)
            if purpose != "lapse":
                self._after_commit.append(partial(self._effects.fenced, found.id, fence(found.id, purpose)))
            if (server_id := self.leases.slot_server(found.id)) and server_id in self.roster.stuck():
                self.roster.set_stuck(server_id, None)
                self._after_commit.append(partial(self._effects.stop, server_id, ServerEnding("")))

    # What workers do.

    def spawned(self, server_id: int, pid: int, worker_pid: int) -> None:
        with self.ledger.transaction():
            self.roster.record_spawn(server_id, pid, worker_pid)

    def ready(self, server_id: int) -> None:
        with self._change():
            self.roster.record_ready(server_id)
            # However long the start took, its first analysis is still to come.
            self.leases.extend_protection(server_id, self._end_of_grace())

    def outdated(self, server_id: int, cause: str) -> None:
        with self._change():
            self.roster.set_outdated(server_id, cause)

    def ended(self, server_id: int, ending: ServerEnding) -> None:
        with self._change():
            if self._abort(server_id, "crashed" if ending.kind == "crash" else "failed", ending):
                self.roster.record_failure(server_id, ending.cause, forgive_one=ending.kind == "crash")

    def gone(self, server_id: int) -> None:
        with self._change():
            self.roster.remove(server_id)

    def stuck(self, server_id: int, cause: str) -> None:
        with self._change():
            self.roster.set_stuck(server_id, cause)

    def measured(self, samples: Mapping[int, float], began: float = math.inf) -> None:
        with self._change():
            self.roster.record_memory(samples, began)
            for server_id, mib in samples.items():
                if mib > (limit := self.settings.max_server_mib):
                    cause = f"ended for using {mib:.0f} MiB of memory, over max_server_mib = {limit:g}"
                    if self._abort(server_id, "killed", ServerEnding(cause)):
                        self.roster.record_failure(server_id, cause, forgive_one=True)

    # What the coordinator does.

    def take_office(self, pid: int, identity: str | None, version: str, survivors: Collection[int]) -> None:
        """Clear all that died with the last coordinator. Conversations stay as they are."""
        with self._change():
            self.ledger.execute(
                "UPDATE fleet SET coordinator_pid = ?, coordinator_identity = ?, version = ?",
                (pid, identity, version),
            )
            self.leases.revoke_all()
            self.roster.clear_after_restart(survivors)
            self._record_config()

    def reconfigure(self, config: Config) -> None:
        self.config = config
        with self._change():
            self._record_config()

    def _record_config(self) -> None:
        self.ledger.execute("UPDATE fleet SET limits = ?", (json.dumps(self.config.limits()),))
        for problem in self.config.problems:
            self.ledger.event("config", problem)

    def reconsider(self) -> None:
        with self._change():
            pass

    def sweep(self) -> None:
        with self._change():
            for server_id in self.roster.stuck():
                self._after_commit.append(partial(self._effects.stop, server_id, ServerEnding("")))
            self._clean_up(self.ownership.lapsed(self.settings.owner_ttl_minutes * 60), "lapse")

    def forget_old(self) -> None:
        with self.ledger.transaction():
            self.ownership.forget_old()
            self.roster.forget_old()

    def stop_everything(self, ending: ServerEnding) -> None:
        with self._change():
            self.leases.revoke_all()
            for server_id in self.roster.ids():
                self._abort(server_id, "stopped", ending)
