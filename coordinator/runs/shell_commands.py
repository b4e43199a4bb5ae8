"""What a shell command's text suggests: where it may write, which files it names, and what it asks of git."""

import itertools
import os
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.config.project import Project
from lspfleet.config.settings import Config
from lspfleet.coordinator.runs import shell_syntax
from lspfleet.coordinator.worktrees.history import GitCall
from lspfleet.files import checkouts
from lspfleet.files.paths import is_shared, text_or_empty

_WORD = re.compile(r"""[^\s'"`;&|<>()=,]+""")
_CHANGES_FOLDER = ("cd", "pushd", "-C")
# Only the words of these are kept. Those of another command may hold a secret.
_GIT_VERBS = ("checkout", "restore", "reset", "merge", "pull", "cherry-pick", "stash")
_GIT_OPTIONS_WITH_A_VALUE = ("-C", "-c")
_REVISION = re.compile(r"\w[\w./~^-]{0,99}(?:@\{\w+\})?")
_SUBMODULE = re.compile(r"^\s*path\s*=\s*(.+)", re.MULTILINE)
_MOST_WORDS = 2000
_MOST_PLACES = 50
_MOST_FOLDERS = 8
_MOST_SUBMODULES = 4


class CommandClues(NamedTuple):
    """What a command's text says about what it may write."""

    # The first is where the agent is, if that can be watched.
    tops: list[str]
    # A checksum of each path that a word may mean.
    names: list[int]
    git_calls: list[GitCall]


def checksum(path: str) -> int:
    return zlib.crc32(path.encode(errors="replace"))


def read(command: str, folder: str, config: Config) -> CommandClues:
    """It looks at the disk."""
    commands = list(shell_syntax.commands(command))
    folders = [os.path.realpath(folder)]
    for before, word in (pair for words in commands for pair in itertools.pairwise(words)):
        if before in _CHANGES_FOLDER and len(folders) < _MOST_FOLDERS and "\0" not in word:
            folders.append(os.path.realpath(os.path.join(folders[-1], word)))
    # A script that is passed as text names files too, so the words within strings count as well.
    arguments = [word for words in commands for word in words if " " in word and "\n" not in word]
    words = [word for word in [*_WORD.findall(command), *arguments][:_MOST_WORDS] if "\0" not in word]
    paths = {os.path.normpath(os.path.join(each, word)): word for each in folders for word in words}
    named = [path for path, word in paths.items() if "/" in word][:_MOST_PLACES]
    git_calls = list(filter(None, map(_git_call, commands)))[:_MOST_PLACES]
    tops = _tops(folders[0], folders[1:] + named, config)
    return CommandClues(tops, sorted(map(checksum, paths)), git_calls)


def _git_call(words: list[str]) -> GitCall | None:
    """Git may be run through another program, such as `env` or `timeout`."""
    rest = itertools.dropwhile(lambda word: os.path.basename(word) != "git", words)
    next(rest, None)
    for word in rest:
        if word in _GIT_OPTIONS_WITH_A_VALUE:
            next(rest, None)
        elif word in _GIT_VERBS:
            values = (each.rpartition("=")[2] for each in rest)
            return GitCall(word, list(filter(_REVISION.fullmatch, values))[:_MOST_FOLDERS])
        elif not word.startswith("-"):
            break
    return None


def _tops(own: str, places: list[str], config: Config) -> list[str]:
    """The work tree of each, or else its project."""
    tops = [checkouts.top_of(own) or _project(own, config) or own]
    for place in [*places, *_submodules(tops[0])]:
        with tolerating(OSError, ValueError):
            folder = os.path.realpath(place if os.path.isdir(place) else os.path.dirname(place))
            top = checkouts.top_of(folder) if os.path.isdir(folder) else ""
            if top is None and not any(
                checkouts.is_within(folder, each) for each in filter(_can_watch, tops)
            ):
                top = _project(folder, config)
            tops += [top] if top and top not in tops else []
    return list(filter(_can_watch, tops))


def _can_watch(top: str) -> bool:
    return top != "/" and os.path.isdir(top) and not is_shared(top)


def _project(folder: str, config: Config) -> str | None:
    projects = (Project(folder, each) for each in config.settings.languages.values())
    return min((each.root for each in projects if each.is_marked), key=len, default=None)


def _submodules(top: str) -> Iterator[str]:
    if os.path.isfile(listed := os.path.join(top, ".gitmodules")):
        for path in _SUBMODULE.findall(text_or_empty(listed))[:_MOST_SUBMODULES]:
            yield os.path.join(top, path.strip())
