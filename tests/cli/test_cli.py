"""The commands for checking and for looking at the fleet."""

import contextlib
import json
import os
import pty
import shutil
import subprocess

import pytest
import sqlite_utils

import lspfleet
from lspfleet.files.limits import MAX_SOURCE_BYTES
from support.sandbox import LSPFLEET, until, write
from support.tables import in_one_fleet

pytest_plugins = ["support.phases"]


@pytest.mark.everyday
@in_one_fleet
@pytest.mark.parametrize(
    ("name", "content", "code", "said"),
    [
        pytest.param("a.mock", "fine\n", 0, "1 file checked: clean", id="clean"),
        pytest.param("a.mock", "", 0, "1 file checked: clean", id="empty"),
        pytest.param("a.mock", "WARN careful\n", 0, "a/a.mock:1:1: warning: careful", id="a warning"),
        pytest.param(
            "a.mock", "ERROR wrong\n", 1, "a/a.mock:1:1: error: wrong\n1 file checked: 1 error", id="an error"
        ),
        pytest.param("a.mock", "HOLD never\n", 3, "not checked yet", id="no answer"),
        pytest.param("a.mock", b"caf\xe9\n", 3, "Save it as UTF-8", id="not UTF-8"),
        pytest.param("a.mock", "x" * (MAX_SOURCE_BYTES + 1), 3, "the limit is 4 MiB", id="too large"),
        pytest.param("a.txt", "words\n", 3, "Nothing was checked", id="no language"),
    ],
)
def test_the_exit_status_of_check(box, name, content, code, said):
    timeout = 0.2 if "HOLD" in str(content) else 30
    done = box.cli("check", box.file("a", content, name), "--timeout", timeout)
    assert (done.returncode, done.stderr) == (code, "") and said in done.stdout


def test_what_is_not_a_file_is_named_and_the_rest_is_checked(box):
    file = box.file("a")
    os.mkfifo(file.with_name("pipe.mock"))
    done = box.cli("check", "--json", file, "a/pipe.mock", "a/absent.mock")
    report = json.loads(done.stdout)
    assert (done.returncode, report["clean"]) == (3, False)
    assert {each["reason"] for each in report["files"]} == {
        None,
        "it is not a regular file",
        "the file does not exist",
    }


@pytest.mark.everyday("no command")
@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param([], id="no command"),
        pytest.param(["check"], id="no path"),
        pytest.param(["check", "a", "--wait", "-1"], id="a negative wait"),
        pytest.param(["events", "-n", "x"], id="no number"),
    ],
)
def test_bad_usage_exits_2_and_starts_nothing(box, arguments):
    done = box.cli(*arguments)
    assert done.returncode == 2 and "usage" in done.stderr
    assert not lspfleet.status()["running"]


def test_json_has_the_documented_fields(box):
    file = box.file("a", "😀 ERROR wrong\n")
    [found] = json.loads(box.cli("check", "--json", file).stdout)["files"]
    assert (
        found.items() >= {"path": str(file), "status": "checked", "server": "mock", "new_only": False}.items()
    )
    place = {"path": str(file), "line": 1, "column": 3, "end_line": 1, "end_column": 14}
    unset = {"code": None, "source": None, "check": None, "notes": []}
    assert found["diagnostics"] == [place | {"severity": "error", "message": "wrong"} | unset]


def test_a_folder_is_checked_without_what_is_ignored_and_stays_warm(box):
    files = {f"src/{number}.mock": "fine\n" for number in range(70)}
    broken = dict.fromkeys(("build/a.mock", "node_modules/a.mock", "notes.txt"), "ERROR unwanted\n")
    box.project("repo", {**files, **broken, ".gitignore": "build\n", "sub/mock.root": "", "sub/a.mock": ""})
    for _ in range(2):
        assert box.cli("check", "repo").stdout == "71 files checked: clean\n"
    assert len(box.records("start")) == 2


def test_a_terminal_gets_a_progress_bar(box):
    root = box.project("a", {f"{number}.mock": "" for number in range(40)})
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm"}
    checking = box.spawn(LSPFLEET, "check", root, stdout=subprocess.PIPE, stderr=theirs, env=env)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while more := terminal.read(2**16):
            shown += more
    assert b"Checking" in shown and b"40/40" in shown
    assert checking.stdout.read() == b"40 files checked: clean\n"


def test_status_shows_the_cap_the_servers_and_the_queue(box, background):
    box.configure(max_servers=1)
    busy = background(box.chat("holder").check, box.file("busy\x1b[2J", "HOLD go\n"))
    until(lambda: box.records("holding"))
    waiting = background(box.chat("waiter").check, box.file("next"))
    until(lambda: lspfleet.status()["queue"])
    shown = box.cli("status").stdout
    assert "servers  1 of 1 (set in the config)" in shown and "MiB" in shown and "\x1b" not in shown
    rows = [line.split() for line in shown.splitlines()]
    assert [(row[1], row[4], row[-1]) for row in rows if row[:2] == ["1", "mock"]] == [
        ("mock", "1", "holder")
    ]
    assert [row[-1] for row in rows if row[:1] == ["waiter"]] == [str(box.folder / "next")]
    box.open_gate("go")
    assert busy.result().clean and waiting.result().clean


def test_status_can_be_watched(box):
    watching = box.spawn(LSPFLEET, "status", "--watch", "--json", stdout=subprocess.PIPE)
    assert not json.loads(watching.stdout.readline())["running"]
    box.chat().check(box.file("a"))
    until(lambda: json.loads(watching.stdout.readline())["servers"])


def test_events_and_logs_tell_what_happened(box):
    assert box.cli("events").stdout == "Nothing has happened yet.\n"
    box.mock(exit=7)
    box.cli("check", box.file("a"))
    assert [each["kind"] for each in json.loads(box.cli("events", "--json").stdout)][-1] == "failed"
    assert "exited with code 7" in box.cli("events", "-n", 1).stdout
    for arguments in ([], ["1"], ["mock"]):
        assert "the licence has expired" in box.cli("logs", *arguments).stdout
    assert "is serving" in box.cli("logs", "coordinator").stdout
    assert "no server 'other' has run" in box.cli("logs", "other").stderr


def test_the_public_views_keep_their_columns(box):
    box.chat("Robert'); DROP TABLE servers;--").check(box.file("a"))
    promised = {
        "fleet_servers": "server_id server root state pid worker_pid inflight slots memory_mib idle_seconds",
        "fleet_conversations": "conversation runner runner_pid epoch server_id state cause",
        "fleet_leases": "server_id conversation operation age_seconds",
        "fleet_queue": "conversation server root operation age_seconds held",
        "fleet_jobs": "job_id conversation server root state edited_files checked_files total_files"
        " age_seconds",
        "fleet_accounts": "conversation root path line column message code is_certain age_seconds",
        "fleet_events": "at kind server_id server root conversation detail event_id",
    }
    with contextlib.closing(sqlite_utils.Database(box.cli("db").stdout.strip())) as db:
        assert {view.name: " ".join(view.columns_dict) for view in db.views} == promised
        assert [row["conversation"][:6] for row in db["fleet_conversations"].rows] == ["Robert"]


def test_servers_lists_what_is_installed_and_how_to_install_the_rest(box):
    env = os.environ | {"PATH": "/nowhere"}
    found = {each["server"]: each for each in json.loads(box.cli("servers", "--json", env=env).stdout)}
    assert found["ty"]["installed"] and found["ty"]["tested"]
    assert not found["pyright"]["installed"] and not found["zls"]["tested"]
    assert all(each["install"] for name, each in found.items() if name != "mock")
    assert "lspfleet install pyright" in box.cli("servers", env=env).stdout
    assert not lspfleet.status()["running"]


def test_doctor_starts_each_server_and_names_what_is_wrong(box):
    box.mock("broken", exit=7)
    box.configure(languages={"absent": {"extensions": [".absent"], "servers": ["absent"]}})
    box.configure(servers={"absent": {"command": ["absent-ls"], "install": "get absent-ls"}})
    root = box.project("a", {"a.mock": ""})
    done = box.cli("doctor", root)
    assert done.returncode == 0 and "ok      mock: mock checked a.mock" in done.stdout
    box.project("a", {"a.broken": "", "a.absent": ""})
    done = box.cli("doctor", root)
    assert (
        done.returncode == 1 and "the licence has expired" in done.stdout and "get absent-ls" in done.stdout
    )
    write(box.home / "config.toml", "max_server = 1\n")
    assert "did you mean 'max_servers'" in box.cli("doctor", root).stdout
    assert box.servers() == []


@pytest.mark.everyday("the cap")
@pytest.mark.parametrize(
    ("settings", "keep_warm", "remedy"),
    [
        pytest.param({"max_servers": 1}, True, "Raise max_servers", id="the cap"),
        pytest.param({}, False, "Set keep_warm = true", id="keep_warm"),
        pytest.param(
            {"idle_ttl_minutes": 0.0001, "sweep_seconds": 0.02},
            True,
            "Raise idle_ttl_minutes",
            id="the idle time",
        ),
    ],
)
def test_doctor_names_the_setting_that_would_save_cold_starts(box, settings, keep_warm, remedy):
    box.configure(**settings)
    chat = box.chat(keep_warm=keep_warm)
    for root in "ababa":
        chat.check(box.file(root))
        until(lambda: "idle_ttl_minutes" not in settings or not box.servers())
    said = box.cli("doctor", box.folder / "a").stdout
    assert "3 cold starts" in said and remedy in said


def test_stop_is_not_undone_by_a_check_of_a_folder(box):
    root = box.project("a", {f"{number}.mock": "HOLD never\n" for number in range(100)})
    checking = box.spawn(LSPFLEET, "check", root, stderr=subprocess.PIPE, text=True)
    until(lambda: box.records("holding"))
    box.cli("stop")
    assert "the fleet was stopped" in checking.communicate()[1] and checking.returncode == 3
    assert not box.processes()


def test_the_current_folder_may_have_been_deleted(box, monkeypatch):
    file = box.file("a", "ERROR found\n")
    monkeypatch.chdir(gone := box.project("gone", {}))
    shutil.rmtree(gone)
    assert f"{file}:1:1: error: found" in box.cli("check", file, cwd=None).stdout
    assert box.chat().check(file).text() == "a.mock:1:1: error: found"
    assert "current folder has been deleted" in box.cli("check", "a.mock", cwd=None).stderr


@pytest.mark.all_servers
def test_doctor_passes_over_test_data_and_stray_files(box):
    box.mock("broken", exit=7)
    box.configure(languages={"broken": {"root_markers": ["broken.root"]}})
    files = {f"src/{number}.mock": "" for number in range(30)}
    done = box.cli("doctor", box.project("a", files | {"tests/fixtures/a.broken": "", "docs/b.broken": ""}))
    assert done.returncode == 0 and "trying  mock with src/0.mock" in done.stderr
    assert [each["server"] for each in box.events("spawned")] == ["mock"]


def test_doctor_tries_servers_side_by_side(box):
    box.mock("other")
    box.configure(max_servers=2)
    root = box.project("a", {"a.mock": "HOLD gate\n", "a.other": "HOLD gate\n"})
    doctor = box.spawn(LSPFLEET, "doctor", root)
    until(lambda: len(box.records("holding")) == 2)
    box.open_gate("gate")
    assert doctor.wait() == 0


def test_doctor_is_misled_neither_by_itself_nor_by_one_unreadable_file(box):
    root = box.project("a", {"a.mock": b"\xff", "b.mock": "fine\n"})
    *_, last = (box.cli("doctor", root) for _ in range(5))
    assert last.returncode == 0 and "checked b.mock" in last.stdout
    assert "cold starts in the last day" not in last.stdout
