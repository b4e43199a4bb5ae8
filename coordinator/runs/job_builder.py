"""The one intake of writes: each makes a job, joins one that is still owed, or is named as unchecked.

It runs inside the caller's transaction.
"""

import itertools
from collections.abc import Collection, Mapping
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import planning
from lspfleet.coordinator.dispatch.planning import FileGroup, RequestPlan
from lspfleet.coordinator.runs.authorship import WriteAttribution
from lspfleet.coordinator.state import accounts
from lspfleet.coordinator.state.accounts import AccountRows
from lspfleet.coordinator.state.baselines import BaselineRows, SavedBaseline, SavedText, TextChange
from lspfleet.coordinator.state.jobs import EarlierState, Job, JobRows
from lspfleet.coordinator.state.unchecked import UncheckedPaths
from lspfleet.coordinator.state.writes import WriteRows
from lspfleet.coordinator.worktrees import changes, moved_projects
from lspfleet.coordinator.worktrees.arrivals import CONFLICT
from lspfleet.errors import Unavailable
from lspfleet.files.checkouts import is_within
from lspfleet.protocol.results import Cause, StepKind

_NAMED_FILES = 5
# Of the files of one step that no server reads. More are a set of data.
_MOST_UNREAD = 5000


def cause(kind: StepKind, paths: Collection[str]) -> Cause:
    return {"kind": kind, "paths": sorted(paths)[:_NAMED_FILES], "count": len(paths)}


def cause_of(paths: Collection[str], kinds: Mapping[str, StepKind]) -> Cause:
    """For several steps together."""
    found = {kinds.get(path) for path in paths}
    return cause("unsure" if "unsure" in found else "edit" if found == {"edit"} else "command", paths)


class StepWrites(NamedTuple):
    """What one step wrote. An edit is a step whose files were known beforehand."""

    changes: Mapping[str, TextChange]
    # Its files, by the kind of step that they are put down to.
    kinds: Mapping[StepKind, Collection[str]]
    # When the first was written.
    written_at: int
    # Each file gets an outcome of its own. Otherwise it counts only if the checker's sweep covers it.
    are_owed: bool = False
    renamed: Mapping[str, str] | None = None
    elsewhere: bool = True
    # It is part of a run. Otherwise it is judged by itself, as the library's plain edit is.
    is_in_a_run: bool = True
    joins_any_job: bool = True

    def kind_of(self, path: str) -> StepKind:
        return next((kind for kind, paths in self.kinds.items() if path in paths), "unsure")


class JobBuilder:
    """Turns what one conversation has written into jobs."""

    def __init__(self, core: Core, conversation: str) -> None:
        self._interest = core.work_trees.interest(core.scheduler.config)
        self._folder = core.home.texts
        ledger = core.scheduler.ledger
        self._jobs = JobRows(ledger, conversation)
        self._writes = WriteRows(ledger, conversation)
        self._baselines = BaselineRows(ledger, conversation)
        self._account = AccountRows(ledger, conversation)
        self._ledger = ledger
        self._conversation = conversation

    def add_step(self, job: Job, group: FileGroup, step: StepWrites) -> None:
        """Its share for one server joins that job."""
        root = group.launches[0].root
        compared = step.changes
        if former := moved_projects.former_root(root, planning.root_markers(group), step.changes):
            compared = moved_projects.as_if_in_place(root, former, step.changes)
            self._account.relocate(former, root)
        own = {path: compared[path] for path in group.paths}
        self.add(
            job,
            own | moved_projects.sources_outside(root, own, step.changes),
            are_owed=step.are_owed,
            renamed=step.renamed,
            elsewhere=step.elsewhere,
        )
        own = {path: step.changes[path] for path in group.paths}
        self._writes.add(job, own, step.kind_of)
        if step.is_in_a_run:
            self._look_behind_hiders(job, group, own)
        causes = [
            cause(kind, own if kind == "edit" else self._wanted(paths, step))
            for kind, paths in step.kinds.items()
            if not own.keys().isdisjoint(paths)
        ]
        self._jobs.add_steps(job, causes)
        self._jobs.revise(job)

    def _wanted(self, paths: Collection[str], step: StepWrites) -> list[str]:
        return [path for path in paths if not step.changes[path].is_plain or self._interest.wants(path)]

    def add_rest(self, plan: RequestPlan, step: StepWrites) -> None:
        """The files that make no job. One that could not be judged is named, and tried again at the end."""
        served = {path for group in plan.groups for path in group.paths}
        troubles = {path: each for path, each in plan.decided.items() if each["status"] != "skipped"}
        troubled = {path: step.changes[path] for path in troubles.keys() & step.changes.keys()}
        if not step.are_owed:
            UncheckedPaths(self._ledger, self._conversation).add(troubles)
        self._writes.add_unjudged(troubled, step.kind_of)
        unread = (item for item in step.changes.items() if item[0] not in served and item[0] not in troubled)
        self._writes.add_unread(dict(itertools.islice(unread, _MOST_UNREAD)), step.kind_of)

    def add_dependents(self, job: Job, users: list[FileGroup]) -> None:
        """Each project that uses the job's files gets a job of its own, or they join the one that it has."""
        written = self._jobs.changes(job)
        waiting = {
            (e.root, e.language): e for e in self._jobs.all() if e.purpose == "dependent" and not e.is_done
        }
        for [launch, *_], paths, _ in users:
            own = waiting.get((launch.root, job.language)) or self._jobs.open(
                launch.root, job.language, launch.name, purpose="dependent", may_copy=False
            )
            known = self._jobs.changes(own)
            # The same job may have been here before, with fewer of its steps.
            again = {
                path: written[path]
                for path in paths
                if path in known and known[path].old == written[path].old
            }
            self._jobs.add(own, again)
            self.add(own, {path: written[path] for path in paths if path not in again}, renamed=job.renamed)
            self._look_behind_dependents_hiders(own, job, paths)
            self._jobs.add_steps(own, job.steps)
            self._jobs.revise(own)

    def _look_behind_dependents_hiders(self, own: Job, origin: Job, paths: list[str]) -> None:
        """As `_look_behind_hiders`, for earlier steps in the project that it uses."""
        hiders = self._account.hiders(own.root)
        earlier = self._writes.of_jobs(1, before=origin.id) if hiders and not own.before_hiding else {}
        wanted = {*paths, *(origin.before_hiding.further if origin.before_hiding else ())}
        if further := changes.net_of(self._folder, {path: earlier[path] for path in wanted & earlier.keys()}):
            self._jobs.set_state(own, 1, EarlierState(further, tuple(hiders), may_copy=False))

    def add_arrivals(self, top: str, verdict: WriteAttribution, *, is_certain: bool) -> None:
        """What changed during a step and makes no job."""
        self._writes.add_unjudged(verdict.contested, lambda path: "unsure")
        # A job that ran meanwhile may have seen its files stashed, and found nothing wrong.
        for job in self._jobs.all() if verdict.rewritten else ():
            files = self._jobs.changes(job).keys()
            if not files.isdisjoint(verdict.brought_in):
                self._writes.take_from(job)
            if not files.isdisjoint(verdict.rewritten):
                self._jobs.revise(job)
        if not verdict.brought_in:
            return
        self._writes.add_brought_in(verdict.brought_in, lambda path: "command" if is_certain else "unsure")
        history = self._writes.all()
        if any(
            each.new in [e.new for e in history.get(path, [])[:-1]]
            for path, each in verdict.brought_in.items()
        ):
            self._account.expect_fixed_back(top)  # git has brought back an earlier text of its own
        accounts.expect_returns(self._ledger, top)

    def _look_behind_hiders(self, job: Job, group: FileGroup, written: Mapping[str, TextChange]) -> None:
        """An earlier step may have hidden old errors that this one lets show again. They are not new.

        That step broke an import or the syntax, changed the same config, or deleted the same file. Or it
        was a merge that left conflict markers.
        """
        hiders = self._account.hiders(job.root)
        hiding = list(hiders.values())
        has_conflict = False
        for path, change in written.items():
            if (
                is_input := planning.is_input(path, group) or not change.is_plain
            ) or change.old.kind == "absent":
                hiding += filter(None, [self._writes.first_job_on(path, only_deleting=not is_input)])
        history = self._writes.of_jobs(min(hiding), before=job.id) if hiding else {}
        for path, arrivals in self._writes.brought_in().items():
            with tolerating(Unavailable):
                if path in written and CONFLICT in (changes.content(self._folder, arrivals[-1].new) or b""):
                    history[path] = [arrivals[-1], *history.get(path, [])]
                    has_conflict = True
        if history:
            inside = {path: each for path, each in history.items() if is_within(path, job.root)}
            known = job.before_hiding
            is_sure = has_conflict or len(hiding) > len(hiders) or (known and not known.hidden_by)
            state = known or EarlierState(
                changes.net_of(self._folder, inside),
                may_copy=job.states[0].may_copy,
                ended_at=self._writes.time_of(min(hiding)) if hiding else 0,
            )
            by = {*state.hidden_by, *(error for error, found_by in hiders.items() if found_by < job.id)}
            if state.further:
                self._jobs.set_state(job, 1, state._replace(hidden_by=() if is_sure else tuple(by)))

    def old_text(self, path: str, saved: SavedBaseline) -> SavedText:
        """What others have written since it was saved is not the edit's."""
        text = saved.text
        claims = (
            self._writes.claimed_since(saved.saved_at, path=path, own_too=False) if saved.saved_at else {}
        )
        for write in claims.get(path, ()):
            text = changes.carried_over(self._folder, write, onto=text) if text.kind != "unknown" else text
        return text

    def job_for(self, group: FileGroup, step: StepWrites) -> Job:
        launch = group.launches[0]

        def fits(job: Job) -> bool:
            if job.purpose != "edit" or job.language not in (group.language, ""):
                return False
            is_beside = (job.root, job.language) == (launch.root, group.language)
            return (step.joins_any_job and is_beside) or not self._jobs.changes(job).keys().isdisjoint(
                group.paths
            )

        job = next(filter(fits, reversed(self._jobs.all())), None)
        return job or self._jobs.open(launch.root, group.language, launch.name, written_at=step.written_at)

    def add(
        self,
        job: Job,
        written: Mapping[str, TextChange],
        *,
        are_owed: bool = False,
        renamed: Mapping[str, str] | None = None,
        elsewhere: bool = True,
    ) -> None:
        """A file that the job has already keeps its older text."""
        known = self._jobs.changes(job)

        def whole(path: str, change: TextChange) -> TextChange:
            if path not in known:
                return change
            if "unknown" in (change.old.kind, *(each.kind for each in known[path])):
                return TextChange(known[path].old, change.new)
            return changes.joined(self._folder, [known[path], change])

        joined = {path: whole(path, change) for path, change in written.items()}
        self._jobs.add(job, joined, are_owed=are_owed, renamed=renamed, elsewhere=elsewhere)
