"""A server that the fleet itself is the client of, and the requests that it serves."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any

from msgspec import structs

from lspfleet.base.framing import LspObject
from lspfleet.base.tolerance import tolerating
from lspfleet.config.launch import Launch
from lspfleet.config.validation import merge
from lspfleet.confinement.denials import is_denial
from lspfleet.errors import Pending, Unavailable
from lspfleet.languages import support_named
from lspfleet.protocol import wire
from lspfleet.protocol.results import Blindness, FileOutcome, Status
from lspfleet.protocol.worker_messages import (
    CallResult,
    CheckedEdit,
    CheckEdit,
    CheckedPaths,
    CopyWanted,
    NavigationCall,
    SweepCopy,
    WorkerCall,
)
from lspfleet.workers import actions
from lspfleet.workers.check.blind_spots import BlindSpotFinder
from lspfleet.workers.check.coverage import coverage_for
from lspfleet.workers.check.diagnostics import without
from lspfleet.workers.check.error_tracker import KnownErrorLocator
from lspfleet.workers.check.jobs import ActiveJob, ActiveJobs
from lspfleet.workers.check.reach import ReachAnalysis
from lspfleet.workers.check.report import EditReport
from lspfleet.workers.check.stored_answers import SweepFingerprintWriter, ask_copy
from lspfleet.workers.freshness.checker import BATCH, LIMIT, Checker, Outcomes, TimeLimit, batches
from lspfleet.workers.freshness.choice import strategy_for
from lspfleet.workers.linting import side_effects
from lspfleet.workers.linting.joining import join_check, join_edit
from lspfleet.workers.linting.linters import Linters, LintResult, LintRun, verdicts_of
from lspfleet.workers.lsp.capabilities import initialize_params
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.process.server import ServerProcess
from lspfleet.workers.sync.restart_triggers import ServerRoot

# How long the checker's answer on an edit waits for a linter's, which otherwise follows as part of the job.
_HURRIED_LINTING_SECONDS = 0.5
_LINTING_SECONDS = 10


def as_managed(launch: Launch) -> Launch:
    """With what our way of asking needs, which an outside client's server does not get."""
    entry = launch.server
    server = structs.replace(entry, settings=merge(entry.settings, coverage_for(entry).settings))
    launch = structs.replace(launch, env=strategy_for(entry).environment(launch), server=server)
    return launch.support.before_start(launch)


def _reach_for(launch: Launch) -> type[ReachAnalysis]:
    grammars = {each.grammar for each in launch.languages.values()}
    return (len(grammars) == 1 and support_named(grammars.pop()).reach(launch)) or ReachAnalysis


class ManagedServer:
    """Answers the fleet's requests with one server and its linters."""

    def __init__(
        self,
        server: ServerProcess,
        launch: Launch,
        root: ServerRoot,
        watch: str,
        session: Session | None = None,
    ) -> None:
        self.session = session or Session(server.rpc, launch)
        self._checker = Checker(self.session, root, watch, server.fail)
        self._coverage = coverage_for(launch.server)(self._checker, server.tree)
        self._blind_spots = (launch.support.blind_spots(launch) or BlindSpotFinder)(self._coverage)
        reach = _reach_for(launch)(self._coverage, self._blind_spots)
        self._jobs = ActiveJobs(self._coverage, self._blind_spots, reach)
        self._linters = Linters(self._checker, server.tree, root)
        self._findings = SweepFingerprintWriter(launch.name)
        # The server of a copy has this one thing to do, which goes on from call to call.
        self._copy_sweep: tuple[SweepCopy, asyncio.Task[str]] | None = None

    async def start(self) -> None:
        """Must end before the server reads anything."""
        await self._checker.barrier.start()

    def close(self) -> None:
        """For a folder that is dropped while its server goes on. No call may be using it."""
        self._jobs.drop_all()
        self._linters.stop()
        if self._copy_sweep:
            self._copy_sweep[1].cancel()
        self._checker.documents.close_all()
        self._checker.barrier.close()

    async def initialize_params(self) -> LspObject:
        await self.start()
        strategy = self._checker.strategy
        params = initialize_params(self.session.launch, pull=strategy.pulls, push=strategy.pushes)
        return params | {"initializationOptions": self._coverage.fit_options(params["initializationOptions"])}

    def initialized(self, result: LspObject) -> None:
        self.session.initialized(result)

    async def serve(self, call: WorkerCall) -> CallResult:
        request = call["request"]
        terms = call["terms"]
        limit = TimeLimit(asyncio.get_running_loop().time() + terms["timeout"], terms["grace"])
        LIMIT.set(limit)
        await self._checker.barrier.look_at_installed_files()
        if request["op"] == "check":
            return await self._check(request["paths"], limit)
        if request["op"] == "after_edit":
            return await self._after_edit(request, limit, terms["elsewhere_seconds"])
        if request["op"] == "follow":
            following = KnownErrorLocator(self._coverage, request, self._linters.add_to)
            async with _until(limit):
                await following.make()
            return {"result": following.result}
        async with _until(limit):
            if request["op"] == "record":
                return {"result": await self._record(request)}
            return {"result": await self._navigate(request, limit)}
        return {"error": wire.described(Pending(self._too_slow)), "pending": True}

    @property
    def _too_slow(self) -> str:
        return f"{self._checker.name} has not answered within the timeout. Ask again"

    async def _check(self, paths: list[str], limit: TimeLimit) -> CallResult:
        outcomes: Outcomes = {}
        reviews: list[LintRun] = []
        async with _until(limit):
            await self._notice_changes()
            reviews.append(self._linters.of_files(paths))
            for batch in batches(paths, BATCH):
                await self._blind_spots.prepare(batch)
                await self._checker.check(batch, outcomes)
        blind: dict[str, tuple[Blindness, str]] = {}
        for path, answer in outcomes.items():
            if not isinstance(answer, Unavailable) and (
                spot := self._blind_spots.blind_spot(path, answer, {})
            ):
                blind[path] = "environment", spot.reason
                if is_denial(spot.reason):  # the checker's own command would not find these
                    outcomes[path] = without(spot.excused, answer)
        verdicts = await verdicts_of(reviews, limit.remaining())
        join_check(self._linters, files := self._files(paths, outcomes, blind), verdicts)
        return _reply({"files": files})

    async def _notice_changes(self) -> None:
        """A linter learns from the checker whether its config has changed."""
        if self._linters.names:
            async with self._checker.turn():
                pass

    async def _record(self, request: SweepCopy) -> str:
        LIMIT.set(None)
        if not (self._copy_sweep and self._copy_sweep[0] == request):
            self._copy_sweep = request, asyncio.create_task(ask_copy(self._coverage, request))
        return await asyncio.shield(self._copy_sweep[1])

    async def _after_edit(self, request: CheckEdit, limit: TimeLimit, elsewhere_seconds: float) -> CallResult:
        job = request["job"]
        paths = request["paths"]
        share = request["share"]
        report = self._jobs.report_for(request)
        baseline = report.baseline
        # Whether the edit is private is worked out while the server is busy with its files.
        with self._jobs.using(job, baseline, paths) if share else contextlib.nullcontext() as active:
            reviews: list[LintRun] = []
            async with _until(limit):
                await self._notice_changes()
                reviews.append(self._linters.of_edits(baseline, paths))
                if active and job["lints"]:
                    whole = active.sweep.baseline
                    reviews.append(self._linters.of_edits(whole, whole.changed.keys() - set(paths)))
                await report.make()
                if active:
                    seconds = min(elsewhere_seconds, share * limit.remaining())
                    await active.attend(seconds, request["is_hurried"], request["longest_rest"])
            patience = _HURRIED_LINTING_SECONDS if request["is_hurried"] else _LINTING_SECONDS
            verdicts = await self._await_linters(reviews, active, min(patience, limit.remaining()))
            if active:
                active.was_blind |= bool(report.blind)
            progress = active.progress() if active else None
        self._jobs.keep(job, report)
        files = self._files(paths, report.outcomes, report.blind)
        for path in report.compared.intersection(paths):
            files[path]["new_only"] = True
            if path in report.doubts and files[path]["status"] == "checked":
                files[path] |= {"status": "unconfirmed", "reason": report.doubts[path]}
        for path in baseline.inputs.intersection(paths):
            if not progress:
                files[path] |= {"status": "skipped", "reason": "only other files would show what it broke"}
            elif progress["is_done"]:
                files[path] |= {"status": "checked", "reason": None, "new_only": True}
        for path in baseline.deleted.intersection(paths):
            files[path] |= {"status": "skipped", "reason": "the edit deleted it"}
        saved_answers = active.saved_answers(request["folder"]) if active else {}
        compared: CheckedEdit = {
            "files": files,
            "saved_answers": report.saved_answers(request["folder"]) | saved_answers,
        }
        if progress:
            compared["progress"] = progress
        answers = (active.sweep.faulty if active else {}) | report.answers
        join_edit(self._linters, compared, verdicts, answers, request["folder"])
        if progress and active and (wanted := _copy_wanted(report, active)):
            progress |= {"is_done": False, "gaps": {}}
            for path in {*report.in_doubt, *baseline.inputs}.intersection(paths):
                files[path] = {"status": "pending", "reason": self._too_slow, "server": self._checker.name}
            # A copy costs a server's start, so it waits until the sweep knows all files that need one.
            if active.is_done:
                # The conversation's slot must be free for that server.
                return {"result": compared | {"wants_copy": wanted}}
        if progress and active and progress["is_done"] and active.sweep.files and job["keeps_findings"]:
            judged = {path: isinstance(each, list) for path, each in active.sweep.verdicts.items()}
            earlier = None if progress.get("is_left_to_a_check") else job["states"][0]["findings"]
            progress["findings"] = self._findings.store(request["folder"], earlier, judged, answers)
        return _reply(compared) | {"unfinished": bool(progress and not progress["is_done"])}

    async def _await_linters(
        self, reviews: list[LintRun], active: ActiveJob | None, seconds: float
    ) -> dict[str, LintResult]:
        if not active:
            return await verdicts_of(reviews, seconds)
        began = time.monotonic()
        verdicts = await verdicts_of(reviews, seconds)
        if not active.renew_if_overtaken() and active.is_done and active.job and active.job["lints"]:
            active.side_effects = active.side_effects or side_effects.look(self._linters, active.sweep)
        if looking := active.side_effects:
            await asyncio.wait([looking], timeout=max(began + seconds - time.monotonic(), 0))
        active.awaits_linters = any(each.is_late for each in verdicts.values())
        return verdicts

    async def _navigate(self, request: NavigationCall, limit: TimeLimit) -> Any:
        checker = self._checker
        if request["action"] == "outlook":
            return await self._blind_spots.outlook(request["path"])
        async with checker.turn():
            checker.documents.present({})
            return await actions.perform(checker, request, limit, self._linters.fixes)

    def _files(
        self, paths: Iterable[str], outcomes: Outcomes, blind: Mapping[str, tuple[Blindness, str]]
    ) -> dict[str, FileOutcome]:
        def describe(path: str, server: str) -> FileOutcome:
            if (found := outcomes.get(path)) is None:
                return {"status": "pending", "reason": self._too_slow, "server": server}
            if isinstance(found, Unavailable):
                reason = self.session.launch.denial_in(str(found)) or str(found)
                return {"status": "unavailable", "reason": reason, "server": server}
            status: Status = "unconfirmed" if found.doubt else "checked"
            outcome: FileOutcome = {"status": status, "reason": found.doubt, "server": server}
            if path in blind:
                outcome |= {"status": "unconfirmed", "blind": blind[path][0], "reason": blind[path][1]}
            return outcome | {"diagnostics": found.diagnostics}

        return {path: describe(path, self._checker.name) for path in paths}


def _copy_wanted(report: EditReport, active: ActiveJob) -> CopyWanted | None:
    wishes = [each.copy_wanted for each in (report.comparison, active.sweep.comparison) if each.copy_wanted]
    if not wishes:
        return None
    state = min(each["state"] for each in wishes)
    return {"state": state, "paths": sorted({p for e in wishes if e["state"] == state for p in e["paths"]})}


@contextlib.asynccontextmanager
async def _until(limit: TimeLimit) -> AsyncIterator[None]:
    """Leave the block quietly at the deadline."""
    with tolerating(TimeoutError):
        async with asyncio.timeout_at(limit.deadline):
            yield


def _reply(result: CheckedPaths) -> CallResult:
    return {
        "result": result,
        "pending": any(each["status"] == "pending" for each in result["files"].values()),
    }
