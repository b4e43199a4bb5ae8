"""Navigation's guards, against a mock that offers whatever the test needs."""

import os

import pytest

import lspfleet
from support.sandbox import messages, write
from support.tables import in_one_fleet

FILES = {"a.mock": "def old\n", "b.mock": "use old\n", "c.mock": "use old\n"}


def replacing(name, start=4, end=7, text="new"):
    span = {"start": {"line": 0, "character": start}, "end": {"line": 0, "character": end}}
    return {"textDocument": {"uri": f"file://{{root}}/{name}"}, "edits": [{"range": span, "newText": text}]}


def offer(box, *steps):
    """The chat, the root, and the change that the mock makes of these steps."""
    box.mock(
        capabilities={"renameProvider": True}, results={"textDocument/rename": {"documentChanges": steps}}
    )
    chat, root = box.chat(), box.project("a", FILES)
    return chat, root, chat.rename(root / "a.mock", 1, 5, new_name="new")


def contents(root):
    return {file.name: file.read_text() for file in root.iterdir() if file.name != "mock.root"}


def test_applying_returns_what_the_change_broke(box):
    chat, root, change = offer(box, replacing("a.mock"), replacing("b.mock"))
    report = chat.apply(change)
    assert contents(root) == FILES | {"a.mock": "def new\n", "b.mock": "use new\n"}
    assert (messages(report), messages(report.elsewhere)) == ([], ["old is not defined"])


def test_a_change_may_create_rename_and_delete_files(box):
    chat, root, change = offer(
        box,
        {"kind": "rename", "oldUri": "file://{root}/a.mock", "newUri": "file://{root}/d.mock"},
        {"kind": "delete", "uri": "file://{root}/b.mock"},
        {"kind": "create", "uri": "file://{root}/e.mock"},
        replacing("e.mock", 0, 0, "use old\n"),
    )
    assert chat.apply(change).clean
    assert contents(root) == {"d.mock": "def old\n", "c.mock": "use old\n", "e.mock": "use old\n"}


def test_a_change_may_rename_and_delete_folders(box):
    box.project("a", {"old/deep/d.mock": "def one\n", "gone/e.mock": ""})
    chat, root, change = offer(
        box,
        {"kind": "rename", "oldUri": "file://{root}/old", "newUri": "file://{root}/moved"},
        {"kind": "delete", "uri": "file://{root}/gone", "options": {"recursive": True}},
        *map(replacing, FILES),
    )
    assert chat.apply(change).clean
    assert [str(each.relative_to(root)) for each in root.glob("*/**/*.mock")] == ["moved/deep/d.mock"]


def test_an_edit_does_not_create_its_file(box):
    with pytest.raises(lspfleet.Unavailable, match=r"e\.mock, which does not exist"):
        offer(box, replacing("a.mock"), replacing("e.mock", 0, 0))


def test_nothing_is_written_if_a_file_has_changed_meanwhile(box):
    chat, root, change = offer(box, *map(replacing, FILES))
    write(root / "c.mock", "# mine\nuse old\n")
    with pytest.raises(lspfleet.Unavailable, match=r"c\.mock has changed"):
        chat.apply(change)
    assert contents(root) == FILES | {"c.mock": "# mine\nuse old\n"}


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize(
    "misfit",
    [replacing("b.mock", 0, 3), replacing("b.mock", 5, 7), replacing("b.mock", 40, 43)],
    ids=["another word", "part of the name", "beyond the line"],
)
def test_edits_that_do_not_fit_the_text_are_refused(box, misfit):
    with pytest.raises(lspfleet.Unavailable, match=r"does not fit the text at .*b\.mock:1"):
        offer(box, replacing("a.mock"), misfit)
    assert contents(box.folder / "a") == FILES


def test_an_edit_that_the_server_lists_twice_is_refused(box):
    with pytest.raises(lspfleet.Unavailable, match="does not fit"):
        offer(box, replacing("a.mock"), replacing("a.mock"))


def test_a_file_with_several_paths_is_changed_once(box):
    root = box.project("a", FILES)
    (root / "link.mock").symlink_to("b.mock")
    (root / "folder").symlink_to(".")
    os.link(root / "b.mock", root / "twin.mock")
    names = "a.mock", "b.mock", "link.mock", "folder/b.mock", "twin.mock"
    chat, root, change = offer(box, *(replacing(name, text="n") for name in names))
    chat.apply(change)
    assert (root / "twin.mock").read_text() == "use n\n" and (root / "link.mock").samefile(root / "twin.mock")


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize(
    ("marker", "said"),
    [
        pytest.param({"sub/.git": "gitdir: /repo/.git/worktrees/sub\n"}, None, id="a worktree"),
        pytest.param({"sub/.git": "gitdir: ../.git/modules/sub\n"}, "another repository", id="a submodule"),
        pytest.param({"sub/pyvenv.cfg": ""}, "dependency folder", id="an environment"),
        pytest.param({"node_modules/sub/package.json": ""}, "dependency folder", id="node_modules"),
        pytest.param({"vendor/modules.txt": ""}, "dependency folder", id="vendor"),
    ],
)
def test_other_checkouts_and_dependencies_are_never_written(box, marker, said):
    name = os.path.join(os.path.dirname(*marker), "theirs.mock")
    theirs = box.project("a", marker | {name: "use old\n"}) / name
    chat, root, change = offer(box, replacing("a.mock"), replacing(name))
    assert change.paths == [str(root / "a.mock")] and change.complete == (said is None)
    assert [each.path for each in change.left_out if said in each.reason] == [str(theirs)] * bool(said)
    chat.apply(change)
    assert theirs.read_text() == "use old\n"


def test_an_incomplete_rename_is_written_only_on_request(box):
    box.project("a", {"node_modules/x.mock": "use old\n"})
    chat, root, _ = offer(box, replacing("a.mock"), replacing("node_modules/x.mock"))
    with pytest.raises(
        lspfleet.Unavailable, match=r"(?s)nothing was written.*Left out: node_modules/x\.mock"
    ):
        chat.rename(root / "a.mock", 1, 5, new_name="new", apply=True)
    assert (root / "a.mock").read_text() == "def old\n"
    said = box.cli("rename", "a.mock:1:5", "new", "--apply", "--partial", cwd=root).stdout
    assert "Left out: node_modules/x.mock" in said and (root / "a.mock").read_text() == "def new\n"


def test_a_file_name_forges_no_line_in_a_diff_or_an_error(box):
    name = "x\n+FORGED.mock"
    box.project("a", {name: "use old\n"})
    chat, root, change = offer(box, replacing("a.mock"), replacing("x%0A+FORGED.mock"))
    write(root / name, "changed\n")
    said = [change.diff, change.text(relative_to=box.folder)]
    for call in (lambda: chat.apply(change), lambda: chat.move(root / f"no{name}", root / "y")):
        with pytest.raises(lspfleet.FleetError) as caught:
            call()
        said.append(str(caught.value))
    assert all("x\\n+FORGED" in each and "\n+FORGED" not in each for each in said)


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize("name", ["../outside.mock", "link.mock"])
def test_a_change_stays_inside_the_root(box, name):
    outside = write(box.folder / "outside.mock", "use old\n")
    (box.project("a", {}) / "link.mock").symlink_to(outside)
    chat, root, change = offer(box, replacing("a.mock"), replacing(name))
    with pytest.raises(lspfleet.BadRequest, match="outside the root"):
        chat.apply(change)
    assert (outside.read_text(), (root / "a.mock").read_text()) == ("use old\n", "def old\n")


def test_a_method_that_the_server_lacks_is_refused_without_asking(box):
    with pytest.raises(lspfleet.Unsupported, match="mock does not support textDocument/references"):
        box.chat().references(box.file("a"), 1, 1)
    assert box.records("textDocument/references") == []


def test_a_malformed_answer_is_not_an_empty_one(box):
    box.mock(capabilities={"definitionProvider": True}, results={"textDocument/definition": [{"where": "?"}]})
    with pytest.raises(lspfleet.Unavailable, match="malformed"):
        box.chat().definition(box.file("a"), 1, 1)


def test_a_raw_request_may_only_read(box):
    box.mock(results={"textDocument/foldingRange": [{"startLine": 0}]})
    chat, file = box.chat(), box.file("a")
    assert chat.request(file, "textDocument/foldingRange") == [{"startLine": 0}]
    for method in ("workspace/executeCommand", "textDocument/didChange", "shutdown"):
        with pytest.raises(lspfleet.BadRequest, match="only to read"):
            chat.request(file, method)
        assert box.records(method) == []


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize(
    ("place", "cause"),
    [
        pytest.param({}, "give a line and a column, or a symbol", id="nothing"),
        pytest.param({"line": 0, "column": 1}, "line", id="line 0"),
        pytest.param({"line": 1, "column": 99}, "column", id="past the line's end"),
        pytest.param({"line": "one"}, "line", id="no number"),
        pytest.param({"symbol": "absent"}, "does not occur", id="an absent symbol"),
    ],
)
def test_a_bad_place_is_named(box, place, cause):
    box.mock(capabilities={"hoverProvider": True})
    with pytest.raises(lspfleet.BadRequest, match=cause):
        box.chat().hover(box.file("a"), **place)
