"""lspfleet why: what was chosen for a file, and for what reason."""

import dataclasses
import json
import os
from argparse import Namespace
from collections.abc import Iterator
from glob import escape, glob

from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.cli.check import command_line_runner, conversation_for
from lspfleet.cli.commands import NOT_DONE
from lspfleet.cli.project_checks import listed_for
from lspfleet.cli.servers import this_process
from lspfleet.client.blocking import Conversation
from lspfleet.config.launch import Launch
from lspfleet.config.project import Project, has_marker
from lspfleet.config.readers import language_of
from lspfleet.config.routing import Router
from lspfleet.config.settings import Config, ConfigFile
from lspfleet.confinement import launcher
from lspfleet.errors import BadRequest, FleetError
from lspfleet.files.checkouts import is_within
from lspfleet.printable import one_line, shown_path


@dataclasses.dataclass
class WhyReport:
    """All that `lspfleet why` says about one file."""

    path: str
    root: str
    root_reason: str
    checker: str
    checker_reason: str
    command: list[str]
    environment: str | None
    environment_reason: str
    # The checker's own configs, and the places that have settings of ours for the project.
    configs: list[str]
    settings: list[str]
    is_left_out: bool
    linters: list[str]
    # What the project configures and does not get.
    notices: list[str]
    # By server or linter, what confines it. Then what this kernel leaves open to all of them.
    confinement: dict[str, str]
    left_open: list[str]
    # The server's word.
    version: str | None = None
    unresolved: list[str] = dataclasses.field(default_factory=list)
    # The commands of the project's checks, each with its problem if it has one.
    checks: list[str] = dataclasses.field(default_factory=list)
    # Why its answer for the file would prove nothing.
    trouble: str | None = None


def run(arguments: Namespace) -> int:
    if not os.path.isfile(arguments.file):
        raise BadRequest(f"{arguments.file} is not a file")
    found, key = chosen_for(os.path.realpath(arguments.file), ConfigFile(Home()).config)
    if not found.is_left_out:
        with command_line_runner() as fleet:
            ask(
                conversation_for(fleet, key, arguments.conversation), found, arguments.wait, arguments.timeout
            )
        with tolerating(BadRequest):  # a file outside every project has none
            listed = listed_for(os.path.dirname(found.path))
            own = (each for each in listed if is_within(found.path, each["folder"]))
            found.checks = [": ".join(filter(None, [e["command"], e["problem"]])) for e in own]
    if arguments.json:
        print(json.dumps(dataclasses.asdict(found)))
    else:
        print("\n".join(f"{label:12}{one_line(text)}" for label, text in _rows(found)))
    return NOT_DONE if found.trouble or found.unresolved else 0


def chosen_for(path: str, config: Config) -> tuple[WhyReport, str]:
    """Also the key of its server. It starts nothing."""
    if not (language := language_of(path, config)):
        raise BadRequest(f"no language is configured for {path}")
    project = Project(os.path.dirname(path), config.settings.languages[language])
    router = Router(project, config, this_process())
    launch = router.launches(language)[0]
    return WhyReport(
        path,
        launch.root,
        project.root_reason,
        launch.name,
        router.reason_for(launch, language),
        launch.server.command,
        launch.setup.environment,
        launch.setup.origin,
        _configs(project, launch),
        router.choice_origins,
        any(path.startswith(f"{each}/") or path == each for each in launch.excluded),
        [each.name for each in launch.linters],
        launch.notices,
        {each.name: _confinement(each) for each in (launch, *launch.linters)},
        launcher.mechanism().gaps if launch.policy else [],
    ), launch.key


def _confinement(launch: Launch) -> str:
    if not launch.policy:
        obstacle = launcher.obstacle()
        return f"nothing, since {obstacle}" if obstacle else "nothing, since the config has confine = false"
    allowed = launch.allowances
    exceptions = [
        *(f"read {path}" for path in allowed.read),
        *(f"write {path}" for path in allowed.write),
        *(f"get ${name}" for name in allowed.variables),
        *(["use the network"] if allowed.network else []),
    ]
    name = launcher.mechanism().name
    return f"{name}, but may {', '.join(exceptions)}" if exceptions else name


def _configs(project: Project, launch: Launch) -> list[str]:
    """The nearest folder's. A manifest counts only if it has a table for this checker."""
    entry = launch.server
    for folder in project.folders:
        found = [path for name in entry.restart_on for path in sorted(glob(f"{escape(folder)}/{name}"))]
        tables = {os.path.join(folder, name): {name: each} for name, each in entry.configured_by.items()}
        if found := [path for path in found if path not in tables or has_marker(folder, tables[path])]:
            return found
    return []


def ask(chat: Conversation, found: WhyReport, wait: float, timeout: float) -> None:
    """Add what only the server knows."""
    try:
        said = chat.outlook(found.path, wait=wait, timeout=timeout)
    except FleetError as error:
        found.trouble = str(error)
        return
    found.version = said.version
    found.unresolved = said.unresolved
    found.trouble = said.trouble or said.lacks
    found.configs = [said.config] if said.config else found.configs


def _rows(found: WhyReport) -> Iterator[tuple[str, str]]:
    def shown(path: str) -> str:
        return shown_path(path, ".")

    yield "root", f"{found.root}, because {found.root_reason}"
    yield "checker", f"{found.checker} {found.version or '(version unknown)'}, because {found.checker_reason}"
    yield "command", " ".join(found.command)
    yield from (("confined", f"{name} by {how}") for name, how in found.confinement.items())
    yield from (("left open", each) for each in found.left_open)
    if found.linters:
        yield "linters", f"{', '.join(found.linters)}, because the project configures that"
    yield from (("missing", each) for each in found.notices)
    if found.environment:
        yield "environment", f"{shown(found.environment)}, because {found.environment_reason}"
    else:
        yield "environment", found.environment_reason or "none was found"
    yield "config", ", ".join(map(shown, found.configs)) or "none, so the checker's defaults apply"
    if found.settings:
        yield "settings", ", ".join(map(shown, found.settings))
    if found.is_left_out:
        yield "not checked", "the project's settings leave it out"
        return
    yield from (("check", each) for each in found.checks)
    yield "unresolved", ", ".join(found.unresolved) or "nothing"
    if found.trouble:
        yield "trouble", found.trouble
