"""Documented payloads, replayed through the real command."""

import contextlib
import json
import os
import signal
import sqlite3
from pathlib import Path

import pytest

import lspfleet
from lspfleet.coordinator.runs.job_runner import OVERDUE_SECONDS
from support.agent import EVENTS, Agent
from support.projects import PYTHON, TYPESCRIPT, real_project
from support.sandbox import LSPFLEET, until, write

each_host = pytest.mark.parametrize("host", EVENTS)


def conversations():
    return {each["conversation"]: each for each in lspfleet.status()["conversations"]}


@pytest.mark.everyday("True-claude-code")
@each_host
@pytest.mark.parametrize("keep_warm", [True, False])
def test_a_whole_conversation_against_real_servers(box, host, keep_warm):
    box.configure(keep_warm=keep_warm, idle_ttl_minutes=10)
    real_project(box, "typescript-language-server")
    agent = Agent(host, real_project(box, "ty"))
    assert agent.event(agent.prompt, prompt="fix it") == ""
    assert agent.edit("library.py", PYTHON.good + "\nfine = 1\n") == ""
    assert agent.edit("library.ts", TYPESCRIPT.good + TYPESCRIPT.fault) == (
        "This edit introduced 1 error:\n"
        "library.ts:4:14: error: Type 'string' is not assignable to type 'number'. [2322]"
    )
    heading, error = agent.edit("library.py", PYTHON.changed).split("\n")
    assert heading == "This edit introduced 1 error (1 in other files):" and error.startswith("main.py:3:")
    assert agent.edit("library.ts", "\n" + TYPESCRIPT.good + TYPESCRIPT.fault) == ""
    assert len(box.events("spawned")) == (2 if keep_warm else 4)

    owner = conversations()["session-1"]
    assert (owner["state"], owner["runner_pid"]) == ("turn", os.getpid())
    assert "left 2 errors" in agent.event(agent.stop)
    assert conversations()["session-1"]["state"] == "settled"
    assert len(box.servers()) == (2 if keep_warm else 0)
    assert agent.event("SessionEnd") == ""
    until(lambda: not conversations())


@pytest.mark.everyday("claude-code")
@each_host
def test_bad_payloads_exit_0_say_nothing_and_start_nothing(box, host):
    agent = Agent(host, box.folder)
    for data in (
        b"",
        b'{"session_id": "s", "hook_ev',
        b"[]",
        b"\xff\xfe",
        b'{"hook_event_name": 5}',
        b"[" * 10**5,
    ):
        assert agent.raw(data) == b""
    assert agent.event("FromTheFuture") == agent.event(agent.stop) == agent.event("SessionEnd") == ""
    assert box.cli("hook", "no-such-host", input="{}").returncode == box.cli("hook", input="").returncode == 0
    assert box.processes() == []
    for event in (agent.before, agent.after):
        assert agent.event(event, tool_name="Edit", tool_input=7, tool_response=[]) == ""


def test_a_hook_without_the_present_wiring_says_that_it_checks_nothing(box):
    file = box.file("a", "ERROR new\n")
    event = {"session_id": "s", "hook_event_name": "PostToolUse", "tool_name": "Edit"}
    done = box.cli("hook", "claude-code", input=json.dumps(event | {"tool_input": {"file_path": str(file)}}))
    assert "This edit was not checked" in done.stdout and "lspfleet setup claude-code" in done.stdout
    assert (done.returncode, box.processes()) == (0, [])


def test_a_patch_may_add_change_move_and_delete_files(box):
    root = box.project(
        "a", {"old.mock": "ERROR known\nmore\n", "gone.mock": "def x\n", "user.mock": "use x\n"}
    )
    headings = "Add File: new.mock", "Update File: old.mock", "Move to: moved.mock", "Delete File: gone.mock"
    tool = {
        "tool_name": "apply_patch",
        "tool_input": {"command": "".join(f"*** {each}\r\n" for each in headings)},
    }
    agent = Agent("codex", root)
    agent.event("PreToolUse", **tool)
    write(root / "new.mock", "ERROR fresh\n")
    (root / "old.mock").rename(root / "moved.mock")
    (root / "gone.mock").unlink()
    assert agent.event("PostToolUse", **tool).split("\n")[1:] == [
        "new.mock:1:1: error: fresh",
        "user.mock:1:1: error: x is not defined",
    ]


def test_the_hosts_copy_of_the_original_stands_in_for_a_missed_baseline(box):
    file = box.file("a", "ERROR old\nERROR new\n")
    agent, tool = (
        Agent("claude-code", file.parent),
        {"tool_name": "Edit", "tool_input": {"file_path": str(file)}},
    )
    assert "old" not in agent.after_tool(**tool, tool_response={"originalFile": "ERROR old\n"})
    stranger = Agent("claude-code", file.parent, session_id="session-2")
    assert "may be old" in stranger.after_tool(**tool, tool_response={"originalFile": None})


def test_edits_of_one_file_side_by_side_lose_no_error_and_blame_no_old_one(box):
    file = box.file("a", "ERROR old\n")
    agent, tool = (
        Agent("claude-code", file.parent),
        {"tool_name": "Edit", "tool_input": {"file_path": "a.mock"}},
    )
    for text in ("ERROR old\nERROR new\n", "ERROR old\nERROR new\nfine\n"):
        agent.event("PreToolUse", **tool)
        write(file, text)
    assert agent.after_tool(**tool) == "This edit introduced 1 error:\na.mock:2:1: error: new"
    assert agent.after_tool(**tool) == ""


@pytest.mark.all_servers
def test_a_stuck_server_holds_up_no_other_and_is_given_up_on(box):
    box.mock("stuck", start_gate="never")
    root = box.project("a", {})
    assert Agent("codex", root).event("UserPromptSubmit") == ""
    assert "The result will follow" in Agent("codex", root, "--seconds", "2").edit("a.stuck", "fine\n")
    agent = Agent("codex", root)
    assert "a.mock:1:1: error: fresh" in agent.edit("a.mock", "ERROR fresh\n")
    with contextlib.closing(sqlite3.connect(box.home / "fleet.db")) as ledger, ledger:
        query = "UPDATE jobs SET stalled_seconds = ?"
        assert ledger.execute(query, [OVERDUE_SECONDS + 1]).rowcount == 1
    hurried = Agent("codex", root, "--seconds", "3")
    assert "a.stuck: not checked (unavailable): its server has not" in hurried.event("UserPromptSubmit")
    assert agent.edit("b.mock", "still fine\n") == ""


def let_the_server_start(box):
    """A hook gives a late job only a little of its time."""
    box.open_gate("go")
    until(lambda: "ready" in (each["state"] for each in box.servers()))


def test_the_late_result_of_a_subagent_goes_to_its_parent(box):
    box.mock(start_gate="go")
    root = box.project("a", {})
    helper = Agent("claude-code", root, "--seconds", "2", agent_id="helper")
    assert Agent("claude-code", root).event("UserPromptSubmit") == ""
    assert "The result will follow" in helper.edit("a.mock", "ERROR late\n")
    helper = Agent("claude-code", root, "--seconds", "4", agent_id="helper")
    assert "no proof" in helper.event("SubagentStop")
    assert helper.event("SubagentStop", stop_hook_active=True) == ""
    let_the_server_start(box)
    assert "a.mock:1:1: error: late" in Agent("claude-code", root).after_tool(tool_name="Task")


def test_a_late_result_is_mentioned_once_however_many_edits_wait_for_it(box):
    box.mock(start_gate="go")
    root = box.project("a", {})
    assert Agent("codex", root).event("UserPromptSubmit") == ""
    hurried = Agent("codex", root, "--seconds", "2")
    assert "The result will follow" in hurried.edit("a.mock", "fine\n")
    assert hurried.edit("b.mock", "ERROR late\n") == ""
    box.open_gate("go")
    assert "b.mock:1:1: error: late" in Agent("codex", root).edit("a.mock", "still fine\n")


def test_a_missing_server_is_mentioned_once(box):
    box.configure(servers={"mock": {"command": ["no-such-server"]}})
    agent = Agent("claude-code", box.project("a", {}))
    assert "no-such-server is not installed" in agent.edit("a.mock", "one\n")
    assert (
        agent.edit("a.mock", "two\n") == agent.edit("b.mock", "three\n") == agent.edit("notes.txt", "") == ""
    )


@pytest.mark.everyday("claude-code")
@each_host
def test_a_late_result_comes_with_the_next_event_and_only_once(box, host):
    box.mock(start_gate="go")
    root = box.file("a", "ERROR old\n").parent
    hurried, agent = Agent(host, root, "--seconds", "2"), Agent(host, root)
    assert agent.event(agent.prompt) == ""
    assert "The result will follow" in hurried.edit("a.mock", "ERROR old\nERROR late\n")
    let_the_server_start(box)
    text = agent.after_tool(tool_name="Bash", tool_input={"command": "ls"})
    assert "a.mock:2:1: error: late" in text and "old" not in text
    assert agent.event(agent.prompt) == ""


def test_the_coordinator_answers_a_tools_hooks_and_the_command_answers_without_one(box, monkeypatch):
    root = box.project("a", {})
    assert "error: first" in Agent("qwen", root).edit("a.mock", "ERROR first\n")
    assert box.cli("stop").returncode == 0
    assert "error: second" in Agent("qwen", root).edit("b.mock", "ERROR second\n")
    monkeypatch.setattr("support.agent.LSPFLEET", str(Path(LSPFLEET).with_name("no-such-command")))
    assert "error: third" in Agent("qwen", root).edit("c.mock", "ERROR third\n")


def test_a_hook_for_another_fleet_is_not_answered_by_the_one_at_its_socket(box):
    root = box.project("a", {})
    assert Agent("qwen", root).edit("a.mock", "") == ""
    unusable = write(box.folder / "file", "")
    told = Agent("qwen", root, env={"LSPFLEET_HOME": str(unusable)}).edit("a.mock", "ERROR new\n")
    assert told.startswith("This edit was not checked")


def test_a_frozen_fleet_is_reported_before_the_hosts_deadline(box):
    file = box.file("a")
    agent = Agent("claude-code", file.parent, "--seconds", "1")
    Agent("claude-code", file.parent).event("UserPromptSubmit")
    os.kill(coordinator := lspfleet.status()["coordinator_pid"], signal.SIGSTOP)
    text = agent.event("PostToolUse", tool_name="Write", tool_input={"file_path": str(file)})
    os.kill(coordinator, signal.SIGCONT)
    assert text == "This edit was not checked: the fleet did not answer in time"


def test_a_read_warms_the_server_and_a_tool_event_reopens_a_stopped_run(box):
    file = box.file("a")
    agent = Agent("gemini", file.parent)
    agent.event("BeforeAgent")
    agent.event("AfterAgent")
    assert agent.event("AfterTool", tool_name="read_file", tool_input={"file_path": "a.mock"}) == ""
    assert conversations()["session-1"]["state"] == "turn"
    until(lambda: [server["state"] for server in box.servers()] == ["ready"])


def test_a_subagent_has_its_own_conversation_which_ends_with_the_session(box):
    root = box.project("a", {})
    main, helper = Agent("claude-code", root), Agent("claude-code", root, agent_id="helper")
    assert main.edit("a.mock", "fine\n") == helper.edit("b.mock", "fine\n") == ""
    helper.event("SubagentStop")
    states = {name: each["state"] for name, each in conversations().items()}
    assert (states, len(box.servers())) == ({"session-1": "turn", "session-1:helper": "settled"}, 1)
    main.event("SessionEnd")
    until(lambda: not conversations())


def test_the_agents_death_frees_its_slot_and_a_resumed_conversation_gets_back_in(box):
    box.configure(keep_warm=False)
    root = box.project("a", {})
    first, second = box.spawn("sleep", "300"), box.spawn("sleep", "300")
    for process in (first, second):  # the first is still alive, and in a turn that was interrupted
        assert "error" in Agent("claude-code", root, env={"CLAUDE_PID": str(process.pid)}).edit(
            f"{process.pid}.mock", "ERROR x\n"
        )
        assert conversations()["session-1"]["runner_pid"] == process.pid
    second.kill()
    until(lambda: not conversations() and not box.servers())


def test_the_file_decides_the_worktree_and_not_the_agents_folder(box):
    one, two = box.project("one", {"a.mock": "use x\n"}), box.project("two", {"a.mock": "def x\n"})
    write(two / "user.mock", "use x\n")
    text = Agent("claude-code", one).edit(two / "a.mock", "gone\n")
    assert text.split("\n")[1:] == [f"{two}/user.mock:1:1: error: x is not defined"]
