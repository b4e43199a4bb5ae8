"""What git brought into a work tree from commits, between two moments. That is nobody's doing."""

import itertools
import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.errors import Unavailable
from lspfleet.files import checkouts
from lspfleet.files.merging import carried_over, distance

_MOST_ENTRIES = 1000
_MOST_STASHES = 20
# So many entries of the reflog mark a place in it.
_MARKING = 4
# These make a commit of what is new.
_OWN_WORK = ("commit", "am", "revert")
CONFLICT = b"<<<<<<< "

# A file's text before and after. None where it is absent.
Texts = tuple[bytes | None, bytes | None]


class GitCall(NamedTuple):
    """A git command in a step that can bring in files from commits."""

    verb: str
    # Its arguments that may name a commit.
    words: list[str]


class _ReflogEntry(NamedTuple):
    """One move of HEAD."""

    commit: str
    is_own_work: bool


class Marks(NamedTuple):
    """Where a repository stood."""

    # Of the files that change when the others do.
    stamps: list[int]
    # The latest entries of HEAD's reflog, and the stashes, newest first.
    reflog: list[str]
    stashes: list[str]


NO_MARKS = Marks([], [], [])


def has_repository(top: str) -> bool:
    return os.path.lexists(os.path.join(top, ".git"))


def marks(git: Git, last: Marks) -> Marks:
    own, shared = checkouts.git_folders(git.top)
    logs = (
        f"{own}/logs/HEAD",
        f"{shared}/logs/refs/stash",
        *(f"{e}/reftable/tables.list" for e in (own, shared)),
    )
    found = [os.stat(each) for each in logs if os.path.exists(each)]
    stamps = [each.st_ctime_ns ^ each.st_size << 32 for each in found]
    if stamps == last.stamps:
        return last
    stashes: list[str] = []
    with tolerating(Unavailable):  # it fails if there is none
        stashes = git.lines("rev-list", "-g", f"-{_MOST_STASHES}", "refs/stash", "--")
    return Marks(stamps, _reflog(git, _MARKING), stashes)


def _reflog(git: Git, count: int) -> list[str]:
    with tolerating(Unavailable):  # before the first commit
        entries = git.lines("log", "-g", f"-{count}", "--date=unix", "--format=%H %gd %gs", "HEAD", "--")
        # Of its message, only the command is kept.
        return [" ".join(each.split(" ")[:3]) for each in entries]
    return []


class Arrivals:
    """One step's dealings with git."""

    def __init__(self, git: Git, before: Marks, after: Marks, calls: Collection[GitCall]) -> None:
        """The `calls` are those in the step's command. A script's show only by HEAD and the stashes."""
        self._git = git
        self._before = before
        self._after = after
        self._calls = calls

    def without(self, changes: Mapping[str, Texts]) -> dict[str, bytes | None]:
        """By path from the top, the text before the step as it would be had git alone been at work."""
        expected = {path: old for path, (old, _) in changes.items()}
        if self._before == self._after and not self._calls:
            return expected
        with tolerating(Unavailable):
            moves = [*self._moves_of_head(), *self._moves_of_stashes(), *self._merges()]
            for source, target in moves:
                waiting = [path for path in changes if expected[path] != changes[path][1]]
                found = self._git.contents(
                    f"{each}:{path}" for path in waiting for each in (source, target) if each
                )
                for path in waiting:
                    moved = carried_over(
                        found.get(f"{source}:{path}"), found.get(f"{target}:{path}"), expected[path]
                    )
                    # HEAD can move and leave the files alone.
                    if distance(moved, changes[path][1]) < distance(expected[path], changes[path][1]):
                        expected[path] = moved
            restored = self._restored(
                {path: new for path, (_, new) in changes.items() if new != expected[path]}
            )
            for path, (old, new) in changes.items():
                if path in restored or (moves and CONFLICT in (new or b"") and CONFLICT not in (old or b"")):
                    expected[path] = new
        return expected

    def put_aside(self) -> dict[str, bytes]:
        """By path from the top, the texts in the commits and stashes that the step made and then left."""
        entries = [_entry(each) for each in self._after.reflog if each not in self._before.reflog]
        since_left = itertools.dropwhile(lambda each: each.is_own_work, entries)
        left = [each.commit for each in since_left if each.is_own_work][::-1]
        stashes = [each for each in self._after.stashes if each not in self._before.stashes]
        texts: dict[str, bytes] = {}
        for commit in left + stashes:
            with tolerating(Unavailable):
                paths = self._git.names("diff-tree", "-r", "--name-only", f"{commit}^", commit)
                found = self._git.contents(f"{commit}:{path}" for path in paths)
                texts |= {name.removeprefix(f"{commit}:"): text for name, text in found.items()}
        return texts

    def _moves_of_head(self) -> Iterator[tuple[str, str]]:
        """A rebase is one move, so that the commits which it replays are not taken for new arrivals."""
        known = self._before.reflog
        if known == self._after.reflog:
            return
        log = _reflog(self._git, _MOST_ENTRIES)
        count = (
            next((n for n in range(len(log)) if log[n : n + len(known)] == known), 0) if known else len(log)
        )
        head = known[0].partition(" ")[0] if known else ""
        for is_own_work, stretch in itertools.groupby(
            map(_entry, reversed(log[:count])), lambda e: e.is_own_work
        ):
            start = head
            head = list(stretch)[-1].commit
            if not is_own_work and start != head:
                yield start, head

    def _moves_of_stashes(self) -> Iterator[tuple[str, str]]:
        """Its third parent has the untracked files. An empty name stands for no files."""
        for each in self._after.stashes:
            if each not in self._before.stashes:
                yield from ((each, f"{each}^"), (f"{each}^3", ""))
        is_applied = not {"apply", "pop"}.isdisjoint(self._words("stash"))
        for each in self._before.stashes:
            if is_applied or each not in self._after.stashes:
                yield from ((f"{each}^", each), ("", f"{each}^3"))

    def _merges(self) -> Iterator[tuple[str, str]]:
        """Those that may have left HEAD where it is."""
        pulled = ["FETCH_HEAD"] if any(each.verb == "pull" for each in self._calls) else []
        for commit in self._commits(["MERGE_HEAD", *pulled, *self._words("merge")]):
            with tolerating(Unavailable):
                yield self._git.lines("merge-base", self._head, commit)[0], commit
        for commit in self._commits(["REBASE_HEAD", "CHERRY_PICK_HEAD", *self._words("cherry-pick")]):
            yield f"{commit}^", commit

    def _restored(self, texts: Mapping[str, bytes | None]) -> set[str]:
        """The files that now hold what a commit has, which the command names."""
        verbs = "checkout", "restore", "reset"
        if not any(each.verb in verbs for each in self._calls):
            return set()
        commits = self._commits(["HEAD", *self._words(*verbs)])
        found = self._git.contents(f"{commit}:{path}" for commit in commits for path in texts)
        return {
            path
            for path, text in texts.items()
            if text is not None and any(not distance(found.get(f"{each}:{path}"), text) for each in commits)
        }

    @property
    def _head(self) -> str:
        """Before the step."""
        return self._before.reflog[0].partition(" ")[0] if self._before.reflog else "HEAD"

    def _words(self, *verbs: str) -> list[str]:
        return [word for each in self._calls if each.verb in verbs for word in each.words]

    def _commits(self, revisions: list[str]) -> list[str]:
        """As the step found them, and without those that it made."""
        entries = (_entry(each) for each in self._after.reflog if each not in self._before.reflog)
        made = {each.commit for each in entries if each.is_own_work}
        found = self._git.commits(re.sub(r"^HEAD\b(?!@)", self._head, each) for each in revisions)
        return [each for each in dict.fromkeys(found.values()) if each not in made]


def _entry(line: str) -> _ReflogEntry:
    words = line.split(" ")
    return _ReflogEntry(words[0], words[-1].rstrip(":") in _OWN_WORK)
