"""A journal is on the disk before the first write, and no harm to it goes untold."""

import os
import shutil

import pytest

from lspfleet.base import system
from lspfleet.base.home import Home
from lspfleet.writing import transaction
from lspfleet.writing.journal import Journal
from lspfleet.writing.steps import Move, Write
from support.runs import Run, committed
from support.sandbox import write

OLD, NEW = b"the old text\n", b"the new and longer text\n"


@pytest.fixture
def home(tmp_path):
    return Home(str(tmp_path / "home"))


@pytest.fixture
def files(tmp_path):
    return [write(tmp_path / f"project/{name}", OLD) for name in "abc"]


def writes(files):
    return [Write(str(file), OLD, NEW) for file in files]


def cut_short(home, files, steps, cursor):
    """Returns the journal's file."""
    journal = Journal(home, str(files[0].parent))
    with journal.locked():
        journal.begin("a change", steps, [])
        journal.move_to(cursor)
    [name] = os.listdir(home.journals)
    return os.path.join(home.journals, name)


def test_the_journal_is_synced_before_the_first_write_and_the_files_before_it_goes(home, files, monkeypatch):
    synced = []

    def note(descriptor):
        texts = {file.read_bytes() for file in files}
        synced.append((os.fstat(descriptor).st_ino, texts, os.listdir(home.journals)))

    monkeypatch.setattr(os, "fsync", note)
    transaction.commit(home, str(files[0].parent), "a change", writes(files))
    untouched = [inode for inode, texts, _ in synced if texts == {OLD}]
    assert len(untouched) >= 2 and os.stat(home.journals).st_ino in untouched
    journaled = {inode for inode, texts, journals in synced if texts == {NEW} and journals}
    assert journaled >= {file.stat().st_ino for file in files}


def test_a_journal_that_is_removed_half_way_comes_back(home, files):
    class Cleaned(Write):
        def perform(self, **options):
            shutil.rmtree(home.journals)
            super().perform(**options)

    class Observed(Write):
        def perform(self, **options):
            assert os.listdir(home.journals)
            super().perform(**options)

    steps = [kind(*step) for kind, step in zip((Cleaned, Observed, Cleaned), writes(files), strict=True)]
    transaction.commit(home, str(files[0].parent), "a change", steps)
    assert {file.read_bytes() for file in files} == {NEW} and not os.listdir(home.journals)


@pytest.mark.parametrize("cursor", [0, 2, 4], ids=["behind", "between", "at the end"])
def test_after_a_power_cut_the_cursor_is_not_believed(home, files, monkeypatch, cursor):
    moved = files[0].with_name("moved")
    cut_short(home, files, [*writes(files), Move(str(files[0]), str(moved))], cursor)
    write(files[0], NEW).rename(moved)
    write(files[2], b"\0" * len(NEW))
    monkeypatch.setattr(system, "boot_identity", lambda: "the next boot")
    [notice] = transaction.recover(home, [str(files[0])])
    assert notice.endswith("It is now undone.")
    assert {file.read_bytes() for file in files} == {OLD} and not moved.exists()


DAMAGE = {
    "empty": lambda data: b"",
    "cut off": lambda data: data[:-20],
    "zeros": lambda data: bytes(len(data)),
    "a wrong cursor": lambda data: b"99" + data[12:],
    "a wrong step": lambda data: data.replace(b"Write", b"Wrote"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_journal_is_told_once_in_its_project_and_kept(home, files, tmp_path, damage):
    with open(cut_short(home, files, writes(files), 1), "r+b") as journal:
        data = damage(journal.read())
        journal.seek(0)
        journal.write(data)
        journal.truncate()
    assert transaction.recover(home, [str(tmp_path / "other")]) == []
    [notice] = transaction.recover(home, [str(files[0])])
    assert "may be half made" in notice and os.listdir(home.damaged_journals)
    assert transaction.recover(home, [str(files[0])]) == []
    transaction.commit(home, str(files[0].parent), "the next change", writes(files))


def test_a_journal_that_names_no_project_stops_no_hook_and_doctor_names_it(box):
    stray = write(box.home / "journals" / ("0" * 32), "")
    run = Run(committed(box.project("a", {"a.mock": ""})))
    assert "a.mock:1" in run.shell("echo 'ERROR new' > a.mock")
    assert f"{stray} is the damaged record" in box.cli("doctor", run.root).stdout
