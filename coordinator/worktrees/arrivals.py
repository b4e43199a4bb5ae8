"""What a step has brought in from commits. It goes by content, so it holds whichever program did that."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.worktrees import commits
from lspfleet.coordinator.worktrees.commits import NewCommits, RepositoryPosition
from lspfleet.coordinator.worktrees.git import Git, blob_name
from lspfleet.errors import Unavailable
from lspfleet.files import sources
from lspfleet.files.merging import carried_over, distance

CONFLICT = b"<<<<<<< "
_MOST_NAMED_PATHS = 100

# A file's text before and after. None where it is absent.
Texts = tuple[bytes | None, bytes | None]


class _CommitDifference(NamedTuple):
    """The difference between two commits, which git may have merged into the files. Empty for no files."""

    start: str
    end: str
    # Nothing shows that it was made, so it counts only if it explains a file wholly.
    is_guess: bool = False


class CommitArrivals:
    """One step's dealings with commits. Files are named from the top. Its methods raise Unavailable."""

    def __init__(self, git: Git, before: RepositoryPosition, after: RepositoryPosition, since: int) -> None:
        self._git = git
        self._before = before
        self._after = after
        self._head = "".join(before.heads[:1])
        self.new = NewCommits(git, before, after, since)
        # The commits that something has come from.
        self.sources = dict[str, None]()

    def whole_files(self, names: Collection[str], deleted: Collection[str]) -> set[str]:
        """Those that are now as a commit already had them."""
        blobs = self._git.would_store(names)
        found = self._holders(blobs)
        # A command may have had settings of its own for line ends.
        found |= self._holders(dict(self._with_line_feeds(blobs, blobs.keys() - found.keys())))
        self.sources |= dict.fromkeys(found.values())
        return found.keys() | (self._taken_away(deleted) if deleted else set())

    def _with_line_feeds(self, blobs: Mapping[str, str], names: Iterable[str]) -> Iterator[tuple[str, str]]:
        for name in names:
            with tolerating(Unavailable):
                if b"\r\n" in (content := sources.read_bytes(f"{self._git.top}/{name}")):
                    yield name, blob_name(content.replace(b"\r\n", b"\n"), like=blobs[name])

    def _holders(self, blobs: Mapping[str, str]) -> dict[str, str]:
        """By file, a commit that has that blob there."""
        found = self._held_by(self._near(), blobs)
        stored = self._git.objects(blob for name, blob in blobs.items() if name not in found)
        rest = {name: blob for name, blob in blobs.items() if blob in stored and name not in found}
        return found | (self._held_in_history(rest) if rest else {})

    def _near(self) -> list[str]:
        return list(dict.fromkeys([*self.new.bases(self._after.heads), *self._before.heads[:1]]))

    def _held_by(self, holders: list[str], blobs: Mapping[str, str]) -> dict[str, str]:
        """By file, the first commit that has it."""
        committed = self._git.objects(f"{commit}:{name}" for commit in holders for name in blobs)
        found: dict[str, str] = {}
        for commit in holders:
            own = {name: committed.get(f"{commit}:{name}", "") for name in blobs.keys() - found.keys()}
            found |= {name: commit for name, blob in own.items() if blob == blobs[name]}
            if commit != self._head:
                others = {name: blob for name, blob in own.items() if blob and name not in found}
                found |= dict.fromkeys(self._git.pointed_at(others), commit)
        return found

    def _held_in_history(self, blobs: Mapping[str, str]) -> dict[str, str]:
        """To commit an earlier text of one's own branch, as a revert does, is new work."""
        has_committed = self._head and any(map(self.new.ancestry, self._after.heads[:1]))
        known = commits.log(
            self._git, "--all", *self._before.stashes, *[f"^{self._head}"] * bool(has_committed)
        )
        older = [each.name for each in known if not self.new.is_made(each)]
        paths = [f":(literal){name}" for name in blobs] if len(blobs) <= _MOST_NAMED_PATHS else []
        given = "".join(f"{each}\n" for each in older).encode()
        listed = self._git.run("diff-tree", "--stdin", "-r", "-m", "--root", "-z", "--", *paths, given=given)
        found: dict[str, str] = {}
        for commit, name, blob in _entries(listed):
            if blobs.get(name) == blob:
                found.setdefault(name, commit)
        return found

    def _taken_away(self, deleted: Collection[str]) -> set[str]:
        """By a sparse checkout, or by going to a commit that lacks them."""
        tagged = self._git.names("ls-files", "-t")
        found = {each[2:] for each in tagged if each.startswith("S")}.intersection(deleted)
        has_moved = self._before.heads != self._after.heads
        targets = [each for each in self.sources if each != self._head]
        targets += self.new.bases(self._after.heads) if has_moved else []
        holders = self._before.heads
        committed = self._git.objects(f"{each}:{name}" for each in {*targets, *holders} for name in deleted)
        for name in deleted:
            lacking = [each for each in targets if f"{each}:{name}" not in committed]
            if lacking and any(f"{each}:{name}" in committed for each in holders):
                found.add(name)
                self.sources[lacking[0]] = None
        return found

    def merged(self, changes: Mapping[str, Texts]) -> dict[str, bytes | None]:
        """The text of each file as it would be had git alone been at work."""
        expected = {name: old for name, (old, _) in changes.items()}
        for move in self._moves() if changes else ():
            waiting = [name for name in changes if expected[name] != changes[name][1]]
            texts = self._git.contents(f"{each}:{name}" for name in waiting for each in move[:2] if each)
            for name in waiting:
                start, end = texts.get(f"{move.start}:{name}"), texts.get(f"{move.end}:{name}")
                if start != end and (text := _explained(changes[name], expected[name], (start, end), move)):
                    [expected[name]] = text
                    self.sources |= dict.fromkeys([move.end] if move.end and "^" not in move.end else [])
        return expected

    def _moves(self) -> Iterator[_CommitDifference]:
        """HEAD can move and leave the files alone, so each is only a candidate."""
        before, after = self._before, self._after
        # A stash's third parent has the untracked files.
        for each in (each for each in after.stashes if each not in before.stashes):
            yield from (_CommitDifference(each, f"{each}^"), _CommitDifference(f"{each}^3", ""))
        bases = self.new.bases(after.heads[:1]) if before.heads != after.heads else []
        pending = [each for each in after.heads[1:] if each not in before.heads]
        yield from (_CommitDifference(f"{each}^", each, is_guess=True) for each in pending)
        for commit in dict.fromkeys([*bases, *pending, *self.sources]):
            if commit != self._head:
                with tolerating(Unavailable):  # they may have no common ancestor
                    yield _CommitDifference(
                        self._git.lines("merge-base", self._head, commit)[0],
                        commit,
                        commit not in bases + pending,
                    )
        yield from (_CommitDifference(self._head, each) for each in bases[:1])
        yield from (_CommitDifference(f"{each}^", each) for each in [*self._picked(), *pending])
        for each in before.stashes:
            is_kept = each in after.stashes
            yield from (
                _CommitDifference(f"{each}^", each, is_kept),
                _CommitDifference("", f"{each}^3", is_kept),
            )

    def _picked(self) -> list[str]:
        """The commits of other branches that the step has made again on this one, oldest first."""
        origins = {each.origin for head in self._after.heads[:1] for each in self.new.ancestry(head)}
        others = commits.log(self._git, "--all", f"^{self._head}") if origins and self._head else []
        return [
            each.name for each in reversed(others) if each.origin in origins and not self.new.is_made(each)
        ]

    def put_aside(self) -> dict[str, bytes]:
        """The texts in the commits and stashes that the step made and then left."""
        kept = {each.name for head in self._after.heads[:1] for each in self.new.ancestry(head)}
        others = set(
            self._git.lines("for-each-ref", "--format=%(worktreepath)%00%(objectname)", "refs/heads")
        )
        elsewhere = {
            each.name
            for line in others
            if line[0] != "\0"
            for each in self.new.ancestry(line.partition("\0")[2])
        }
        texts: dict[str, bytes] = {}
        for commit in reversed([e for e in self.new.made.values() if e.name not in kept | elsewhere]):
            names = self._git.names("diff-tree", "-r", "--name-only", *commit.parents[:1], commit.name)
            found = self._git.contents(f"{commit.name}:{name}" for name in names)
            texts |= {name.removeprefix(f"{commit.name}:"): text for name, text in found.items()}
        return texts


def _explained(
    change: Texts, expected: bytes | None, moved: Texts, move: _CommitDifference
) -> list[bytes | None]:
    """What the file holds with that move made too, if that is closer to what it really holds."""
    old, new = change
    if not move.is_guess and CONFLICT in (new or b"") and CONFLICT not in (old or b""):
        return [new]
    text = carried_over(*moved, expected)
    if not (rest := distance(text, new)):
        return [new]
    return [text] if not move.is_guess and rest < distance(expected, new) else []


def _entries(listed: bytes) -> Iterator[tuple[str, str, str]]:
    """From the output of diff-tree, each commit with a file that it changed and that file's blob."""
    fields = iter(listed.decode(errors="surrogateescape").split("\0"))
    commit = ""
    for field in fields:
        if field.startswith(":"):
            yield commit, next(fields), field.split()[3]
        else:
            commit = field
