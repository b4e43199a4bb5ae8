"""Where each host keeps its settings, and in what form."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

Keys = tuple[str, ...]


class SettingsPath(NamedTuple):
    """Where one settings file is, for the user and for a project.

    The user's is `name` in the folder that `variable` names, or else in `folder` of the home.
    """

    variable: str
    folder: str
    name: str
    in_project: str = ""
    allows_comments: bool = False

    @property
    def is_toml(self) -> bool:
        return self.name.endswith(".toml")

    def path(self, project: Path | None) -> Path:
        if project:
            return project / self.in_project
        return Path(os.environ.get(self.variable) or Path.home() / self.folder) / self.name


class HostSettingsLayout(NamedTuple):
    """The settings files of one host."""

    # The programs that show that it is installed.
    programs: tuple[str, ...]
    # The major versions that the tests run.
    tested_majors: tuple[int, ...]
    # A JSON file with a table of hooks, or a script of ours, which also registers the MCP server.
    hooks: SettingsPath
    mcp: SettingsPath | None = None
    mcp_table: str = "mcpServers"
    # What its entry for an MCP server needs beside the command.
    mcp_fields: tuple[tuple[str, object], ...] = ()
    # What the file of hooks needs beside them. With nothing else left in it, it is deleted.
    file_fields: tuple[tuple[str, object], ...] = ()
    # The list, in the file of hooks, of the tools that run without a prompt.
    allow_list: Keys = ()
    # A file of ours with rules that take the place of that list. Only the user can have one.
    policy: SettingsPath | None = None
    # Its main settings, if they are not in the file of hooks.
    settings: SettingsPath | None = None
    # Whether a project may have a second file of settings, with `.local` in its name.
    has_local_settings: bool = False
    # The settings that turn hooks off, each with the value that does so.
    off_switches: tuple[tuple[Keys, bool], ...] = ()
    # The list of the commands of hooks that the user has turned off.
    disabled_list: Keys = ()
    # Whether it runs a hook only once the user has trusted that very hook.
    needs_trust: bool = False

    @property
    def installed_program(self) -> str | None:
        return next(filter(None, map(shutil.which, self.programs)), None)

    @property
    def has_script(self) -> bool:
        return self.hooks.name.endswith(".js")


_ALL_OFF = ((("disableAllHooks",), True),)
_CODEX = SettingsPath("CODEX_HOME", ".codex", "config.toml", ".codex/config.toml")
_GEMINI = SettingsPath(
    "GEMINI_CLI_HOME", "", ".gemini/settings.json", ".gemini/settings.json", allows_comments=True
)
_QWEN = SettingsPath("QWEN_HOME", ".qwen", "settings.json", ".qwen/settings.json", allows_comments=True)

LAYOUTS = {
    "claude-code": HostSettingsLayout(
        ("claude",),
        (2,),
        hooks=SettingsPath("CLAUDE_CONFIG_DIR", ".claude", "settings.json", ".claude/settings.json"),
        mcp=SettingsPath("CLAUDE_CONFIG_DIR", "", ".claude.json", ".mcp.json"),
        allow_list=("permissions", "allow"),
        has_local_settings=True,
        off_switches=_ALL_OFF,
    ),
    "codex": HostSettingsLayout(
        ("codex",),
        (0,),
        hooks=SettingsPath("CODEX_HOME", ".codex", "hooks.json", ".codex/hooks.json"),
        mcp=_CODEX,
        mcp_table="mcp_servers",
        settings=_CODEX,
        off_switches=((("features", "hooks"), False), (("features", "codex_hooks"), False)),
        needs_trust=True,
    ),
    "gemini": HostSettingsLayout(
        ("gemini",),
        (0,),
        hooks=_GEMINI,
        mcp=_GEMINI,
        allow_list=("tools", "allowed"),
        policy=SettingsPath("GEMINI_CLI_HOME", "", ".gemini/policies/lspfleet.toml"),
        off_switches=((("hooksConfig", "enabled"), False),),
        disabled_list=("hooksConfig", "disabled"),
    ),
    "opencode": HostSettingsLayout(
        ("opencode",),
        (1, 2),
        hooks=SettingsPath(
            "XDG_CONFIG_HOME", ".config", "opencode/plugins/lspfleet.js", ".opencode/plugins/lspfleet.js"
        ),
    ),
    "qwen": HostSettingsLayout(
        ("qwen",),
        (0,),
        hooks=_QWEN,
        mcp=_QWEN,
        allow_list=("permissions", "allow"),
        off_switches=_ALL_OFF,
    ),
    "copilot": HostSettingsLayout(
        ("copilot",),
        (1,),
        hooks=SettingsPath("COPILOT_HOME", ".copilot", "hooks/lspfleet.json", ".github/hooks/lspfleet.json"),
        mcp=SettingsPath(
            "COPILOT_HOME", ".copilot", "mcp-config.json", ".github/mcp.json", allows_comments=True
        ),
        mcp_fields=(("type", "local"), ("tools", ["*"])),
        file_fields=(("version", 1),),
        has_local_settings=True,
        settings=SettingsPath(
            "COPILOT_HOME", ".copilot", "settings.json", ".github/copilot/settings.json", allows_comments=True
        ),
        off_switches=_ALL_OFF,
    ),
    "pi": HostSettingsLayout(
        ("pi",),
        (1,),
        hooks=SettingsPath(
            "PI_CODING_AGENT_DIR", ".pi/agent", "extensions/lspfleet.js", ".pi/extensions/lspfleet.js"
        ),
    ),
    "cursor": HostSettingsLayout(
        ("cursor-agent", "cursor"),
        (),
        hooks=SettingsPath("", ".cursor", "hooks.json", ".cursor/hooks.json", allows_comments=True),
        mcp=SettingsPath("", ".cursor", "mcp.json", ".cursor/mcp.json", allows_comments=True),
        file_fields=(("version", 1),),
    ),
}
