"""Letting an agent's MCP server find the conversation of that agent's hooks, and the folder that it is in."""

from lspfleet.base import system
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.processes import runners
from lspfleet.protocol import results
from lspfleet.protocol.requests import BeginTurn, FindHookConversation, Hello, Request, Runner

_REMEMBERED = 10_000
_LATEST = """
    SELECT r.name, c.id, c.state = 'turn' FROM runners r JOIN conversations c ON c.runner_id = r.id
    WHERE r.identity = ? AND NOT r.attended
    ORDER BY c.id IS ? DESC, c.state = 'turn' DESC, c.active_at DESC"""


class HookRegistry:
    """Remembers where each agent's hooks have run, for the MCP server of the same agent."""

    def __init__(self, core: Core) -> None:
        self._scheduler = core.scheduler
        # The environment of each runner that acts for another process. It stays in memory.
        self._environments: dict[Runner, dict[str, str]] = {}
        # What hooks have said, oldest first: each conversation's folder, and each MCP call's conversation.
        self._folders: dict[str, str] = {}
        self._calls: dict[str, str] = {}

    def locate(self, request: BeginTurn) -> None:
        conversation = request.handle.conversation
        for known, key, value in (
            (self._folders, conversation, request.folder),
            (self._calls, request.call, conversation),
        ):
            if key and value:
                known.pop(key, None)
                known[key] = value
                if len(known) > _REMEMBERED:
                    del known[next(iter(known))]

    def greet(self, hello: Hello) -> None:
        if hello.runner.pid is not None and not hello.runner.attended:
            if hello.runner not in self._environments:
                self._environments = {r: env for r, env in self._environments.items() if runners.is_alive(r)}
            self._environments[hello.runner] = hello.env

    async def find(self, hello: Hello, request: FindHookConversation) -> results.HookConversation | None:
        """The preferred or else the latest conversation of the first of these processes that has one."""
        caller = self._calls.get(request.call or "")
        for pid in request.pids:
            identity = system.process_identity(pid)
            rows = self._scheduler.ledger.execute(_LATEST, (identity, caller or request.prefer)).fetchall()
            if rows := [row for row in rows if row[0] in request.names]:
                name, conversation, _ = rows[0]
                is_sure = conversation in (caller, request.prefer)
                speakers = [
                    each for _, each, in_turn in rows if each == conversation or (in_turn and not is_sure)
                ]
                return {
                    "name": name,
                    "pid": pid,
                    "conversation": conversation,
                    "env": self._environments.get(Runner(name, pid, identity)),
                    "folders": [self._folders[each] for each in speakers if each in self._folders],
                    "is_located": conversation == caller,
                }
        return None

    async def owned(self, hello: Hello, request: Request) -> list[str]:
        return self._scheduler.ownership.owned_by(hello.runner)
