"""Whose doing each difference between two states is. It asks git, so it runs off the loop."""

import os
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.state.baselines import Text, TextChange
from lspfleet.coordinator.state.writes import History
from lspfleet.coordinator.worktrees import changes, history
from lspfleet.coordinator.worktrees.differences import as_texts
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.coordinator.worktrees.states import State
from lspfleet.errors import Unavailable


class Evidence(NamedTuple):
    """What the ledger knows of the time between the states. Paths are real paths."""

    # The writes that are answered for already, whoever made them.
    claims: History
    # The files whose edit is still under way, whoever makes it.
    being_edited: Collection[str]
    # Whether another conversation's step is under way, and whether ours began after all such.
    has_rival: bool
    began_last: bool
    # Whether our command names a file, and whether another's does that has not been running for long.
    is_named: Callable[[str], bool]
    is_named_by_rival: Callable[[str], bool]
    git_calls: list[history.GitCall]


class Attribution(NamedTuple):
    """Who wrote each file that changed during a step, by real path."""

    # What the step wrote, and what it may have written.
    certain: dict[str, TextChange]
    doubtful: dict[str, TextChange]
    # Those that another conversation's step must answer for as well.
    shared: set[str]
    # What git made of each file that it changed.
    brought_in: dict[str, TextChange]
    # What cannot be judged now: another conversation is expected to claim it, or git has put it aside.
    contested: dict[str, TextChange]
    # The files that were written at all, even if they hold the same again.
    rewritten: set[str]


NO_CHANGE = Attribution({}, {}, set(), {}, {}, set())


def judge(
    git: Git, folder: str, then: State, now: State, differences: Mapping[str, TextChange], evidence: Evidence
) -> Attribution:
    written = {}
    for path, (old, new) in differences.items():
        for write in evidence.claims.get(path, ()):
            old = changes.carried_over(folder, write, onto=old)
        is_claimed = new.kind == "unknown" and path in evidence.claims
        if TextChange(old, new).is_real and not is_claimed:
            written[path] = TextChange(old, new)
    rest = _without_git(git, folder, then, now, written, evidence)
    brought_in = {
        path: TextChange(each.old, rest[path].old if path in rest else each.new)
        for path, each in written.items()
        if rest.get(path) != each
    }
    rewritten = {os.path.join(git.top, name) for name in then.rewritten(now)}
    verdict = Attribution({}, {}, set(), brought_in, {}, rewritten)
    if then.marks != now.marks:
        aside = _put_aside(git, folder, then, now)
        verdict.contested.update({path: each for path, each in aside.items() if path not in rest})
    for path, change in rest.items():
        is_named = evidence.is_named(path)
        if not is_named and (path in evidence.being_edited or evidence.is_named_by_rival(path)):
            verdict.contested[path] = change
            continue
        # Another checkout may use the same packages.
        is_certain = is_named or (path.startswith(f"{git.top}/") and not evidence.has_rival)
        (verdict.certain if is_certain else verdict.doubtful)[path] = change
        if not (is_certain or evidence.began_last):
            verdict.shared.add(path)
    return verdict


def _put_aside(git: Git, folder: str, then: State, now: State) -> dict[str, TextChange]:
    """What the step wrote, and at once stashed or left behind on a branch."""
    texts = history.Arrivals(git, then.marks, now.marks, []).put_aside()
    before = as_texts(git, folder, {name: then.files[name] for name in texts if name in then.files})
    return {
        os.path.join(git.top, name): TextChange(
            before.get(name, Text("absent")), changes.stored(folder, text)
        )
        for name, text in texts.items()
    }


def _without_git(
    git: Git, folder: str, then: State, now: State, written: dict[str, TextChange], evidence: Evidence
) -> dict[str, TextChange]:
    if not (written and history.has_repository(git.top)):
        return written
    texts: dict[str, history.Texts] = {}
    for path, (old, new) in written.items():
        with tolerating(Unavailable):
            if "packages" not in (old.kind, new.kind):
                texts[os.path.relpath(path, git.top)] = (
                    changes.content(folder, old),
                    changes.content(folder, new),
                )
    rest = dict(written)
    for name, expected in (
        history.Arrivals(git, then.marks, now.marks, evidence.git_calls).without(texts).items()
    ):
        if expected == texts[name][1]:
            del rest[os.path.join(git.top, name)]
        elif expected != texts[name][0] and rest[os.path.join(git.top, name)].is_plain:
            path = os.path.join(git.top, name)
            rest[path] = rest[path]._replace(old=changes.stored(folder, expected))
    return rest
