"""What a file shows to other files, read with a language's few patterns.

Whatever the patterns do not recognise counts as showing everything, so a poor outline costs time and never
hides a broken file.
"""

import functools
import re
from typing import NamedTuple

from lspfleet.config.catalog import Outline

# Stands for each character of a comment or a string, line breaks included.
_MASK = "\0"
_BRACKET = re.compile(r"([()\[\]{}])")
_CLOSERS = (")", "]", "}")
_UNFINISHED = ("\\", "=", "=>", "|", "&", "?", "+")


class Statement(NamedTuple):
    """A statement in the scope of the whole file."""

    text: str
    # The same without what cannot change its type: comments and the bodies of most functions.
    shown: str


class _Line(NamedTuple):
    text: str
    # The same, masked.
    code: str
    indent: int
    # The number of brackets that it leaves open.
    opens: int

    @property
    def is_unfinished(self) -> bool:
        return self.code.rstrip().endswith(_UNFINISHED)


@functools.lru_cache(maxsize=8)
def statements(text: str, outline: Outline) -> tuple[Statement, ...]:
    inert, docstring, block = map(re.compile, (outline.inert, outline.docstring, outline.block))
    groups: list[list[_Line]] = [[]]
    head: _Line | None = None
    depth = 0
    for line in _lines(text, outline):
        is_code = bool(line.code.strip(" \t" + _MASK))
        continues = depth != 0 or (head is not None and groups[-1][-1].is_unfinished)
        if not is_code and (inert.match(line.text) or (not continues and docstring.match(line.text))):
            continue
        if not continues and not line.code.startswith((*_CLOSERS, "{"), line.indent):
            if head and (line.indent <= head.indent or block.match(head.code, head.indent)):
                groups.append([])
                head = None
            # Comments and decorators belong to what follows them.
            if not head and is_code and line.code[line.indent] != "@":
                head = line
        groups[-1].append(line)
        depth += line.opens
    if depth:
        return (Statement(text, text),)
    return tuple(Statement(_join(lines), _join(_unsealed(lines, outline))) for lines in groups if lines)


def declared(flat: str, outline: Outline) -> frozenset[str] | None:
    """The names that a flattened statement declares, or None if it may declare any."""
    if re.search(r";\s*\S", flat.partition("\n")[0]):
        return None
    if re.fullmatch(outline.plain, flat):
        return frozenset()
    found = list(re.finditer(outline.declares, flat))
    if not found or found[0].start() or not all(any(each.groups()) for each in found):
        return None
    return frozenset(name for each in found for name in each.groups() if name)


def flatten(shown: str, outline: Outline) -> str:
    """A statement without its comments, strings and decorators, and with its brackets emptied."""
    kept, depth = [], 0
    for piece in _BRACKET.split(re.sub(outline.opaque, "", shown)):
        depth -= piece in _CLOSERS
        if depth == 0:
            kept.append(piece)
        depth += piece in ("(", "[", "{")
    # A bracket that is never closed has swallowed the rest.
    return "" if depth else re.sub(r"\A(?:\s*@[\w.]+(?:\(\))?(?=\s))*", "", "".join(kept)).strip()


def _lines(text: str, outline: Outline) -> list[_Line]:
    """The lines that are not blank. A comment or string that spans several is within one."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace(_MASK, " ")
    lines, offset = [], 0
    for code in re.sub(outline.opaque, lambda found: _MASK * len(found[0]), text).split("\n"):
        if content := code.lstrip():
            count = content.count
            opens = count("(") + count("[") + count("{") - count(")") - count("]") - count("}")
            lines.append(_Line(text[offset : offset + len(code)], code, len(code) - len(content), opens))
        offset += len(code) + 1
    return lines


def _unsealed(lines: list[_Line], outline: Outline) -> list[_Line]:
    sealed = re.compile(outline.sealed)
    kept: list[_Line] = []
    index = 0
    while index < len(lines):
        header, end = lines[index], index + 1
        kept.append(header)
        if (code := header.code.rstrip(" " + _MASK)).endswith((":", "{")) and sealed.search(code):
            while end < len(lines) and lines[end].indent > header.indent:
                end += 1
            body, function = lines[index + 1 : end], lines[_start_of_header(lines, index) : end]
            if (
                not body
                or sum(line.opens for line in body) != 0
                or _has_match(outline.leaks, _join(function))
            ):
                end = index + 1
            else:
                kept.append(header._replace(text=" " * header.indent + " _"))  # an empty body differs
        index = end
    return kept


@functools.lru_cache(maxsize=1024)
def _has_match(pattern: str, function: str) -> bool:
    """Most of an outline's time would go here, and an edit leaves most functions as they were."""
    return re.search(pattern, function, re.MULTILINE) is not None


def _start_of_header(lines: list[_Line], index: int) -> int:
    indent = lines[index].indent
    while index and (lines[index].indent > indent or lines[index].code.startswith(_CLOSERS, indent)):
        index -= 1
    return index


def _join(lines: list[_Line]) -> str:
    return "\n".join(line.text for line in lines)
