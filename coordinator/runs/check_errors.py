"""Entering one check's verdict on an account. It runs inside the caller's transaction."""

from collections.abc import Mapping

from lspfleet.coordinator.checks.verdicts import CheckVerdict
from lspfleet.coordinator.runs.job_builder import cause, cause_of
from lspfleet.coordinator.runs.parents import Undone
from lspfleet.coordinator.state.accounts import AccountError, AccountRows
from lspfleet.files import checkouts
from lspfleet.files.checkouts import is_within
from lspfleet.findings import fingerprints
from lspfleet.protocol import results


class CheckErrors:
    """The errors that checks have found in one conversation's work."""

    def __init__(self, account: AccountRows, undone: Undone, kinds: Mapping[str, results.StepKind]) -> None:
        """`kinds` has the kind of step for each of its files, and "unsure" for those that others wrote."""
        self._account = account
        self._undone = undone
        self._kinds = kinds

    def enter(self, verdict: CheckVerdict, news: list[results.Diagnostic]) -> None:
        """An error keeps its row for as long as the check finds it, so that it blocks only once."""
        rows = [each for each in self._account.present() if each.check_id == verdict.identity]
        new = set(map(id, verdict.new))
        old = [] if verdict.advisory else [each for each in verdict.found if id(each) not in new]
        rows, news = self._match(rows, news, by_message=True)
        rows, _ = self._match(rows, old, by_message=False)
        self._account.remove(each.id for each in rows)
        self._add(verdict, news)

    def _match(
        self, rows: list[AccountError], found: list[results.Diagnostic], *, by_message: bool
    ) -> tuple[list[AccountError], list[results.Diagnostic]]:
        """Bring the rows up to date. Returns those of each that have no counterpart."""
        pairs = fingerprints.successors([each.diagnostic for each in rows], found, by_message=by_message)
        for row, index in pairs.items():
            self._account.see_again(rows[row].id, found[index])
        taken = set(pairs.values())
        unmatched = [each for index, each in enumerate(found) if index not in taken]
        return [each for index, each in enumerate(rows) if index not in pairs], unmatched

    def _add(self, verdict: CheckVerdict, news: list[results.Diagnostic]) -> None:
        check = verdict.check
        is_built_in = not check.words
        read = [path for path in self._kinds if check.may_read(path) and is_within(path, check.folder)]
        in_general = cause(
            cause_of(read, self._kinds)["kind"], [path for path in read if path in self._undone]
        )
        for error in news:
            path = error["path"]
            is_local = path in self._undone and (check.tool.per_file or is_built_in)
            step = cause_of([path], self._kinds) if is_local else in_general
            if not (step["kind"] == "unsure" and self._account.is_anothers(error)):
                root = (checkouts.top_of(path) or path) if is_built_in else check.folder
                self._account.add_of_check(verdict.identity, root, error, step)
