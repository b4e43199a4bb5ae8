"""Which files an edit can affect. A sweep asks about no other."""

from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

from lspfleet.workers.check.blind_spots import BlindSpotFinder
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.check.sweep_order import OldAndNewText
from lspfleet.workers.check.sweep_throttle import SweepThrottle
from lspfleet.workers.sync.documents import Overlay


class UnboundedReach(Exception):
    """The edit may affect any file. The message says why, for the log."""


class SourceChanges(NamedTuple):
    """How the sources differ from an earlier state."""

    edits: Mapping[str, OldAndNewText]
    # What shows a server that state.
    overlay: Overlay


class AffectedFiles(NamedTuple):
    """The files that are known so far to need a check."""

    paths: set[str]
    # Whether the edited files look as they did to any other, even in a project that this server lacks.
    is_private: bool = False


class ReachAnalysis:
    """Proves that an edit leaves most files as they were. This base proves nothing."""

    def __init__(self, coverage: Coverage, blind_spots: BlindSpotFinder) -> None:
        self._coverage = coverage
        self._checker = coverage.checker
        self._blind_spots = blind_spots

    def affected(self, change: SourceChanges, throttle: SweepThrottle) -> AsyncIterator[AffectedFiles]:
        """The nearest files come first, and the last item has all. Raises UnboundedReach."""
        raise UnboundedReach("its language has no way to tell")
