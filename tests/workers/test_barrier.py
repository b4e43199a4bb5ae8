"""Whatever changed on disk before a request reaches the server before it."""

import os
import random
import shutil
from pathlib import Path

import psutil
import pytest

from lspfleet.files.changes import ChangeKind
from lspfleet.workers.sync.documents import MOST_OPEN
from support.sandbox import messages, until, write
from support.tables import in_one_fleet

both_ways = pytest.mark.parametrize("watch", ["auto", "scan"])


def told(box):
    """The names in the file events that the server has had."""
    records = box.records("workspace/didChangeWatchedFiles")
    return {Path(each["uri"]).name for record in records for each in record["message"]["params"]["changes"]}


@pytest.mark.everyday("auto")
@both_ways
def test_the_server_follows_random_changes_to_the_tree(box, watch):
    box.configure(watch=watch)
    names, chance = [f"n{number}" for number in range(6)], random.Random(1)
    user = box.file("a", "".join(f"use {name}\n" for name in names))
    chat, top = box.chat(), user.parent / "src"

    def place():
        return top.joinpath(*chance.choices("xy", k=chance.randrange(3)))

    for step in range(150):
        files = sorted(top.rglob("*.mock"))
        match chance.choice(["create", "create", "rewrite", "replace", "delete", "move", "prune", "open"]):
            case "rewrite" if files:  # in place, and to the same size
                write(chance.choice(files), f"def {chance.choice(names)}\n")
            case "replace" if files:
                write(top / "draft", f"def {chance.choice(names)}\n").replace(chance.choice(files))
            case "delete" if files:
                chance.choice(files).unlink()
            case "move" if (folder := place()).is_dir() and folder != top:
                folder.rename(top / f"moved{step}")
            case "prune":
                shutil.rmtree(place(), ignore_errors=True)
            case "open" if files:
                assert chat.check(chance.choice(files)).clean
            case _:
                write(place() / f"{step}.mock", f"def {chance.choice(names)}\n")
        if chance.random() < 0.6:
            defined = {file.read_text().split()[1] for file in top.rglob("*.mock")}
            assert messages(chat.check(user)) == [f"{n} is not defined" for n in names if n not in defined]
    assert len(box.records("start")) == 1


@pytest.mark.everyday
@in_one_fleet
@both_ways
def test_a_write_through_a_hard_link_elsewhere_is_noticed(box, watch):
    box.configure(watch=watch)
    user, chat = box.file("a", "use x\n"), box.chat()
    os.link(outside := write(box.folder / "outside", "def x\n"), user.with_name("library.mock"))
    assert chat.check(user).clean
    write(outside, "def y\n")
    assert messages(chat.check(user)) == ["x is not defined"]


@pytest.mark.everyday
@in_one_fleet
@both_ways
def test_a_rewrite_that_keeps_its_size_and_time_is_noticed(box, watch):
    box.configure(watch=watch)
    chat, user, library = box.chat(), box.file("a", "use x\n"), box.file("a", "def x\n", "library.mock")
    assert chat.check(user).clean
    before = library.stat()
    write(library, "def y\n")
    os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not chat.check(user).clean


@pytest.mark.everyday
@in_one_fleet
@both_ways
def test_a_linked_file_follows_its_target_outside_the_root(box, watch):
    box.configure(watch=watch)
    chat, user, target = box.chat(), box.file("a", "use x\n"), write(box.folder / "outside", "def x\n")
    user.with_name("library.mock").symlink_to(target)
    assert chat.check(user).clean
    write(target, "def other\n")
    assert not chat.check(user).clean


@pytest.mark.everyday
@in_one_fleet
@both_ways
def test_ignored_and_dependency_folders_are_skipped_until_they_are_not(box, watch):
    box.configure(watch=watch)
    root = box.project("a", {".gitignore": "build/\n", "a.mock": "", "env/pyvenv.cfg": ""})
    chat = box.chat()
    chat.check(root / "a.mock")
    for folder in ("build", "node_modules/package", "env", "src"):
        write(root / folder / f"in-{Path(folder).parts[0]}.mock", "")
    chat.check(root / "a.mock")
    assert {name for name in told(box) if name.startswith("in-")} == {"in-src.mock"}
    write(root / ".gitignore", "")
    chat.check(root / "a.mock")
    assert "in-build.mock" in told(box)


def test_changes_beyond_the_kernels_queue_are_found_by_a_rescan(box):
    chat, user = box.chat(), box.file("a", "use x\n")
    assert not chat.check(user).clean
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    noisy = [write(user.with_name(name), "") for name in ("one", "two")]
    for number in range(queue + 1):
        os.chmod(noisy[number % 2], 0o600)  # equal events in a row would be merged
    write(user.with_name("library.mock"), "def x\n")
    assert chat.check(user).clean


def test_open_documents_and_descriptors_are_bounded(box):
    chat, first = box.chat(), box.file("a")
    chat.check(first)
    worker = psutil.Process(box.servers()[0]["worker_pid"])
    descriptors = worker.num_fds()
    root = box.project("a", {f"{number}/a.mock": f"ERROR {number}\n" for number in range(3 * MOST_OPEN)})
    assert len(chat.check(root).diagnostics) == 3 * MOST_OPEN
    until(
        lambda: (
            len(box.records("textDocument/didOpen")) - len(box.records("textDocument/didClose")) <= MOST_OPEN
        )
    )
    assert worker.num_fds() == descriptors


def test_a_config_that_the_server_would_not_reload_replaces_it(box):
    box.configure(servers={"mock": {"restart_on": ["mock*.cfg"]}})
    chat, file = box.chat(), box.file("a")
    chat.check(file)
    write(file.with_name("mock.base.cfg"), "")
    assert chat.check(file).clean
    assert [start["siblings"] for start in box.records("start")] == [0, 0]
    assert "mock.base.cfg changed" in box.events("replaced")[0]["detail"]


@pytest.mark.all_servers
@in_one_fleet
@both_ways
def test_an_ignored_folder_is_followed_once_the_project_imports_from_it(box, watch):
    box.configure(watch=watch)
    root = box.project("a", {".gitignore": "gen/\n", "a.mock": "use x\n", "gen/x.mock": "def x\n"})
    chat, user = box.chat(), root / "a.mock"
    chat.check(user)
    write(root / "gen/x.mock", "def y\n")
    chat.check(user)
    assert "x.mock" not in told(box)
    write(root / "other.mock", "import gen.x\n")
    assert messages(chat.check(user)) == ["x is not defined"]
    shutil.rmtree(root / "gen")
    write(root / "gen/deep/again.mock", "def x\n")
    assert chat.check(user).clean


def test_a_file_is_never_open_when_the_server_hears_of_its_creation(box):
    root, chat = box.project("a", {"a.mock": "HOLD go\n", "gone.mock": "def x\n"}), box.chat()
    kept, gone = root / "a.mock", root / "gone.mock"
    chat.check(write(root / "other.mock", "fine\n"))
    chat.before_edit(kept, gone)
    write(kept, "use x\n")
    gone.unlink()
    # A comparison that runs out of time leaves the deleted file's old text open.
    until(lambda: chat.after_edit(kept, gone, timeout=0.2) and box.records("holding"))
    write(gone, "def x\n")
    box.open_gate("go")
    assert chat.check(kept).clean
    syncs = (f"textDocument/did{each}" for each in ("Open", "Change", "Save", "Close"))
    records = box.records("workspace/didChangeWatchedFiles", *syncs)
    heard = [each["message"] for each in records if gone.as_uri() in str(each)]
    # A change may follow it, if the job looked while the file was still being written.
    creation = {"uri": gone.as_uri(), "type": ChangeKind.CREATED.value}
    (created,) = (at for at, each in enumerate(heard) if creation in each["params"].get("changes", ()))
    assert heard[created - 1]["method"] == "textDocument/didClose"
