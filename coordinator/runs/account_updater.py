"""Keeping the accounts in step with what jobs find, and with what is fixed."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from functools import partial

from lspfleet.base.tolerance import tolerating
from lspfleet.config import routing
from lspfleet.config.launch import Launch
from lspfleet.coordinator.core import Core
from lspfleet.coordinator.dispatch.relay import RequestRelay
from lspfleet.coordinator.runs.job_builder import cause
from lspfleet.coordinator.state import accounts
from lspfleet.coordinator.state.accounts import AccountError, AccountRows
from lspfleet.coordinator.state.jobs import Job, JobRows
from lspfleet.coordinator.state.writes import WriteRows
from lspfleet.coordinator.worktrees import changes
from lspfleet.errors import Pending, Unavailable
from lspfleet.files import checkouts
from lspfleet.findings.saved_answers import findings_in
from lspfleet.protocol.requests import Hello
from lspfleet.protocol.worker_messages import CheckedEdit, TrackedErrors, TrackErrors

_AFTER_GIT_SECONDS = 2.0
_PAGE = 200


class AccountUpdater:
    """Puts new errors on a conversation's account, and takes off those that are fixed."""

    def __init__(self, core: Core) -> None:
        self._ledger = core.scheduler.ledger
        self._folder = core.home.texts
        self._scheduler = core.scheduler

    def enter(self, conversation: str, job: Job, answer: CheckedEdit, *, with_files: bool) -> None:
        """Put what a job has found on the account. It runs inside the caller's transaction.

        Where the outcomes of the edited files may have others' errors, only the sweep counts.
        """
        account = AccountRows(self._ledger, conversation)
        progress = answer.get("progress")
        saved_answers = answer.get("saved_answers", {})
        if job.purpose == "edit" and with_files:
            for outcome in answer["files"].values():
                account.add(
                    job, outcome.get("diagnostics", ()) if outcome.get("new_only") else (), saved_answers
                )
        if progress and progress["revision"] == job.revision and job.purpose != "inquiry":
            if job.purpose == "joint":
                progress["found"] = progress["found"] if progress["is_done"] else []
                progress["gaps"] = {}
            if job.purpose == "joint" or self._goes_by_an_earlier_sweep(conversation, job):
                # What its steps broke alone, or what was found since that sweep, is on an account already.
                whole = partial(findings_in, self._folder, saved_answers)
                progress["found"] = accounts.unexplained(
                    self._ledger, job.root, progress["found"], whole, but=job
                )
            account.add(job, progress["found"], saved_answers)

    def _goes_by_an_earlier_sweep(self, conversation: str, job: Job) -> bool:
        """As one does that has changed the packages, since no server can be shown the old ones."""
        written = JobRows(self._ledger, conversation).changes(job) if job.findings else {}
        return not all(each.is_plain for each in written.values())

    async def drop_needless_state(self, relay: RequestRelay, job: Job, launches: list[Launch]) -> Job:
        """While the errors that may hide others all stay, nothing shows again. So what appears is new."""
        jobs = JobRows(self._ledger, relay.conversation)
        there = set[int]()
        for entries in self._pages(sorted(job.states[1].hidden_by)):
            followed = await self._ask(relay, entries, launches)
            there.update(followed["unchanged"], (each["id"] for each in followed["fates"] if each["now"]))
        with self._ledger.transaction():
            if (now := jobs.get(job.id)) and (state := now.before_hiding) and now.revision == job.revision:
                is_needless = state.hidden_by and there.issuperset(state.hidden_by)
                jobs.set_states(now, now.states[:1] + ([] if is_needless else [state._replace(hidden_by=())]))
        # A step that has joined meanwhile gets a look of its own.
        return now if (now := jobs.get(job.id)) and now.revision == job.revision else job

    def _pages(self, ids: list[int]) -> Iterator[list[AccountError]]:
        """The loop serves others between two of them, however large the account."""
        for start in range(0, len(ids), _PAGE):
            if entries := accounts.with_ids(self._ledger, ids[start : start + _PAGE]):
                yield entries

    def close(self, conversation: str, job: Job, began: int) -> Job | None:
        """A job is done. Returns the next one that it needs, if any. The caller has a transaction."""
        if job.purpose not in ("edit", "dependent"):
            return None
        jobs = JobRows(self._ledger, conversation)
        progress = job.progress
        joint = None
        if job.purpose == "edit" and progress and not progress.get("is_given_up"):
            joint = self._joint_job(conversation, job) if job.is_swept else None
            if not (progress.get("was_blind") or progress.get("is_left_to_a_check")):
                WriteRows(self._ledger, conversation).mark_judged(job, is_swept=job.is_swept)
        account = AccountRows(self._ledger, conversation)
        has_deleted = any(each.new.kind == "absent" for each in jobs.changes(job).values())
        may_hide = has_deleted or (job.is_swept and job.id in account.hiders(job.root).values())
        if job.before_hiding:  # it passes for old whatever was there before, its own errors too
            account.expect_fixed_back(job.root)
        if job.before_hiding or may_hide:
            accounts.expect_returns(self._ledger, job.root)
        jobs.set_follow_before(job, began)
        return joint

    async def follow_fixes(self, relay: RequestRelay, job: Job, launches: list[Launch]) -> None:
        """Look at the errors that a closed job may have fixed. That stays owed while any has no answer."""
        jobs = JobRows(self._ledger, relay.conversation)
        paths = None if job.is_swept else jobs.changes(job)
        unknown = list[AccountError]()
        for entries in self._pages(accounts.affected_by(self._ledger, job, paths)):
            unknown += await self._follow(relay, entries, launches)
        if not unknown:
            with self._ledger.transaction():
                jobs.set_follow_before(job, 0)

    def _joint_job(self, conversation: str, job: Job) -> Job | None:
        """Each of two overlapping steps is judged with the other on disk. That can hide an error."""
        jobs = JobRows(self._ledger, conversation)
        others = WriteRows(self._ledger, conversation).of_others_swept_since(job.written_at)
        own = jobs.changes(job)
        theirs = {
            path: changes.joined(self._folder, history)
            for path, history in others.items()
            if path not in own and checkouts.is_within(path, job.root)
        }
        is_showable = all(each.is_plain for each in (*own.values(), *theirs.values()))
        if not (theirs and job.written_at and is_showable) or job.states[0].answers:
            return None
        joint = jobs.open(job.root, job.language, job.server, purpose="joint", may_copy=False)
        jobs.add(joint, own | theirs, renamed=job.renamed)
        jobs.add_steps(joint, [*job.steps, cause("joint", theirs)])
        return jobs.get(joint.id)

    async def look_after_git(self, hello: Hello, relay: RequestRelay, tops: Iterable[str]) -> None:
        """Only now can an error that git took away be told from one that the next step fixes."""
        relay.hurry(_AFTER_GIT_SECONDS)
        await self.refresh(
            hello, relay, [e for top in tops for e in accounts.of_work_tree(self._ledger, top)]
        )

    async def refresh(self, hello: Hello, relay: RequestRelay, ids: list[int]) -> list[AccountError]:
        """Returns those of which there was no telling."""
        held = self._scheduler.roster.held_root(relay.conversation)
        unknown = list[AccountError]()
        for (root, language), own in sorted(
            accounts.by_root(self._ledger, ids), key=lambda e: e[0][0] != held
        ):
            is_there = await asyncio.to_thread(os.path.isdir, root)
            if not is_there or language not in self._scheduler.settings.languages:
                with self._ledger.transaction():
                    accounts.mark_gone(self._ledger, own)
                continue
            launches = list[Launch]()
            with tolerating(Unavailable):
                config = self._scheduler.config
                paths = [each.diagnostic["path"] for each in accounts.with_ids(self._ledger, own[:1])]
                route = partial(routing.route_again, root, paths, language, config, hello.caller)
                launches = await asyncio.to_thread(route)
            for entries in self._pages(own):
                unknown += await self._follow(relay, entries, launches) if launches else entries
        return unknown

    async def _follow(
        self, relay: RequestRelay, entries: list[AccountError], launches: list[Launch]
    ) -> list[AccountError]:
        """They are of one root. Returns those of which there was no telling."""
        followed = await self._ask(relay, entries, launches)
        with self._ledger.transaction():
            accounts.record_fates(self._ledger, entries, followed)
        known = {*followed["unchanged"], *(each["id"] for each in followed["fates"])}
        return [each for each in entries if each.id not in known]

    async def _ask(
        self, relay: RequestRelay, entries: list[AccountError], launches: list[Launch]
    ) -> TrackedErrors:
        request: TrackErrors = {
            "op": "follow",
            "errors": [
                {
                    "id": each.id,
                    "diagnostic": each.diagnostic,
                    "saved_answer": each.saved_answer,
                    "seen_at": each.seen_at,
                    "is_shelved": bool(each.is_shelved),
                }
                for each in entries
            ],
            "folder": self._folder,
        }
        followed: TrackedErrors = {"unchanged": [], "fates": []}
        if entries:
            with tolerating(Pending, Unavailable):
                followed = await relay.ask(launches, "account", request)
        return followed
