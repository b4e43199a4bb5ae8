"""Edits of awkward texts, against results that are worked out in another way."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from lspfleet.base.positions import Lines
from lspfleet.workers.refactoring.splicing import Span, hunks, spliced

BREAKS = {
    "lsp": ["\r\n", "\r", "\n"],
    "lf": ["\r\n", "\n"],
    "ecmascript": ["\r\n", "\r", "\n", "\u2028", "\u2029"],
}
UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
KEPT = ["a", " ", "\t", "é", "😀", "e\u0301", "\f", "\x85", "\ufeff", "\r ", "\n", "\r\n", "\u2028", "\u2029"]
words = st.text("xé😀", max_size=3)
# Each piece of a text is kept, or is a word and what replaces it.
pieces = st.lists(st.sampled_from(KEPT) | st.tuples(words, words), max_size=25)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)


def side(parts, index):
    return "".join(each if isinstance(each, str) else each[index] for each in parts)


def position_after(text, encoding, breaks):
    *earlier, last = re.split("|".join(BREAKS[breaks]), text)
    codec, size = UNITS[encoding]
    return {"line": len(earlier), "character": len(last.encode(codec)) // size}


@seeded
@given(pieces, st.sampled_from(list(UNITS)), st.sampled_from(list(BREAKS)))
def test_a_position_means_what_the_server_meant(parts, encoding, breaks):
    lines, spans = Lines(side(parts, 0), encoding, breaks), []
    for index, part in enumerate(parts):
        if isinstance(part, tuple):
            start, end = (
                position_after(side(parts[:stop], 0), encoding, breaks) for stop in (index, index + 1)
            )
            spans.append(Span(lines.offset(start), lines.offset(end), part[1]))
            ours = position_after(side(parts[:index], 0), "utf-32", "lsp")
            assert lines.from_lsp(start) == (ours["line"] + 1, ours["character"] + 1)
            assert lines.to_lsp(*lines.from_lsp(start)) == start
    assert spliced(lines.text, spans) == side(parts, 1)


def patched(old, diff):
    """What `patch` would make of it. Every number and every line of context must be right."""
    new, done = [], 0
    for hunk in re.split(r"(?m)^(?=@@ )", "".join(f"{line}\n" for line in diff))[1:]:
        header, *rows = hunk.split("\n")[:-1]
        start, size, new_start, new_size = (
            int(n or 1) for n in re.match(r"@@ -(\d+),?(\d*) \+(\d+),?(\d*)", header).groups()
        )
        start -= bool(size)
        assert start >= done and old[start : start + size] == [row[1:] for row in rows if row[0] != "+"]
        new += old[done:start]
        assert new_start - bool(new_size) == len(new) and new_size == sum(row[0] != "-" for row in rows)
        new += [row[1:] for row in rows if row[0] != "-"]
        done = start + size
    return new + old[done:]


@seeded
@given(
    st.lists(
        st.sampled_from(["a\n", "b\n", "c", "\n"]) | st.tuples(*[st.text("xy\n", max_size=4)] * 2),
        max_size=20,
    )
)
def test_the_diff_turns_the_old_text_into_the_new(parts):
    spans = [
        Span(len(side(parts[:index], 0)), len(side(parts[: index + 1], 0)), part[1])
        for index, part in enumerate(parts)
        if isinstance(part, tuple)
    ]
    old = side(parts, 0)
    assert patched(old.splitlines(), hunks(old, spans)) == side(parts, 1).splitlines()


def test_new_lines_end_as_their_neighbours_do():
    text = "a\r\nb\nc"
    assert (
        spliced(text, [Span(0, 0, "x\n"), Span(3, 3, "y\r\n"), Span(6, 6, "\nz")]) == "x\r\na\r\ny\nb\nc\nz"
    )
    assert spliced(text, [Span(0, len(text), "A\nB\nC")]) == "A\r\nB\nC"
