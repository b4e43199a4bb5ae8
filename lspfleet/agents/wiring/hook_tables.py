"""Our entries in a host's table of hooks: finding them, bringing them up to date and taking them out."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lspfleet.agents.hosts import HOSTS, STOP_TIMEOUT_SECONDS, WIRING, EventKind, Host
from lspfleet.agents.wiring.documents import Table, child, lookup
from lspfleet.base.home import Home

# Well above the hook's own deadline.
HOOK_TIMEOUT_SECONDS = 30
# It ends each command. Where lspfleet is missing or broken, some hosts would take the failure for a veto.
NEVER_FAILS = "; exit 0"

_FORWARDER = "lspfleet_hook.py"
_WORD = r"(?:'[^']*'|[^\s=;&|]+)"
_FORWARDING = re.compile(rf"{_WORD} -IS (?:'[^']*{_FORWARDER}'|\S*{_FORWARDER}) {_WORD} ")
_PLAIN_COMMAND = re.compile(
    rf"(?:\{{ )?(?:{_FORWARDING.pattern})?"
    rf"(?P<program>{_WORD}(?: -P -m lspfleet)?) hook [\w-]+(?: --wiring \d+)?"
    rf"(?P<seconds> --seconds [\d.]+)?(?:{NEVER_FAILS})?(?:; \}})?"
)


class RegisteredHook(NamedTuple):
    """One hook in a file, and where it is among those of its event."""

    event: str
    # Where hooks have no groups, it is the entry itself.
    group: dict[str, Any]
    entry: dict[str, Any]
    position: tuple[int, int]

    @property
    def command(self) -> str:
        return str(self.entry.get("command"))

    @property
    def program(self) -> list[str] | None:
        """What runs lspfleet. None if the user has built a command of their own around it."""
        plain = _PLAIN_COMMAND.fullmatch(self.command)
        return shlex.split(plain["program"]) if plain else None

    @property
    def is_narrowed(self) -> bool:
        return self.group.get("matcher") not in (None, "", "*", ".*")


def hook_command(host: str, command: list[str]) -> list[str]:
    return [*_forwarder(command), *command, "hook", host, "--wiring", WIRING]


def _forwarder(command: list[str]) -> list[str]:
    """What goes in front of this install's command. A bare name is for other machines, and gets none."""
    script = Path(sys.executable).with_name(_FORWARDER)
    own = script.with_name("lspfleet")
    is_own = os.path.isabs(command[0]) and os.path.realpath(command[0]) == os.path.realpath(own)
    return [sys.executable, "-IS", str(script), Home().socket] if is_own and script.exists() else []


def without_forwarder(text: str) -> str:
    """A command line or a shell script, as it would be if its hook ran the command alone."""
    return _FORWARDING.sub("", text)


def all_hooks(content: Table) -> Iterator[RegisteredHook]:
    table = content.get("hooks")
    for event, groups in table.items() if isinstance(table, dict) else ():
        for group_index, group in enumerate(groups if isinstance(groups, list) else ()):
            entries = [group] if lookup(group, "command") else lookup(group, "hooks")
            for index, entry in enumerate(entries if isinstance(entries, list) else ()):
                if isinstance(entry, dict):
                    yield RegisteredHook(event, group, entry, (group_index, index))


def our_hooks(content: Table) -> list[RegisteredHook]:
    return [hook for hook in all_hooks(content) if re.search(r"lspfleet'? hook ", hook.command)]


def new_group(host: Host, event: str, command: str) -> dict[str, Any]:
    """It has no matcher: any tool may write, and any can carry a result that came late."""
    entry = {"command": command, **_timeout(host, event)}
    return entry if host.has_flat_hooks else {"hooks": [{"type": "command", **entry}]}


def _never_failing(host: Host, line: str) -> str:
    """Cursor may add the event as a here-document, which must reach the whole line."""
    return f"{{ {line}{NEVER_FAILS}; }}" if host.has_flat_hooks else line + NEVER_FAILS


def _timeout(host: Host, event: str) -> dict[str, int]:
    moment = host.events[event]
    seconds = (
        STOP_TIMEOUT_SECONDS if moment in (EventKind.STOP, EventKind.SUBAGENT_STOP) else HOOK_TIMEOUT_SECONDS
    )
    return {} if moment in host.hurried_at else {"timeout": seconds * host.ticks_per_second}


def register(name: str, command: list[str], content: Table) -> str | None:
    host = HOSTS[name]
    line = shlex.join(hook_command(name, command))
    table = child(content, "hooks", dict)
    present = our_hooks(content)
    for event in host.events:
        groups = child(table, event, list)
        if not any(hook.event == event for hook in present):
            groups.append(new_group(host, event, _never_failing(host, line)))
    for hook in present:
        if (plain := _PLAIN_COMMAND.fullmatch(hook.command)) and hook.event in host.events:
            hook.entry["command"] = _never_failing(host, line + (plain["seconds"] or ""))
            _lengthen(hook, _timeout(host, hook.event))
    narrowed = _events([hook for hook in our_hooks(content) if hook.is_narrowed])
    warning = narrowed and f"Your own matchers stay, and hide what other tools write: {narrowed}."
    return " ".join(filter(None, [_left_alone(content), warning]))


def _lengthen(hook: RegisteredHook, least: dict[str, int]) -> None:
    for key, ticks in least.items():
        if not isinstance(given := hook.entry.get(key), int | float) or given < ticks:
            hook.entry[key] = ticks


def unregister(content: Table) -> str | None:
    for hook in our_hooks(content):
        if hook.program is None:
            continue
        if hook.group is not hook.entry:
            hook.group["hooks"].remove(hook.entry)
        if not hook.group.get("hooks"):
            content["hooks"][hook.event].remove(hook.group)
        if not content["hooks"][hook.event]:
            del content["hooks"][hook.event]
        if not content["hooks"]:
            del content["hooks"]
    return _left_alone(content)


def _left_alone(content: Table) -> str | None:
    wrapped = _events([hook for hook in our_hooks(content) if hook.program is None])
    return f"Your own commands around lspfleet were left as they are: {wrapped}." if wrapped else None


def _events(hooks: list[RegisteredHook]) -> str:
    return ", ".join(sorted({hook.event for hook in hooks}))
