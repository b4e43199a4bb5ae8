"""The entries that register lspfleet with each host, and how to put them in and take them out."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import tomlkit

from lspfleet.agents.hosts import HOSTS, READING_TOOLS
from lspfleet.agents.wiring import documents, hook_tables, scripts
from lspfleet.agents.wiring.documents import Change, Table, child, lookup
from lspfleet.agents.wiring.layouts import LAYOUTS, HostSettingsLayout, SettingsPath

_POLICY_HEADING = "# Written by `lspfleet setup`. These tools only read, so they run without a prompt.\n"


class SettingsFile(NamedTuple):
    """A file of a host that `setup` changes.

    `revise` gives the file's new text for its old one, and a note. A text of None means no file.
    """

    path: Path
    revise: Callable[[str | None], tuple[str | None, str]]


def entries(host: str, command: list[str] | None, *, project: bool) -> list[SettingsFile]:
    """`command` runs lspfleet; None takes its entries out."""
    layout = LAYOUTS[host]
    folder = Path.cwd() if project else None
    hooks = layout.hooks
    changes: dict[SettingsPath, list[Change]] = {}
    if not layout.has_script:
        changes[hooks] = [partial(_hooks, host, command)]
    if layout.allow_list:
        changes[hooks].append(partial(_allow, host, None if layout.policy else command))
    if layout.mcp:
        changes.setdefault(layout.mcp, []).append(partial(_mcp, layout, command))
    found = [
        SettingsFile(place.path(folder), partial(_revise, layout, place, each))
        for place, each in changes.items()
    ]
    if layout.has_script:
        found.insert(
            0, SettingsFile(hooks.path(folder), lambda old: (scripts.script(host, command, old), ""))
        )
    if layout.policy and not project:
        found.append(SettingsFile(layout.policy.path(None), partial(_policy, command)))
    return found


def _policy(command: list[str] | None, old: str | None) -> tuple[str | None, str]:
    """Its rule has the lowest priority, so that any of the user's own comes first."""
    if old and not old.startswith(_POLICY_HEADING):
        return old, ""
    rule = {"mcpName": "lspfleet", "toolName": list(READING_TOOLS), "decision": "allow", "priority": 0}
    return _POLICY_HEADING + tomlkit.dumps({"rule": [rule]}) if command else None, ""


def _revise(
    layout: HostSettingsLayout, place: SettingsPath, changes: list[Change], old: str | None
) -> tuple[str | None, str]:
    def change(content: Table) -> str:
        return " ".join(filter(None, [each(content) for each in changes]))

    content, before = (documents.parse(place, old) for _ in range(2))
    note = change(content)
    if content == before:
        return old, note
    if place == layout.hooks and layout.file_fields and content == dict(layout.file_fields):
        return None, note
    return documents.rewritten(place, old, content, change), note


def _hooks(host: str, command: list[str] | None, content: Table) -> str | None:
    if not command:
        return hook_tables.unregister(content)
    for key, value in LAYOUTS[host].file_fields:
        content.setdefault(key, value)
    return hook_tables.register(host, command, content)


def _allow(host: str, command: list[str] | None, content: Table) -> None:
    """Let the tools that only read run without a prompt."""
    table, key = LAYOUTS[host].allow_list
    ours = [HOSTS[host].mcp_prefixes[0] + name for name in READING_TOOLS]
    if command:
        rules = child(child(content, table, dict), key, list)
        rules += [rule for rule in ours if rule not in rules]
    elif isinstance(rules := lookup(content, table, key), list) and any(rule in rules for rule in ours):
        content[table][key] = [rule for rule in rules if rule not in ours]
        if not content[table][key]:
            del content[table][key]
        if not content[table]:
            del content[table]


def _mcp(layout: HostSettingsLayout, command: list[str] | None, content: Table) -> None:
    table = layout.mcp_table
    if command:
        entry = child(child(content, table, dict), "lspfleet", dict)
        for key, value in {"command": command[0], "args": [*command[1:], "mcp"]}.items():
            if entry.get(key) != value:
                entry[key] = value
        for key, default in layout.mcp_fields:
            entry.setdefault(key, default)
    elif table in content and child(content, table, dict).pop("lspfleet", None) and not content[table]:
        del content[table]
