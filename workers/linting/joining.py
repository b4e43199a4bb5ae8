"""Making one report of the checker's findings and the linters'."""

from collections.abc import Mapping

from lspfleet.findings import matching
from lspfleet.findings.answer import Answer
from lspfleet.findings.saved_answers import save_answer
from lspfleet.protocol.results import Diagnostic, FileOutcome
from lspfleet.protocol.worker_messages import BLIND, CheckedEdit
from lspfleet.workers.linting.linters import Linters, LintResult


def join_check(linters: Linters, files: dict[str, FileOutcome], verdicts: Mapping[str, LintResult]) -> None:
    for path, verdict in verdicts.items():
        if "diagnostics" in (outcome := files[path]):
            _add(outcome, linters.beyond(verdict.new, outcome["diagnostics"]))
            _admit(outcome, verdict, linters)


def join_edit(
    linters: Linters,
    compared: CheckedEdit,
    verdicts: Mapping[str, LintResult],
    checked: Mapping[str, Answer],
    folder: str,
) -> None:
    """`checked` has the checker's whole answers. A linter that is late keeps the job from being done."""
    progress = compared.get("progress")
    for path, verdict in verdicts.items():
        outcome = compared["files"].get(path)
        known = checked[path].diagnostics if path in checked else []
        if outcome and "diagnostics" not in outcome:
            continue
        new = linters.beyond(verdict.new, known)
        new = matching.fingerprinted(verdict.whole._replace(diagnostics=new))
        if new:
            whole = verdict.whole._replace(diagnostics=known + verdict.whole.diagnostics)
            compared["saved_answers"][path] = save_answer(folder, whole)
        if outcome:
            _add(outcome, new)
        if not progress:
            _admit(outcome, verdict, linters)
            continue
        progress["found"] += [] if outcome else new
        if verdict.trouble:
            progress["gaps"].setdefault(verdict.trouble, {})[path] = BLIND
        if verdict.is_late:
            progress["is_done"], progress["next"] = False, progress["next"] or [path]


def _add(outcome: FileOutcome, findings: list[Diagnostic]) -> None:
    if findings:
        joined = outcome["diagnostics"] + findings
        outcome["diagnostics"] = sorted(joined, key=lambda each: (each["line"], each["column"]))


def _admit(outcome: FileOutcome | None, verdict: LintResult, linters: Linters) -> None:
    if outcome and outcome["status"] == "checked" and (verdict.trouble or verdict.is_late):
        late = f"{' or '.join(linters.names)} has not answered yet. Ask again"
        outcome |= {"status": "unconfirmed", "blind": "linter", "reason": verdict.trouble or late}
