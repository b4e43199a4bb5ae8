"""The checks that a checkout names. Each answer is kept until a file that it was read from changes."""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from lspfleet.checks import output, pre_commit, workflows
from lspfleet.checks.arguments import without_dropped
from lspfleet.checks.commands import CommandFinder
from lspfleet.checks.tasks import ProjectFileReader, ProjectScript
from lspfleet.checks.tools import Check, CheckTool

_MOST_KEPT = 256
# A matrix may run one tool for many versions of a language, which find much the same.
_MOST_ALIKE = 2


class _CachedDiscovery(NamedTuple):
    """An answer, with all that it depends on."""

    checks: list[Check]
    tools: Mapping[str, CheckTool]
    reader: ProjectFileReader


_kept: dict[tuple[str, str], _CachedDiscovery] = {}
_lock = threading.Lock()


def in_workflows(top: str, tools: Mapping[str, CheckTool]) -> list[Check]:
    return _found(("workflows", top), top, tools, lambda *args: workflows.checks_in(top, tools, *args))


def in_pre_commit(top: str, tools: Mapping[str, CheckTool]) -> list[Check]:
    return _found(("pre-commit", top), top, tools, lambda *args: pre_commit.checks_in(top, tools, *args))


def in_tasks(folder: str, top: str, tools: Mapping[str, CheckTool]) -> list[Check]:
    """In the scripts of one folder whose names say that they check."""

    def find(finder: CommandFinder, _: ProjectFileReader) -> Iterable[Check]:
        series = (each for runner in finder.task_runners for each in runner.checking_scripts(folder))
        return [check for scripts in series for check in finder.checks_in(scripts)]

    return _found(("tasks", folder), top, tools, find)


def in_command(script: ProjectScript, top: str, tools: Mapping[str, CheckTool]) -> list[Check]:
    """For a command that a person has named. If any part of it is unknown, it runs just as it is."""
    finder = CommandFinder(top, tools, ProjectFileReader())
    known = finder.checks_in([script], counts_rewrites=True)
    if known and not finder.has_unknown:
        return known
    formats = [*dict.fromkeys(each for check in known for each in check.tool.formats), output.GENERAL_FORMAT]
    checker = next((each.tool for each in known if each.tool.kind == "types"), CheckTool("lint"))
    tool = CheckTool(checker.kind, checker.language, formats=formats, builds=True, version=())
    return [Check(script.text, tool, ["sh", "-c", script.text], script.folder, script.source, script.place)]


def _found(
    key: tuple[str, str],
    top: str,
    tools: Mapping[str, CheckTool],
    find: Callable[[CommandFinder, ProjectFileReader], Iterable[Check]],
) -> list[Check]:
    if (kept := _kept.get(key)) and kept.tools is tools and not kept.reader.is_outdated():
        return kept.checks
    reader = ProjectFileReader()
    checks = distinct(find(CommandFinder(top, tools, reader), reader))
    with _lock:
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        _kept[key] = _CachedDiscovery(checks, tools, reader)
    return checks


def distinct(checks: Iterable[Check]) -> list[Check]:
    found: list[Check] = []
    for check in checks:
        beside = [each for each in found if (each.name, each.folder) == (check.name, check.folder)]
        is_known = any(_as_run(each) == _as_run(check) for each in beside)
        alike = [each for each in beside if _without_numbers(each) == _without_numbers(check)]
        if not is_known and (check.hook or len(alike) < _MOST_ALIKE):
            found.append(check)
    return found


def _as_run(check: Check) -> object:
    return without_dropped(check), check.hook


def _without_numbers(check: Check) -> str:
    return "".join(each for each in check.arguments if not each.isdigit())
