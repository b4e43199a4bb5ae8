"""Choosing the servers for a file, from its project and the environment of the runner that asks."""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import structs

from lspfleet.checks.arguments import options_of
from lspfleet.checks.tools import Check
from lspfleet.config import checks, choices, programs
from lspfleet.config.catalog import Language, ServerEntry, ServerOptions
from lspfleet.config.ecosystem import EcosystemContext, ServerSetup, ecosystem_of
from lspfleet.config.launch import DownloadPlace, Launch, digest
from lspfleet.config.permissions import Permissions
from lspfleet.config.project import Project, search_path, user_cache
from lspfleet.config.readers import candidates
from lspfleet.config.settings import Config
from lspfleet.config.tool_questions import ToolQuestions
from lspfleet.config.validation import merge
from lspfleet.config.versions import is_older
from lspfleet.errors import Unavailable
from lspfleet.files.checkouts import is_within
from lspfleet.files.dependencies import NPM_FOLDER
from lspfleet.files.paths import first_executable
from lspfleet.protocol.requests import CallerEnvironment

_PLACEHOLDER = re.compile(r"\{(root|python|environment|package|scratch|cache|user_cache|configured)\}")
# The user's own such folders are read-only to a confined server.
_CONFINED_ENV = {"TMPDIR": "{private}", "XDG_CACHE_HOME": "{cache}"}


def route(folder: str, language: str, config: Config, caller: CallerEnvironment) -> list[Launch]:
    """The installed servers for this language's files in a folder, best first."""
    return Router(Project(folder, config.settings.languages[language]), config, caller).launches(language)


def route_again(
    root: str, paths: Iterable[str], language: str, config: Config, caller: CallerEnvironment
) -> list[Launch]:
    """The servers that these files of a root have had. An environment or a config may lie below the root."""
    folder = folder_for(root, paths, config.settings.languages[language])
    return route(folder, language, config, caller)


def folder_for(root: str, paths: Iterable[str], language: Language) -> str:
    """That of the first of these sources which belongs to the root, or else the root."""
    sources = (path for path in paths if path.endswith((*language.extensions, *language.components)))
    folders = sorted({os.path.dirname(path) for path in sources if is_within(path, root)})
    return next((each for each in folders if Project(each, language).root == root), root)


def resolve(name: str, project: Project, config: Config, caller: CallerEnvironment) -> Launch:
    """How to run the named server for this project. Raises Unavailable, with the remedy, if we cannot."""
    return Router(project, config, caller).resolve(name)


class Router:
    """Chooses the servers of one project, and how to start them. Its methods raise Unavailable."""

    def __init__(self, project: Project, config: Config, caller: CallerEnvironment) -> None:
        self.project = project
        self._config = config
        self.permissions = Permissions(project, config, caller.env)
        self._caller = CallerEnvironment(self.permissions.env, caller.scripts)
        self.choices, self.choice_origins, self._problems = choices.for_project(project, config.settings)
        tools = ToolQuestions(self.permissions, config.home.temporary)
        distrust = self.permissions.distrust
        around = EcosystemContext(self.choices, self._caller.env, distrust, config.home.cache, tools)
        self.ecosystem = ecosystem_of(project.language.support)(project, around)
        self.tool_folders = self.ecosystem.tool_folders() if around.is_trusted else []

    @functools.cached_property
    def named_checks(self) -> list[Check]:
        """The commands that the project names, and that run in or around its root."""
        root = self.project.root
        found = checks.named_for([root], self.project.top, self._config.settings)
        return [each for each in found if is_within(root, each.folder) or is_within(each.folder, root)]

    def _is_run(self, name: str) -> bool:
        return any(name in each.tool.servers for each in self.named_checks)

    def is_chosen(self, name: str, language: str) -> bool:
        """Whether the project or the user has chosen this server."""
        settings = self._config.settings
        is_by_user = language in self._config.ordered_by_user and name in settings.languages[language].servers
        return (
            is_by_user
            or self.choices.checkers.get(language) == name
            or self.is_configured(name)
            or self._is_run(name)
        )

    def launches(self, language: str) -> list[Launch]:
        settings = self._config.settings
        ranked = list[Launch]()
        problems = dict[str, str]()
        is_by_user = language in self.choices.checkers or language in self._config.ordered_by_user
        for name in self.checkers(language):
            try:
                ranked.append(self.resolve(name))
            except Unavailable as problem:
                problems[name] = str(problem)
        if not ranked or self.choices.checkers.get(language) in problems:
            raise Unavailable(f"no {language} server can run: " + "; ".join(problems.values()))
        if not is_by_user and len(ranked) > 1:
            ranked.sort(key=lambda launch: (self._rank(launch.name), not self._is_own(launch)))
        notices = self._problems + [
            f"The project configures {name}, but {problem}. So {ranked[0].name} stands in, and may differ."
            for name, problem in problems.items()
            if not is_by_user and self._rank(name) < self._rank(ranked[0].name)
        ]
        ranked[0] = structs.replace(ranked[0], is_chosen=self.is_chosen(ranked[0].name, language))
        if self.permissions.distrust and settings.project_servers:
            notices.append(
                "The project's own servers, environment and plugins are not used, so what needs them is not"
                f" checked. That is because nothing of it may run: {self.permissions.distrust}."
            )
        linters = list(self._linters(language, notices))
        whole = [_with(launch, [e for e in linters if e.name != launch.name], notices) for launch in ranked]
        return [self._shared(each) for each in whole] if settings.share_worktrees else whole

    def _shared(self, launch: Launch) -> Launch:
        """Settings are for each folder. All else belongs to the process, so it must be the same."""
        entry = launch.server
        top = self.project.work_tree
        if not (entry.keeps_folders_apart and top) or self.project.original:
            return launch
        main = self.permissions.repository
        found = os.stat(entry.command[0])
        # Callers who differ in this would take one folder from each other.
        environment = (launch.setup.environment or "").removeprefix(top).removeprefix(main)
        process = [
            entry.command[1:],
            entry.env,
            entry.initialization_options,
            *map(launch.env.get, entry.key_env),
            bool(launch.policy),
            launch.allowances,
        ]
        place = [main, launch.root.removeprefix(top), environment]
        key = digest([launch.name, found.st_dev, found.st_ino, process, place])
        return structs.replace(launch, key=key, folder_key=launch.key)

    def checkers(self, language: str) -> list[str]:
        """The names of the servers that may check the language here, be they installed or not."""
        servers = self._config.settings.servers
        is_by_user = language in self._config.ordered_by_user
        names = candidates(language, self._config)
        if chosen := self.choices.checkers.get(language):
            return [chosen] if servers[chosen].navigates else [chosen, *(e for e in names if e != chosen)]
        return [
            name
            for name in (names if is_by_user else self.ecosystem.suitable(names))
            if is_by_user or not servers[name].only_if_configured or self.is_chosen(name, language)
        ]

    def _linters(self, language: str, notices: list[str]) -> Iterator[Launch]:
        for name in self._config.settings.languages[language].linters:
            if self.is_configured(name):
                try:
                    yield _as_linter(self.resolve(name))
                except Unavailable as problem:
                    notices.append(f"The project configures {name}, but {problem}. So {name} lints nothing.")

    def reason_for(self, launch: Launch, language: str) -> str:
        """Why it comes first. It follows "because" in a sentence."""
        if language in self.choices.checkers:
            return "the project's settings name it"
        if language in self._config.ordered_by_user:
            return f"it is the first of languages.{language}.servers that is installed"
        if self._is_run(launch.name):
            return "the project's checks run it"
        if self.is_configured(launch.name):
            return "the project has a config for it"
        if self._is_own(launch):
            return "it is installed in the project"
        names = self.ecosystem.suitable(candidates(language, self._config))
        return f"it is the first of {', '.join(names)} that is installed"

    def _rank(self, name: str) -> tuple[bool, bool]:
        """The least is the best."""
        return not self._is_run(name), not self.is_configured(name)

    def is_configured(self, name: str) -> bool:
        return self.project.is_configured(self._config.settings.servers[name].configured_by)

    def _is_own(self, launch: Launch) -> bool:
        program = self._config.settings.servers[launch.name].command[0]
        return not os.path.isabs(program) and first_executable(program, self.tool_folders) is not None

    def executable(self, name: str) -> str:
        entry = self._config.settings.servers[name]
        ours = [f"{installed_folder(name, self._config)}/bin"]
        folders = self.tool_folders + ours + search_path(self._caller.env)
        if self.permissions.distrust:  # a link elsewhere may lead to the project's copy
            program = entry.command[0]
            folders = [each for each in folders if not self.permissions.is_the_projects(f"{each}/{program}")]
        if (executable := programs.find_executable(entry, folders, self._caller.scripts)) is None:
            command = programs.install_command(name, entry)
            remedy = f"install it with `{command}`" if command else "it is not on the runner's PATH"
            raise Unavailable(f"{entry.command[0]} is not installed ({remedy})")
        if not (version := programs.too_old(name, entry, executable)):
            return executable
        # Such a server only passes on what its package finds, so any other copy gives the same answers.
        copies = (first_executable(entry.command[0], [each]) for each in folders if entry.node_package)
        if newer := next((each for each in copies if each and not programs.too_old(name, entry, each)), None):
            return newer
        command = programs.install_command(name, entry)
        if os.path.dirname(executable) in self.tool_folders and not entry.node_package:
            command = self.ecosystem.upgrade_command(name, entry.lowest_version) or command
        raise _too_old(name, version, entry.lowest_version, command)

    def package(self, name: str, executable: str) -> str:
        entry = self._config.settings.servers[name]
        needed = entry.node_package
        assert needed
        beside_tools = [each.removesuffix(f"/{NPM_FOLDER}/.bin") for each in self.tool_folders]
        archived = self.ecosystem.archived_package(needed.name, name) if self.tool_folders else None
        package = archived.folder if archived else programs.find_package(needed, beside_tools, executable)
        if not package:
            command = entry.pin and programs.install_command(name, entry)
            command = command or self.ecosystem.install_command(needed.name) or entry.install
            raise Unavailable(f"{name} needs {programs.wanted(needed)} (install it with `{command}`)")
        version = archived.version if archived else programs.package_version(package)
        if not is_older(version, str(needed.below)):
            raise Unavailable(f"{name} needs {programs.wanted(needed)}, but {package} is version {version}")
        if is_older(version, lowest := str(needed.at_least)):
            command = self.ecosystem.upgrade_command(needed.name, lowest) or entry.install
            raise _too_old(f"{name}'s package {needed.name}", version, lowest, command)
        return os.path.realpath(package)

    def for_command(self, command: list[str]) -> Launch:
        name = os.path.basename(command[0])
        root = self.project.root
        if self.permissions.distrust and self.permissions.is_the_projects(command[0]):
            raise Unavailable(f"{command[0]} is the project's code, and {self.permissions.distrust}")
        launch = Launch(digest(command), name, root, ServerEntry(command), {}, {})
        return self._confined(launch, self._config.settings.languages.values(), {})

    def for_check(self, check: Check, command: list[str], env: dict[str, str], scratch: str) -> Launch:
        """The command may write to the `scratch` folder, and to its tool's cache."""
        places: dict[str, str | None] = {"scratch": scratch}
        entry = ServerEntry(command, builds=any(each.tool.builds for each in (check, *check.generators)))
        launch = Launch(os.urandom(12).hex(), check.words[0], self.project.root, entry, {}, {}, is_check=True)
        launch = self._confined(launch, [self.project.language], places)
        places |= {"cache": self._cache_folder(launch.name), "user_cache": user_cache(self._caller.env)}
        return structs.replace(launch, name=f"check: {check.name}", env=launch.env | _fill(env, places))

    def resolve(self, name: str) -> Launch:
        settings = self._config.settings
        caller = self._caller
        root = self.project.root
        entry = settings.servers[name]
        executable = self.executable(name)
        if entry.runs_project_code and (distrust := self.permissions.distrust):
            raise Unavailable(f"{name} would run code from the project, and {distrust}")

        setup = self.ecosystem.setup(name)
        own = self.choices.servers.get(name, ServerOptions())
        places = {"root": root, "cache": self._cache_folder(name), **setup.places}
        spelled = f"{entry.command}{entry.env}{entry.initialization_options}{entry.settings}"
        if "{scratch}" in spelled:
            places["scratch"] = self.ecosystem.scratch(name)
        check = None
        if "{configured}" in spelled:
            check = next((each for each in self.named_checks if name in each.tool.options_to), None)
            places["configured"] = check.folder if check else self.project.configured_in(entry.configured_by)
        if entry.node_package:
            places["package"] = self.package(name, executable)
        options = merge(merge(setup.options, entry.initialization_options), own.initialization_options)
        server = structs.replace(
            entry,
            command=[
                *programs.command_for(entry, executable),
                *_fill(entry.command[1:], places),
                *setup.arguments,
                *(options_of(check) if check else ()),
            ],
            env=setup.env | _fill(entry.env | own.env, places),
            initialization_options=_fill(options, places),
            settings=_fill(merge(merge(setup.settings, entry.settings), own.settings), places),
        )
        # Two checkouts of a wrapper script are two programs, but two links to one file are one.
        found = os.stat(executable)
        program = [found.st_dev, found.st_ino, *server.command[1:]]
        given = [server.env, server.initialization_options, server.settings, server.freshness]
        inputs = [
            setup.borrowed_from,
            setup.scratch,
            setup.packages,
            setup.followed,
            setup.neighbours,
            setup.components,
            self.choices.exclude,
        ]
        languages = {
            key: _as_read(each, entry, setup)
            for key, each in settings.languages.items()
            if name in each.servers + each.linters
        }
        key = digest([name, program, given, places, inputs, [caller.env.get(each) for each in entry.key_env]])
        launch = Launch(
            key,
            name,
            root,
            server,
            env={},
            languages=languages,
            support_name=self.project.language.ecosystem,
            setup=setup,
            excluded=self.choices.exclude,
        )
        return self._confined(launch, languages.values(), places)

    def _confined(
        self, launch: Launch, languages: Iterable[Language], places: dict[str, str | None]
    ) -> Launch:
        """With its policy, its variables and its folders."""
        name = launch.name
        server = launch.server
        cache = self._cache_folder(launch.name)
        folders = {cache: self.permissions.repository}
        if scratch := places.get("scratch"):
            folders[scratch] = launch.root
        variables = (variable for language in languages for variable in language.variables)
        access = self.permissions.for_server(name, server, variables, [*folders, *launch.setup.writable])
        env = access.env
        if access.policy:
            added = (
                _CONFINED_ENV | server.confined_env | ({} if access.policy.network else server.offline_env)
            )
            env = env | _fill(added, places | {"cache": cache, "user_cache": user_cache(self._caller.env)})
        downloads = DownloadPlace(self._cache_folder("typings"), self._caller.env)
        return structs.replace(
            launch,
            key=digest([launch.key, bool(access.policy), access.allowances, server.builds]),
            env=env | server.env,
            policy=access.policy,
            allowances=access.allowances,
            withheld=access.withheld,
            scratch_folders=folders,
            downloads=downloads if server.acquires_typings else None,
        )

    def _cache_folder(self, *purpose: str) -> str:
        """All worktrees of a repository share it. No other project can leave anything there."""
        return f"{self._config.home.cache}/{digest([self.permissions.repository, purpose])}"


def _too_old(name: str, version: str, lowest: str, command: str) -> Unavailable:
    return Unavailable(f"{name} is version {version}, and {lowest} or newer is needed (run `{command}`)")


def _as_read(language: Language, entry: ServerEntry, setup: ServerSetup) -> Language:
    """The language with all the extensions that this server's own search for files takes."""
    if language.any_case and language.units:  # a build names its files, so those in capitals are no exception
        extensions, units = ([*each, *map(str.upper, each)] for each in (language.extensions, language.units))
        language = structs.replace(language, extensions=extensions, units=units)
    # A linter has parsers of its own, and its config says which files it takes.
    if not (
        read := [each for each in language.components if each in setup.components or not entry.cross_file]
    ):
        return language
    unread = [each for each in language.embedded_in if each not in read]
    return structs.replace(language, extensions=language.extensions + read, embedded_in=unread)


def _as_linter(launch: Launch) -> Launch:
    if not (given := launch.server.lints_as):
        return launch
    languages = {key: structs.replace(e, language_ids={"": given}) for key, e in launch.languages.items()}
    return structs.replace(launch, languages=languages)


def installed_folder(name: str, config: Config) -> str:
    """Where `lspfleet install` puts the server. Its name may be any key of the user's config."""
    plain = re.fullmatch(r"\w[\w.-]*", name)
    return os.path.join(config.home.installed, name if plain else digest(name))


def _with(launch: Launch, linters: list[Launch], notices: list[str]) -> Launch:
    key = digest([launch.key, *(each.key for each in linters)]) if linters else launch.key
    return structs.replace(launch, key=key, linters=linters, notices=notices)


def for_navigation(launches: list[Launch]) -> list[Launch]:
    """If none navigates, the first one's refusal says so."""
    return [each for each in launches if each.server.navigates] or launches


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
