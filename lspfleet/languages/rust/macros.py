"""Finding the code in a macro's call that a `cfg` leaves out. rust-analyzer marks only that outside macros.

Needed by rust-analyzer 1.96.0.
"""

import re
import sys
from collections.abc import Callable, Iterator

from lspfleet.languages.rust.syntax import SYNTAX
from lspfleet.printable import one_line

_CALL = re.compile(r"^[ \t]*(?:\w+::)*(\w+)!\s*\{", re.MULTILINE)
_CFG = re.compile(r"#\[cfg\(([^\]]*)\)\]")
_TOKEN = re.compile(r'(all|any|not)\s*\(|(\w+)(?:\s*=\s*"([^"]*)")?|\)')
_ELSE = re.compile(r"\s*else\b")
_HOST = {"target_os": {"darwin": "macos"}.get(sys.platform, sys.platform), "target_family": "unix"}


def gate_of(macro: str, text: str) -> str | None:
    """The condition that this macro puts on each item that it is given, if the text defines it so."""
    start = rf"macro_rules!\s*{macro}\s*\{{\s*\(\s*\$\(\s*\$\w+:\s*item\s*\)\s*\*\s*\)\s*=>\s*\{{\s*\$\(\s*"
    found = re.search(start + _CFG.pattern, text) if macro in text else None
    return found[1] if found else None


def left_out(
    text: str, lines: set[int], features: set[str], gate: Callable[[str], str | None]
) -> Iterator[str]:
    """Why some of these lines are not compiled. A condition that cannot be judged is taken to hold."""
    code = SYNTAX.only_code(text)
    text = SYNTAX.without_comments(text)

    def is_touched(start: int, end: int) -> bool:
        return not lines.isdisjoint(range(code.count("\n", 0, start) + 1, code.count("\n", 0, end) + 2))

    for call in _CALL.finditer(code):
        start = call.end()
        end = _end_of_item(code, call.end() - 1)
        # A macro such as `quote!` only passes its tokens on.
        if call[1].startswith(("quote", "parse_quote")) or not is_touched(start, end):
            continue
        parts = [(condition, start, end)] if (condition := gate(call[1])) else []
        for found in _CFG.finditer(text, start, end):
            parts.append((found[1], found.end(), last := _end_of_item(code, found.end())))
            while _ELSE.match(code, last):
                parts.append((f"not({found[1]})", last, last := _end_of_item(code, last)))
        for condition, first, last in parts:
            if _holds(_TOKEN.finditer(condition), features) == [False] and is_touched(first, last):
                yield f"`cfg({one_line(condition, 80)})` does not hold"


def _end_of_item(code: str, start: int) -> int:
    depth = 0
    for found in re.compile(r"[][(){};,]").finditer(code, start):
        depth += (found[0] in "[({") - (found[0] in "])}")
        is_field = found[0] == "," and not re.search(
            r"\b(?:fn|impl|struct|enum)\b", code[start : found.end()]
        )
        if depth < 0 or (depth == 0 and (found[0] in "};" or is_field)):
            return found.end()
    return len(code)


def _holds(tokens: Iterator[re.Match[str]], features: set[str]) -> list[bool | None]:
    """For each condition up to the closing parenthesis. None stands for unknown."""
    values: list[bool | None] = []
    for token in tokens:
        operator, name, value = token.groups()
        if operator:
            inner = _holds(tokens, features)
            deciding = operator != "all"
            result = deciding if deciding in inner else None if None in inner else not deciding
            values.append(not result if operator == "not" and result is not None else result)
        elif not name:
            break
        elif name == "feature":
            values.append(value in features)
        else:
            values.append(
                _HOST[name] == value if name in _HOST else {"unix": True, "windows": False}.get(name)
            )
    return values
