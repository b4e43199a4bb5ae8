"""An event that a hook handles in its own process: an ending, or one that no coordinator has taken.

It speaks the socket's protocol itself, since the library's typed results are slow to import.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lspfleet.agents.ancestry import owner_of_hook
from lspfleet.agents.hosts import HOSTS, EventKind
from lspfleet.agents.lspfleet_hook import DEFAULT_SECONDS
from lspfleet.agents.options import HookOptions
from lspfleet.agents.payload import HookPayload
from lspfleet.agents.turn_event import SPARE_SECONDS, TurnEvent, seconds_for_the_fleet
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.client import wording
from lspfleet.client.link import CoordinatorLink, describe_runner
from lspfleet.client.steps import drive, run
from lspfleet.errors import FleetError
from lspfleet.printable import untagged
from lspfleet.protocol import notes, wire

if TYPE_CHECKING:
    from lspfleet.protocol import results

# Hosts allow as little as one second at the end of a conversation.
_END_SECONDS = 0.8


class HookTimeout(BaseException):
    """The hook's time is up.

    Not an Exception, so that nothing on the way up takes it for a failure to be retried.
    """


class HookEvent:
    """Answers one event of an agent host."""

    def __init__(
        self, options: HookOptions, payload: HookPayload, began: float, set_alarm: Callable[[float], None]
    ) -> None:
        self._options = options
        self._payload = payload
        self._began = began
        self._set_alarm = set_alarm
        self._deadline = began + (options.seconds or DEFAULT_SECONDS)
        owner = owner_of_hook(options.host, os.environ, os.getppid())
        self._link = CoordinatorLink(describe_runner(options.host, owner, False), keep_warm=None)
        self._turn_event = TurnEvent(options.host, payload, self._deadline)
        self._id = payload.conversation
        # What the person is to be told.
        self.note = ""

    def _call(self, request: wire.Message) -> Any:
        return run(self._link.call(request))

    def handle(self) -> str:
        """The text for the model."""
        payload = self._payload
        link = self._link
        if payload.moment is EventKind.END:
            self._set_alarm(_END_SECONDS)
            for conversation in [self._id, *self._subagents()]:
                run(link.tear_down({"op": "dispose", "conversation": conversation}))
            return ""
        if payload.moment in (EventKind.STOP, EventKind.SUBAGENT_STOP, EventKind.ABORT):
            return (
                self._at_stop() if payload.subagent or payload.moment is not EventKind.SUBAGENT_STOP else ""
            )
        if payload.moment in HOSTS[self._options.host].speaks_at:
            run(link.recover([payload.cwd, *payload.edited]))
        text = drive(self._turn_event.requests(), self._call)
        return "\n".join(filter(None, [*map(untagged, link.take_notices()), text]))

    def _subagents(self) -> list[str]:
        family: list[str] = run(self._link.call_if_running({"op": "owned"})) or []
        return [each for each in family if each.startswith(f"{self._id}:")]

    def _at_stop(self) -> str:
        """Whatever goes wrong, the conversation is settled."""
        payload = self._payload
        text = ""
        try:
            if payload.moment is not EventKind.ABORT:
                text = self._what_is_left() if self._link.home.has_ledger or self._has_missed_calls() else ""
        finally:
            self._set_alarm(max(self._deadline - time.monotonic(), _END_SECONDS))
            settle = {"op": "settle", "conversation": self._id}
            if payload.subagent and not text:  # it has no later event, so its parent takes over
                settle["heir"] = payload.session
            with tolerating(FleetError):
                try:
                    run(self._link.tear_down(settle))
                except HookTimeout:
                    tolerated()
                    self._link.leave_note(settle)
        return text

    def _has_missed_calls(self) -> bool:
        return notes.has_any_about(self._link.home, self._id)

    def _what_is_left(self) -> str:
        handle = drive(self._turn_event.claim(), self._call)
        terms: results.TurnTerms | None = self._call({"op": "begin_turn", "handle": handle})
        if not (terms and terms["stop_seconds"]):
            return ""
        limits = terms["stop_seconds"], self._options.seconds
        self._deadline = self._began + min(filter(None, limits))
        self._set_alarm(max(self._deadline - time.monotonic(), _END_SECONDS))
        left = seconds_for_the_fleet(self._deadline)
        seconds = max(left - SPARE_SECONDS / 2, left / 2)
        request = {"op": "account", "handle": handle, "is_final": True, "is_stop": True, "within": seconds}
        account: results.Account = self._call(
            request | {"timeout": seconds, "is_continued": self._payload.is_second_stop}
        )
        self.note = wording.for_the_person(account, self._payload.cwd)
        files = [each for each in account["files"] if each["status"] != "pending"]
        return wording.at_stop({**account, "files": files}, self._payload.cwd)
