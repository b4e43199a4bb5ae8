"""Choosing the checks for work in some folders of a checkout."""

import fnmatch
import itertools
import os
import shlex
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from lspfleet.base.tolerance import tolerating
from lspfleet.checks import discovery
from lspfleet.checks.tasks import ProjectScript
from lspfleet.checks.tools import Check, CheckTool, UsualCommand
from lspfleet.config import choices
from lspfleet.config.choices import FolderSettings
from lspfleet.config.project import Project, has_marker
from lspfleet.config.settings import Settings
from lspfleet.files.checkouts import is_within
from lspfleet.files.paths import folder_and_parents

USUAL = "the tool's usual command"


def named_for(folders: Collection[str], top: str, settings: Settings) -> list[Check]:
    """Those that the project names itself."""
    from_settings, free = _in_settings(folders, top, settings)
    return from_settings + _in_project(free, top, settings)


def all_for(folders: Collection[str], top: str, settings: Settings) -> list[Check]:
    """With the usual commands of the tools that it configures, where it names none."""
    from_settings, free = _in_settings(folders, top, settings)
    named = _in_project(free, top, settings)
    usual = _UsualCommands(top, settings)
    found = named + [check for folder in free for check in _lacking(named, usual.nearest_to(folder))]
    return from_settings + [usual.with_generators(each) for each in discovery.distinct(found)]


def _in_settings(folders: Collection[str], top: str, settings: Settings) -> tuple[list[Check], list[str]]:
    """Also the folders for which no settings replace the checks."""
    given = {folder: choices.with_checks(Project.at(folder), settings) for folder in sorted(folders)}
    entries = {each.origin: each for each in given.values() if each}
    found = [check for each in entries.values() for check in _given_by(each, top, settings)]
    return found, [folder for folder, entry in given.items() if not entry]


def _given_by(entry: FolderSettings, top: str, settings: Settings) -> Iterator[Check]:
    folder = entry.folder if is_within(entry.folder, top) else top
    source = entry.origin if os.path.isabs(entry.origin) else folder
    for command in entry.choices.checks if isinstance(entry.choices.checks, list) else ():
        yield from discovery.in_command(ProjectScript(command, folder, source, "checks"), top, settings.tools)


def _in_project(folders: list[str], top: str, settings: Settings) -> list[Check]:
    """A script that CI does not call counts only where CI and the folders above have nothing like it."""
    if not folders:
        return []
    hooks = discovery.in_pre_commit(top, settings.tools)
    found = list(discovery.in_workflows(top, settings.tools))
    for folder in _up_to(top, folders):
        found += [
            check
            for check in discovery.in_tasks(folder, top, settings.tools)
            if not any(each.name == check.name for each in hooks)
            and not any(check.tool.kind != "types" or e.tool.kind == "types" for e in _around(check, found))
        ]
    return discovery.distinct(hooks + found)


def _up_to(top: str, folders: Iterable[str]) -> list[str]:
    """With all above them, outermost first."""
    return sorted({each for folder in folders for each in folder_and_parents(folder) if is_within(each, top)})


def _around(check: Check, others: list[Check]) -> list[Check]:
    """Those of its language that run in its folder or above."""
    language = check.tool.language
    return [e for e in others if e.tool.language == language and is_within(check.folder, e.folder)]


def _lacking(named: list[Check], usual: list[Check]) -> Iterator[Check]:
    """A formatter that a project leaves out of its checks is one that it does not insist on."""

    def is_lacking(check: Check) -> bool:
        kinds = {each.tool.kind for each in _around(check, named)}
        return not kinds if check.tool.kind == "format" else check.tool.kind not in kinds

    chosen = [e for e in usual if not e.tool.needed_unless and is_lacking(e)]
    yield from chosen
    for check in (each for each in usual if each.tool.needed_unless):
        if not any(each.runs(check.tool.needed_unless) for each in _around(check, named + chosen)):
            yield check


def _may_have(entries: set[str], marker: str) -> bool:
    """Most of the catalog's many markers are ruled out by a folder's entries, with no call to the disk."""
    first = marker.partition("/")[0]
    return bool(fnmatch.filter(entries, first)) if "*" in first else first in entries


class _UsualCommands:
    """Finds the tools that folders configure."""

    def __init__(self, top: str, settings: Settings) -> None:
        self._top = top
        self._settings = settings
        self._by_folder: dict[str, list[Check]] = {}

    def nearest_to(self, folder: str) -> list[Check]:
        found = (check for each in _up_to(self._top, [folder]) for check in self._in(each))
        return list({check.name: check for check in found if check.tool.kind != "generate"}.values())

    def with_generators(self, check: Check) -> Check:
        if check.generators or check.tool.kind != "types":
            return check
        own = (each for each in self._in(check.folder) if each.tool.language == check.tool.language)
        return replace(check, generators=[each for each in own if each.tool.kind == "generate"])

    def _in(self, folder: str) -> list[Check]:
        if folder not in self._by_folder:
            entries = set[str]()
            with tolerating(OSError):
                entries.update(os.listdir(folder))
            tools = self._settings.tools.items()
            found = (itertools.islice(self._commands(name, tool, folder, entries), 1) for name, tool in tools)
            self._by_folder[folder] = list(itertools.chain.from_iterable(found))
        return self._by_folder[folder]

    def _commands(self, name: str, tool: CheckTool, folder: str, entries: set[str]) -> Iterator[Check]:
        for usual in tool.usual:
            for marker, pattern in usual.configured_by.items():
                is_configured = _may_have(entries, marker) and has_marker(folder, {marker: pattern})
                if is_configured and not has_marker(folder, usual.unless):
                    words = shlex.split(tool.instead or usual.command)
                    source = folder if "*" in marker else f"{folder}/{marker}"
                    yield Check(name, tool, words, self._place(tool, usual, folder), source, USUAL)

    def _place(self, tool: CheckTool, usual: UsualCommand, folder: str) -> str:
        return Project(folder, self._settings.languages.get(tool.language)).root if usual.at_root else folder
