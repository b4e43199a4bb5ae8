"""The operations on files: checks, edits and navigation."""

import contextlib
import os
from collections.abc import Awaitable, Callable, Iterator, Set
from functools import partial
from typing import Any, cast

from lspfleet.base.tolerance import tolerated
from lspfleet.config import routing
from lspfleet.config.routing import Caller
from lspfleet.coordinator.api import moves, planning
from lspfleet.coordinator.api.disk import Disk
from lspfleet.coordinator.api.messages import AfterEdit, Edit, Hello, Move, Navigate, Paths, Work
from lspfleet.coordinator.api.planning import Group, Plan, outcome
from lspfleet.coordinator.api.relay import Relay
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.state.baselines import OVERDUE_SECONDS, Baselines, Text
from lspfleet.errors import BadRequest, CoordinatorError, Pending, Unavailable, Unsupported
from lspfleet.protocol import requests, results, worker_messages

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

    async def route(self, hello: Hello, request: Paths) -> results.Routes:
        """Which files would share a server. It starts nothing."""
        plan = await self._plan(hello, request.paths, folders=True)
        names: dict[str, list[str]] = {}
        for named, path in plan.real_paths.items():
            names.setdefault(path, []).append(named)
        groups: list[results.Group] = [
            {"key": group.launches[0].key, "paths": [named for path in group.paths for named in names[path]]}
            for group in plan.groups
        ]
        return {"groups": groups, "report": self._report(plan, plan.decided)}

    async def check(self, hello: Hello, work: Work) -> results.Report:
        plan = await self._plan(hello, work.paths, folders=True)
        outcomes, _ = await self._ask_groups(hello, work, plan, lambda paths: {"op": "check", "paths": paths})
        return self._report(plan, outcomes)

    async def before_edit(self, hello: Hello, work: Edit) -> None:
        config, paths = self._scheduler.config, list[str]()

        def read() -> dict[str, Text]:
            for folder in filter(os.path.isdir, work.paths):
                raise BadRequest(f"{folder} is a folder. Name the files that the edit will change")
            paths.extend(
                path for path in map(os.path.realpath, work.paths) if routing.language_of(path, config)
            )
            return planning.present_texts(paths, self._core.home.texts)

        try:
            texts = await self._disk.run(work.paths, read)
        except CoordinatorError:
            with self._baselines(work) as store:
                store.forget(paths)  # an older baseline would give a wrong report
            raise
        with self._baselines(work) as store:
            store.save(texts, may_overlap=work.may_overlap)

    async def after_edit(self, hello: Hello, work: AfterEdit) -> results.Report:
        config, folder = self._scheduler.config, self._core.home.texts
        owed = Baselines(self._scheduler.ledger, work.handle.conversation).owed() if work.owed else []
        edit = await self._disk.run(
            work.paths, partial(planning.plan_edit, work, owed, folder, config, _caller(hello))
        )
        with self._baselines(work) as store:
            texts = store.find((path for group in edit.plan.groups for path in group.paths), edit.originals)
            store.save_as_reported(edit.present)
            overdue = edit.late.intersection(store.owed(older_than=OVERDUE_SECONDS) if edit.late else ())

        def saved(path: str) -> worker_messages.Saved | None:
            if not (text := texts.get(path)) or text.kind == "unknown" or path in edit.reconfigured:
                return None
            return {"text_file": text.digest and os.path.join(folder, text.digest)}

        def request(paths: list[str]) -> worker_messages.AfterEdit:
            baselines = {path: saved(path) for path in paths}
            return {
                "op": "after_edit",
                "baselines": baselines,
                "elsewhere": work.elsewhere,
                "renamed": work.renamed,
            }

        outcomes, checked = await self._ask_groups(hello, work, edit.plan, request, late=edit.late)
        answers = cast(list[worker_messages.Compared], checked)
        for path in overdue:
            if outcomes[path]["status"] == "pending":
                reason = f"its server has not answered for {OVERDUE_SECONDS} s. See `lspfleet status`"
                outcomes[path] = outcome("unavailable", reason, outcomes[path]["server"])

        def having(*statuses: str) -> list[str]:
            return [path for path, each in outcomes.items() if each["status"] in statuses]

        reported, failed = having("checked", "unconfirmed", "skipped"), having("unavailable")
        with self._baselines(work) as store:
            store.close(reported=reported, pending=having("pending"), failed=failed)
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
        [(launches, [path])] = plan.groups
        arguments = cast(requests.Arguments, work.arguments)  # the worker checks them
        request: worker_messages.Navigate = {
            "op": "navigate",
            "action": work.action,
            "path": path,
            "arguments": arguments,
        }
        return await Relay(self._core, hello.runner, work).ask(launches, work.action, request)

    async def move(self, hello: Hello, work: Move) -> results.Change:
        if len(work.paths) != 2:
            raise BadRequest("a move takes two paths")
        old, new = work.paths
        config, relay = self._scheduler.config, Relay(self._core, hello.runner, work)
        plan = await self._disk.run(
            work.paths, partial(moves.plan, old, new, config, _caller(hello), into=work.into)
        )
        arguments: requests.Arguments = {"old": plan.old, "new": plan.new, "root": plan.root}
        parts: list[results.Change] = []
        for launches, paths in self._present_server_first(plan.groups, relay, work):
            request: worker_messages.Navigate = {
                "op": "navigate",
                "action": "move",
                "path": paths[0],
                "arguments": arguments,
            }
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
        request: Callable[[list[str]], worker_messages.Request],
        late: Set[str] = frozenset(),
    ) -> tuple[dict[str, results.Outcome], list[worker_messages.Checked]]:
        """Pass the groups through the slot. Returns each file's outcome, and the workers' whole answers."""
        relay = Relay(self._core, hello.runner, work)
        outcomes, answers = dict(plan.decided), list[worker_messages.Checked]()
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
                status: results.Status = "pending" if isinstance(trouble, Pending) else "unavailable"
                outcomes |= dict.fromkeys(paths, outcome(status, str(trouble), relay.server))
            out_of_time = any(outcomes[path]["status"] == "pending" for path in paths)
        if len(plan.groups) > 1:
            # Asking for all again could close each server just as it gets warm.
            for path in [path for path, each in outcomes.items() if each["status"] == "pending"]:
                outcomes[path] = outcomes[path] | {"reason": f"{outcomes[path]['reason']}{_ONLY_PENDING}"}
        return outcomes, answers

    def _present_server_first(self, groups: list[Group], relay: Relay, work: Work) -> list[Group]:
        if len(groups) < 2:
            return groups
        held = self._scheduler.roster.held_key(work.handle.conversation)
        return sorted(
            groups, key=lambda group: all(each.key != held for each in relay.candidates(group.launches))
        )

    def _report(self, plan: Plan, outcomes: dict[str, results.Outcome]) -> results.Report:
        roots = {path: group.launches[0].root for group in plan.groups for path in group.paths}
        files: list[results.FileReport] = [
            {"path": named, "root": roots.get(path), **outcomes[path]}
            for named, path in plan.real_paths.items()
            if path in outcomes
        ]
        return {"files": files, "warnings": list(self._scheduler.config.problems)}

    @contextlib.contextmanager
    def _baselines(self, work: Work) -> Iterator[Baselines]:
        with self._scheduler.ledger.transaction():
            yield Baselines(self._scheduler.ledger, work.handle.conversation)


def _caller(hello: Hello) -> Caller:
    return Caller(hello.env, hello.scripts)
