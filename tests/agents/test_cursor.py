"""Cursor's events and replies, as its documentation gives them. It cannot be run without its service."""

import json
import subprocess

import pytest

from support.projects import PYTHON, project_for
from support.runs import committed, places, sh
from support.sandbox import write
from support.scratch_user import ScratchUser


@pytest.fixture
def cursor(box, monkeypatch, capsys):
    """Sends an event to the hook that `setup` has registered, from outside the project."""
    root = committed(project_for(box, "ty", {"library.py": PYTHON.good, "main.py": PYTHON.calling}))
    root = root.rename(root.with_name("shop"))
    (setup := ScratchUser(box, monkeypatch, capsys))("cursor")
    hooks = json.loads((setup.user / ".cursor/hooks.json").read_text())["hooks"]

    def send(event, **fields):
        given = {"hook_event_name": event, "conversation_id": "one", "workspace_roots": [str(root)], **fields}
        [hook] = hooks[event]
        script = f"{hook['command']} <<'END'\n{json.dumps(given)}\nEND"
        return json.loads(subprocess.check_output(["sh", "-c", script], stdin=subprocess.DEVNULL) or "{}")

    send.root = root
    return send


def test_a_step_gets_context_and_a_stop_gets_one_follow_up(cursor):
    call = {"tool_name": "Write", "tool_input": {"file_path": str(cursor.root / "library.py")}}
    assert cursor("beforeSubmitPrompt", prompt="go") == cursor("preToolUse", **call) == {}
    write(cursor.root / "library.py", PYTHON.changed)
    assert places(cursor("postToolUse", **call)["additional_context"]) == ["main.py:3"]

    call = {
        "tool_name": "Shell",
        "tool_input": {"command": "./make", "cwd": ""},
        "tool_use_id": "2",
        "cwd": "",
    }
    assert cursor("preToolUse", **call) == {}
    sh(cursor.root, f"printf '{PYTHON.fault}' > new.py")
    assert places(cursor("postToolUseFailure", **call)["additional_context"]) == ["new.py:1"]

    assert cursor("stop", status="aborted", loop_count=0) == {}
    assert places(cursor("stop", status="completed", loop_count=0)["followup_message"]) == [
        "main.py:3",
        "new.py:1",
    ]
    assert cursor("stop", status="completed", loop_count=1) == {}
