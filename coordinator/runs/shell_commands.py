"""What a shell command's text suggests: where it may write, and which files it names."""

import glob
import itertools
import os
import re
import zlib
from collections.abc import Mapping, Set
from typing import NamedTuple

from lspfleet.base import shell
from lspfleet.base.tolerance import tolerating
from lspfleet.config.project import Project
from lspfleet.config.settings import Config
from lspfleet.files import checkouts
from lspfleet.files.checkouts import is_within
from lspfleet.files.paths import exists, folder_and_parents, is_shared
from lspfleet.files.stamps import changed_at

_WORD = re.compile(r"""[^\s'"`;&|<>()=,]+""")
_CHANGES_FOLDER = ("cd", "pushd", "-C")
_READERS = frozenset(
    [
        "cd",
        "cat",
        "head",
        "tail",
        "less",
        "grep",
        "rg",
        "ls",
        "wc",
        "sleep",
        "echo",
        "pwd",
        "diff",
        "stat",
        "true",
    ]
)
_READING_VERB = re.compile(r"(py|vi|unit)?test|jest|status|log|diff|show|blame")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}|(?<![^\s=])~(?=/|\s|$)")
_ASSIGNMENT = re.compile(r"""(?:^|[\s;&(])(\w+)=("[^"]*"|'[^']*'|[^\s;&|)]+)""")
_MOST_WORDS = 2000
_MOST_MATCHES = 2000
_MOST_FOLDERS = 32
# Of a command's words, so many are tried in each other worktree of the repository.
_MOST_TRIED = 40


class CommandClues(NamedTuple):
    """What a command's text says about what it may write."""

    # The first is where the agent is, if that can be watched.
    tops: list[str]
    # A checksum of each path that a word may mean.
    names: list[int]
    # It only looks at files, or runs tests.
    only_reads: bool


def checksum(path: str) -> int:
    return zlib.crc32(path.encode(errors="replace"))


def read(command: str, folder: str, config: Config, env: Mapping[str, str]) -> CommandClues:
    """It looks at the disk."""
    variables = {**env, "PWD": folder}
    for name, value in _ASSIGNMENT.findall(command):
        variables[name] = _expanded(value.strip("\"'"), variables)
    commands = [[_expanded(word, variables) for word in each] for each in shell.commands(command)]
    folders = [os.path.realpath(folder)]
    for before, word in (pair for words in commands for pair in itertools.pairwise(words)):
        if before in _CHANGES_FOLDER and len(folders) < _MOST_FOLDERS and "\0" not in word:
            # A subshell's change of folder ends with it.
            options = [os.path.realpath(os.path.join(each, word)) for each in reversed(folders)]
            folders.append(next(filter(os.path.isdir, options), options[0]))
    # A script that is passed as text names files too, so the words within strings count as well.
    arguments = [word for words in commands for word in words if " " in word and "\n" not in word]
    words = [*_WORD.findall(_expanded(command, variables)), *arguments]
    words = [word for word in dict.fromkeys(words) if "\0" not in word][:_MOST_WORDS]
    paths = {os.path.normpath(os.path.join(each, word)): word for each in set(folders) for word in words}
    named = [path for path, word in paths.items() if "/" in word]
    patterns = (each for each in paths if "*" in each and is_within(each, folders[0]))
    matching = itertools.islice((found for each in patterns for found in glob.iglob(each)), _MOST_MATCHES)
    only_reads = (
        bool(commands) and not re.search(r">(?!&|\s*/dev/null)", command) and all(map(_only_reads, commands))
    )
    own = checkouts.top_of(folders[0]) or _project(folders[0], config) or folders[0]
    tops = tops_for([*folders[1:], *named], config, known=[own])
    return CommandClues(tops, sorted(map(checksum, {*paths, *matching} - set(folders))), only_reads)


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    """A variable that is not known stays as it is."""
    return _VARIABLE.sub(lambda found: variables.get(found[1] or found[2] or "HOME", found[0]), text)


def touched_worktrees(command: str, top: str, since: int) -> list[str]:
    """The repository's other worktrees that have been made since then, or where a file that it names changed.

    Codex does not tell a hook in which folder a command runs.
    """
    others = [each for each in checkouts.worktrees(top) if each != top]
    words = (
        [word for word in _WORD.findall(command) if word[0] not in "-/" and "\0" not in word]
        if others
        else []
    )
    tried = [word for word in dict.fromkeys(words) if os.path.splitext(word)[1]][:_MOST_TRIED]

    def is_touched(other: str) -> bool:
        paths = (
            f"{other}/{word}" for word in ([*tried, ".git"] if checkouts.is_linked_worktree(other) else tried)
        )
        return any(changed_at(path) >= since for path in paths if exists(path))

    return list(filter(is_touched, others))


def _only_reads(words: list[str]) -> bool:
    names = [os.path.basename(each) for each in words[:3]]
    return not names or names[0] in _READERS or any(map(_READING_VERB.fullmatch, names))


def is_named(path: str, names: Set[int], *, has_come_or_gone: bool) -> bool:
    """Whether a command names the file. A folder counts only for a file that may have been moved with it."""
    places = folder_and_parents(path) if has_come_or_gone else [path]
    return any(checksum(each) in names for each in places)


def tops_for(places: list[str], config: Config, known: list[str]) -> list[str]:
    """The `known` ones, the work tree or else the project of each place, and their superprojects."""
    tops = list(filter(_can_watch, known))
    for folder in dict.fromkeys(map(_folder_of, places)):
        if folder:
            top = checkouts.top_of(folder)
            if top is None and not any(checkouts.is_within(folder, each) for each in tops):
                top = _project(folder, config)
            tops += [top] if top and top not in tops and _can_watch(top) else []
    around = (each for top in tops for each in checkouts.with_superprojects(top)[1:])
    return list(dict.fromkeys([*tops, *around]))


def _folder_of(place: str) -> str | None:
    """What stands before a wildcard is enough."""
    with tolerating(OSError, ValueError):
        place = os.path.realpath(re.split(r"[*?\[{]", place)[0])
        return next(filter(os.path.isdir, (place, os.path.dirname(place))), None)
    return None


def _can_watch(top: str) -> bool:
    return top != "/" and os.path.isdir(top) and not is_shared(top)


def _project(folder: str, config: Config) -> str | None:
    projects = (Project(folder, each) for each in config.settings.languages.values())
    return min((each.root for each in projects if each.is_marked), key=len, default=None)
