"""The commands of nox's sessions. A noxfile is only parsed, so what needs a run is left out."""

import ast
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.checks.tasks import (
    LONGEST_COMMAND,
    UNKNOWN_COMMAND,
    ProjectFileReader,
    ProjectScript,
    TaskRunner,
)
from lspfleet.languages.python.source import PythonSource

_NAMING = ("-s", "-e", "--session", "--sessions")
_TAGGING = ("-t", "--tags")
# The options with which it still runs those sessions of the usual noxfile.
_OPTION = re.compile(
    r"[^-].*|-[rRvxp]|--(?:python|force-\w+|reuse-\S+|verbose|non-interactive|(?:no-)?error-on-\S+)(?:=.*)?"
)
_DEFAULT_SESSIONS = "nox.options.sessions"
# What a session's name gets for each of its interpreters and parameters.
_VARIANT = re.compile(r"(?:-(?:pypy)?[\d.]+t?)?(?:\(.*)?$")

# By how it is written, the strings that a variable holds.
_Values = Mapping[str, list[str]]


class _Session(NamedTuple):
    """One session of a noxfile."""

    commands: list[list[str]]
    tags: list[str]
    is_default: bool


class NoxReader(TaskRunner):
    """Reads the commands that nox's sessions always run."""

    def __init__(self, reader: ProjectFileReader) -> None:
        super().__init__(reader)
        self._by_folder: dict[str, dict[str, _Session]] = {}

    def called_by(self, words: list[str], folder: str) -> list[ProjectScript] | None:
        if os.path.basename(words[0]) != "nox":
            return None
        options = list(itertools.takewhile(lambda word: word != "--", words[1:]))
        sessions = self._sessions(folder)
        names = [
            each if each in sessions else _VARIANT.sub("", each) for each in _values_of(_NAMING, options)
        ]
        if tags := set(_values_of(_TAGGING, options)):
            names = [name for name in names or sessions if name in sessions and tags & {*sessions[name].tags}]
        elif not names:
            names = self.names(folder)
        others = (each for each in options if each.partition("=")[0] not in (*_NAMING, *_TAGGING))
        if not (names and all(map(_OPTION.fullmatch, others))):
            return None
        return [script for name in names for script in self.scripts(name, folder)]

    def names(self, folder: str) -> list[str]:
        return [name for name, each in self._sessions(folder).items() if each.is_default]

    def scripts(self, name: str, folder: str) -> list[ProjectScript]:
        session = self._sessions(folder).get(name)
        own = (f"{folder}/.nox/{name}/bin",)
        return [
            ProjectScript(shlex.join(words), folder, f"{folder}/noxfile.py", name, program_folders=own)
            for words in (session.commands if session else [[UNKNOWN_COMMAND]])
        ]

    def _sessions(self, folder: str) -> dict[str, _Session]:
        if folder not in self._by_folder:
            sessions = self._by_folder[folder] = {}
            with tolerating(SyntaxError, RecursionError):
                sessions.update(_sessions_in(PythonSource(self._reader.text(f"{folder}/noxfile.py")).tree))
        return self._by_folder[folder]


def _values_of(options: tuple[str, ...], words: list[str]) -> list[str]:
    """Such an option takes all words up to the next option."""
    spelled = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    following = itertools.dropwhile(lambda word: word not in options, spelled)
    return list(itertools.takewhile(lambda word: word[:1] != "-", itertools.islice(following, 1, None)))


def _sessions_in(module: ast.Module) -> Iterator[tuple[str, _Session]]:
    values: dict[str, list[str]] = {}
    for statement in module.body:
        _note_assignment(statement, values)
    for function in (each for each in module.body if isinstance(each, ast.FunctionDef) and each.args.args):
        for decorator in function.decorator_list:
            call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
            if ast.unparse(call.func).rpartition(".")[2] != "session":
                continue
            options = {each.arg: each.value for each in call.keywords}
            name = "".join(_strings(options.get("name"), values) or [function.name])
            is_default = "default" not in options or ast.unparse(options["default"]) != "False"
            if _DEFAULT_SESSIONS in values:
                is_default = name in values[_DEFAULT_SESSIONS]
            session = function.args.args[0].arg
            commands = _commands(function.body, session, values | {f"{session}.posargs": []})
            yield name, _Session(list(commands), _strings(options.get("tags"), values) or [], is_default)


def _commands(body: list[ast.stmt], session: str, values: dict[str, list[str]]) -> Iterator[list[str]]:
    """Up to a change of folder."""
    for statement in body:
        calls = [ast.unparse(each.func) for each in ast.walk(statement) if isinstance(each, ast.Call)]
        if any(each.endswith((".chdir", ".cd")) for each in calls):
            yield [UNKNOWN_COMMAND]
            return
        match statement:
            case ast.Expr(ast.Call() as call) if calls[0] == f"{session}.run":
                yield _command(call, values) or [UNKNOWN_COMMAND]
            case _:
                _note_assignment(statement, values)
                if not all(each == f"{session}.install" for each in calls):
                    yield [UNKNOWN_COMMAND]


def _command(call: ast.Call, values: _Values) -> list[str] | None:
    """None also if it may fail, or gets variables that are not known."""
    variables = []
    for keyword in call.keywords:
        if keyword.arg == "env" and isinstance(keyword.value, ast.Dict):
            pairs = zip(keyword.value.keys, keyword.value.values, strict=True)
            variables = [_strings(ast.List([name or value, value]), values) for name, value in pairs]
        elif keyword.arg not in ("external", "silent", "log"):
            return None
    words = _strings(ast.List(call.args), values)
    if not (words and all(variables)):
        return None
    return ["env", *("=".join(each or ()) for each in variables), *words] if variables else words


def _note_assignment(statement: ast.stmt, values: dict[str, list[str]]) -> None:
    """A variable that any other statement may change is no longer known."""
    match statement:
        case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
            strings = _strings(value, values)
            values.pop(ast.unparse(target), None)
            values.update({} if strings is None else {ast.unparse(target): strings})
        case ast.FunctionDef():
            pass
        case _:
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    values.pop(node.id, None)
                elif isinstance(node, ast.Attribute):
                    values.pop(ast.unparse(node.value), None)


def _strings(node: ast.expr | None, values: _Values) -> list[str] | None:
    """None unless the text alone shows all of them."""
    try:
        return _evaluated(node, values)
    except LookupError:
        tolerated()
        return None


def _evaluated(node: ast.expr | None, values: _Values) -> list[str]:
    match node:
        case ast.Constant(str() as text):
            return [text]
        case ast.Name() | ast.Attribute():
            return values[ast.unparse(node)]
        case ast.Starred(inner):
            return _evaluated(inner, values)
        case ast.BoolOp(ast.Or(), choices):
            return next(filter(None, (_evaluated(each, values) for each in choices)), [])
        case ast.List(items) | ast.Tuple(items):
            found = [text for each in items for text in _evaluated(each, values)]
            if sum(len(each) + 1 for each in found) < LONGEST_COMMAND:
                return found
    raise LookupError(node)
