"""Reading the recipes of make and just. A variable that needs a program to be run stays unknown."""

import os
import re
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from lspfleet.checks.tasks import LONGEST_COMMAND, ProjectScript, TaskRunner, operands, value_of

_DEEPEST_VARIABLE = 8
_QUOTES = "\"'"


class _Recipe(NamedTuple):
    """The lines of one target, and the targets that come before it."""

    needs: list[str]
    lines: list[str]


class _RecipeFile(NamedTuple):
    """A Makefile or a justfile."""

    path: str
    variables: dict[str, str]
    recipes: dict[str, _Recipe]


class _RecipeRunner(TaskRunner):
    """What the two have in common."""

    programs: ClassVar[tuple[str, ...]]
    file_names: ClassVar[tuple[str, ...]]
    folder_options: ClassVar[tuple[str, ...]]
    # With the groups name and value, and names and needs.
    assignment: ClassVar[re.Pattern[str]]
    heading: ClassVar[re.Pattern[str]]
    reference: ClassVar[re.Pattern[str]]

    def called_by(self, words: list[str], folder: str) -> list[ProjectScript] | None:
        if os.path.basename(words[0]) not in self.programs:
            return None
        folder = os.path.normpath(os.path.join(folder, value_of(self.folder_options, words) or "."))
        targets = [
            each for each in operands(words[1:], (*self.folder_options, "-j", "-f")) if "=" not in each
        ]
        return [each for name in targets or self.names(folder)[:1] for each in self.scripts(name, folder)]

    def names(self, folder: str) -> list[str]:
        return [name for name in self._read(folder).recipes if not name.startswith((".", "%"))]

    def scripts(self, name: str, folder: str) -> list[ProjectScript]:
        file = self._read(folder)
        order = list[str]()
        _add_with_needs(name, file.recipes, order, set())
        lines = ((each, line.lstrip("@+")) for each in order for line in file.recipes[each].lines)
        # A minus says that the line may fail.
        return [
            ProjectScript(self._expanded(line, file.variables), folder, file.path, each)
            for each, line in lines
            if not line.startswith("-")
        ]

    def _read(self, folder: str) -> _RecipeFile:
        paths = [f"{folder}/{name}" for name in self.file_names]
        file = _RecipeFile(next(filter(self._reader.exists, paths), paths[0]), {"MAKE": "make"}, {})
        current: list[_Recipe] = []
        for line in re.sub(r"\\\r?\n\s*", " ", self._reader.text(file.path)).splitlines():
            if current and line[:1] in ("\t", " ") and line.strip():
                for recipe in current:
                    recipe.lines.append(line.strip())
            elif found := self.assignment.match(line):
                earlier = file.variables.get(found["name"], "") if "+=" in line else ""
                file.variables[found["name"]] = f"{earlier} {found['value'].strip().strip(_QUOTES)}".strip()
                current = []
            elif found := self.heading.match(line):
                current = [file.recipes.setdefault(name, _Recipe([], [])) for name in found["names"].split()]
                for recipe in current:
                    recipe.needs.extend(self._expanded(found["needs"], file.variables).split())
        return file

    def _expanded(self, text: str, variables: Mapping[str, str]) -> str:
        for _ in range(_DEEPEST_VARIABLE):
            if sum(len(variables.get(name, "")) for name in self.reference.findall(text)) < LONGEST_COMMAND:
                text = self.reference.sub(lambda found: variables.get(found[1], ""), text)
        return text.replace("$$", "$")


def _add_with_needs(name: str, recipes: Mapping[str, _Recipe], order: list[str], seen: set[str]) -> None:
    if name in recipes and name not in seen:
        seen.add(name)
        for needed in recipes[name].needs:
            _add_with_needs(needed, recipes, order, seen)
        order.append(name)


class MakefileReader(_RecipeRunner):
    """Reads a Makefile."""

    programs = ("make", "gmake")
    file_names = ("GNUmakefile", "makefile", "Makefile")
    folder_options = ("-C", "--directory")
    assignment = re.compile(r"(?:export\s+)?(?P<name>[\w.-]+)\s*(?::{1,2}|[?+])?=(?P<value>[^#]*)")
    heading = re.compile(r"(?P<names>[\w.%/ -]+):(?P<needs>[^#;=]*)(?:#|$)")
    reference = re.compile(r"(?<!\$)\$[({]([\w.-]+)[)}]")


class JustfileReader(_RecipeRunner):
    """Reads a justfile."""

    programs = ("just",)
    file_names = ("justfile", "Justfile", ".justfile")
    folder_options = ("-d", "--working-directory")
    assignment = re.compile(r"(?:export\s+)?(?P<name>[\w-]+)\s*:=(?P<value>[^#]*)")
    heading = re.compile(r"@?(?P<names>[\w-]+)(?: [^:]*)?:(?P<needs>[^#=]*)(?:#|$)")
    reference = re.compile(r"\{\{\s*([\w-]+)\s*\}\}")
