"""What may be called checked, and what happens when a server is slow, silent or odd."""

import os
import signal

import pytest

import lspfleet
from support.sandbox import messages, until, write
from support.tables import in_one_fleet, in_one_fleet_with

pytest_plugins = ["support.phases"]


def test_each_report_is_for_its_own_edit_although_the_server_publishes_late(box):
    box.mock(diagnostics="push", delay=0.2)
    chat, file = box.chat(), box.file("a")
    for number in range(25):
        # Nobody waits for this one, so its publication arrives during a later edit.
        assert chat.check(write(file, f"ERROR abandoned {number}\n"), timeout=0.01).diagnostics == []
        expected = [f"fault {number}"] if number % 2 else []
        report = chat.check(write(file, "".join(f"ERROR {each}\n" for each in expected)))
        assert (report.files[0].status, messages(report)) == ("checked", expected)


@pytest.mark.everyday
@in_one_fleet
@pytest.mark.parametrize(
    ("behaviour", "status", "said"),
    [
        pytest.param("silent", "pending", "not checked yet", id="silent"),
        pytest.param("error", "unavailable", "the checker fell over", id="error"),
        pytest.param("malformed", "unavailable", "malformed diagnostic", id="malformed"),
        pytest.param("unversioned", "unconfirmed", "does not say which version", id="unversioned"),
    ],
)
def test_only_a_provably_empty_list_is_clean(box, behaviour, status, said):
    box.mock(diagnostics=behaviour)
    report = box.chat().check(box.file("a"), timeout=0.2 if status == "pending" else 30)
    assert (report.files[0].status, report.clean) == (status, False)
    assert said in report.text()


@pytest.mark.all_servers
@in_one_fleet_with("pull")
@pytest.mark.parametrize("behaviour", ["pull", "late-pull", "push"])
def test_a_server_that_the_user_adds_needs_no_recipe(box, behaviour):
    box.mock(freshness="auto", diagnostics=behaviour)
    chat, library = box.chat(), box.file("a", "def x\n", "library.mock")
    user = box.file("a", "use x\n")
    assert chat.check(user).clean and chat.check(user).text() == ""
    write(library, "def y\n")
    assert messages(chat.check(user)) == ["x is not defined"]


def test_a_write_during_the_analysis_is_analysed_too(box, background):
    chat, file = box.chat(), box.file("a", "HOLD go\n")
    checking = background(chat.check, file)
    until(lambda: box.records("holding"))
    write(file, "ERROR late\n")
    box.open_gate("go")
    assert messages(checking.result()) == ["late"]


def test_a_server_that_is_stopped_during_a_large_write_works_again_when_continued(box):
    chat, file = box.chat(), box.file("a")
    chat.check(file)
    [start] = box.records("start")
    os.kill(start["pid"], signal.SIGSTOP)
    write(file, "# more than a pipe holds\n" * 4000 + "ERROR last\n")
    assert chat.check(file, timeout=0.2).files[0].status == "pending"
    os.kill(start["pid"], signal.SIGCONT)
    assert messages(chat.check(file)) == ["last"]
    assert len(box.records("start")) == 1


def test_all_of_the_servers_own_requests_are_answered(box):
    asks = ["workspace/configuration", "client/registerCapability", "window/workDoneProgress/create", "new/x"]
    box.mock(asks=asks)
    box.configure(servers={"mock": {"settings": {"mock": {"strict": True}}}})
    assert box.chat().check(box.file("a")).clean
    answers = {each["message"]["id"]: each["message"] for each in box.records("response")}
    assert answers["workspace/configuration"]["result"] == [{"strict": True}]
    assert answers["new/x"]["error"]["code"] == -32601


def test_a_dropped_request_is_cancelled_and_returns_its_lease(box):
    box.mock(drops=["textDocument/hover"], capabilities={"hoverProvider": True})
    chat, file = box.chat(), box.file("a")
    with pytest.raises(lspfleet.Pending):
        chat.hover(file, 1, 1, timeout=0.2)
    until(lambda: box.records("$/cancelRequest"))
    assert lspfleet.status()["leases"] == []
    assert chat.check(file).clean


def test_asking_again_gets_an_answer_that_takes_longer_than_any_one_timeout(box):
    box.mock(delay=1)
    chat, file = box.chat(), box.file("a", "ERROR slow\n")
    assert until(lambda: messages(chat.check(file, timeout=0.2))) == ["slow"]


def test_a_dropped_pull_is_put_again(box):
    box.mock(drops=["textDocument/diagnostic"])
    chat, file = box.chat(), box.file("a")
    assert chat.check(file, timeout=0.2).files[0].status == "pending"
    assert chat.check(file).clean
