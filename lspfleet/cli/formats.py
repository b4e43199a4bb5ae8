"""A report as other programs read it."""

import dataclasses
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

from lspfleet.client.reports import Diagnostic, Report
from lspfleet.files import checkouts
from lspfleet.printable import counted, many_lines, one_line, shown_path
from lspfleet.version import VERSION

_SARIF_LEVELS = {"error": "error", "warning": "warning", "info": "note"}
_GITHUB_LEVELS = {"error": "error", "warning": "warning", "info": "notice"}
# GitHub reads these as the end of a message, and the last two as the end of a property.
_GITHUB_ESCAPES = {ord(each): f"%{ord(each):02X}" for each in "%\r\n"}
_GITHUB_PROPERTY_ESCAPES = _GITHUB_ESCAPES | {ord(":"): "%3A", ord(","): "%2C"}


def as_json(report: Report) -> dict[str, object]:
    fields = dataclasses.asdict(report)
    kept = ("files", "warnings", *(("elsewhere", "elsewhere_complete", "caveats") if report.is_edit else ()))
    return {"clean": report.clean} | {name: fields[name] for name in kept}


def as_sarif(report: Report) -> str:
    """Version 2.1.0. Paths start at the top of the repository, as code scanning wants them."""
    top = _top()
    gaps = list(_gaps(report))

    def location(path: str, region: dict[str, int] | None = None) -> dict[str, object]:
        name = shown_path(path, top)
        uri = (
            {"uri": Path(name).as_uri()}
            if os.path.isabs(name)
            else {"uri": quote(os.fsencode(name)), "uriBaseId": "SRCROOT"}
        )
        return {"physicalLocation": {"artifactLocation": uri} | ({"region": region} if region else {})}

    def result(each: Diagnostic) -> dict[str, object]:
        region = {
            "startLine": each.line,
            "startColumn": each.column,
            "endLine": each.end_line,
            "endColumn": each.end_column,
        }
        return {
            "ruleId": _rule(each),
            "level": _SARIF_LEVELS[each.severity],
            "message": _sarif_message(each.message),
            "locations": [location(each.path, region)],
            "relatedLocations": [
                {"id": number, "message": _sarif_message(note.message)}
                | location(note.path, {"startLine": note.line})
                for number, note in enumerate(each.notes)
            ],
        }

    found = _findings(report)
    notifications = [
        {"level": "warning", "message": _sarif_message(reason), "locations": [location(path)]}
        for path, reason in gaps
    ]
    rules = [{"id": each} for each in sorted(set(map(_rule, found)))]
    run = {
        "tool": {"driver": {"name": "lspfleet", "version": VERSION, "rules": rules}},
        "invocations": [{"executionSuccessful": not gaps, "toolExecutionNotifications": notifications}],
        "originalUriBaseIds": {"SRCROOT": {"uri": Path(top).as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": list(map(result, found)),
    }
    return json.dumps({"version": "2.1.0", "runs": [run]})


def _sarif_message(text: str) -> dict[str, str]:
    """A single brace would begin a placeholder. See section 3.11.5 of the specification."""
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def as_github(report: Report) -> str:
    """Workflow commands, which GitHub Actions shows as annotations."""
    top = _top()

    def command(level: str, path: str, message: str, **properties: object) -> str:
        given = {"file": shown_path(path, top), **properties}
        listed = ",".join(
            f"{name}={str(each).translate(_GITHUB_PROPERTY_ESCAPES)}" for name, each in given.items()
        )
        return one_line(f"::{level} {listed}::{many_lines(message).translate(_GITHUB_ESCAPES)}")

    def annotation(each: Diagnostic) -> str:
        # GitHub takes columns only for a range within one line.
        columns = {"col": each.column, "endColumn": each.end_column} if each.line == each.end_line else {}
        place = {"line": each.line, "endLine": each.end_line, **columns}
        return command(_GITHUB_LEVELS[each.severity], each.path, each.message, **place, title=_rule(each))

    gaps = (command("warning", path, reason, title="lspfleet") for path, reason in _gaps(report))
    return "\n".join([*map(annotation, _findings(report)), *gaps])


FORMATS: dict[str, Callable[[Report], str]] = {
    "json": lambda report: json.dumps(as_json(report)),
    "sarif": as_sarif,
    "github": as_github,
}


def _top() -> str:
    return checkouts.top_of(os.getcwd()) or os.getcwd()


def _findings(report: Report) -> list[Diagnostic]:
    return [each for each in report.diagnostics + report.elsewhere if each.severity != "hint"]


def _rule(diagnostic: Diagnostic) -> str:
    return "/".join(filter(None, [diagnostic.source, diagnostic.code])) or diagnostic.severity


def _gaps(report: Report) -> Iterator[tuple[str, str]]:
    """What was not checked must show too, or an empty list would pass for clean."""
    for file in report.files:
        if file.status not in ("checked", "skipped"):
            yield file.path, f"{file.status}: {file.reason}"
    for each in report.caveats:
        others = f" (and {counted(each.count - 1, 'other file')})" if each.count > 1 else ""
        yield each.paths[0], each.reason + others
