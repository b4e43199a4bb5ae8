"""A folder from which a host installs lspfleet as a plugin, and finding the copies that it has installed."""

import json
import re
import shlex
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from lspfleet.agents.hosts import HOSTS, WIRING
from lspfleet.agents.wiring.documents import bytes_or_nothing, lookup
from lspfleet.agents.wiring.hook_tables import NEVER_FAILS, hook_command, new_group, without_forwarder
from lspfleet.agents.wiring.layouts import LAYOUTS, Keys, SettingsPath
from lspfleet.base.tolerance import tolerating
from lspfleet.version import VERSION

HOOKS_FILE = "hooks/hooks.json"
SCRIPT = "hooks/lspfleet.sh"
# A host copies a plugin again only when its version has changed.
_ABOUT = {
    "name": "lspfleet",
    "version": f"{VERSION}-wiring.{WIRING}",
    "description": "Tells the agent what its work broke, and lets it navigate and refactor code.",
}


class PluginLayout(NamedTuple):
    """How one host wants a plugin laid out, and where it installs that."""

    manifest: str
    # The file with the MCP server.
    servers: str
    # How a hook's command names the plugin's folder.
    root: str
    # The commands that install the folder `{}`.
    install: str
    # The folder of the installed copies, and a pattern for ours in it.
    store: SettingsPath
    copies: str
    # The file and the content of a catalog, for a host that installs from nothing else.
    catalog: tuple[str, dict[str, Any]] | None = None
    # The setting that is true while the plugin is on. `{}` is the name of its catalog.
    on_switch: Keys = ()


PACKAGINGS = {
    "claude-code": PluginLayout(
        ".claude-plugin/plugin.json",
        ".mcp.json",
        "${CLAUDE_PLUGIN_ROOT}",
        "claude plugin marketplace add {} && claude plugin install lspfleet@lspfleet",
        SettingsPath("CLAUDE_CONFIG_DIR", ".claude", "plugins/cache"),
        "*/lspfleet/*",
        (
            ".claude-plugin/marketplace.json",
            {"owner": {"name": "lspfleet"}, "plugins": [{"name": "lspfleet", "source": "./lspfleet"}]},
        ),
        ("enabledPlugins", "lspfleet@{}"),
    ),
    "codex": PluginLayout(
        ".codex-plugin/plugin.json",
        ".mcp.json",
        "${PLUGIN_ROOT}",
        "codex plugin marketplace add {} && codex plugin add lspfleet@lspfleet",
        SettingsPath("CODEX_HOME", ".codex", "plugins/cache"),
        "*/lspfleet/*",
        (
            ".agents/plugins/marketplace.json",
            {"plugins": [{"name": "lspfleet", "source": {"source": "local", "path": "./lspfleet"}}]},
        ),
        ("plugins", "lspfleet@{}", "enabled"),
    ),
    "gemini": PluginLayout(
        "gemini-extension.json",
        "gemini-extension.json",
        "${extensionPath}",
        "gemini extensions install {}",
        SettingsPath("GEMINI_CLI_HOME", "", ".gemini/extensions"),
        "lspfleet",
    ),
}


def files(name: str, command: list[str]) -> dict[str, str]:
    """Their texts, by their paths in the folder."""
    packaging = PACKAGINGS[name]
    contents: dict[str, dict[str, Any]] = {
        packaging.manifest: dict(_ABOUT),
        HOOKS_FILE: hooks(name),
    }
    server = {"command": command[0], "args": [*command[1:], "mcp"]}
    contents.setdefault(packaging.servers, {})["mcpServers"] = {"lspfleet": server}
    texts = {path: _json(content) for path, content in contents.items()} | {SCRIPT: script(name, command)}
    if not packaging.catalog:
        return texts
    path, catalog = packaging.catalog
    inner = {f"lspfleet/{path}": text for path, text in texts.items()}
    return {path: _json({"name": "lspfleet", **catalog}), **inner}


def hooks(name: str) -> dict[str, Any]:
    host = HOSTS[name]
    line = f'sh "{PACKAGINGS[name].root}/{SCRIPT}"'
    return {"hooks": {event: [new_group(host, event, line)] for event in host.events}}


def script(name: str, command: list[str]) -> str:
    place = LAYOUTS[name].hooks
    users = f'"${{{place.variable}:-$HOME/{place.folder}}}/{place.name}"'
    projects = f'"${{CLAUDE_PROJECT_DIR:-.}}/{place.in_project}"'
    return (
        "# Hooks in the host's settings come first, or each event would be answered twice.\n"
        f'if grep -qs "lspfleet\'\\{{0,1\\}} hook {name}" {users} {projects}; then\n'
        "    exec cat >/dev/null\n"
        "fi\n"
        f"{shlex.join(hook_command(name, command))}{NEVER_FAILS}\n"
    )


def program_in(text: str) -> list[str]:
    """What runs lspfleet in a plugin's script."""
    found = re.search(r"^fi\n(?:exec )?(.*) hook ", without_forwarder(text), re.MULTILINE)
    with tolerating(ValueError):
        return shlex.split(found[1]) if found else []
    return []


def installed_copy(name: str) -> Path | None:
    """The latest, since a host keeps earlier ones for a while."""
    if not (packaging := PACKAGINGS.get(name)):
        return None
    copies = [each for each in packaging.store.path(None).glob(packaging.copies) if (each / SCRIPT).exists()]
    return max(copies, key=lambda each: each.stat().st_mtime, default=None)


def is_enabled_in(copy: Path, folder: Path | None) -> bool:
    """Gemini keeps patterns of folders beside its extensions. The last that fits decides."""
    rules = None
    with tolerating(ValueError):
        switches = json.loads(bytes_or_nothing(copy.with_name("extension-enablement.json")) or b"{}")
        rules = lookup(switches, "lspfleet", "overrides")
    patterns = map(str, rules) if isinstance(rules, list) else ()
    fitting = [each for each in patterns if fnmatchcase(f"{folder or Path.home()}/", each.removeprefix("!"))]
    return not (fitting and fitting[-1].startswith("!"))


def _json(content: object) -> str:
    return json.dumps(content, indent=2) + "\n"
