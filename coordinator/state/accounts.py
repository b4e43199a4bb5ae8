"""The rows for the errors that each conversation introduced. Runs inside the caller's transaction."""

import collections
import json
import time
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from lspfleet.coordinator.state.jobs import Job, fingerprints, untold
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.files.checkouts import is_within
from lspfleet.protocol.results import Cause, Diagnostic, Remainder
from lspfleet.protocol.worker_messages import Tracked

_EXPIRY_SECONDS = 7 * 86_400
_GONE_EXPIRY_SECONDS = 86_400


class AccountError(NamedTuple):
    """One error on an account. schema.sql says what each field is for."""

    id: int
    conversation: str
    job: int
    is_certain: bool
    root: str
    language: str
    saved_answer: str
    seen_at: int
    state: Literal["there", "gone", "may_return"]
    heard: Literal["", "news", "end"]
    diagnostic: Diagnostic
    steps: list[Cause]

    @property
    def may_hide_others(self) -> bool:
        return self.diagnostic.get("kind") != "other"

    @property
    def blinds_the_checker(self) -> bool:
        """A checker says little of code that does not parse, or that uses what it cannot find."""
        return self.diagnostic.get("kind") not in ("other", "phase")


class AccountRows:
    """Reads and writes the account of one conversation."""

    def __init__(self, ledger: Ledger, conversation: str) -> None:
        self._ledger = ledger
        self._conversation = conversation

    def entries(self) -> list[AccountError]:
        """Those that are there, or may be."""
        return _select(self._ledger, "conversation = ? AND state != 'gone'", self._conversation)

    def errors(self) -> list[AccountError]:
        """In the order of their places."""
        there = [each for each in self.entries() if each.state == "there"]
        # The servers of a project and of one inside it may both have found an error.
        roots = {place(each.diagnostic): each.root for each in there}
        found = (each for each in there if roots[place(each.diagnostic)] == each.root)
        return sorted(found, key=lambda each: place(each.diagnostic))

    def of_job(self, job: Job) -> list[AccountError]:
        return _select(
            self._ledger, "conversation = ? AND job = ? AND state = 'there'", self._conversation, job.id
        )

    def add(self, job: Job, found: Iterable[Diagnostic], saved_answers: Mapping[str, str]) -> None:
        """What the job has found so far. Each error is added once, however often it is passed."""
        if not (errors := [e for e in found if e["severity"] == "error" and e["path"] in saved_answers]):
            return
        known = fingerprints(each.diagnostic for each in self.of_job(job))
        is_certain = all(each["kind"] in ("edit", "command") for each in job.steps)
        shared = self._conversation, job.id, json.dumps(job.steps), is_certain, job.root, job.language
        for each in untold(errors, known):
            self._ledger.execute(
                "INSERT INTO account (conversation, job, steps, is_certain, root, language,"
                " since, diagnostic, sighting, seen_at)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*shared, self._ledger.now(), json.dumps(each), saved_answers[each["path"]], time.time_ns()),
            )

    def mark_told(self, job: Job) -> None:
        self._update("heard = 'news'", "job = ? AND state = 'there' AND heard = ''", job.id)

    def mark_told_at_the_end(self) -> None:
        self._update("heard = iif(state = 'there', 'end', '')", "heard != 'end' OR state != 'there'")

    def take_remainder(self) -> Remainder | None:
        """If errors that it has heard of are gone, and it has not heard that."""
        if not (mended := self._update("heard = ''", "state = 'gone' AND heard != ''")):
            return None
        left = collections.Counter(each.diagnostic["path"] for each in self.errors())
        return {"mended": mended, "left": left}

    def expect_mended_back(self, top: str) -> None:
        """Even what it has mended may be there again. If the next look does not find it, it stays mended."""
        for root in _roots_in(self._ledger, top):
            self._update("state = 'may_return'", "state = 'gone' AND root = ?", root)

    def relocate(self, former: str, root: str) -> None:
        """A project's folder was moved."""
        for each in self.entries():
            if each.root == former:
                moved = each.diagnostic | {"path": root + each.diagnostic["path"].removeprefix(former)}
                self._update("root = ?, diagnostic = ?", "id = ?", root, json.dumps(moved), each.id)

    def hand_on(self, heir: str) -> None:
        self._update("conversation = ?, heard = ''", "state != 'gone'", heir)

    def _update(self, assignments: str, condition: str, *parameters: object) -> int:
        query = f"UPDATE account SET {assignments} WHERE ({condition}) AND conversation = ?"
        return self._ledger.execute(query, (*parameters, self._conversation)).rowcount


def place(error: Diagnostic) -> tuple[str, int, int, str]:
    return error["path"], error["line"], error["column"], error["code"] or ""


def of_all(ledger: Ledger, root: str) -> list[AccountError]:
    """The entries of every conversation that are there, or may be."""
    return _select(ledger, "root = ? AND state != 'gone'", root)


def with_ids(ledger: Ledger, ids: list[int]) -> list[AccountError]:
    return _select(ledger, "id IN (SELECT value FROM json_each(?))", json.dumps(ids))


def unexplained(
    ledger: Ledger, root: str, found: Iterable[Diagnostic], but: Job | None = None
) -> list[Diagnostic]:
    """The errors that are on nobody's account, `but` through that job."""
    there = (each for each in of_all(ledger, root) if each.state == "there")
    known = fingerprints(each.diagnostic for each in there if not but or each.job != but.id)
    return untold((each for each in found if each["severity"] == "error"), known)


def _select(ledger: Ledger, condition: str, *parameters: object) -> list[AccountError]:
    columns = ", ".join(AccountError._fields).replace("saved_answer", "sighting")
    query = f"SELECT {columns} FROM account WHERE {condition} ORDER BY +id"
    return [
        AccountError._make((*row[:-2], *map(json.loads, row[-2:])))
        for row in ledger.execute(query, parameters)
    ]


def expect_returns(ledger: Ledger, top: str) -> None:
    """Files there have changed in a way that can take errors away for a while, or bring them back."""
    for root in _roots_in(ledger, top):
        ledger.execute(
            "UPDATE account SET is_shelved = TRUE, state = iif(state = 'gone', 'may_return', state)"
            " WHERE root = ? AND (state = 'there' OR is_shelved)",
            (root,),
        )


def of_work_tree(ledger: Ledger, top: str) -> list[AccountError]:
    return [each for root in _roots_in(ledger, top) for each in of_all(ledger, root)]


def _roots_in(ledger: Ledger, top: str) -> list[str]:
    return [root for root in ledger.column("SELECT DISTINCT root FROM account") if is_within(root, top)]


def mark_gone(ledger: Ledger, ids: Iterable[int]) -> None:
    for each in ids:
        ledger.execute("UPDATE account SET state = 'gone' WHERE id = ?", (each,))


def record_fates(ledger: Ledger, root: str, followed: Tracked) -> None:
    """An entry that is gone by now was missing in another look, and this slower one must not revive it."""
    ledger.execute(
        "UPDATE account SET state = 'there', is_shelved = FALSE WHERE state != 'gone'"
        " AND (is_shelved OR state != 'there') AND id IN (SELECT value FROM json_each(?))",
        (json.dumps(followed["unchanged"]),),
    )
    mark_gone(ledger, [each["id"] for each in followed["fates"] if not each["now"]])
    for fate in (each for each in followed["fates"] if each["now"]):
        ledger.execute(
            "UPDATE account SET state = 'there', is_shelved = FALSE, diagnostic = ?, sighting = ?,"
            " seen_at = ? WHERE id = ? AND state != 'gone'",
            (json.dumps(fate["now"]), fate["saved_answer"], time.time_ns(), fate["id"]),
        )
    _drop_superseded(ledger, root)


def _drop_superseded(ledger: Ledger, root: str) -> None:
    """Entries with equal diagnostics are one error, since a diagnostic names the text that it was seen in."""
    # Of one conversation's, the later stays.
    ledger.execute(
        "DELETE FROM account WHERE root = ?1 AND state = 'there' AND id NOT IN"
        " (SELECT max(id) FROM account WHERE root = ?1 AND state = 'there'"
        " GROUP BY conversation, diagnostic)",
        (root,),
    )
    # An error that a later step has surely introduced was not there before it, so somebody had mended it.
    ledger.execute(
        "DELETE FROM account WHERE id IN (SELECT earlier.id FROM account AS earlier JOIN"
        " (SELECT max(id) AS id, job, diagnostic FROM account"
        " WHERE root = ?1 AND state = 'there' AND is_certain GROUP BY diagnostic)"
        " AS later USING (diagnostic)"
        " WHERE root = ?1 AND state = 'there' AND earlier.id < later.id AND earlier.job < later.job)",
        (root,),
    )


def forget_old(ledger: Ledger) -> list[str]:
    """Returns the texts that are still needed."""
    query = "DELETE FROM account WHERE iif(state = 'there', since + ?, seen_at / 1e9 + ?) < ?"
    ledger.execute(query, (_EXPIRY_SECONDS, _GONE_EXPIRY_SECONDS, ledger.now()))
    return ledger.column("SELECT DISTINCT sighting FROM account")
