"""Which of a file's errors are new, and how to find out. It does no I/O.

An exact answer for an earlier state settles all of them. A server can also be shown a state that is only
close to it, such as the old text under the new config. What is missing there is surely new. What is there
may be new as well, and is then in doubt.
"""

from collections.abc import Mapping, Set
from enum import Enum, auto
from typing import NamedTuple

from lspfleet.base.positions import Lines
from lspfleet.findings import matching
from lspfleet.findings.answer import Answer
from lspfleet.findings.fingerprints import not_among
from lspfleet.protocol.results import Diagnostic
from lspfleet.workers.check.diagnostics import is_unresolved_import, marked_text
from lspfleet.workers.check.sweep_order import WORD

# A server takes ever longer for each further text that it is shown. A copy has no such cost.
MOST_SHOWN = 200


class BaselineSource(Enum):
    """A way to get a file's findings in an earlier state."""

    STORED = auto()
    SHOW_OLD_TEXT = auto()
    ASK_A_COPY = auto()
    NONE = auto()


class BaselineSituation(NamedTuple):
    """All that decides the way, for one file and one earlier state."""

    has_stored_answer: bool
    # The number of sources whose text differs, and whether the server's answer would follow other text.
    differing_sources: int
    sees_shown_text: bool
    # Something differs that no text can stand for: a config, a link, or a module that came or went.
    differs_beyond_text: bool
    may_copy: bool


def way_to_ask(situation: BaselineSituation) -> BaselineSource:
    if situation.has_stored_answer:
        return BaselineSource.STORED
    if situation.may_copy and (situation.differs_beyond_text or situation.differing_sources > MOST_SHOWN):
        return BaselineSource.ASK_A_COPY
    return (
        BaselineSource.SHOW_OLD_TEXT
        if situation.sees_shown_text or not situation.differing_sources
        else BaselineSource.NONE
    )


class EarlierAnswer(NamedTuple):
    """What is known of one file in an earlier state."""

    answer: Answer
    # What that answer could not take into account, if it is not exact. It follows "since" in a sentence.
    gap: str | None = None
    # The modules and packages that were there then, and are gone. The answer may lack them too.
    gone: Set[str] = frozenset()
    # Those of a sweep from that time, for a file that has not changed since.
    fingerprints: list[str] | None = None


class NewDiagnostics(NamedTuple):
    """Which of a file's diagnostics are new."""

    new: list[Diagnostic]
    # Why some of the others may be new too.
    doubt: str | None = None


def judge(now: Answer, earlier: EarlierAnswer, renamed: Mapping[str, str]) -> NewDiagnostics:
    """What it returns are the very objects in `now`, in their order."""
    old = _without_imports_of(earlier.gone, earlier.answer)
    new = matching.introduced(old, now)
    if new and old.diagnostics and renamed:
        new = matching.introduced(old, now, renamed)
    if earlier.gap and earlier.fingerprints is not None:
        return NewDiagnostics(among(now.diagnostics, [*new, *_not_found_then(now, earlier.fingerprints)]))
    has_others = sum(map(matching.matters, now.diagnostics)) > sum(map(matching.matters, new))
    return NewDiagnostics(new, earlier.gap if has_others else None)


def against_both(first: NewDiagnostics, second: NewDiagnostics, *, is_real: bool = True) -> NewDiagnostics:
    """An error that was only hidden in the first state is not new. A doubt of the second clears none.

    Unless the second state `is_real`, it has lines that others wrote later, whose errors were never there.
    """
    if second.doubt:
        return first
    new = among(first.new, second.new)
    has_cleared = sum(map(matching.matters, first.new)) > sum(map(matching.matters, new))
    doubt = "somebody else wrote it after your earlier change" if has_cleared and not is_real else None
    return NewDiagnostics(new, first.doubt or doubt)


def among(diagnostics: list[Diagnostic], others: list[Diagnostic]) -> list[Diagnostic]:
    wanted = set(map(id, others))
    return [each for each in diagnostics if id(each) in wanted]


def _not_found_then(now: Answer, fingerprints: list[str]) -> list[Diagnostic]:
    marked = matching.fingerprinted(now)
    unknown = set(map(id, not_among(marked, {each["path"]: fingerprints for each in marked[:1]})))
    return [each for each, twin in zip(now.diagnostics, marked, strict=True) if id(twin) in unknown]


def _without_imports_of(gone: Set[str], answer: Answer) -> Answer:
    lines = Lines(answer.text if gone else "")

    def is_one(each: Diagnostic) -> bool:
        marked = each.get("failed_name") or marked_text(each, lines) or lines.line(each["line"])
        return is_unresolved_import(each) and not gone.isdisjoint(WORD.findall(marked))

    return answer._replace(diagnostics=[e for e in answer.diagnostics if not is_one(e)]) if gone else answer
