"""Whose word counts where a server and a check have both looked. It does no I/O."""

import os
import re
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from lspfleet.coordinator.checks.own_checks import CONFLICTS
from lspfleet.coordinator.checks.verdicts import UNREADABLE, CheckVerdict
from lspfleet.files.checkouts import is_within
from lspfleet.findings.repeats import RepeatDetector
from lspfleet.printable import counted
from lspfleet.protocol.results import Diagnostic

_QUOTED = re.compile(r"""[`'"](\w+)[`'"]""")
_ABOUT_A_LACK = re.compile(r"\bno\b|\bnot\b|cannot|unknown", re.IGNORECASE)


class ServerError(NamedTuple):
    """An error that a server has found, with what is known of that server."""

    error: Diagnostic
    language: str
    server: str
    is_linter: bool
    # The project or the user has chosen it. Otherwise only the errors that match `certain` count.
    is_chosen: bool
    certain: str


class _VerdictLines(NamedTuple):
    """The lines of a verdict's findings."""

    verdict: CheckVerdict
    found: set[tuple[str, int]]
    new: set[tuple[str, int]]


def holding(
    complaints: list[ServerError], verdicts: list[CheckVerdict], removed_names: Set[str]
) -> list[bool]:
    """Whether each stays on the account. The work has taken the `removed_names` out of its files."""
    places = [_VerdictLines(each, _lines(each.found), _lines(each.new)) for each in verdicts]
    conflicted = _conflicted(verdicts)
    return [e.error["path"] not in conflicted and _holds(e, places, removed_names) for e in complaints]


def _holds(complaint: ServerError, places: list[_VerdictLines], removed_names: Set[str]) -> bool:
    lines = _lines([complaint.error])
    deciding = [each for each in places if _decides(each.verdict, complaint)]
    binding = [each for each in deciding if not each.verdict.advisory]
    own = [each for each in binding if complaint.server in each.verdict.check.tool.servers]
    if any(lines & each.found for each in own):
        return True
    if any(lines & each.new for each in binding):
        return False  # it is told under the check's name
    if not all(each.verdict.is_whole for each in own):
        return True
    if any(each.verdict.is_whole for each in binding):
        return False
    is_other_version = not own and any(complaint.server in e.verdict.check.tool.servers for e in deciding)
    return (complaint.is_chosen and not is_other_version) or _is_certain(complaint, removed_names)


def _decides(verdict: CheckVerdict, complaint: ServerError) -> bool:
    tool = verdict.check.tool
    is_checker = tool.kind == "types" and tool.language == complaint.language and not complaint.is_linter
    is_about_it = is_checker or complaint.server in tool.servers
    return is_about_it and is_within(complaint.error["path"], verdict.check.folder)


def _lines(errors: Iterable[Diagnostic]) -> set[tuple[str, int]]:
    return {(each["path"], line) for each in errors for line in range(each["line"], each["end_line"] + 1)}


def _conflicted(verdicts: list[CheckVerdict]) -> set[str]:
    """Nothing else is worth saying of these files."""
    return {error["path"] for each in verdicts if each.check is CONFLICTS for error in each.new}


def _is_certain(complaint: ServerError, removed_names: Set[str]) -> bool:
    error = complaint.error
    message = error["message"]
    if error.get("kind") in ("syntax", "phase") or re.search(complaint.certain, f"{error['code']} {message}"):
        return True
    return bool(_ABOUT_A_LACK.search(message)) and not removed_names.isdisjoint(_QUOTED.findall(message))


def additions(verdicts: list[CheckVerdict], held: list[ServerError]) -> list[list[Diagnostic]]:
    """For each verdict, its new findings that nothing else tells already."""
    told = {(each.server, *line) for each in held for line in _lines([each.error])}
    conflicted = _conflicted(verdicts)
    seen = set[tuple[str, int, str]]()
    found = []
    for verdict in verdicts:
        news = [
            error
            for error in ([] if verdict.advisory else verdict.new)
            if not any(
                (server, error["path"], error["line"]) in told for server in verdict.check.tool.servers
            )
            and (error["path"], error["line"], error["message"]) not in seen
            and (verdict.check is CONFLICTS or error["path"] not in conflicted)
        ]
        seen.update((error["path"], error["line"], error["message"]) for error in news)
        found.append(news)
    # Code that does not parse makes other checks fail too, in words that say less.
    has_cause = held or any(error["code"] != UNREADABLE for each in found for error in each)
    return [[error for error in each if error["code"] != UNREADABLE or not has_cause] for each in found]


def without_repeats(
    held: list[ServerError], verdicts: list[CheckVerdict], patterns: Mapping[str, str]
) -> tuple[list[bool], list[list[Diagnostic]]]:
    """Whether each error is more than a linter's repeat of a checker, and such `additions` of each verdict.

    The `patterns` are the catalog's `repeats_checker`.
    """
    pairs = list(zip(verdicts, additions(verdicts, held), strict=True))
    of_checks = (error for verdict, news in pairs if verdict.check.tool.kind == "types" for error in news)
    detector = RepeatDetector([*(each.error for each in held if not each.is_linter), *of_checks], patterns)

    def distinct(verdict: CheckVerdict, news: list[Diagnostic]) -> list[Diagnostic]:
        is_linter = verdict.check.tool.kind == "lint" and verdict.check.tool.servers
        return [each for each in news if not (is_linter and detector.is_repeat(each))]

    stays = [not (each.is_linter and detector.is_repeat(each.error)) for each in held]
    return stays, [distinct(*each) for each in pairs]


def advice(verdict: CheckVerdict) -> str:
    """For a verdict that does not count."""
    if not verdict.new:
        return verdict.advisory
    first = verdict.new[0]
    example = f"{os.path.basename(first['path'])}, line {first['line']}: {first['message']}"
    return f"{verdict.advisory} It has {counted(len(verdict.new), 'new finding')}, such as {example}"


def has_judged(
    verdicts: list[CheckVerdict], path: str, language: str | None, *, or_will: bool = False
) -> bool:
    """Whether a check has seen all that a server of that language could find there."""
    return any(
        (each.is_whole or (or_will and each.is_late))
        and not each.advisory
        and each.check.tool.kind == "types"
        and language in (None, each.check.tool.language)
        and is_within(path, each.check.folder)
        for each in verdicts
    )
