"""Finding the other projects of a checkout that use a root's code. It runs off the loop."""

import collections
import os
import time
from collections.abc import Collection, Iterator, Mapping

from lspfleet.base.tolerance import tolerating
from lspfleet.config.catalog import Language
from lspfleet.config.ecosystem import ecosystem_of
from lspfleet.config.project import Project
from lspfleet.config.routing import Router
from lspfleet.config.settings import Config
from lspfleet.coordinator.dispatch.planning import FileGroup, is_input
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.errors import Unavailable
from lspfleet.files import checkouts, stamps
from lspfleet.files.dependencies import is_dependency
from lspfleet.protocol.requests import CallerEnvironment

# A project that is neither in git's index nor written by the step at hand is noticed after so long.
_LISTING_SECONDS = 5
_MOST_LISTINGS = 64
# By work tree, names, and the state for which it holds.
_listings: dict[object, list[str]] = {}


def of(
    group: FileGroup, config: Config, caller: CallerEnvironment, links: Mapping[str, str] | None = None
) -> list[FileGroup]:
    """For each project that reads some of the group's sources, its servers and those sources.

    The `links` that are known come with their targets.
    """
    root = group.launches[0].root
    sources = [path for path in group.paths if not is_input(path, group)]
    if not (sources and (language := config.settings.languages.get(group.language))):
        return []
    used_by = collections.defaultdict[str, list[str]](list)
    routers: dict[str, Router] = {}
    for folder, members, named in _candidates(group, language, config, caller, links or {}):
        with tolerating(Unavailable):
            if (project := Project(folder, language)).root != root:
                router = routers[project.root] = Router(project, config, caller)
                used_by[project.root] += named or router.ecosystem.sources_used(members)
    found = []
    for other, used in used_by.items():
        with tolerating(Unavailable):
            if paths := [path for path in sources if any(checkouts.is_within(path, each) for each in used)]:
                launches = routers[other].launches(group.language)
                is_left_out = any(checkouts.is_within(other, each) for each in launches[0].excluded)
                found += [] if is_left_out else [FileGroup(launches, paths, group.language)]
    return found


def _candidates(
    group: FileGroup, language: Language, config: Config, caller: CallerEnvironment, links: Mapping[str, str]
) -> Iterator[tuple[str, list[str], list[str]]]:
    """A folder in each, and either its members, whose manifests say what it reads, or else what it reads."""
    tops = checkouts.with_superprojects(group.launches[0].root)
    for top in tops:
        for other, members in _projects(Git(top, config, caller.env), language, group.paths).items():
            yield other, members, []
    for submodule in tops[:-1]:
        yield os.path.dirname(submodule), [], [submodule]
    for link, target in links.items():
        if any(checkouts.is_within(path, target) for path in group.paths):
            yield os.path.dirname(link), [], [target]


def _projects(git: Git, language: Language, written: Collection[str]) -> dict[str, list[str]]:
    """By root, the folders in it that have a manifest."""
    if not (names := ecosystem_of(language.support).manifest_names):
        return {}
    files = {*_manifests(git, names), *(path for path in written if os.path.basename(path) in names)}
    projects: dict[str, list[str]] = {}
    for folder in sorted({os.path.dirname(path) for path in files if os.path.isfile(path)}):
        projects.setdefault(Project(folder, language).root, []).append(folder)
    return projects


def _manifests(git: Git, names: tuple[str, ...]) -> list[str]:
    index = stamps.stamp(f"{checkouts.git_folders(git.top)[0]}/index")
    key = git.top, names, index, time.monotonic() // _LISTING_SECONDS
    if (known := _listings.get(key)) is not None:
        return known
    paths = []
    with tolerating(Unavailable):
        patterns = (f":(glob)**/{name}" for name in names)
        paths = os.fsdecode(git.run("ls-files", "-coz", "--exclude-standard", "--", *patterns)).split("\0")
    if len(_listings) >= _MOST_LISTINGS:
        _listings.clear()
    found = _listings[key] = [f"{git.top}/{path}" for path in paths if path and not is_dependency(path)]
    return found
