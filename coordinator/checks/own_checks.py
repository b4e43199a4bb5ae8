"""The checks that need no program: that JSON and TOML still parse, and that no conflict is left in a file."""

import fnmatch
import json
import re
from collections.abc import Callable, Iterator, Mapping

from lspfleet.base.tolerance import tolerating
from lspfleet.checks.output import Finding
from lspfleet.checks.tools import Check, CheckTool
from lspfleet.config.catalog import Language
from lspfleet.config.settings import Config
from lspfleet.coordinator.checks.checkout import Overlay, text_of
from lspfleet.coordinator.checks.verdicts import CheckVerdict, as_diagnostic
from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.worktrees import changes
from lspfleet.errors import Unavailable
from lspfleet.files import manifests
from lspfleet.findings import matching
from lspfleet.findings.answer import Answer
from lspfleet.protocol.results import Diagnostic

SYNTAX = Check("syntax", CheckTool("lint"), [], "/", "")
CONFLICTS = Check("conflict", CheckTool("lint"), [], "/", "")
_CONFLICT = re.compile(r"^<{7} .*\n(?:(?![<=]{7}).*\n)*+={7}\r?\n(?:(?![<>]{7} ).*\n)*+>{7} ", re.MULTILINE)
_PLACE = re.compile(r"(.*?)(?::| \(at) line (\d+),? column (\d+)", re.DOTALL)

# It gives the first fault in a file's present text, given its earlier one.
_Finder = Callable[[str, str, str | None], Finding | None]


def has_parser(path: str, config: Config) -> bool:
    language = config.settings.languages.get(config.detector.language(path) or "")
    return bool(language and language.parser)


def both(
    undone: Mapping[str, TextChange], unread: Mapping[str, TextChange], config: Config, present: Overlay
) -> list[CheckVerdict]:
    """Only the files are parsed that no server has read."""
    return [_conflicts(undone, config, present), syntax(unread, config, present)]


def syntax(undone: Mapping[str, TextChange], config: Config, present: Overlay) -> CheckVerdict:
    def find(path: str, text: str, old: str | None) -> Finding | None:
        language = config.settings.languages[config.detector.language(path) or ""]
        if not text.strip() or re.search(language.template_marks or "(?!)", text) or _has_conflict(text):
            return None
        dialects = _dialects(path, language)
        parse = next((each for each in dialects if not (old and _fault(each, old))), None)
        return _fault(parse, text) if parse else None

    parsed = {path: each for path, each in undone.items() if has_parser(path, config)}
    return _verdict(SYNTAX, find, parsed, config, present)


def _dialects(path: str, language: Language) -> list[Callable[[str], object]]:
    """A file must keep to the first of these that it had."""
    if language.parser == "toml":
        return [manifests.parse_toml]
    takes_comments = any(fnmatch.fnmatchcase(path, f"*{end}") for end in language.language_ids)
    return [manifests.parse_json] if takes_comments else [json.loads, manifests.parse_json]


def _fault(parse: Callable[[str], object], text: str) -> Finding | None:
    try:
        parse(text)
    except RecursionError:
        return None
    except ValueError as error:
        if found := _PLACE.match(str(error)):
            return Finding("", int(found[2]), int(found[3]), False, f"it does not parse: {found[1]}", None)
        return Finding("", len(text.splitlines()), 1, False, f"it does not parse: {error}", None)
    return None


def _conflicts(undone: Mapping[str, TextChange], config: Config, present: Overlay) -> CheckVerdict:
    def find(path: str, text: str, old: str | None) -> Finding | None:
        # A new file may well be a sample of one.
        if old is None or not (found := _has_conflict(text)) or _has_conflict(old):
            return None
        line = text.count("\n", 0, found.start()) + 1
        return Finding("", line, 1, False, "the markers of a merge conflict are still here", None)

    return _verdict(CONFLICTS, find, undone, config, present)


def _has_conflict(text: str) -> re.Match[str] | None:
    return _CONFLICT.search(text) if "<<<<<<< " in text else None


def _verdict(
    check: Check, find: _Finder, undone: Mapping[str, TextChange], config: Config, present: Overlay
) -> CheckVerdict:
    def errors() -> Iterator[Diagnostic]:
        for path, change in undone.items():
            with tolerating(Unavailable):
                old = changes.content(config.home.texts, change.old) if change.is_plain else None
                text = text_of(path, present) if change.is_plain else ""
                if fault := find(path, text, None if old is None else old.decode("utf-8-sig", "replace")):
                    error = as_diagnostic(path, fault, check, fault.message)
                    yield from matching.fingerprinted(Answer([error], text))

    found = list(errors())
    return CheckVerdict(check, check.name, found, found, is_whole=True)
