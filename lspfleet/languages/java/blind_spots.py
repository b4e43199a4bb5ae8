"""The code that Lombok writes, where jdtls does not see it."""

import os
import re
from collections.abc import Collection

from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.files.paths import text_or_empty
from lspfleet.findings.answer import Answer
from lspfleet.workers.check.blind_spots import BlindSpot, BlindSpotFinder, Edits
from lspfleet.workers.check.coverage import Coverage

_PROBE = "\n@lombok.Getter class LombokProbe { int value; int copy = getValue(); }\n"
# What is said of a class whose generated members are missing.
_ABOUT_A_MISSING_MEMBER = re.compile(
    r"is undefined|does not define|blank final field|cannot be resolved|must implement the inherited"
    r"|is not applicable for the arguments|is not visible|Lombok"
)
_UNSEEN = (
    "jdtls does not see the code that Lombok writes, so no use of that is checked. It needs a recent Lombok"
    " from Maven Central. Run the project's build"
)


class JavaBlindSpots(BlindSpotFinder):
    """Finds the errors that only say that Lombok is not at work."""

    def __init__(self, coverage: Coverage) -> None:
        super().__init__(coverage)
        # None until a trial has shown it.
        self._sees_lombok: bool | None = None
        # For one state of the disk, the sources that use Lombok.
        self._users: tuple[int, list[str]] | None = None

    async def prepare(self, paths: Collection[str]) -> None:
        """Its agent often fails with a newer jdtls, and says so only in a log."""
        if self._sees_lombok is not None:
            return
        async with self._checker.turn(alone=True):
            for path in self._lombok_users()[:1]:
                with tolerating(Unavailable):
                    answer = await self._checker.diagnose(path, {path: text_or_empty(path) + _PROBE})
                    failed = any("LombokProbe" in each["message"] for each in answer.diagnostics)
                    self._sees_lombok = None if answer.doubt else not failed

    def examine(self, path: str, answer: Answer, edits: Edits) -> BlindSpot | None:
        suspects = [each for each in answer.diagnostics if _ABOUT_A_MISSING_MEMBER.search(each["message"])]
        if self._sees_lombok or not suspects or not (users := self._lombok_users()):
            return None
        classes = {os.path.basename(each).removesuffix(".java") for each in users}
        excused = [
            each
            for each in suspects
            if path in users or not classes.isdisjoint(re.findall(r"\w+", each["message"]))
        ]
        return BlindSpot(_UNSEEN, excused) if excused else None

    def _lombok_users(self) -> list[str]:
        generation = self._checker.cache.generation
        if not (self._users and self._users[0] == generation):
            sources = self._checker.barrier.scan.files((".java",))
            self._users = generation, [path for path in sources if "lombok." in text_or_empty(path)]
        return self._users[1]
