"""lspfleet stdio, between a scripted client and the mock."""

import os
import signal
import subprocess

import pytest

import lspfleet
from support.editor import Editor
from support.sandbox import LSPFLEET, until


def editor_on(box, text, *flags, name="a", **params):
    editor, file = Editor(box, *flags, "mock"), box.file(name, "on disk\n")
    assert "capabilities" in editor.initialize(file.parent, **params)["result"]
    editor.open(file, text)
    return editor, file


def pulled(editor, file):
    return [each["message"] for each in editor.response(editor.pull(file))["result"]["items"]]


def evict(box):
    with lspfleet.connect() as fleet:
        assert fleet.conversation("rival").check(box.file("rival")).clean


def kill(box):
    os.kill(box.servers()[0]["pid"], signal.SIGKILL)
    until(lambda: box.events("crashed"))


def kill_coordinator(box):
    os.kill(lspfleet.status()["coordinator_pid"], signal.SIGKILL)


def expire(box):
    box.configure(idle_ttl_minutes=0.002, sweep_seconds=0.05)
    until(lambda: box.events("reaped"))
    box.configure(idle_ttl_minutes=1)


def test_each_client_has_a_private_server_and_an_orderly_end_releases_it(box):
    (one, file), (two, _) = editor_on(box, "ERROR one\n"), editor_on(box, "ERROR two\n")
    assert (pulled(one, file), pulled(two, file), len(box.servers())) == (["one"], ["two"], 2)
    assert one.request("shutdown")["result"] is None
    one.send(method="exit")
    two.process.stdin.close()
    assert (one.process.wait(), two.process.wait()) == (0, 1)
    assert box.servers() == lspfleet.status()["conversations"] == []
    assert len(box.records("shutdown")) == 2


def test_the_clients_options_lie_over_the_catalogs_and_the_servers_requests_reach_it(box):
    box.mock(asks=["workspace/configuration", "custom/question"])
    defaults = {"initialization_options": {"a": {"x": 1, "y": 1}}, "settings": {"mock": {"x": 1, "y": 1}}}
    box.configure(servers={"mock": defaults})
    editor = Editor(box, "mock", answers={"workspace/configuration": [{"y": 2}], "custom/question": "yes"})
    capabilities = {"experimental": {"mine": True}}
    editor.initialize(box.project("a", {}), initializationOptions={"a": {"y": 2}}, capabilities=capabilities)
    until(lambda: len(box.records("response")) == 2)
    params = box.records("initialize")[0]["message"]["params"]
    assert (params["initializationOptions"], params["capabilities"]) == (
        {"a": {"x": 1, "y": 2}},
        capabilities,
    )
    assert params["processId"] is None
    assert [each["message"]["result"] for each in box.records("response")] == [[{"x": 1, "y": 2}], "yes"]


@pytest.mark.all_servers
def test_the_id_of_a_result_is_not_shown_to_the_next_server(box):
    editor, file = editor_on(box, "fine\n")
    asked = {"textDocument": {"uri": file.as_uri()}, "previousResultId": "1"}
    assert editor.request("textDocument/diagnostic", **asked)["result"]["kind"] == "unchanged"
    expire(box)
    kinds = [editor.request("textDocument/diagnostic", **asked)["result"]["kind"] for _ in range(2)]
    assert kinds == ["full", "unchanged"]


@pytest.mark.all_servers
@pytest.mark.parametrize("lose", [evict, kill, kill_coordinator, expire])
def test_a_new_server_is_told_all_that_the_last_one_knew(box, lose):
    box.configure(max_servers=1)
    box.mock(diagnostics="late-pull")
    editor, file = editor_on(box, "ERROR unsaved\n")
    editor.open(closed := file.with_name("closed.mock"), "")
    editor.send(method="textDocument/didClose", params={"textDocument": {"uri": closed.as_uri()}})
    editor.send(method="workspace/didChangeConfiguration", params={"settings": {"mine": 1}})
    assert pulled(editor, file) == ["unsaved"]
    first = editor.request("mock/buffers")["result"]
    lose(box)
    assert pulled(editor, file) == ["unsaved"]
    second = editor.request("mock/buffers")["result"]
    assert second["pid"] != first["pid"] and second["buffers"] == {str(file): "ERROR unsaved\n"}
    assert box.records("workspace/didChangeConfiguration")[-1]["pid"] == second["pid"]
    assert len(editor.of_kind("client/registerCapability")) == 1


@pytest.mark.all_servers
@pytest.mark.parametrize(("encoding", "units"), [("utf-8", 6), ("utf-16", 3), ("utf-32", 2)])
def test_incremental_changes_are_replayed_in_the_agreed_encoding(box, encoding, units):
    box.configure(max_servers=1)
    box.mock(capabilities={"positionEncoding": encoding})
    editor, file = editor_on(box, "one\r\né😀old\r\nthree\r\nfour")
    pulled(editor, file)
    evict(box)

    def replacing(start, end, text):
        ends = ({"line": line, "character": character} for line, character in (start, end))
        return {"range": dict(zip(("start", "end"), ends, strict=True)), "text": text}

    editor.change(file, 2, replacing((1, units), (1, units + 3), "new"), replacing((2, 2), (3, 99), "!"))
    assert editor.request("mock/buffers")["result"]["buffers"] == {str(file): "one\r\né😀new\r\nth!"}


@pytest.mark.all_servers
def test_a_request_in_flight_is_a_lease_and_can_be_cancelled(box):
    box.configure(max_servers=1)
    editor, file = editor_on(box, "HOLD go\n")
    number = editor.pull(file)
    until(lambda: "textDocument/diagnostic" in [each["operation"] for each in lspfleet.status()["leases"]])
    assert box.chat().check(box.file("b"), wait=0.3).files[0].status == "pending"
    editor.send(method="$/cancelRequest", params={"id": number})
    assert editor.response(number)["error"]["code"] == -32800
    until(lambda: box.records("$/cancelRequest") and not lspfleet.status()["leases"])


@pytest.mark.all_servers
def test_a_client_that_waits_for_a_publication_is_protected_until_it_comes(box):
    box.configure(max_servers=1)
    box.mock(diagnostics="push")
    editor, _ = editor_on(box, "HOLD go\nERROR awaited\n")
    until(lambda: box.records("holding"))
    rival = box.chat()
    assert rival.check(box.file("b"), wait=2.5).files[0].status == "pending"
    box.open_gate("go")
    assert rival.check(box.file("b")).clean
    assert editor.of_kind("textDocument/publishDiagnostics")[0]["diagnostics"][0]["message"] == "awaited"


@pytest.mark.all_servers
def test_that_protection_is_bounded_even_for_a_frozen_client(box):
    box.configure(max_servers=1, pending_grace_seconds=1)
    editor, _ = editor_on(box, "never pulled\n")
    until(lambda: box.records("textDocument/didOpen"))
    editor.process.send_signal(signal.SIGSTOP)
    assert box.chat().check(box.file("b")).clean


@pytest.mark.all_servers
def test_a_busy_client_gives_way_and_loses_no_request(box):
    box.configure(max_servers=1)
    box.mock(delay=0.1)
    editor, file = editor_on(box, "ERROR mine\n")
    rival = box.spawn(LSPFLEET, "check", box.file("b"), stdout=subprocess.DEVNULL)
    asked = [editor.pull(file)]
    while rival.poll() is None:  # there is always a request in flight
        asked += editor.pull(file), editor.pull(file)
        editor.response(asked[-3])
    assert rival.returncode == 0
    assert all(editor.response(number)["result"]["items"] for number in asked)


def test_a_crash_during_a_request_or_before_a_publication_is_invisible(box):
    editor, file = editor_on(box, "CRASH once\nERROR found\n")
    assert pulled(editor, file) == ["found"]
    box.mock(diagnostics="push")
    editor, file = editor_on(box, "CRASH again\nERROR pushed\n", name="b")
    assert until(lambda: editor.of_kind("textDocument/publishDiagnostics"))[0]["diagnostics"]
    assert len(box.events("crashed")) == 2


@pytest.mark.all_servers
def test_a_request_that_cannot_be_served_gets_an_error(box):
    box.configure(max_servers=1)
    box.mock(drops=["textDocument/diagnostic"])
    editor, file = editor_on(box, "fine\n", "--timeout", "0.5", "--wait", "5")
    assert "did not answer within 0.5 s" in editor.response(editor.pull(file))["error"]["message"]
    box.mock()
    box.chat().check(box.file("b", "HOLD go\n"), timeout=0.1)
    assert "no server was ready within 5 s" in editor.response(editor.pull(file))["error"]["message"]


def test_stopping_the_fleet_fails_a_request_and_starts_nothing(box):
    editor, file = editor_on(box, "HOLD go\n")
    number = editor.pull(file)
    until(lambda: box.records("holding"))
    box.cli("stop")
    assert "the fleet was stopped" in editor.response(number)["error"]["message"]
    assert not lspfleet.status()["running"]


def test_a_server_that_cannot_start_fails_initialize_with_the_cause(box):
    box.configure(projects={str(box.folder): {"allow": box.mock_rights}})
    for arguments, cause in ((["--", *box.mock_command(exit=7)], "code 7"), (["nonesuch"], "no server or")):
        editor = Editor(box, *arguments)
        assert cause in editor.initialize(box.folder)["error"]["message"]
        assert editor.process.wait() == 1


def test_the_clients_death_releases_everything_although_the_input_stays_open(box):
    client = box.spawn("sleep", "300")
    editor, _ = editor_on(box, "fine\n", processId=client.pid)
    client.kill()
    editor.process.wait()
    assert box.servers() == []


def test_input_that_is_not_lsp_is_refused(box):
    done = box.cli("stdio", "mock", input="hello there\n")
    assert (done.returncode, done.stdout) == (2, "") and "hello there" in done.stderr
    assert box.cli("stdio", "mock", stdin=subprocess.DEVNULL).stdout == ""


def test_a_language_falls_back_to_its_next_server(box):
    box.mock("broken", exit=7)
    box.configure(languages={"toy": {"extensions": [".toy"], "servers": ["broken", "mock"]}})
    assert "result" in Editor(box, "toy").initialize(box.project("a", {}))
    assert [each["server"] for each in box.servers()] == ["mock"]


@pytest.mark.all_servers
def test_closing_a_document_clears_its_diagnostics_although_the_server_is_gone(box):
    box.mock(diagnostics="push")
    editor, file = editor_on(box, "ERROR shown\n")
    until(lambda: editor.of_kind("textDocument/publishDiagnostics"))
    expire(box)
    until(lambda: not box.servers())
    editor.send(method="textDocument/didClose", params={"textDocument": {"uri": file.as_uri()}})
    until(lambda: editor.of_kind("textDocument/publishDiagnostics")[-1]["diagnostics"] == [])
    assert len(box.records("start")) == 1


def test_configuration_that_came_section_by_section_is_replayed_whole(box):
    editor, file = editor_on(box, "")
    for settings in ({"a": 1}, {"b": 1}, {"a": 2}):
        editor.send(method="workspace/didChangeConfiguration", params={"settings": settings})
    pulled(editor, file)
    kill(box)
    pulled(editor, file)
    sent = [each["message"]["params"]["settings"] for each in box.records("workspace/didChangeConfiguration")]
    assert sent[3:] == [{"b": 1}, {"a": 2}]
