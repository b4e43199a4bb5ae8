"""The earlier states that a run is compared with, and who else has written since. It runs off the loop.

Once a run has brought in commits, an error is its own if neither they nor the checkout had it.
"""

import itertools
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.state.writes import History, WriteRows
from lspfleet.coordinator.worktrees import changes
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.coordinator.worktrees.listing import CheckerFileFilter
from lspfleet.coordinator.worktrees.since import changes_since
from lspfleet.coordinator.worktrees.states import CheckoutState
from lspfleet.coordinator.worktrees.work_tree import WorkTree
from lspfleet.errors import FleetError, Unavailable
from lspfleet.files import sources, texts
from lspfleet.files.checkouts import is_within
from lspfleet.files.stamps import last_change

# By real path, the changes that lead from an earlier state to the present.
Undone = Mapping[str, TextChange]


class UnpassedWrites(NamedTuple):
    """What a conversation has done that the project's checks have yet to pass."""

    own: History
    brought_in: History
    both: History
    # When the first of it was noticed, in nanoseconds of the wall clock.
    since: int

    @classmethod
    def of(cls, writes: WriteRows) -> "UnpassedWrites":
        return cls(
            writes.not_passed(), writes.brought_in(), writes.not_passed_with_git(), writes.open_since()
        )

    def written_by_others(self, tree: WorkTree, state: CheckoutState) -> set[str]:
        """The other files that somebody may have changed meanwhile. An error about one is in doubt."""
        files = (f"{tree.listing.top}/{name}" for name, each in state.files.items() if not each.is_unread)
        # The conversation may have moved or rewritten such a file since.
        seen = {path for path, moment in tree.outside_writes.copy().items() if moment > self.since}
        return seen | {path for path in files if path not in self.both and last_change(path) > self.since}

    def rewritten_by_others(self) -> set[str]:
        """Its own files that somebody else has written to, between its steps or after the last."""

        def is_so(path: str, history: list[TextChange]) -> bool:
            if any(first.new != second.old for first, second in itertools.pairwise(history)):
                return True
            with tolerating(Unavailable):
                is_text = history[-1].new.kind == "content" and not os.path.islink(path)
                return is_text and history[-1].new.digest != texts.name_of(sources.read_bytes(path))
            return False

        return {path for path, history in self.both.items() if is_so(path, history)}


class MergeParents:
    """The commits that a run has brought into one checkout."""

    def __init__(
        self, git: Git, work: UnpassedWrites, commits: list[str], interest: CheckerFileFilter, folder: str
    ) -> None:
        self._work = work
        self._folder = folder
        self._own = changes.net_of(folder, work.own)
        inside = {path: each for path, each in work.brought_in.items() if is_within(path, git.top)}
        self._brought_in = changes.net_of(folder, inside)
        found = []
        for commit in commits if self._brought_in else ():
            with tolerating(FleetError):  # it may have been pruned
                found.append(changes_since(git, commit, interest, folder))
        # Such a file has come from a stash, where it was not tracked.
        untracked = {
            path
            for path in self._brought_in.keys() - self._own.keys()
            if os.path.lexists(path)
            and all(path in each and each[path].old.kind == "absent" for each in found)
        }
        self._states = [{path: each[path] for path in each.keys() - untracked} for each in found]

    def before_the_run(self) -> list[Undone]:
        """For all errors of the run. The nearest state comes first."""
        if not self._states or self._is_a_commit_with_own_work():
            return [self._own]
        return _nearest_first([changes.net_of(self._folder, self._work.both), *self._states])

    def before_the_merge(self, *, has_earlier_work: bool) -> list[Undone]:
        """For the errors that no step was asked about. Work on top of one commit has none."""
        if not self._states or (self._is_a_commit_with_own_work() and not has_earlier_work):
            return []
        later = {
            path: self._work.both[path][self._work.both[path].index(self._work.brought_in[path][0]) :]
            for path in self._brought_in
        }
        return _nearest_first([changes.net_of(self._folder, later), *self._states])

    def _is_a_commit_with_own_work(self) -> bool:
        own = self._own
        return any(all(path in own and own[path].old == e[path].old for path in e) for e in self._states)


def _nearest_first(states: Iterable[Undone]) -> list[Undone]:
    return sorted(states, key=len)
