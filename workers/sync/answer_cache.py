"""What changed on disk and when, so that an earlier answer can be reused exactly where it still holds."""

import collections
import hashlib
import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

from lspfleet.protocol.results import Diagnostic

ABSENT = b"absent"
_REMEMBERED_CHANGES = 1000
_REMEMBERED_FILES = 2000
# The answers for now and for before the edit, and one to spare.
_ANSWERS_PER_FILE = 3
_REMEMBERED_CONTENTS = 32
_LARGEST_REMEMBERED_CONTENT = 2**18

# Given a path and two contents for it: whether other files can tell them apart.
Shows = Callable[[str, bytes, bytes], bool]


class Answer(NamedTuple):
    diagnostics: list[Diagnostic]
    # The text that they are about. It is not kept where there are none.
    text: str
    # Why it cannot be trusted, if it cannot.
    doubt: str | None = None


def digest(data: bytes | None) -> bytes:
    return ABSENT if data is None else hashlib.sha1(data, usedforsecurity=False).digest()


class AnswerCache:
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

    def holds(self, path: str, content: bytes) -> bool:
        return self._digests.get(path) == digest(content)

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

    def before(self, path: str, baselines: Mapping[str, bytes], shows: Shows) -> Answer | None:
        """An answer from when the disk was as it is now, except that the edited files had these digests.

        Other files may have differed too, in what only they can see.
        """

        def was_alike(each: str, digest_then: bytes | None) -> bool:
            wanted = baselines.get(each, self._digests.get(each))
            if wanted is None or digest_then is None or wanted == digest_then:
                return wanted is not None and digest_then is not None
            old, new = self._contents.get(digest_then), self._contents.get(wanted)
            return each != path and old is not None and new is not None and not shows(each, old, new)

        for generation, answer in reversed(self._answers.get(path, {}).items()):
            since = self.generation - generation
            if since <= len(self._changes) and not answer.doubt:
                # Going backwards, each path ends up with what its first change replaced.
                then = dict(itertools.islice(reversed(self._changes), since))
                if all(
                    was_alike(each, then.get(each, self._digests.get(each))) for each in {*then, *baselines}
                ):
                    return answer
        return None
