"""The real scheduler, policy and ledger under random events, with make-believe processes and clock."""

import contextlib
import itertools
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from typing import NamedTuple

import msgspec
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from msgspec.structs import replace

from lspfleet.base.home import Home
from lspfleet.config import memory
from lspfleet.config.settings import parse
from lspfleet.coordinator.state import policy
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.coordinator.state.scheduler import Scheduler, ServerEnding
from lspfleet.errors import CleanupFailed, Fenced, OwnedElsewhere, Unavailable
from lspfleet.protocol.requests import Runner


class Launch(NamedTuple):
    key: str
    name: str = "mock"
    root: str = "/"
    env: Mapping[str, str] = MappingProxyType({})
    server: SimpleNamespace = SimpleNamespace(typical_mib=600)


@dataclass
class Process:
    key: str
    phase: str = "forking"  # then starting, ready, stopping, and perhaps stuck
    outdated: bool = False
    # Something happened that may end it even while it is busy.
    doomed: bool = False

    @property
    def is_running(self):
        return self.phase not in ("stopping", "stuck")


@dataclass
class Request:
    conversation: str
    key: str
    server_id: int | None = None


CONFIG = parse(b"memory_budget_mib = 1000\nmax_server_mib = 800", memory.available(), Home())
RUNNERS = [Runner("one", 1, "1", attended=True), Runner("two", 2, "2", attended=True), Runner("hook")]

runners = st.sampled_from(RUNNERS)
conversations = st.sampled_from("pqrs")
keys = st.sampled_from("abcd")
caps = st.integers(1, 3)
picks = st.integers(0, 11)


def pick(items, number):
    items = list(items)
    return items[number % len(items)]


class World:
    """The scheduler's effects. It keeps its own account of what runs, and objects to what must not happen."""

    def __init__(self, path, **limits):
        self.path, self.now = path, 1000.0
        self.processes, self.requests = {}, {}
        # By conversation, the server that a cleanup under way has to see gone.
        self.closing = {}
        self.alarm = None
        self.config = CONFIG
        self.limit(**limits)
        self.elect()

    def limit(self, **limits):
        changed = msgspec.structs.replace(self.config.settings, **limits)
        self.config = msgspec.structs.replace(self.config, settings=changed)

    def elect(self):
        self.requests.clear()
        self.processes = {number: each for number, each in self.processes.items() if each.phase == "stuck"}
        self.ledger = Ledger(str(self.path), lambda: self.now, lambda: None)
        self.scheduler = Scheduler(self.ledger, self.config, self)
        self.scheduler.take_office(1, "1", "0", set(self.processes))

    def spawn(self, server_id, launch):
        limits = self.config.settings
        assert len(self.processes) < limits.max_servers or limits.when_full == "overflow", "over the cap"
        rivals = [
            p for p in self.processes.values() if p.key == launch.key and p.is_running and not p.outdated
        ]
        assert not rivals, "a second start for one key"
        self.processes[server_id] = Process(launch.key)

    def stop(self, server_id, ending):
        process, callers = self.processes[server_id], self.leased(server_id)
        assert process.doomed or not callers, "a busy server was stopped"
        process.phase = "stopping"
        for ticket in callers:
            del self.requests[ticket]

    def granted(self, ticket, server_id):
        request, process = self.requests[ticket], self.processes[server_id]
        assert (request.server_id, request.key) == (None, process.key)
        assert process.is_running and not process.outdated
        request.server_id = server_id

    def fenced(self, conversation, error):
        self.requests = {t: each for t, each in self.requests.items() if each.conversation != conversation}

    def cleaned(self, conversation, failure):
        server_id = self.closing.pop(conversation, None)
        if failure:
            assert any(each.phase == "stuck" for each in self.processes.values())
        else:
            assert server_id not in self.processes, "released while its server lives"

    def wake_at(self, moment):
        self.alarm = min(moment, self.alarm or moment)

    def leased(self, server_id):
        return [ticket for ticket, each in self.requests.items() if each.server_id == server_id]

    def request(self, handle, runner, key, operation="check"):
        launch, ticket = self.scheduler.roster.choose([Launch(key)]), self.scheduler.new_ticket()
        self.requests[ticket] = Request(handle.conversation, key)
        try:
            self.scheduler.request(ticket, handle, runner, launch, operation)
        except BaseException:
            del self.requests[ticket]
            raise
        return ticket

    def is_served(self, ticket):
        server_id = self.requests[ticket].server_id
        return server_id is not None and self.processes[server_id].phase == "ready"

    def finish(self, ticket, *, pending=False):
        answered = self.is_served(ticket) and not pending
        del self.requests[ticket]
        self.scheduler.finish(ticket, answered=answered, pending=pending)

    def advance(self, server_id):
        process = self.processes[server_id]
        if process.phase == "forking":
            process.phase = "starting"
            self.scheduler.spawned(server_id, 2, 3)
        elif process.phase == "starting":
            process.phase = "ready"
            self.scheduler.ready(server_id)
        elif process.phase == "stopping":
            del self.processes[server_id]
            self.scheduler.gone(server_id)

    def advance_all(self):
        for server_id in list(self.processes):
            self.advance(server_id)

    def wait(self, seconds):
        self.now += seconds
        if self.alarm and self.alarm <= self.now:
            self.alarm = None
            self.scheduler.reconsider()

    def rows(self, query):
        return self.ledger.execute(query).fetchall()


class Fleet(RuleBasedStateMachine):
    @initialize(cap=caps, when_full=st.sampled_from(["wait", "wait", "overflow"]), keep_warm=st.booleans())
    def begin(self, cap, when_full, keep_warm):
        self.folder = tempfile.TemporaryDirectory()
        self.world = World(Path(self.folder.name, "fleet.db"), max_servers=cap, when_full=when_full)
        # Every claim ever made, and by conversation the latest.
        self.claims, self.latest, self.warm = [], {}, {}
        for conversation, runner in zip("pqrs", itertools.cycle(RUNNERS)):
            self.claim(conversation, runner, keep_warm)

    @property
    def scheduler(self):
        return self.world.scheduler

    def owners(self):
        return dict(self.world.rows("SELECT conversation, runner FROM fleet_conversations"))

    @rule(conversation=conversations, runner=runners, keep_warm=st.booleans())
    def claim(self, conversation, runner, keep_warm):
        owner = self.owners().get(conversation)
        try:
            handle = self.scheduler.claim(conversation, runner, keep_warm)
        except OwnedElsewhere:
            assert owner not in (None, runner.name)
            return
        assert owner in (None, runner.name), "a second owner"
        earlier, earlier_runner = self.latest.get(conversation, (None, runner))
        assert earlier_runner == runner or handle.epoch > earlier.epoch
        self.latest[conversation], self.warm[conversation] = (handle, runner), keep_warm
        self.claims.append((handle, runner))
        if keep_warm:
            self.world.closing.pop(conversation, None)

    @contextlib.contextmanager
    def acting(self, claim):
        with contextlib.suppress(Fenced, CleanupFailed, Unavailable):
            yield
            assert claim == self.latest.get(claim[0].conversation), "a stale handle was honoured"

    @rule(burst=st.lists(st.tuples(picks, keys), min_size=1, max_size=4))
    def request(self, burst):
        for number, key in burst:
            with self.acting(claim := pick(reversed(self.claims), number)):
                self.world.request(*claim, key)

    @rule(number=picks, key=keys)
    def warm_up(self, number, key):
        with contextlib.suppress(Fenced, CleanupFailed):
            self.scheduler.warm(*pick(self.claims, number), Launch(key))

    @precondition(lambda self: self.world.requests)
    @rule(number=picks, pending=st.booleans())
    def finish(self, number, pending):
        self.world.finish(pick(self.world.requests, number), pending=pending)

    @rule(number=picks, ends=st.booleans())
    def turn(self, number, ends):
        handle, runner = claim = pick(self.claims, number)
        with self.acting(claim):
            self.scheduler.admit(handle, runner, begin_turn=True)
        if ends:
            self.scheduler.end_turn(handle.conversation)

    @rule(conversation=conversations, purpose=st.sampled_from(["settle", "release", "dispose"]))
    def clean_up(self, conversation, purpose):
        alone = self.world.rows(
            "SELECT conversation, server_id FROM fleet_conversations JOIN fleet_servers USING (server_id)"
            " WHERE slots = 1"
        )
        if not self.warm.get(conversation):
            self.world.closing[conversation] = dict(alone).get(conversation)
        self.scheduler.clean_up([conversation], purpose)

    @rule(times=st.integers(1, 3))
    def all_servers_advance(self, times):
        for _ in range(times):
            self.world.advance_all()

    @precondition(lambda self: self.world.processes)
    @rule(
        number=picks, event=st.sampled_from(["advances", "crash", "failure", "sticks", "ages", 300, 600, 900])
    )
    def one_server(self, number, event):
        server_id, process = pick(self.world.processes.items(), number)
        if event == "advances":
            self.world.advance(server_id)
        elif process.phase == "stopping":
            process.phase = "stuck"
            self.scheduler.stuck(server_id, "it will not die")
        elif event in ("crash", "failure"):
            process.doomed = True
            self.scheduler.ended(server_id, ServerEnding("it died", event))
        elif event == "ages":
            process.outdated = True
            self.scheduler.outdated(server_id, "its config changed")
        elif isinstance(event, int):
            process.doomed |= event > CONFIG.settings.max_server_mib
            self.scheduler.measured({server_id: event})
            assert not (process.doomed and process.is_running)

    @rule(seconds=st.sampled_from([0.1, 3, 40, 100, 2000]), sweeps=st.booleans())
    def time_passes(self, seconds, sweeps):
        self.world.wait(seconds)
        if sweeps:
            turns = "SELECT conversation FROM fleet_conversations WHERE state = 'turn' AND runner != 'hook'"
            before = self.world.rows(turns)
            self.scheduler.sweep()
            assert self.world.rows(turns) == before

    @rule(event=st.sampled_from(["crash", "crash", "corruption", 1, 2, 3]))
    def the_coordinator(self, event):
        world = self.world
        if isinstance(event, int):
            world.limit(max_servers=event)
            self.scheduler.reconfigure(world.config)
            return
        kept = "SELECT id, epoch, runner_id, state FROM conversations WHERE purpose IS NULL"
        before = world.rows(kept)
        world.ledger.close()
        if event == "corruption":
            world.path.write_bytes(b"garbage" * 100)
            world.processes.clear()
            before, self.latest, world.closing = [], {}, {}
        world.elect()
        assert set(before) <= set(world.rows(kept))

    @invariant()
    def the_ledger_knows_every_process_and_request(self):
        world = self.world
        counts = {number: len(world.leased(number)) for number in world.processes}
        assert dict(world.rows("SELECT server_id, inflight FROM fleet_servers")) == counts
        waiting = {ticket for ticket, each in world.requests.items() if each.server_id is None}
        assert {
            ticket for (ticket,) in world.rows("SELECT ticket FROM waiters WHERE held_until IS NULL")
        } == waiting

    @invariant()
    def only_owners_have_requests_and_each_uses_one_server(self):
        owners = self.owners()
        assert all(each.conversation in owners for each in self.world.requests.values())
        used = {
            (each.conversation, each.server_id) for each in self.world.requests.values() if each.server_id
        }
        assert len(used) == len(dict(used))

    @invariant()
    def the_policy_has_nothing_left_to_do(self):
        """Apart from idle expiry, which is left to the sweep."""
        ledger, limits = self.world.ledger, replace(self.scheduler.settings, idle_ttl_minutes=0)
        assert policy.decide(ledger.snapshot(), limits, ledger.now()) == []

    def teardown(self):
        if hasattr(self, "world"):
            with self.folder, contextlib.closing(self.world.ledger):
                self.nobody_starves()
                self.nothing_is_left()
                self.no_failure_is_for_ever()

    def nobody_starves(self):
        """Each present request is served, although a newcomer keeps every server busy if it is allowed to."""
        world = self.world
        waiting = set(world.requests)
        for second in range(300):
            if not waiting & world.requests.keys():
                return
            self.scheduler.sweep()
            world.advance_all()
            served = list(filter(world.is_served, world.requests))
            asked = {each.key for ticket, each in world.requests.items() if ticket not in served}
            for key in sorted({world.requests[ticket].key for ticket in served} - asked):
                handle = self.scheduler.claim(f"{key}{second}", RUNNERS[0], True)
                with contextlib.suppress(Unavailable):
                    world.request(handle, RUNNERS[0], key)
            for ticket in served:
                world.finish(ticket)
            world.wait(1)
        raise AssertionError(f"starved: {world.requests}")

    def nothing_is_left(self):
        self.scheduler.clean_up(list(self.owners()), "dispose")
        for _ in range(5):
            self.world.wait(100)
            self.scheduler.sweep()
            self.world.advance_all()
        assert (self.world.processes, self.owners()) == ({}, {})

    def no_failure_is_for_ever(self):
        for key in "abcd":
            assert self.scheduler.roster.choose([Launch(key)]).key == key


@pytest.mark.parametrize("runs", [50, pytest.param(200, marks=pytest.mark.all_servers)])
def test_the_invariants_hold_through_random_histories(runs):
    steady = {"derandomize": True, "database": None, "deadline": None}
    size = {"max_examples": runs, "stateful_step_count": 60}
    run_state_machine_as_test(
        Fleet, settings=settings(**steady, **size, suppress_health_check=list(HealthCheck))
    )


class Agent:
    """It asks about one key, thinks, and asks again. Then it goes on to its next key."""

    def __init__(self, world, name, keys, edits, think, operation="check"):
        self.world, self.think, self.operation = world, think, operation
        self.handle = world.scheduler.claim(name, RUNNERS[0], True)
        self.plan = [key for key in keys for _ in range(edits)]
        self.ticket, self.free_at, self.longest_wait = None, 0, 0

    def act(self):
        world = self.world
        if self.ticket is None and self.plan and world.now >= self.free_at:
            self.asked_at = world.now
            self.ticket = world.request(self.handle, RUNNERS[0], self.plan.pop(0), self.operation)
        elif self.ticket and world.requests[self.ticket].server_id is None:
            self.longest_wait = max(self.longest_wait, world.now - self.asked_at)
        elif self.ticket and world.is_served(self.ticket):
            world.finish(self.ticket)
            self.ticket, self.free_at = None, world.now + self.think


class Hog(Agent):
    """It asks again before its last request is over, so its server is never idle."""

    def act(self):
        world = self.world
        if self.ticket is None or world.is_served(self.ticket):
            earlier, self.ticket = self.ticket, world.request(self.handle, RUNNERS[0], self.plan[0])
            if earlier:
                world.finish(earlier)


def play(world, agents, cold_seconds, until):
    """Returns the number of starts."""
    began = {}
    for _ in range(20_000):
        for agent in agents:
            agent.act()
        for server_id, process in list(world.processes.items()):
            if process.phase != "starting" or world.now - began[server_id] >= cold_seconds:
                began.setdefault(server_id, world.now)
                world.advance(server_id)
        if until():
            world.ledger.close()
            return len(began)
        world.wait(0.25)
    raise AssertionError("it never ends")


@pytest.mark.parametrize("cold_seconds", [2, 8, 60])
def test_quick_edits_keep_their_server_and_nobody_waits_past_the_bound(tmp_path, cold_seconds):
    world = World(tmp_path / "fleet.db", max_servers=3)
    agents = [Agent(world, name, [name + each for each in "123"], edits=4, think=1) for name in "abcd"]
    starts = play(world, agents, cold_seconds, lambda: not any(each.plan or each.ticket for each in agents))
    assert starts <= 18, "12 are needed, and with no keeping each of the 48 edits may take one"
    assert max(each.longest_wait for each in agents) <= cold_seconds + policy.LONGEST_PATIENCE_SECONDS + 1


@pytest.mark.parametrize(
    ("operation", "bound"), [("check", policy.LONGEST_PATIENCE_SECONDS), ("job", policy.JOB_PATIENCE_SECONDS)]
)
def test_one_who_never_pauses_starves_neither_a_request_nor_a_job(tmp_path, operation, bound):
    world = World(tmp_path / "fleet.db", max_servers=1)
    busy = [Hog(world, "a", ["same"], edits=1, think=0)]
    other = Agent(world, "c", ["other"], edits=1, think=0, operation=operation)
    other.free_at = world.now + 20
    play(world, [*busy, other], 8, lambda: not (other.plan or other.ticket))
    assert other.longest_wait <= bound + 1


@pytest.mark.parametrize(
    ("steps", "fit"),
    [("look record answer", 1), ("look answer record", 1), ("answer look record", 2)],
)
def test_only_a_sample_begun_after_the_first_answer_lowers_the_estimate(tmp_path, steps, fit):
    world = World(tmp_path / "fleet.db", max_servers=3)
    world.scheduler.reconfigure(replace(world.config, admits_by_memory=True))
    one, other = (world.scheduler.claim(name, RUNNERS[0], True) for name in "pq")
    ticket = world.request(one, RUNNERS[0], "a")
    [server_id] = world.processes
    while not world.is_served(ticket):
        world.advance(server_id)
    for step in steps.split():
        world.wait(1)
        if step == "look":
            began = world.now
        elif step == "record":
            world.scheduler.measured({server_id: 200}, began)
        else:
            world.finish(ticket)
    world.request(other, RUNNERS[0], "b")
    assert len(world.processes) == fit
    world.ledger.close()
