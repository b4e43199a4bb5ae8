"""Reading JSON that may have comments, and changing its text no more than its content has changed."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\]|\\.)*+"'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*(?s:.*?)\*/)")
_STRING_OR_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])")
_NEXT_TOKEN = re.compile(r"\S")
_DECODER = json.JSONDecoder()
_GONE = object()


class _Member(NamedTuple):
    """One member of an object or an array, with its offsets in the text."""

    key: str
    value: Any
    start: int
    value_start: int
    end: int
    comma: int | None


class _Splice(NamedTuple):
    """A stretch of the text, and what is to stand there."""

    start: int
    end: int
    text: str = ""


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Every position stays what it was."""
    return pattern.sub(lambda found: re.sub(r".", " ", found[0]) if found[1] else found[0], text)


def plain(text: str) -> str:
    """Without its comments and last commas."""
    return _blanked(_STRING_OR_LAST_COMMA, _blanked(_STRING_OR_COMMENT, text))


def parse(text: str, *, allows_comments: bool) -> dict[str, Any]:
    def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(table := dict(pairs)) < len(pairs):
            raise ValueError("a key occurs twice")
        return table

    if allows_comments:
        text = plain(text)
    content = json.loads(text if text.strip() else "{}", object_pairs_hook=without_duplicates)
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    return content


def rewritten(text: str, content: dict[str, Any]) -> str:
    """`text`, which must parse, with that content. It keeps every comment."""
    if not _blanked(_STRING_OR_COMMENT, text).strip():
        text = f"{text.rstrip()}\n{{}}\n".lstrip()
    source = _Source(text)
    splices = source.changes(source.token_at(0), parse(text, allows_comments=True), content)
    # Of those at one position, the one that was made first ends up first.
    for start, end, new in sorted(splices, key=lambda splice: splice[:2])[::-1]:
        text = text[:start] + new + text[end:]
    if parse(text, allows_comments=True) != content:
        raise ValueError("it is written in a way that cannot be edited")
    return text


class _Source:
    """A JSON text that is being edited."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._code = _blanked(_STRING_OR_COMMENT, text)
        self._strict = _blanked(_STRING_OR_LAST_COMMA, self._code)
        self._unit = found[0] if (found := re.search(r'^[ \t]+(?=")', self._code, re.MULTILINE)) else "  "

    def token_at(self, position: int) -> int:
        found = _NEXT_TOKEN.search(self._code, position)
        assert found, "the text has been parsed"
        return found.start()

    def changes(self, start: int, old: Any, new: Any) -> Iterator[_Splice]:
        """For the value that begins at `start`."""
        if old == new:
            return
        if type(old) is not type(new) or not isinstance(old, dict | list):
            end = _DECODER.raw_decode(self._strict, start)[1]
            yield _Splice(start, end, self._comments(start, end) + self._dumped(new, self._indent(start)))
            return
        members, close = self._members(start)
        fates, added = _fates(members, new)
        kept = [member for member, fate in zip(members, fates, strict=True) if fate is not _GONE]
        for member, fate in zip(members, fates, strict=True):
            if fate is _GONE:
                yield from self._removal(member)
            else:
                yield from self.changes(member.value_start, member.value, fate)
        ends_in_comma = bool(members) and members[-1].comma is not None
        if kept and (last := kept[-1]).comma is None and added:
            yield _Splice(last.end, last.end, ",")
        elif kept and (comma := kept[-1].comma) is not None and not (added or ends_in_comma):
            yield _Splice(comma, comma + 1)
        if added:
            yield self._addition(added, start, close, members, "," if ends_in_comma else "")

    def _members(self, start: int) -> tuple[list[_Member], int]:
        """Those of the object or array that begins there, and the position of its closing bracket."""
        members = []
        position = self.token_at(start + 1)
        while self._code[position] not in "]}":
            key = ""
            value_start = position
            if self._code[start] == "{":
                key, key_end = _DECODER.raw_decode(self._strict, position)
                value_start = self.token_at(self.token_at(key_end) + 1)
            value, end = _DECODER.raw_decode(self._strict, value_start)
            after = self.token_at(end)
            comma = after if self._code[after] == "," else None
            members.append(_Member(key, value, position, value_start, end, comma))
            position = after if comma is None else self.token_at(comma + 1)
        return members, position

    def _removal(self, member: _Member) -> Iterator[_Splice]:
        comments = self._comments(member.start, member.end)
        start = member.start
        # The line break that ends a comment must stay, unless another one follows.
        rest = self._code[member.end if member.comma is None else member.comma + 1 :].partition("\n")[0]
        blank_start = len(self._text[:start].rstrip())
        if not comments and not (rest.strip() and self._code[blank_start - 1] != self._text[blank_start - 1]):
            start = blank_start
        yield _Splice(start, member.end, comments)
        if member.comma is not None:
            yield _Splice(member.comma, member.comma + 1)

    def _addition(
        self, added: list[tuple[str, Any]], start: int, close: int, members: list[_Member], last_comma: str
    ) -> _Splice:
        end = len(self._text[:close].rstrip())
        outer = self._indent(start)
        if members and "\n" not in self._text[start:close]:
            inline = (f" {label}{json.dumps(value, ensure_ascii=False)}" for label, value in added)
            return _Splice(end, end, ",".join(inline) + last_comma)
        indent = self._indent(members[0].start) if members else outer + self._unit
        lines = ",".join(f"\n{indent}{label}{self._dumped(value, indent)}" for label, value in added)
        closing = "" if "\n" in self._text[end:close] else f"\n{outer}"
        return _Splice(end, end, lines + last_comma + closing)

    def _comments(self, start: int, end: int) -> str:
        found = filter(None, _STRING_OR_COMMENT.findall(self._text, start, end))
        return "".join(f"{comment}\n{self._indent(start)}" for comment in found)

    def _indent(self, position: int) -> str:
        line = self._text[self._text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip())]

    def _dumped(self, value: Any, indent: str) -> str:
        return json.dumps(value, indent=self._unit, ensure_ascii=False).replace("\n", f"\n{indent}")


def _fates(members: list[_Member], new: Any) -> tuple[list[Any], list[tuple[str, Any]]]:
    """What each member becomes, and the new ones, each with the text before its value."""
    if isinstance(new, dict):
        known = {member.key for member in members}
        added = [(f"{json.dumps(key, ensure_ascii=False)}: ", new[key]) for key in new if key not in known]
        return [new.get(member.key, _GONE) for member in members], added
    fates = []
    rest = list(new)
    for index, member in enumerate(members):
        is_surplus = len(members) - index > len(rest) and rest[:1] != [member.value]
        fates.append(_GONE if is_surplus else rest.pop(0))
    return fates, [("", value) for value in rest]
