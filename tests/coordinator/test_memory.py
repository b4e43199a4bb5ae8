"""Measured memory, and servers whose root has gone."""

import shutil

import pytest

import lspfleet
from support.phases import Trap, states, tree, until_gone
from support.sandbox import messages, until

pytest_plugins = ["support.phases"]


def measured(box, root, mib):
    """A server in that root, once it is seen to hold that much."""
    chat, file = box.chat(root), box.file(root)
    assert chat.check(file).clean
    until(lambda: [s for s in box.servers() if s["root"] == str(file.parent) and s["memory_mib"] > mib])
    return chat


def test_a_tree_that_grows_without_end_is_ended_and_its_caller_told_why(box):
    box.configure(max_server_mib=150)
    box.mock(children=["growing"])
    [file] = box.chat().check(box.file("a", "HOLD never\n")).files
    assert file.status == "unavailable" and "over max_server_mib = 150" in file.reason
    [start] = box.records("start")  # the call was not retried
    until_gone(tree(start))
    assert len(box.events("killed")) == 1


def test_an_idle_tree_is_measured_too(box):
    box.configure(sweep_seconds=0.1)
    box.mock(ballast=60)
    measured(box, "a", 60)
    box.configure(max_server_mib=50)
    until(lambda: box.events("killed") and not box.servers())


def test_the_budget_evicts_idle_servers_but_always_allows_one(box):
    box.configure(memory_budget_mib=40)
    box.mock(ballast=60)
    measured(box, "a", 60)
    measured(box, "b", 60)
    assert [server["root"] for server in box.servers()] == [str(box.folder / "b")]
    assert ["memory_budget_mib" in event["detail"] for event in box.events("evicted")] == [True]


@pytest.mark.all_servers
def test_the_budget_holds_back_a_spawn_and_spares_a_busy_server(box, faults, background):
    box.configure(memory_budget_mib=40, when_full="overflow")
    trap = Trap(box, faults, "in flight", ballast=60)
    busy = background(box.chat("busy").check, trap.file)
    until(lambda: trap.has_sprung() and box.servers()[0]["memory_mib"] > 60)
    waiting = background(box.chat("waiting").check, box.file("b"))
    until(lambda: lspfleet.status()["queue"] and states(box) == ["draining"])
    trap.let_go()
    assert messages(busy.result()) == ["found"] and waiting.result().clean
    assert [start["siblings"] for start in box.records("start")] == [0, 0]


@pytest.mark.all_servers
def test_a_key_is_admitted_with_what_it_needed_last_time(box):
    box.configure(memory_budget_mib=120)
    box.mock(ballast=60)
    measured(box, "a", 60).dispose()
    assert box.cli("restart").returncode == 0
    measured(box, "b", 60)
    assert box.chat("again").check(box.file("a")).clean
    # By the measured total alone there was room, and b would have gone only afterwards.
    assert [start["siblings"] for start in box.records("start")] == [0, 0, 0]


def test_a_server_ends_with_its_worktree_and_a_fresh_one_serves_the_next(box):
    chat = box.chat(keep_warm=True)
    assert messages(chat.check(box.file("tree", "ERROR first\n"))) == ["first"]
    shutil.rmtree(box.folder / "tree")
    until_gone(tree(box.records("start")[0]))
    assert messages(chat.check(box.file("tree", "ERROR second\n"))) == ["second"]

    # Made again at once, it is still another folder.
    shutil.rmtree(box.folder / "tree")
    assert messages(chat.check(box.file("tree", "ERROR third\n"))) == ["third"]
    assert [start["siblings"] for start in box.records("start")] == [0, 0, 0]
