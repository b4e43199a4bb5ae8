"""Choosing the servers for a file, from its project and the environment of the runner that asks."""

import fnmatch
import hashlib
import os
import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct, structs

from lspfleet.config.catalog import Language, NodePackage, Server
from lspfleet.config.project import (
    Project,
    exists,
    first_environment,
    folder_and_parents,
    marker_text,
    with_bases,
)
from lspfleet.config.settings import Config
from lspfleet.errors import Unavailable

_PLACEHOLDER = re.compile(r"\{(root|python|environment|package)\}")


class Caller(Struct, frozen=True):
    """What a runner brings to the choice. It is never stored or logged."""

    env: dict[str, str]
    # The folder of the runner's Python, where its own install of lspfleet keeps the bundled server.
    scripts: str = ""


class Launch(Struct, frozen=True):
    """All that a worker needs to run one server. Launches with one key are interchangeable."""

    key: str
    name: str
    root: str
    # The catalog's entry, with its executable resolved and its placeholders filled.
    server: Server
    env: dict[str, str]
    languages: dict[str, Language]
    # The Python environment whose packages it reads.
    environment: str | None = None
    # Set if an outside client speaks to it: that client's working folder, which becomes the server's.
    client_folder: str | None = None

    def private_to(self, conversation: str) -> "Launch":
        return structs.replace(self, key=digest([self.key, conversation]))


def digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=12).hexdigest()


def language_of(path: str, config: Config) -> str | None:
    return config.language_by_extension.get(os.path.splitext(path)[1])


def is_read_by(path: str, launch: Launch) -> bool:
    """Whether the server reads the file, although it is not in its language."""
    inputs = (each for language in launch.languages.values() for each in language.inputs)
    return _matches(os.path.basename(path), [*inputs, *launch.server.inputs, *launch.server.restart_on])


def reading_language(path: str, config: Config) -> str | None:
    """The language for which the file may be an input. A server's config comes before other inputs."""
    settings, own = config.settings, language_of(path, config)
    if own and settings.languages[own].reach != "file":
        return None
    folder, name = os.path.split(path)
    servers = {
        key: [settings.servers[each] for each in _candidates(key, config)]
        for key, language in settings.languages.items()
        if language.reach != "file"
    }
    for key in servers:
        configs = {each for server in servers[key] for each in server.restart_on}
        if _matches(name, configs) or _is_extended(path, configs):
            return key
    # Such a file may just as well belong to a project in another language.
    for key in servers:
        language = settings.languages[key]
        inputs = [*language.inputs, *(each for server in servers[key] for each in server.inputs)]
        if _matches(name, inputs) and Project(folder, language).is_marked:
            return key
    return None


def is_for_another_server(path: str, launch: Launch, config: Config) -> bool:
    """Whether it is an input of some server, but not of this one."""
    inputs = (each for server in config.settings.servers.values() for each in server.inputs)
    return _matches(os.path.basename(path), inputs) and not is_read_by(path, launch)


def _is_extended(path: str, config_names: Iterable[str]) -> bool:
    folders = folder_and_parents(os.path.dirname(path)) if path.endswith((".json", ".toml")) else ()
    return path in with_bases([f"{folder}/{name}" for folder in folders for name in config_names])


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def route(folder: str, language: str, config: Config, caller: Caller) -> list[Launch]:
    """The installed servers for this language's files in a folder, best first."""
    settings = config.settings
    project = Project(folder, settings.languages[language])
    ranked, problems = [], []
    for name in _candidates(language, config):
        try:
            launch = resolve(name, project, config, caller)
        except Unavailable as problem:
            problems.append(str(problem))
        else:
            ranked.append(launch)
    if not ranked:
        raise Unavailable(f"no {language} server can run: " + "; ".join(problems))
    if language not in config.ordered_by_user and len(ranked) > 1:
        tools = project.tool_folders()
        ranked.sort(
            key=lambda launch: (
                not project.is_configured(launch.server.configured_by),
                os.path.dirname(launch.server.command[0]) not in tools,
            )
        )
    return ranked


def _candidates(language: str, config: Config) -> list[str]:
    """A linter never stands in for a type checker, unless the user has said so."""
    names = config.settings.languages[language].servers
    checkers = [name for name in names if config.settings.servers[name].cross_file]
    return names if language in config.ordered_by_user else checkers or names


def resolve(name: str, project: Project, config: Config, caller: Caller) -> Launch:
    """How to run the named server for this project. Raises Unavailable, with the remedy, if we cannot."""
    settings = config.settings
    entry = settings.servers[name]
    trusted = settings.project_servers
    executable = _find_executable(entry, project.tool_folders() if trusted else [], caller)
    if executable is None:
        remedy = f"install it with `{entry.install}`" if entry.install else "it is not on the runner's PATH"
        raise Unavailable(f"{entry.command[0]} is not installed ({remedy})")
    if entry.runs_project_code and not trusted:
        raise Unavailable(f"{name} runs code from the project, which project_servers = false forbids")

    languages = {key: each for key, each in settings.languages.items() if name in each.servers}
    places: dict[str, str | None] = {"root": project.root}
    if any(language.python for language in languages.values()):
        places |= _python_places(project.virtual_environment if trusted else None, caller)
    if entry.node_package:
        places["package"] = _find_package(name, entry, project.folders if trusted else [], executable)

    server = structs.replace(
        entry,
        command=[executable, *_fill(entry.command[1:], places)],
        env=_fill(entry.env, places),
        initialization_options=_fill(entry.initialization_options, places),
        settings=_fill(entry.settings, places),
    )
    # Two checkouts of a wrapper script are two programs, but two links to one file are one.
    found = os.stat(executable)
    program = [found.st_dev, found.st_ino, *server.command[1:]]
    options = [server.env, server.initialization_options, server.settings, server.freshness]
    key = digest([name, program, options, places, [caller.env.get(each) for each in entry.key_env]])
    env = caller.env | server.env
    return Launch(key, name, project.root, server, env, languages, places.get("environment"))


def _search_path(caller: Caller) -> list[str]:
    # A relative entry would name whatever folder the server happens to run in.
    return [
        folder for folder in caller.env.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)
    ]


def _first_executable(name: str, folders: Iterable[str]) -> str | None:
    paths = (os.path.join(folder, name) for folder in folders)
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def _find_executable(entry: Server, project_tools: list[str], caller: Caller) -> str | None:
    program = os.path.expanduser(entry.command[0])
    found = _first_executable(program, project_tools + _search_path(caller))
    if found is None and entry.bundled:
        import ty

        found = _first_executable(program, filter(None, [caller.scripts, os.path.dirname(ty.find_ty_bin())]))
    return found


def _python_places(own: str | None, caller: Caller) -> dict[str, str | None]:
    environment = own or first_environment(caller.env.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX"))
    python = (
        f"{environment}/bin/python" if environment else _first_executable("python3", _search_path(caller))
    )
    if python and not environment:
        prefix = os.path.dirname(os.path.dirname(python))
        environment = prefix if exists(f"{prefix}/pyvenv.cfg") else None
    return {"python": python, "environment": environment}


def _find_package(name: str, entry: Server, project_folders: list[str], executable: str) -> str:
    """The project's own copy of the package that a server needs, or else the one installed beside it."""
    needed = entry.node_package
    assert needed is not None
    for folder in project_folders + folder_and_parents(os.path.dirname(os.path.realpath(executable))):
        package = f"{folder}/node_modules/{needed.name}"
        if version := re.search(r'"version"\s*:\s*"(\d+)', marker_text(f"{package}/package.json")):
            if not needed.at_least <= int(version[1]) < needed.below:
                raise Unavailable(f"{name} needs {_wanted(needed)}, but {package} is version {version[1]}")
            return os.path.realpath(package)
    raise Unavailable(f"{name} needs {_wanted(needed)} (install it with `{entry.install}`)")


def _wanted(needed: NodePackage) -> str:
    bound = f"{needed.at_least} or newer" if needed.at_least else f"older than {needed.below}"
    return f"the npm package {needed.name}, {bound}"


def _fill(value: Any, places: dict[str, str | None]) -> Any:
    """Fill placeholders. An item whose placeholder has no value is left out."""
    if not _PLACEHOLDER.search(str(value)):
        return value

    def is_known(item: object) -> bool:
        return not isinstance(item, str) or all(places.get(name) for name in _PLACEHOLDER.findall(item))

    if isinstance(value, dict):
        return {key: _fill(item, places) for key, item in value.items() if is_known(item)}
    if isinstance(value, list):
        return [_fill(item, places) for item in value if is_known(item)]
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda found: places[found[1]] or "", value)
    return value
