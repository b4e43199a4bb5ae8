"""Claude Code, as far as it runs the hooks that `setup` has registered."""

import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from support.sandbox import LSPFLEET, Sandbox


class Host:
    def __init__(self, box: Sandbox, top: Path, session: str = "") -> None:
        user = box.folder / "user"
        user.mkdir(exist_ok=True)
        env = os.environ | {"HOME": str(user), "CLAUDE_CONFIG_DIR": str(user / ".claude")}
        subprocess.run([LSPFLEET, "setup", "claude-code"], env=env, cwd=user, check=True, capture_output=True)
        self._hooks = json.loads((user / ".claude/settings.json").read_text())["hooks"]
        self.top = top
        self.session = session

    def event(self, name: str, **fields: object) -> dict[str, Any]:
        payload = {"session_id": self.session, "cwd": str(self.top), "hook_event_name": name} | fields
        command = self._hooks[name][0]["hooks"][0]["command"]
        done = subprocess.run(
            command, shell=True, cwd=self.top, input=json.dumps(payload), capture_output=True, text=True
        )
        reply: dict[str, Any] = json.loads(done.stdout or "{}")
        return reply

    def edit(self, path: Path, write: Callable[[], object]) -> str:
        """What the model is told after a reply with this one call."""
        call = {
            "tool_name": "Edit",
            "tool_input": {"file_path": str(path)},
            "tool_use_id": os.urandom(4).hex(),
        }
        self.event("PreToolUse", **call)
        write()
        replies = self.event("PostToolUse", **call), self.event("PostToolBatch", tool_calls=[call])
        return "".join(each["hookSpecificOutput"]["additionalContext"] for each in replies if each)
