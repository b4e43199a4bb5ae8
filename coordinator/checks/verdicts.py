"""What a check says of some work: which of its findings are new. It reads files, so it runs off the loop."""

import collections
import os
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from lspfleet.checks.arguments import options_of
from lspfleet.checks.output import Finding
from lspfleet.checks.tools import Check
from lspfleet.coordinator.checks.checkout import CheckoutSnapshot, Overlay, text_of
from lspfleet.coordinator.checks.results import CheckRun
from lspfleet.findings import matching
from lspfleet.findings.answer import Answer
from lspfleet.findings.moved_files import MovedFiles
from lspfleet.protocol.results import Diagnostic, Note

# The code of the error for a failure that names no file.
UNREADABLE = "failed"


class CheckVerdict(NamedTuple):
    """One check's word on some work."""

    check: Check
    # It is the same for the same check at another time.
    identity: str
    # All that makes it fail now, and those among them that no earlier state had.
    found: Sequence[Diagnostic] = ()
    new: Sequence[Diagnostic] = ()
    # It has looked at everything, so it accepts whatever it has not found.
    is_whole: bool = False
    # Why it cannot run, or else why the work may fail it all the same. Each ends in a remedy.
    obstacle: str = ""
    doubt: str = ""
    # Why its findings do not count, if they do not.
    advisory: str = ""
    # It has not ended yet.
    is_late: bool = False

    @property
    def has_gap(self) -> bool:
        return bool(self.obstacle or self.doubt)


def gaps(verdicts: list[CheckVerdict]) -> list[tuple[str, str]]:
    """Each as a folder and a reason. Checks that cannot run for the same reason are named together."""
    commands = collections.defaultdict(list)
    for each in (each for each in verdicts if each.obstacle):
        commands[each.check.folder, each.obstacle].append(f"`{each.check.command}`")
    return [
        *(
            (folder, f"its {'checks' if named[1:] else 'check'} {', '.join(named)} cannot run: {obstacle}")
            for (folder, obstacle), named in commands.items()
        ),
        *((each.check.folder, each.doubt) for each in verdicts if each.doubt),
    ]


def failing(check: Check, result: CheckRun) -> list[Finding]:
    """A warning counts where it fails the command."""
    if not result.status:
        return result.findings if check.tool.kind == "format" else []
    errors = [each for each in result.findings if not each.is_warning]
    is_strict = check.tool.strict_with and re.search(check.tool.strict_with, check.arguments)
    return result.findings if is_strict or not errors else errors


class CheckComparison:
    """Holds what a check finds now against its results for earlier states."""

    def __init__(self, checkout: CheckoutSnapshot, check: Check, result: CheckRun) -> None:
        self._checkout = checkout
        self._check = check
        self._result = result
        self._present = {**checkout.as_held(checkout.look()), **checkout.present}
        self._now = {
            path: answer._replace(diagnostics=matching.fingerprinted(answer))
            for path, answer in self._answers(failing(check, result), self._present).items()
        }
        self.found = [each for answer in self._now.values() for each in answer.diagnostics]
        self.new = self.found
        # Whether each earlier state got further than the present does.
        self.has_got_worse = not result.is_whole(check.tool)

    def subtract(self, result: CheckRun, overlay: Overlay) -> None:
        """Take out what it had in that earlier state."""
        self.has_got_worse &= self._result.is_unreadable or result.is_whole(self._check.tool)
        overlay = {**self._present, **overlay}
        then = self._answers(result.findings, overlay)
        gone = {path: each for path, each in then.items() if not os.path.lexists(path)}
        moved = MovedFiles({path: each.text for path, each in gone.items()})
        # A file may be both moved and much changed, and still have a faulty line of its old self.
        by_finding = {
            finding["fingerprint"]: path
            for path, each in gone.items()
            for finding in matching.fingerprinted(each)
        }
        new = set[int]()
        for path, now in self._now.items():
            former: str | None = path
            if overlay.get(path, b"") is None:
                sharing = (by_finding.get(each["fingerprint"]) for each in now.diagnostics)
                former = moved.most_like(path, now.text) or next(filter(None, sharing), None)
            old = then.get(former or path, Answer([], ""))
            is_formatting = self._check.tool.kind == "format" and old.diagnostics
            new.update(map(id, [] if is_formatting else matching.introduced(old, now)))
        self.new = [each for each in self.new if id(each) in new]

    def as_one_failure(self) -> Diagnostic:
        """For a failure that its findings do not explain."""
        message = f"`{self._check.command}` fails now. It ends with: {self._result.last_lines}"
        finding = Finding("", 1, 1, False, message, UNREADABLE)
        return {**self._diagnostic(self._check.source, finding), "fingerprint": f"{UNREADABLE} {UNREADABLE}"}

    def _answers(self, findings: list[Finding], overlay: Overlay) -> dict[str, Answer]:
        by_path = collections.defaultdict(list)
        for each in findings:
            path = f"{self._checkout.top}/{each.name}"
            by_path[path].append(self._diagnostic(path, each))
        return {path: Answer(found, text_of(path, overlay)) for path, found in by_path.items()}

    def _diagnostic(self, path: str, finding: Finding) -> Diagnostic:
        return as_diagnostic(path, finding, self._check, finding.message or self._how_to_format(path))

    def _how_to_format(self, path: str) -> str:
        check = self._check
        folder = self._checkout.name_of(check.folder)
        place = "" if check.folder == self._checkout.top else f" in {folder}"
        name = shlex.quote(os.path.relpath(path, check.folder))
        command = shlex.join(fixing_words(check))
        return f"the file is not formatted. Fix it with `{command} {name}`{place}"


def fixing_words(check: Check) -> list[str]:
    """With the options that decide the style."""
    words = check.tool.fix.split()
    if words[:1] != check.words[:1] or "--" in words:
        return words or check.words
    return words + [each for each in options_of(check) if each not in words and each != "--force-exclude"]


def as_diagnostic(path: str, finding: Finding, check: Check, message: str) -> Diagnostic:
    note: Note = {"message": finding.note, "path": path, "line": finding.line}
    return {
        "path": path,
        "line": finding.line,
        "column": finding.column,
        "end_line": finding.line,
        "end_column": finding.column,
        "severity": "error",
        "message": message,
        "code": finding.code,
        "source": check.name,
        "check": check.name,
        "kind": "other",
        "notes": [note] if finding.note else [],
    }
