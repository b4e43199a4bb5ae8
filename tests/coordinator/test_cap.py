"""The cap, eviction, the queue and idle expiry."""

import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import lspfleet
from support.sandbox import is_alive, messages, until, write


@pytest.fixture
def background(box):
    with ThreadPoolExecutor(32) as pool:
        yield pool.submit
        for gate in ("go", "go2"):
            box.open_gate(gate)


def roots(box):
    return sorted(server["root"].rpartition("/")[2] for server in box.servers())


def hold(box, background, root, gate="go"):
    """Keep a server busy until the gate opens."""
    before = len(box.records("holding"))
    request = background(box.chat(root).check, box.file(root, f"HOLD {gate}\n"))
    until(lambda: len(box.records("holding")) > before)
    return request


RUNNER = """
import json, sys, lspfleet
name, *paths = sys.argv[1:]
with lspfleet.connect(keep_warm=True) as fleet:
    chat = fleet.conversation(name)
    print(json.dumps({path: [d.message for d in chat.check(path).diagnostics] for path in paths}))
"""


def test_four_runners_over_thirteen_roots_never_exceed_a_cap_of_three(box):
    box.configure(max_servers=3)
    files = [str(box.file(f"root{n}", f"ERROR in {n}\n")) for n in range(13)]
    runners = [box.python(RUNNER, f"runner{n}", *files[3 * n :], *files[: 3 * n]) for n in range(4)]
    for runner in runners:
        assert json.load(runner.stdout) == {path: [f"in {n}"] for n, path in enumerate(files)}
    assert max(start["siblings"] for start in box.records("start")) == 2
    assert box.events("evicted")


def test_a_victim_is_gone_before_its_replacement_starts(box):
    box.configure(max_servers=2)
    box.mock(stubborn=True)
    for name in "abcd":
        assert box.chat(name).check(box.file(name)).clean
    assert [start["siblings"] for start in box.records("start")] == [0, 1, 1, 1]


def test_the_victim_is_the_one_whose_last_lease_ended_first(box, background):
    box.configure(max_servers=2)
    slow = hold(box, background, "a")
    box.chat("b").check(box.file("b"))
    box.open_gate("go")
    assert slow.result().clean
    box.chat("c").check(box.file("c"))
    assert roots(box) == ["a", "c"]


@pytest.mark.everyday("True-1")
@pytest.mark.parametrize(("share", "servers"), [(True, 1), (False, 8)])
def test_conversations_on_one_root(box, share, servers):
    box.configure(max_servers=8, share_servers=share)
    file = box.file("a")
    assert all(box.chat(f"chat{n}").check(file).clean for n in range(8))
    assert len(box.servers()) == len(box.records("start")) == servers


def test_simultaneous_first_requests_join_one_start(box, background):
    box.mock(start_gate="go")
    file = box.file("a")
    requests = [background(box.chat(f"chat{n}").check, file) for n in range(20)]
    until(lambda: [server["inflight"] for server in box.servers()] == [20])
    box.open_gate("go")
    assert all(request.result().clean for request in requests)
    assert len(box.records("start")) == 1


def test_a_full_fleet_queues_and_spares_the_busy_server(box, background):
    box.configure(max_servers=1)
    busy = hold(box, background, "a")
    queued = background(box.chat("b").check, box.file("b"))
    until(lambda: lspfleet.status()["queue"])
    assert roots(box) == ["a"]
    box.open_gate("go")
    assert busy.result().clean and queued.result().clean
    assert [start["siblings"] for start in box.records("start")] == [0, 0]


def test_a_starting_server_counts_and_is_no_victim(box, background):
    box.configure(max_servers=1)
    box.mock(start_gate="go")
    assert box.chat("a").check(box.file("a"), wait=0.2).files[0].status == "pending"
    [file] = box.chat("b").check(box.file("b"), wait=0.2).files
    assert (file.status, roots(box)) == ("pending", ["a"])
    assert "waiting for room" in file.reason


def test_overflow_drains_on_the_last_release_without_a_sweep(box, background):
    box.configure(max_servers=1, when_full="overflow", idle_ttl_minutes=0, sweep_seconds=3600)
    requests = [hold(box, background, name) for name in "abc"]
    assert roots(box) == ["a", "b", "c"]
    box.open_gate("go")
    assert all(request.result().clean for request in requests)
    until(lambda: len(box.servers()) == 1)
    assert len(box.events("evicted")) == 2


def test_the_releasing_request_does_not_wait_for_the_drain(box, background):
    box.configure(max_servers=1, when_full="overflow")
    box.mock(stubborn=True)
    hold(box, background, "a")
    assert box.chat("b").check(box.file("b")).clean
    assert [server["state"] for server in box.servers()] == ["ready", "stopping"]


def test_a_server_that_is_never_idle_cannot_starve_a_waiter(box, background):
    box.configure(max_servers=1)
    chats, requests = [box.chat("even"), box.chat("odd")], []

    def overlap():
        """End the last request only once the next has arrived. Returns whether that one was held back."""
        n = len(requests)
        requests.append(background(chats[n % 2].check, box.file("a", f"HOLD {n}\n", f"{n}.mock")))
        until(lambda: holds(n) or is_held_back())
        was_served = holds(n)
        box.open_gate(str(n - 1))
        return not was_served

    def holds(n):
        return any(each["gate"] == str(n) for each in box.records("holding"))

    def is_held_back():
        status = lspfleet.status()
        return len(status["queue"]) == 2 and status["servers"][0]["state"] == "draining"

    overlap()
    waiter = background(box.chat("b").check, box.file("b"), wait=60)
    try:
        until(overlap, every=0.1)
        assert waiter.result().clean
    finally:
        box.open_gate(str(len(requests) - 1))
    assert all(each.result().clean for each in requests)


@pytest.mark.all_servers
def test_a_slow_victim_is_charged_to_wait_and_not_to_timeout(box):
    box.configure(max_servers=1)
    box.mock(stubborn=True)  # it takes 1.2 s to end
    box.chat("a").check(box.file("a"))
    assert box.chat("b").check(box.file("b"), timeout=1).clean
    [file] = box.chat("c").check(box.file("c"), wait=0.3).files
    assert file.status == "pending"


def test_lowering_the_cap_drains_the_fleet(box):
    for name in "abcd":
        box.chat(name).check(box.file(name))
    box.configure(max_servers=1)
    until(lambda: roots(box) == ["d"])


def test_the_sweep_reaps_idle_servers_and_spares_busy_ones(box, background):
    box.configure(idle_ttl_minutes=0.005, sweep_seconds=0.1)
    busy = hold(box, background, "a")
    box.chat("b").check(box.file("b"))
    until(lambda: roots(box) == ["a"])
    box.open_gate("go")
    assert busy.result().clean
    until(lambda: not box.servers())
    assert (len(box.events("reaped")), box.events("evicted")) == (2, [])
    assert "reaped mock #2" in (box.home / "logs/coordinator.log").read_text()


def test_reading_status_does_not_keep_a_server_alive_or_start_anything(box):
    assert lspfleet.status()["running"] is False
    assert json.loads(box.cli("status", "--json").stdout)["max_servers"] == 4
    assert box.processes() == []
    box.configure(idle_ttl_minutes=0.01, sweep_seconds=0.1)
    box.chat().check(box.file("a"))
    until(lambda: not lspfleet.status()["servers"])


def test_a_quiet_fleet_gives_everything_back(box):
    box.configure(idle_ttl_minutes=0.005, sweep_seconds=0.1)
    chat = box.chat(keep_warm=True)
    chat.check(box.file("first"))
    coordinator = psutil.Process(lspfleet.status()["coordinator_pid"])
    until(lambda: not box.servers())
    descriptors = coordinator.num_fds()
    for n in range(10):
        assert chat.check(box.file(f"root{n}")).clean
    until(lambda: not box.servers() and coordinator.num_fds() <= descriptors)
    assert not any(is_alive(start["pid"]) for start in box.records("start"))


def test_a_conversation_has_one_slot(box):
    box.mock("other")
    chat = box.chat()
    for file in (box.file("a"), box.file("b"), box.file("b", name="a.other")):
        assert chat.check(file).clean
    assert [start["siblings"] for start in box.records("start")] == [0, 0, 0]
    assert len(box.events("replaced")) == 2


def test_paths_for_several_servers_pass_through_the_slot_present_server_first(box):
    a, b = box.file("a", "ERROR a\n"), box.file("b", "ERROR b\n")
    chat = box.chat()
    chat.check(b)
    assert messages(chat.check(a, b, write(a.with_name("c.mock"), "ERROR c\n"))) == ["a", "b", "c"]
    assert len(box.records("start")) == 2


def test_pending_work_keeps_its_server_for_a_bounded_time(box):
    box.configure(max_servers=1, pending_grace_seconds=3)
    assert box.chat("a").check(box.file("a", "HOLD go\n"), timeout=0.1).files[0].status == "pending"
    other = box.chat("b")
    assert other.check(box.file("b"), wait=0.2).files[0].status == "pending"
    assert other.check(box.file("b")).clean
