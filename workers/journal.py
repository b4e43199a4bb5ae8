"""What changed on disk and when, so that an earlier answer can be reused exactly where it still holds."""

import collections
import hashlib
import itertools
from collections.abc import Mapping
from typing import NamedTuple

from lspfleet import wire

ABSENT = b"absent"
_REMEMBERED_CHANGES = 1000
_REMEMBERED_FILES = 2000
# The answers for now and for before the edit, and one to spare.
_ANSWERS_PER_FILE = 3


class Answer(NamedTuple):
    diagnostics: list[wire.Message]
    # The text that they are about. It is not kept where there are none.
    text: str
    # Why it cannot be trusted, if it cannot.
    doubt: str | None = None


def digest(data: bytes | None) -> bytes:
    return ABSENT if data is None else hashlib.sha1(data, usedforsecurity=False).digest()


class Journal:
    def __init__(self) -> None:
        # The number of changes so far. It names one state of the disk.
        self.generation = 0
        # Each change's path, and the digest of what it replaced if we had seen that.
        self._changes: collections.deque[tuple[str, bytes | None]] = collections.deque(
            maxlen=_REMEMBERED_CHANGES
        )
        self._digests: dict[str, bytes] = {}
        self._answers: dict[str, dict[int, Answer]] = {}

    def saw(self, path: str, content: bytes) -> None:
        """Record what a file holds. It is a change if it was known to hold something else."""
        new = digest(content)
        if self._digests.get(path, new) != new:
            self.changed(path)
        self._digests[path] = new

    def changed(self, path: str, *, created: bool = False) -> None:
        self._changes.append((path, self._digests.pop(path, ABSENT if created else None)))
        self.generation += 1

    def changed_since(self, generation: int) -> list[str]:
        return [path for path, _ in itertools.islice(reversed(self._changes), self.generation - generation)]

    def remember(self, path: str, answer: Answer) -> None:
        answers = self._answers[path] = self._answers.pop(path, {})
        answers[self.generation] = answer
        if len(answers) > _ANSWERS_PER_FILE:
            del answers[min(answers)]
        if len(self._answers) > _REMEMBERED_FILES:
            del self._answers[next(iter(self._answers))]

    def current(self, path: str) -> Answer | None:
        return self._answers.get(path, {}).get(self.generation)

    def before(self, path: str, baselines: Mapping[str, bytes]) -> Answer | None:
        """An answer from when the disk was as it is now, except that the edited files had these digests."""
        for generation, answer in reversed(self._answers.get(path, {}).items()):
            since = self.generation - generation
            if since <= len(self._changes) and not answer.doubt:
                # Going backwards, each path ends up with what its first change replaced.
                then = dict(itertools.islice(reversed(self._changes), since))
                if all(
                    (wanted := baselines.get(each, self._digests.get(each))) is not None
                    and then.get(each, self._digests.get(each)) == wanted
                    for each in then.keys() | baselines.keys()
                ):
                    return answer
        return None
