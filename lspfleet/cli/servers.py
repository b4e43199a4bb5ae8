"""lspfleet servers, install and conform."""

import json
import os
import signal
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from lspfleet.base.home import Home
from lspfleet.cli.commands import ERRORS_FOUND, NOT_DONE, complain
from lspfleet.cli.status import table
from lspfleet.config import programs, routing
from lspfleet.config.catalog import PinnedPackages, ServerEntry
from lspfleet.config.project import Project
from lspfleet.config.readers import language_of
from lspfleet.config.settings import Config, ConfigFile
from lspfleet.config.validation import suggestion
from lspfleet.conformance.bench import bench
from lspfleet.conformance.samples import sample_for
from lspfleet.conformance.suite import ConformanceSuite
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.installing import drafts, packages
from lspfleet.printable import one_line
from lspfleet.protocol.requests import CallerEnvironment


def existing_folder(name: str) -> str:
    if not os.path.isdir(name):
        raise BadRequest(f"{name} is not a folder")
    return os.path.realpath(name)


def this_process() -> CallerEnvironment:
    return CallerEnvironment(dict(os.environ), os.path.dirname(sys.executable))


def _config() -> Config:
    config = ConfigFile(Home()).config
    for problem in config.problems:
        complain(f"warning: {problem}")
    return config


def _entry(name: str, config: Config) -> ServerEntry:
    if name not in (servers := config.settings.servers):
        raise BadRequest(
            f"there is no server {name!r}{suggestion(name, list(servers))}. See `lspfleet servers`"
        )
    return servers[name]


def run(arguments: Namespace) -> int:
    folder = existing_folder(arguments.folder)
    config = _config()
    found = [_describe(name, folder, config) for name in config.settings.servers]
    found.sort(key=lambda each: not each["installed"])
    rows = (
        (
            each["server"],
            ", ".join(each["languages"]) or "-",
            "tested" if each["tested"] else "untested",
            each["command"] or each["problem"],
        )
        for each in found
    )
    print(json.dumps(found) if arguments.json else table(("SERVER", "LANGUAGES", "RECIPE", "WHERE"), rows))
    return 0


def _describe(name: str, folder: str, config: Config) -> dict[str, Any]:
    settings = config.settings
    languages = {key: each for key, each in settings.languages.items() if name in each.servers + each.linters}
    project = Project(folder, next(iter(languages.values()), None))
    command = problem = None
    try:
        command = routing.resolve(name, project, config, this_process()).server.command[0]
    except Unavailable as error:
        problem = str(error)
    entry = settings.servers[name]
    return {
        "server": name,
        "languages": list(languages),
        "installed": command is not None,
        "command": command,
        "problem": problem,
        "install": programs.install_command(name, entry),
        "tested": entry.tested,
    }


def install(arguments: Namespace) -> int:
    name = arguments.server
    config = _config()
    entry = _entry(name, config)
    link = Path(routing.installed_folder(name, config))
    if arguments.remove:
        print(one_line(f"Removed {name}." if drafts.remove(link) else f"lspfleet has not installed {name}."))
        return 0
    if not entry.pin:
        how = f"Install it with `{entry.install}`" if entry.install else "Put it on your PATH"
        lack = f"lspfleet has no pinned package for {name}. {how}"
        raise Unavailable(f"{name} comes with lspfleet" if entry.bundled else lack)
    if "/" in entry.command[0]:
        raise BadRequest(
            f"your config runs {name} from {entry.command[0]}, so no installed copy would be used"
        )
    install_pin(name, entry.pin, config)
    return 0


def install_pin(name: str, pin: PinnedPackages, config: Config) -> None:
    def show(line: str) -> None:
        print(one_line(line), flush=True)

    link = Path(routing.installed_folder(name, config))
    is_new = packages.install(link, pin, config.settings.servers[name].command[0], show)
    show(f"{name} is {'now' if is_new else 'already'} in {link}. A project's own copy comes first.")


def conform(arguments: Namespace) -> int:
    name = arguments.server
    config = _config()
    entry = _entry(name, config)
    settings = config.settings
    languages = [key for key, each in settings.languages.items() if name in each.servers + each.linters]
    if not languages:
        raise BadRequest(f"no language has {name} among its servers. Add it to one in {Home().config}")
    language, sample = sample_for(name, languages, arguments.samples)
    if language_of(sample.file, config) != language:
        raise BadRequest(f"the sample's file {sample.file} is not a {language} file")
    router = routing.Router(Project(os.getcwd(), settings.languages[language]), config, this_process())
    router.resolve(name)  # it says why the server cannot run
    program = router.executable(name)
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that its fleet is stopped
        signal.signal(number, signal.default_int_handler)
    results = []
    reaches = entry.cross_file and settings.languages[language].reach != "file"
    with bench(settings, name, language, program, keep=arguments.keep) as (chat, root):
        if entry.node_package:
            (link := root / "node_modules" / entry.node_package.name).parent.mkdir(parents=True)
            link.symlink_to(router.package(name, program))
        shared = entry.keeps_folders_apart
        seconds = arguments.timeout
        for result in ConformanceSuite(
            chat, root, sample, cross_file=reaches, shared=shared, seconds=seconds
        ).run():
            results.append(result)
            if not arguments.json:
                print(f"{result.verdict:10}{result.step:16}{one_line(result.note)}".rstrip(), flush=True)
    if arguments.json:
        print(json.dumps({"server": name, "language": language, "steps": [e._asdict() for e in results]}))
    if arguments.keep:
        complain(f"the project and the logs are in {root.parent}")
    verdicts = {each.verdict for each in results}
    return ERRORS_FOUND if "fail" in verdicts else NOT_DONE if "unproved" in verdicts else 0
