"""Where a repository stands, and which of its commits a step has made."""

import functools
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.errors import Unavailable
from lspfleet.files import checkouts, stamps
from lspfleet.files.paths import text_or_empty

_MOST_STASHES = 20
# Of all branches together, so many of the newest commits are searched.
MOST_COMMITS = 500
# Each names a commit that is being merged into HEAD.
_PENDING = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD")


class RepositoryPosition(NamedTuple):
    """Where a repository stood."""

    # Of the files that change when the others do.
    stamps: list[int | None]
    # HEAD's commit, and those that are being merged into it. Then the stashes, newest first.
    heads: list[str]
    stashes: list[str]


NO_MARKS = RepositoryPosition([], [], [])


def has_repository(top: str) -> bool:
    return os.path.lexists(os.path.join(top, ".git"))


def marks(git: Git, last: RepositoryPosition) -> RepositoryPosition:
    own, shared = checkouts.git_folders(git.top)
    branch = text_or_empty(f"{own}/HEAD").removeprefix("ref:").strip()
    if not branch:
        return NO_MARKS
    own_files = (f"{own}/{name}" for name in ("HEAD", "SQUASH_MSG", "reftable/tables.list", *_PENDING))
    names = branch, "packed-refs", "refs/stash", "logs/refs/stash", "reftable/tables.list"
    found = list(map(stamps.stamp, [*own_files, *(f"{shared}/{name}" for name in names)]))
    if found == last.stamps:
        return last
    squashed = re.findall(r"^commit (\w+)$", text_or_empty(f"{own}/SQUASH_MSG"), re.MULTILINE)[:1]
    heads: dict[str, str] = {}
    stashes: list[str] = []
    with tolerating(Unavailable):
        heads = git.commits(["HEAD", *_PENDING, *squashed, "refs/stash"])
        if heads.pop("refs/stash", None):
            stashes = git.lines("rev-list", "-g", f"-{_MOST_STASHES}", "refs/stash", "--")
    return RepositoryPosition(found, list(heads.values()), stashes)


class Commit(NamedTuple):
    """One commit of a log."""

    name: str
    seconds: int
    parents: list[str]
    # Its author, the time of writing and its subject, which a rebase and a cherry-pick keep.
    origin: str


def log(git: Git, *revisions: str) -> list[Commit]:
    """Newest first. Raises Unavailable."""
    lines = git.lines("log", f"-{MOST_COMMITS}", "--format=%H %ct %P%x00%ae %at %s", *revisions, "--")
    found = []
    for line in lines:
        fields, _, origin = line.partition("\0")
        name, seconds, *parents = fields.split()
        found.append(Commit(name, int(seconds), parents, origin))
    return found


class NewCommits:
    """The commits that have appeared between two marks. Its methods raise Unavailable."""

    def __init__(self, git: Git, before: RepositoryPosition, after: RepositoryPosition, since: int) -> None:
        """The first were taken at `since`, in nanoseconds of the wall clock."""
        self._git = git
        self._before = before
        self._after = after
        self._since = since
        self._own_folder, self._shared_folder = checkouts.git_folders(git.top)

    @functools.cached_property
    def made(self) -> dict[str, Commit]:
        """Those that were made here meanwhile, newest first."""
        if self._before == self._after:
            return {}
        known = (f"^{each}" for each in self._before.heads[:1] + self._before.stashes)
        found = log(self._git, "--branches", *self._after.heads[:1], *self._after.stashes, *known)
        return {each.name: each for each in found if self.is_made(each)}

    def is_made(self, commit: Commit) -> bool:
        """A commit's time has only whole seconds, and can be set at will. So its file's counts too."""
        if commit.seconds > self._since // 10**9 and commit.name not in self._fetched:
            return True
        written = stamps.status(f"{self._shared_folder}/objects/{commit.name[:2]}/{commit.name[2:]}")
        is_fresh = bool(written and written.st_mtime_ns >= self._since)
        return is_fresh and (commit.name not in self._fetched or self._is_pushed(commit, written))

    def _is_pushed(self, commit: Commit, written: os.stat_result | None) -> bool:
        """A fetch may only have brought back what was made here. That is as old as its file."""
        return commit.seconds > self._since // 10**9 and bool(
            written and written.st_mtime - commit.seconds < 1.1
        )

    @functools.cached_property
    def _fetched(self) -> set[str]:
        record = f"{self._own_folder}/FETCH_HEAD"
        tips = re.findall(r"^\w+", text_or_empty(record), re.MULTILINE)
        if not tips or stamps.changed_at(record) < self._since:
            return set()
        return set(self._git.lines("rev-list", f"-{MOST_COMMITS}", "--stdin", given=tips))

    def bases(self, commits: Iterable[str]) -> list[str]:
        """The nearest of their ancestors that were not made meanwhile. That by first parents comes first."""
        waiting = list(commits)[::-1]
        seen = dict[str, None]()
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen[name] = None
                waiting += reversed(self.made[name].parents) if name in self.made else ()
        return [name for name in seen if name not in self.made]

    def ancestry(self, commit: str) -> list[Commit]:
        """The commit and its ancestors, as far as they were made meanwhile."""
        wanted = [commit]
        for name in wanted:
            wanted += (
                [each for each in self.made[name].parents if each not in wanted] if name in self.made else []
            )
        return [self.made[name] for name in wanted if name in self.made]
