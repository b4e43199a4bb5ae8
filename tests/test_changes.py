"""Navigation's guards, against a mock that offers whatever the test needs."""

import os

import pytest

import lspfleet
from support.sandbox import messages, write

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


def test_nothing_is_written_if_a_file_has_changed_meanwhile(box):
    chat, root, change = offer(box, *map(replacing, FILES))
    write(root / "c.mock", "# mine\nuse old\n")
    with pytest.raises(lspfleet.Unavailable, match=r"c\.mock has changed"):
        chat.apply(change)
    assert contents(root) == FILES | {"c.mock": "# mine\nuse old\n"}


def test_a_write_that_fails_halfway_is_undone(box, monkeypatch):
    chat, root, change = offer(box, *map(replacing, FILES))
    replace = os.replace

    def failing(source, target):
        if str(source).endswith(".new") and target.endswith("c.mock"):
            raise OSError("No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(lspfleet.Unavailable, match="No space left"):
        chat.apply(change)
    assert contents(root) == FILES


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


@pytest.mark.parametrize(
    ("place", "cause"),
    [
        ({}, "give a line and a column, or a symbol"),
        ({"line": 0, "column": 1}, "line"),
        ({"line": 1, "column": 99}, "column"),
        ({"line": "one"}, "line"),
        ({"symbol": "absent"}, "does not occur"),
    ],
)
def test_a_bad_place_is_named(box, place, cause):
    box.mock(capabilities={"hoverProvider": True})
    with pytest.raises(lspfleet.BadRequest, match=cause):
        box.chat().hover(box.file("a"), **place)
