"""What changed on disk and when, so that an earlier answer can be reused exactly where it still holds."""

import collections
import hashlib
import itertools
import time
from collections.abc import Callable, Iterator, Mapping

from lspfleet.findings.answer import Answer

ABSENT = b"absent"
_REMEMBERED_CHANGES = 1000
_REMEMBERED_FILES = 50_000
# The answers for now and for before the edit, and one to spare.
_ANSWERS_PER_FILE = 3
_REMEMBERED_CONTENTS = 32
_LARGEST_REMEMBERED_CONTENT = 2**18

# Given a path and two contents for it, where we have them: whether other files may tell them apart.
Shows = Callable[[str, bytes | None, bytes | None], bool]


def digest(data: bytes | None) -> bytes:
    return ABSENT if data is None else hashlib.sha1(data, usedforsecurity=False).digest()


class AnswerCache:
    """Keeps a server's answers, with what has changed on disk since each."""

    def __init__(self) -> None:
        # The number of changes so far. It names one state of the disk.
        self.generation = 0
        # Each change's path, and the digest of what it replaced if we had seen that.
        self._changes: collections.deque[tuple[str, bytes | None]] = collections.deque(
            maxlen=_REMEMBERED_CHANGES
        )
        self._digests: dict[str, bytes] = {}
        self._contents: dict[bytes, bytes] = {}
        self._answers: dict[str, dict[int, Answer]] = {}
        # When each answer for the present generation came, in nanoseconds of the wall clock.
        self._answered: list[tuple[int, str]] = []

    def saw(self, path: str, content: bytes) -> None:
        """Record what a file holds. It is a change if it was known to hold something else."""
        new = digest(content)
        if self._digests.get(path, new) != new:
            self.changed(path)
        self._digests[path] = new
        if len(content) <= _LARGEST_REMEMBERED_CONTENT:
            self._contents[new] = self._contents.pop(new, content)
            if len(self._contents) > _REMEMBERED_CONTENTS:
                del self._contents[next(iter(self._contents))]

    def knows(self, path: str) -> bool:
        return path in self._digests

    def learn(self, digests: Mapping[str, bytes], generation: int) -> None:
        """What files held in that generation."""
        if (replaced := self.replaced_since(generation)) is not None:
            for path in digests.keys() - replaced.keys():
                self._digests.setdefault(path, digests[path])

    def holds(self, path: str, content: bytes) -> bool:
        return self._digests.get(path) == digest(content)

    def doubt_since(self, moment: int) -> None:
        """A closed file was written then. The server may have read it for any later answer, or not."""
        while self._answered and self._answered[-1][0] > moment:
            self._answers.get(self._answered.pop()[1], {}).pop(self.generation, None)

    def changed(self, path: str, *, created: bool = False) -> None:
        self._changes.append((path, self._digests.pop(path, ABSENT if created else None)))
        self.generation += 1
        self._answered.clear()

    def changed_since(self, generation: int) -> list[str]:
        return [path for path, _ in itertools.islice(reversed(self._changes), self.generation - generation)]

    def replaced_since(self, generation: int) -> dict[str, bytes | None] | None:
        """The files that have changed, with the digest that each had then. None if that is too long ago."""
        since = self.generation - generation
        # Going backwards, each path ends up with what its first change replaced.
        return dict(itertools.islice(reversed(self._changes), since)) if since <= len(self._changes) else None

    def remember(self, path: str, answer: Answer) -> None:
        answers = self._answers[path] = self._answers.pop(path, {})
        if self.generation not in answers:
            self._answered.append((time.time_ns(), path))
        answers[self.generation] = answer
        if len(answers) > _ANSWERS_PER_FILE:
            del answers[min(answers)]
        if len(self._answers) > _REMEMBERED_FILES:
            del self._answers[next(iter(self._answers))]

    def retract(self, path: str) -> None:
        """The server has had second thoughts about the file."""
        self._answers.get(path, {}).pop(self.generation, None)

    def current(self, path: str) -> Answer | None:
        return self._answers.get(path, {}).get(self.generation)

    def history(self, path: str) -> Iterator[tuple[int, Answer]]:
        """The file's answers and their generations, the latest first."""
        return reversed(self._answers.get(path, {}).items())

    def differences(self, generation: int, baselines: Mapping[str, bytes], shows: Shows) -> set[str] | None:
        """Compares the disk of that generation with today's, in which the edited files have these digests.

        Returns the files that differ in what only they can see, or None if any differs in more.
        """
        if (then := self.replaced_since(generation)) is None:
            return None
        differing = set()
        for path in {*then, *baselines}:
            was = then.get(path, self._digests.get(path))
            wanted = baselines.get(path, self._digests.get(path))
            if was is None or was != wanted:
                if shows(path, self._contents.get(was or b""), self._contents.get(wanted or b"")):
                    return None
                differing.add(path)
        return differing
