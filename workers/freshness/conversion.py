"""Turning a server's diagnostics into ours."""

import re
from typing import Any

from lspfleet.base.positions import Lines, to_path
from lspfleet.config.launch import Launch
from lspfleet.errors import Unavailable
from lspfleet.protocol.results import Diagnostic, Note, Severity

_SEVERITIES: dict[int, Severity] = {2: "warning", 3: "info", 4: "hint"}
_LONGEST_MESSAGE = 10_000
_MOST_NOTES = 12


def convert(items: list[Any], path: str, lines: Lines, launch: Launch) -> list[Diagnostic]:
    """In the order of their places, and without those that are no fault. Raises Unavailable."""
    try:
        found = [_diagnostic(item, path, lines) for item in items]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Unavailable(f"{launch.name} sent a malformed diagnostic: {error!r}") from None
    if harmless := launch.server.not_faults:
        found = [each for each in found if not re.search(harmless, each["message"])]
    for each in found:
        _classify(each, launch)
    return sorted(found, key=lambda each: (each["line"], each["column"]))


def _diagnostic(item: Any, path: str, lines: Lines) -> Diagnostic:
    line, column = lines.from_lsp(item["range"]["start"])
    end_line, end_column = lines.from_lsp(item["range"]["end"])
    message = item["message"]["value"] if isinstance(item["message"], dict) else str(item["message"])
    code = item.get("code")
    source = item.get("source")
    found: Diagnostic = {
        "path": path,
        "line": line,
        "column": column,
        "end_line": end_line,
        "end_column": end_column,
        "severity": _SEVERITIES.get(item.get("severity"), "error"),
        "message": _shortened(message),
        "code": None if code is None else str(code),
        "source": None if source is None else str(source),
    }
    if related := item.get("relatedInformation"):
        found["notes"] = list(map(_note, related[:_MOST_NOTES]))
    return found


def _note(related: Any) -> Note:
    place = related["location"]
    line = int(place["range"]["start"]["line"]) + 1
    return {"message": _shortened(str(related["message"])), "path": to_path(place["uri"]), "line": line}


def _shortened(message: str) -> str:
    return message if len(message) <= _LONGEST_MESSAGE else message[:_LONGEST_MESSAGE] + "..."


def _classify(diagnostic: Diagnostic, launch: Launch) -> None:
    entry = launch.server
    if entry.noise:
        diagnostic["message"] = re.sub(entry.noise, "", diagnostic["message"])
    diagnostic["server"] = launch.name
    diagnostic["kind"] = launch.support.error_kind(diagnostic)
    if name := launch.support.failed_name(diagnostic):
        diagnostic["failed_name"] = name
    words = f"{diagnostic['code']} {diagnostic['message']}"
    if entry.unused and re.search(entry.unused, words):
        diagnostic["transient"] = "unused"
    elif entry.import_order and re.search(entry.import_order, words):
        diagnostic["transient"] = "import order"
