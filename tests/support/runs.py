"""An agent in the middle of a run, under Claude Code as `setup` wires it."""

import itertools
import json
import os
import re
import subprocess

from support.agent import Agent
from support.projects import PYTHON
from support.sandbox import write

_GIT_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}
_calls = itertools.count()
CALLED = {"library.py": PYTHON.good, "main.py": PYTHON.calling}
BREAK = "sed -i 's/name: str/name: str, times: int/' library.py"


def places(text):
    return sorted(re.findall(r"^([^:\n]+:\d+):\d+: error", text, re.MULTILINE))


def sh(folder, command, check=True):
    """As a person would run it, with no hook."""
    done = subprocess.run(
        command, shell=True, cwd=folder, env=os.environ | _GIT_ENV, capture_output=True, text=True
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def committed(root):
    sh(root, "git init -q -b main && git add -A && git commit -qm start")
    return root


class Run:
    """Each call is one reply of the model, and returns what the model is told after it."""

    def __init__(self, root, name="session-1", *, seconds=60, **common):
        self.root = root
        # What the person was shown at the last stop.
        self.note = ""
        self.agent = Agent("claude-code", root, "--seconds", str(seconds), session_id=name, **common)

    def begin(self, tool, **tool_input):
        call = {"tool_name": tool, "tool_input": tool_input, "tool_use_id": f"call-{next(_calls)}"}
        assert self.agent.event("PreToolUse", **call) == ""
        return call

    def end(self, call, event="PostToolUse"):
        return self.agent.event(event, **call) + self.end_batch()

    def end_batch(self):
        return self.agent.event("PostToolBatch")

    def prompt(self):
        return self.agent.event("UserPromptSubmit")

    def edit(self, *changes):
        """Pairs of a name and a text, in one batch."""
        for name, text in zip(changes[::2], changes[1::2], strict=True):
            call = self.begin("Edit", file_path=str(self.root / name))
            write(self.root / name, text)
            assert self.agent.event("PostToolUse", **call) == ""
        return self.end_batch()

    def shell(self, command):
        call = self.begin("Bash", command=command)
        has_failed = sh(self.root, command, check=False).returncode
        return self.end(call, "PostToolUseFailure" if has_failed else "PostToolUse")

    def stop(self, event="Stop", *, again=False):
        """Why the stop is blocked, or nothing."""
        given = {"hook_event_name": event, "stop_hook_active": again} | self.agent.common
        reply = json.loads(self.agent.raw(json.dumps(given).encode()) or "{}")
        self.note = reply.pop("systemMessage", "")
        assert not reply or (reply.keys() == {"decision", "reason"} and reply["decision"] == "block")
        return reply.get("reason", "")
