"""Small questions about diagnostics."""

from lspfleet.base.positions import Lines
from lspfleet.findings.answer import Answer
from lspfleet.protocol.results import Diagnostic


def is_unresolved_import(diagnostic: Diagnostic) -> bool:
    return diagnostic.get("kind") == "import"


def marked_text(diagnostic: Diagnostic, lines: Lines) -> str:
    """Only what is on its first line."""
    end = diagnostic["end_column"] - 1 if diagnostic["end_line"] == diagnostic["line"] else None
    return lines.line(diagnostic["line"])[diagnostic["column"] - 1 : end]


def without(excused: list[Diagnostic], answer: Answer) -> Answer:
    places = {(each["line"], each["column"], each["message"]) for each in excused}
    kept = [e for e in answer.diagnostics if (e["line"], e["column"], e["message"]) not in places]
    return answer._replace(diagnostics=kept)
