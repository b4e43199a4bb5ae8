"""Edits to real files, each with its right answer."""

import itertools
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from measure import corpora
from support.projects import use_server
from support.sandbox import Sandbox

# A statement that takes a number. With a string it has one error, and it never draws a hint.
_STATEMENTS = {".py": "chr({})", ".ts": "Math.abs({});"}
_OLD_ERRORS = 3


class Subject(NamedTuple):
    file: str
    # A pattern for the name of the function whose body is edited.
    function: str = r"\w+"
    has_old_errors: bool = False

    @property
    def label(self) -> str:
        return f"`{Path(self.file).name}`, {'old errors' if self.has_old_errors else 'wholly clean'}"


class Corpus(NamedTuple):
    copy: Callable[[Path], Path]
    with_old_errors: Subject
    wholly_clean: Subject

    @property
    def subjects(self) -> list[Subject]:
        return [self.with_old_errors, self.wholly_clean]


HTTPX = Corpus(
    corpora.httpx,
    Subject("httpx/_client.py", "_port_or_default", has_old_errors=True),
    Subject("httpx/_urlparse.py", "PERCENT"),
)
ZOD = Corpus(
    corpora.zod,
    Subject("src/v4/core/util.ts", "nullish", has_old_errors=True),
    Subject("src/v4/locales/en.ts", "getSizing"),
)


class Edit(NamedTuple):
    transition: str
    file: str
    text: str
    # The line of the error that it introduces, if it does.
    introduced: list[int]


class Script:
    """Rewrites one line in a function's body. No text comes twice, so no cache can have the answer."""

    def __init__(self, root: Path, subject: Subject) -> None:
        self.subject = subject
        self._statement = _STATEMENTS[Path(subject.file).suffix]
        self._numbers = itertools.count(1)
        text = (root / subject.file).read_text()
        header = re.search(rf"^( *)(?:export )?(?:def|function) {subject.function}\(.*[:{{]\n", text, re.M)
        assert header, f"{subject.file} has no function {subject.function}"
        self._head, self._tail = f"{text[: header.end()]}{header[1]}    ", text[header.end() :]
        if subject.has_old_errors:
            self._tail += f"{self._statement.format(repr('old'))}\n" * _OLD_ERRORS
        self.start = self._edit("start", broken=False)

    def round(self) -> list[Edit]:
        return [
            self._edit("clean to broken", broken=True),
            self._edit("broken to clean", broken=False),
            self._edit("clean to clean", broken=False),
        ]

    def _edit(self, transition: str, *, broken: bool) -> Edit:
        number = next(self._numbers)
        statement = self._statement.format(f'"{number}"' if broken else number)
        introduced = [self._head.count("\n") + 1] if broken else []
        return Edit(transition, self.subject.file, f"{self._head}{statement}\n{self._tail}", introduced)


def check_out(box: Sandbox, name: str, corpus: Corpus, server: str) -> Path:
    """A copy of the corpus for that server. It is a git work tree, since hermes checks no other file."""
    root = corpus.copy(box.folder / name)
    subprocess.run(["git", "init", "--quiet", root], check=True)
    use_server(box, server, root)
    return root


def prepare(root: Path, subject: Subject) -> Script:
    """Put the file in the state from which its script starts."""
    script = Script(root, subject)
    (root / subject.file).write_text(script.start.text)
    return script
