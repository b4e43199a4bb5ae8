"""Diagnostics as a caller gets them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import cast

from lspfleet.client import wording
from lspfleet.client.wording import TEXT_LIMIT
from lspfleet.protocol import results
from lspfleet.protocol.results import Severity, Status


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
class Caveat:
    """Files that an edit may have broken, and that were not judged."""

    # The first of `count`.
    paths: list[str]
    count: int
    reason: str
    # The conversation has not had it before. `text` leaves out the others.
    is_news: bool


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
    # Of a change that was cut short, and that this call finished or undid.
    notices: list[str] = field(default_factory=list)
    # Why `elsewhere_complete` is false, unless a file's status says so.
    caveats: list[Caveat] = field(default_factory=list)
    # Earlier edits may be the cause of some of its errors.
    includes_earlier: bool = False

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
        files = [vars(file) | {"diagnostics": list(map(vars, file.diagnostics))} for file in self.files]
        plain = vars(self) | {"files": files, "elsewhere": list(map(vars, self.elsewhere))}
        plain["caveats"] = list(map(vars, self.caveats))
        return wording.report(
            cast(results.Report, plain), limit, relative_to, is_edit=self.is_edit, notices=self.notices
        )


def parse_report(message: results.Report, *, is_edit: bool = False, notices: Iterable[str] = ()) -> Report:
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
    warnings = message.get("warnings", [])
    caveats = [Caveat(c["paths"], c["count"], c["reason"], c["is_news"]) for c in message.get("caveats", ())]
    complete, includes_earlier = message.get("elsewhere_complete"), message.get("includes_earlier", False)
    return Report(files, elsewhere, complete, warnings, is_edit, list(notices), caveats, includes_earlier)


def _diagnostic(found: results.Diagnostic, path: str) -> Diagnostic:
    span = found["line"], found["column"], found["end_line"], found["end_column"]
    return Diagnostic(path, *span, found["severity"], found["message"], found["code"], found["source"])
