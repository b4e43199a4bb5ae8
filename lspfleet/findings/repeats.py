"""Telling whether a linter's finding only says again what a checker has said."""

import collections
import re
from collections.abc import Iterable, Mapping

from lspfleet.protocol.results import Diagnostic

_SYNTAX = re.compile(r"syntax|pars", re.IGNORECASE)


def is_syntax(finding: Diagnostic) -> bool:
    """For a linter's finding."""
    return not finding["code"] or bool(_SYNTAX.match(finding["code"].removeprefix("invalid-")))


class RepeatDetector:
    """Tells which of a linter's findings repeat what a checker has said of the same line."""

    def __init__(self, found: Iterable[Diagnostic], patterns: Mapping[str, str]) -> None:
        """By a linter's code, `patterns` has how a checker words the same error."""
        self._patterns = patterns
        self._by_line = collections.defaultdict[tuple[str, int], list[str]](list)
        for each in found:
            if each["severity"] == "error":
                self._by_line[each["path"], each["line"]].append(f"{each['code']} {each['message']}")

    def is_repeat(self, finding: Diagnostic) -> bool:
        pattern = "." if is_syntax(finding) else self._patterns.get(finding["code"] or "")
        said = self._by_line.get((finding["path"], finding["line"]), ())
        return bool(pattern and any(re.search(pattern, each) for each in said))
