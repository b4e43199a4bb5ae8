"""A report as a model reads it. It works on the socket's plain form, which is all that a hook has."""

from __future__ import annotations

import collections
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from lspfleet.client.causes import by_cause
from lspfleet.printable import counted, fit, one_line, shown_path, untagged

if TYPE_CHECKING:
    from lspfleet.protocol import results

TEXT_LIMIT = 4000
_LONGEST_MESSAGE = 500
# More are grouped by their cause.
_MANY = 8
_NAMED_FILES = 3
_MOST_NOTES = 3
_LINK = re.compile(r"\s*\bSee https?://\S+( for more info\w*)?")
# Hints are left out: they are for an editor's margin.
_NOUNS = {"error": "error", "warning": "warning", "info": "note"}
_VERDICTS = {
    "unconfirmed": "not confirmed, so the result may be stale",
    "pending": "not checked yet",
    "unavailable": "not checked",
}
# By the kind of step, how one and how several are named.
_STEPS = {
    "edit": ("the edit of {}", "the edits of {}"),
    "command": ("the command that changed {}", "the commands that changed {}"),
    "unsure": ("a change of {}, which may be yours or somebody else's,",) * 2,
    "joint": ("another agent's change of {}, taken together,",) * 2,
}
# By whether the errors are certain to be the conversation's.
_ACCOUNT_VERDICTS = {
    True: "Your changes have left {}:",
    False: "Your changes or somebody else's, or both together, have left {}:",
}
_WHAT_TO_DO = (
    "Fix what is yours. If an error is to stay, as with a test that is meant to fail or while you wait for an"
    " answer, tell the user why. These errors will not stop you again."
)


def report(
    plain: results.Report,
    limit: int | None,
    relative_to: str | os.PathLike[str] | None,
    *,
    is_edit: bool,
    notices: Iterable[str] = (),
    verdict: str = "",
) -> str:
    """A `verdict` stands above the new diagnostics, with their count in place of its braces."""
    files = plain["files"]
    elsewhere = plain.get("elsewhere", [])
    base = _base(files, elsewhere) if relative_to is None else os.fspath(relative_to)
    new = [each for file in files if file.get("new_only") for each in _worth_telling(file)] + elsewhere
    others = [each for file in files if not file.get("new_only") for each in _worth_telling(file)]
    listed = sorted(new + others, key=lambda each: list(_NOUNS).index(each["severity"]))

    heading = [_safe(each, 1000) for each in notices or plain.get("notices", ())]
    heading += [verdict.format(_tally(new)) if verdict else _introduced(plain, new, base)] if new else []
    notes = [*_troubles(files, base, is_edit), *_caveats(plain, base)]
    share = limit and (limit // 3 if listed else limit)
    caveats = fit(notes, share, lambda count: f"... and {counted(count, 'caveat')} omitted", total=len(notes))
    room = limit and max(limit - sum(len(line) + 1 for line in heading + caveats), 0)
    # Without a limit, the reader is a person or a program, who wants a line for each.
    body = (
        _summary(listed, base, room)
        if room and len(listed) > _MANY
        else _list([[e] for e in listed], base, room)
    )
    return "\n".join(heading + body + caveats)[:limit]


def news(plain: results.Report, folder: str, *, is_for_an_edit: bool) -> str:
    """For a hook."""
    causes = plain.get("causes", [])
    text = report(plain, TEXT_LIMIT, folder, is_edit=True)
    if text and not is_for_an_edit and plain.get("is_late", True) and (causes or not plain.get("fresh")):
        step = "step" if causes else "edit"
        if _is_one_edit(causes):
            step = f"edit of {_names(causes[0]['paths'], causes[0]['count'], folder)}"
        text = f"On an earlier {step}, whose result came late:\n{text}"
    # With nothing left, silence says it.
    if (remainder := plain.get("remainder")) and (left := remainder["left"]):
        fixed = remainder["fixed"]
        count = sum(left.values())
        where = _names(list(left), len(left), folder)
        text += f"\n{counted(fixed, 'error')} of yours {'is' if fixed == 1 else 'are'} fixed. "
        text += f"{count} {'remains' if count == 1 else 'remain'}, in {where}."
    return text.lstrip("\n")


def account(plain: results.Account, limit: int | None, relative_to: str | os.PathLike[str]) -> str:
    parts = []
    for is_certain, verdict in _ACCOUNT_VERDICTS.items():
        errors: list[results.Diagnostic] = [e for e in plain["errors"] if e["is_certain"] == is_certain]
        share = limit and limit * len(errors) // max(len(plain["errors"]), 1) + 300
        parts.append(
            report(
                {"files": [], "warnings": [], "elsewhere": errors},
                share,
                relative_to,
                is_edit=True,
                verdict=verdict,
            )
        )
    gaps: results.Report = {"files": plain["files"], "warnings": [], "caveats": plain["caveats"]}
    return "\n".join(filter(None, [*parts, report(gaps, limit and limit // 2, relative_to, is_edit=True)]))


def at_stop(plain: results.Account, folder: str) -> str:
    """Why the run should go on. Empty if it may end."""
    if not (text := account(plain, TEXT_LIMIT, folder)):
        return ""
    if plain["errors"]:
        return f"{text}\n{_WHAT_TO_DO}"
    return without_proof(text)


def for_the_person(plain: results.Account, folder: str) -> str:
    """One line, at a stop."""
    notes = [_safe(each, 600) for each in plain["notes"]]
    if remaining := plain.get("remaining"):
        paths = list(dict.fromkeys(remaining))
        left = (
            f"The agent has left {counted(len(remaining), 'error')}, in {_names(paths, len(paths), folder)}"
        )
        notes.insert(0, f"{left}. See `lspfleet account`.")
    return f"lspfleet: {' '.join(notes)}" if notes else ""


def without_proof(causes: str) -> str:
    advice = "Check that yourself, or tell the user that it is unchecked."
    return f"There is no proof that your changes broke nothing:\n{causes}\n{advice}"


def _introduced(plain: results.Report, new: list[results.Diagnostic], base: str) -> str:
    causes = plain.get("causes", [])
    own = {file["path"] for file in plain["files"]} | {path for each in causes for path in each["paths"]}
    count = sum(each["path"] not in own for each in plain.get("elsewhere", []))
    are_all_named = all(each["count"] == len(each["paths"]) for each in causes)
    there = f" ({count} in other files)" if count and are_all_named else ""
    if not causes or _is_one_edit(causes):
        subject = "This edit and earlier ones" if plain.get("includes_earlier") else "This edit"
        return f"{subject} introduced {_tally(new)}{there}:"
    phrases = []
    for kind, (one, several) in _STEPS.items():
        if steps := [each for each in causes if each["kind"] == kind]:
            paths = list(dict.fromkeys(path for each in steps for path in each["paths"]))
            whole = len(paths) + sum(each["count"] - len(each["paths"]) for each in steps)
            names = _names(paths, whole, base)
            phrases.append((one if len(steps) == 1 else several).format(names))
    subject = " and ".join(phrases)
    return f"{subject[0].upper()}{subject[1:]} introduced {_tally(new)}{there}:"


def _is_one_edit(causes: list[results.Cause]) -> bool:
    return [each["kind"] for each in causes] == ["edit"]


def _summary(listed: list[results.Diagnostic], base: str, room: int) -> list[str]:
    counts = collections.Counter(each["path"] for each in listed)
    names = {_name(path, base): count for path, count in counts.items()}
    overview = [_overview(names, room * 3 // 4)] if len(counts) > 1 else []
    return overview + _list(by_cause(listed), base, room - sum(len(line) + 1 for line in overview))


def _overview(counts: dict[str, int], room: int) -> str:
    """Every file and its count. If that is too long, each folder is named only once."""
    if len(whole := ", ".join(f"{name} ({count})" for name, count in counts.items())) <= room:
        return whole
    entries = []
    last = ""
    for (folder, name), count in sorted((os.path.split(name), count) for name, count in counts.items()):
        entries.append(f"{f'in {folder}/: ' if folder != last else ''}{name} ({count}),")
        last = folder
    kept = fit(entries, room, lambda count: f"and {counted(count, 'more file')}", total=len(entries))
    return " ".join(kept).removesuffix(",")


def _list(groups: list[list[results.Diagnostic]], base: str, room: int | None) -> list[str]:
    def omission(count: int) -> str:
        left_out = [each for group in groups[-count:] for each in group]
        return f"... and {len(left_out)} more: {_tally(left_out)}"

    def describe(group: list[results.Diagnostic]) -> str:
        lines = dict.fromkeys((each["path"], each["line"]) for each in group[1:])
        places = [f"{_name(path, base)}:{line}" for path, line in itertools.islice(lines, most_places)]
        rest = f" and {len(group) - 1 - len(places)} more" if len(group) > 1 + len(places) else ""
        notes = [each for each in _notes(group[0], base) if each not in told_notes]
        told_notes.update(notes)
        others = [f"likewise at {', '.join(places)}{rest}"] if places else []
        return "\n  ".join([_describe(group[0], base), *notes, *others])

    told_notes = set[str]()

    # The causes share the room, so that a common one does not hide the others.
    longest = max(
        (len(_name(path, base)) for path in {each["path"] for g in groups[:_MANY] for each in g}), default=0
    )
    most_places = max(((room or 0) // min(len(groups) or 1, _MANY) - 300) // (longest + 8), 1)
    return fit(map(describe, groups), room, omission, total=len(groups))


def _base(files: list[results.FileReport], elsewhere: list[results.Diagnostic]) -> str:
    inside = all(not os.path.isabs(shown_path(file["path"], ".")) for file in files)
    roots = [root for file in files if (root := file.get("root"))]
    if not roots or (inside and os.getcwd() != "/"):
        return "."
    return os.path.commonpath([*roots, *(os.path.dirname(each["path"]) for each in elsewhere)])


def _worth_telling(file: results.FileReport) -> list[results.Diagnostic]:
    found = file.get("diagnostics", ())
    return [each | {"path": file["path"]} for each in found if each["severity"] in _NOUNS]


def _troubles(files: list[results.FileReport], base: str, is_edit: bool) -> Iterator[str]:
    troubled: dict[str, list[str]] = {}
    for file in files:
        if (status := file["status"]) in _VERDICTS:
            verdict = "not fully checked" if file.get("blind") else _VERDICTS[status]
            troubled.setdefault(f"{verdict} ({status}): {file['reason']}", []).append(file["path"])
        if is_edit and not file.get("new_only") and _worth_telling(file):
            note = "its state before the edit is unknown, so problems listed for it may be old. Fix your own"
            troubled.setdefault(note, []).append(file["path"])
    for note, paths in troubled.items():
        yield _caveat(paths, len(paths), note, base)


def _caveats(plain: results.Report, base: str) -> Iterator[str]:
    caveats = plain.get("caveats", [])
    yield from (
        _caveat(each["paths"], each["count"], each["reason"], base) for each in caveats if each["is_news"]
    )


def _caveat(paths: list[str], count: int, note: str, base: str) -> str:
    return f"{_names(paths, count, base)}: {_safe(_flowing(note), 1000)}".removeprefix(": ")


def _names(paths: list[str], count: int, base: str) -> str:
    names = [_name(path, base) for path in paths[:_NAMED_FILES]]
    more = f" and {counted(count - len(names), 'other file')}" if count > len(names) else ""
    return f"{', '.join(names)}{more}"


def _name(path: str, base: str) -> str:
    return _safe(shown_path(os.path.join(path, "") if path == base else path, base) or "the project", 300)


def _describe(each: results.Diagnostic, base: str) -> str:
    label = ": ".join(filter(None, [each.get("check"), each["code"]]))
    code = f" [{_safe(label, 100)}]" if label else ""
    message = _safe(_flowing(each["message"][: 4 * _LONGEST_MESSAGE]), _LONGEST_MESSAGE)
    place = f"{_name(each['path'], base)}:{each['line']}:{each['column']}"
    return f"{place}: {each['severity']}: {message}{code}"


def _notes(diagnostic: results.Diagnostic, base: str) -> Iterator[str]:
    """Those about one place make one line. A bare link is of no use to a model."""
    message = diagnostic["message"]
    useful = (e for e in diagnostic.get("notes", ()) if e["message"] not in message)
    by_place = itertools.groupby(useful, lambda each: (each["path"], each["line"]))
    for (path, line), notes in itertools.islice(by_place, _MOST_NOTES):
        text = _LINK.sub("", " ".join(_flowing(each["message"]) for each in notes)).strip()
        is_here = (path, line) == (diagnostic["path"], diagnostic["line"])
        if text:
            yield f"note: {_safe(text, _LONGEST_MESSAGE)}" + (
                "" if is_here else f" ({_name(path, base)}:{line})"
            )


def _flowing(text: str) -> str:
    return re.sub(r"\r?\n\s*", " ", text.strip())


def _safe(text: str, limit: int) -> str:
    return untagged(one_line(text, limit))


def _tally(diagnostics: list[results.Diagnostic]) -> str:
    severities = [each["severity"] for each in diagnostics]
    return " and ".join(
        counted(severities.count(key), noun) for key, noun in _NOUNS.items() if key in severities
    )
