"""Asking a server about a copy of the project, for an earlier state that no server can be shown."""

import asyncio
import os
import shutil
import time
from collections.abc import Mapping
from typing import NamedTuple

from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.config.launch import Launch
from lspfleet.config.project import Project
from lspfleet.config.routing import Router, folder_for
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch.relay import RequestRelay
from lspfleet.coordinator.runs.job_request import undone_for
from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.state.jobs import Job, JobRows
from lspfleet.coordinator.worktrees import changes
from lspfleet.errors import Pending, Unavailable
from lspfleet.files import checkouts
from lspfleet.files.checkouts import is_within
from lspfleet.files.copy import CheckoutCopy, Content
from lspfleet.files.ignores import IgnoreRules
from lspfleet.protocol.requests import CallerEnvironment
from lspfleet.protocol.worker_messages import SweepCopy


class CopyPlace(NamedTuple):
    """Where a copy of a checkout goes, and for which server of which real root."""

    original: str
    top: str
    root: str
    language: str
    server: str


class CopySweeps:
    """Gets the answers that a job's earlier states wait for."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._ledger = core.scheduler.ledger
        # By the place of each copy, how it is being made, and then the ways to start its server.
        self._builds: dict[str, asyncio.Future[list[Launch]]] = {}

    async def ask(self, relay: RequestRelay, job: Job) -> None:
        """Work on it for the relay's time. If it fails, the job goes on without."""
        jobs = JobRows(self._ledger, relay.conversation)
        index, state = next((index, each) for index, each in enumerate(job.states) if each.copy_for)
        folder = self._core.home.texts
        undone = undone_for(folder, state, jobs.changes(job))
        original = checkouts.top_of(job.root) or job.root
        place = f"{self._core.home.copies}/{job.id}-{index}-{job.revision}"
        top = f"{place}/{os.path.basename(original) or 'root'}"
        inside = {
            path: top + path.removeprefix(original) for path in state.copy_for if is_within(path, original)
        }
        request: SweepCopy = {
            "op": "record",
            "paths": list(inside.values()),
            "written": [copied for path, copied in inside.items() if path in undone],
            "folder": folder,
            "copy": top,
            "original": original,
        }
        answers = None
        await self._remove_copies(job, but=place)
        try:
            if place not in self._builds:
                building = asyncio.to_thread(self._build, job, original, top, undone, relay.caller)
                self._builds[place] = asyncio.ensure_future(building)
            if not (await asyncio.wait([self._builds[place]], timeout=relay.seconds_left))[0]:
                return
            if (launches := self._builds[place].result()) and len(inside) == len(state.copy_for):
                answers = await relay.ask(launches, "job", request)
        except Pending:
            tolerated()
            return
        except Unavailable:
            tolerated()
        with self._ledger.transaction():
            # The copy may not fit a step that has joined.
            if (now := jobs.get(job.id)) and now.revision == job.revision:
                jobs.set_state(
                    now, index, state._replace(answers=answers, may_copy=bool(answers), copy_for=())
                )
                jobs.revise(now)
        await self._remove_copies(job)

    async def _remove_copies(self, job: Job, *, but: str = "") -> None:
        """A server ends when its root is gone."""
        for done in [each for each in self._builds if os.path.basename(each).startswith(f"{job.id}-")]:
            if done != but and done in self._builds and self._builds[done].done():
                tolerated(self._builds.pop(done).exception())
                await asyncio.to_thread(shutil.rmtree, done, ignore_errors=True)

    def _build(
        self, job: Job, original: str, top: str, undone: Mapping[str, TextChange], caller: CallerEnvironment
    ) -> list[Launch]:
        contents = changes.contents_before(self._core.home.texts, undone)
        return make(
            self._core, CopyPlace(original, top, job.root, job.language, job.server), contents, caller
        )


def make(
    core: Core, place: CopyPlace, contents: Mapping[str, Content], caller: CallerEnvironment
) -> list[Launch]:
    """Copy what a checker reads below the root, and link all else. Returns the ways to start its server."""
    config = core.scheduler.config
    interest = core.work_trees.interest(config)
    original, top, root = place[:3]

    def is_needed(path: str) -> bool:
        if path.endswith("/"):
            return is_within(path[:-1], root) or is_within(root, path[:-1])
        return interest.needs_a_copy(path)

    if not all(is_within(path, original) for path in contents):
        raise Unavailable("a changed file lies outside the checkout")
    try:
        CheckoutCopy(original, top, IgnoreRules(original, caller.env), is_needed, {}).update(contents)
        os.utime(os.path.dirname(top))
    except OSError as error:
        raise Unavailable(f"the project cannot be copied: {error}") from None
    language = config.settings.languages[place.language]
    # It is chosen in the copy, where a folder that is gone may be a project of its own.
    copied = [top + path.removeprefix(original) for path in contents]
    folder = folder_for(top + root.removeprefix(original), copied, language)
    project = Project(folder, language, Project(original + folder.removeprefix(top), language))
    launches = Router(project, config, caller).launches(place.language)
    return [each for each in launches if each.name == place.server and is_within(each.root, top)]


def expire(folder: str, *, seconds: float) -> None:
    """Remove the copies that a crash or a dropped job has left."""
    with tolerating(OSError):
        for entry in list(os.scandir(folder)):
            if entry.stat().st_mtime < time.time() - seconds:
                shutil.rmtree(entry.path, ignore_errors=True)
