"""The results of navigation."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, overload

from lspfleet import wire
from lspfleet.client.reports import Report
from lspfleet.client.wording import TEXT_LIMIT
from lspfleet.printable import counted, fit, many_lines, one_line, shown_path, untagged

INCOMPLETE = "The server had not finished indexing, so this may be incomplete."


@dataclass(frozen=True)
class Location:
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
    name: str
    kind: str
    container: str

    def _label(self) -> str:
        return f"({self.kind} {f'{self.container}.{self.name}'.lstrip('.')}) "


@dataclass(frozen=True)
class Hover:
    text: str
    complete: bool

    def describe(self, limit: int | None = TEXT_LIMIT) -> str:
        return _bounded(self.text, limit, complete=self.complete)


@dataclass(frozen=True)
class Change:
    """What a rename or a code action would do. Nothing is written until it is applied."""

    title: str
    kind: str
    diff: str
    root: str
    complete: bool
    files: list[wire.Message] = field(repr=False)
    # What applying it broke. None until it is applied.
    report: Report | None = None

    @property
    def paths(self) -> list[str]:
        return [file["path"] for file in self.files]

    def describe(self, base: str) -> str:
        """The diff's own headers are relative to the root."""
        headers = {
            side + os.path.relpath(path, self.root): _header(side, shown_path(path, base))
            for path in self.paths
            for side in ("--- a/", "+++ b/")
        }
        diff = "\n".join(headers.get(line, line) for line in self.diff.rstrip().split("\n"))
        return f"{one_line(self.title)}\n{many_lines(diff)}"

    def text(self, limit: int | None = TEXT_LIMIT, *, relative_to: str | os.PathLike[str] = ".") -> str:
        """For a model: the diff, or what applying it did."""
        if self.report:
            outcome = (
                self.report.text(limit and limit - 200, relative_to=relative_to)
                or "It introduced no problem."
            )
            title = untagged(one_line(self.title, 100))
            return f"Applied to {counted(len(self.files), 'file')}: {title}\n{outcome}"
        return _bounded(self.describe(os.fspath(relative_to)), limit, complete=self.complete)

    def applied(self, report: Report) -> "Change":
        return replace(self, report=report)


def _header(side: str, path: str) -> str:
    return side[:4] + path if os.path.isabs(path) else side + path


def _bounded(text: str, limit: int | None, *, complete: bool) -> str:
    lines = ([] if complete else [INCOMPLETE]) + untagged(many_lines(text)).split("\n")
    return "\n".join(fit(lines, limit, lambda count: f"... and {count} more lines", total=len(lines)))


Item = TypeVar("Item", Location, Symbol, Change)


@dataclass(frozen=True)
class Listing(Sequence[Item]):
    items: list[Item]
    # Whether the server had finished indexing.
    complete: bool
    # How many more there were than the limit.
    omitted: int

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
        notes += [] if self.complete else [INCOMPLETE]
        room = limit and limit - sum(len(note) + 1 for note in notes)
        return "\n".join(fit(lines, room, lambda count: f"... and {count} more", total=len(self)) + notes)


Locations = Listing[Location]


def parse_listing(message: wire.Message, form: type[Item]) -> Listing[Item]:
    return Listing([parse(each, form) for each in message["items"]], message["complete"], message["omitted"])


def parse(message: wire.Message, form: Any) -> Any:
    """A newer coordinator may send fields that this install does not know."""
    return form(**{name: message[name] for name in form.__match_args__ if name in message})
