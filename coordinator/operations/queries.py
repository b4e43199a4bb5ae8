"""The operations on files that have their answer within the call: checks and navigation."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from lspfleet.base.tolerance import tolerated
from lspfleet.config.routing import for_navigation
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import planning
from lspfleet.coordinator.dispatch.disk import DiskExecutor
from lspfleet.coordinator.dispatch.planning import FileGroup, RequestPlan, outcome
from lspfleet.coordinator.dispatch.relay import ONLY_PENDING, RequestRelay
from lspfleet.coordinator.operations import cross_project, moves
from lspfleet.coordinator.runs.job_runner import JobRunner
from lspfleet.errors import BadRequest, Pending, Unavailable, Unsupported
from lspfleet.protocol import results, wire, worker_messages
from lspfleet.protocol.requests import Hello, Move, Navigate, PathsRequest, ServerRequest


class QueryOperations:
    """The operations that check files, or ask a server about them."""

    def __init__(self, core: Core, disk: DiskExecutor, job_runner: JobRunner) -> None:
        self._core = core
        self._disk = disk
        self._job_runner = job_runner
        self._scheduler = core.scheduler

    def guarded(self, operation: Callable[[Hello, Any], Awaitable[Any]]) -> Callable[[Hello, Any], Any]:
        """The operation, for the conversation's owner only, and only until a cleanup begins."""

        async def run(hello: Hello, work: ServerRequest) -> Any:
            name = work.handle.conversation
            if not self._scheduler.is_in_use(work.handle, hello.runner):
                found = self._scheduler.ownership.get(name)
                if found and found.purpose == "lapse":
                    await self._core.until_clean(name)
                self._scheduler.admit(work.handle, hello.runner)
            self._core.runners.add(hello.runner)
            with self._job_runner.standing_by(hello, work), self._core.fenceable(name):
                return await operation(hello, work)

        return run

    async def route(self, hello: Hello, request: PathsRequest) -> results.ServerRoutes:
        """Which files would share a server. It starts nothing."""
        plan = await self._plan(hello, request.paths, folders=True)
        names: dict[str, list[str]] = {}
        for named, path in plan.real_paths.items():
            names.setdefault(path, []).append(named)
        groups: list[results.ServerRoute] = [
            {
                "key": group.launches[0].key,
                "paths": [named for path in group.paths for named in names[path]],
                "sorts_imports": any(each.server.import_order for each in group.launches[0].linters),
            }
            for group in plan.groups
        ]
        report = planning.report(plan, plan.decided, self._scheduler.config)
        return {"groups": groups, "report": report | {"warnings": report["warnings"] + _notices(plan)}}

    async def check(self, hello: Hello, work: ServerRequest) -> results.Report:
        plan = await self._plan(hello, work.paths, folders=True)
        relay = RequestRelay(self._core, hello, work)
        outcomes = dict(plan.decided)
        out_of_time = False
        for launches, paths, _ in relay.present_server_first(plan.groups):
            if out_of_time:
                # Moving on would cost the pending work its server.
                reason = "the time went to other files' servers. Ask again"
                outcomes |= dict.fromkeys(paths, outcome("pending", reason, launches[0].name))
                continue
            try:
                answer: worker_messages.CheckedPaths = await relay.ask(
                    launches, "check", {"op": "check", "paths": paths}
                )
                outcomes |= answer["files"]
            except (Pending, Unavailable) as trouble:
                status: results.Status = "pending" if isinstance(trouble, Pending) else "unavailable"
                outcomes |= dict.fromkeys(paths, outcome(status, str(trouble), relay.server))
            out_of_time = any(outcomes[path]["status"] == "pending" for path in paths)
        for path, each in outcomes.items() if len(plan.groups) > 1 else ():
            if each["status"] == "pending":
                outcomes[path] = each | {"reason": f"{each['reason']}{ONLY_PENDING}"}
        report = planning.report(plan, outcomes, self._scheduler.config)
        return report | {"warnings": report["warnings"] + _notices(plan)}

    async def warm(self, hello: Hello, work: ServerRequest) -> None:
        if not self._scheduler.leases.has_slot_or_place(work.handle.conversation):
            for group in (await self._plan(hello, work.paths, folders=False)).groups[:1]:
                candidates = RequestRelay(self._core, hello, work).candidates(group.launches)
                try:
                    launch = self._scheduler.roster.choose(candidates)
                except Unavailable:
                    tolerated()
                    return
                self._core.warm(work.handle, hello.runner, launch)

    async def navigate(self, hello: Hello, work: Navigate) -> Any:
        if len(work.paths) != 1:
            raise BadRequest("navigation takes one path")
        plan = await self._plan(hello, work.paths, folders=False)
        for refusal in plan.decided.values():
            error = Unsupported if refusal["status"] == "skipped" else Unavailable
            raise error(f"{work.paths[0]}: {refusal['reason']}")
        [(launches, [path], _)] = plan.groups
        arguments = work.arguments
        relay = RequestRelay(self._core, hello, work)
        launches = launches if work.action == "outlook" else for_navigation(launches)
        if work.action in cross_project.ACTIONS:
            crossing = cross_project.CrossProjectQuery(relay, self._scheduler.config, work.action, arguments)
            return await crossing.answer(plan.groups[0])
        request: worker_messages.NavigationCall = {
            "op": "navigate",
            "action": work.action,
            "path": path,
            "arguments": arguments,
        }
        return await relay.ask(launches, work.action, request)

    async def move(self, hello: Hello, work: Move) -> results.Change:
        if len(work.paths) != 2:
            raise BadRequest("a move takes two paths")
        old, new = work.paths
        config = self._scheduler.config
        relay = RequestRelay(self._core, hello, work)
        plan = await self._disk.run(
            work.paths, partial(moves.plan, old, new, config, hello.caller, into=work.into)
        )
        arguments: wire.Message = {"old": plan.old, "new": plan.new, "root": plan.root}
        parts: list[results.Change] = []

        async def ask(group: FileGroup, *, is_user: bool) -> None:
            changed = [file["path"] for part in parts for file in part["files"]] if plan.users else []
            request: worker_messages.NavigationCall = {
                "op": "navigate",
                "action": "move",
                "path": group.paths[0],
                "arguments": arguments | {"is_from_other_project": is_user, "changed": changed},
            }
            parts.append(await relay.ask(for_navigation(group.launches), "move", request))

        for user in plan.users:
            try:
                await ask(user, is_user=True)
            except (Pending, Unavailable, Unsupported) as trouble:
                plan.left_out[user.launches[0].root] = (
                    f"it uses this project, and was not searched: {trouble}"
                )
        for group in relay.present_server_first(plan.groups):
            await ask(group, is_user=False)
        return plan.change(parts)

    async def _plan(self, hello: Hello, paths: list[str], *, folders: bool) -> RequestPlan:
        plan = partial(planning.plan, paths, self._scheduler.config, hello.caller, folders=folders)
        return await self._disk.run(paths, plan)


def _notices(plan: RequestPlan) -> list[str]:
    return list(dict.fromkeys(each for group in plan.groups for each in group.launches[0].notices))
