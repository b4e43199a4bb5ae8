"""Making a job of what a step wrote, or adding it to one that is still owed.

It runs inside the caller's transaction.
"""

from collections.abc import Collection, Mapping
from typing import Literal

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch import planning
from lspfleet.coordinator.dispatch.planning import Group, StepPlan
from lspfleet.coordinator.runs.authorship import Attribution
from lspfleet.coordinator.state import accounts
from lspfleet.coordinator.state.accounts import AccountRows
from lspfleet.coordinator.state.baselines import Baselines, SavedBaseline, Text, TextChange
from lspfleet.coordinator.state.jobs import Job, Jobs, Mirror
from lspfleet.coordinator.state.steps import Steps
from lspfleet.coordinator.state.writes import Writes
from lspfleet.coordinator.worktrees import changes, moved_projects
from lspfleet.coordinator.worktrees.history import CONFLICT
from lspfleet.errors import Unavailable
from lspfleet.files.checkouts import is_within
from lspfleet.protocol.results import Cause

_NAMED_FILES = 5


def cause(kind: Literal["edit", "command", "unsure", "joint"], paths: Collection[str]) -> Cause:
    return {"kind": kind, "paths": sorted(paths)[:_NAMED_FILES], "count": len(paths)}


def mirror_for(group: Group) -> Mirror:
    """A compiler's build knows its own place, and would write through the mirror's links."""
    return "possible" if all(each.grammar for each in group.launches[0].languages.values()) else "no"


class JobBuilder:
    """Turns what one conversation has written into jobs."""

    def __init__(self, core: Core, conversation: str) -> None:
        self._config = core.scheduler.config
        self._folder = core.home.texts
        ledger = core.scheduler.ledger
        self._jobs = Jobs(ledger, conversation)
        self._writes = Writes(ledger, conversation)
        self._baselines = Baselines(ledger, conversation)
        self._account = AccountRows(ledger, conversation)
        self._ledger = ledger
        self._conversation = conversation

    def add_step(self, planned: StepPlan, verdict: Attribution) -> None:
        """Its files are judged by the sweep alone, which knows whether the checker covers them."""
        written = verdict.certain | verdict.doubtful
        self._baselines.forget(written)  # any that is left is from an edit that did not happen
        causes = cause("command", verdict.certain), cause("unsure", verdict.doubtful)
        for group in planned.plan.groups:
            job = self.job_for(group, planned.written_at, joins_any=True)
            root = group.launches[0].root
            compared = written
            if former := moved_projects.former_root(root, planning.root_markers(group), written):
                compared = moved_projects.as_if_in_place(root, former, written)
                self._account.relocate(former, root)
            self.add(job, {path: compared[path] for path in group.paths})
            self._writes.add(job, own := {path: written[path] for path in group.paths}, shared=verdict.shared)
            self.set_earlier_state(job, group, own)
            parts = zip(causes, (verdict.certain, verdict.doubtful), strict=True)
            self._jobs.add_steps(job, [each for each, paths in parts if not own.keys().isdisjoint(paths)])
            self._jobs.revise(job)

    def add_dependents(self, job: Job, users: list[Group]) -> None:
        """Each project that uses the job's files gets a job of its own, or they join the one that it has."""
        written = self._jobs.changes(job)
        waiting = {
            (e.root, e.language): e for e in self._jobs.all() if e.purpose == "dependent" and not e.is_done
        }
        for [launch, *_], paths in users:
            own = waiting.get((launch.root, job.language)) or self._jobs.open(
                launch.root, job.language, launch.name, purpose="dependent"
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
            self._set_dependents_earlier_state(own, job, paths)
            self._jobs.add_steps(own, job.steps)
            self._jobs.revise(own)

    def _set_dependents_earlier_state(self, own: Job, origin: Job, paths: list[str]) -> None:
        """As `set_earlier_state`, for earlier steps in the project that it uses."""
        hiders = [
            each.id for each in self._account.entries() if each.root == own.root and each.may_hide_others
        ]
        earlier = self._writes.of_jobs(1, before=origin.id) if hiders and not own.earlier_state else {}
        if history := {
            path: each for path, each in earlier.items() if path in paths or path in origin.earlier_state
        }:
            self._jobs.set_earlier_state(own, changes.net_of(self._folder, history), by=hiders)

    def add_arrivals(self, top: str, verdict: Attribution) -> None:
        """What changed during a step and makes no job."""
        self._writes.add_contested(verdict.contested)
        # A job that ran meanwhile may have seen its files stashed, and found nothing wrong.
        for job in self._jobs.all() if verdict.rewritten else ():
            files = self._jobs.changes(job).keys()
            if not files.isdisjoint(verdict.brought_in):
                self._writes.take_from(job)
            if not files.isdisjoint(verdict.rewritten):
                self._jobs.revise(job)
        if not verdict.brought_in:
            return
        self._writes.add_nobodys(verdict.brought_in)
        history = self._writes.all()
        if any(
            each.new in [e.new for e in history.get(path, [])[:-1]]
            for path, each in verdict.brought_in.items()
        ):
            self._account.expect_mended_back(top)  # git has brought back an earlier text of its own
        accounts.expect_returns(self._ledger, top)

    def set_earlier_state(self, job: Job, group: Group, written: Mapping[str, TextChange]) -> None:
        """An earlier step may have hidden old errors that this one lets show again. They are not new.

        That step broke an import or the syntax, changed the same config, or deleted the same file. Or it
        was a merge that left conflict markers.
        """
        hiders = [each for each in self._account.entries() if each.root == job.root and each.may_hide_others]
        hiding = [each.job for each in hiders]
        has_conflict = False
        for path, change in written.items():
            if (is_input := planning.is_input(path, group)) or change.old.kind == "absent":
                hiding += filter(None, [self._writes.first_job_on(path, only_deleting=not is_input)])
        history = self._writes.of_jobs(min(hiding), before=job.id) if hiding else {}
        for watch in Steps(self._ledger, self._conversation).watches().values():
            for path in watch.brought_in.keys() & written.keys():
                with tolerating(Unavailable):
                    if CONFLICT in (changes.content(self._folder, watch.brought_in[path].new) or b""):
                        history[path] = [watch.brought_in[path], *history.get(path, [])]
                        has_conflict = True
        if history:
            inside = {path: each for path, each in history.items() if is_within(path, job.root)}
            is_sure = has_conflict or len(hiding) > len(hiders) or (job.earlier_state and not job.hidden_by)
            by = () if is_sure else {*job.hidden_by, *(each.id for each in hiders if each.job < job.id)}
            self._jobs.set_earlier_state(
                job, job.earlier_state or changes.net_of(self._folder, inside), by=by
            )

    def old_text(self, path: str, saved: SavedBaseline) -> Text:
        """What others have written since it was saved is not the edit's."""
        text = saved.text
        for write in (
            self._writes.claimed_since(path, saved.saved_at, own_too=False) if saved.saved_at else ()
        ):
            text = changes.carried_over(self._folder, write, onto=text) if text.kind != "unknown" else text
        return text

    def job_for(self, group: Group, written_at: int, *, joins_any: bool, recorded: str | None = None) -> Job:
        launch = group.launches[0]
        language = planning.language_of(group, self._config)

        def fits(job: Job) -> bool:
            if job.purpose != "edit" or job.language not in (language, ""):
                return False
            is_beside = (job.root, job.language) == (launch.root, language)
            return (joins_any and is_beside) or not self._jobs.changes(job).keys().isdisjoint(group.paths)

        # A recording has the errors of earlier edits as old ones, so it cannot serve their job.
        job = None if recorded else next(filter(fits, reversed(self._jobs.all())), None)
        return job or self._jobs.open(
            launch.root,
            language,
            launch.name,
            recorded=recorded,
            mirror=mirror_for(group),
            written_at=written_at,
        )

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
