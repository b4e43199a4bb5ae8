"""Reading a compile database, and moving its commands to another checkout of the same sources."""

import functools
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.files import checkouts
from lspfleet.files.ignores import IgnoreRules, may_be_source
from lspfleet.files.paths import exists, text_or_empty

DATABASE = "compile_commands.json"
_FOLDER_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter")
_FILE_FLAGS = ("-include", "-imacros")
_JOINED = re.compile(r"(-I|-isystem|-iquote|-idirafter)(.+)")
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".def")


class CompileCommand(NamedTuple):
    """The command that compiles one file.

    Its file and its search path are absolute, and each such flag is apart from its value.
    """

    directory: str
    file: str
    arguments: list[str]

    @property
    def search_path(self) -> list[str]:
        pairs = zip(self.arguments, self.arguments[1:], strict=False)
        return [value for flag, value in pairs if flag in _FOLDER_FLAGS]


def load(path: str) -> list[CompileCommand]:
    """It is empty if the file is broken or half written."""
    commands = []
    with tolerating(OSError, ValueError, TypeError, RecursionError):
        for entry in json.loads(Path(path).read_bytes()):
            with tolerating(AttributeError, KeyError, TypeError, ValueError):
                folder = _real(os.path.dirname(path), entry["directory"])
                file = _real(folder, entry["file"])
                words = entry.get("arguments") or _split(entry["command"])
                named = [file if each == entry["file"] else each for each in words]
                commands.append(CompileCommand(folder, file, absolute(named, folder)))
    return commands


def listed_flags(path: str) -> list[str]:
    """Those of a compile_flags.txt."""
    return absolute(filter(None, map(str.strip, text_or_empty(path).splitlines())), os.path.dirname(path))


def absolute(words: Iterable[str], folder: str) -> list[str]:
    result: list[str] = []
    for word in (each for given in words for each in _expanded(given, folder)):
        before = result[-1] if result else ""
        if before in _FOLDER_FLAGS or (before in _FILE_FLAGS and exists(os.path.join(folder, word))):
            result.append(_real(folder, word))
        elif word not in _FOLDER_FLAGS and (joined := _JOINED.fullmatch(word)):
            result += [joined[1], _real(folder, joined[2])]
        else:
            result.append(word)
    return result


def _expanded(word: str, folder: str) -> list[str]:
    is_file = word.startswith("@") and os.path.isfile(path := os.path.join(folder, word[1:]))
    return _split(text_or_empty(path)) if is_file else [word]


def _split(command: str) -> list[str]:
    return shlex.split(command) if re.search(r"""["'\\]""", command) else command.split()


@functools.lru_cache(maxsize=4096)
def _real(folder: str, path: str) -> str:
    return os.path.realpath(os.path.join(folder, path))


class CommandRelocator:
    """Makes the main checkout's compile commands serve a worktree.

    Sources come from the checkout of `root`. What a build has generated stays where it is.
    """

    def __init__(self, database: str, root: str, scratch: str, main: str | None) -> None:
        self._own = checkouts.top_of(root) or root
        self._main = main or checkouts.main_checkout(self._own)
        self._database = database
        self._generated = f"{scratch}/generated"
        self._moved = functools.cache(self._move)

    def applied_to(self, commands: list[CompileCommand]) -> list[CompileCommand]:
        # Even the worktree's own database may be a copy, or a link to the main checkout's.
        if not self._main or any(checkouts.is_within(each.file, self._own) for each in commands):
            return commands
        shutil.rmtree(self._generated, ignore_errors=True)
        self._link_generated_headers(self._main)
        return [
            CompileCommand(each.directory, self._moved(each.file), list(self._arguments(each)))
            for each in commands
        ]

    def _arguments(self, command: CompileCommand) -> Iterator[str]:
        words = command.arguments
        for before, word in zip(["", *words], words, strict=False):
            if before in _FILE_FLAGS and self._moved(word) == word:
                yield self._forced_header(word)
            else:
                yield self._moved(word) if word.startswith("/") and before else word
            if before in _FOLDER_FLAGS and (generated := self._generated_in(word)):
                yield from (before, generated)
        if generated := self._generated_in(os.path.dirname(command.file)):
            yield from ("-iquote", generated)

    def _move(self, path: str) -> str:
        if not (self._main and checkouts.is_within(path, self._main)):
            return path
        here = self._own + path.removeprefix(self._main)
        build = os.path.dirname(os.path.realpath(self._database))
        is_built = exists(f"{build}/CMakeCache.txt") and not exists(f"{build}/CMakeLists.txt")
        if (is_built and checkouts.is_within(path, build)) or (not exists(here) and self._is_ignored(path)):
            return path
        # A fresh worktree has empty folders for its submodules.
        module = checkouts.top_of(path) or self._main
        is_absent = module != self._main and not exists(f"{self._own}{module.removeprefix(self._main)}/.git")
        return path if is_absent else here

    def _is_ignored(self, path: str) -> bool:
        assert self._main
        with IgnoreRules(self._main) as rules:
            return bool(rules.ignored_among([path]))

    def _link_generated_headers(self, main: str) -> None:
        """Those that lie among the sources, as a config.h does. The sources there must stay out of sight."""
        with IgnoreRules(main) as rules:
            for folder, below, files in os.walk(main):
                headers = [f"{folder}/{name}" for name in files if name.endswith(HEADERS)]
                ignored = rules.ignored_among([*headers, *(f"{folder}/{name}" for name in below)])
                followed = (f"{folder}/{name}" for name in below)
                below[:] = [os.path.basename(e) for e in followed if e not in ignored and may_be_source(e)]
                for path in ignored.intersection(headers):
                    link = self._generated + path.removeprefix(main)
                    with tolerating(OSError):
                        os.makedirs(os.path.dirname(link), exist_ok=True)
                        os.symlink(path, link)

    def _generated_in(self, folder: str) -> str | None:
        place = self._generated + folder.removeprefix(self._main or "")
        return place if self._moved(folder) != folder and exists(place) else None

    def _forced_header(self, path: str) -> str:
        """CMake's precompiled header names the project's own by their whole paths."""
        if not (self._main and self._main in (text := text_or_empty(path))):
            return path
        copy = Path(f"{self._generated}/.forced{path}")
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(re.sub(r'(?<=")/[^"\n]+(?=")', lambda found: self._moved(found[0]), text))
        return str(copy)
