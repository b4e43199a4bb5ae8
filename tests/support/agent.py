"""An agent host, played from its documented payloads."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from lspfleet.base.home import Home
from support.sandbox import LSPFLEET, write

# By host, its tool for an edit and the argument that names the file. Codex has a patch instead.
_EDIT_TOOLS = {
    "claude-code": ("Edit", "file_path"),
    "codex": ("apply_patch", "command"),
    "gemini": ("replace", "file_path"),
    "opencode": ("edit", "filePath"),
    "qwen": ("edit", "file_path"),
    "copilot": ("Edit", "path"),
    "pi": ("edit", "path"),
}
EVENTS = dict.fromkeys(_EDIT_TOOLS, ("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")) | {
    "gemini": ("BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent")
}
# Tests run side by side, so a real server may need longer to start than a hook waits by default.
_PATIENT = ("--seconds", "60")
_WIRING = ("--wiring", "2")
# These report when a batch of tools ends.
_BATCHING = ("claude-code", "pi")


def hook_words(host):
    """As `setup` registers them."""
    forwarder = [sys.executable, "-IS", str(Path(LSPFLEET).with_name("lspfleet_hook.py")), Home().socket]
    return [*forwarder, LSPFLEET, "hook", host, *_WIRING]


def hook_command(host):
    return shlex.join(hook_words(host))


class Agent:
    def __init__(self, host, cwd, *flags, env=None, **common):
        self.host, self.cwd, self._flags, self._env = host, cwd, flags or _PATIENT, env or {}
        self.prompt, self.before, self.after, self.stop = EVENTS[host]
        self.common = {"session_id": "session-1", "cwd": str(cwd)} | common

    def raw(self, data):
        # Hosts run a hook through a shell.
        command = ["sh", "-c", '"$@"; exit $?', "sh", *hook_words(self.host), *self._flags]
        done = subprocess.run(command, input=data, capture_output=True, env=os.environ | self._env)
        assert done.returncode == 0 and b"Traceback" not in done.stderr, done.stderr
        return done.stdout

    def reply(self, event):
        return json.loads(self.raw(json.dumps(self.common | event).encode()))["hookSpecificOutput"]

    def event(self, name, **fields):
        """The text that the model gets."""
        if not (output := self.raw(json.dumps(self.common | {"hook_event_name": name} | fields).encode())):
            return ""
        if name.endswith("Stop") or name == self.stop:
            return json.loads(output).get("reason", "")
        if self.host == "copilot":
            return json.loads(output)["additionalContext"]
        text = json.loads(output)["hookSpecificOutput"]["additionalContext"]
        assert json.loads(output) == {
            "hookSpecificOutput": {"hookEventName": name, "additionalContext": text}
        }
        return text

    def edit(self, name, content):
        path = self.cwd / name
        patch = f"*** Begin Patch\n*** Update File: {name}\n@@\n+...\n*** End Patch"
        tool_name, argument = _EDIT_TOOLS[self.host]
        tool = {
            "tool_name": tool_name,
            "tool_input": {argument: patch if self.host == "codex" else str(path)},
        }
        assert self.event(self.before, **tool) == ""
        write(path, content)
        return self.after_tool(**tool, tool_response={})

    def after_tool(self, **fields):
        """What the model is told after a reply with this one call."""
        text = self.event(self.after, **fields)
        return text + self.event("PostToolBatch") if self.host in _BATCHING else text
