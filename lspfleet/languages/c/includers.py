"""The context in which a C or C++ file without a compile command of its own is compiled."""

import functools
import hashlib
import itertools
import os
import re
from pathlib import Path
from typing import NamedTuple

from lspfleet.base.framing import LspObject
from lspfleet.base.tolerance import tolerating
from lspfleet.config.launch import Launch
from lspfleet.files import manifests
from lspfleet.files.ignores import source_files
from lspfleet.files.paths import text_or_empty
from lspfleet.languages.c import compile_database
from lspfleet.languages.c.compile_database import DATABASE, CompileCommand
from lspfleet.languages.c.syntax import SYNTAX
from lspfleet.workers.sync.documents import Overlay

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(if|endif)", re.MULTILINE)
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:el)?if(?:n?def)?\b(.*)", re.MULTILINE)
_GUARD = re.compile(r"\A\s*#[ \t]*ifndef[ \t]+(\w+)\s+#[ \t]*define[ \t]+\1[ \t]*1?[ \t]*\r?\n")
# Each costs a compilation.
_MOST_CONTEXTS = 4
_LINKAGE = re.compile(r'extern\s*"C(?:\+\+)?"\s*\{\Z')


class IncludeContext(NamedTuple):
    """How a header is compiled: as part of the file that includes it."""

    # That of the file which includes it, directly or not.
    command: CompileCommand
    # Flags that put all which the compiler has read by then in front. None if it stands between braces.
    flags: list[str] | None

    @property
    def arguments(self) -> list[str]:
        words = self.command.arguments
        end = words.index("--") if "--" in words else len(words)
        return [*words[:end], *(self.flags or ()), *words[end:]]


class IncluderFinder:
    """Finds the file through which a header is compiled. It reads the disk, so it runs off the loop."""

    def __init__(self, launch: Launch) -> None:
        self._root = launch.root
        self._scratch = launch.setup.scratch
        languages = launch.languages.values()
        self._extensions = tuple(end for each in languages for end in each.extensions + each.embedded_in)
        self._units = tuple(end for each in languages for end in each.units)
        # By the last part of an included name, the files that have it.
        self._users: dict[str, list[str]] | None = None
        self._by_name: dict[str, list[str]] = {}

    @functools.cached_property
    def commands(self) -> dict[str, CompileCommand]:
        listed = compile_database.load(f"{self._scratch}/{DATABASE}") if self._scratch else []
        return {each.file: each for each in reversed(listed)}

    def forget(self) -> None:
        """The disk has changed."""
        self._users = None

    def context(self, path: str, overlay: Overlay) -> IncludeContext | None:
        """That in which the compiler first meets the file."""
        chain = self.chain(path)
        return self._context_of(chain, overlay) if chain else None

    def other_contexts(self, path: str, text: str, overlay: Overlay) -> list[IncludeContext]:
        """One for each way in which its includers set the macros that the file tests."""
        tested = _tested_macros(text)
        if path in self.commands or not (tested and self.commands):
            return []
        setting = re.compile(rf"(?:#[ \t]*(?:define|undef)[ \t]+|-D ?)(?:{'|'.join(tested)})\b.*")
        found: dict[tuple[str, ...], list[str]] = {}
        for user in self._all_users().get(os.path.basename(path), ()):
            is_user = any(_means(name, user, path) for name in _includes(user))
            if is_user and (chain := [user] if user in self.commands else self.chain(user)):
                words = self.commands[chain[0]].arguments if chain[0] in self.commands else []
                read = [overlay.get(each) or text_or_empty(each) for each in self._with_included(chain, path)]
                if settings := setting.findall("\n".join([*words, *read])):
                    found.setdefault(tuple(settings), [*chain, path])
        return [self._context_of(chain, overlay) for chain in list(found.values())[:_MOST_CONTEXTS]]

    def _with_included(self, files: list[str], but: str) -> list[str]:
        found = list(files)
        for file in found:
            for name in _includes(file):
                named = self._by_name.get(os.path.basename(name), ())
                found += [each for each in named if each not in (but, *found) and _means(name, file, each)]
        return found

    def _context_of(self, chain: list[str], overlay: Overlay) -> IncludeContext:
        command = self.commands.get(chain[0]) or next(iter(self.commands.values()))
        arguments = [chain[0] if each == command.file else each for each in command.arguments]
        command = CompileCommand(command.directory, chain[0], arguments)
        flags = []
        for includer, included in itertools.pairwise(chain):
            text = overlay[includer] if includer in overlay else text_or_empty(includer)
            if (before := _text_before(included, includer, text)) is None:
                return IncludeContext(command, None)
            flags += ["-include", self._stored(before)]
        return IncludeContext(command, flags)

    def chain(self, path: str) -> list[str]:
        """The files from a translation unit to this one, by the way on which the compiler first meets it."""
        if path in self.commands or not self.commands:
            return []
        users = self._all_users()
        leading = [path]
        for each in leading:
            leading += [
                user
                for user in users.get(os.path.basename(each), ())
                if user not in leading and any(_means(name, user, each) for name in _includes(user))
            ]
            if any(file in self.commands for file in leading):
                break
        units = [each for each in leading[1:] if each.endswith(self._units)]
        if not (unit := min(units, key=lambda each: each not in self.commands, default=None)):
            return []
        return self._first_way(unit, path, set()) or []

    def _first_way(self, file: str, target: str, seen: set[str]) -> list[str] | None:
        if file == target:
            return [file]
        seen.add(file)
        for name in _includes(file):
            for each in self._by_name.get(os.path.basename(name), ()):
                is_next = each not in seen and _means(name, file, each)
                if is_next and (rest := self._first_way(each, target, seen)):
                    return [file, *rest]
        return None

    def _all_users(self) -> dict[str, list[str]]:
        if (users := self._users) is None:
            users = {}
            by_name = dict[str, list[str]]()
            for file in (each for each in source_files(self._root) if each.endswith(self._extensions)):
                by_name.setdefault(os.path.basename(file), []).append(file)
                for name in _includes(file):
                    users.setdefault(os.path.basename(name), []).append(file)
            self._users = users
            self._by_name = by_name
        return users

    def _stored(self, text: str) -> str:
        """A new text has a new name, so that the server sees a new command."""
        data = text.encode(errors="replace")
        file = Path(f"{self._scratch}/contexts/{hashlib.blake2b(data, digest_size=8).hexdigest()}.h")
        with tolerating(OSError):
            if not file.exists():
                file.parent.mkdir(exist_ok=True)
                file.write_bytes(data)
        return str(file)


def errors_in(path: str, items: list[LspObject]) -> list[LspObject]:
    """Those of an includer's diagnostics that are about this file, at their place in it."""
    note = re.compile(
        rf"(?:^|/){re.escape(os.path.basename(path))}:(\d+):(\d+):\s+note: error occurred", re.M
    )
    found = []
    for each in items:
        if place := note.search(each["message"]):
            at = {"line": int(place[1]) - 1, "character": int(place[2]) - 1}
            message = each["message"].removeprefix("In included file: ").partition("\n")[0]
            found.append(each | {"range": {"start": at, "end": at}, "message": message})
    return found


def _tested_macros(text: str) -> set[str]:
    conditions = _CONDITION.findall(_GUARD.sub("", SYNTAX.without_comments(text)))
    return set(re.findall(r"\b[A-Za-z_]\w*", " ".join(conditions))) - {"defined"}


def _includes(path: str) -> list[str]:
    return manifests.parsed(path, _included_names) or []


def _included_names(text: str) -> list[str]:
    return INCLUDE.findall(text)


def _means(name: str, includer: str, path: str) -> bool:
    beside = os.path.normpath(os.path.join(os.path.dirname(includer), name))
    return beside == path or (path.endswith(f"/{name.lstrip('./')}") and not os.path.isfile(beside))


def _text_before(included: str, includer: str, text: str) -> str | None:
    """It can stand alone in any folder."""
    text = SYNTAX.without_comments(text)
    places = (each.start() for each in INCLUDE.finditer(text) if _means(each[1], includer, included))
    text = text[: next(places, 0)]
    opened = list[int]()
    for brace in re.finditer("[{}]", SYNTAX.only_code(text)):
        opened = [*opened, brace.end()] if brace[0] == "{" else opened[:-1]
    for end in reversed(opened):
        if not (linkage := _LINKAGE.search(text, 0, end)):
            return None
        text = text[: linkage.start()] + text[end:]

    def anchored(found: re.Match[str]) -> str:
        beside = os.path.join(os.path.dirname(includer), found[1])
        return f'#include "{beside}"' if found[0].endswith('"') and os.path.isfile(beside) else found[0]

    depth = sum(1 if each == "if" else -1 for each in _CONDITIONAL.findall(text))
    return INCLUDE.sub(anchored, text) + "\n#endif" * depth + "\n"
