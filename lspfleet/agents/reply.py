"""What a hook prints, in the form that its host reads."""

from lspfleet.agents.hosts import EventKind, Host
from lspfleet.agents.payload import HookPayload
from lspfleet.agents.steering import steer


def reply(host: Host, payload: HookPayload, text: str, note: str) -> dict[str, object]:
    """Text at a stop blocks it, and the note is for the person. Empty if there is nothing to print."""
    if payload.moment in (EventKind.STOP, EventKind.SUBAGENT_STOP):
        if host.block_field:
            return {host.block_field: text} if text else {}
        verdict: dict[str, object] = {"decision": "block", "reason": text} if text else {}
        return verdict | ({"systemMessage": note} if note and host.shows_messages else {})
    if host.context_field:
        return {host.context_field: text} if text else {}
    output: dict[str, object] = {"additionalContext": text} if text else {}
    if payload.arguments is not None:
        output |= steer(payload.arguments, payload.cwd)
    return {"hookSpecificOutput": {"hookEventName": payload.event, **output}} if output else {}
