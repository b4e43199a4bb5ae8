"""Finding the known tools in a project's scripts, through launchers and through further scripts."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from lspfleet import languages
from lspfleet.base import shell
from lspfleet.checks.recipes import JustfileReader, MakefileReader
from lspfleet.checks.tasks import LONGEST_COMMAND, ProjectFileReader, ProjectScript, TaskRunner
from lspfleet.checks.tools import Check, CheckTool
from lspfleet.files.checkouts import is_within

# Each runs the command that follows its own options. Those options are listed that take a value.
_LAUNCHERS: dict[str, tuple[str, ...]] = {
    "env": ("-u",),
    "time": (),
    "exec": (),
    "command": (),
    "xargs": ("-n", "-P", "-I"),
    "mise exec": (),
    "mise x": (),
}
_SHELLS = ("sh", "bash", "source", ".")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?-([^}]*))?\}")
_DEEPEST_CALL = 8
_MOST_COMMANDS = 5000


class CommandFinder:
    """Follows the scripts of one checkout."""

    def __init__(self, top: str, tools: Mapping[str, CheckTool], reader: ProjectFileReader) -> None:
        self._top = top
        self._tools = tools
        self._reader = reader
        self._count = 0
        # A command that it has met runs no known tool.
        self.has_unknown = False
        supports = languages.all_support()
        runners = (runner for each in supports for runner in each.task_runners())
        self.task_runners: list[TaskRunner] = [
            MakefileReader(reader),
            JustfileReader(reader),
            *(each(reader) for each in runners),
        ]
        self._launchers = _LAUNCHERS | {name: e for each in supports for name, e in each.launchers.items()}
        beginnings = ((start, name) for name, tool in tools.items() for start in (name, *tool.aliases))
        self._beginnings = {tuple(start.split()): name for start, name in beginnings}

    def checks_in(self, scripts: Iterable[ProjectScript], *, counts_rewrites: bool = False) -> list[Check]:
        """They run one after another. A formatter that rewrites is a check only if rewrites are counted."""
        generators: list[Check] = []
        found = []
        for check in (each for script in scripts for each in self._in_script(script, 0)):
            tool = check.tool
            if tool.kind == "generate":
                generators += [] if check.words in (each.words for each in generators) else [check]
            elif counts_rewrites or re.search(tool.checks_with, check.arguments):
                own = [each for each in generators if each.tool.language == tool.language]
                found.append(check if tool.kind == "format" else replace(check, generators=own))
        return found

    def _in_script(self, script: ProjectScript, depth: int) -> Iterator[Check]:
        if depth > _DEEPEST_CALL or "\0" in f"{script.text}{script.folder}{''.join(script.env.values())}":
            return
        folder = script.folder
        variables = dict(script.env)
        for command in shell.script(script.text):
            self._count += 1
            own = {name: _expanded(value, variables) for name, value in command.variables.items()}
            words = [word for each in command.words for word in _fields(each, variables)]
            if not words:
                variables |= own
            elif words[0] in ("cd", "pushd") and len(words) == 2 and "$" not in words[1]:
                folder = os.path.normpath(os.path.join(folder, words[1]))
            elif not command.may_fail and is_within(folder, self._top) and self._count < _MOST_COMMANDS:
                yield from self._in_command(words, script._replace(folder=folder, env=variables | own), depth)

    def _in_command(self, words: list[str], around: ProjectScript, depth: int) -> Iterator[Check]:
        while words:
            words = [os.path.basename(words[0]), *words[1:]] if self._name_of(words) else words
            if name := self._name_of(words):
                yield from self._as_check(name, words, around)
                return
            if (called := self._called_by(words, around)) is not None:
                for script in called:
                    yield from self._in_script(script._replace(env={**around.env, **script.env}), depth + 1)
                return
            words, variables = self._launched_by(words)
            around = around._replace(env={**around.env, **variables})
        self.has_unknown = True

    def _name_of(self, words: list[str]) -> str | None:
        """That of the tool. A word with a plus chooses a toolchain."""
        plain = [os.path.basename(words[0]).partition("@")[0], *(e for e in words[1:3] if e[:1] != "+")]
        starts = (tuple(plain[:length]) for length in (3, 2, 1))
        return next(filter(None, map(self._beginnings.get, starts)), None)

    def _as_check(self, name: str, words: list[str], around: ProjectScript) -> Iterator[Check]:
        tool = self._tools[name]
        arguments = " ".join(words[1:])
        if re.search(r"(?:^| )--(?:help|version|watch)\b", arguments):
            return
        if tool.refused and re.search(tool.refused, arguments):
            return
        words = shlex.split(tool.instead) if tool.instead else [words[0].partition("@")[0], *words[1:]]
        name = self._name_of(words) or name
        tool = self._tools[name]
        # What only a run could tell is most often a list of files.
        words = [word for word in words if "$" not in word and "`" not in word]
        env = {key: value for key, value in around.env.items() if "$" not in value and key != "PATH"}
        folders = list(around.program_folders)
        yield Check(
            name, tool, words, around.folder, around.source, around.place, env, program_folders=folders
        )

    def _called_by(self, words: list[str], around: ProjectScript) -> list[ProjectScript] | None:
        for runner in self.task_runners:
            if (scripts := runner.called_by(words, around.folder)) is not None:
                return scripts
        if words[0] in _SHELLS and words[1:2] == ["-c"]:
            return [around._replace(text="".join(words[2:3]))]
        name = next((each for each in words[1:] if each[:1] != "-"), "") if words[0] in _SHELLS else words[0]
        path = os.path.normpath(os.path.join(around.folder, name))
        if ("/" in name or words[0] in _SHELLS) and is_within(path, self._top):
            text = self._reader.text(path)
            if words[0] in _SHELLS or re.match(r"#!.*sh\b", text):
                return [around._replace(text=text, source=path, place="")]
        return None

    def _launched_by(self, words: list[str]) -> tuple[list[str], dict[str, str]]:
        """The command that it runs, if it is a launcher, and the variables that it sets."""
        program = re.sub(r"(?<=[a-z])[\d.]+$", "", os.path.basename(words[0]))
        name = next((e for e in (" ".join([program, *words[1:2]]), program) if e in self._launchers), None)
        if not name:
            return [], {}
        rest = words[len(name.split()) :]
        variables: dict[str, str] = {}
        while rest and (rest[0].startswith("-") or re.match(r"\w+=", rest[0])):
            key, _, value = rest[0].partition("=")
            variables |= {} if key.startswith("-") else {key: value}
            rest = rest[2:] if rest[0] in self._launchers[name] else rest[1:]
        return rest, variables


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        return variables.get(found[1] or found[2], found[0] if found[3] is None else found[3])

    is_short = sum(len(value(each)) for each in _VARIABLE.finditer(text)) < LONGEST_COMMAND
    return _VARIABLE.sub(value, text) if is_short else text


def _fields(word: str, variables: Mapping[str, str]) -> list[str]:
    """An unknown variable before a program's name is a folder or a launcher, and neither counts."""
    expanded = _expanded(word, variables)
    plain = re.sub(r"^\$\{\w+\}(?=\w)", "", expanded)
    return plain.split() if expanded != word else [plain]
