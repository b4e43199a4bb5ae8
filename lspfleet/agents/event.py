"""What the fleet is asked at each event of an agent, and what the model is told.

It speaks the socket's protocol itself, since the library's typed results are slow to import.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from lspfleet.agents.ancestry import agent_process
from lspfleet.agents.hosts import HOSTS, Moment
from lspfleet.agents.payload import Payload
from lspfleet.base import system
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.client import wording
from lspfleet.client.link import Link, describe_runner
from lspfleet.client.steps import run
from lspfleet.errors import ConversationBusy, Fenced, FleetError, Pending
from lspfleet.printable import untagged
from lspfleet.protocol import notes, wire
from lspfleet.protocol.facts import fact_about

if TYPE_CHECKING:
    from lspfleet.protocol import results

DEFAULT_SECONDS = 6.0
# Hosts allow as little as one second at the end of a conversation.
_END_SECONDS = 0.8
# For giving up on a frozen worker, and printing the report.
_SPARE_SECONDS = 0.8
# A result that is late already gets only this much of the time, since it may well be late again.
_CATCH_UP_SHARE = 0.3


class OutOfTime(BaseException):
    """The hook's time is up.

    Not an Exception, so that nothing on the way up takes it for a failure to be retried.
    """


class Options(NamedTuple):
    """The arguments of `lspfleet hook`."""

    host: str
    wiring: str | None
    seconds: float | None


def _owner_pid(host: str) -> int:
    named = os.environ.get("CLAUDE_PID", "") if host == "claude-code" else ""
    return int(named) if named.isdecimal() and system.process_identity(int(named)) else agent_process()


class HookEvent:
    """Answers one event of an agent host."""

    def __init__(
        self, options: Options, payload: Payload, began: float, set_alarm: Callable[[float], None]
    ) -> None:
        self._options = options
        self._host = HOSTS[options.host]
        self._payload = payload
        self._began = began
        self._set_alarm = set_alarm
        self._deadline = began + (options.seconds or DEFAULT_SECONDS)
        self._link = Link(describe_runner(options.host, _owner_pid(options.host), False), keep_warm=None)
        self._id = payload.conversation
        # What the person is to be told.
        self.note = ""
        # In the middle of a batch, the next edit may mend what this one breaks.
        has_batches = Moment.AFTER_BATCH in self._host.events.values()
        self._is_deferred = has_batches and payload.moment in (Moment.BEFORE_TOOL, Moment.AFTER_TOOL)

    def _call(self, request: wire.Message) -> Any:
        return run(self._link.call(request))

    def handle(self) -> str:
        """The text for the model."""
        payload = self._payload
        link = self._link
        if payload.moment is Moment.END:
            self._set_alarm(_END_SECONDS)
            for conversation in [self._id, *self._subagents()]:
                run(link.tear_down({"op": "dispose", "conversation": conversation}))
            return ""
        if payload.moment in (Moment.STOP, Moment.SUBAGENT_STOP, Moment.ABORT):
            return self._at_stop() if payload.subagent or payload.moment is not Moment.SUBAGENT_STOP else ""
        if payload.moment in self._host.speaks_at:
            run(link.recover([payload.cwd, *payload.edited]))
        try:
            text = self._during_turn()
        except Fenced:  # the hook of a stop event ran beside us
            tolerated()
            text = self._during_turn()
        return "\n".join(filter(None, [*map(untagged, link.take_notices()), text]))

    def _subagents(self) -> list[str]:
        family: list[str] = run(self._link.call_if_running({"op": "owned"})) or []
        return [each for each in family if each.startswith(f"{self._id}:")]

    def _at_stop(self) -> str:
        """Whatever goes wrong, the conversation is settled."""
        payload = self._payload
        text = ""
        try:
            if payload.moment is not Moment.ABORT:
                text = self._what_is_left() if self._link.home.has_ledger or self._has_missed_calls() else ""
        finally:
            self._set_alarm(max(self._deadline - time.monotonic(), _END_SECONDS))
            settle = {"op": "settle", "conversation": self._id}
            if payload.subagent and not text:  # it has no later event, so its parent takes over
                settle["heir"] = payload.session
            with tolerating(FleetError):
                try:
                    run(self._link.tear_down(settle))
                except OutOfTime:
                    tolerated()
                    self._link.leave_note(settle)
        return text

    def _has_missed_calls(self) -> bool:
        return notes.has_any_about(self._link.home, self._id)

    def _what_is_left(self) -> str:
        handle = self._claim()
        terms: results.Terms | None = self._call({"op": "begin_turn", "handle": handle})
        if not (terms and terms["stop_seconds"]):
            return ""
        limits = terms["stop_seconds"], self._options.seconds
        self._deadline = self._began + min(filter(None, limits))
        self._set_alarm(max(self._deadline - time.monotonic(), _END_SECONDS))
        seconds = max(self._seconds() - _SPARE_SECONDS / 2, self._seconds() / 2)
        request = {"op": "account", "handle": handle, "is_final": True, "is_stop": True, "within": seconds}
        account: results.Account = self._call(
            request | {"timeout": seconds, "is_continued": self._payload.is_second_stop}
        )
        self.note = wording.for_the_person(account, self._payload.cwd)
        files = [each for each in account["files"] if each["status"] != "pending"]
        return wording.at_stop({**account, "files": files}, self._payload.cwd)

    def _during_turn(self) -> str:
        payload = self._payload
        handle = self._claim()
        self._call(
            {
                "op": "begin_turn",
                "handle": handle,
                "folder": payload.cwd,
                "call": payload.call,
                "has_moved_on": payload.has_failed or not payload.edited,
                "failed": payload.edited if payload.has_failed else [],
                "is_prompt": payload.moment is Moment.PROMPT,
                "is_after_call": bool(
                    payload.batch
                    or ((payload.step or payload.edited) and payload.moment is Moment.AFTER_TOOL)
                ),
            }
        )
        texts = []
        if payload.moment is Moment.BEFORE_TOOL:
            self._before_tool(handle)
            # The report of this very edit will bring what is owed, unless the edit has mended it.
            if payload.moment in self._host.speaks_at and not (payload.edited or self._is_deferred):
                texts.append(self._report(handle, seconds=0))
        elif payload.edited and payload.has_failed:
            return ""
        elif payload.edited or payload.step or not self._is_deferred:
            texts.append(self._report(handle, self._seconds()))
        if payload.read:
            self._call({"op": "warm", "handle": handle, "paths": payload.read})
        return "\n".join(filter(None, texts))

    def _before_tool(self, handle: wire.Message) -> None:
        payload = self._payload
        seconds = self._seconds()
        if payload.edited:
            self._call(
                {
                    "op": "before_edit",
                    "handle": handle,
                    "paths": payload.edited,
                    "may_overlap": self._host.edits_overlap,
                    "within": seconds,
                }
            )
        elif payload.step:
            request = {
                "op": "before_step",
                "handle": handle,
                "step": payload.step,
                "folder": payload.folder,
                "command": payload.command,
                "may_overlap": self._host.edits_overlap,
                "within": seconds,
            }
            with tolerating(Pending):  # the coordinator knows that the command did not wait
                self._call(request)

    def _claim(self) -> wire.Message:
        """A resumed conversation may still belong to its last process, even in an interrupted turn."""
        claim = {"op": "claim", "conversation": self._id, "take_over": True}
        try:
            handle: wire.Message = self._call(claim)
        except ConversationBusy:
            tolerated()
            owner: results.Owner | None = self._call({"op": "owner", "conversation": self._id})
            if owner and owner["name"] == self._options.host:
                self._call({"op": "release", "conversation": self._id, "force": True})
            handle = self._call(claim)
        return handle

    def _seconds(self) -> float:
        left = max(self._deadline - time.monotonic(), 0)
        return round(max(left - _SPARE_SECONDS, left / 2), 2)

    def _report(self, handle: wire.Message, seconds: float) -> str:
        payload = self._payload
        # A prompt and the end of a batch also end the steps whose own event never came.
        step = "" if payload.moment in (Moment.PROMPT, Moment.AFTER_BATCH) else None
        if payload.moment is Moment.AFTER_TOOL and payload.step:
            step = payload.step
        request = {
            "op": "after_edit",
            "handle": handle,
            "paths": payload.edited,
            "timeout": seconds,
            "within": seconds,
            "patience": seconds * _CATCH_UP_SHARE,
            "originals": payload.originals,
            "owed": True,
            "may_overlap": self._host.edits_overlap,
            "step": step,
            "is_background": payload.is_background,
            "command": payload.command,
            "folder": payload.folder,
            "batch_steps": [each.step for each in payload.batch if each.step],
            "batch_paths": [path for each in payload.batch for path in each.edited],
            "is_deferred": self._is_deferred,
        }
        report: results.Report = self._call(request)
        fresh = [*payload.edited, *report.get("fresh", ())]
        files = [news for file in report["files"] if (news := self._as_news(file, fresh))]
        return wording.news({**report, "files": files}, payload.cwd, is_for_an_edit=bool(payload.edited))

    def _as_news(self, file: results.FileReport, fresh: list[str]) -> results.FileReport | None:
        if file["status"] == "pending":
            reason = f"{file['server']} needs more time. The result will follow"
            return {**file, "reason": reason} if file["path"] in fresh else None
        if file["status"] not in ("unavailable", "unconfirmed"):
            return file
        if self._tell(fact_about(file)):
            return {**file, "reason": f"{file['reason']}. You will not be told again"}
        return {**file, "status": "checked"} if file.get("diagnostics") else None

    def _tell(self, fact: str) -> bool:
        """Returns whether it is news to the conversation."""
        return bool(self._call({"op": "tell", "conversation": self._id, "fact": fact}))
