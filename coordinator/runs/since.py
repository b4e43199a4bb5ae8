"""The operation behind `check --since`: what the work since a commit has broken."""

import asyncio
import collections
import os
import time
from collections.abc import Mapping
from typing import NamedTuple

from lspfleet.config.launch import digest
from lspfleet.config.permissions import Permissions
from lspfleet.config.project import Project
from lspfleet.config.readers import language_of
from lspfleet.coordinator.checks import judge, last_word, own_checks
from lspfleet.coordinator.checks.checkout import Overlay
from lspfleet.coordinator.checks.judge import CheckJudge
from lspfleet.coordinator.checks.verdicts import CheckVerdict, gaps
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import planning
from lspfleet.coordinator.dispatch.planning import FileGroup, RequestPlan
from lspfleet.coordinator.dispatch.relay import RequestRelay
from lspfleet.coordinator.runs import copies
from lspfleet.coordinator.runs.caveats import caveat, unfinished
from lspfleet.coordinator.runs.one_off_sweeps import OneOffSweeps, SweepResult
from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.worktrees import changes, moved_projects, since
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.files import checkouts
from lspfleet.files.checkouts import is_within
from lspfleet.protocol import results
from lspfleet.protocol.requests import Hello, Since

_NO_TIME = "not checked in time. Allow more with --timeout"


class _ChangesSince(NamedTuple):
    """The differences from the commit, and the places that the caller asks about."""

    places: list[str]
    changes: dict[str, TextChange]
    # By the top of each checkout, what its index has in place of the disk.
    staged: dict[str, Overlay]

    def is_named(self, path: str) -> bool:
        return any(is_within(path, place) for place in self.places)

    def may_matter(self, path: str) -> bool:
        return self.is_named(path) or any(is_within(place, path) for place in self.places)

    @property
    def present(self) -> Overlay:
        return {path: content for each in self.staged.values() for path, content in each.items()}


class SinceOperation:
    """Asks the servers, and then gives the project's checks the last word."""

    def __init__(self, core: Core, one_off_sweeps: OneOffSweeps, check_judge: CheckJudge) -> None:
        self._core = core
        self._one_off_sweeps = one_off_sweeps
        self._judge = check_judge
        self._scheduler = core.scheduler
        # By the top of a checkout, for the copy of its index.
        self._locks = collections.defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def since(self, hello: Hello, request: Since) -> results.Report:
        config = self._scheduler.config
        deadline = time.monotonic() + request.timeout
        work = await asyncio.to_thread(self._read, hello, request)
        trees = self._core.work_trees
        plan = (await asyncio.to_thread(planning.plan_step, work.changes, trees, config, hello.caller)).plan
        outcomes = {
            p: each for p, each in plan.decided.items() if each["status"] != "skipped" and work.is_named(p)
        }
        relay = RequestRelay(self._core, hello, request)
        groups = await self._one_off_sweeps.with_dependents(relay, plan.groups)
        found = []
        caveats = []
        for group in relay.present_server_first([e for e in groups if work.may_matter(e.launches[0].root)]):
            sweep = await self._sweep(relay, group, work)
            found += [(each, group.launches[0].root, group.language) for each in sweep.found]
            for reason, paths in sweep.gaps.items():
                if paths := [each for each in paths if work.may_matter(each) or each in work.changes]:
                    caveats.append(caveat(paths, reason))
            if not sweep.job.is_done:
                caveats.append(unfinished(sweep.job, _NO_TIME))
            checked = results.FileOutcome(
                status="checked", reason=None, server=sweep.job.server, new_only=True
            )
            outcomes |= dict.fromkeys(group.paths if sweep.job.is_done else (), checked)

        faulty = {each["path"] for each, _, _ in found if each["severity"] == "error"}
        verdicts = await self._verdicts(hello, work, plan, faulty, deadline, is_proved=not caveats)
        errors = await asyncio.to_thread(self._last_word, hello, work, found, verdicts)

        def is_judged(path: str) -> bool:
            return last_word.has_judged(verdicts, path, language_of(path, config))

        caveats = [each for each in caveats if not all(map(is_judged, each["paths"]))]
        caveats += [caveat([folder], reason) for folder, reason in gaps(verdicts)]
        caveats += [
            caveat([e.check.folder], f"`{e.check.command}`: {_NO_TIME}") for e in verdicts if e.is_late
        ]
        return planning.report(plan, outcomes, config) | {
            "elsewhere": [each for each in errors if work.is_named(each["path"])],
            "elsewhere_complete": not caveats,
            "caveats": caveats,
            "warnings": [*config.problems, *(last_word.advice(each) for each in verdicts if each.advisory)],
        }

    def _read(self, hello: Hello, request: Since) -> _ChangesSince:
        config = self._scheduler.config
        folder = self._core.home.texts
        interest = self._core.work_trees.interest(config)
        work = _ChangesSince([os.path.realpath(each) for each in request.paths], {}, {})
        for top in _work_trees(work.places):
            git = Git(top, config, hello.env, request.index)
            if request.is_staged:
                work.changes.update(since.staged_since(git, request.revision, folder))
                unstaged = since.unstaged(git, interest, folder)
                known = {path: each for path, each in unstaged.items() if each.old.kind != "unknown"}
                work.staged[top] = changes.contents_before(folder, known)
            else:
                work.changes.update(since.changes_since(git, request.revision, interest, folder))
        return work

    async def _sweep(self, relay: RequestRelay, group: FileGroup, work: _ChangesSince) -> SweepResult:
        root = group.launches[0].root
        compared = work.changes
        if former := moved_projects.former_root(root, planning.root_markers(group), work.changes):
            compared = moved_projects.as_if_in_place(root, former, work.changes)
        own = {path: compared[path] for path in group.paths}
        group = group._replace(paths=[*own, *moved_projects.sources_outside(root, own, work.changes)])
        top = checkouts.top_of(root) or root
        wants = self._core.work_trees.interest(self._scheduler.config).wants
        if not any(map(wants, work.staged.get(top, ()))):
            return await self._one_off_sweeps.sweep(relay, group, compared, may_copy=True)
        async with self._locks[top]:
            return await self._sweep_the_index(relay, group, compared, top, work.staged[top])

    async def _sweep_the_index(
        self,
        relay: RequestRelay,
        group: FileGroup,
        undone: Mapping[str, TextChange],
        top: str,
        staged: Overlay,
    ) -> SweepResult:
        """A server gets a copy of the checkout that holds it."""
        config = self._scheduler.config
        launch = group.launches[0]
        if Permissions(Project(top, None), config, relay.caller.env).distrust:
            raise Unavailable(
                "the index of a project that is not trusted cannot be judged. Stash the other changes"
            )
        copy = f"{self._core.home.copies}/index-{digest(top)}/{os.path.basename(top)}"
        place = copies.CopyPlace(top, copy, launch.root, group.language, launch.name)
        launches = await asyncio.to_thread(copies.make, self._core, place, staged, relay.caller)
        if not launches:
            raise Unavailable(f"{launch.name} cannot be run on the index of {top}. Stash the other changes")
        moved = {copy + path.removeprefix(top): undone[path] for path in group.paths if is_within(path, top)}
        sweep = await self._one_off_sweeps.sweep(
            relay, FileGroup(launches, list(moved), group.language), moved, may_copy=True
        )

        def real(text: str) -> str:
            return text.replace(copy, top)

        return sweep._replace(
            found=[
                {**each, "path": real(each["path"]), "message": real(each["message"])} for each in sweep.found
            ],
            gaps={real(reason): list(map(real, paths)) for reason, paths in sweep.gaps.items()},
        )

    async def _verdicts(
        self,
        hello: Hello,
        work: _ChangesSince,
        plan: RequestPlan,
        faulty: set[str],
        deadline: float,
        *,
        is_proved: bool,
    ) -> list[CheckVerdict]:
        config = self._scheduler.config
        planned = []
        for top in await asyncio.to_thread(judge.tops_of, [*work.changes, *faulty], config):
            planned += await self._judge.plan(top, [work.changes], faulty, hello.caller, work.staged.get(top))
        planned = [each for each in planned if work.may_matter(each.check.folder)]
        verdicts = self._judge.start(planned, faulty=faulty, is_proved=is_proved)
        try:
            await asyncio.wait([verdicts.task], timeout=max(deadline - time.monotonic(), 1))
        finally:
            verdicts.task.cancel()
        served = {path for group in plan.groups for path in group.paths if not planning.is_input(path, group)}
        unread = {path: each for path, each in work.changes.items() if path not in served}
        return [
            *await asyncio.to_thread(own_checks.both, work.changes, unread, config, work.present),
            *verdicts.all,
        ]

    def _last_word(
        self,
        hello: Hello,
        work: _ChangesSince,
        found: list[tuple[results.Diagnostic, str, str]],
        verdicts: list[CheckVerdict],
    ) -> list[results.Diagnostic]:
        config = self._scheduler.config
        errors = [each for each in found if each[0]["severity"] == "error"]
        complaints = judge.complaints(errors, config, hello.caller)
        removed = judge.removed_names(work.changes, config, work.present) if errors else set()
        holding = last_word.holding(complaints, verdicts, removed)
        held = [each for each, holds in zip(complaints, holding, strict=True) if holds]
        added = [error for each in last_word.additions(verdicts, held) for error in each]
        told = {(each["path"], each["line"]) for each in added}
        warnings = [e for e, _, _ in found if e["severity"] != "error" and (e["path"], e["line"]) not in told]
        return [*(each.error for each in held), *added, *warnings]


def _work_trees(places: list[str]) -> set[str]:
    tops = set()
    for place in places:
        if not (top := checkouts.top_of(place)):
            raise BadRequest(f"{place} is in no git repository")
        if not os.path.lexists(place):
            raise BadRequest(f"{place} does not exist")
        tops.add(top)
    return tops
