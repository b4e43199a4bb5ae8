"""The results of navigation."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar, overload

from lspfleet.client.reports import Report
from lspfleet.client.wording import TEXT_LIMIT
from lspfleet.printable import counted, fit, many_lines, named, one_line, shown_path, untagged
from lspfleet.protocol import results

INCOMPLETE = "The server had not finished indexing, so this may be incomplete."
_MOST_REASONS = 8


@dataclass(frozen=True)
class LeftOut:
    """A file that an answer should cover, and does not."""

    path: str
    line: int | None
    reason: str
    # It is a component, and the server can read none of its kind.
    is_unread: bool = False


def caveats(complete: bool, left_out: list[LeftOut], notices: list[str], base: str) -> list[str]:
    """What a model must know before it reads an answer."""
    by_reason: dict[str, list[str]] = {}
    for each in left_out:
        name = one_line(shown_path(each.path, base), 200) + (f":{each.line}" if each.line else "")
        by_reason.setdefault(each.reason, []).append(name)
    lines = [f"Left out: {named(names, 10)}: {one_line(reason, 400)}." for reason, names in by_reason.items()]
    if rest := [name for names in list(by_reason.values())[_MOST_REASONS:] for name in names]:
        lines[_MOST_REASONS:] = [f"Left out for other reasons: {named(rest, 10)}."]
    return [untagged(each) for each in notices + (lines or ([] if complete else [INCOMPLETE]))]


@dataclass(frozen=True)
class Location:
    """A place in a file, with the text of its line."""

    path: str
    line: int
    column: int
    # The source line.
    text: str

    def describe(self, base: str) -> str:
        return one_line(
            f"{shown_path(self.path, base)}:{self.line}:{self.column}: {self._label()}{self.text.strip()}"
        )

    def _label(self) -> str:
        return ""


@dataclass(frozen=True)
class Symbol(Location):
    """A name that a file declares, and its place."""

    name: str
    kind: str
    container: str

    def _label(self) -> str:
        return f"({self.kind} {f'{self.container}.{self.name}'.lstrip('.')}) "


@dataclass(frozen=True)
class Outlook:
    """The server's own word on a file."""

    version: str | None
    # The config that it applies to the file, if it says.
    config: str | None
    # The modules that the file imports in vain.
    unresolved: list[str]
    # Why its answer for the file proves nothing, and what the whole project lacks. Each ends in a remedy.
    trouble: str | None
    lacks: str | None


@dataclass(frozen=True)
class Hover:
    """A symbol's type and documentation."""

    text: str
    complete: bool
    notices: list[str] = field(default_factory=list)

    def describe(self, limit: int | None = TEXT_LIMIT) -> str:
        return _bounded(caveats(self.complete, [], self.notices, "."), self.text, limit)


@dataclass(frozen=True)
class Change:
    """What a rename, a move or a code action would do. Nothing is written until it is applied."""

    title: str
    kind: str
    diff: str
    root: str
    complete: bool
    files: list[results.FileWrite] = field(repr=False)
    # What applying it broke. None until it is applied.
    report: Report | None = None
    left_out: list[LeftOut] = field(default_factory=list)
    # The files and folders that move once `files` are written, each with its new path.
    moves: list[tuple[str, str]] = field(default_factory=list)
    # The new path of each source file among them.
    moved_sources: dict[str, str] = field(default_factory=dict, repr=False)
    # The old and the new name, for a rename.
    renamed: dict[str, str] = field(default_factory=dict, repr=False)
    notices: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        """The files that it edits, and both paths of each source file that it moves."""
        edited = (file["path"] for file in self.files)
        return list(dict.fromkeys([*edited, *self.moved_sources, *self.moved_sources.values()]))

    def describe(self, base: str) -> str:
        """The diff's own headers are relative to the root."""
        headers = {
            side + one_line(os.path.relpath(path, self.root)): _header(side, one_line(shown_path(path, base)))
            for path in [*self.paths, *(path for move in self.moves for path in move)]
            for side in ("--- a/", "+++ b/", "rename from ", "rename to ")
        }
        diff = "\n".join(headers.get(line, line) for line in self.diff.rstrip().split("\n"))
        return f"{one_line(self.title)}\n{many_lines(diff)}"

    def text(self, limit: int | None = TEXT_LIMIT, *, relative_to: str | os.PathLike[str] = ".") -> str:
        """For a model: the diff, or what applying it did."""
        notes = caveats(self.complete, self.left_out, self.notices, os.fspath(relative_to))
        if not self.report:
            return _bounded(notes, self.describe(os.fspath(relative_to)), limit)
        count = len({file["path"] for file in self.files}.union(self.moved_sources or dict(self.moves)))
        notes = _fitted(notes, limit and limit // 2)
        lines = [f"Applied to {counted(count, 'file')}: {untagged(one_line(self.title, 100))}", *notes]
        room = limit and max(limit - sum(len(line) + 1 for line in lines), 0)
        return "\n".join(
            [*lines, self.report.text(room, relative_to=relative_to) or "It introduced no problem."]
        )

    def applied(self, report: Report) -> "Change":
        return replace(self, report=report)


def _header(side: str, path: str) -> str:
    return side.removesuffix("a/").removesuffix("b/") + path if os.path.isabs(path) else side + path


def _bounded(notes: list[str], text: str, limit: int | None) -> str:
    return "\n".join(_fitted(notes + untagged(many_lines(text)).split("\n"), limit))


def _fitted(lines: list[str], limit: int | None) -> list[str]:
    return fit(lines, limit, lambda count: f"... and {count} more lines", total=len(lines))


T = TypeVar("T")
Item = TypeVar("Item", Location, Symbol, Change)


@dataclass(frozen=True)
class Listing(Sequence[Item]):
    """The places or symbols that a question found, and whether those are all."""

    items: list[Item]
    # Whether the server had finished indexing, and nothing was left out.
    complete: bool
    # How many more there were than the limit.
    omitted: int
    left_out: list[LeftOut] = field(default_factory=list)
    # How many locals and parameters an outline does not show.
    hidden: int = 0
    notices: list[str] = field(default_factory=list)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        return self.items[index]

    def __len__(self) -> int:
        return len(self.items)

    def text(self, limit: int | None = TEXT_LIMIT, *, relative_to: str | os.PathLike[str] = ".") -> str:
        """For a model: at most `limit` characters, with omissions counted."""
        lines = (
            (f"{number}. " if isinstance(each, Change) else "")
            + untagged(each.describe(os.fspath(relative_to)))
            for number, each in enumerate(self.items, start=1)
        )
        notes = [f"... and {self.omitted} more, past the limit"] if self.omitted else []
        notes += [f"... and {counted(self.hidden, 'local name')}, not shown"] if self.hidden else []
        notes += _fitted(
            caveats(self.complete, self.left_out, self.notices, os.fspath(relative_to)), limit and limit // 2
        )
        room = limit and limit - sum(len(note) + 1 for note in notes)
        return "\n".join(fit(lines, room, lambda count: f"... and {count} more", total=len(self)) + notes)


Locations = Listing[Location]


def parse_location(found: results.Place) -> Location:
    return Location(found["path"], found["line"], found["column"], found["text"])


def parse_symbol(found: results.Symbol) -> Symbol:
    place = found["path"], found["line"], found["column"], found["text"]
    return Symbol(*place, found["name"], found["kind"], found["container"])


def parse_change(found: results.Change, notices: Iterable[str] = ()) -> Change:
    return Change(
        *(found["title"], found["kind"], found["diff"], found["root"], found["complete"], found["files"]),
        left_out=_parse_left_out(found),
        moves=[(old, new) for old, new in found.get("moves", ())],
        moved_sources=found.get("moved_sources", {}),
        renamed=found.get("renamed", {}),
        notices=list(notices),
    )


def parse_listing(
    parse_item: Callable[[T], Item], found: results.Listing[T], notices: list[str]
) -> Listing[Item]:
    items = list(map(parse_item, found["items"]))
    hidden = found.get("hidden", 0)
    return Listing(items, found["complete"], found["omitted"], _parse_left_out(found), hidden, notices)


def _parse_left_out(found: results.Completeness) -> list[LeftOut]:
    return [
        LeftOut(each["path"], each["line"], each["reason"], each.get("is_unread", False))
        for each in found.get("left_out", ())
    ]
