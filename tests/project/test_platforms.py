"""The portable side of `base/system`, forced here, and what it assumes of a Mac."""

import importlib
import inspect
import os
import re
import unicodedata

import psutil
import pytest

import lspfleet
from lspfleet.base import home, system
from lspfleet.base.system import portable
from support.agent import Agent
from support.phases import coordinator, kill, tree, until_gone
from support.runs import Run, committed
from support.sandbox import REPOSITORY, messages, until, write


@pytest.fixture
def portable_side():
    """Ask for it before `box`, so that it lasts until the fleet has stopped."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(system.FORCE_PORTABLE, "1")
        importlib.reload(system)
        yield
    importlib.reload(system)


def test_only_the_platform_layer_names_what_only_linux_has():
    linux_only = re.compile(
        r"""["'/]proc/|/sys/|inotify_simple|pidfd|prctl|SO_PEERCRED|sched_[gs]et|CLOCK_BOOTTIME|[Pp]ollSelector"""
    )
    sources = [p for top in ("coordinator", "lspfleet", "workers") for p in REPOSITORY.glob(f"{top}/**/*.py")]
    assert {path.parent.name for path in sources if linux_only.search(path.read_text())} == {
        "system",
        "confinement",
    }


@pytest.mark.linux
def test_both_sides_have_the_same_functions():
    def functions(side):
        own = inspect.getmembers(side, lambda each: inspect.getmodule(each) is side)
        return {name: inspect.signature(each) for name, each in own if not name.startswith("_")}

    assert functions(importlib.import_module("lspfleet.base.system.linux")) == functions(portable)


def test_hooks_coordinator_and_workers_work_on_the_portable_side(portable_side, box):
    agent = Agent("claude-code", box.project("a", {"a.mock": "ERROR old\n"}))
    assert "introduced 1 error" in agent.edit("a.mock", "ERROR old\nERROR new\n")
    assert [each["identity"] for each in box.sql("SELECT * FROM runners")] == [
        portable.process_identity(os.getpid())
    ]
    [server] = until(lambda: [each for each in box.servers() if each["memory_mib"]])
    for process in (coordinator(), psutil.Process(server["worker_pid"])):
        assert process.environ()[system.FORCE_PORTABLE]


@pytest.mark.everyday
@pytest.mark.parametrize("victim", ["runner", "server", "worker", "coordinator"])
def test_on_the_portable_side_a_death_ends_even_a_child_that_left_the_group(portable_side, box, victim):
    box.configure(sweep_seconds=3600)
    box.mock(stubborn=True, children=["plain", "setsid"])
    runner = box.spawn("sleep", "600")
    box.chat(pid=runner.pid).check(box.file("a"))
    [start] = box.records("start")
    pids = {"runner": runner.pid, "server": start["pid"], "worker": start["parent"]}
    kill(pids.get(victim) or coordinator().pid)
    until_gone(tree(start))


def test_a_step_in_a_tree_that_is_large_enough_to_watch_is_seen(box):
    run = Run(committed(box.project("a", {f"{number}/a.mock": "" for number in range(320)})))
    run.prompt()
    assert run.shell("true") == run.shell("true") == ""
    assert "late" in run.shell("echo 'ERROR late' > 319/a.mock")


def test_a_process_keeps_its_identity_when_the_clock_is_set(monkeypatch):
    before, real = portable.process_identity(os.getpid()), psutil.Process.create_time
    monkeypatch.setattr(psutil.Process, "create_time", lambda process: real(process) + 3600)
    assert portable.process_identity(os.getpid()) == before


def test_every_socket_fits_the_104_bytes_of_a_mac(box):
    for length in (70, 71):
        folder = f"/tmp/lspfleet-test-{os.getpid()}".ljust(length, "x")
        assert (home.Home(folder).sockets == folder) == (length == 70)
    box.chat().check(box.file("a"))
    folder = home.Home().sockets
    below = [os.path.join(top, name) for top, _, names in os.walk(folder) for name in names]
    sockets = [path for path in below if os.path.exists(path) and not os.path.isfile(path)]
    assert len(sockets) == 2 and all(70 + len(path) - len(folder) < 104 for path in sockets)


def test_a_file_is_one_file_in_any_case_and_unicode_form(portable_side, box, monkeypatch):
    file, chat = box.file("Shop", "ERROR old\n", "Caf\u00e9.mock"), box.chat()
    spelled = str(box.folder / "SHOP" / "cafe\u0301.mock")
    assert portable.as_stored([spelled]) == [spelled]  # on a disk that tells them apart

    def folded(path):
        return unicodedata.normalize("NFC", str(path)).lower()

    real, stored = os.path.lexists, {folded(file), folded(file.parent)}
    monkeypatch.setattr(os.path, "lexists", lambda path: real(path) or folded(path) in stored)
    chat.before_edit(spelled)
    write(file, "ERROR old\nERROR new\n")
    assert messages(chat.after_edit(file)) == ["new"]
    assert [each.path for each in chat.check(spelled).files] == [str(file)]
    assert len(lspfleet.status()["servers"]) == 1
