"""Saying which checks a project has, without running any."""

import asyncio
import os
from collections.abc import Collection

from lspfleet.base.tolerance import tolerating
from lspfleet.checks.tools import Check
from lspfleet.config import checks, routing
from lspfleet.config.settings import Config
from lspfleet.coordinator.checks import planning
from lspfleet.coordinator.checks.checkout import CheckoutSnapshot
from lspfleet.coordinator.checks.judge import CheckJudge, tops_of
from lspfleet.coordinator.checks.planning import PlannedCheck
from lspfleet.coordinator.core import Core
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.files.checkouts import is_within
from lspfleet.protocol.requests import CallerEnvironment, Hello, PathsRequest
from lspfleet.protocol.results import ListedCheck

# Such folders hold projects that are only there to be tested with.
_SAMPLES = frozenset({"fixtures", "__fixtures__", "testdata", "test_data", "templates"})


def beyond_the_servers(paths: Collection[str], config: Config, caller: CallerEnvironment) -> list[str]:
    """The commands of the checks that may read these files, but for those whose findings a step has."""

    def is_included(check: Check) -> bool:
        with tolerating(Unavailable):
            if check.tool.language in config.settings.languages and check.tool.servers:
                [launch, *_] = routing.route(check.folder, check.tool.language, config, caller)
                is_linted = any(each.name in check.tool.servers for each in launch.linters)
                return planning.is_plain(check) if launch.name in check.tool.stood_for_by else is_linted
        return False

    commands = []
    for top in tops_of(paths, config):
        inside = [each for each in paths if is_within(each, top)]
        found = checks.all_for(set(map(os.path.dirname, inside)), top, config.settings)
        commands += [e.command for e in found if any(map(e.may_read, inside)) and not is_included(e)]
    return commands


class ChecksListing:
    """The operation behind `lspfleet checks`."""

    def __init__(self, core: Core, judge: CheckJudge) -> None:
        self._core = core
        self._judge = judge

    async def checks(self, hello: Hello, request: PathsRequest) -> list[ListedCheck]:
        """Those for work in one folder, and in the projects below it."""
        config = self._core.scheduler.config
        folder = os.path.realpath(request.paths[0])
        tops = await asyncio.to_thread(tops_of, [f"{folder}/file"], config)
        if not (tops and os.path.isdir(folder)):
            raise BadRequest(f"{folder} is no folder of a checkout or a project")
        tree = self._core.work_trees.get(tops[0], config, hello.caller)
        checkout = await asyncio.to_thread(CheckoutSnapshot, tree, [{}], config, hello.caller)
        return [await self._listed(each) for each in await asyncio.to_thread(_planned, checkout, folder)]

    async def _listed(self, planned: PlannedCheck) -> ListedCheck:
        check = planned.check
        version = None
        problem = planned.problem
        if program := planned.program:
            try:
                version = await self._judge.runner.version(planned, program)
                problem = await self._judge.other_version(planned, program)
            except Unavailable as error:
                problem = str(error)
        return {
            "command": check.command,
            "kind": check.tool.kind,
            "folder": check.folder,
            "source": check.source,
            "place": check.place,
            "version": version,
            "seconds": self._judge.runner.last_seconds(planned),
            "stood_for_by": planned.stood_for_by,
            "problem": problem or None,
        }


def _planned(checkout: CheckoutSnapshot, folder: str) -> list[PlannedCheck]:
    settings = checkout.config.settings
    markers = {name for each in settings.languages.values() for name in each.root_markers}
    names = (name for name in checkout.state.files if os.path.basename(name) in markers)
    marked = (
        f"{checkout.top}/{e}"
        for e in names
        if _SAMPLES.isdisjoint(e.split("/")) and not checkout.is_ignored(e)
    )
    folders = {folder, *(os.path.dirname(each) for each in marked if is_within(each, folder))}
    return [
        planning.for_all_files(checkout, check, folder if is_within(folder, check.folder) else check.folder)
        for check in checks.all_for(folders, checkout.top, settings)
        if planning.fits(checkout, check)
    ]
