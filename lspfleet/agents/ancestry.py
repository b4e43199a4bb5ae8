"""Which process is the agent: the one that hooks, MCP servers and language servers are started for."""

import os
from collections.abc import Iterator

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


def ancestors() -> Iterator[int]:
    """The processes above this one that could be the agent, nearest first."""
    pid = os.getppid()
    while pid > 0 and (found := system.name_and_parent(pid)):
        if found[0] not in _GO_BETWEENS:
            yield pid
        pid = found[1]


def agent_process() -> int:
    return next(ancestors(), os.getppid())
