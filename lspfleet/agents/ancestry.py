"""Which process is the agent: the one that hooks, MCP servers and language servers are started for."""

import os
from collections.abc import Iterator, Mapping

from lspfleet.base import system

# Programs that only pass a command on, and end with it.
_GO_BETWEENS = frozenset(
    {
        "ash",
        "bash",
        "busybox",
        "dash",
        "fish",
        "ksh",
        "sh",
        "zsh",
        "env",
        "nice",
        "timeout",
        "pipx",
        "uv",
        "uvx",
    }
)


def ancestors(parent: int | None = None) -> Iterator[int]:
    """The processes that could be the agent, from a `parent` upwards. By default it is our own."""
    pid = os.getppid() if parent is None else parent
    while pid > 0 and (found := system.name_and_parent(pid)):
        if found[0] not in _GO_BETWEENS:
            yield pid
        pid = found[1]


def agent_process() -> int:
    return next(ancestors(), os.getppid())


def owner_of_hook(host: str, env: Mapping[str, str], parent: int) -> int:
    named = env.get("CLAUDE_PID", "") if host == "claude-code" else ""
    if named.isdecimal() and system.process_identity(int(named)):
        return int(named)
    return next(ancestors(parent), parent)
