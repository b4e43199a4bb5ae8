"""The interface for a program that runs a project's named scripts, such as make. Nothing is ever run."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar

from lspfleet.files import manifests, stamps
from lspfleet.files.paths import text_or_empty

T = TypeVar("T")

# A variable's value is not put into a text beyond this, since a few lines can double it again and again.
LONGEST_COMMAND = 20_000
# It stands for a command that only a run could tell, so that the others are not taken for all.
UNKNOWN_COMMAND = "unknown"

# The names under which projects keep their checks, and those under which they keep something else.
_CHECKING = re.compile(
    r"lint|check|typ(?:e|ing)|format|fmt|style|static|vet|clippy|mypy|pyright|tsc|prettier|flake8|ruff"
    r"|verify|validate|^ci$|^qa$|^test:(?:code|other)$",
    re.IGNORECASE,
)
_NOT_CHECKING = re.compile(
    r"fix|write|watch|staged|update|install|docs?\b|link|(?:re|auto)format", re.IGNORECASE
)


class ProjectScript(NamedTuple):
    """Shell text that a project runs."""

    text: str
    folder: str
    # The file that has it, and its name there.
    source: str
    place: str = ""
    env: Mapping[str, str] = {}
    program_folders: tuple[str, ...] = ()


class ProjectFileReader:
    """Reads a project's files, and can later tell whether any of them has changed."""

    def __init__(self) -> None:
        self._stamps: dict[str, int | None] = {}

    def exists(self, path: str) -> bool:
        found = stamps.status(path) if os.access(path, os.F_OK) else None
        self._stamps[path] = found and stamps.settled_stamp(found)
        return found is not None

    def text(self, path: str) -> str:
        return text_or_empty(path) if self.exists(path) else ""

    def field(self, path: str, keys: str, kind: type[T]) -> T:
        return manifests.field(path, keys, kind) if self.exists(path) else kind()

    def names_in(self, folder: str) -> list[str]:
        return sorted(os.listdir(folder)) if self.exists(folder) and os.path.isdir(folder) else []

    def is_outdated(self) -> bool:
        return any(stamps.stamp(path) != known for path, known in self._stamps.items())


class TaskRunner:
    """Knows one such program, and the file in which it finds its scripts."""

    def __init__(self, reader: ProjectFileReader) -> None:
        self._reader = reader

    def called_by(self, words: list[str], folder: str) -> list[ProjectScript] | None:
        """The scripts that this command would run, in order. None if it is no call of this program."""
        raise NotImplementedError

    def names(self, folder: str) -> list[str]:
        """Those of the scripts in this folder."""
        raise NotImplementedError

    def scripts(self, name: str, folder: str) -> list[ProjectScript]:
        """With those that it needs first."""
        raise NotImplementedError

    def checking_scripts(self, folder: str) -> Iterator[list[ProjectScript]]:
        """Those whose name says that they check."""
        for name in self.names(folder):
            if _CHECKING.search(name) and not _NOT_CHECKING.search(name):
                yield self.scripts(name, folder)


def value_of(options: tuple[str, ...], words: list[str]) -> str | None:
    """That of the first such option, in either spelling."""
    for word, following in zip(words, [*words[1:], ""], strict=True):
        name, has_value, value = word.partition("=")
        if name in options:
            return value if has_value else following
    return None


def operands(words: list[str], options_with_value: tuple[str, ...]) -> list[str]:
    pairs = zip(["", *words], words, strict=False)
    return [word for before, word in pairs if not word.startswith("-") and before not in options_with_value]
