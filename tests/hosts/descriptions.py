"""What differs between the hosts: how each is pointed at the model, and what its tools are called."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .dialects import Call
from .isolation import INSTALLED, REPOSITORY

# In `files` and `variables`, these two are replaced when a run begins.
URL, PROJECT = "<url>", "<project>"
KEY = "not-a-key"
# A user's own guard denies each tool call that has this word.
TABOO = "hands_off"


@dataclass(frozen=True, kw_only=True)
class Host:
    # As `lspfleet setup` calls it, and the folder that it is installed in, if that has another name.
    name: str
    variant: str = ""
    # The prompt follows it.
    command: str
    resume: str = "--continue"
    variables: dict
    # Files in the home: for every run, for one with a guard, and for one whose MCP tools may write.
    files: dict = field(default_factory=dict)
    guard: dict
    consent: dict = field(default_factory=dict)
    read: Callable[[str], Call]
    edit: Callable[[str, str, str], Call]
    create: Callable[[str, str], Call]
    shell: Callable[[str], Call]
    # The calls of one reply, as the host takes them.
    bundle: Callable[[list[Call]], list[Call]] = list
    mcp_prefix: str
    # What a request holds once our MCP server has connected, if that is not the names of its tools.
    mcp_sign: str = ""
    # Each of the rest is None where the host has no such thing.
    delegate: Callable[[str], Call] | None = None
    await_helper: Call | None = None
    helper_ending: Call | None = None
    batch_event: str | None = None
    helper_stop_event: str | None = None
    # After these words, the host repeats the text that blocked a stop.
    echo: str | None = None


def tool(name, /, *parameters, **constants):
    return lambda *values: Call(name, dict(zip(parameters, values, strict=True)) | constants)


def guard_hook(event):
    command = f"if grep -q {TABOO}; then echo 'The guard denied it.' >&2; exit 2; fi"
    return {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}


def patch(action, path, body):
    return Call("apply_patch", f"*** Begin Patch\n*** {action} File: {path}\n{body}*** End Patch\n")


def signed(sign, text):
    return "".join(f"{sign}{line}\n" for line in text.splitlines())


def as_script(calls):
    """Codex's models reach all tools but those for sub-agents through JavaScript."""
    if calls[0].tool.startswith("collaboration."):
        return calls
    lines = [f"text(await tools.{call.tool}({json.dumps(call.arguments)}));" for call in calls]
    return [Call("exec", "\n".join(lines))]


CLAUDE_CODE = Host(
    name="claude-code",
    command="claude --allowedTools Bash --permission-mode acceptEdits --model sonnet -p",
    variables={
        "ANTHROPIC_BASE_URL": URL,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    },
    guard={".claude/settings.json": guard_hook("PreToolUse")},
    consent={".claude/settings.json": {"permissions": {"allow": ["mcp__lspfleet"]}}},
    read=tool("Read", "file_path"),
    edit=tool("Edit", "file_path", "old_string", "new_string"),
    create=tool("Write", "file_path", "content"),
    shell=tool("Bash", "command"),
    mcp_prefix="mcp__lspfleet__",
    delegate=tool(
        "Agent", "prompt", description="helper", subagent_type="general-purpose", run_in_background=False
    ),
    batch_event="PostToolBatch",
    helper_stop_event="SubagentStop",
    echo="hook blocking error from command",
)

AGENT_SDK = replace(
    CLAUDE_CODE,
    variant="agent-sdk",
    command=f"{INSTALLED}/agent-sdk/bin/python {REPOSITORY}/examples/agent_sdk.py",
    variables=CLAUDE_CODE.variables | {"ANTHROPIC_MODEL": "sonnet"},
)

CODEX = Host(
    name="codex",
    # Nobody is there to trust the hooks with /hooks, and the test wrote them all.
    command="codex exec --sandbox workspace-write --dangerously-bypass-hook-trust",
    resume="resume --last",
    files={
        ".codex/config.toml": {
            "model_provider": "scripted",
            "model_providers": {
                "scripted": {"name": "scripted", "base_url": URL, "env_key": "KEY", "wire_api": "responses"}
            },
            "analytics": {"enabled": False},
            # Its sandbox would refuse `git mv`.
            "sandbox_workspace_write": {"writable_roots": [f"{PROJECT}/.git"]},
        }
    },
    variables={"KEY": KEY},
    guard={".codex/hooks.json": guard_hook("PreToolUse")},
    consent={".codex/config.toml": {"mcp_servers": {"lspfleet": {"default_tools_approval_mode": "approve"}}}},
    read=lambda path: Call("exec_command", {"cmd": f"cat {path}"}),
    edit=lambda path, old, new: patch("Update", path, f"@@\n{signed('-', old)}{signed('+', new)}"),
    create=lambda path, text: patch("Add", path, signed("+", text)),
    # A login shell may reset PATH, and lose `apply_patch`.
    shell=tool("exec_command", "cmd", login=False, yield_time_ms=30_000),
    bundle=as_script,
    mcp_sign="- mcp__lspfleet:",
    mcp_prefix="mcp__lspfleet__",
    delegate=tool("collaboration.spawn_agent", "message", task_name="helper", fork_turns="none"),
    await_helper=Call("collaboration.wait_agent", {"timeout_ms": 120_000}),
    helper_stop_event="SubagentStop",
)

GEMINI = Host(
    name="gemini",
    command="gemini --model gemini-2.5-pro --yolo -p",
    resume="--resume latest",
    files={
        ".gemini/settings.json": {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
        },
        ".gemini/trustedFolders.json": {PROJECT: "TRUST_FOLDER"},
    },
    variables={"GOOGLE_GEMINI_BASE_URL": URL, "GEMINI_API_KEY": KEY},
    guard={".gemini/settings.json": guard_hook("BeforeTool")},
    read=tool("read_file", "file_path"),
    edit=tool("replace", "file_path", "old_string", "new_string", instruction="Replace the line."),
    create=tool("write_file", "file_path", "content"),
    shell=tool("run_shell_command", "command"),
    mcp_prefix="mcp_lspfleet_",
    delegate=tool("invoke_agent", "prompt", agent_name="generalist"),
    helper_ending=Call("complete_task", {"result": {"response": "My share is finished."}}),
)

OPENCODE_GUARD = f"""\
export const Guard = async () => ({{
  "tool.execute.before": async (_, call) => {{
    if (JSON.stringify(call.args).includes("{TABOO}")) throw new Error("The guard denied it.");
  }},
}});
"""
OPENCODE = Host(
    name="opencode",
    command="opencode run --model scripted/scripted --title untitled",
    files={
        ".config/opencode/opencode.json": {
            "provider": {
                "scripted": {
                    "npm": "@ai-sdk/openai-compatible",
                    "models": {"scripted": {}},
                    "options": {"baseURL": URL, "apiKey": KEY},
                }
            }
        }
    },
    variables={
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        # It runs npm for its plugin folder, which would try for minutes.
        "npm_config_offline": "true",
    },
    guard={".config/opencode/plugins/veto.js": OPENCODE_GUARD},
    read=tool("read", "filePath"),
    edit=tool("edit", "filePath", "oldString", "newString"),
    create=tool("write", "filePath", "content"),
    shell=tool("bash", "command", description="A command"),
    mcp_prefix="lspfleet_",
    delegate=tool("task", "prompt", description="helper", subagent_type="general"),
    helper_stop_event="step-finish",
)

OPENCODE_2_GUARD = f"""\
const veto = (call) => {{
  if (JSON.stringify(call.input).includes("{TABOO}")) throw new Error("The guard denied it.");
}};
export default {{ id: "veto", setup: async ({{ tool }}) => void (await tool.hook("execute.before", veto)) }};
"""
OPENCODE_2 = replace(
    OPENCODE,
    variant="opencode2",
    command=f"{OPENCODE.command} --standalone",
    guard={".config/opencode/plugins/veto.js": OPENCODE_2_GUARD},
    read=tool("read", "path"),
    edit=tool("edit", "path", "oldString", "newString"),
    create=tool("write", "path", "content"),
    shell=tool("shell", "command"),
    delegate=tool("subagent", "prompt", description="helper", agent="general"),
    helper_stop_event="experimental.idle",
)

QWEN = Host(
    name="qwen",
    command="qwen --auth-type openai --model scripted --yolo -p",
    files={".qwen/settings.json": {"privacy": {"usageStatisticsEnabled": False}}},
    variables={"OPENAI_BASE_URL": URL, "OPENAI_API_KEY": KEY},
    guard={".qwen/settings.json": guard_hook("PreToolUse")},
    read=tool("read_file", "file_path"),
    edit=tool("edit", "file_path", "old_string", "new_string"),
    create=tool("write_file", "file_path", "content"),
    shell=tool("run_shell_command", "command", is_background=False),
    mcp_prefix="mcp__lspfleet__",
    delegate=tool(
        "agent", "prompt", description="helper", subagent_type="general-purpose", run_in_background=False
    ),
    # Its PostToolBatch comes after each single edit, so it ends no batch.
    helper_stop_event="SubagentStop",
)

COPILOT = Host(
    name="copilot",
    command="copilot --model scripted --allow-all-tools -p",
    variables={"COPILOT_PROVIDER_BASE_URL": URL, "COPILOT_PROVIDER_API_KEY": KEY, "COPILOT_OFFLINE": "true"},
    # The name decides the order of hooks. With this one, ours is told of an edit before it is denied.
    guard={".copilot/hooks/guard.json": {"version": 1, **guard_hook("PreToolUse")}},
    read=tool("view", "path"),
    edit=tool("edit", "path", "old_str", "new_str"),
    create=tool("create", "path", "file_text"),
    shell=tool("bash", "command", description="A command"),
    mcp_prefix="lspfleet-",
    delegate=tool("task", "prompt", name="helper", description="helper", agent_type="general-purpose"),
    helper_stop_event="SubagentStop",
)

PI_GUARD = f"""\
export default (pi) => pi.on("tool_call", (call) => {{
  if (JSON.stringify(call.input).includes("{TABOO}")) return {{ block: true, reason: "Denied." }};
}});
"""
PI = Host(
    name="pi",
    command="pi --model scripted/scripted -p",
    files={
        ".pi/agent/models.json": {
            "providers": {
                "scripted": {
                    "api": "openai-completions",
                    "models": [{"id": "scripted"}],
                    "baseUrl": URL,
                    "apiKey": KEY,
                }
            }
        }
    },
    variables={"PI_OFFLINE": "1"},
    guard={".pi/agent/extensions/veto.ts": PI_GUARD},
    read=tool("read", "path"),
    edit=lambda path, old, new: Call("edit", {"path": path, "edits": [{"oldText": old, "newText": new}]}),
    create=tool("write", "path", "content"),
    shell=tool("bash", "command"),
    mcp_prefix="mcp__lspfleet__",
    batch_event="turn_end",
)

HOSTS = [CLAUDE_CODE, AGENT_SDK, CODEX, GEMINI, OPENCODE, OPENCODE_2, QWEN, COPILOT, PI]
