"""Every call of the library, once. The blocking and asyncio clients only differ in how they wait."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from lspfleet.client.link import CoordinatorLink, PathName, absolute
from lspfleet.client.reports import Account, ProjectReport, Report, parse_account, parse_report
from lspfleet.client.steps import Steps
from lspfleet.errors import FleetError, Multiline
from lspfleet.protocol import results, wire
from lspfleet.protocol.wire import DEFAULT_TIMEOUT as TIMEOUT
from lspfleet.protocol.wire import DEFAULT_WAIT as WAIT


class ReleaseOutcome(StrEnum):
    """How an attempt to release a conversation went."""

    RELEASED = "released"
    BUSY = "busy"
    FAILED = "failed"


@dataclass(frozen=True)
class Owner:
    """The runner that has a conversation, and the state of that."""

    name: str
    pid: int | None
    epoch: int
    state: str
    # Why its cleanup failed, if it did.
    cause: str | None


class Edit:
    """The value of `with chat.edit(...)`. It has its report once the block has ended without an exception."""

    report: Report


class FleetCalls:
    """The calls of a `Fleet`."""

    def __init__(self, link: CoordinatorLink) -> None:
        self.link = link
        self._claimed: dict[str, wire.Message] = {}
        # Claims that were cancelled before their answer came, and may have succeeded.
        self._unanswered: set[str] = set()

    def claim(self, conversation: str, take_over: bool) -> Steps["ConversationCalls"]:
        request = {"op": "claim", "conversation": conversation, "take_over": take_over}
        try:
            handle = self._claimed[conversation] = yield from self.link.call(request)
        except (GeneratorExit, KeyboardInterrupt):
            self._unanswered.add(conversation)
            raise
        return ConversationCalls(self.link, handle)

    def release(self, id: str, force: bool = False) -> Steps[ReleaseOutcome]:
        """End the conversation's ownership, whoever has it. `force` also ends a running turn."""
        answer: results.ReleaseReply | None = yield from self._ask_if_known(
            {"op": "release", "conversation": id, "force": force}
        )
        outcome = ReleaseOutcome(answer["outcome"] if answer else "released")
        if outcome is ReleaseOutcome.RELEASED:
            self._claimed.pop(id, None)
        return outcome

    def owner(self, id: str) -> Steps[Owner | None]:
        """Who owns the conversation. This never acquires a server."""
        found: results.Owner | None = yield from self._ask_if_known({"op": "owner", "conversation": id})
        return (
            Owner(found["name"], found["pid"], found["epoch"], found["state"], found["cause"])
            if found
            else None
        )

    def _ask_if_known(self, request: wire.Message) -> Steps[Any]:
        known = self.link.home.has_ledger
        return (yield from (self.link.call if known else self.link.call_if_running)(request))

    def settle(self, id: str) -> Steps[None]:
        """Settle the conversation if this runner owns it. It claims nothing and starts nothing."""
        yield from self.link.tear_down({"op": "settle", "conversation": id})

    def dispose(self, id: str) -> Steps[None]:
        """Dispose of the conversation if this runner owns it. It claims nothing and starts nothing."""
        yield from self.link.tear_down({"op": "dispose", "conversation": id})

    def groups(self, *paths: PathName) -> Steps[tuple[dict[str, list[str]], Report]]:
        """The files by the key of their server, and a report on those that have none. It starts no server."""
        yield from self.link.recover(named := absolute(paths))
        answer: results.ServerRoutes = yield from self.link.call(
            {"op": "route", "paths": named, "timeout": TIMEOUT}
        )
        groups: dict[str, list[str]] = {}
        for group in answer["groups"]:
            groups.setdefault(group["key"], []).extend(group["paths"])
        return groups, parse_report(answer["report"], notices=self.link.take_notices())

    def close(self) -> Steps[None]:
        """Release what was claimed through this Fleet, unless the runner is detached or acts for a pid."""
        handles = list(self._claimed.values())
        self._claimed = {}
        try:
            if not (self.link.runner.get("attended") and self.link.runner["pid"] == os.getpid()):
                return
            while self._unanswered:
                yield from self.dispose(self._unanswered.pop())
            if handles:
                yield from self.link.tear_down({"op": "leave", "handles": handles})
        finally:
            self.link.close()


class ConversationCalls:
    """The calls of a `Conversation`, other than navigation."""

    def __init__(self, link: CoordinatorLink, handle: wire.Message) -> None:
        self._link = link
        self.handle = handle
        self.id: str = handle["conversation"]
        self.epoch: int = handle["epoch"]

    def work(self, paths: Iterable[PathName], wait: float, timeout: float) -> wire.Message:
        """The fields that every request has."""
        return {"handle": self.handle, "paths": absolute(paths), "wait": wait, "timeout": timeout}

    def send(self, request: wire.Message) -> Steps[Any]:
        yield from self._link.recover(request["paths"])
        with self.telling_of_recovery():
            return (yield from self._link.call(request))

    def take_notices(self) -> list[str]:
        return self._link.take_notices()

    def recover(self, paths: list[str]) -> Steps[None]:
        yield from self._link.recover(paths)

    @contextlib.contextmanager
    def telling_of_recovery(self) -> Iterator[None]:
        """A call may fail because its files were just put back as they were."""
        try:
            yield
        except FleetError as error:
            error.args = (Multiline("\n".join([*self._link.take_notices(), str(error)])),)
            raise

    def _tear_down(self, op: Literal["end_turn", "settle", "dispose"]) -> Steps[None]:
        yield from self._link.tear_down({"op": op, "conversation": self.id, "handle": self.handle})

    def begin_turn(self) -> Steps[None]:
        """Mark the conversation busy, so that no other runner can release it."""
        request = {
            "op": "begin_turn",
            "handle": self.handle,
            "paths": [],
            "wait": 0,
            "timeout": 0,
        }
        yield from self.send(request)

    def end_turn(self) -> Steps[None]:
        """End the turn, and keep the server."""
        yield from self._tear_down("end_turn")

    def settle(self) -> Steps[None]:
        """End any turn, empty the slot, and wait until that is done. The conversation stays ours."""
        yield from self._tear_down("settle")

    def dispose(self) -> Steps[None]:
        """Begin the same cleanup, without waiting. Ownership ends when it is done."""
        yield from self._tear_down("dispose")

    def check(self, *paths: PathName, wait: float = WAIT, timeout: float = TIMEOUT) -> Steps[Report]:
        """All diagnostics that these files, or the files in these folders, have now."""
        found = yield from self.send({"op": "check", **self.work(paths, wait, timeout)})
        return parse_report(found, notices=self.take_notices())

    def before_edit(
        self, *paths: PathName, wait: float = WAIT, timeout: float = TIMEOUT, may_overlap: bool = False
    ) -> Steps[None]:
        """Save what the files hold now. They need not exist. Only a config or the like needs a server."""
        request = {
            "op": "before_edit",
            **self.work(paths, wait, timeout),
            "may_overlap": may_overlap,
            "within": None,
        }
        yield from self.send(request)

    def after_edit(
        self,
        *paths: PathName,
        elsewhere: bool = True,
        wait: float = WAIT,
        timeout: float = TIMEOUT,
        originals: Mapping[str, str] | None = None,
        owed: bool = False,
        may_overlap: bool = False,
        renamed: Mapping[str, str] | None = None,
    ) -> Steps[Report]:
        """What has been broken since `before_edit`, in these files and in others.

        `originals` gives the earlier text of files that `before_edit` did not see. `owed` adds what is still
        owed on earlier edits. `may_overlap`, given to both calls, is for edits of one file
        that may run side by side: the first report then covers them all. `renamed` maps old names to new
        ones, so that an old error which quotes one stays old.
        """
        texts = dict(zip(absolute(originals), originals.values(), strict=True)) if originals else {}
        request = {
            "op": "after_edit",
            **self.work(paths, wait, timeout),
            "elsewhere": elsewhere,
            "originals": texts,
            "owed": owed,
            "may_overlap": may_overlap,
            "within": None,
            "renamed": dict(renamed or {}),
            "step": None,
            "is_background": False,
            "is_deferred": False,
            "patience": None,
        }
        return parse_report((yield from self.send(request)), is_edit=True, notices=self.take_notices())

    def before_step(self, folder: PathName, command: str = "", *, id: str = "step") -> Steps[None]:
        """Note what the folder's work tree holds, before something that may write anywhere. No server starts.

        The `command` helps to tell what the step wrote from what git or others did.
        """
        request = {
            "op": "before_step",
            **self.work([], WAIT, TIMEOUT),
            "step": id,
            "folder": absolute([folder])[0],
            "command": command,
            "may_overlap": True,
            "within": None,
        }
        yield from self.send(request)

    def after_step(self, *, id: str = "step", wait: float = WAIT, timeout: float = TIMEOUT) -> Steps[Report]:
        """What has been broken since `before_step`, and what is still owed on earlier steps."""
        request = {"op": "after_edit", "handle": self.handle, "paths": [], "step": id}
        found = yield from self.send(request | {"owed": True, "wait": wait, "timeout": timeout})
        return parse_report(found, is_edit=True, notices=self.take_notices(), form=ProjectReport)

    def account(
        self, *, of: str | None = None, final: bool = False, wait: float = WAIT, timeout: float = TIMEOUT
    ) -> Steps[Account]:
        """The errors that this conversation introduced and that are still there, or those `of` another.

        At the end of a run, `final` closes it.
        """
        request = {
            "op": "account",
            **self.work([], wait, timeout),
            "of": of,
            "is_final": final,
            "within": None,
        }
        return parse_account((yield from self.send(request)))

    def check_since(
        self,
        revision: str,
        *paths: PathName,
        staged: bool = False,
        wait: float = WAIT,
        timeout: float = TIMEOUT,
    ) -> Steps[Report]:
        """What the work since that commit broke in these files and folders, by default the current one.

        If `staged`, the index is judged in place of the files.
        """
        index = os.environ.get("GIT_INDEX_FILE") if staged else None
        request = {
            "op": "since",
            "is_staged": staged,
            "index": os.path.abspath(index) if index else "",
            **self.work(paths or ["."], wait, timeout),
            "revision": revision,
        }
        found = yield from self.send(request)
        return parse_report(found, is_edit=True, notices=self.take_notices(), form=ProjectReport)

    def warm(self, path: PathName, *, wait: float = WAIT, timeout: float = TIMEOUT) -> Steps[None]:
        """Start the file's server without waiting, if the slot is empty and the fleet has room."""
        yield from self.send({"op": "warm", **self.work([path], wait, timeout)})
