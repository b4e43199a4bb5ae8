"""The operations on files: checks, edits and navigation."""

import os
from collections.abc import Awaitable, Callable, Set
from functools import partial
from typing import Any

from lspfleet.baselines import OVERDUE_SECONDS, Baselines
from lspfleet.config import routing
from lspfleet.config.routing import Caller
from lspfleet.coordinator.api import moves, planning
from lspfleet.coordinator.api.disk import Disk
from lspfleet.coordinator.api.messages import AfterEdit, Edit, Hello, Move, Navigate, Paths, Work
from lspfleet.coordinator.api.planning import Group, Plan, outcome
from lspfleet.coordinator.api.relay import Relay
from lspfleet.coordinator.core import Core
from lspfleet.errors import BadRequest, Pending, Unavailable, Unsupported
from lspfleet.protocol import wire

_CATCH_UP_SECONDS = 0.5
_ONLY_PENDING = ", for the pending files only"


class Requests:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._scheduler = core.scheduler
        self._disk = Disk()

    def guarded(self, operation: Callable[[Hello, Any], Awaitable[Any]]) -> Callable[[Hello, Any], Any]:
        """The operation, for the conversation's owner only, and only until a cleanup begins."""

        async def run(hello: Hello, work: Work) -> Any:
            name = work.handle.conversation
            if not self._scheduler.is_in_use(work.handle, hello.runner):
                found = self._scheduler.ownership.get(name)
                if found and found.purpose == "lapse":
                    await self._core.until_clean(name)
                self._scheduler.admit(work.handle, hello.runner)
            self._core.runners.add(hello.runner)
            with self._core.fenceable(name):
                return await operation(hello, work)

        return run

    async def route(self, hello: Hello, request: Paths) -> wire.Message:
        """Which files would share a server. It starts nothing."""
        plan = await self._plan(hello, request.paths, folders=True)
        names: dict[str, list[str]] = {}
        for named, path in plan.real_paths.items():
            names.setdefault(path, []).append(named)
        groups = [
            {"key": group.launches[0].key, "paths": [named for path in group.paths for named in names[path]]}
            for group in plan.groups
        ]
        return {"groups": groups, "report": self._report(plan, plan.decided)}

    async def check(self, hello: Hello, work: Work) -> wire.Message:
        plan = await self._plan(hello, work.paths, folders=True)
        outcomes, _ = await self._ask_groups(hello, work, plan, lambda paths: {"op": "check", "paths": paths})
        return self._report(plan, outcomes)

    async def before_edit(self, hello: Hello, work: Edit) -> None:
        config = self._scheduler.config

        def save() -> None:
            for folder in filter(os.path.isdir, work.paths):
                raise BadRequest(f"{folder} is a folder. Name the files that the edit will change")
            paths = [path for path in map(os.path.realpath, work.paths) if routing.language_of(path, config)]
            self._baselines(work).save(paths, may_overlap=work.may_overlap)

        await self._disk.run(work.paths, save)

    async def after_edit(self, hello: Hello, work: AfterEdit) -> wire.Message:
        store, config = self._baselines(work), self._scheduler.config
        edit = await self._disk.run(
            work.paths, partial(planning.plan_edit, work, store, config, _caller(hello))
        )

        def request(paths: list[str]) -> wire.Message:
            baselines = {path: edit.baselines.get(path) for path in paths}
            return {
                "op": "after_edit",
                "baselines": baselines,
                "elsewhere": work.elsewhere,
                "renamed": work.renamed,
            }

        outcomes, answers = await self._ask_groups(hello, work, edit.plan, request, late=edit.late)
        for path in edit.overdue:
            if outcomes[path]["status"] == "pending":
                reason = f"its server has not answered for {OVERDUE_SECONDS} s. See `lspfleet status`"
                outcomes[path] = outcome("unavailable", reason, outcomes[path]["server"])

        def having(*statuses: str) -> list[str]:
            return [path for path, each in outcomes.items() if each["status"] in statuses]

        reported, failed = having("checked", "unconfirmed", "skipped"), having("unavailable")
        close = partial(store.close, reported=reported, pending=having("pending"), failed=failed)
        await self._disk.run(work.paths, close)
        report = self._report(edit.plan, outcomes)
        if work.elsewhere:
            report["elsewhere"] = [item for answer in answers for item in answer["elsewhere"]]
            complete = len(answers) == len(edit.plan.groups) and all(each["complete"] for each in answers)
            escapes = edit.leaves_a_project and not all(each["private"] for each in answers)
            report["elsewhere_complete"] = complete and not (failed or edit.changes_config or escapes)
        return report

    async def warm(self, hello: Hello, work: Work) -> None:
        if not self._scheduler.leases.has_slot_or_place(work.handle.conversation):
            for group in (await self._plan(hello, work.paths, folders=False)).groups[:1]:
                candidates = Relay(self._core, hello.runner, work).candidates(group.launches)
                try:
                    launch = self._scheduler.roster.choose(candidates)
                except Unavailable:
                    return
                self._core.warm(work.handle, hello.runner, launch)

    async def navigate(self, hello: Hello, work: Navigate) -> Any:
        if len(work.paths) != 1:
            raise BadRequest("navigation takes one path")
        plan = await self._plan(hello, work.paths, folders=False)
        for refusal in plan.decided.values():
            error = Unsupported if refusal["status"] == "skipped" else Unavailable
            raise error(f"{work.paths[0]}: {refusal['reason']}")
        [(launches, [path])] = plan.groups
        request = {"op": "navigate", "action": work.action, "path": path, "arguments": work.arguments}
        return await Relay(self._core, hello.runner, work).ask(launches, work.action, request)

    async def move(self, hello: Hello, work: Move) -> wire.Message:
        if len(work.paths) != 2:
            raise BadRequest("a move takes two paths")
        old, new = work.paths
        config, relay = self._scheduler.config, Relay(self._core, hello.runner, work)
        plan = await self._disk.run(
            work.paths, partial(moves.plan, old, new, config, _caller(hello), into=work.into)
        )
        arguments, parts = {"old": plan.old, "new": plan.new, "root": plan.root}, []
        for launches, paths in self._present_server_first(plan.groups, relay, work):
            request = {"op": "navigate", "action": "move", "path": paths[0], "arguments": arguments}
            parts.append(await relay.ask(launches, "move", request))
        return plan.change(parts)

    async def _plan(self, hello: Hello, paths: list[str], *, folders: bool) -> Plan:
        plan = partial(planning.plan, paths, self._scheduler.config, _caller(hello), folders=folders)
        return await self._disk.run(paths, plan)

    async def _ask_groups(
        self,
        hello: Hello,
        work: Work,
        plan: Plan,
        request: Callable[[list[str]], wire.Message],
        late: Set[str] = frozenset(),
    ) -> tuple[dict[str, wire.Message], list[wire.Message]]:
        """Pass the groups through the slot. Returns each file's outcome, and the workers' whole answers."""
        relay = Relay(self._core, hello.runner, work)
        outcomes, answers = dict(plan.decided), []
        out_of_time = False
        # A server that was late before must not hold up the report on the edit at hand.
        groups = self._present_server_first(plan.groups, relay, work)
        for launches, paths in sorted(groups, key=lambda group: late >= set(group.paths)):
            if work.paths and late >= set(paths):
                relay.hurry(_CATCH_UP_SECONDS)
            if out_of_time:
                # Moving on would cost the pending work its server.
                reason = "the time went to other files' servers. Ask again"
                outcomes |= dict.fromkeys(paths, outcome("pending", reason, launches[0].name))
                continue
            message = request(paths)
            try:
                answers.append(await relay.ask(launches, message["op"], message))
                outcomes |= answers[-1]["files"]
            except (Pending, Unavailable) as trouble:
                status = "pending" if isinstance(trouble, Pending) else "unavailable"
                outcomes |= dict.fromkeys(paths, outcome(status, str(trouble), relay.server))
            out_of_time = any(outcomes[path]["status"] == "pending" for path in paths)
        if len(plan.groups) > 1:
            # Asking for all again could close each server just as it gets warm.
            for path in [path for path, each in outcomes.items() if each["status"] == "pending"]:
                outcomes[path] = outcomes[path] | {"reason": outcomes[path]["reason"] + _ONLY_PENDING}
        return outcomes, answers

    def _present_server_first(self, groups: list[Group], relay: Relay, work: Work) -> list[Group]:
        if len(groups) < 2:
            return groups
        held = self._scheduler.roster.held_key(work.handle.conversation)
        return sorted(
            groups, key=lambda group: all(each.key != held for each in relay.candidates(group.launches))
        )

    def _report(self, plan: Plan, outcomes: dict[str, wire.Message]) -> wire.Message:
        roots = {path: group.launches[0].root for group in plan.groups for path in group.paths}
        files = [
            {"path": named, "root": roots.get(path), **outcomes[path]}
            for named, path in plan.real_paths.items()
            if path in outcomes
        ]
        return {"files": files, "warnings": self._scheduler.config.problems}

    def _baselines(self, work: Work) -> Baselines:
        return Baselines(self._core.home.baselines, work.handle.conversation)


def _caller(hello: Hello) -> Caller:
    return Caller(hello.env, hello.scripts)
