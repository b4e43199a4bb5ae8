"""What the fleet is asked at an event in the middle of an agent's turn, and what the model is told.

It yields each request and is sent the result, so the coordinator can run it as well as a hook's own process.
"""

from __future__ import annotations

import time
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, TypeVar

from lspfleet.agents.hosts import HOSTS, EventKind
from lspfleet.agents.payload import HookPayload
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.client import wording
from lspfleet.errors import ConversationBusy, Fenced, Pending
from lspfleet.protocol import wire
from lspfleet.protocol.facts import fact_about, is_lasting_trouble

if TYPE_CHECKING:
    from lspfleet.protocol import results

T = TypeVar("T")
Requests = Generator[wire.Message, Any, T]

# For giving up on a frozen worker, and printing the report.
SPARE_SECONDS = 0.8
# A result that is late already gets only this much of the time, since it may well be late again.
_CATCH_UP_SHARE = 0.05


def seconds_for_the_fleet(deadline: float) -> float:
    left = max(deadline - time.monotonic(), 0)
    return round(max(left - SPARE_SECONDS, left / 2), 2)


class TurnEvent:
    """One prompt, tool call or end of a batch."""

    def __init__(self, host: str, payload: HookPayload, deadline: float) -> None:
        """The `deadline` is on the monotonic clock."""
        self._host_name = host
        self._host = HOSTS[host]
        self._payload = payload
        self._deadline = deadline
        self._id = payload.conversation
        # In the middle of a batch, the next edit may fix what this one breaks.
        has_batches = EventKind.AFTER_BATCH in self._host.events.values()
        self._is_deferred = has_batches and payload.moment in (EventKind.BEFORE_TOOL, EventKind.AFTER_TOOL)

    def requests(self) -> Requests[str]:
        """Returns the text for the model."""
        try:
            return (yield from self._requests())
        except Fenced:  # the hook of a stop event ran beside us
            tolerated()
            return (yield from self._requests())

    def _requests(self) -> Requests[str]:
        payload = self._payload
        handle = yield from self.claim()
        yield {
            "op": "begin_turn",
            "handle": handle,
            "folder": payload.cwd,
            "call": payload.call,
            "has_moved_on": payload.has_failed or not payload.edited,
            "failed": payload.edited if payload.has_failed else [],
            "is_prompt": payload.moment is EventKind.PROMPT,
            "is_after_call": bool(
                payload.batch or ((payload.step or payload.edited) and payload.moment is EventKind.AFTER_TOOL)
            ),
        }
        texts = []
        if payload.moment is EventKind.BEFORE_TOOL:
            yield from self._before_tool(handle)
            # The report of this very edit will bring what is owed, unless the edit has fixed it.
            if payload.moment in self._host.speaks_at and not (payload.edited or self._is_deferred):
                texts.append((yield from self._report(handle, seconds=0)))
        elif payload.edited and payload.has_failed:
            return ""
        elif payload.moment not in self._host.speaks_at:
            return ""  # what is owed waits for an event at which the model can hear it
        elif payload.edited or payload.step or not self._is_deferred:
            texts.append((yield from self._report(handle, seconds_for_the_fleet(self._deadline))))
        if payload.read:
            yield {"op": "warm", "handle": handle, "paths": payload.read}
        return "\n".join(filter(None, texts))

    def _before_tool(self, handle: wire.Message) -> Requests[None]:
        payload = self._payload
        seconds = seconds_for_the_fleet(self._deadline)
        if payload.edited:
            yield {
                "op": "before_edit",
                "handle": handle,
                "paths": payload.edited,
                "may_overlap": self._host.edits_overlap,
                "within": seconds,
            }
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
                yield request

    def claim(self) -> Requests[wire.Message]:
        """A resumed conversation may still belong to its last process, even in an interrupted turn."""
        claim = {"op": "claim", "conversation": self._id, "take_over": True}
        try:
            handle: wire.Message = yield claim
        except ConversationBusy:
            tolerated()
            owner: results.Owner | None = yield {"op": "owner", "conversation": self._id}
            if owner and owner["name"] == self._host_name:
                yield {"op": "release", "conversation": self._id, "force": True}
            handle = yield claim
        return handle

    def _report(self, handle: wire.Message, seconds: float) -> Requests[str]:
        payload = self._payload
        # A prompt and the end of a batch also end the steps whose own event never came.
        step = "" if payload.moment in (EventKind.PROMPT, EventKind.AFTER_BATCH) else None
        if payload.moment is EventKind.AFTER_TOOL and payload.step:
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
        report: results.Report = yield request
        fresh = [*payload.edited, *report.get("fresh", ())]
        files = []
        for file in report["files"]:
            if news := (yield from self._as_news(file, fresh)):
                files.append(news)
        return wording.news({**report, "files": files}, payload.cwd, is_for_an_edit=bool(payload.edited))

    def _as_news(self, file: results.FileReport, fresh: list[str]) -> Requests[results.FileReport | None]:
        if file["status"] == "pending":
            reason = f"{file['server']} needs more time. The result will follow, also for edits until then"
            return {**file, "reason": reason} if file["path"] in fresh else None
        if not is_lasting_trouble(file):
            return file
        is_news = yield {"op": "tell", "conversation": self._id, "fact": fact_about(file)}
        if is_news:
            return {**file, "reason": f"{file['reason']}. You will not be told again"}
        return {**file, "status": "checked"} if file.get("diagnostics") else None
