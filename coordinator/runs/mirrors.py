"""Having a server sweep a mirror, which gives a job the baseline that its own server could not be shown."""

import asyncio
import os
import re
import shutil
from collections.abc import Callable
from functools import partial

from msgspec import structs

from lspfleet.base.tolerance import tolerated
from lspfleet.config import routing
from lspfleet.config.routing import Launch
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch.relay import Relay
from lspfleet.coordinator.state.jobs import Job, Jobs
from lspfleet.coordinator.worktrees import changes
from lspfleet.coordinator.worktrees.listing import CheckedFiles
from lspfleet.coordinator.worktrees.mirror import Mirror
from lspfleet.errors import Pending, Unavailable
from lspfleet.protocol.worker_messages import Record


class Mirrors:
    """Builds a copy of a project as it was before a job, and has that swept."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._ledger = core.scheduler.ledger
        # By job and revision.
        self._builds: dict[tuple[int, int], asyncio.Future[int]] = {}

    async def sweep(self, relay: Relay, job: Job, launches: list[Launch]) -> None:
        """Work on it for the relay's time. If it fails, the job goes on without."""
        jobs = Jobs(self._ledger, relay.conversation)
        home = self._core.home
        place = os.path.join(home.mirrors, f"{job.id}-{job.mirror}")
        mirror = Mirror(place, job.root)
        undone = jobs.changes(job)
        recorded = None
        if job.mirror == "for_veil":
            undone = changes.net(home.texts, job.earlier_state, undone)
        interest = CheckedFiles(self._core.scheduler.config)
        request: Record = {
            "op": "record",
            "has_input": True,
            "paths": [
                mirror.path(path)
                for path in undone
                if routing.language_of(path, self._core.scheduler.config) == job.language
            ],
            "folder": home.texts,
            "mirror": (mirror.copy, mirror.original),
        }
        try:
            build = await self._build(
                job, partial(mirror.build, interest, home.texts, undone), relay.seconds_left
            )
            moved = [_in_mirror(each, mirror, build) for each in launches if each.name == job.server]
            recorded = await relay.ask(moved, "job", request) if moved else None
        except Pending:
            tolerated()
            return
        except Unavailable:
            tolerated()
        with self._ledger.transaction():
            if (now := jobs.get(job.id)) and now.revision != job.revision:
                return  # the mirror may not fit the step that has joined
            if recorded:
                jobs.set_recorded(job, recorded)
            else:
                jobs.set_mirror(job, "no")
            jobs.revise(job)
        # Its server ends when its root is gone.
        await asyncio.to_thread(shutil.rmtree, place, ignore_errors=True)

    async def _build(self, job: Job, build: Callable[[], int], seconds: float) -> int:
        """Copying a large project goes on from call to call."""

        def forget(building: asyncio.Future[int]) -> None:
            del self._builds[key]
            if not building.cancelled():
                tolerated(building.exception())

        if (key := (job.id, job.revision)) not in self._builds:
            self._builds[key] = asyncio.ensure_future(asyncio.to_thread(build))
            self._builds[key].add_done_callback(forget)
        done, _ = await asyncio.wait([self._builds[key]], timeout=seconds)
        if not done:
            raise Pending("the project is still being copied")
        return done.pop().result()


def _in_mirror(launch: Launch, mirror: Mirror, build: int) -> Launch:
    """Its arguments may name folders of the project, such as the one with its config."""
    root = mirror.path(launch.root)
    original = re.compile(rf"(?<![^=]){re.escape(mirror.original)}(?![^/])")
    program, *arguments = launch.server.command
    command = [program, *(original.sub(lambda _: mirror.copy, each) for each in arguments)]
    server = structs.replace(launch.server, command=command)
    return structs.replace(launch, root=root, server=server, key=routing.digest([launch.key, root, build]))
