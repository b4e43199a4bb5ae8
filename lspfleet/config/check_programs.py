"""Finding the program of one check, and how to run it in a copy of the checkout."""

import os
import re
import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from lspfleet.base.tolerance import tolerating
from lspfleet.checks import pre_commit
from lspfleet.checks.tools import Check
from lspfleet.config import programs
from lspfleet.config.catalog import ServerEntry
from lspfleet.config.checks import USUAL
from lspfleet.config.launch import Launch
from lspfleet.config.project import Project, search_path, user_cache
from lspfleet.config.routing import Router, installed_folder
from lspfleet.config.settings import Config
from lspfleet.errors import Unavailable
from lspfleet.files.paths import first_executable, text_or_empty
from lspfleet.protocol.requests import CallerEnvironment

_INSTALL_HOOKS = "pre-commit install-hooks"


class CheckProgram:
    """One check, as it can be run for one caller. Raises Unavailable, with the remedy, if it cannot be."""

    def __init__(self, check: Check, top: str, near: str, config: Config, caller: CallerEnvironment) -> None:
        """If its own folder is no project, it gets the tools of the one `near` the work."""
        language = config.settings.languages.get(check.tool.language or check.tool.installed_with)
        project = Project(check.folder, language)
        self.router = Router(project if project.is_marked else Project(near, language), config, caller)
        if distrust := self.router.permissions.distrust:
            raise Unavailable(f"nothing of the project may run, since {distrust}")
        self._top = top
        self._config = config
        self._caller = caller
        self._package = check.tool.package or check.words[0]
        hook = check.hook
        self._hook_folders = (
            pre_commit.program_folders(hook, caller.env, user_cache(caller.env)) if hook else []
        )
        if hook and hook.is_isolated and not self._hook_folders:
            raise Unavailable(f"not installed. Run `{_INSTALL_HOOKS}`")
        self.check = check
        # The words that run it.
        self._runner = self._find(check)
        self.path = self._runner[0]
        self.check = replace(check, generators=list(self._generators()))

    def _generators(self) -> Iterator[Check]:
        """One that we have only guessed at may be missing."""
        for each in self.check.generators:
            with tolerating(*([Unavailable] if each.place == USUAL else [])):
                self._find(each)
                yield each

    def _find(self, check: Check) -> list[str]:
        name = check.words[0]
        if not self._hook_folders and (words := self.router.ecosystem.runner_for(name)):
            return words
        servers = self._config.settings.servers
        own = [servers[each] for each in check.tool.servers if each in servers]
        entry = ServerEntry([name], bundled=any(each.bundled and each.command[0] == name for each in own))
        ours = [f"{installed_folder(each, self._config)}/bin" for each in check.tool.servers]
        folders = [*self._folders(), *ours, *search_path(self._caller.env)]
        if found := programs.find_executable(entry, folders, self._caller.scripts):
            return [found]
        raise Unavailable(
            f"{'' if check is self.check else f'{name} is '}not installed. {self.remedy(check)}"
        )

    def _folders(self) -> list[str]:
        return [*self._hook_folders, *self.check.program_folders, *self.router.tool_folders]

    def remedy(self, check: Check) -> str:
        """How to get its program, as a sentence without the full stop."""
        command = check.tool.install or self.router.ecosystem.install_command(
            check.tool.package or check.words[0]
        )
        if check.hook and check.hook.repository:
            command = _INSTALL_HOOKS
        return f"Run `{command}`" if command else "Put it on the PATH"

    @property
    def pinned(self) -> str | None:
        """The version that the project asks for, unless this is sure to be that."""
        hook = self.check.hook
        if first_executable(self.check.words[0], self._hook_folders) or not self.check.tool.version:
            return None
        if hook and hook.repository:
            return pre_commit.pinned_version(hook, text_or_empty(f"{self._top}/{pre_commit.CONFIG}"))
        return self.router.ecosystem.pinned_version(self._package)

    def version_launch(self, scratch: str) -> Launch:
        return self._launch("", [*self._runner, *self.check.tool.version], self._top, scratch)

    def launch(self, words: list[str], copy: str, scratch: str) -> Launch:
        """With these words in place of its own, after its generators. The `copy` lies in `scratch`."""
        script = ""
        for each in self.check.generators:
            command = shlex.join([*self._find(each), *each.words[1:]])
            script += f"(cd {shlex.quote(self._in(copy, each))} && exec {command}) && "
        script += f"cd {shlex.quote(self._in(copy, self.check))} && "
        python = self.router.ecosystem.setup("").places.get("real_python")
        added = self.check.tool.added_outside_environment if python and not self._is_beside(python) else []
        options = [each.replace("{python}", python or "") for each in added]
        return self._launch(script, [*self._runner, *words[1:], *options], copy, scratch)

    def _is_beside(self, python: str) -> bool:
        """Whether it runs in the environment that it is meant to check against."""
        return os.path.dirname(self.path) in (
            os.path.dirname(python),
            *self._hook_folders,
            *self.check.program_folders,
        )

    def _in(self, copy: str, check: Check) -> str:
        return copy + check.folder.removeprefix(self._top)

    def _launch(self, script: str, words: list[str], copy: str, scratch: str) -> Launch:
        hook = self.check.hook
        ecosystem = self.router.ecosystem
        env = {} if hook and hook.is_isolated else ecosystem.check_env(copy)
        folders = [*self._folders(), *env.get("PATH", "").split(os.pathsep), *search_path(self._caller.env)]
        env |= {"PATH": os.pathsep.join(dict.fromkeys(filter(None, folders))), "NO_COLOR": "1"}
        for each in (*self.check.generators, self.check):
            env |= each.env | each.tool.env
        command = ["/bin/sh", "-c", f'exec 2>&1 </dev/null; {script}exec "$@"', "sh", *words]
        return self.router.for_check(self.check, command, env, scratch)


def version_in(output: str) -> str | None:
    found = re.search(r"\d+(?:\.\d+)+", output)
    return found[0] if found else None


def is_as_pinned(version: str | None, pinned: str) -> bool:
    """A pin may give only the first numbers. A mirror of a hook may add one of its own."""
    return bool(version) and (f"{version}.".startswith(f"{pinned}.") or pinned.startswith(f"{version}."))
