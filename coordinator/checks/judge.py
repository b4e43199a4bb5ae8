"""Getting the verdicts of a project's checks on some work."""

import asyncio
import collections
import functools
import logging
import os
import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence

from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.config.check_programs import CheckProgram, is_as_pinned
from lspfleet.config.project import Project
from lspfleet.config.routing import Router, folder_for
from lspfleet.config.settings import Config
from lspfleet.coordinator.checks import planning
from lspfleet.coordinator.checks.checkout import CheckoutSnapshot, Overlay, content_of
from lspfleet.coordinator.checks.last_word import ServerError
from lspfleet.coordinator.checks.planning import PlannedCheck
from lspfleet.coordinator.checks.runner import CheckRunner
from lspfleet.coordinator.checks.verdicts import CheckComparison, CheckVerdict, failing
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.worktrees import changes
from lspfleet.errors import FleetError, Unavailable
from lspfleet.files import checkouts
from lspfleet.files.checkouts import is_within
from lspfleet.files.dependencies import is_installed
from lspfleet.files.generated import only_in_main_checkout
from lspfleet.files.paths import is_shared
from lspfleet.protocol.requests import CallerEnvironment
from lspfleet.protocol.results import Diagnostic

log = logging.getLogger(__name__)

_WORD = re.compile(rb"\w+")
_NOT_FOUND = re.compile(
    r"""(?i)(?:(?:not|to) (?:find|resolve)|not installed|^import) [^`'"]*[`'"]([^`'"]+)"""
)
# A check that took too long the last time gets this much, since its caches may be warm by now.
_GRACE_SECONDS = 2.0


class PendingVerdicts:
    """Those of some checks, as they come in."""

    task: asyncio.Task[None]

    def __init__(self, planned: list[PlannedCheck], last_seconds: Mapping[str, float]) -> None:
        self._seconds = [last_seconds[each.identity] for each in planned]
        self._arrived = asyncio.Event()
        self.all = [CheckVerdict(each.check, each.identity, is_late=True) for each in planned]

    def quickest_first(self) -> list[int]:
        return sorted(range(len(self.all)), key=self._seconds.__getitem__)

    def add(self, index: int, verdict: CheckVerdict) -> None:
        self.all[index] = verdict
        self._arrived.set()

    async def wait(self, seconds: float) -> None:
        """Not for a check that is known to need longer."""
        began = time.monotonic()
        while late := [cost for cost, each in zip(self._seconds, self.all, strict=True) if each.is_late]:
            limit = seconds if min(late) <= seconds else min(seconds, _GRACE_SECONDS)
            self._arrived.clear()
            try:
                await asyncio.wait_for(self._arrived.wait(), began + limit - time.monotonic())
            except TimeoutError:
                tolerated()
                return


class CheckJudge:
    """Plans the checks for some work, and runs them."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.runner = CheckRunner(core)

    async def plan(
        self,
        top: str,
        undone: Sequence[Mapping[str, TextChange]],
        faulty: Collection[str],
        caller: CallerEnvironment,
        staged: Overlay | None = None,
    ) -> list[PlannedCheck]:
        """Raises Unavailable if the checkout cannot be read."""
        config = self._core.scheduler.config
        if not await asyncio.to_thread(planning.has_checks, top, [*undone[0], *faulty], config):
            return []
        tree = self._core.work_trees.get(top, config, caller)
        checkout = await asyncio.to_thread(CheckoutSnapshot, tree, undone, config, caller, staged)
        return await asyncio.to_thread(planning.plan, checkout, [e for e in faulty if is_within(e, top)])

    def start(
        self, planned: list[PlannedCheck], *, faulty: Collection[str] = (), is_proved: bool = True
    ) -> PendingVerdicts:
        """One that a server stands for runs only if that has found `faulty` files, or lacks a proof."""
        verdicts = PendingVerdicts(
            planned, {each.identity: self.runner.last_seconds(each) or 0 for each in planned}
        )
        for index, each in enumerate(planned):
            is_in_doubt = not is_proved or any(is_within(path, each.check.folder) for path in faulty)
            if each.stood_for_by and not (each.program and is_in_doubt):
                verdicts.add(index, CheckVerdict(each.check, each.identity))  # its server's word holds

        async def in_turn(is_about_types: bool) -> None:
            for index in verdicts.quickest_first():
                if planned[index].is_about_types == is_about_types and verdicts.all[index].is_late:
                    verdicts.add(index, await self._verdict(planned[index]))

        async def side_by_side() -> None:
            await asyncio.gather(in_turn(is_about_types=False), in_turn(is_about_types=True))

        verdicts.task = self._core.tasks.start(side_by_side())
        return verdicts

    async def _verdict(self, planned: PlannedCheck) -> CheckVerdict:
        check = planned.check
        try:
            if not planned.program:
                raise Unavailable(planned.problem)
            advisory = await self.other_version(planned, planned.program)
            return (await self._compare(planned))._replace(advisory=advisory)
        except FleetError as problem:
            cause = str(problem).rstrip(".")
        except Exception as error:
            log.exception("the check %s failed", check.command)
            cause = f"{error!r} in the coordinator. See `lspfleet logs`"
        return CheckVerdict(check, planned.identity, obstacle=cause)

    async def counts(self, planned: PlannedCheck) -> bool:
        """Whether it can be started, in the version that the project wants."""
        with tolerating(Unavailable):
            return bool(planned.program and not await self.other_version(planned, planned.program))
        return False

    async def other_version(self, planned: PlannedCheck, program: CheckProgram) -> str:
        """Says so if the program is not the one that the project pins."""
        pinned = await asyncio.to_thread(lambda: program.pinned)
        version = pinned and await self.runner.version(planned, program)
        if not pinned or is_as_pinned(version, pinned):
            return ""
        name = planned.check.words[0]
        return (
            f"The project pins {name} {pinned}, but {version or 'another version'} is at hand, so its"
            f" findings may differ and do not block. {program.remedy(planned.check)}."
        )

    async def _compare(self, planned: PlannedCheck) -> CheckVerdict:
        checkout, check = planned.checkout, planned.check
        now = await self.runner.result(planned, checkout.present, is_exact=True)
        verdict = CheckVerdict(check, planned.identity, is_whole=now.is_whole(check.tool))
        if not (now.status or failing(check, now)):
            return verdict
        comparison = await asyncio.to_thread(CheckComparison, checkout, check, now)
        for overlay in checkout.earlier:
            overlay = await asyncio.to_thread(checkout.with_moves_into, check.folder, overlay)
            then = await self.runner.result(planned, overlay, is_exact=False)
            if then.is_unreadable and (now.is_unreadable or len(checkout.earlier) == 1):
                verdict = self._without_baseline(verdict, comparison, now.last_lines, checkout)
                return await asyncio.to_thread(_as_counted, planned, verdict)
            await asyncio.to_thread(comparison.subtract, then, overlay)
            if not (comparison.new or comparison.has_got_worse):
                break
        if comparison.has_got_worse and not comparison.new:
            failure = comparison.as_one_failure()
            return verdict._replace(found=[*comparison.found, failure], new=[failure])
        if comparison.found and any(map(check.may_read, checkout.unknown)):
            doubt = f"`{check.command}` fails, and how it did before your changes is unknown. Run it yourself"
            verdict = verdict._replace(doubt=doubt)
        verdict = verdict._replace(found=comparison.found, new=comparison.new)
        return await asyncio.to_thread(_as_counted, planned, verdict)

    def _without_baseline(
        self, verdict: CheckVerdict, comparison: CheckComparison, last_lines: str, checkout: CheckoutSnapshot
    ) -> CheckVerdict:
        """Before the work it failed without naming a file, as a config's absence would make it."""
        command = verdict.check.command
        if not comparison.found:
            raise Unavailable(
                f"it fails even without your changes. Run it yourself. It ends with: {last_lines}"
            )
        created = [e for e in comparison.found if checkout.earlier[0].get(e["path"], b"") is None]
        doubt = f"`{command}` fails, and could not run before your changes, so its errors may be old. Run it"
        return verdict._replace(
            found=comparison.found, new=created, doubt=doubt if len(created) < len(comparison.found) else ""
        )


def _as_counted(planned: PlannedCheck, verdict: CheckVerdict) -> CheckVerdict:
    """No finding is new in a file that the settings leave out, or that lacks a module.

    The step that wrote such a file has named what is to be installed or generated.
    """
    checkout = planned.checkout
    language = checkout.config.settings.languages.get(planned.check.tool.language)

    @functools.cache
    def router(folder: str) -> Router:
        return Router(Project(folder, language), checkout.config, checkout.caller)

    @functools.cache
    def lacks(path: str, module: str) -> bool:
        meant = language.support.files_meant_by(module, path) if language else []
        is_ungenerated = only_in_main_checkout(meant, checkout.caller.env)
        return bool(is_ungenerated) or router(os.path.dirname(path)).ecosystem.lacks(module)

    faulty = {each["path"] for each in verdict.new}
    left_out = {
        path
        for path in faulty
        if any(is_within(path, e) for e in router(os.path.dirname(path)).choices.exclude)
    }
    for each in (each for each in verdict.found if each["path"] in faulty):
        if (named := _NOT_FOUND.search(each["message"])) and lacks(each["path"], named[1]):
            left_out.add(each["path"])
    return verdict._replace(new=[each for each in verdict.new if each["path"] not in left_out])


def tops_of(paths: Iterable[str], config: Config) -> list[str]:
    """The checkout of each file, or else its project."""

    def top_of(folder: str) -> str | None:
        projects = (Project(folder, each) for each in config.settings.languages.values())
        return checkouts.top_of(folder) or min(
            (e.root for e in projects if e.is_marked), key=len, default=None
        )

    tops = filter(None, map(top_of, {os.path.dirname(path) for path in paths if not is_installed(path)}))
    return sorted({top for top in tops if os.path.isdir(top) and not is_shared(top)})


def _complaint(
    error: Diagnostic, root: str, language_name: str, config: Config, caller: CallerEnvironment
) -> ServerError:
    """What an earlier release has stored does not name its server."""
    server = error.get("server", "")
    language = config.settings.languages.get(language_name)
    if not (language and (entry := config.settings.servers.get(server))):
        return ServerError(error, language_name, server, is_linter=False, is_chosen=True, certain="")
    router = Router(Project(folder_for(root, [error["path"]], language), language), config, caller)
    usual = (each for tool in config.settings.tools.values() if server in tool.servers for each in tool.usual)
    is_configured = any(router.project.is_configured(each.configured_by) for each in usual)
    is_chosen = is_configured or router.is_chosen(server, language_name)
    return ServerError(error, language_name, server, server in language.linters, is_chosen, entry.certain)


def complaints(
    errors: Iterable[tuple[Diagnostic, str, str]], config: Config, caller: CallerEnvironment
) -> list[ServerError]:
    """Each error comes with its root and its language."""
    known: dict[object, ServerError] = {}
    found = []
    for error, root, language in errors:
        key = error.get("server"), root, language
        known[key] = known.get(key) or _complaint(error, root, language, config, caller)
        found.append(known[key]._replace(error=error))
    return found


def removed_names(undone: Mapping[str, TextChange], config: Config, present: Overlay) -> set[str]:
    """The words that a changed file has less often than before."""
    removed = collections.Counter[bytes]()
    for path, change in undone.items():
        with tolerating(Unavailable):
            old = changes.content(config.home.texts, change.old) or b""
            now = content_of(path, present) if old and change.is_plain else old
            removed += collections.Counter(_WORD.findall(old)) - collections.Counter(
                _WORD.findall(now or b"")
            )
    return set(map(os.fsdecode, removed))
