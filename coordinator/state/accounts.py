"""The rows for the errors that each conversation introduced. Runs inside the caller's transaction."""

import collections
import itertools
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from lspfleet.coordinator.state.jobs import Job
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.coordinator.state.told import IS_LASTING
from lspfleet.coordinator.state.unchecked import note_expiry
from lspfleet.files.checkouts import is_within
from lspfleet.findings.fingerprints import fingerprints, not_among
from lspfleet.protocol.results import Cause, Debt, Diagnostic
from lspfleet.protocol.worker_messages import TrackedErrors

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
    is_shelved: bool
    check_id: str
    diagnostic: Diagnostic
    steps: list[Cause]

    def as_debt(self) -> Debt:
        return {**self.diagnostic, "causes": self.steps, "is_certain": bool(self.is_certain)}


class AccountRows:
    """Reads and writes the account of one conversation."""

    def __init__(self, ledger: Ledger, conversation: str) -> None:
        self._ledger = ledger
        self._conversation = conversation

    def ids(self) -> list[int]:
        """Of the servers' errors that are there, or may be. Those of one file follow one another."""
        return _ids(self._ledger, "conversation = ? AND state != 'gone'", self._conversation)

    def hiders(self, root: str) -> dict[int, int]:
        """By id, the job of each error that may hide others."""
        query = (
            "SELECT id, job FROM account WHERE conversation = ? AND state IN ('there', 'may_return')"
            " AND kind != 'other' AND root = ?"
        )
        return dict(self._ledger.execute(query, (self._conversation, root)))

    def has_broken_import(self, path: str) -> bool:
        """A checker says little of code that does not parse, or that uses what it cannot find."""
        query = (
            "SELECT 1 FROM account WHERE conversation = ? AND path = ? AND kind NOT IN ('other', 'phase')"
            " AND state != 'gone'"
        )
        return bool(self._ledger.value(query, self._conversation, os.fsencode(path)))

    def present(self) -> list[AccountError]:
        return _select(self._ledger, "conversation = ? AND state = 'there'", self._conversation)

    def errors(self) -> list[AccountError]:
        """In the order of their places."""
        there = self.present()
        # The servers of a project and of one inside it may both have found an error.
        roots = {place(each.diagnostic): each.root for each in there}
        found = (each for each in there if roots[place(each.diagnostic)] == each.root)
        return sorted(found, key=lambda each: place(each.diagnostic))

    def add(self, job: Job, found: Iterable[Diagnostic], saved_answers: Mapping[str, str]) -> None:
        """What the job has found so far. Each error is added once, however often it is passed."""
        if not (errors := [e for e in found if e["severity"] == "error" and e["path"] in saved_answers]):
            return
        own = _select(
            self._ledger, "conversation = ? AND job = ? AND state = 'there'", self._conversation, job.id
        )
        known = fingerprints(each.diagnostic for each in own)
        is_certain = all(each["kind"] in ("edit", "command") for each in job.steps)
        shared = self._conversation, job.id, json.dumps(job.steps), is_certain, job.root, job.language
        for each in not_among(errors, known):
            self._ledger.execute(
                "INSERT INTO account (conversation, job, steps, is_certain, root, language,"
                " since, path, kind, diagnostic, saved_answer, seen_at)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*shared, self._ledger.now(), *_columns(each), saved_answers[each["path"]], time.time_ns()),
            )

    def add_of_check(self, check_id: str, root: str, error: Diagnostic, step: Cause) -> None:
        self._ledger.execute(
            "INSERT INTO account (conversation, job, steps, is_certain, root, language, since, path, kind,"
            " diagnostic, saved_answer, seen_at, check_id) VALUES (?, 0, ?, ?, ?, '', ?, ?, ?, ?, '', ?, ?)",
            (
                *(self._conversation, json.dumps([step]), step["kind"] != "unsure", root, self._ledger.now()),
                *(*_columns(error), time.time_ns(), check_id),
            ),
        )

    def is_anothers(self, error: Diagnostic) -> bool:
        """Whether another conversation has surely caused an error on that line."""
        query = (
            "SELECT 1 FROM account WHERE conversation != ? AND state = 'there' AND is_certain AND path = ?"
            " AND root IN (SELECT DISTINCT root FROM account) AND json_extract(diagnostic, '$.line') = ?"
        )
        return bool(self._ledger.value(query, self._conversation, os.fsencode(error["path"]), error["line"]))

    def see_again(self, error_id: int, error: Diagnostic) -> None:
        assignments = "path = ?, kind = ?, diagnostic = ?, seen_at = ?"
        self._update(assignments, "id = ?", *_columns(error), time.time_ns(), error_id)

    def remove(self, ids: Iterable[int]) -> None:
        """Unlike one that is gone, it can never return."""
        query = "DELETE FROM account WHERE id IN (SELECT value FROM json_each(?))"
        self._ledger.execute(query, (json.dumps(list(ids)),))

    def untold_of_checks(self) -> list[AccountError]:
        condition = (
            "conversation = ? AND state = 'there' AND kind = 'other' AND check_id != ''"
            " AND NOT EXISTS (SELECT 1 FROM told WHERE error = account.id)"
        )
        return _select(self._ledger, condition, self._conversation)

    def counts(self, jobs: list[int] | None = None) -> dict[str, int]:
        """By path, the number of the servers' errors, or of the lasting ones that these jobs have found.

        Those of a check are known only when it has run.
        """
        query = (
            "SELECT path, max(count) FROM (SELECT path, count(*) AS count FROM account"
            " WHERE conversation = ?1 AND state = 'there' AND check_id = ''"
            f" AND (?2 IS NULL OR (job IN (SELECT value FROM json_each(?2)) AND {IS_LASTING}))"
            " GROUP BY path, root) GROUP BY path ORDER BY path"
        )
        rows = self._ledger.execute(query, (self._conversation, None if jobs is None else json.dumps(jobs)))
        return {os.fsdecode(path): count for path, count in rows}

    def expect_fixed_back(self, top: str) -> None:
        """Even what it has fixed may be there again. If the next look does not find it, it stays fixed."""
        for root in _roots_in(self._ledger, top):
            self._update("state = 'may_return'", "state = 'gone' AND root = ?", root)

    def doubt_returns(self, top: str) -> None:
        """Somebody else has written there. If an error comes back that is gone now, that may be why."""
        for root in _roots_in(self._ledger, top):
            self._update("is_certain = FALSE", "state = 'gone' AND root = ?", root)

    def relocate(self, former: str, root: str) -> None:
        """A project's folder was moved."""
        for each in _select(self._ledger, "root = ? AND state != 'gone'", former):
            moved = each.diagnostic | {"path": root + each.diagnostic["path"].removeprefix(former)}
            self._update(
                "root = ?, path = ?, kind = ?, diagnostic = ?", "id = ?", root, *_columns(moved), each.id
            )

    def hand_on(self, heir: str) -> None:
        self._update("conversation = ?", "state != 'gone'", heir)

    def _update(self, assignments: str, condition: str, *parameters: object) -> int:
        query = f"UPDATE account SET {assignments} WHERE ({condition}) AND conversation = ?"
        return self._ledger.execute(query, (*parameters, self._conversation)).rowcount


def place(error: Diagnostic) -> tuple[str, int, int, str]:
    return error["path"], error["line"], error["column"], error["code"] or ""


def _columns(error: Diagnostic) -> tuple[bytes, str, str]:
    """Its path, its kind and all of it."""
    return os.fsencode(error["path"]), error.get("kind", ""), json.dumps(error)


def _ids(ledger: Ledger, condition: str, *parameters: object) -> list[int]:
    return ledger.column(
        f"SELECT id FROM account WHERE check_id = '' AND {condition} ORDER BY root, language, path",
        *parameters,
    )


def affected_by(ledger: Ledger, job: Job, paths: Iterable[str] | None) -> list[int]:
    """The errors of every conversation that a job may have fixed, in these files or else in any."""
    condition = "root = ? AND language = ? AND seen_at < ?"
    shared = job.root, job.language, job.follow_before
    if paths is None:
        return _ids(ledger, f"{condition} AND state != 'gone'", *shared)
    found = _ids(ledger, f"{condition} AND state = 'may_return'", *shared)
    for path in paths:
        found += _ids(ledger, f"{condition} AND state = 'there' AND path = ?", *shared, os.fsencode(path))
    return found


def by_root(ledger: Ledger, ids: list[int]) -> list[tuple[tuple[str, str], list[int]]]:
    """With the language too."""
    query = "SELECT root, language, id FROM account WHERE id IN (SELECT value FROM json_each(?))"
    rows = ledger.execute(f"{query} ORDER BY root, language, path", (json.dumps(ids),))
    return [(key, [row[2] for row in same]) for key, same in itertools.groupby(rows, lambda row: row[:2])]


def with_ids(ledger: Ledger, ids: list[int]) -> list[AccountError]:
    return _select(ledger, "id IN (SELECT value FROM json_each(?))", json.dumps(ids))


def unexplained(
    ledger: Ledger,
    root: str,
    found: Iterable[Diagnostic],
    whole_answer: Callable[[str], list[Diagnostic]],
    but: Job | None = None,
) -> list[Diagnostic]:
    """The errors that are on nobody's account, `but` through that job.

    An error on an account that the file's `whole_answer` has elsewhere explains no other in the same words.
    """
    errors = [each for each in found if each["severity"] == "error"]
    there = _in_files(ledger, root, {each["path"] for each in errors})
    known = fingerprints(each.diagnostic for each in there if not but or each.job != but.id)
    places = set(map(place, errors))
    others = [each for path in known for each in whole_answer(path) if place(each) not in places]
    return [each for each in not_among([*errors, *others], known) if place(each) in places]


def _in_files(ledger: Ledger, root: str, paths: Iterable[str]) -> list[AccountError]:
    condition = "root = ? AND path = ? AND state = 'there' AND check_id = ''"
    return [each for path in paths for each in _select(ledger, condition, root, os.fsencode(path))]


def _select(ledger: Ledger, condition: str, *parameters: object) -> list[AccountError]:
    columns = ", ".join(AccountError._fields)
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


def of_work_tree(ledger: Ledger, top: str) -> list[int]:
    return [
        each for root in _roots_in(ledger, top) for each in _ids(ledger, "root = ? AND state != 'gone'", root)
    ]


def _roots_in(ledger: Ledger, top: str) -> list[str]:
    return [root for root in ledger.column("SELECT DISTINCT root FROM account") if is_within(root, top)]


def mark_gone(ledger: Ledger, ids: Iterable[int]) -> None:
    for each in ids:
        ledger.execute("UPDATE account SET state = 'gone' WHERE id = ?", (each,))


def record_fates(ledger: Ledger, entries: list[AccountError], followed: TrackedErrors) -> None:
    """An entry that is gone by now was missing in another look, and this slower one must not revive it."""
    ledger.execute(
        "UPDATE account SET state = 'there', is_shelved = FALSE WHERE state != 'gone'"
        " AND (is_shelved OR state != 'there') AND id IN (SELECT value FROM json_each(?))",
        (json.dumps(followed["unchanged"]),),
    )
    mark_gone(ledger, [each["id"] for each in followed["fates"] if not each["now"]])
    present = [(each, now) for each in followed["fates"] if (now := each["now"])]
    for fate, now in present:
        ledger.execute(
            "UPDATE account SET state = 'there', is_shelved = FALSE, path = ?, kind = ?, diagnostic = ?,"
            " saved_answer = ?, seen_at = ?, is_certain = is_certain AND NOT ?"
            " WHERE id = ? AND state != 'gone'",
            (*_columns(now), fate["saved_answer"], time.time_ns(), fate.get("is_guess", False), fate["id"]),
        )
    paths = {each.diagnostic["path"] for each in entries} | {now["path"] for _, now in present}
    returned = {each.id for each in entries if each.state == "may_return"}
    _resolve_duplicates(ledger, _in_files(ledger, entries[0].root, paths), returned)


def _resolve_duplicates(ledger: Ledger, entries: list[AccountError], returned: set[int]) -> None:
    """Entries with equal diagnostics are one error, since a diagnostic names the text that it was seen in."""
    twins = collections.defaultdict(list)
    for each in entries:
        twins[json.dumps(each.diagnostic, sort_keys=True)].append(each)
    for group in twins.values():
        for earlier, later in itertools.combinations(group, 2):
            # What is only found again after a loss has been told already.
            is_repeat = later.conversation == earlier.conversation and not later.is_certain
            if _supersedes(later, earlier):
                ledger.execute("DELETE FROM account WHERE id = ?", ((later if is_repeat else earlier).id,))
            elif earlier.id in returned and later.job > earlier.job:  # the other may have brought it back
                ledger.execute("UPDATE account SET is_certain = FALSE WHERE id = ?", (earlier.id,))


def _supersedes(later: AccountError, earlier: AccountError) -> bool:
    """An error that a later step has surely introduced was not there before it, so somebody had fixed it."""
    return later.conversation == earlier.conversation or (later.is_certain and later.job > earlier.job)


def forget_old(ledger: Ledger) -> list[str]:
    """Returns the texts that are still needed."""
    old = "SELECT DISTINCT conversation, path FROM account WHERE state = 'there' AND since < ?"
    reason = (
        "an error of yours there is over 7 days old, and is followed no more. Check with `lspfleet check`"
    )
    note_expiry(ledger, old, ledger.now() - _EXPIRY_SECONDS, reason)
    query = "DELETE FROM account WHERE iif(state = 'there', since + ?, seen_at / 1e9 + ?) < ?"
    ledger.execute(query, (_EXPIRY_SECONDS, _GONE_EXPIRY_SECONDS, ledger.now()))
    return ledger.column("SELECT DISTINCT saved_answer FROM account")
