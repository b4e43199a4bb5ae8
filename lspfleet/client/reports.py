"""Diagnostics as a caller gets them, and as a model reads them."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from lspfleet import wire
from lspfleet.printable import counted, fit, one_line, shown_path, untagged

Severity = Literal["error", "warning", "info", "hint"]
Status = Literal["checked", "unconfirmed", "pending", "unavailable", "skipped"]

TEXT_LIMIT = 4000
_LONGEST_MESSAGE = 500
_RANKS = {"error": 0, "warning": 1, "info": 2}
_VERDICTS = {
    "unconfirmed": "not confirmed, so the result may be stale",
    "pending": "not checked yet",
    "unavailable": "not checked",
}


@dataclass(frozen=True)
class Diagnostic:
    """Lines and columns are 1-based, and columns count characters."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    severity: Severity
    message: str
    code: str | None
    source: str | None


@dataclass(frozen=True)
class FileReport:
    path: str
    status: Status
    reason: str | None
    server: str | None
    diagnostics: list[Diagnostic]
    # True if the diagnostics are only those that an edit introduced.
    new_only: bool
    root: str | None
    # No server for its language is installed.
    server_missing: bool


@dataclass(frozen=True)
class Report:
    files: list[FileReport]
    # What an edit introduced in other files.
    elsewhere: list[Diagnostic]
    # Whether every file that the edit can have broken was checked. None if that was not asked for.
    elsewhere_complete: bool | None
    # What is wrong with the config.
    warnings: list[str]
    is_edit: bool

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [each for file in self.files for each in file.diagnostics]

    @property
    def clean(self) -> bool:
        """Proved free of errors. Silence from a server is never clean."""
        return (
            {file.status for file in self.files} - {"skipped"} == {"checked"}
            and self.elsewhere_complete is not False
            and all(each.severity != "error" for each in self.diagnostics + self.elsewhere)
        )

    def text(
        self, limit: int | None = TEXT_LIMIT, *, relative_to: str | os.PathLike[str] | None = None
    ) -> str:
        """For a model: errors first, at most `limit` characters, and empty if there is nothing to say.

        Paths are relative to the current folder if it holds the files, and else to their project.
        """
        base = self._base() if relative_to is None else os.fspath(relative_to)
        new = [each for file in self.files if file.new_only for each in file.diagnostics] + self.elsewhere
        others = [each for file in self.files if not file.new_only for each in file.diagnostics]
        # Hints are for an editor's margin.
        listed = sorted(
            (each for each in new + others if each.severity in _RANKS), key=lambda d: _RANKS[d.severity]
        )
        heading = self._heading([each for each in new if each.severity in _RANKS])
        notes = list(self._caveats(base))
        share = limit and (limit // 3 if listed else limit)
        caveats = fit(
            notes, share, lambda count: f"... and {counted(count, 'caveat')} omitted", total=len(notes)
        )
        room = limit and max(limit - sum(len(line) + 1 for line in heading + caveats), 0)
        lines = (_describe(each, base) for each in listed)
        body = fit(
            lines, room, lambda count: f"... and {count} more: {_tally(listed[-count:])}", total=len(listed)
        )
        return "\n".join(heading + body + caveats)[:limit]

    def _base(self) -> str:
        inside = all(not os.path.isabs(shown_path(file.path, ".")) for file in self.files)
        roots = [file.root for file in self.files if file.root]
        return "." if not roots or (inside and os.getcwd() != "/") else os.path.commonpath(roots)

    def _heading(self, new: list[Diagnostic]) -> list[str]:
        there = f" ({len(self.elsewhere)} in other files)" if self.elsewhere else ""
        return [f"This edit introduced {_tally(new)}{there}:"] if new else []

    def _caveats(self, base: str) -> Iterator[str]:
        troubled: dict[str, list[str]] = {}
        for file in self.files:
            if file.status in _VERDICTS:
                troubled.setdefault(f"{_VERDICTS[file.status]} ({file.status}): {file.reason}", []).append(
                    file.path
                )
            if (
                self.is_edit
                and not file.new_only
                and any(each.severity in _RANKS for each in file.diagnostics)
            ):
                note = "its state before the edit is unknown, so problems listed for it may be old"
                troubled.setdefault(note, []).append(file.path)
        for note, paths in troubled.items():
            more = f" and {counted(len(paths) - 1, 'other file')}" if len(paths) > 1 else ""
            yield _safe(shown_path(paths[0], base), 200) + f"{more}: {_safe(_flowing(note), 1000)}"
        if self.elsewhere_complete is False and {file.status for file in self.files} <= {
            "checked",
            "skipped",
        }:
            yield "Not every file that depends on this edit was checked, so there may be errors elsewhere."


def _describe(each: Diagnostic, base: str) -> str:
    code = f" [{_safe(each.code, 60)}]" if each.code else ""
    message = _safe(_flowing(each.message[: 4 * _LONGEST_MESSAGE]), _LONGEST_MESSAGE)
    place = f"{_safe(shown_path(each.path, base), 300)}:{each.line}:{each.column}"
    return f"{place}: {each.severity}: {message}{code}"


def _flowing(text: str) -> str:
    return re.sub(r"\r?\n\s*", " ", text.strip())


def _safe(text: str, limit: int) -> str:
    return untagged(one_line(text, limit))


def _tally(diagnostics: list[Diagnostic]) -> str:
    severities = [each.severity for each in diagnostics]
    nouns = {"error": "error", "warning": "warning", "info": "note"}
    return " and ".join(
        counted(severities.count(key), noun) for key, noun in nouns.items() if key in severities
    )


def parse_report(message: wire.Message, *, is_edit: bool = False) -> Report:
    files = [
        FileReport(
            file["path"],
            file["status"],
            file.get("reason"),
            file.get("server"),
            [_diagnostic(each, file["path"]) for each in file.get("diagnostics", ())],
            file.get("new_only", False),
            file.get("root"),
            file.get("server_missing", False),
        )
        for file in message["files"]
    ]
    elsewhere = [_diagnostic(each, each["path"]) for each in message.get("elsewhere", ())]
    return Report(files, elsewhere, message.get("elsewhere_complete"), message.get("warnings", []), is_edit)


def _diagnostic(message: wire.Message, path: str) -> Diagnostic:
    return Diagnostic(path, *(message[name] for name in Diagnostic.__match_args__[1:]))
