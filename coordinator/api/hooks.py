"""Answering the events that hooks pass on, so that a hook's own process has next to nothing to load."""

import json
import os
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any

from lspfleet.agents.ancestry import owner_of_hook
from lspfleet.agents.hosts import HOSTS, WIRING, EventKind
from lspfleet.agents.lspfleet_hook import DEFAULT_SECONDS
from lspfleet.agents.options import parse_options
from lspfleet.agents.payload import HookPayload
from lspfleet.agents.reply import reply
from lspfleet.agents.turn_event import Requests, TurnEvent
from lspfleet.base import system
from lspfleet.base.home import Home
from lspfleet.errors import BadRequest, FleetError
from lspfleet.protocol import requests, wire
from lspfleet.protocol.requests import Hello, Runner

_ABOUT_TOOLS = EventKind.BEFORE_TOOL, EventKind.AFTER_TOOL, EventKind.AFTER_BATCH


class ForwardedEvent:
    """One event of a hook. Raises BadRequest for any that the hook must handle in its own process."""

    def __init__(self, home: Home, message: requests.ForwardHook) -> None:
        self._home = home
        try:
            interpreter, pid, parent, *arguments = _strings(message.words)
            env = dict(each.partition("=")[::2] for each in _strings(message.env))
            self._options = parse_options(arguments)
            given = json.loads(bytes.fromhex(message.event))
            has_folder = given["cwd"].startswith("/")
            # In another namespace, those pids would be of other processes.
            is_in_sight = (system.name_and_parent(int(pid)) or ("", 0))[1] == int(parent)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise BadRequest(f"bad hook event: {error!r}") from None
        scripts = os.path.dirname(interpreter)
        is_ours = scripts == os.path.dirname(sys.executable) and self._is_for_this_fleet(env)
        if not (is_ours and is_in_sight and has_folder and self._options.wiring == WIRING):
            raise BadRequest("the hook is of another install, fleet or namespace")
        self._payload = HookPayload(HOSTS[self._options.host], given, env)
        if not (self._payload.moment in _ABOUT_TOOLS and self._payload.session) or home.has_journals:
            raise BadRequest("only a runner can end a run, or finish a change that was cut short")
        owner = owner_of_hook(self._options.host, env, int(parent))
        if not (identity := system.process_identity(owner)):
            raise BadRequest("the agent has ended")
        self.hello = Hello(
            Runner(self._options.host, owner, identity), env=env, scripts=scripts, keep_warm=None
        )

    def _is_for_this_fleet(self, env: dict[str, str]) -> bool:
        named = env.get("LSPFLEET_HOME")
        return os.path.realpath(named) == self._home.state if named else self._home.is_default

    async def answer(self, perform: Callable[[Hello, wire.Message], Awaitable[Any]]) -> str:
        """What the hook is to print, in hexadecimal."""
        host = self._options.host
        deadline = time.monotonic() + (self._options.seconds or DEFAULT_SECONDS)
        text = await self._drive(TurnEvent(host, self._payload, deadline).requests(), perform)
        output = reply(HOSTS[host], self._payload, text, "")
        self._home.note_hook(host)
        return wire.encode(output).hex() if output else ""

    async def _drive(
        self, steps: Requests[str], perform: Callable[[Hello, wire.Message], Awaitable[Any]]
    ) -> str:
        try:
            request = next(steps)
            while True:
                try:
                    result = await perform(self.hello, request)
                except FleetError as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(result)
        except StopIteration as finished:
            return str(finished.value)


def _strings(encoded: str) -> list[str]:
    return os.fsdecode(bytes.fromhex(encoded)).split("\0")
