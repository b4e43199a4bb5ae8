"""A report as a model reads it. It works on the socket's plain form, which is all that a hook has."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from lspfleet.printable import counted, fit, one_line, shown_path, untagged

if TYPE_CHECKING:
    from lspfleet.protocol import results

TEXT_LIMIT = 4000
_LONGEST_MESSAGE = 500
# Hints are left out: they are for an editor's margin.
_NOUNS = {"error": "error", "warning": "warning", "info": "note"}
_VERDICTS = {
    "unconfirmed": "not confirmed, so the result may be stale",
    "pending": "not checked yet",
    "unavailable": "not checked",
}


def report(
    plain: results.Report,
    limit: int | None,
    relative_to: str | os.PathLike[str] | None,
    *,
    is_edit: bool,
    notices: Iterable[str] = (),
) -> str:
    files, elsewhere = plain["files"], plain.get("elsewhere", [])
    base = _base(files) if relative_to is None else os.fspath(relative_to)
    new = [each for file in files if file.get("new_only") for each in _worth_telling(file)] + elsewhere
    others = [each for file in files if not file.get("new_only") for each in _worth_telling(file)]
    listed = sorted(new + others, key=lambda each: list(_NOUNS).index(each["severity"]))

    there = f" ({len(elsewhere)} in other files)" if elsewhere else ""
    heading = [_safe(each, 1000) for each in notices]
    heading += [f"This edit introduced {_tally(new)}{there}:"] if new else []
    notes = list(_caveats(files, base, is_edit))
    if plain.get("elsewhere_complete") is False and not any(file["status"] in _VERDICTS for file in files):
        notes.append(
            "Not every file that depends on this edit was checked, so there may be errors elsewhere."
        )
    share = limit and (limit // 3 if listed else limit)
    caveats = fit(notes, share, lambda count: f"... and {counted(count, 'caveat')} omitted", total=len(notes))
    room = limit and max(limit - sum(len(line) + 1 for line in heading + caveats), 0)
    lines = (_describe(each, base) for each in listed)
    body = fit(
        lines, room, lambda count: f"... and {count} more: {_tally(listed[-count:])}", total=len(listed)
    )
    return "\n".join(heading + body + caveats)[:limit]


def _base(files: list[results.FileReport]) -> str:
    inside = all(not os.path.isabs(shown_path(file["path"], ".")) for file in files)
    roots = [root for file in files if (root := file.get("root"))]
    return "." if not roots or (inside and os.getcwd() != "/") else os.path.commonpath(roots)


def _worth_telling(file: results.FileReport) -> list[results.Diagnostic]:
    found = file.get("diagnostics", ())
    return [each | {"path": file["path"]} for each in found if each["severity"] in _NOUNS]


def _caveats(files: list[results.FileReport], base: str, is_edit: bool) -> Iterator[str]:
    troubled: dict[str, list[str]] = {}
    for file in files:
        if (status := file["status"]) in _VERDICTS:
            troubled.setdefault(f"{_VERDICTS[status]} ({status}): {file['reason']}", []).append(file["path"])
        if is_edit and not file.get("new_only") and _worth_telling(file):
            note = "its state before the edit is unknown, so problems listed for it may be old"
            troubled.setdefault(note, []).append(file["path"])
    for note, paths in troubled.items():
        more = f" and {counted(len(paths) - 1, 'other file')}" if len(paths) > 1 else ""
        yield _safe(shown_path(paths[0], base), 200) + f"{more}: {_safe(_flowing(note), 1000)}"


def _describe(each: results.Diagnostic, base: str) -> str:
    code = f" [{_safe(each['code'], 60)}]" if each["code"] else ""
    message = _safe(_flowing(each["message"][: 4 * _LONGEST_MESSAGE]), _LONGEST_MESSAGE)
    place = f"{_safe(shown_path(each['path'], base), 300)}:{each['line']}:{each['column']}"
    return f"{place}: {each['severity']}: {message}{code}"


def _flowing(text: str) -> str:
    return re.sub(r"\r?\n\s*", " ", text.strip())


def _safe(text: str, limit: int) -> str:
    return untagged(one_line(text, limit))


def _tally(diagnostics: list[results.Diagnostic]) -> str:
    severities = [each["severity"] for each in diagnostics]
    return " and ".join(
        counted(severities.count(key), noun) for key, noun in _NOUNS.items() if key in severities
    )
