"""What a file shows to other files, read with a language's few patterns.

Whatever the patterns do not recognise counts as showing everything, so a poor outline costs time and never
hides a broken file.
"""

import functools
import re
from typing import NamedTuple

from lspfleet.config.catalog import Outline

WORD = re.compile(r"\w+")
_BINDING = re.compile(r"(\w+|\*)(?:\s+as\s+(\w+))?")
_IMPORT_KEYWORDS = frozenset({"from", "import", "export", "type"})
# Stands for each character of a comment or a string, line breaks included.
_MASK = "\0"


class Statement(NamedTuple):
    """A top-level statement, without the bodies that cannot change its type."""

    text: str
    # Empty if it was not recognised, so that it may declare anything.
    names: frozenset[str]
    exported: bool
    # For an import, where it imports from, and each name there with its name here.
    source: str = ""
    bindings: frozenset[tuple[str, str]] = frozenset()

    @property
    def words(self) -> set[str]:
        return set(WORD.findall(self.text))


@functools.lru_cache(maxsize=16)
def statements(text: str, outline: Outline) -> tuple[Statement, ...]:
    text = text.replace("\r\n", "\n").replace(_MASK, " ")
    masked = re.sub(outline.opaque, lambda found: _MASK * len(found[0]), text)
    inert, found = re.compile(outline.inert), []
    lines: list[tuple[str, str]] = []
    depth = offset = 0
    has_code = False
    for code in masked.split("\n"):
        line, offset = text[offset : offset + len(code)], offset + len(code) + 1
        if not line.strip() or (not code.strip(" \t\0") and inert.match(line)):
            continue
        if has_code and depth == 0 and code[0] not in " \t)]}{" and not lines[-1][1].endswith("\\"):
            found.append(_statement(lines, outline))
            lines, has_code = [], False
        lines.append((line, code))
        depth += _depth(code)
        has_code = has_code or _is_head(code)
    if depth:
        return (Statement(text, frozenset(), exported=True),)
    return (*found, _statement(lines, outline)) if lines else tuple(found)


def _is_head(code: str) -> bool:
    """Comments and decorators belong to what follows them."""
    return code[0] not in " \t@)]}" and bool(code.strip(" \0"))


def _depth(code: str) -> int:
    count = code.count
    return count("(") + count("[") + count("{") - count(")") - count("]") - count("}")


def _statement(lines: list[tuple[str, str]], outline: Outline) -> Statement:
    head = next((line for line, code in lines if _is_head(code)), "")
    exported = re.match(outline.exports, head) is not None
    if re.match(outline.imports, head):
        text = "\n".join(line for line, _ in lines)
        source = found[0] if (found := re.search(outline.source, text, re.MULTILINE)) else ""
        clause = re.sub(outline.opaque, "", text.replace(source, ""))
        pairs = {
            (name, alias or name) for name, alias in _BINDING.findall(clause) if name not in _IMPORT_KEYWORDS
        }
        return Statement(text, frozenset(alias for _, alias in pairs), exported, source, frozenset(pairs))
    declared = re.match(outline.declares, head)
    names = frozenset(filter(None, declared.groups())) if declared else frozenset()
    return Statement("\n".join(_unsealed(lines, outline)), names, exported or not names)


def _unsealed(lines: list[tuple[str, str]], outline: Outline) -> list[str]:
    sealed, kept, index = re.compile(outline.sealed), [], 0
    while index < len(lines):
        line, code = lines[index]
        kept.append(line)
        index += 1
        if (header := code.rstrip(" \0")).endswith((":", "{")) and sealed.search(header):
            indent, end = code[: len(code) - len(code.lstrip())], index
            while end < len(lines) and lines[end][1].startswith((indent + " ", indent + "\t")):
                end += 1
            body = lines[index:end]
            balanced = _depth("".join(code for _, code in body)) == 0
            if balanced and not re.search(outline.leaks, "\n".join(line for line, _ in body)):
                index = end
    return kept
