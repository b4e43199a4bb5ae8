"""Sweeps that one call asks for and waits for: what certain changes broke, taken together."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import dependents
from lspfleet.coordinator.dispatch.planning import FileGroup
from lspfleet.coordinator.dispatch.relay import RequestRelay
from lspfleet.coordinator.runs.job_runner import JobRunner
from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.state.jobs import Job
from lspfleet.coordinator.state.steps import StepRows
from lspfleet.protocol import results


class SweepResult(NamedTuple):
    """What a one-off sweep has found, and what it could not judge."""

    # As it was when the time was up. Its row is gone.
    job: Job
    found: list[results.Diagnostic]
    saved_answers: dict[str, str]
    # The files that were not judged, by the reason.
    gaps: dict[str, list[str]]


class OneOffSweeps:
    """Runs the sweeps that no job is kept for, such as that for `check --since`."""

    def __init__(self, core: Core, job_runner: JobRunner) -> None:
        self._core = core
        self._job_runner = job_runner
        self._scheduler = core.scheduler
        self._ledger = core.scheduler.ledger

    async def sweep(
        self, relay: RequestRelay, group: FileGroup, changes: Mapping[str, TextChange], *, may_copy: bool
    ) -> SweepResult:
        jobs = self._job_runner.jobs(relay.conversation)
        launch = group.launches[0]
        language = group.language
        saved_answers = dict[str, str]()
        with self._ledger.transaction():
            job = jobs.open(launch.root, language, launch.name, purpose="inquiry", may_copy=may_copy)
            jobs.add(job, {path: changes[path] for path in group.paths})
        try:
            while (job := jobs.get(job.id) or job) and not job.is_done and relay.has_time:
                await self._job_runner.advance(
                    relay, job, group.launches, operation="check", saved_answers=saved_answers
                )
        finally:
            with self._ledger.transaction():
                jobs.drop(job)
        found, gaps = (job.progress["found"], job.progress["gaps"]) if job.progress else ([], {})
        return SweepResult(job, found, saved_answers, {reason: list(paths) for reason, paths in gaps.items()})

    async def with_dependents(self, relay: RequestRelay, groups: list[FileGroup]) -> list[FileGroup]:
        """One that has changes of its own is swept once, for all of them."""
        links = self._core.work_trees.links(StepRows(self._ledger, relay.conversation).tops())
        joined = {group.launches[0].key: group for group in groups}
        for group in groups:
            config = self._scheduler.config
            for user in await asyncio.to_thread(dependents.of, group, config, relay.caller, links):
                own = joined.get(user.launches[0].key, user)
                joined[user.launches[0].key] = own._replace(paths=list(dict.fromkeys(own.paths + user.paths)))
        return list(joined.values())
