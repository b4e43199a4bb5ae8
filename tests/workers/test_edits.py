"""What an edit introduced, in its own files and elsewhere, against the mock."""

import pytest

from lspfleet.findings.answer import Answer
from lspfleet.findings.matching import introduced
from lspfleet.workers.freshness.checker import WINDOW
from support.projects import project_for
from support.sandbox import messages, until, write
from support.tables import in_one_fleet

pytest_plugins = ["support.phases"]


def edit(chat, changes, **options):
    """The report on writing these texts. None deletes a file."""
    with chat.edit(*changes, **options) as made:
        for path, text in changes.items():
            path.unlink() if text is None else write(path, text)
    return made.report


def pulls(box):
    return len(box.records("textDocument/diagnostic"))


@pytest.mark.everyday
@in_one_fleet
@pytest.mark.parametrize("warm", [False, True], ids=["cold", "checked before"])
@pytest.mark.parametrize(
    ("before", "after", "new_lines"),
    [
        pytest.param("ERROR a\n", "one\ntwo\nERROR a\n", [], id="lines inserted above"),
        pytest.param("ERROR a\n", "ERROR a # why\n", [], id="a comment on its line"),
        pytest.param("ERROR a\n", "    ERROR a\n", [], id="indented"),
        pytest.param("ERROR a\nx\ny\nz\n", "x\ny\nz\nERROR a\n", [], id="moved"),
        pytest.param("ERROR a\nx\n", "ERROR a\r\nx\r\n", [], id="line ends changed"),
        pytest.param("x\nERROR a\ny\n", "ERROR a\nw\nx\nERROR a\ny\n", [1], id="a twin above"),
        pytest.param("ERROR a\nx\n", "ERROR a\nx\nERROR a\nERROR a\n", [3, 4], id="two twins below"),
        pytest.param("p ERROR a\nx\ny\n", "p\nx\ny\nq ERROR a\n", [4], id="fixed here, made there"),
        pytest.param("ERROR a\n", "ERROR b\n", [1], id="another error on its line"),
        pytest.param("WARN a\n", "ERROR a\n", [1], id="a warning turned error"),
        pytest.param("ERROR a\n", "", [], id="fixed"),
    ],
)
def test_only_what_is_new_is_reported(box, warm, before, after, new_lines):
    chat, file = box.chat(), box.file("a", before)
    if warm:
        chat.check(file)
    report = edit(chat, {file: after})
    assert [each.line for each in report.diagnostics] == new_lines
    assert report.files[0].new_only and report.clean == (not new_lines)


@pytest.mark.parametrize(
    ("message", "column", "code", "is_new"),
    [
        pytest.param("b | a, as b", 1, "1", False, id="a union in another order"),
        pytest.param("other words", 1, "1", False, id="the same check on the same piece of code"),
        pytest.param("other words", 3, "1", True, id="the same check on another piece"),
        pytest.param("a | b, as a", 1, "2", True, id="another check"),
    ],
)
def test_an_old_error_in_other_words_is_still_old(message, column, code, is_new):
    def answer(message, column, code):
        span = {"line": 1, "column": column, "end_line": 1, "end_column": column + 1}
        return Answer([span | {"severity": "error", "code": code, "message": message}], "x y\n")

    assert bool(introduced(answer("a | b, as a", 1, "1"), answer(message, column, code))) == is_new


@pytest.mark.everyday("tsc")
@pytest.mark.parametrize("server", ["tsc", "typescript-language-server"])
def test_an_unknown_name_that_loses_its_spelling_suggestion_is_still_old(box, server):
    old = "export const total = 1;\nexport const copy = totl;\n"
    file = project_for(box, server, {"tsconfig.json": {}, "main.ts": old}) / "main.ts"
    above = "".join(f"missing{number}();\n" for number in range(12))
    report = edit(box.chat(), {file: above + old}, timeout=120)
    assert [each.line for each in report.diagnostics] == list(range(1, 13))


def test_before_edit_costs_the_server_nothing_and_an_edit_one_analysis(box):
    chat, file = box.chat(), box.file("a", "ERROR old\n")
    chat.before_edit(file)
    assert box.records("start") == []
    chat.check(file)
    for number in range(5):
        asked = pulls(box)
        assert messages(edit(chat, {file: f"ERROR old\nERROR {number}\n"}, elsewhere=False)) == [str(number)]
        assert pulls(box) == asked + 1


def test_several_files_new_ones_deletions_and_renames_are_one_edit(box):
    moved = "one\ntwo\nERROR old\n"
    files = {"kept.mock": "WARN aged\n", "old.mock": moved, "gone.mock": "def x\n", "user.mock": "use x\n"}
    root = box.project("a", files)
    changes = {
        "kept.mock": "WARN aged\nERROR in kept\n",
        "created.mock": "ERROR in created\n",
        "old.mock": None,
        "sub/renamed.mock": moved + "ERROR in renamed\n",
        "gone.mock": None,
    }
    report = edit(box.chat(), {root / name: text for name, text in changes.items()})
    assert messages(report) == ["in kept", "in created", "in renamed"]
    assert [file.status for file in report.files] == ["checked", "checked", "skipped", "checked", "skipped"]
    assert (messages(report.elsewhere), report.elsewhere_complete) == (["x is not defined"], True)


@pytest.mark.everyday("eviction")
@pytest.mark.parametrize("upset", ["eviction", "restart"])
def test_a_baseline_outlives_its_server(box, upset):
    box.configure(max_servers=1)
    chat, file = box.chat(), box.file("a", "ERROR old\n")
    chat.check(file)
    chat.before_edit(file)
    write(file, "ERROR new\nERROR old\n")
    box.chat("rival").check(box.file("b")) if upset == "eviction" else box.cli("restart")
    assert messages(chat.after_edit(file)) == ["new"]


def test_two_conversations_in_one_root_each_hear_of_their_own_edit(box):
    root = box.project("a", {"x.mock": "def x\n", "y.mock": "def y\n", "user.mock": "use x\nuse y\n"})
    one, two = box.chat("one"), box.chat("two")
    one.before_edit(root / "x.mock")
    two.before_edit(root / "y.mock")
    write(root / "x.mock", "ERROR by one\n")
    write(root / "y.mock", "ERROR by two\n")
    for chat, name in ((one, "x"), (two, "y")):
        report = chat.after_edit(root / f"{name}.mock")
        assert (messages(report), messages(report.elsewhere)) == (
            [f"by {chat.id}"],
            [f"{name} is not defined"],
        )


def test_baselines_are_per_conversation(box):
    one, two, file = box.chat("one"), box.chat("two"), box.file("a", "")
    one.before_edit(file)
    write(file, "ERROR first\n")
    two.before_edit(file)
    write(file, "ERROR first\nERROR second\n")
    assert (messages(two.after_edit(file)), messages(one.after_edit(file))) == (
        ["second"],
        ["first", "second"],
    )


def test_nobody_else_sees_the_text_that_is_shown_for_a_baseline(box, background):
    library, user = box.file("a", "def x\nHOLD go\n", "library.mock"), box.file("a", "use x\n")
    editor, reader = box.chat("editor"), box.chat("reader")
    editing = background(edit, editor, {library: "ERROR new\n"})
    until(lambda: box.records("holding"))  # the server is looking at the old text
    assert reader.check(user, timeout=0.3).files[0].status == "pending"
    box.open_gate("go")
    assert messages(reader.check(user)) == ["x is not defined"]
    assert messages(editing.result()) == ["new"]


@pytest.mark.everyday("written")
@pytest.mark.parametrize("how", ["written", "moved in with its folder"])
def test_an_edit_counts_although_another_request_opens_its_file_first(box, background, how):
    staged = write(box.folder / "staged/library.mock", "")
    library, user = box.file("a", "def x\n", "kit/library.mock"), box.file("a", "use x\n")
    slow = [box.file("a", "HOLD go\n", f"b{number}.mock") for number in range(WINDOW)]
    editor, reader = box.chat("editor"), box.chat("reader")
    assert editor.check(user).clean
    reading = background(reader.check, *slow, library)
    until(lambda: len(box.records("holding")) == WINDOW)  # past the barrier, and not yet at the library
    with editor.edit(library) as made:
        if how == "written":
            write(library, "")
        else:
            library.parent.rename(box.folder / "gone")
            staged.parent.rename(library.parent)
        box.open_gate("go")
        assert reading.result().clean
        assert box.records("textDocument/didChange")  # pyright needs one to look at the importers again
    assert messages(made.report.elsewhere) == ["x is not defined"]


def test_a_baseline_whose_asker_gave_up_is_not_left_in_the_server(box):
    library, user = box.file("a", "def x\nHOLD go\n", "library.mock"), box.file("a", "use x\n")
    editor = box.chat("editor")
    assert edit(editor, {library: "ERROR new\n"}, timeout=0.5).files[0].status == "pending"
    assert messages(box.chat("reader").check(user)) == ["x is not defined"]
    box.open_gate("go")
    assert messages(editor.after_edit(library)) == ["new"]


def test_without_a_baseline_all_is_listed_and_said_to_be_maybe_old(box):
    report = box.chat().after_edit(box.file("a", "ERROR old\n"))
    assert (messages(report), report.files[0].new_only, report.elsewhere_complete) == (["old"], False, False)
    assert "may be old" in report.text() and "introduced" not in report.text()


def test_a_block_that_raises_asks_the_server_nothing(box):
    with pytest.raises(OSError), box.chat().edit(box.file("a")):
        raise OSError
    assert box.records("start") == []


def test_elsewhere_has_the_new_errors_and_none_of_the_old(box):
    users = {f"user{number}.mock": "use y\nuse x\nERROR old\n" for number in range(20)}
    root = box.project("a", {"library.mock": "def x\n", "bystander.mock": "ERROR old\n", **users})
    chat = box.chat()
    chat.check(root / "user0.mock")
    report = edit(chat, {root / "library.mock": "def z\n"})
    assert {(each.path, each.line) for each in report.elsewhere} == {(str(root / name), 2) for name in users}
    assert report.elsewhere_complete and not report.clean
    assert report.text().startswith("This edit introduced 20 errors (20 in other files):\nuser")


def test_a_sweep_that_runs_out_of_time_names_what_is_left(box):
    box.configure(elsewhere_seconds=0.3)
    root = box.project("a", {"library.mock": "def x\n", "slow.mock": "HOLD never\nuse x\n"})
    report = edit(box.chat(), {root / "library.mock": ""})
    assert (report.files[0].status, report.elsewhere_complete, report.clean) == ("checked", False, False)
    assert report.text().startswith("slow.mock: not checked yet.")


def test_a_cold_start_does_not_eat_the_time_for_the_sweep(box, background):
    box.configure(elsewhere_seconds=2)
    box.mock(start_gate="go")
    chat, root = box.chat(), box.project("a", {"library.mock": "def x\n", "user.mock": "use x\n"})
    editing = background(edit, chat, {root / "library.mock": ""})
    until(lambda: any(lease["age_seconds"] > 2 for lease in box.sql("SELECT * FROM fleet_leases")))
    box.open_gate("go")
    assert editing.result().elsewhere and editing.result().elsewhere_complete


def test_without_elsewhere_no_other_file_is_looked_at(box):
    root = box.project("a", {"library.mock": "def x\n", "user.mock": "use x\n"})
    report = edit(box.chat(), {root / "library.mock": ""}, elsewhere=False)
    assert (report.clean, report.elsewhere_complete, pulls(box)) == (True, None, 1)


def test_one_new_error_leads_among_thousands_of_old_ones(box):
    old = "".join(f"ERROR old {number}\n" for number in range(5000)) + f"ERROR {'huge' * 100_000}\n"
    chat, file = box.chat(), box.file("a", old)
    text = edit(chat, {file: f"WARN also new\n{old}ERROR new\n"}).text()
    assert text.split("\n") == [
        "This edit introduced 1 error and 1 warning:",
        "a.mock:5003:1: error: new",
        "a.mock:1:1: warning: also new",
    ]
    *listed, omitted = (text := chat.check(file).text()).split("\n")
    assert len(text) <= 4000
    assert omitted == f"... and {5003 - len(listed)} more: {5002 - len(listed)} errors and 1 warning"


@pytest.mark.everyday
@in_one_fleet
@pytest.mark.parametrize(
    ("other", "analyses"),
    [
        pytest.param("def f() -> int:\n    return 2\n", 1, id="a private edit"),
        pytest.param("f = 2\n", 2, id="a visible edit"),
    ],
)
def test_an_earlier_answer_holds_until_something_that_its_file_can_see_changes(box, other, analyses):
    box.configure(languages={"python": {"servers": ["mock"]}})
    chat, file = box.chat(), box.file("a", "ERROR old\n", "a.py")
    chat.check(file, library := box.file("a", "def f() -> int:\n    return 1\n", "b.py"))
    write(library, other)
    asked = pulls(box)
    assert messages(edit(chat, {file: "ERROR old\nERROR new\n"}, elsewhere=False)) == ["new"]
    assert pulls(box) == asked + analyses


def test_an_error_that_comes_and_goes_by_itself_is_not_blamed_on_an_edit(box):
    root = box.project("a", {"library.mock": "def x\n", "fickle.mock": "ONCE met\n", "user.mock": "use x\n"})
    report = edit(box.chat(), {root / "library.mock": "def y\n"})
    assert (box.records_folder / "met").exists()
    assert (messages(report.elsewhere), report.elsewhere_complete) == (["x is not defined"], True)


def test_one_sweep_is_the_baseline_of_the_next(box):
    others = {f"other{number}.mock": "use x\n" for number in range(10)}
    root, chat = box.project("a", {"library.mock": "def x\n", **others}), box.chat()
    assert edit(chat, {root / "library.mock": "def x\ndef y\n"}).clean
    asked = pulls(box)
    assert len(edit(chat, {root / "library.mock": "def y\n"}).elsewhere) == 10
    assert pulls(box) == asked + 11


def test_a_caveat_names_its_file_and_is_said_once(box):
    root = box.project("a", {"library.mock": "def x\n", "latin.mock": b"use x # \xe9\n"})
    chat = box.chat()
    first, second = (edit(chat, {root / "library.mock": f"def x\ndef {name}\n"}) for name in "yz")
    assert first.text().startswith("latin.mock: not checked: ") and "UTF-8" in first.text()
    assert (second.text(), second.clean, second.caveats[0].paths) == ("", False, [str(root / "latin.mock")])
    assert edit(box.chat("other"), {root / "library.mock": "def x\n"}).text() == first.text()


def test_many_errors_are_grouped_by_cause_after_the_count_of_every_file(box):
    box.configure(languages={"python": {"servers": ["ty"]}})
    library = "def often(): ...\ndef seldom(): ...\n"
    users = {f"user{number:02}.py": "from library import often\n" + "often()\n" * 5 for number in range(40)}
    users["z.py"] = "import library\nlibrary.seldom()\n"
    root = box.project("a", {"pyproject.toml": "", "library.py": library, **users})
    text = edit(box.chat(), {root / "library.py": "def often(a): ...\n"}).text()
    heading, overview, *details = text.split("\n")
    assert heading == "This edit introduced 201 errors (201 in other files):" and len(text) <= 4000
    assert overview == ", ".join(f"{name} ({1 if name == 'z.py' else 5})" for name in users)
    assert [line.split()[0] for line in details] == ["user00.py:2:1:", "likewise", "z.py:2:1:"]
