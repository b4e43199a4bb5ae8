"""What a hook makes of the events in which the hosts differ. Their forms are those of the real hosts."""

import pytest

from lspfleet.agents.hosts import HOSTS, EventKind
from lspfleet.agents.payload import HookPayload

PATCH = "*** Begin Patch\n*** Add File: a.py\n+x = 1\n*** End Patch"


def payload(host, event, **fields):
    return HookPayload(HOSTS[host], {"hook_event_name": event, "session_id": "s", "cwd": "/p"} | fields)


def call(host, tool, tool_input, event="PreToolUse"):
    return payload(host, event, tool_name=tool, tool_input=tool_input)


@pytest.mark.parametrize(
    ("host", "tool", "tool_input", "kind"),
    [
        pytest.param("claude-code", "NotebookEdit", {"notebook_path": "a.ipynb"}, "step", id="a notebook"),
        pytest.param("claude-code", "Edit", {}, "step", id="an edit without a file"),
        pytest.param("claude-code", "mcp__other__lspfleet", {}, "step", id="another server's tool"),
        pytest.param(
            "claude-code", "mcp__plugin_lspfleet_lspfleet__rename", {}, "neither", id="our own tool"
        ),
        pytest.param("codex", "collaborationwait_agent", {}, "neither", id="delegation"),
        pytest.param(
            "codex", "Bash", {"command": f"apply_patch <<EOF\n{PATCH}\nEOF\n"}, "neither", id="a lone patch"
        ),
        pytest.param(
            "codex",
            "Bash",
            {"command": f'cd "a b" && applypatch <<"P-1"\n{PATCH}\nP-1'},
            "neither",
            id="a patch after cd",
        ),
        pytest.param(
            "codex",
            "Bash",
            {"command": f"apply_patch <<'EOF'\n{PATCH}\nEOF\ncat <<EOF\nEOF"},
            "step",
            id="a patch and more",
        ),
        pytest.param(
            "codex",
            "Bash",
            {"command": f"cd sub; apply_patch <<'EOF'\n{PATCH}\nEOF"},
            "step",
            id="a patch after a semicolon",
        ),
        pytest.param("copilot", "Edit", PATCH, "edit", id="a patch as the input"),
        pytest.param("opencode", "apply_patch", {"patchText": PATCH}, "edit", id="a patch in an argument"),
        pytest.param(
            "opencode",
            "bash",
            {"command": f"apply_patch <<EOF\n{PATCH}\nEOF"},
            "step",
            id="a patch in opencode's shell",
        ),
    ],
)
def test_a_call_is_an_edit_a_step_or_neither(host, tool, tool_input, kind):
    found = call(host, tool, tool_input)
    assert (found.edited, bool(found.step)) == (["/p/a.py"] if kind == "edit" else [], kind == "step")


def test_a_step_without_an_id_is_paired_by_its_input():
    before = call("copilot", "Bash", {"command": "make", "mode": "async"})
    after = call("copilot", "Bash", {"mode": "async", "command": "make"}, "PostToolUse")
    assert before.step == after.step != call("copilot", "Bash", {"command": "make"}).step
    assert after.is_background and after.command == "make"


def test_a_subagent_of_copilot_is_one_conversation_and_stops_once():
    names = {"agent_id": "child", "parent_agent_id": "s"}
    own, parents = (
        payload("copilot", "Stop", session_id="child", **names),
        payload("copilot", "SubagentStop", **names),
    )
    assert own.conversation == parents.conversation == "s:child"
    assert (own.moment, parents.moment) == (None, EventKind.SUBAGENT_STOP)


def test_the_hooks_of_claude_code_ignore_copilot_which_also_runs_them(monkeypatch):
    monkeypatch.setenv("COPILOT_CLI", "1")
    assert payload("claude-code", "Stop", timestamp="2026-01-01T00:00:00Z").moment is None
    assert payload("claude-code", "Stop").moment is EventKind.STOP
