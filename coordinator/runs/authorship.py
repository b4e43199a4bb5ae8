"""Whose doing each difference between two states is. It asks git, so it runs off the loop.

1. What a conversation is known to have written is that conversation's.
2. A text that a commit already held was brought in. What is wrong with the result is found at the stop.
3. A file that another conversation is editing, or that only its command names, is left to that one.
4. A file that only this step's command names is certainly its own.
5. Any other may be its own, and just as well a person's or another conversation's.
"""

import os
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.state.baselines import SavedText, TextChange
from lspfleet.coordinator.state.writes import History
from lspfleet.coordinator.worktrees import changes, commits
from lspfleet.coordinator.worktrees.arrivals import CommitArrivals, Texts
from lspfleet.coordinator.worktrees.differences import as_texts
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.coordinator.worktrees.states import CheckoutState
from lspfleet.errors import Unavailable


class AuthorshipEvidence(NamedTuple):
    """What is known of the time between the states. Paths are real paths."""

    # When the first state was taken, in nanoseconds of the wall clock.
    since: int
    # The writes that are answered for already, whoever made them.
    claims: History
    # The files whose edit is still under way, whoever makes it.
    being_edited: Collection[str]
    # Whether our command names a file, and whether another's does that has not been running for long.
    is_named: Callable[[str], bool]
    is_named_by_rival: Callable[[str], bool]
    # Our command seems only to read, and another conversation has one under way that does not.
    is_bystander: bool


class WriteAttribution(NamedTuple):
    """Who wrote each file that changed during a step, by real path."""

    # What the step wrote, and what it may have written.
    certain: dict[str, TextChange]
    doubtful: dict[str, TextChange]
    # What git made of each file that it changed, and the commits that this came from.
    brought_in: dict[str, TextChange]
    sources: list[str]
    # What cannot be judged now: another conversation is expected to claim it, or git has put it aside.
    contested: dict[str, TextChange]
    # The files that were written at all, even if they hold the same again.
    rewritten: set[str]
    # By each commit that the step made, its nearest ancestors that the step did not make.
    own_commits: dict[str, list[str]]


def judge(
    git: Git,
    folder: str,
    then: CheckoutState,
    now: CheckoutState,
    differences: Mapping[str, TextChange],
    evidence: AuthorshipEvidence,
) -> WriteAttribution:
    written = {}
    for path, (old, new) in differences.items():
        for write in evidence.claims.get(path, ()):
            old = changes.carried_over(folder, write, onto=old)
        is_claimed = new.kind == "unknown" and path in evidence.claims
        if TextChange(old, new).is_real and not is_claimed:
            written[path] = TextChange(old, new)
    rewritten = {os.path.join(git.top, name) for name in then.rewritten(now)}
    verdict = WriteAttribution({}, {}, {}, [], {}, rewritten, {})
    rest = written
    if commits.has_repository(git.top):
        with tolerating(Unavailable):
            arrivals = CommitArrivals(git, then.marks, now.marks, evidence.since)
            rest = _without_git(git, folder, arrivals, written)
            verdict.sources.extend(arrivals.sources)
            verdict.own_commits.update({name: arrivals.new.bases([name]) for name in arrivals.new.made})
            aside = _put_aside(git, folder, arrivals, then) if verdict.own_commits else {}
            verdict.contested.update({path: each for path, each in aside.items() if path not in rest})
    for path, change in written.items():
        if rest.get(path) != change:
            verdict.brought_in[path] = TextChange(change.old, rest[path].old if path in rest else change.new)
    for path, change in rest.items():
        is_named = evidence.is_named(path)
        is_rivals = path in evidence.being_edited or evidence.is_named_by_rival(path)
        if is_named and not is_rivals:
            verdict.certain[path] = change
        elif not is_named and (is_rivals or evidence.is_bystander):
            verdict.contested[path] = change
        else:
            verdict.doubtful[path] = change
    return verdict


def _put_aside(git: Git, folder: str, arrivals: CommitArrivals, then: CheckoutState) -> dict[str, TextChange]:
    """What the step wrote, and at once stashed or left behind on a branch."""
    texts = arrivals.put_aside()
    before = as_texts(git, folder, {name: then.files[name] for name in texts if name in then.files})
    return {
        f"{git.top}/{name}": TextChange(before.get(name, SavedText("absent")), changes.stored(folder, text))
        for name, text in texts.items()
    }


def _without_git(
    git: Git, folder: str, arrivals: CommitArrivals, written: dict[str, TextChange]
) -> dict[str, TextChange]:
    """The changes that are left when those from commits have been made."""
    files = {
        path.removeprefix(f"{git.top}/"): each
        for path, each in written.items()
        if "packages" not in (each.old.kind, each.new.kind)
    }
    if not files:
        return written
    deleted = {name for name, each in files.items() if each.new.kind == "absent"}
    # Hashing reads all of a file. One that is too large to save may be data of any size, unless git has it.
    unsaved = {name for name, each in files.items() if each.new.kind == "unknown"}
    untracked = unsaved and unsaved - git.indexed().keys()
    plain = [name for name, each in files.items() if each.is_plain and name not in untracked]
    whole = arrivals.whole_files(plain, deleted)
    rest = {path: each for path, each in written.items() if path.removeprefix(f"{git.top}/") not in whole}
    texts: dict[str, Texts] = {}
    for name in files.keys() - whole:
        with tolerating(Unavailable):
            texts[name] = changes.content(folder, files[name].old), changes.content(folder, files[name].new)
    for name, expected in arrivals.merged(texts).items():
        path = f"{git.top}/{name}"
        if expected == texts[name][1]:
            del rest[path]
        elif expected != texts[name][0] and rest[path].is_plain:
            rest[path] = rest[path]._replace(old=changes.stored(folder, expected))
    return rest
