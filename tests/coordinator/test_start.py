"""Starting coordinators and servers, and every way in which a start can go wrong."""

import json
import os
import shlex
import socket
import stat
import subprocess
import sys

import psutil
import pytest

import lspfleet
from lspfleet.base.home import Home
from lspfleet.protocol import wire
from lspfleet.version import VERSION
from support.sandbox import LSPFLEET, is_alive, messages, until, write


@pytest.mark.all_servers
def test_runners_that_race_get_one_coordinator(box):
    file = box.file("a")
    racers = [box.spawn(LSPFLEET, "check", file, stdout=subprocess.DEVNULL) for _ in range(8)]
    assert [racer.wait() for racer in racers] == [0] * 8
    assert (box.home / "logs/coordinator.log").read_text().count("is serving") == 1
    assert len(box.records("start")) == 1


def test_connecting_starts_nothing(box):
    with lspfleet.connect() as fleet:
        assert fleet.owner("nobody") is None
    assert box.processes() == []


@pytest.mark.all_servers
def test_an_idle_coordinator_leaves(box):
    box.configure(linger_seconds=0.2)
    with lspfleet.connect() as fleet:
        fleet.conversation("chat").check(box.file("a"))
    until(lambda: not box.processes())
    assert box.chat().check(box.file("a")).clean


def test_serve_runs_in_the_foreground_and_only_once(box):
    box.configure(linger_seconds=0.01)
    served = box.spawn(LSPFLEET, "serve", stderr=subprocess.DEVNULL)
    until(lambda: lspfleet.status()["coordinator_pid"] == served.pid and os.path.exists(Home().socket))
    second = box.cli("serve")
    assert second.returncode and "already serving" in second.stderr
    assert box.cli("check", box.file("a")).returncode == 0
    served.terminate()
    assert served.wait() == 0
    assert box.processes() == []


def test_the_state_folder_is_private(box):
    box.home.chmod(0o755)
    box.chat()
    assert stat.S_IMODE(box.home.stat().st_mode) == 0o700


def test_an_unusable_state_folder_starts_nothing(box, monkeypatch):
    monkeypatch.setenv("LSPFLEET_HOME", str(write(box.folder / "a-file", "")))
    with pytest.raises(lspfleet.CoordinatorError, match="a-file is unusable: it is not a folder"):
        box.chat()
    assert box.records("start") == []


def test_a_state_folder_too_long_for_a_socket_works(box, monkeypatch):
    box.home = box.home.rename(box.folder / ("long" * 40))
    monkeypatch.setenv("LSPFLEET_HOME", str(box.home))
    assert box.chat().check(box.file("a")).clean


def test_retries_during_a_slow_start_join_it(box):
    box.mock(start_gate="go")
    chat, file = box.chat(), box.file("a", "ERROR found\n")
    for _ in range(5):
        report = chat.check(file, wait=0.1)
        assert (report.files[0].status, report.clean) == ("pending", False)
    box.open_gate("go")
    assert messages(chat.check(file)) == ["found"]
    assert [start["pid"] for start in box.records("start")] == [box.servers()[0]["pid"]]


def test_a_server_that_exits_at_once_is_reported_backed_off_and_tried_again(box):
    box.mock(exit=7)
    chat, file = box.chat(), box.file("a")
    [first] = chat.check(file).files
    assert first.status == "unavailable"
    assert "exited with code 7" in first.reason and "the licence has expired" in first.reason
    until(lambda: "tried again in" in chat.check(file).files[0].reason)
    starts = len(box.records("start"))
    until(lambda: chat.check(file) and len(box.records("start")) > starts)
    assert "licence" in box.cli("logs", "mock").stdout


def test_the_next_server_steps_in_for_one_that_cannot_start(box):
    box.mock("broken", exit=1)
    box.configure(languages={"mock": {"servers": ["broken", "mock"]}})
    [file] = box.chat().check(box.file("a")).files
    assert (file.status, file.server) == ("checked", "mock")


@pytest.mark.all_servers
def test_a_server_that_hangs_in_initialize_is_killed_at_the_deadline(box):
    box.configure(start_timeout_seconds=2)
    box.mock(start_gate="never", stubborn=True)
    chat, file = box.chat(), box.file("a")
    chat.warm(file)
    [server] = until(lambda: [each for each in box.servers() if each["state"] == "starting"])
    assert "start_timeout_seconds" in chat.check(file).files[0].reason
    until(lambda: not box.servers())
    assert not is_alive(server["pid"])


def test_a_server_that_is_not_installed_names_the_remedy(box):
    box.configure(servers={"mock": {"command": ["no-such-server"], "install": "get it"}})
    [file] = box.chat().check(box.file("a")).files
    assert file.status == "unavailable"
    assert "no-such-server is not installed" in file.reason and "get it" in file.reason


@pytest.mark.everyday("a banner")
@pytest.mark.parametrize(
    ("garbage", "cause"),
    [
        pytest.param("Welcome to the server!\n", "Welcome to the server", id="a banner"),
        pytest.param("Content-Length: 5\r\n\r\nhello", "not JSON", id="no JSON"),
        pytest.param("Content-Length: 2\r\n\r\n[]", "not a JSON object", id="a list"),
        pytest.param("Content-Length: 99999999999\r\n\r\n", "over the limit of 64 MiB", id="too long"),
        pytest.param(
            'Content-Length: 20\r\n\r\n{"id":1,"result":12}', "without capabilities", id="no capabilities"
        ),
    ],
)
def test_garbage_from_a_server_is_named_and_the_fleet_goes_on(box, garbage, cause):
    box.mock("noisy", garbage=garbage)
    chat = box.chat()
    [file] = chat.check(box.file("a", name="a.noisy")).files
    assert file.status == "unavailable" and cause in file.reason
    assert chat.check(box.file("a")).clean


def test_initialize_names_no_process_to_watch_and_stopping_is_orderly(box):
    with lspfleet.connect() as fleet:
        fleet.conversation("chat").check(box.file("a"))
        [server] = box.servers()
        assert os.getpgid(server["pid"]) not in (os.getpgid(server["worker_pid"]), os.getpgid(0))
    assert box.records("initialize")[0]["message"]["params"]["processId"] is None
    assert box.records("shutdown") and box.records("exit")
    assert not is_alive(server["pid"]) and not is_alive(server["worker_pid"])


def test_a_server_gets_its_callers_environment_and_nothing_stores_it(box):
    box.chat("starter", env=os.environ | {"MOCK_STARTER": "one"})
    box.chat("caller", env=os.environ | {"MOCK_TOKEN": "hunter2"}).check(box.file("a"))
    assert box.records("start")[0]["env"] == {"MOCK_TOKEN": "hunter2"}
    assert "PYTEST_CURRENT_TEST" not in psutil.Process(lspfleet.status()["coordinator_pid"]).environ()
    assert not [path for path in box.home.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def ask_raw(box, *lines):
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.connect(Home().socket)
        for line in lines:
            connection.sendall(line if isinstance(line, bytes) else wire.encode(line))
            reply = json.loads(replies.readline())
    return reply


HELLO = {"op": "hello", "version": VERSION, "runner": {"name": "raw"}, "a_field_from_the_future": 1}


@pytest.mark.everyday("no JSON")
@pytest.mark.parametrize(
    ("lines", "error", "cause"),
    [
        pytest.param([b"\xff\x00 garbage\n"], "BadRequest", "not JSON", id="no JSON"),
        pytest.param([b"[1]\n"], "BadRequest", "not a JSON object", id="a list"),
        pytest.param([{"op": "check"}], "BadRequest", "first request", id="no hello"),
        pytest.param(
            [HELLO, {"op": "claim", "conversation": 7}], "BadRequest", "conversation", id="a wrong type"
        ),
        pytest.param(
            [HELLO, {"op": "teleport"}], "BadRequest", "no operation 'teleport'", id="an unknown operation"
        ),
        pytest.param(
            [HELLO, {"op": "owner", "conversation": "a", "colour": 1}],
            "BadRequest",
            "colour",
            id="an unknown field",
        ),
    ],
)
def test_garbage_on_the_socket_is_named_and_the_fleet_goes_on(box, lines, error, cause):
    chat, coordinator = box.chat(), lspfleet.status()["coordinator_pid"]
    reply = ask_raw(box, *lines)["error"]
    assert reply["type"] == error and cause in reply["message"]
    assert chat.check(box.file("a")).clean
    assert lspfleet.status()["coordinator_pid"] == coordinator


def test_a_dead_coordinators_rows_are_not_shown_as_live(box):
    box.chat().check(box.file("a"))
    psutil.Process(lspfleet.status()["coordinator_pid"]).kill()
    until(lambda: not lspfleet.status()["running"])
    assert box.sql("SELECT * FROM fleet_servers")
    assert lspfleet.status()["servers"] == []


def test_a_failure_with_one_runners_path_does_not_lock_out_another(box):
    script = write(box.folder / "server", f"#!/bin/sh\nexec runtime {shlex.join(box.mock_command()[1:])}\n")
    script.chmod(0o755)
    (tools := box.project("tools", {})).joinpath("runtime").symlink_to(sys.executable)
    box.configure(servers={"mock": {"command": [str(script)]}})
    file = box.file("a")
    assert "runtime: not found" in box.chat("poor").check(file).text()
    assert box.chat("rich", env={"PATH": str(tools)}).check(file).clean


def test_servers_do_not_inherit_the_soft_limits_of_the_runner_that_came_first(box):
    limit = "import resource as r; r.setrlimit(r.RLIMIT_CPU, (1000, r.getrlimit(r.RLIMIT_CPU)[1]))"
    assert box.python(f"{limit}; import lspfleet; lspfleet.connect().conversation('first')").wait() == 0
    box.chat().check(box.file("a"))
    soft, hard = psutil.Process(box.servers()[0]["pid"]).rlimit(psutil.RLIMIT_CPU)
    assert soft == hard
