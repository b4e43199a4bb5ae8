"""Sweeps that one call asks for and waits for: what certain changes broke, taken together."""

import asyncio
import os
from collections.abc import Mapping
from typing import NamedTuple

from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import dependents, planning
from lspfleet.coordinator.dispatch.planning import Group
from lspfleet.coordinator.dispatch.relay import Relay
from lspfleet.coordinator.runs.job_runner import JobRunner
from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.state.jobs import Job
from lspfleet.coordinator.state.steps import Steps
from lspfleet.coordinator.worktrees import moved_projects
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.coordinator.worktrees.since import changes_since
from lspfleet.errors import BadRequest
from lspfleet.files import checkouts
from lspfleet.protocol import results
from lspfleet.protocol.requests import Hello, Since

_MOST_PATHS = 100


class SweepResult(NamedTuple):
    """What a one-off sweep has found, and what it could not judge."""

    # As it was when the time was up. Its row is gone.
    job: Job
    found: list[results.Diagnostic]
    saved_answers: dict[str, str]
    # The files that were not judged, by the reason.
    gaps: dict[str, list[str]]


def caveat(paths: list[str], reason: str, count: int = 0) -> results.Caveat:
    return {
        "paths": sorted(paths)[:_MOST_PATHS],
        "count": max(count, len(paths)),
        "reason": reason,
        "is_news": True,
    }


def unfinished(job: Job, reason: str) -> results.Caveat:
    progress = job.progress
    paths = progress["next"] if progress and progress["next"] else [job.root]
    return caveat(paths, reason, progress["total"] - progress["checked"] if progress else 0)


class OneOffSweeps:
    """Runs the sweeps that no job is kept for, such as that for `check --since`."""

    def __init__(self, core: Core, job_runner: JobRunner) -> None:
        self._core = core
        self._job_runner = job_runner
        self._scheduler = core.scheduler
        self._ledger = core.scheduler.ledger

    async def sweep(
        self, relay: Relay, group: Group, changes: Mapping[str, TextChange], *, may_copy: bool
    ) -> SweepResult:
        """It takes no shortcut."""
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

    async def with_dependents(self, relay: Relay, groups: list[Group]) -> list[Group]:
        """One that has changes of its own is swept once, for all of them."""
        links = self._core.work_trees.links(Steps(self._ledger, relay.conversation).tops())
        joined = {group.launches[0].key: group for group in groups}
        for group in groups:
            config = self._scheduler.config
            for user in await asyncio.to_thread(dependents.of, group, config, relay.caller, links):
                own = joined.get(user.launches[0].key, user)
                joined[user.launches[0].key] = own._replace(paths=list(dict.fromkeys(own.paths + user.paths)))
        return list(joined.values())

    async def since(self, hello: Hello, work: Since) -> results.Report:
        """What the work since a commit broke, in the files and folders that are named."""
        config = self._scheduler.config
        places = [os.path.realpath(each) for each in work.paths]
        changes: dict[str, TextChange] = {}
        for top in await asyncio.to_thread(_work_trees, places):
            git = Git(top, config, hello.env)
            folder = self._core.home.texts
            changes |= await asyncio.to_thread(
                changes_since, git, work.revision, self._core.work_trees.interest(config), folder
            )
        plan = (
            await asyncio.to_thread(planning.plan_step, changes, self._core.work_trees, config, hello.caller)
        ).plan

        def is_named(path: str) -> bool:
            return any(checkouts.is_within(path, place) for place in places)

        def may_matter(path: str) -> bool:
            return is_named(path) or any(checkouts.is_within(place, path) for place in places)

        relay = Relay(self._core, hello, work)
        found = list[results.Diagnostic]()
        caveats = []
        outcomes = {
            path: each
            for path, each in plan.decided.items()
            if each["status"] != "skipped" and is_named(path)
        }
        groups = await self.with_dependents(relay, plan.groups)
        for group in relay.present_server_first([e for e in groups if may_matter(e.launches[0].root)]):
            root = group.launches[0].root
            compared = changes
            if former := moved_projects.former_root(root, planning.root_markers(group), changes):
                compared = moved_projects.as_if_in_place(root, former, changes)
            findings = await self.sweep(relay, group, compared, may_copy=True)
            found += [each for each in findings.found if is_named(each["path"])]
            for reason, paths in findings.gaps.items():
                if paths := [each for each in paths if may_matter(each) or each in changes]:
                    caveats.append(caveat(paths, reason))
            if not findings.job.is_done:
                caveats.append(unfinished(findings.job, "not checked in time. Allow more with --timeout"))
            checked: results.Outcome = {
                "status": "checked",
                "reason": None,
                "server": findings.job.server,
                "new_only": True,
            }
            outcomes |= dict.fromkeys(group.paths if findings.job.is_done else (), checked)
        report = planning.report(plan, outcomes, config)
        return report | {"elsewhere": found, "elsewhere_complete": not caveats, "caveats": caveats}


def _work_trees(places: list[str]) -> set[str]:
    tops = set()
    for place in places:
        if not (top := checkouts.top_of(place)):
            raise BadRequest(f"{place} is in no git repository")
        if not os.path.lexists(place):
            raise BadRequest(f"{place} does not exist")
        tops.add(top)
    return tops
