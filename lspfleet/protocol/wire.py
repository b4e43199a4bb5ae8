"""The socket protocol: one JSON object a line.

A request is {"op": NAME, ...}. Its reply is {"result": VALUE} or {"error": {"type", "message"}}.
Both sides are of one version, so it is private. Only "hello" and "stop" must never change: by those, a newer
runner replaces an older coordinator.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lspfleet import errors

if TYPE_CHECKING:
    from lspfleet.protocol.results import Error

# As it is on a socket. The modules beside this one declare its fields.
Message = dict[str, Any]

MAX_MESSAGE_BYTES = 64 * 2**20
DEFAULT_WAIT = 60.0
DEFAULT_TIMEOUT = 30.0

_encoder = json.JSONEncoder(separators=(",", ":"))


def encode(message: Mapping[str, object]) -> bytes:
    return _encoder.encode(message).encode() + b"\n"


def decode(line: bytes) -> Message:
    try:
        message = json.loads(line.decode())
    except (ValueError, RecursionError) as error:
        raise errors.BadRequest(f"the message is not JSON: {error}") from None
    if not isinstance(message, dict):
        raise errors.BadRequest("the message is not a JSON object")
    return message


def described(error: errors.FleetError) -> Error:
    return {"type": type(error).__name__, "message": str(error)}


def failure(error: errors.FleetError) -> Message:
    return {"error": described(error)}


def result(reply: Mapping[str, Any]) -> Any:
    """The value of a reply. An error is raised."""
    if error := reply.get("error"):
        raise getattr(errors, error["type"])(errors.Multiline(error["message"]))
    return reply.get("result")
