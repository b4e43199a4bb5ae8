"""Which language or server reads a file, as its source or as another input."""

import fnmatch
import functools
import os
from collections.abc import Iterable

from lspfleet.config.launch import Launch
from lspfleet.config.project import Project
from lspfleet.config.settings import Config
from lspfleet.files.extends import with_bases
from lspfleet.files.paths import folder_and_parents

# The kinds of file that a config can extend.
_EXTENDED_ENDINGS = ".json", ".toml"


def language_of(path: str, config: Config) -> str | None:
    return config.detector.language(path)


def candidates(language: str, config: Config) -> list[str]:
    """A linter never stands in for a type checker, unless the user has said so."""
    names = config.settings.languages[language].servers
    checkers = [name for name in names if config.settings.servers[name].cross_file]
    return names if language in config.ordered_by_user else checkers or names


def why_unread(path: str, launch: Launch) -> str | None:
    """The cause and the remedy, if the file is a component that the server cannot read."""
    extension = os.path.splitext(path)[1]
    languages = launch.languages.values()
    if any(extension in each.extensions for each in languages):
        return None
    for language in (each for each in languages if extension in each.components):
        project = Project(launch.root, language)
        remedy = launch.setup.obstacle or language.support.remedy_for_component(extension, project)
        cause = f"{launch.name} cannot read {extension} files here"
        return f"{cause}, so it checks neither them nor their use of other files. {remedy}"
    return None


def is_read_by(path: str, launch: Launch) -> bool:
    """Whether the server reads the file, although it is not in its language."""
    inputs = (each for language in launch.languages.values() for each in language.inputs)
    return _matches(os.path.basename(path), [*inputs, *launch.server.inputs, *launch.server.restart_on])


class InputClassifier:
    """Says which language may read a file as an input. It looks at each folder once, so it lasts one plan."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._config_names: dict[str, set[str]] = {}
        self._input_names: dict[str, set[str]] = {}
        for key, language in config.settings.languages.items():
            if language.reach != "file":
                names = candidates(key, config) + language.linters
                servers = [config.settings.servers[each] for each in names]
                self._config_names[key] = {each for server in servers for each in server.restart_on}
                self._input_names[key] = set(language.inputs).union(*(each.inputs for each in servers))
        self._configs_for = functools.cache(self._find_configs)
        self._is_marked = functools.cache(self._find_marker)

    def language_of(self, path: str) -> str | None:
        """A server's config comes before other inputs."""
        own = language_of(path, self._config)
        if own and self._config.settings.languages[own].reach != "file":
            return None
        folder, name = os.path.split(path)
        may_be_extended = name.endswith(_EXTENDED_ENDINGS)
        for key, names in self._config_names.items():
            if _matches(name, names) or (may_be_extended and path in self._configs_for(folder, key)):
                return key
        # Such a file may just as well belong to a project in another language.
        for key, names in self._input_names.items():
            if _matches(name, names) and self._is_marked(folder, key):
                return key
        return None

    def _find_configs(self, folder: str, language: str) -> set[str]:
        """Those of this folder and its parents, with all that they extend."""
        names = self._config_names[language]
        return set(with_bases([f"{each}/{name}" for each in folder_and_parents(folder) for name in names]))

    def _find_marker(self, folder: str, language: str) -> bool:
        return Project(folder, self._config.settings.languages[language]).is_marked


def is_for_another_server(path: str, launch: Launch, config: Config) -> bool:
    """Whether it is an input of some server, but not of this one."""
    inputs = (each for server in config.settings.servers.values() for each in server.inputs)
    return _matches(os.path.basename(path), inputs) and not is_read_by(path, launch)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
