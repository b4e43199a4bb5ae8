"""What a program may do for a project: its policy and its variables, by the user's config."""

import fnmatch
import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from lspfleet.config import choices
from lspfleet.config.catalog import ExtraRights, ServerEntry, ServerOptions
from lspfleet.config.project import Project
from lspfleet.config.settings import Config
from lspfleet.confinement import credentials, launcher
from lspfleet.confinement.policy import SandboxPolicy
from lspfleet.files import checkouts

# What any program needs to find itself, its libraries and its settings, also behind a version manager.
_BASIC_VARIABLES = """
    PATH HOME USER LOGNAME LANG LANGUAGE LC_* LOCALE_ARCHIVE TZ TZDIR XDG_CONFIG_* XDG_DATA_*
    LD_LIBRARY_PATH DYLD_* DEVELOPER_DIR SDKROOT NIX_* HOMEBREW_PREFIX CONDA_PREFIX JAVA_HOME DOTNET_ROOT
    ASDF_* MISE_* PYENV_* RBENV_* NODENV_* NVM_DIR VOLTA_HOME PNPM_HOME NODE_OPTIONS NODE_PATH
"""
_NETWORK_VARIABLES = ("*_PROXY", "*_proxy", "SSL_CERT_*", "*_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
# Only the user can hand such a variable to a program.
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|_KEY", re.IGNORECASE)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s]+@")


class ProgramAccess(NamedTuple):
    """What one program gets."""

    # None if it runs unconfined.
    policy: SandboxPolicy | None
    env: dict[str, str]
    # The names of the runner's variables that it does not get.
    withheld: list[str]
    # All that the user has allowed it, with real paths.
    allowances: ExtraRights = ExtraRights()


class Permissions:
    """Works out what each program may do in one project. It serves one request."""

    def __init__(self, project: Project, config: Config, env: Mapping[str, str]) -> None:
        self._project = project
        self._config = config
        self._top = project.top
        self._entries = choices.users_entries(project, config.settings)
        self._credential_variables = credentials.variables_in(env)
        # Why nothing from the project may run, if so. It is a clause in which "it" is that code.
        self.distrust = self._find_distrust()
        # The runner's variables, as far as they count.
        self.env = self._without_project(env) if self.distrust else dict(env)

    def _find_distrust(self) -> str | None:
        if not self._config.settings.project_servers:
            return "project_servers = false forbids it"
        if (obstacle := launcher.obstacle()) and _last(e.choices.confine for e in self._entries) is not False:
            return (
                f"this system cannot confine it ({obstacle}) and the user has not trusted the project,"
                f' with `confine = false` under [projects."{self.repository}"] in lspfleet\'s config'
            )
        return None

    @functools.cached_property
    def repository(self) -> str:
        """The folder that stands for the project in all of its worktrees."""
        project = self._project.original or self._project
        return checkouts.repository_of(project.work_tree) if project.work_tree else project.root

    def is_the_projects(self, path: str) -> bool:
        """Whether whoever writes the project decides what is at this path, or where it leads."""
        folders = self._top, self.repository, (self._project.original or self._project).top
        spellings = os.path.normpath(path), os.path.realpath(path)
        return any(checkouts.is_within(each, folder) for each in spellings for folder in folders)

    def _without_project(self, env: Mapping[str, str]) -> dict[str, str]:
        """An activated environment, or a folder on the PATH, may be the project's own."""
        kept = {}
        for name, value in env.items():
            items = value.split(os.pathsep)
            if name.endswith("PATH"):  # a relative item would start at the project
                items = list(filter(os.path.isabs, items))
            items = [item for item in items if not (os.path.isabs(item) and self.is_the_projects(item))]
            if name == "HOME":
                kept[name] = value
            elif items and name != "NODE_OPTIONS":
                kept[name] = os.pathsep.join(items)
        return kept

    def for_server(
        self, name: str, entry: ServerEntry, variables: Iterable[str], scratch: list[str]
    ) -> ProgramAccess:
        """It needs these `variables`, and may write to the `scratch` folders."""
        confine: list[bool | None] = [entry.confine]
        allowances = [(self._project.root, entry.allow)]
        for _, folder, chosen in self._entries:
            own = chosen.servers.get(name, ServerOptions())
            confine += [chosen.confine, own.confine]
            allowances += [(folder, chosen.allow), (folder, own.allow)]
        if not _last(confine):
            return ProgramAccess(None, self.env, [])
        access = self._confined(allowances, (*variables, *entry.key_env), scratch)
        if not access.policy:
            return access
        listens = entry.listens or bool(entry.socket)
        return access._replace(policy=replace(access.policy, listens=listens, builds=entry.builds))

    def for_helper(self, variables: Iterable[str]) -> ProgramAccess:
        """For git and its filters, and for a tool that is asked about the project."""
        if _last(each.choices.confine for each in self._entries) is False:
            return ProgramAccess(None, self.env, [])
        allowances = [(each.folder, each.choices.allow) for each in self._entries]
        return self._confined(allowances, tuple(variables), [])

    def _confined(
        self, allowances: list[tuple[str, ExtraRights]], variables: tuple[str, ...], scratch: list[str]
    ) -> ProgramAccess:
        allowed = ExtraRights(
            read=[path for folder, each in allowances for path in self._resolved(each.read, folder)],
            write=[path for folder, each in allowances for path in self._resolved(each.write, folder)],
            variables=[name for _, each in allowances for name in each.variables],
            network=any(each.network for _, each in allowances),
        )
        is_needed = _matcher((*_BASIC_VARIABLES.split(), *variables))
        is_allowed = _matcher((*allowed.variables, *(_NETWORK_VARIABLES if allowed.network else ())))
        env = {
            name: value
            for name, value in self.env.items()
            if is_allowed(name) or (is_needed(name) and not _looks_secret(name, value))
        }
        withheld = sorted(self.env.keys() - env.keys())
        if launcher.obstacle():
            return ProgramAccess(None, env, withheld, allowed)
        home = self._config.home
        readable = [home.cache, home.installed, home.copies, *allowed.read]
        if self._top.startswith(f"{home.state}/"):  # LSPFLEET_HOME may be any folder
            readable.append(self._top)
        policy = SandboxPolicy(
            writable=scratch + allowed.write,
            credential_variables=self._credential_variables,
            hidden=[home.state, home.config],
            readable=readable,
            network=allowed.network,
            project=self._project.root,
        )
        return ProgramAccess(policy, env, withheld, allowed)

    def _resolved(self, paths: list[str], folder: str) -> Iterable[str]:
        """A link in the project could lead anywhere, so what the user has named there must stay there."""
        for path in (choices.absolute(each, folder) for each in paths):
            real = os.path.realpath(path)
            if checkouts.is_within(real, self._top) or not checkouts.is_within(path, self._top):
                yield real


def _last(values: Iterable[bool | None]) -> bool | None:
    """The innermost entry that says anything decides."""
    return next((each for each in reversed(list(values)) if each is not None), None)


@functools.lru_cache(maxsize=128)
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    pattern = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
    return functools.cache(lambda name: pattern.match(name) is not None)


def _looks_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _URL_WITH_PASSWORD.search(value))
