"""The logic that decides which errors are new, without any server."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lspfleet.findings import matching
from lspfleet.findings.answer import Answer
from lspfleet.workers.check.novelty import (
    MOST_SHOWN,
    BaselineSituation,
    BaselineSource,
    EarlierAnswer,
    NewDiagnostics,
    against_both,
    judge,
    way_to_ask,
)

PLAIN = BaselineSituation(
    has_stored_answer=False,
    differing_sources=1,
    sees_shown_text=True,
    differs_beyond_text=False,
    may_copy=True,
)
WAYS = {
    "only text differs": ({}, BaselineSource.SHOW_OLD_TEXT),
    "an answer is stored": ({"has_stored_answer": True, "differs_beyond_text": True}, BaselineSource.STORED),
    "a config differs": ({"differs_beyond_text": True}, BaselineSource.ASK_A_COPY),
    "too much text differs": ({"differing_sources": MOST_SHOWN + 1}, BaselineSource.ASK_A_COPY),
    "no copy can be had": ({"differs_beyond_text": True, "may_copy": False}, BaselineSource.SHOW_OLD_TEXT),
    "the server reads only the disk": ({"sees_shown_text": False}, BaselineSource.NONE),
    "and nothing needs showing": (
        {"sees_shown_text": False, "differing_sources": 0},
        BaselineSource.SHOW_OLD_TEXT,
    ),
}


@pytest.mark.parametrize(("facts", "way"), WAYS.values(), ids=WAYS)
def test_the_cheapest_exact_way_is_chosen(facts, way):
    assert way_to_ask(PLAIN._replace(**facts)) is way


def answer(lines, hidden=()):
    """Each line that begins with "bad" or "import" is an error, unless it is hidden."""
    found = [
        {"path": "/a", "line": number, "column": 1, "end_line": number, "end_column": len(line) + 1}
        | {"severity": "error", "message": line, "code": "E", "source": None}
        | {"kind": "import" if line.startswith("import") else "other"}
        for number, line in enumerate(lines, 1)
        if line.startswith(("bad", "import")) and line not in hidden
    ]
    return Answer(found, "\n".join(lines))


def fingerprints(lines):
    return [each["fingerprint"] for each in matching.fingerprinted(answer(lines))]


BOTH = ["bad one", "bad two"]
# What is known of the earlier state, the errors that are new, and whether the others are in doubt.
VERDICTS = {
    "an exact answer": (BOTH, EarlierAnswer(answer(["bad one"])), ["bad two"], False),
    "a close answer": (BOTH, EarlierAnswer(answer(["bad one"]), "why"), ["bad two"], True),
    "a close answer with no error": (BOTH, EarlierAnswer(answer([]), "why"), BOTH, False),
    "a sweep from then": (
        BOTH,
        EarlierAnswer(answer(BOTH), "why", fingerprints=fingerprints(BOTH[:1])),
        BOTH[1:],
        False,
    ),
    "a module that is gone": (
        ["import kit"],
        EarlierAnswer(answer(["import kit"]), gone={"kit"}),
        ["import kit"],
        False,
    ),
    "one that never was": (
        ["import other"],
        EarlierAnswer(answer(["import other"]), gone={"kit"}),
        [],
        False,
    ),
}


@pytest.mark.parametrize(("lines", "earlier", "new", "is_in_doubt"), VERDICTS.values(), ids=VERDICTS)
def test_the_verdict_follows_what_is_known(lines, earlier, new, is_in_doubt):
    verdict = judge(answer(lines), earlier, {})
    assert ([each["message"] for each in verdict.new], bool(verdict.doubt)) == (new, is_in_doubt)


NAMES = [f"{kind} {name}" for kind in ("bad", "fine") for name in ("ant", "bee", "cat", "dog", "eel")]
texts = st.lists(st.sampled_from(NAMES), unique=True)
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


@seeded
@given(texts, texts)
def test_an_error_is_new_exactly_if_the_earlier_state_lacks_it(old, new):
    found = {each["message"] for each in judge(answer(new), EarlierAnswer(answer(old)), {}).new}
    assert found == {line for line in set(new) - set(old) if line.startswith("bad")}


@seeded
@given(texts, texts)
def test_a_close_answer_leaves_no_error_in_silence(old, new):
    now = answer(new)
    verdict = judge(now, EarlierAnswer(answer(old), "why"), {})
    assert verdict.doubt or verdict.new == now.diagnostics


@seeded
@given(texts, st.sets(st.sampled_from(NAMES)), st.booleans())
def test_an_error_that_was_only_hidden_is_not_new_unless_that_is_in_doubt(lines, hidden, is_in_doubt):
    now = answer(lines)
    first = judge(now, EarlierAnswer(answer(lines, hidden)), {})
    second = NewDiagnostics([], "why") if is_in_doubt else judge(now, EarlierAnswer(answer(lines)), {})
    assert against_both(first, second).new == (first.new if is_in_doubt else [])
