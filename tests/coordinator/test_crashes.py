"""Killed and frozen processes, and a state folder that fails."""

import contextlib
import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import lspfleet
from lspfleet.base.home import Home
from lspfleet.client import launcher
from support.phases import PHASES, Trap, coordinator, fork_server, kill, states, tree, until_gone
from support.sandbox import is_alive, messages, until

pytest_plugins = ["support.phases"]

CHILDREN = ["plain", "setsid"]
RUNNER = """
import json, sys, lspfleet
from lspfleet.client import launcher
launcher.COMMAND = sys.argv[2:]
with lspfleet.connect() as fleet:
    chat = fleet.conversation("chat")
    chat.begin_turn()
    print(json.dumps([each.message for each in chat.check(sys.argv[1]).diagnostics]))
    input()
"""


def start_runner(box, file):
    """It checks the file in a turn, prints the messages, and leaves when it is given a line."""
    return box.python(RUNNER, file, *launcher.COMMAND)


def pids_of(victims, runner, start):
    found = {"runner": runner.pid, "coordinator": coordinator().pid, "forkserver": fork_server().pid}
    if start:
        found |= {"server": start["pid"], "worker": start["parent"]}
    return [found[victim] for victim in victims.split("+") if victim in found]


def assert_books_are_empty(box):
    assert box.connect().owner("nobody") is None  # this starts a coordinator if there is none
    until(
        lambda: not any(lspfleet.status()[view] for view in ("servers", "leases", "queue", "conversations"))
    )
    assert not [pid for start in box.records("start") for pid in tree(start) if is_alive(pid)]
    assert {start["siblings"] for start in box.records("start")} <= {0}


@pytest.mark.everyday("coordinator")
@pytest.mark.parametrize(
    "victims",
    [
        "coordinator",
        "runner+worker+coordinator",
        "runner",
        "server",
        "worker",
        "forkserver",
        "worker+forkserver",
    ],
)
def test_a_kill_in_every_phase_leaks_nothing_and_loses_no_call(box, faults, victims):
    box.configure(max_servers=1)
    for phase in (*PHASES, "stopping"):
        # A server whose start is never heard of needs a kill that ends it.
        if (phase, victims) == ("unrecorded", "forkserver"):
            continue
        trap = Trap(box, faults, phase, children=CHILDREN, stop_gate="never" if phase == "stopping" else None)
        runner = start_runner(box, trap.file)
        if phase == "stopping":
            assert json.loads(runner.stdout.readline()) == ["found"]
            faults.on("slow-confirm")
            print(file=runner.stdin, flush=True)
            until(lambda: states(box) == ["stopping"])
        else:
            until(trap.has_sprung)

        faults.off("deaf")
        kill(*pids_of(victims, runner, next(iter(trap.records("start")), None)))
        trap.let_go()

        if "runner" not in victims:
            assert runner.communicate("\n")[0] == ("" if phase == "stopping" else '["found"]\n'), phase
            assert runner.returncode == 0, phase
        runner.wait()
        assert_books_are_empty(box)


@pytest.mark.everyday("runner")
@pytest.mark.parametrize("victims", ["runner", "server", "worker", "coordinator", "forkserver+coordinator"])
def test_a_stubborn_tree_ends_with_no_call_to_prompt_it(box, victims):
    box.configure(sweep_seconds=3600)
    box.mock(stubborn=True, children=CHILDREN)
    runner = start_runner(box, box.file("a"))
    assert runner.stdout.readline() == "[]\n"
    [start] = box.records("start")
    kill(*pids_of(victims, runner, start))
    until_gone(tree(start))
    if "coordinator" in victims:
        until(lambda: [each.pid for each in box.processes()] == [runner.pid])
    else:
        until(lambda: not box.servers())


def test_what_escapes_both_worker_and_coordinator_is_ended_at_the_next_start(box):
    box.mock(stubborn=True, children=CHILDREN)
    chat = box.chat()
    chat.check(box.file("a"))
    [start] = box.records("start")
    plain, escaped = start["children"]
    kill(start["parent"], coordinator().pid)
    until_gone([start["pid"], plain])
    assert is_alive(escaped)
    chat.begin_turn()
    assert not is_alive(escaped)


def test_a_launcher_that_exits_takes_its_child_with_it(box):
    command = ["/bin/sh", "-c", 'exec 3<&0; setsid "$@" <&3 & exit 0', "-", *box.mock_command(stubborn=True)]
    box.configure(servers={"mock": {"command": command}})
    chat = box.chat()
    assert messages(chat.check(box.file("a", "ERROR found\n"))) == ["found"]
    [start], [server] = box.records("start"), box.servers()
    assert not is_alive(server["pid"]) and is_alive(start["pid"])
    chat.settle()
    assert not is_alive(start["pid"])


def test_a_stale_row_that_names_a_stranger_leaves_it_alone(box):
    stranger = box.spawn("sleep", "600", start_new_session=True)
    chat = box.chat()
    chat.check(box.file("a"))
    kill(pid := coordinator().pid)
    until_gone([pid])
    with contextlib.closing(sqlite3.connect(box.home / "fleet.db")) as db, db:
        assert db.execute("UPDATE servers SET pid = ?1, worker_pid = ?1", [stranger.pid]).rowcount == 1
        db.execute("UPDATE fleet SET coordinator_pid = ?", [stranger.pid])
    assert box.cli("stop").returncode == 0
    assert chat.check(box.file("a")).clean
    assert stranger.poll() is None


def test_a_call_is_retried_once_and_a_server_that_keeps_crashing_backs_off(box):
    chat = box.chat()
    assert messages(chat.check(box.file("a", "CRASH once\nERROR found\n"))) == ["found"]
    assert len(box.records("start")) == 2

    file = box.file("b", "".join(f"CRASH {n}\n" for n in range(100)))
    [first] = chat.check(file).files
    assert first.status == "unavailable" and "killed by signal 9" in first.reason
    assert len(box.records("start")) == 4
    until(lambda: "tried again in" in chat.check(file).files[0].reason)
    file.write_text("fine\n")
    until(lambda: chat.check(file).clean)


@pytest.mark.everyday("routing")
@pytest.mark.parametrize("phase", ["routing", "in flight"])
def test_a_call_is_not_retried_after_stop(box, faults, background, phase):
    trap = Trap(box, faults, phase)
    call = background(box.chat().check, trap.file)
    until(trap.has_sprung)
    assert box.cli("stop").returncode == 0
    assert "the fleet was stopped" in str(call.exception(30) or call.result().files[0].reason)
    assert box.processes() == []


def test_live_runners_keep_conversations_epochs_and_turns_across_a_crash(box, faults, background):
    working, finished, other = box.chat("working"), box.chat("finished"), box.connect("other")
    doomed = box.spawn("sleep", "600")
    for chat in (working, finished, box.chat("doomed", pid=doomed.pid)):
        chat.begin_turn()
    before = other.owner("working")
    kill(pid := coordinator().pid, doomed.pid)
    until_gone([pid, doomed.pid])
    finished.end_turn()

    # The next coordinator dies too, with the news of that turn's end in its hands.
    faults.on("slow-notes")
    after = background(other.owner, "working")
    until(lambda: faults.struck("slow-notes"))
    kill(coordinator().pid)
    faults.off()

    assert after.result() == before
    assert other.owner("doomed") is None
    assert (other.release("working"), other.release("finished")) == ("busy", "released")
    assert working.check(box.file("a")).clean


@pytest.mark.everyday("server")
@pytest.mark.parametrize("victim", ["pid", "parent"], ids=["server", "worker"])
def test_a_frozen_server_or_worker_stalls_nobody_else_and_can_be_ended(box, victim):
    box.mock(children=CHILDREN)
    chat, file = box.chat(), box.file("a")
    chat.check(file)
    [start] = box.records("start")
    os.kill(start[victim], signal.SIGSTOP)
    file.write_text("# a change too large for a pipe\n" * 10_000)
    assert chat.check(file, timeout=0.1).files[0].status == "pending"
    assert box.chat("other").check(box.file("b")).clean
    chat.settle()
    assert not any(map(is_alive, tree(start)))


def test_a_frozen_runner_holds_no_server(box, faults):
    box.configure(max_servers=1)
    trap = Trap(box, faults, "in flight")
    runner = start_runner(box, trap.file)
    until(trap.has_sprung)
    runner.send_signal(signal.SIGSTOP)
    trap.let_go()
    assert box.chat("other").check(box.file("b")).clean
    runner.send_signal(signal.SIGCONT)
    assert runner.stdout.readline() == '["found"]\n'


@pytest.mark.everyday("all")
@pytest.mark.parametrize("kept", [0, 4096], ids=["all", "all but the header"])
def test_a_corrupt_ledger_is_set_aside_and_old_handles_are_void(box, kept):
    fleet, ledger = box.connect(), box.home / "fleet.db"
    old = fleet.conversation("chat")
    assert box.cli("stop").returncode == 0
    ledger.write_bytes(damaged := ledger.read_bytes()[:kept].ljust(ledger.stat().st_size, b"\xa5"))

    new = fleet.conversation("chat")
    assert new.epoch == old.epoch
    with pytest.raises(lspfleet.OwnershipLost, match="rebuilt"):
        old.check(box.file("a"))
    assert box.records("start") == []
    assert new.check(box.file("a")).clean
    assert box.events("rebuilt") and (box.home / "fleet.db.corrupt").read_bytes() == damaged


def test_a_full_disk_is_refused_clearly_and_survived(box, monkeypatch):
    """A limit on the size of files fails the same writes, and needs no privilege."""
    chat, file = box.chat(), box.file("a")
    chat.check(file)
    [start] = box.records("start")
    coordinator().rlimit(resource.RLIMIT_FSIZE, (0, 0))
    with monkeypatch.context() as patch:
        patch.setattr(
            launcher, "COMMAND", ["/bin/sh", "-c", 'ulimit -f 0; exec "$@"', "-", *launcher.COMMAND]
        )
        with pytest.raises(lspfleet.CoordinatorError, match=r"ledger .*fleet\.db.*disk"):
            chat.check(file)
    until_gone(tree(start))
    assert chat.check(file).clean
    assert not box.events("rebuilt")


@pytest.mark.everyday("lock")
@pytest.mark.parametrize("deleted", ["lock", "socket", "ledger"])
def test_a_coordinator_that_loses_a_file_makes_way(box, deleted):
    box.configure(max_servers=1, sweep_seconds=3600)
    box.chat(name="first").check(file := box.file("a"))
    old = coordinator()
    os.unlink(getattr(Home(), deleted))
    assert box.connect("second").conversation("chat", take_over=True).check(file).clean
    until_gone([old.pid])
    assert [start["siblings"] for start in box.records("start")] == [0, 0]


def test_a_deleted_state_folder_never_has_two_coordinators_serving(box):
    first = box.connect("first")
    first.conversation("chat").check(file := box.file("a"))
    old = coordinator()
    old.suspend()  # so that a successor is elected before it can notice
    try:
        os.unlink(Home().socket)
        shutil.rmtree(box.home)
        box.configure()
        second = box.chat(name="second")
        assert second.check(file).clean
    finally:
        old.resume()
    assert first.owner("chat").name == "second"
    until_gone([old.pid])
    assert second.check(file).clean
    assert [start["siblings"] for start in box.records("start")] == [0, 0]


def test_stop_finds_survivors_without_a_state_folder(box):
    box.mock(children=["setsid"])
    box.chat().check(box.file("a"))
    [start] = box.records("start")
    kill(start["parent"], coordinator().pid)
    shutil.rmtree(box.home)
    assert box.cli("stop").returncode == 0
    assert not is_alive(start["children"][0])


def test_a_reader_that_holds_a_transaction_open_stalls_nothing(box):
    chat = box.chat()
    with contextlib.closing(sqlite3.connect(f"file:{box.home}/fleet.db?mode=ro", uri=True)) as reader:
        reader.execute("BEGIN")
        assert reader.execute("SELECT count(*) FROM fleet_servers").fetchone() == (0,)
        assert chat.check(box.file("a")).clean
        assert box.cli("restart").returncode == 0
        assert chat.check(box.file("b")).clean
        assert reader.execute("SELECT count(*) FROM fleet_servers").fetchone() == (0,)


@pytest.mark.all_servers
def test_stopping_a_frozen_coordinator_does_not_make_its_callers_start_another(box):
    chat, file = box.chat(), box.file("a", "HOLD never\n")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(chat.check, file)
        until(lambda: box.records("holding"))
        os.kill(lspfleet.status()["coordinator_pid"], signal.SIGSTOP)
        assert box.cli("stop").returncode == 0
        with pytest.raises(lspfleet.CoordinatorError, match="was stopped"):
            call.result()
    assert not box.processes()


def test_a_worker_whose_coordinator_died_before_giving_it_work_leaves_without_a_traceback(box):
    code = """
import os, sys, multiprocess.forkserver
from lspfleet.coordinator.processes import forkserver
forkserver.start(sys.argv[1])
status, work = multiprocess.forkserver.connect_to_new_process([])
os.close(work)
pid, exit_code = (multiprocess.forkserver.read_signed(status) for _ in range(2))
print(exit_code)
"""
    with tempfile.TemporaryDirectory() as short:
        done = subprocess.run([sys.executable, "-c", code, short], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1\n", "")
