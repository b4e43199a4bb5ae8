"""Reading what a host sends to a hook. Any field may be missing, or of another type."""

import json
import os
import re
import zlib
from collections.abc import Mapping
from typing import Any, TypeVar

from lspfleet.agents.hosts import HOSTS, EventKind, Host
from lspfleet.client.link import absolute

T = TypeVar("T")

_PATCH_HEADINGS = ("*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:")
# One here-document, after at most a `cd`, and nothing after its end.
_LONE_PATCH = (
    r"""\s*(?:cd\s+(?:'[^']*'|"[^"]*"|[^\s;&|]+)\s*&&\s*)?"""
    r"""apply_?patch\s*<<-?\s*(['"]?)([^\s'";&|<>]+)\1[ \t]*\n"""
    r"(?:(?!\2\n).*\n)*\t*\2\s*"
)


def _field(source: Any, name: str, kind: type[T]) -> T:
    value = source.get(name) if isinstance(source, dict) else None
    return value if isinstance(value, kind) else kind()


class HookPayload:
    """One event of a host, in the same form for all hosts."""

    def __init__(self, host: Host, given: Any, env: Mapping[str, str] = os.environ) -> None:
        """`env` is that of the hook."""
        given = _from_cursor(given) if host is HOSTS["cursor"] else given
        self.event = _field(given, "hook_event_name", str)
        self.moment = _moment(host, self.event, given, env)
        self.subagent = _field(given, "agent_id", str)
        self.session = _field(given, "parent_agent_id", str) if host.names_parents else ""
        self.session = self.session or _field(given, "session_id", str)
        self.conversation = f"{self.session}:{self.subagent}" if self.subagent else self.session
        self.cwd = _field(given, "cwd", str) or os.getcwd()
        self.is_second_stop = _field(given, "stop_hook_active", bool)

        is_about_a_tool = self.moment in (EventKind.BEFORE_TOOL, EventKind.AFTER_TOOL)
        tool = _field(given, "tool_name", str) if is_about_a_tool else ""
        # Copilot gives a patch as the whole input.
        tool_input = _field(given, "tool_input", dict) or {
            host.patch_argument: _field(given, "tool_input", str)
        }
        names = _named_files(host, tool_input) if tool in host.edit_tools + host.read_tools else []
        paths = absolute(os.path.join(self.cwd, name) for name in names)
        self.edited = paths if tool in host.edit_tools else []
        self.read = paths if tool in host.read_tools else []

        # For a tool that may write anywhere: what pairs its two events, and its shell command if it has one.
        call = _field(given, "tool_use_id", str)
        command = _field(tool_input, "command", str)
        is_ours = host.is_our_tool(tool)
        is_step = tool and not (
            self.edited
            or is_ours
            or tool in host.read_tools + host.passive_tools
            or (host.diverts_shell_patches and "patch" in command and re.fullmatch(_LONE_PATCH, command))
        )
        self.step = (call or _digest(tool, tool_input)) if is_step else ""
        self.command = command if is_step else ""
        # The host lets the command go on after the event that ends its call.
        response = _field(given, "tool_response", dict)
        self.is_background = (
            any(tool_input.get(name) == value for name, value in host.background_arguments)
            or tool in host.background_tools
            or bool(response.get(host.background_result))
        )
        given_folder = next(
            filter(None, (_field(tool_input, each, str) for each in host.folder_arguments)), ""
        )
        if given_folder.partition("/")[0] == "~":
            given_folder = env.get("HOME", "~") + given_folder[1:]
        self.folder = os.path.abspath(os.path.join(self.cwd, os.path.expanduser(given_folder)))
        # The calls of a batch that may have written. Each comes with the fields of its own event.
        calls = _field(given, "tool_calls", list) if self.moment is EventKind.AFTER_BATCH else []
        shared = {"cwd": self.cwd, "hook_event_name": "PostToolUse"}
        self.batch = [HookPayload(host, each | shared, env) for each in calls if _has_run(each)]

        # The id and the arguments of a call of one of our own MCP tools that is about to be made.
        is_steered = self.moment is EventKind.BEFORE_TOOL and is_ours and host.is_steered
        self.call = call if is_steered else ""
        self.arguments = _field(given, "tool_input", dict) if is_steered else None

        self.has_failed = self.event.endswith("Failure") or bool(response.get("error"))
        original = "" if response.get("type") == "create" else response.get("originalFile")
        self.originals = {self.edited[0]: original} if self.edited and isinstance(original, str) else {}


def _from_cursor(given: Any) -> dict[str, Any]:
    """With the fields that the other hosts have. A user's hooks do not run in the project's folder."""
    roots = [each for each in _field(given, "workspace_roots", list) if isinstance(each, str)]
    return {
        **(given if isinstance(given, dict) else {}),
        "session_id": _field(given, "conversation_id", str),
        "cwd": _field(given, "cwd", str) or next(iter(roots), ""),
        "stop_hook_active": _field(given, "loop_count", int) > 0,
    }


def _has_run(call: Any) -> bool:
    return isinstance(call, dict) and "<tool_use_error>" not in str(call.get("tool_response"))[:100]


def _moment(host: Host, event: str, given: Any, env: Mapping[str, str]) -> EventKind | None:
    moment = host.events.get(event)
    # Copilot also runs the hooks in a project's settings for Claude Code, whose own events have no time.
    if moment and host is HOSTS["claude-code"] and "timestamp" in given and "COPILOT_CLI" in env:
        return None
    # Qwen submits an empty prompt after every batch of tools.
    if moment is EventKind.PROMPT and given.get("prompt") == "":
        return None
    # Copilot sends both stops for a sub-agent, and heeds only the answer to the second.
    if moment is EventKind.STOP and host.names_parents and given.get("agent_id"):
        return None
    # Cursor has one event for all endings.
    if moment is EventKind.STOP and given.get("status") in ("aborted", "error"):
        return EventKind.ABORT
    return moment


def _named_files(host: Host, tool_input: dict[str, Any]) -> list[str]:
    if named := [name for each in host.path_arguments if (name := _field(tool_input, each, str))]:
        return named[:1]
    patch = _field(tool_input, host.patch_argument, str) or "\n".join(
        map(str, _field(tool_input, host.patch_argument, list))
    )
    names = (line.partition(":")[2].strip() for line in patch.split("\n") if line.startswith(_PATCH_HEADINGS))
    return list(dict.fromkeys(filter(None, names)))


def _digest(tool: str, tool_input: dict[str, Any]) -> str:
    """For a host that gives a call no id."""
    return f"{tool}:{zlib.crc32(json.dumps(tool_input, sort_keys=True).encode()):08x}"
