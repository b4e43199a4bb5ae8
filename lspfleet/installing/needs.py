"""The servers that a project needs and lacks, and the versions in which it wants them."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.checks import pre_commit
from lspfleet.config import survey
from lspfleet.config.catalog import PinnedPackages, ServerEntry
from lspfleet.config.project import Project
from lspfleet.config.routing import Router
from lspfleet.config.settings import Config
from lspfleet.config.versions import is_older
from lspfleet.errors import Unavailable
from lspfleet.files.paths import text_or_empty
from lspfleet.protocol.requests import CallerEnvironment


class MissingServer(NamedTuple):
    """A server or a linter that is not installed."""

    name: str
    # What we can install for it. If that is nothing, the user has to run `command`.
    pin: PinnedPackages | None
    command: str


def missing_servers(folder: str, config: Config, caller: CallerEnvironment) -> list[MissingServer]:
    found: dict[str, MissingServer] = {}
    for part in survey.parts_of(folder, config):
        language = config.settings.languages[part.language]
        if not language.optional:
            router = Router(Project(os.path.dirname(part.folders[0][0]), language), config, caller)
            found = {each.name: each for each in _ProjectNeeds(router, config).missing(part.language)} | found
    return list(found.values())


class _ProjectNeeds:
    """What one project asks of its servers."""

    def __init__(self, router: Router, config: Config) -> None:
        self._router = router
        self._servers = config.settings.servers

    def missing(self, language: str) -> Iterator[MissingServer]:
        """Those that it has chosen. If no checker would run even then, also the usual one."""
        router = self._router
        checkers = router.checkers(language)
        wanted = [each for each in checkers if router.is_chosen(each, language)]
        if not (wanted or any(map(self._is_installed, checkers))):
            fitting = [each for each in checkers if self._takes_pinned_package(self._servers[each])]
            wanted = sorted(fitting, key=lambda each: not self._servers[each].pin)[:1]
        wanted += [each for each in router.project.language.linters if router.is_configured(each)]
        for name in (each for each in wanted if not self._is_installed(each)):
            entry = self._servers[name]
            is_declared = name in router.ecosystem.requirements(router.project.root)
            command = router.ecosystem.install_command(name) if is_declared else None
            yield MissingServer(
                name, entry.pin and self._as_pinned(name, entry.pin), command or entry.install
            )

    def _is_installed(self, name: str) -> bool:
        with tolerating(Unavailable):
            executable = self._router.executable(name)
            return not self._servers[name].node_package or bool(self._router.package(name, executable))
        return False

    def _takes_pinned_package(self, entry: ServerEntry) -> bool:
        needed = entry.node_package
        if not (needed and (version := self._router.ecosystem.pinned_version(needed.name))):
            return True
        return is_older(version, str(needed.below))

    def _as_pinned(self, server: str, ours: PinnedPackages) -> PinnedPackages:
        """Our packages, with the project's versions where it has any."""

        def renumbered(requirement: str, separator: str) -> str:
            name, _, version = requirement.rpartition(separator)
            return name + separator + (self._version_of(name.partition("[")[0], server) or version)

        return PinnedPackages(
            [renumbered(e, "==") for e in ours.pypi], [renumbered(e, "@") for e in ours.npm]
        )

    def _version_of(self, package: str, server: str) -> str | None:
        """The project's text goes into a command, so only a number is taken."""
        router = self._router
        pins = [router.ecosystem.pinned_version(package)]
        for check in router.named_checks if package == server else ():
            if server in check.tool.servers and check.hook and check.hook.repository:
                text = text_or_empty(f"{router.project.top}/{pre_commit.CONFIG}")
                pins.append(pre_commit.pinned_version(check.hook, text))
        lowest = self._servers[server].lowest_version if package == server else ""
        numbers = (each for each in pins if each and re.fullmatch(r"\d+(\.\d+)*", each))
        return next((each for each in numbers if not (lowest and is_older(each, lowest))), None)
