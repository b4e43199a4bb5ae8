"""Whose word counts where a server and a check have both looked."""

import pytest

from lspfleet.checks.tools import Check, CheckTool
from lspfleet.coordinator.checks import last_word
from lspfleet.coordinator.checks.last_word import ServerError
from lspfleet.coordinator.checks.verdicts import CheckVerdict


def error(line=1, code="odd", message="it is odd", path="/p/a.py"):
    return {"path": path, "line": line, "end_line": line, "code": code, "message": message, "kind": "other"}


def verdict(name, *, kind="types", folder="/p", new=(), old=(), **fields):
    check = Check(name, CheckTool(kind, "python", servers=[name]), [name], folder, "/p/ci")
    return CheckVerdict(check, name, [*new, *old], new, **{"is_whole": True} | fields)


def complaint(server="mypy", found=None, **fields):
    return ServerError(
        found or error(), "python", server, is_linter=False, is_chosen=True, certain="^sure "
    )._replace(**fields)


STAND_IN = {"server": "ty", "is_chosen": False}
CASES = {
    "no check": (complaint(), [], True),
    "its own check accepts it": (complaint(), [verdict("mypy")], False),
    "its own check has it too": (complaint(), [verdict("mypy", new=[error()])], True),
    "its own check has it as old": (complaint(), [verdict("mypy", old=[error()])], True),
    "its own check has stopped early": (complaint(), [verdict("mypy", is_whole=False), verdict("ty")], True),
    "another checker accepts it": (complaint(), [verdict("pyright")], False),
    "another checker tells it": (complaint(), [verdict("pyright", new=[error()], is_whole=False)], False),
    "a check of another folder": (complaint(), [verdict("mypy", folder="/p/app")], True),
    "a linter says nothing of types": (complaint(), [verdict("ruff", kind="lint")], True),
    "a checker says nothing of lint": (complaint("ruff", is_linter=True), [verdict("mypy")], True),
    "another version than the pinned one": (
        complaint(),
        [verdict("mypy", new=[error()], advisory="old")],
        False,
    ),
    "a stand-in's doubt": (complaint(**STAND_IN), [], False),
    "a stand-in's certainty": (complaint(found=error(code="sure"), **STAND_IN), [], True),
    "a stand-in's syntax error": (complaint(found=error() | {"kind": "syntax"}, **STAND_IN), [], True),
    "a name that was taken away": (complaint(found=error(message="it has no `total`"), **STAND_IN), [], True),
    "a name that was never there": (
        complaint(found=error(message="it has no `objects`"), **STAND_IN),
        [],
        False,
    ),
}


@pytest.mark.parametrize(("complained", "verdicts", "holds"), CASES.values(), ids=CASES)
def test_a_servers_error_stays_only_if_no_check_overrules_it(complained, verdicts, holds):
    assert last_word.holding([complained], verdicts, {"total"}) == [holds]


def test_a_finding_is_added_once():
    verdicts = [
        verdict("mypy", new=[error(1), error(2)]),
        verdict("mypy", new=[error(2)]),
        verdict("ty", new=[error(3)]),
    ]
    assert last_word.additions(verdicts, [complaint()]) == [[error(2)], [], [error(3)]]


def test_a_failure_that_names_no_file_is_left_out_where_another_error_may_explain_it():
    failed = verdict("black", kind="format", new=[error(code="failed")])
    assert (last_word.additions([failed], []), last_word.additions([failed], [complaint()])) == (
        [failed.new],
        [[]],
    )


def test_a_linters_finding_is_left_out_where_a_checker_has_the_same():
    undefined = [error(line, "F821") | {"severity": "error"} for line in (1, 2, 3)]
    typed = [error(line, message="x is not defined") | {"severity": "error"} for line in (1, 2)]
    held = [complaint("mypy", typed[0]), complaint("ruff", undefined[1], is_linter=True)]
    verdicts = [verdict("ruff", kind="lint", new=undefined), verdict("mypy", new=typed)]
    assert last_word.without_repeats(held, verdicts, {"F821": "not defined"}) == (
        [True, False],
        [[undefined[2]], [typed[1]]],
    )
