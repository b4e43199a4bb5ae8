"""Making a report out of what a conversation's jobs have found, so that nothing is said twice."""

from collections.abc import Callable, Collection, Mapping

from lspfleet.coordinator.checks.own_checks import SYNTAX
from lspfleet.coordinator.dispatch.planning import outcome
from lspfleet.coordinator.state.accounts import AccountRows
from lspfleet.coordinator.state.baselines import BaselineRows
from lspfleet.coordinator.state.jobs import Job, JobRows
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.coordinator.state.told import ToldRecord
from lspfleet.coordinator.state.unchecked import UncheckedPaths
from lspfleet.files.stamps import last_change
from lspfleet.findings.fingerprints import fingerprints, not_among
from lspfleet.protocol.results import Cause, Caveat, Diagnostic, FileOutcome
from lspfleet.protocol.worker_messages import BLIND

_MOST_PATHS = 100
_WILL_FOLLOW = (
    "not checked yet. The check goes on, and any error will follow with a later step."
    " Later edits get no such note"
)
_ASK_AGAIN = "not checked yet. The check goes on. Ask again for its result, or allow more time"


class ReportBuilder:
    """Makes one conversation's next report out of what its jobs have found.

    It runs inside the caller's transaction.
    """

    def __init__(
        self,
        ledger: Ledger,
        conversation: str,
        *,
        will_follow: bool,
        is_for_a_hook: bool = False,
        has_stop: bool = False,
    ) -> None:
        """What is not known yet `will_follow` if the caller asks for it with every call.

        If its run `has_stop`, what work in progress causes by nature is left to that.
        """
        self._is_for_a_hook = is_for_a_hook
        self._has_stop = has_stop
        self.outcomes: dict[str, FileOutcome] = {}
        self.roots: dict[str, str] = {}
        self.elsewhere: list[Diagnostic] = []
        self.caveats: list[Caveat] = []
        self.causes: list[Cause] = []
        self.fresh: list[str] = []
        self.is_late = True
        self.is_complete = self.is_private = True
        self._ledger = ledger
        self._conversation = conversation
        self._will_follow = will_follow
        self._jobs = JobRows(ledger, conversation)
        self._told = ToldRecord(ledger, conversation)
        self._account = AccountRows(ledger, conversation)

    def take(
        self,
        job: Job,
        is_wanted: Callable[[str], bool],
        fresh: Collection[str],
        pending: Mapping[str, FileOutcome],
    ) -> bool:
        """Returns whether the job had found errors that may come from an earlier edit than that of `fresh`.

        The outcomes of those files hold only what that one edit brought, so all of it is news.
        """
        owed = self._jobs.owed(job)
        told = self._told.findings(job.id)
        reported = list[str]()
        news: list[Diagnostic] = []
        for path, known in owed.items():
            if not is_wanted(path):
                continue
            self.roots[path] = job.root
            if known:
                reported.append(path)
                # An import that is on its account is no blind spot to the conversation.
                if known.get("blind") == "import" and self._account.has_broken_import(path):
                    known |= {"status": "checked", "reason": None}
                    del known["blind"]
                if "diagnostics" in known:
                    heard = {} if path in fresh else {path: told.get(path, [])}
                    known["diagnostics"] = self._due(not_among(known["diagnostics"], heard))
                    news += known["diagnostics"]
            known = (
                known
                or pending.get(path)
                or outcome("pending", "it waits for its turn. Ask again", job.server)
            )
            # A file may be the source of one server, and an input of another.
            if path not in self.outcomes or "diagnostics" in known:
                self.outcomes[path] = known
        late = any(each["path"] not in fresh for each in news)

        still_owed = owed.keys() - set(reported)
        found = [
            each for each in (job.progress["found"] if job.progress else ()) if each["path"] not in still_owed
        ]
        elsewhere = self._due(not_among(not_among(found, told), fingerprints(news)))
        self.elsewhere += elsewhere
        changes = self._jobs.changes(job)
        # What may be new after one install may be new again after the next.
        occasion = "" if all(each.is_plain for each in changes.values()) else str(job.id)
        waiting = [path for path in still_owed if path in self.outcomes]
        self._note_progress(job, occasion, has_pending=bool(waiting))
        if waiting and self._is_for_a_hook and not job.is_late:
            self._mention_once(job, waiting)
        self.fresh += [] if job.is_late else changes
        if news or elsewhere:
            self.causes += [each for each in job.steps if each not in self.causes]
            self.is_late &= bool(job.is_late)
            self._told.add_errors_of(job.id)
        failed = {
            path: changes[path].old
            for path, each in owed.items()
            if each and each["status"] == "unavailable" and changes[path].is_plain
        }
        BaselineRows(self._ledger, self._conversation).give_back(failed)
        self._jobs.mark_reported(job, reported, news + elsewhere)
        return late or (bool(elsewhere) and (job.revision > 1 or not fresh))

    def _mention_once(self, job: Job, waiting: list[str]) -> None:
        """The edits that join a late job are late too, as the first was told."""
        if not self._told.is_news(f"job {job.id} is late"):
            for path in (path for path in waiting if self.outcomes[path]["status"] == "pending"):
                del self.outcomes[path]

    def _due(self, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
        return [each for each in diagnostics if not (self._has_stop and "transient" in each)]

    def take_unchecked(self) -> None:
        unchecked = UncheckedPaths(self._ledger, self._conversation).take()
        self.outcomes = unchecked | self.outcomes
        self.fresh += unchecked

    def take_errors_of_checks(self) -> None:
        """A data file that does not parse, or what a check has found that was too slow for the last stop."""
        untold = self._account.untold_of_checks()
        errors = [each for each in untold if last_change(each.diagnostic["path"]) <= each.seen_at]
        self.elsewhere += [each.diagnostic for each in errors]
        self.is_late &= not any(each.check_id == SYNTAX.name for each in errors)
        for step in (step for each in errors for step in each.steps):
            self.causes += [] if step in self.causes else [step]
        self._told.add_errors([each.id for each in errors])

    def unheard_outcomes(self) -> dict[str, FileOutcome]:
        """Without the blind spots that the conversation knows of."""
        return {
            path: each
            for path, each in self.outcomes.items()
            if "blind" not in each or self._told.is_news(each["reason"] or "")
        }

    def _note_progress(self, job: Job, occasion: str, *, has_pending: bool) -> None:
        progress = job.progress
        self.is_private &= bool(progress and progress["is_private"])
        for reason, troubles in progress["gaps"].items() if progress else ():
            self.admit(troubles, reason, occasion)
        if not (job.elsewhere and progress and progress["is_done"]):
            self.is_complete = False
            # A file that is pending says as much.
            if job.elsewhere and not has_pending:
                paths = progress["next"] if progress and progress["next"] else [job.root]
                count = max(progress["total"] - progress["checked"] if progress else 0, len(paths))
                is_news = not self._will_follow or self._told.is_news(f"unfinished in {job.root}")
                reason = _WILL_FOLLOW if self._will_follow else _ASK_AGAIN
                self.caveats.append({"paths": paths, "count": count, "reason": reason, "is_news": is_news})

    def admit(self, paths: Mapping[str, str], reason: str, occasion: str = "") -> None:
        """These files were not judged. That is news again when a file's trouble or the occasion differs."""
        self.is_complete = False
        named = sorted(paths)[:_MOST_PATHS]
        facts = {
            path: reason if paths[path] == BLIND else f"{path}: {reason}: {paths[path]}{occasion}"
            for path in named
        }
        unheard = [path for path, fact in facts.items() if self._told.is_news(fact)]
        named = list(dict.fromkeys(unheard + named))
        self.caveats.append({"paths": named, "count": len(paths), "reason": reason, "is_news": bool(unheard)})
