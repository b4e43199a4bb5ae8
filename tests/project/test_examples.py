"""The programs in examples/."""

import contextlib
import runpy
import subprocess
import sys

import pytest

from support.sandbox import REPOSITORY, until

pytest_plugins = ["support.phases"]

EXAMPLES = REPOSITORY / "examples"


def output_of(example):
    return subprocess.run(
        [sys.executable, EXAMPLES / example], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def test_the_demo_finds_each_broken_caller_within_its_cap(box):
    shown = output_of("demo.py")
    assert all(f"shop-{number}/checkout.py:3:7: error" in shown for number in range(1, 6))
    assert "refunds.py" not in shown and "evicted" in shown and "servers  2 of 2" in shown


def test_the_harness_routes_turns_to_their_runner_and_reclaims(box):
    first, second, error, third = output_of("harness.py").splitlines()
    assert (first, third) == ("runner-1: Nothing broke.", "daemon: Nothing broke.")
    assert second.startswith("runner-1: This edit introduced") and error.startswith("checkout.py:1")
    assert len(box.events("spawned")) == 2


def test_the_harness_neither_continues_nor_delivers_after_a_failed_cleanup(box, faults):
    harness, file = runpy.run_path(str(EXAMPLES / "harness.py")), box.file("a")
    box.connect().conversation("this starts the coordinator")
    with contextlib.closing(harness["Daemon"](runners=1)) as daemon:
        assert daemon.delegate("chat", str(file), "delegated\n") == "Nothing broke."
        faults.on("undying")
        for refused in (
            lambda: daemon.continue_here("chat", str(file), "continued\n"),
            lambda: daemon.deliver("chat", "a result"),
            lambda: daemon.delegate("chat", str(file), "again\n"),
        ):
            with pytest.raises(harness["Refused"], match="stuck in the kernel"):
                refused()
        assert (daemon.owner("chat"), daemon.delivered, file.read_text()) == ("runner-1", {}, "delegated\n")
        faults.off()
        daemon.deliver("chat", "a result")
        assert (daemon.owner("chat"), daemon.delivered) == ("daemon", {"chat": ["a result"]})
        daemon.continue_here("chat", str(file), "continued\n")
        faults.on("undying")
        for refused in (  # this time the daemon is itself the owner whose cleanup fails
            lambda: daemon.delegate("chat", str(file), "again\n"),
            lambda: daemon.deliver("chat", "another"),
        ):
            with pytest.raises(harness["Refused"], match="stuck in the kernel"):
                refused()
        faults.off()
    until(lambda: not box.servers())
