"""Where Python projects keep their scripts: tox, Hatch, and the tables of PDM and Poe in pyproject.toml."""

import configparser
import itertools
import os
import re
import shlex

from lspfleet.base.tolerance import tolerating
from lspfleet.checks.tasks import UNKNOWN_COMMAND, ProjectScript, TaskRunner, operands, value_of
from lspfleet.files.manifests import strings, within

_SECTION_VALUE = re.compile(r"\{\[([^\]]+)\](\w+)\}")
_DEFAULT = re.compile(r"\{(?:posargs|env:\w+)(?::([^{}]*))?\}")
_HATCH_ARGUMENTS = re.compile(r"\{args(?::([^{}]*))?\}")
_HATCH_FIELD = re.compile(r"(?<!\$)\{\w+(?::[^{}]*)?\}")
_FACTORS = re.compile(r"([\w,!-]+):\s+")


class ToxReader(TaskRunner):
    """Reads the commands of tox's environments."""

    def called_by(self, words: list[str], folder: str) -> list[ProjectScript] | None:
        if os.path.basename(words[0]) != "tox":
            return None
        chosen = value_of(("-e",), words) or next((e[2:] for e in words if re.match(r"-e\w", e)), None)
        names = chosen.split(",") if chosen else self._default_names(folder)
        return [script for name in names for script in self.scripts(name.strip(), folder)]

    def _default_names(self, folder: str) -> list[str]:
        ini = self._ini(folder)
        listed = " ".join(ini.get("tox", key, fallback="") for key in ("envlist", "env_list"))
        return re.findall(r"[\w.-]+", listed) + strings(self._table(folder)[1].get("env_list"))

    def names(self, folder: str) -> list[str]:
        sections = (
            each.removeprefix("testenv:") for each in self._ini(folder) if each.startswith("testenv:")
        )
        return [*sections, *within(self._table(folder)[1], "env", dict)]

    def scripts(self, name: str, folder: str) -> list[ProjectScript]:
        source, table = self._table(folder)
        commands = within(within(table, "env", dict).get(name), "commands", list)
        lines = [shlex.join(_words(each)) for each in commands if isinstance(each, list)]
        if not table:
            source = f"{folder}/tox.ini"
            lines = self._ini_commands(name, folder)
        own = (f"{folder}/.tox/{name}/bin",)
        plain = (
            re.sub(r"\{(?:toxinidir|tox_root)\}", ".", line.replace("{envpython}", "python"))
            for line in lines
        )
        return [ProjectScript(line, folder, source, name, program_folders=own) for line in plain]

    def _ini_commands(self, name: str, folder: str) -> list[str]:
        ini = self._ini(folder)
        text = ini.get(f"testenv:{name}", "commands", fallback=ini.get("testenv", "commands", fallback=""))
        text = _SECTION_VALUE.sub(lambda found: ini.get(found[1], found[2], fallback=""), text)
        lines = []
        for line in map(str.strip, _DEFAULT.sub(r"\1", text).replace("\\\n", " ").splitlines()):
            factors = _FACTORS.match(line)
            is_meant = not factors or not set(factors[1].split(",")).isdisjoint([name, *name.split("-")])
            lines += [line[factors.end() if factors else 0 :]] if is_meant and line[:1] != "-" else []
        return lines

    def _ini(self, folder: str) -> configparser.RawConfigParser:
        parser = configparser.RawConfigParser(strict=False)
        with tolerating(configparser.Error):
            parser.read_string(self._reader.text(f"{folder}/tox.ini"))
        return parser

    def _table(self, folder: str) -> tuple[str, dict[str, object]]:
        if own := self._reader.field(f"{folder}/tox.toml", "", dict):
            return f"{folder}/tox.toml", own
        return f"{folder}/pyproject.toml", self._reader.field(f"{folder}/pyproject.toml", "tool.tox", dict)


def _words(command: list[object]) -> list[str]:
    """A table stands for the user's own arguments, and has their default."""
    return [word for each in command for word in strings(within(each, "default", list) or each)]


class HatchReader(TaskRunner):
    """Reads the scripts of Hatch's environments."""

    def called_by(self, words: list[str], folder: str) -> list[ProjectScript] | None:
        if os.path.basename(words[0]) != "hatch" or operands(words[1:], ("-e", "--env"))[:1] != ["run"]:
            return None
        start = words.index("run")
        # Those with a sign choose from a matrix.
        command = list(itertools.dropwhile(lambda word: word.startswith(("+", "-")), words[start + 1 :]))
        if not command:
            return []
        environment, _, name = command[0].rpartition(":")
        environment = environment or value_of(("-e", "--env"), words[:start]) or "default"
        arguments = shlex.join(command[1:])
        source, tables = self._with_templates(environment.partition(".")[0], folder)
        scripts = {key: each for table in tables for key, each in within(table, "scripts", dict).items()}
        env = {key: str(each) for table in tables for key, each in within(table, "env-vars", dict).items()}
        env = {key: _with_hatch_fields(value, "") for key, value in env.items()}
        lines = [] if name in scripts else [f"{name} {arguments}"]
        for line in strings(scripts.get(name)):
            text = _with_hatch_fields(line, arguments)
            if _HATCH_FIELD.search(text):
                lines.append(UNKNOWN_COMMAND)
            elif line.partition(" ")[0] in scripts.keys() - {name}:
                lines.append(f"hatch run {environment}:{text}")
            elif not line.startswith("- "):  # its failure is ignored
                lines.append(text)
        return [ProjectScript(text, folder, source, f"{environment}:{name}", env) for text in lines]

    def names(self, folder: str) -> list[str]:
        """Hatch gives every new project a script for mypy, so only those count that are called."""
        return []

    def _with_templates(self, environment: str, folder: str) -> tuple[str, list[object]]:
        """The file with its table, and that table after those which it inherits from."""
        source = f"{folder}/hatch.toml"
        if not (environments := self._reader.field(source, "envs", dict)):
            source = f"{folder}/pyproject.toml"
            environments = self._reader.field(source, "tool.hatch.envs", dict)
        tables: dict[str, object] = {}
        while environment not in tables:
            table = tables[environment] = environments.get(environment)
            if not within(table, "detached", bool):
                environment = within(table, "template", str) or "default"
        return source, list(reversed(tables.values()))


def _with_hatch_fields(text: str, arguments: str) -> str:
    text = re.sub(r"\{root(?::real)?\}", ".", text).replace("{/}", "/")
    text = re.sub(r"\{env:\w+:([^{}]*)\}", r"\1", text)
    return _HATCH_ARGUMENTS.sub(lambda found: arguments or found[1] or "", text)


class ProjectScripts(TaskRunner):
    """Reads the scripts of PDM and the tasks of Poe the Poet."""

    def called_by(self, words: list[str], folder: str) -> list[ProjectScript] | None:
        names = [each for each in operands(words[1:], ()) if each != "run"][:1]
        is_known = os.path.basename(words[0]) in ("pdm", "poe") and names and names[0] in self.names(folder)
        return self.scripts(names[0], folder) if is_known else None

    def _tasks(self, folder: str) -> dict[str, object]:
        tool = self._reader.field(f"{folder}/pyproject.toml", "tool", dict)
        return within(tool, "pdm.scripts", dict) | within(tool, "poe.tasks", dict)

    def names(self, folder: str) -> list[str]:
        return list(self._tasks(folder))

    def scripts(self, name: str, folder: str) -> list[ProjectScript]:
        tasks = self._tasks(folder)
        task = tasks.get(name)
        parts = [task]
        if isinstance(task, dict):
            command = task.get("cmd")
            parts = [
                shlex.join(strings(command)) if isinstance(command, list) else command,
                task.get("shell"),
            ]
            parts += [task.get("composite"), task.get("sequence")]
        lines = (line for part in parts for line in strings(part))
        texts = (f"poe {line}" if line in tasks and line != name else line for line in lines)
        return [ProjectScript(text, folder, f"{folder}/pyproject.toml", name) for text in texts]
