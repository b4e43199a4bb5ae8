"""Judging reports by the checker's verdicts before and after each edit."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import lspfleet
from measure.accuracy.mutations import Tree
from measure.accuracy.verdicts import Error

# A relative path, a line and an error's code. A server and its command line word messages differently.
Place = tuple[str, int, str]

FALSE_CLEAN = "false clean"
STALE = "stale"
OLD_CALLED_NEW = "old called new"
MISSED_IN_EDITED = "missed in an edited file"
MISSED_WHILE_COMPLETE = "missed while complete"
UNCHECKED = "not checked"
FAULTS = (FALSE_CLEAN, STALE, OLD_CALLED_NEW, MISSED_IN_EDITED, MISSED_WHILE_COMPLETE, UNCHECKED)


class State(NamedTuple):
    tree: Tree
    errors: list[Error]

    def identity(self, error: Error) -> object:
        """The same for one error in two states: its line wherever that went, its code and its words."""
        lines = self.tree[error.path]
        # TypeScript orders a union's members by chance.
        words = tuple(sorted(re.findall(r"\w+", error.message)))
        return lines[min(error.line, len(lines)) - 1].identity, error.code, words


def introduced(before: State, after: State) -> list[Error]:
    spare, new = Counter(map(before.identity, before.errors)), []
    for error in after.errors:
        spare[identity := after.identity(error)] -= 1
        if spare[identity] < 0:
            new.append(error)
    return new


def _places(errors: Iterable[Error]) -> Counter[Place]:
    return Counter((each.path, each.line, each.code) for each in errors)


@dataclass
class Score:
    root: Path
    edits: int = 0
    complete: int = 0
    behind_our_back: int = 0
    broken_files: int = 0
    reported_files: int = 0
    seconds: list[float] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)

    def judge_edit(self, report: lspfleet.Report, before: State, after: State) -> dict[str, object]:
        """Returns the evidence for each fault."""
        edited = {os.path.relpath(file.path, self.root) for file in report.files}
        said, present = self._said(report), _places(after.errors)
        new = _places(introduced(before, after))
        missed = new - said
        broken = {path for path, _, _ in new} - edited
        self.edits += 1
        self.complete += bool(report.elsewhere_complete)
        self.broken_files += len(broken)
        self.reported_files += len(broken & {path for path, _, _ in said})
        return self._count(
            report,
            {
                FALSE_CLEAN: report.clean and new,
                STALE: said - present,
                OLD_CALLED_NEW: (said & present) - new,
                MISSED_IN_EDITED: [place for place in missed if place[0] in edited],
                MISSED_WHILE_COMPLETE: report.elsewhere_complete and [p for p in missed if p[0] in broken],
            },
        )

    def judge_check(self, report: lspfleet.Report, state: State) -> dict[str, object]:
        checked = {os.path.relpath(file.path, self.root) for file in report.files}
        said, present = self._said(report), _places(each for each in state.errors if each.path in checked)
        self.behind_our_back += 1
        return self._count(
            report, {FALSE_CLEAN: report.clean and present, STALE: (said - present) + (present - said)}
        )

    def _said(self, report: lspfleet.Report) -> Counter[Place]:
        return Counter(
            (os.path.relpath(each.path, self.root), each.line, each.code or "")
            for each in report.diagnostics + report.elsewhere
            if each.severity == "error"
        )

    def _count(self, report: lspfleet.Report, evidence: dict[str, object]) -> dict[str, object]:
        evidence[UNCHECKED] = [f.reason for f in report.files if f.status not in ("checked", "skipped")]
        found = {fault: each for fault, each in evidence.items() if each}
        self.faults.update(found.keys())
        return found

    @property
    def meets_targets(self) -> bool:
        return (
            not self.faults
            and self.reported_files >= 0.95 * self.broken_files
            and self.complete >= 0.9 * self.edits
        )
