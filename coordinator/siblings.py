"""Letting an agent's MCP server find the conversation of that agent's hooks."""

from lspfleet import system, wire
from lspfleet.coordinator import runners
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.messages import FindSibling, Hello, Nothing
from lspfleet.coordinator.ownership import Runner

_LATEST = """
    SELECT r.name, c.id FROM runners r JOIN conversations c ON c.runner_id = r.id
    WHERE r.identity = ? AND NOT r.attended
    ORDER BY c.id IS ? DESC, c.state = 'turn' DESC, c.active_at DESC"""


class Siblings:
    def __init__(self, core: Core) -> None:
        self._scheduler = core.scheduler
        # The environment of each runner that acts for another process. It stays in memory.
        self._environments: dict[Runner, dict[str, str]] = {}

    def greet(self, hello: Hello) -> None:
        if hello.runner.pid is not None and not hello.runner.attended:
            if hello.runner not in self._environments:
                self._environments = {r: env for r, env in self._environments.items() if runners.is_alive(r)}
            self._environments[hello.runner] = hello.env

    async def find(self, hello: Hello, request: FindSibling) -> wire.Message | None:
        """The preferred or else the latest conversation of the first of these processes that has one."""
        for pid in request.pids:
            identity = system.process_identity(pid)
            for name, conversation in self._scheduler.ledger.execute(
                _LATEST, (identity, request.prefer)
            ).fetchall():
                if name in request.names:
                    env = self._environments.get(Runner(name, pid, identity))
                    return {"name": name, "pid": pid, "conversation": conversation, "env": env}
        return None

    async def owned(self, hello: Hello, request: Nothing) -> list[str]:
        return self._scheduler.ownership.owned_by(hello.runner)
