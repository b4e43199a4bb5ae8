"""What Deno cannot see: the modules that it has yet to download. Its server is told to download none."""

from lspfleet.findings.answer import Answer
from lspfleet.languages.typescript.blind_spots import UNTYPED, with_codes
from lspfleet.workers.check.blind_spots import BlindSpot, BlindSpotFinder, Edits

_NOT_INSTALLED = frozenset({"no-cache", "not-installed-jsr", "not-installed-npm"})


class DenoBlindSpots(BlindSpotFinder):
    """Finds the modules that Deno has yet to download."""

    def examine(self, path: str, answer: Answer, edits: Edits) -> BlindSpot | None:
        if not (missing := with_codes(answer, _NOT_INSTALLED)):
            return None
        cause = f"modules that the project imports are not downloaded, so {self._name} checks no use of them"
        remedy = self._run("deno install", self._launch.root)
        reason = f"{cause}. {remedy}, or `deno cache FILE` for those that its config does not list"
        return BlindSpot(reason, missing + with_codes(answer, UNTYPED))
