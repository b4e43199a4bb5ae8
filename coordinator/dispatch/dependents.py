"""Finding the other projects of a checkout that use a root's code. It runs off the loop."""

import os
import time
from collections.abc import Collection

from lspfleet.base.tolerance import tolerating
from lspfleet.config.catalog import Language
from lspfleet.config.ecosystem import ecosystem_of
from lspfleet.config.project import Project
from lspfleet.config.routing import Router
from lspfleet.config.settings import Config
from lspfleet.coordinator.dispatch.planning import Group, is_input, language_of
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.errors import Unavailable
from lspfleet.files import checkouts, stamps
from lspfleet.files.dependencies import is_dependency
from lspfleet.protocol.requests import Caller

# A project that is neither in git's index nor written by the step at hand is noticed after so long.
_LISTING_SECONDS = 5
_MOST_LISTINGS = 64
# By work tree, names, and the state for which it holds.
_listings: dict[object, list[str]] = {}


def of(group: Group, config: Config, caller: Caller) -> list[Group]:
    """For each project that reads some of the group's sources, its servers and those sources."""
    root = group.launches[0].root
    name = language_of(group, config)
    sources = [path for path in group.paths if not is_input(path, group)]
    if not (
        sources and (top := checkouts.top_of(root)) and (language := config.settings.languages.get(name))
    ):
        return []
    found = []
    for other, members in _projects(Git(top, config, caller.env), language, group.paths).items():
        with tolerating(Unavailable):
            if other != root:
                router = Router(Project(other, language), config, caller)
                used = router.ecosystem.sources_used(members)
                if paths := [
                    path for path in sources if any(checkouts.is_within(path, each) for each in used)
                ]:
                    launches = router.launches(name)
                    is_left_out = any(checkouts.is_within(other, each) for each in launches[0].excluded)
                    found += [] if is_left_out else [Group(launches, paths)]
    return found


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
