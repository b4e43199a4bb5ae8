"""Which of a checkout's checks some work calls for, and on which files. It runs off the loop."""

import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.checks.tools import Check, is_setting
from lspfleet.config import checks, routing
from lspfleet.config.check_programs import CheckProgram
from lspfleet.config.ecosystem import ecosystem_of
from lspfleet.config.launch import digest
from lspfleet.config.readers import language_of
from lspfleet.config.settings import Config
from lspfleet.coordinator.checks.checkout import CheckoutSnapshot, Overlay, text_of
from lspfleet.errors import Unavailable
from lspfleet.files import stamps
from lspfleet.files.checkouts import is_within


class PlannedCheck(NamedTuple):
    """One check, for one piece of work."""

    checkout: CheckoutSnapshot
    check: Check
    # Without a program, why it cannot run.
    program: CheckProgram | None
    problem: str = ""
    # The files that it is given, from the top, if the others cannot have changed their verdict.
    only: list[str] | None = None
    # The server that would find just the same.
    stood_for_by: str | None = None

    @property
    def is_about_types(self) -> bool:
        return self.check.tool.kind == "types"

    @property
    def identity(self) -> str:
        """The same in every worktree."""
        check = self.check
        return digest([check.name, check.words, self.checkout.name_of(f"{check.folder}/"), check.hook])

    def state_name(self, overlay: Overlay) -> str:
        """The same for all states, in any worktree, in which it reads the same files."""
        only = None if self.only is None else set(self.only)
        files = [
            each
            for each in self.checkout.digests(overlay).items()
            if (self.check.may_read(each[0]) if only is None else each[0] in only or is_setting(each[0]))
        ]
        given = self.check.command, self.check.env, self.check.tool, self.only
        return digest([self.identity, given, sorted(files), self.checkout.package_names()])

    def exact_name(self, state_name: str) -> str:
        """With the very packages and program."""
        program = self.program and stamps.installed_stamp(os.path.realpath(self.program.path))
        return digest([state_name, self.checkout.installs(), program, self.program and self.program.path])


def plan(checkout: CheckoutSnapshot, faulty: Collection[str]) -> list[PlannedCheck]:
    """Those that can read a changed file, or one that is `faulty` already. The quick kinds come first."""
    paths = [*checkout.changed, *faulty]
    folders = {os.path.dirname(each) for each in paths}
    found = checks.all_for(folders, checkout.top, checkout.config.settings)
    planned = [each for check in found if fits(checkout, check) for each in _planned(checkout, check, paths)]
    return sorted(planned, key=lambda each: ("format", "lint", "types").index(each.check.tool.kind))


def fits(checkout: CheckoutSnapshot, check: Check) -> bool:
    """A type checker's usual command is wrong among a framework's components that it cannot read."""
    language = checkout.config.settings.languages.get(check.tool.language)
    if not (language and check.place == checks.USUAL and check.tool.kind == "types" and check.tool.servers):
        return True
    components = (name for name in checkout.state.files if name.endswith(tuple(language.components)))
    return not any(is_within(f"{checkout.top}/{name}", check.folder) for name in components)


def _planned(checkout: CheckoutSnapshot, check: Check, paths: list[str]) -> Iterator[PlannedCheck]:
    if not (read := _read_by(checkout, check, paths)):
        return
    config = checkout.config
    near = os.path.dirname(min(read, key=lambda path: not check.tool.takes(path)))
    planned = for_all_files(checkout, check, near)._replace(only=_narrowed(checkout, check, read))
    # A server may take no notice of a file that is no source.
    if not all(language_of(path, config) == check.tool.language for path in read):
        planned = planned._replace(stood_for_by=None)
    excluded = planned.program.router.choices.exclude if planned.program else []
    if not all(any(is_within(path, each) for each in excluded) for path in read):
        yield planned


def for_all_files(checkout: CheckoutSnapshot, check: Check, near: str) -> PlannedCheck:
    """For work `near` a folder."""
    server = _server_for(checkout, check, near)
    try:
        program = CheckProgram(check, checkout.top, near, checkout.config, checkout.caller)
    except Unavailable as problem:
        return PlannedCheck(checkout, check, None, str(problem), stood_for_by=server)
    return PlannedCheck(checkout, program.check, program, stood_for_by=server)


def _read_by(checkout: CheckoutSnapshot, check: Check, paths: list[str]) -> list[str]:
    """Settings count from above its folder too, and sources from the projects that it depends on."""
    places = [check.folder]
    language = checkout.config.settings.languages.get(check.tool.language)
    if language and check.tool.kind != "format" and check.folder != checkout.top:
        places += ecosystem_of(language.support).all_uses(check.folder)

    def is_read(path: str) -> bool:
        if is_setting(path) and is_within(check.folder, os.path.dirname(path)):
            return True
        if check.hook and check.hook.passes_files and check.tool.per_file:
            return check.hook.takes(checkout.name_of(path)) or is_setting(path)
        return check.may_read(path) and any(is_within(path, each) for each in places)

    return list(filter(is_read, dict.fromkeys(paths)))


def _narrowed(checkout: CheckoutSnapshot, check: Check, read: list[str]) -> list[str] | None:
    tool = check.tool
    takes_files = check.hook.passes_files if check.hook else not tool.ignores_excludes
    if not (tool.per_file and takes_files) or check.generators or any(map(is_setting, read)):
        return None
    if tool.cross_file_with:
        named = (name for name in checkout.state.files if check.words[0] in os.path.basename(name))
        configs = [f"{checkout.top}/{name}" for name in named if is_setting(name)]
        if not configs or any(re.search(tool.cross_file_with, text_of(each, {})) for each in configs):
            return None
    return sorted(map(checkout.name_of, read))


def is_plain(check: Check) -> bool:
    """Whether the tool runs just as its server would."""
    hook = check.hook
    is_set_apart = (
        check.generators or check.program_folders or (hook and (hook.passes_files or hook.repository))
    )
    return not is_set_apart and bool(re.fullmatch(check.tool.plain, check.arguments))


def _server_for(checkout: CheckoutSnapshot, check: Check, near: str) -> str | None:
    """The one that stands for the check: the same program, with the same config and files."""
    tool = check.tool
    if not (tool.stood_for_by and is_plain(check)):
        return None
    with tolerating(Unavailable):
        [launch, *_] = routing.route(near, tool.language, checkout.config, checkout.caller)
        if launch.name in tool.stood_for_by and launch.root == check.folder:
            return launch.name
    return None


def has_checks(top: str, paths: Collection[str], config: Config) -> bool:
    """It is much quicker than a plan."""
    folders = {os.path.dirname(each) for each in paths if is_within(each, top)}
    return bool(checks.all_for(folders, top, config.settings))
