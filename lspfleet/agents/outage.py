"""What a hook does when the fleet has failed it. Silence would pass for "clean"."""

import contextlib
import sqlite3
import tomllib
from pathlib import Path

from lspfleet.agents.hosts import EventKind
from lspfleet.agents.payload import HookPayload
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.client import wording
from lspfleet.errors import FleetError
from lspfleet.protocol import notes

_OPEN_WORK = """
    SELECT 1 FROM writes WHERE conversation = ?1 AND stage != 'proved'
    UNION SELECT 1 FROM steps WHERE conversation = ?1"""


def text_for(payload: HookPayload, cause: str, started_at: float) -> str:
    """It also leaves a note, so that the call is judged once the fleet is back."""
    home = Home()
    cause = cause.rstrip(".")
    if payload.moment in (EventKind.STOP, EventKind.SUBAGENT_STOP):
        is_due = _is_on(home, "block_stop") and _may_have_written(home, payload)
        # Without the fleet, a note is our only record. The host's flag may be due to another hook.
        is_due = is_due and (
            _is_first_time(home, payload.conversation, "stop", if_unknown=False) or not payload.is_second_stop
        )
        return wording.without_proof(f"lspfleet could not check them: {cause}.") if is_due else ""
    if payload.moment is EventKind.BEFORE_TOOL:
        _note_missed(home, payload, started_at)
        return ""
    calls = [each for each in (payload, *payload.batch) if each.step or (each.edited and not each.has_failed)]
    for call in calls:
        _note_missed(home, call, 0, payload.conversation)
    if not _is_on(home, "report_steps"):
        return ""
    if payload.edited and calls:
        return f"This edit was not checked: {cause}"
    # One fault of the fleet must not put the same words after every command.
    if calls and _is_first_time(home, payload.conversation, cause):
        return (
            f"What your last step wrote is not checked: {cause}. While this lasts, later commands get no note"
        )
    return ""


def _note_missed(home: Home, call: HookPayload, began: float, conversation: str = "") -> None:
    """One note stands for all commands in a folder, since the first says when the gap began."""
    if call.step or call.edited:
        subject = repr(call.edited or call.folder)
        conversation = conversation or call.conversation
        request = {"op": "missed", "conversation": conversation, "step": subject, "folder": call.folder}
        with tolerating(OSError, FleetError):
            notes.leave_once(home, request | {"paths": call.edited, "began": began}, conversation, subject)


def _is_first_time(home: Home, conversation: str, cause: str, *, if_unknown: bool = True) -> bool:
    with tolerating(OSError, FleetError):
        request = {"op": "tell", "conversation": conversation, "fact": cause}
        return notes.leave_once(home, request, conversation, cause)
    return if_unknown


def _is_on(home: Home, setting: str) -> bool:
    with tolerating(OSError, ValueError):
        return tomllib.loads(Path(home.config).read_text(encoding="utf-8-sig")).get(setting) is not False
    return True


def _may_have_written(home: Home, payload: HookPayload) -> bool:
    if notes.has_any_about(home, payload.conversation):
        return True
    with (
        tolerating(sqlite3.Error),
        contextlib.closing(
            sqlite3.connect(f"{Path(home.ledger).as_uri()}?mode=ro", uri=True, timeout=0.2)
        ) as db,
    ):
        return bool(db.execute(_OPEN_WORK, (payload.conversation,)).fetchone())
    return False
