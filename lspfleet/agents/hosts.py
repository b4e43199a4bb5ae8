"""How each agent host names its events and tools."""

from enum import Enum, auto
from typing import NamedTuple

# Our own MCP tools. The second kind writes only when it is given `apply`.
READING_TOOLS = ("diagnostics", "navigate", "hover", "symbols", "preview", "account")
WRITING_TOOLS = ("rename", "move", "code_actions")
# `setup` passes this to each hook as `--wiring`. It promises all of the host's events, and this much time at
# a stop. A hook refuses to work without it, since it would lose reports in silence.
WIRING = "2"
STOP_TIMEOUT_SECONDS = 600


class EventKind(Enum):
    """What an event means, whatever its host calls it."""

    PROMPT = auto()
    BEFORE_TOOL = auto()
    AFTER_TOOL = auto()
    # All tool calls of one reply are over, and the model is about to hear of them.
    AFTER_BATCH = auto()
    STOP = auto()
    SUBAGENT_STOP = auto()
    # The run has ended in a way that cannot be blocked.
    ABORT = auto()
    END = auto()


class Host(NamedTuple):
    """The events and tools of one agent host."""

    events: dict[str, EventKind]
    edit_tools: tuple[str, ...]
    read_tools: tuple[str, ...]
    # Those that write no file themselves. Any other tool may write anywhere, so each call of one is a step.
    passive_tools: tuple[str, ...] = ()
    # Whether two edits of one file can be under way at once.
    edits_overlap: bool = False
    # The events at which text can reach the model without blocking anything or prolonging the run.
    speaks_at: tuple[EventKind, ...] = (EventKind.PROMPT, EventKind.AFTER_TOOL)
    # Its unit of time for a hook's `timeout`.
    ticks_per_second: int = 1
    # What it puts before the names of our MCP tools. A plugin's have a prefix of their own.
    mcp_prefixes: tuple[str, ...] = ("mcp__lspfleet__",)
    # Whether the agent can change its folder, which an MCP server is not told.
    is_steered: bool = False
    # The arguments that may name the file of an edit or a read.
    path_arguments: tuple[str, ...] = ("file_path",)
    # The argument of an edit that may hold a patch, which names its own files.
    patch_argument: str = "command"
    # The arguments, each with its value, that leave a command running after its call.
    background_arguments: tuple[tuple[str, object], ...] = ()
    # The tools that always do that, and the field of a result that says that the host has done so.
    background_tools: tuple[str, ...] = ()
    background_result: str = ""
    # The arguments by which a shell tool is given its folder.
    folder_arguments: tuple[str, ...] = ("workdir", "dir_path", "directory", "cwd")
    # Whether it takes a lone `apply_patch` in the shell for an edit, and never ends the shell's call.
    diverts_shell_patches: bool = False
    # Whether a sub-agent is a session of its own, whose events name its parent.
    names_parents: bool = False
    # The field at the top of a reply from which it reads text for the model, if it has one.
    context_field: str = ""
    # The field whose text blocks a stop, if that takes no `decision`.
    block_field: str = ""
    # Whether it lists each hook straight under its event, and not in a group.
    has_flat_hooks: bool = False
    # The events at which it allows a hook only a second or so, whatever its `timeout`.
    hurried_at: tuple[EventKind, ...] = (EventKind.END,)
    # Whether it shows a reply's `systemMessage` to the person.
    shows_messages: bool = True

    @property
    def steered_prefix(self) -> str:
        return self.mcp_prefixes[0] if self.is_steered else ""

    def is_our_tool(self, tool: str) -> bool:
        return any(
            tool.startswith(prefix) and tool[len(prefix) :] in READING_TOOLS + WRITING_TOOLS
            for prefix in self.mcp_prefixes
        )


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_COMMON_EVENTS = {
    "UserPromptSubmit": EventKind.PROMPT,
    "PreToolUse": EventKind.BEFORE_TOOL,
    "PostToolUse": EventKind.AFTER_TOOL,
    "Stop": EventKind.STOP,
    "SessionEnd": EventKind.END,
}
_SUBAGENT_STOP = {"SubagentStop": EventKind.SUBAGENT_STOP}
_TOOL_FAILURE = {"PostToolUseFailure": EventKind.AFTER_TOOL}
_ABORT = {"StopFailure": EventKind.ABORT}
_BATCH = {"PostToolBatch": EventKind.AFTER_BATCH}

_CODEX_DELEGATION = _names(
    "spawn_agent wait_agent close_agent resume_agent interrupt_agent list_agents followup_task send_input"
    " send_message"
)

HOSTS = {
    "claude-code": Host(
        _COMMON_EVENTS | _SUBAGENT_STOP | _ABORT | _BATCH | _TOOL_FAILURE,
        edit_tools=("Write", "Edit", "MultiEdit"),
        read_tools=("Read",),
        passive_tools=_names(
            "Agent Task Workflow SendMessage ListAgents TaskOutput AskUserQuestion EnterPlanMode ExitPlanMode"
            " EnterWorktree ExitWorktree Grep Glob LSP WebFetch WebSearch ToolSearch Skill TodoWrite"
            " TaskCreate TaskGet TaskList TaskUpdate ScheduleWakeup CronCreate CronDelete CronList"
            " ReportFindings"
        ),
        edits_overlap=True,
        speaks_at=(EventKind.PROMPT, EventKind.BEFORE_TOOL, EventKind.AFTER_TOOL, EventKind.AFTER_BATCH),
        mcp_prefixes=("mcp__lspfleet__", "mcp__plugin_lspfleet_lspfleet__"),
        is_steered=True,
        background_arguments=(("run_in_background", True),),
        background_tools=("Monitor",),
        background_result="backgroundTaskId",
    ),
    "codex": Host(
        _COMMON_EVENTS | _SUBAGENT_STOP | {"Interrupt": EventKind.ABORT},
        edit_tools=("apply_patch",),
        read_tools=(),
        # A hook gets a tool's namespace and name with nothing between them.
        passive_tools=(
            *_CODEX_DELEGATION,
            *(f"collaboration{name}" for name in _CODEX_DELEGATION),
            *_names(
                "wait clocksleep clockcurr_time request_user_input request_user_input_async"
                " request_permissions send_message_to_user_async list_agent_models update_plan view_image"
                " tool_search web_search list_mcp_resources list_mcp_resource_templates read_mcp_resource"
            ),
        ),
        diverts_shell_patches=True,
        hurried_at=(EventKind.ABORT, EventKind.END),
    ),
    "gemini": Host(
        {
            "BeforeAgent": EventKind.PROMPT,
            "BeforeTool": EventKind.BEFORE_TOOL,
            "AfterTool": EventKind.AFTER_TOOL,
            "AfterAgent": EventKind.STOP,
            "SessionEnd": EventKind.END,
        },
        edit_tools=("write_file", "replace"),
        read_tools=("read_file",),
        passive_tools=_names(
            "invoke_agent complete_task ask_user enter_plan_mode exit_plan_mode list_directory"
            " read_many_files grep_search glob web_fetch google_web_search write_todos update_topic"
            " activate_skill list_background_processes read_background_output"
        ),
        ticks_per_second=1000,
        mcp_prefixes=("mcp_lspfleet_",),
        background_arguments=(("is_background", True),),
    ),
    # For this host and for pi, our own script in `wiring/` makes the events.
    "opencode": Host(
        _COMMON_EVENTS | _SUBAGENT_STOP | _ABORT | _TOOL_FAILURE,
        edit_tools=("edit", "write", "apply_patch", "patch"),
        read_tools=("read",),
        # Each call that a script of `execute` makes has events of its own.
        passive_tools=_names(
            "task subagent execute question plan_enter plan_exit grep glob list lsp webfetch websearch"
            " todowrite skill invalid"
        ),
        edits_overlap=True,
        mcp_prefixes=("lspfleet_",),
        path_arguments=("filePath", "path"),
        background_arguments=(("background", True),),
        patch_argument="patchText",
        shows_messages=False,
    ),
    # As of 0.24 its PostToolBatch comes after each single edit of a headless run, and never under an editor.
    "qwen": Host(
        _COMMON_EVENTS | _SUBAGENT_STOP | _ABORT | _TOOL_FAILURE,
        edit_tools=("write_file", "edit"),
        read_tools=("read_file",),
        passive_tools=_names(
            "agent workflow create_sub_session send_message list_agents ask_user_question enter_plan_mode"
            " exit_plan_mode enter_worktree exit_worktree grep_search glob list_directory lsp web_fetch"
            " web_search tool_search skill todo_write task_create task_update task_list get_goal update_goal"
        ),
        background_arguments=(("is_background", True),),
    ),
    "copilot": Host(
        _COMMON_EVENTS | _SUBAGENT_STOP | _TOOL_FAILURE,
        edit_tools=("Write", "Edit"),
        read_tools=("Read",),
        passive_tools=_names(
            "Agent read_agent write_agent list_agents AskUserQuestion ask_user exit_plan_mode Grep Glob"
            " WebFetch WebSearch TodoWrite skill sql session_store_sql list_bash report_intent"
            " fetch_copilot_cli_documentation"
        ),
        edits_overlap=True,
        mcp_prefixes=("lspfleet-",),
        path_arguments=("path",),
        background_arguments=(("mode", "async"), ("detach", True)),
        names_parents=True,
        context_field="additionalContext",
        shows_messages=False,
    ),
    "pi": Host(
        _COMMON_EVENTS | _ABORT | _BATCH | _TOOL_FAILURE,
        edit_tools=("edit", "write"),
        read_tools=("read",),
        # Each call that a codemode script makes has events of its own.
        passive_tools=_names("codemode tool_search grep find ls"),
        edits_overlap=True,
        speaks_at=(EventKind.PROMPT, EventKind.AFTER_TOOL, EventKind.AFTER_BATCH),
        path_arguments=("path",),
        shows_messages=False,
    ),
    # It does not say which server an MCP tool belongs to, so a call of ours is a step like any other.
    "cursor": Host(
        {
            "beforeSubmitPrompt": EventKind.PROMPT,
            "preToolUse": EventKind.BEFORE_TOOL,
            "postToolUse": EventKind.AFTER_TOOL,
            "postToolUseFailure": EventKind.AFTER_TOOL,
            "stop": EventKind.STOP,
            "sessionEnd": EventKind.END,
        },
        edit_tools=("Write", "Delete"),
        read_tools=("Read",),
        passive_tools=_names("Task Grep Glob List ReadLints Fetch WebFetch WebSearch ListMcpResources"),
        edits_overlap=True,
        speaks_at=(EventKind.AFTER_TOOL,),
        context_field="additional_context",
        block_field="followup_message",
        has_flat_hooks=True,
        shows_messages=False,
    ),
}
