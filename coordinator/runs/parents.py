"""The earlier states that a run is compared with once it has brought in commits. It runs off the loop.

An error is the run's if none of them had it: neither the checkout before the run, nor any of those commits.
"""

import os
from collections.abc import Mapping
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.state.writes import History, Writes
from lspfleet.coordinator.worktrees import changes
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.coordinator.worktrees.listing import CheckedFiles
from lspfleet.coordinator.worktrees.since import changes_since
from lspfleet.errors import FleetError
from lspfleet.files.checkouts import is_within

# By real path, the changes that lead from an earlier state to the present.
Undone = Mapping[str, TextChange]


class OpenWork(NamedTuple):
    """What a conversation has done that the project's checks have yet to pass."""

    own: History
    brought_in: History
    both: History

    @classmethod
    def of(cls, writes: Writes) -> "OpenWork":
        return cls(writes.not_passed(), writes.brought_in(), writes.not_passed_with_git())


def earlier_states(
    git: Git, work: OpenWork, parents: list[str], interest: CheckedFiles, folder: str
) -> list[Undone]:
    """The nearest comes first. There is only one if only the run's own writes can have broken anything."""
    own = changes.net_of(folder, work.own)
    inside = {path: each for path, each in work.brought_in.items() if is_within(path, git.top)}
    if not (brought_in := changes.net_of(folder, inside)):
        return [own]
    states: list[dict[str, TextChange]] = []
    for commit in parents:
        with tolerating(FleetError):  # it may have been pruned
            states.append(changes_since(git, commit, interest, folder))
            if _is_only(own, states[-1]):
                return [own]
    # Such a file has come from a stash, where it was not tracked.
    untracked = {
        path
        for path in brought_in.keys() - own.keys()
        if os.path.lexists(path) and all(path in each and each[path].old.kind == "absent" for each in states)
    }
    states = [{path: each[path] for path in each.keys() - untracked} for each in states]
    if not states or any(_is_only(own, each) for each in states):
        return [own]
    return sorted([changes.net_of(folder, work.both), *states], key=len)


def _is_only(own: Undone, differences: Undone) -> bool:
    return all(path in own and own[path].old == each.old for path, each in differences.items())
