"""Reading a check's findings from what it has printed."""

import itertools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from lspfleet.checks.tools import CheckTool
from lspfleet.files.checkouts import is_within
from lspfleet.files.paths import folder_and_parents

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|\x1b\]8;;.*?(?:\x07|\x1b\\)")
GENERAL_FORMAT = (
    r"^[ \t]*+(?:\w+: )?(?P<file>[^\s:][^:\n]{0,400}):(?P<line>\d+)(?::(?P<column>\d+))?(?::| -)[ \t]*+"
    r"(?:(?P<severity>error|warning|note|help|info)(?:\[(?P<code>[^\]\n]+)\])?:?[ \t]+)?(?P<message>\S.*)"
)
_LONGEST_MESSAGE = 2000
_LAST_LINES = 8


class Finding(NamedTuple):
    """One thing that a check has found."""

    # From the top of the checkout.
    name: str
    line: int
    column: int
    is_warning: bool
    message: str
    code: str | None
    # What the notes that follow it say of the same line.
    note: str = ""


def findings_in(output: str, tool: CheckTool, folder: str, top: str, real_top: str) -> list[Finding]:
    """It ran in that folder of a copy at `top`. A finding outside the checkout is left out."""
    text = _plain(output)
    patterns = (re.compile(each, re.MULTILINE) for each in tool.formats or [GENERAL_FORMAT])
    matches = sorted((found for each in patterns for found in each.finditer(text)), key=lambda e: e.start())
    # Of two formats that match a line, the first counts.
    matches = [next(same) for _, same in itertools.groupby(matches, lambda each: each.start())]
    found = list[Finding]()
    for file, parts in _with_files(matches, is_list_of_files=tool.kind == "format"):
        if not (name := _name_of(file, folder, top, real_top)):
            continue
        severity = parts.get("severity", "error").lower()
        message = " ".join(parts.get("message", "").replace(f"{top}/", "").split())[:_LONGEST_MESSAGE]
        line = max(int(parts.get("line", 1)), 1)
        column = max(int(parts.get("column", 1)), 1)
        if severity[:3] not in ("not", "hel", "inf", "hin"):
            found.append(Finding(name, line, column, severity.startswith("warn"), message, parts.get("code")))
        elif found and (found[-1].name, found[-1].line) == (name, line):
            found[-1] = found[-1]._replace(note=f"{found[-1].note} {message}".strip()[:_LONGEST_MESSAGE])
    return list(dict.fromkeys(found))


def _with_files(
    matches: list[re.Match[str]], *, is_list_of_files: bool
) -> Iterator[tuple[str, dict[str, str]]]:
    heading = ""
    for match in matches:
        parts = {name: value for name, value in match.groupdict().items() if value}
        if parts.keys() == {"file"} and not is_list_of_files:
            heading = parts["file"]
        else:
            yield parts.get("file", heading), parts


def _name_of(file: str, folder: str, top: str, real_top: str) -> str | None:
    """Some tools give paths from the top of a workspace, or follow a link out of the copy."""
    for base in (each for each in folder_and_parents(folder) if is_within(each, top)):
        path = os.path.normpath(os.path.join(base, file.strip()))
        inside = next((each for each in (top, real_top) if is_within(path, each)), None)
        if inside and os.path.isfile(path):
            return os.path.relpath(path, inside)
    return None


def last_lines(output: str, top: str) -> str:
    lines = [line.rstrip() for line in _plain(output).replace(f"{top}/", "").splitlines() if line.strip()]
    return "\n".join(lines[-_LAST_LINES:])[-_LONGEST_MESSAGE:]


def _plain(output: str) -> str:
    return _COLOUR.sub("", output).replace("\r\n", "\n")
