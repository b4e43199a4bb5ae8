"""Diagnostics as a caller gets them."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import ClassVar, cast

from lspfleet.client import wording
from lspfleet.client.wording import TEXT_LIMIT
from lspfleet.protocol import results
from lspfleet.protocol.results import Blindness, Severity, Status


@dataclass(frozen=True)
class Note:
    """What a checker adds to a diagnostic, and the place that this is about."""

    message: str
    path: str
    line: int


@dataclass(frozen=True)
class Diagnostic:
    """One error or warning of a checker.

    Lines and columns are 1-based, and columns count characters.
    """

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    severity: Severity
    message: str
    code: str | None
    source: str | None
    # The name of the project's check that has found it, if no server has.
    check: str | None = field(default=None, kw_only=True)
    notes: tuple[Note, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class FileReport:
    """Whether one file was checked, and what was found."""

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
    # What the checker could not see, if that is why the file is unconfirmed.
    blind: Blindness | None = None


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
class Cause:
    """A step that wrote files."""

    # edit, command, unsure or joint.
    kind: str
    # The first of `count`.
    paths: list[str]
    count: int


@dataclass(frozen=True)
class Report:
    """The result of a check, or what an edit has broken."""

    files: list[FileReport]
    # What an edit introduced in other files.
    elsewhere: list[Diagnostic]
    # Whether every file that the edit can have broken was checked. None if that was not asked for.
    elsewhere_complete: bool | None
    # What is wrong with the config.
    warnings: list[str]
    is_edit: bool
    # Said once: of a checker that stands in, or of a change that was cut short and is now finished or undone.
    notices: list[str] = field(default_factory=list)
    # Why `elsewhere_complete` is false, unless a file's status says so.
    caveats: list[Caveat] = field(default_factory=list)
    # Earlier edits may be the cause of some of its errors.
    includes_earlier: bool = False
    # The steps that its errors come from, unless that is just the edit at hand.
    causes: list[Cause] = field(default_factory=list)
    # The commands of the project's checks that it does not include. They run at the end of the run.
    remaining_checks: list[str] = field(default_factory=list)

    # It is about a whole project, and names a file only for its trouble.
    _needs_no_file: ClassVar[bool] = False

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [each for file in self.files for each in file.diagnostics]

    @property
    def clean(self) -> bool:
        """Proved free of errors. Silence from a server is never clean."""
        statuses = {file.status for file in self.files} - {"skipped"}
        return (
            (statuses == {"checked"} or (self._needs_no_file and not statuses))
            and self.elsewhere_complete is not False
            and all(each.severity != "error" for each in self.diagnostics + self.elsewhere)
        )

    def text(
        self, limit: int | None = TEXT_LIMIT, *, relative_to: str | os.PathLike[str] | None = None
    ) -> str:
        """For a model: errors first, at most `limit` characters, and empty if there is nothing to say.

        Paths are relative to the current folder if it holds the files, and else to their project.
        """
        files = [vars(file) | {"diagnostics": list(map(_plain, file.diagnostics))} for file in self.files]
        plain = vars(self) | {"files": files, "elsewhere": list(map(_plain, self.elsewhere))}
        plain |= {"caveats": list(map(vars, self.caveats)), "causes": list(map(vars, self.causes))}
        return wording.report(
            cast(results.Report, plain), limit, relative_to, is_edit=self.is_edit, notices=self.notices
        )


def _plain(diagnostic: Diagnostic) -> dict[str, object]:
    return vars(diagnostic) | {"notes": list(map(vars, diagnostic.notes))}


class ProjectReport(Report):
    """The report on a step, or on the work since a commit. If that changed nothing, it is clean."""

    _needs_no_file = True


@dataclass(frozen=True)
class Debt(Diagnostic):
    """An error on an account."""

    causes: list[Cause]
    # False if somebody else may have caused it, or had a part in it.
    is_certain: bool


@dataclass(frozen=True)
class Account:
    """The errors that a conversation introduced, and that are still there."""

    errors: list[Debt]
    # What could not be checked.
    files: list[FileReport]
    caveats: list[Caveat]
    # What a person should know, such as that a check's program is not the pinned one.
    notes: list[str] = field(default_factory=list)

    @property
    def clean(self) -> bool:
        return not (self.errors or self.files or self.caveats)

    def text(self, limit: int | None = TEXT_LIMIT, *, relative_to: str | os.PathLike[str] = ".") -> str:
        """As `Report.text`."""
        return wording.account(cast(results.Account, asdict(self)), limit and limit // 2, relative_to)[:limit]


def parse_account(message: results.Account) -> Account:
    errors = [
        Debt(
            **vars(_diagnostic(each, each["path"])),
            causes=_causes(each["causes"]),
            is_certain=each["is_certain"],
        )
        for each in message["errors"]
    ]
    gaps = parse_report({"files": message["files"], "warnings": [], "caveats": message["caveats"]})
    return Account(errors, gaps.files, gaps.caveats, message["notes"])


def parse_report(
    message: results.Report,
    *,
    is_edit: bool = False,
    notices: Iterable[str] = (),
    form: type[Report] = Report,
) -> Report:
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
            file.get("blind"),
        )
        for file in message["files"]
    ]
    elsewhere = [_diagnostic(each, each["path"]) for each in message.get("elsewhere", ())]
    warnings = message.get("warnings", [])
    caveats = [Caveat(c["paths"], c["count"], c["reason"], c["is_news"]) for c in message.get("caveats", ())]
    complete = message.get("elsewhere_complete")
    includes_earlier = message.get("includes_earlier", False)
    causes = _causes(message.get("causes", []))
    notices = [*notices, *message.get("notices", ())]
    remaining = message.get("remaining_checks", [])
    return form(
        files, elsewhere, complete, warnings, is_edit, notices, caveats, includes_earlier, causes, remaining
    )


def _causes(causes: list[results.Cause]) -> list[Cause]:
    return [Cause(each["kind"], each["paths"], each["count"]) for each in causes]


def _diagnostic(found: results.Diagnostic, path: str) -> Diagnostic:
    span = found["line"], found["column"], found["end_line"], found["end_column"]
    return Diagnostic(
        path,
        *span,
        found["severity"],
        found["message"],
        found["code"],
        found["source"],
        check=found.get("check"),
        notes=tuple(Note(**each) for each in found.get("notes", ())),
    )
