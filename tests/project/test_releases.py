"""The two promises: what was released keeps working, and what it stored opens whole."""

import contextlib
import os
import re
import signal
import sqlite3
import subprocess
import sys

import psutil
import pytest

import lspfleet
from lspfleet.base import processes
from lspfleet.coordinator.state.migrations import FORMAT_VERSION
from lspfleet.version import VERSION
from support.old_sqlite import with_sqlite
from support.releases import RELEASES, Release, python
from support.sandbox import REPOSITORY, messages, write

EVERY = pytest.mark.parametrize("release", RELEASES, indirect=True)
MIGRATED = pytest.mark.parametrize(
    "release", [commit for commit, format in RELEASES.items() if format < FORMAT_VERSION], indirect=True
)
FIRST = pytest.mark.parametrize("release", list(RELEASES)[:1], indirect=True)


@pytest.fixture(scope="module")
def release(request, tmp_path_factory):
    return Release(request.param, tmp_path_factory.mktemp("release"))


@EVERY
def test_every_command_flag_and_argument_is_still_there(release):
    listing = """
import argparse, dataclasses, inspect, lspfleet, lspfleet.aio
from lspfleet.cli.commands import parser
[commands] = [each for each in parser()._actions if isinstance(each, argparse._SubParsersAction)]
print(*(f"{name}{flag}" for name, each in commands.choices.items() for flag in each._option_string_actions))
for module in (lspfleet, lspfleet.aio):
    for name in lspfleet.__all__:
        thing = getattr(module, name, None)
        members = vars(thing).items() if inspect.isclass(thing) else ()
        for member, value in [("", thing), *(each for each in members if not each[0].startswith("_"))]:
            print(label := f"{module.__name__}.{name}.{member}")
            if inspect.isfunction(value) or dataclasses.is_dataclass(value) and inspect.isclass(value):
                for index, each in enumerate(inspect.signature(value).parameters.values()):
                    place = "" if each.kind is each.KEYWORD_ONLY else index
                    print(f"{label}({each.name},{place},{each.default is each.empty})")
"""
    assert set(release.python("-c", listing).split()) <= set(python("-c", listing).split())


LEAVE_STATE = """
import pathlib, lspfleet
chat = lspfleet.connect("keeper", detached=True).conversation("kept")
chat.begin_turn()
chat.before_edit("a.mock", "new.mock", "b.slow")
for name in ("a.mock", "new.mock", "b.slow"):
    pathlib.Path(name).write_text("ERROR old\\nERROR fresh\\n")
print(chat.after_edit("b.slow", wait=0).files[0].status, chat.epoch)
"""


@pytest.fixture
def stored(box, release):
    """A project, after the released version has left its ledger and its saved texts."""
    box.mock("slow", start_gate="go")
    root = box.project("a", {"a.mock": "ERROR old\n", "b.slow": "ERROR old\n"})
    with box.without_allowances():
        assert release.python("-c", LEAVE_STATE, cwd=root) == "pending 1\n"
        release.python("-m", "lspfleet", "stop")
    box.open_gate("go")
    return root


def check_all_is_there(box, root):
    chat = box.connect("keeper", detached=True).conversation("kept")
    assert [(each["epoch"], each["state"]) for each in lspfleet.status()["conversations"]] == [(1, "turn")]
    assert box.events("claimed") and not box.events("rebuilt")
    report = chat.after_edit(root / "a.mock", root / "new.mock", owed=True)
    assert all(file.new_only for file in report.files)
    assert {os.path.basename(file.path): messages(file) for file in report.files} == {
        "a.mock": ["fresh"],
        "new.mock": ["old", "fresh"],
        "b.slow": ["fresh"],
    }


def schema(db):
    """Without its comments and its layout."""
    rows = db.execute("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL")
    return {name: re.findall(r"\w+|\S", re.sub("--.*", "", sql)) for name, sql in rows}


@pytest.mark.everyday("6a8cbb3")
@EVERY
def test_its_ledger_and_saved_texts_are_migrated_to_exactly_our_schema(box, stored):
    check_all_is_there(box, stored)
    with (
        contextlib.closing(sqlite3.connect(":memory:")) as fresh,
        contextlib.closing(sqlite3.connect(box.home / "fleet.db")) as migrated,
    ):
        fresh.executescript((REPOSITORY / "schema.sql").read_text())
        assert schema(migrated) == schema(fresh)
        assert {each.execute("PRAGMA user_version").fetchone()[0] for each in (fresh, migrated)} == {
            FORMAT_VERSION
        }


@pytest.mark.all_servers
@FIRST
def test_its_ledger_is_migrated_on_the_oldest_sqlite(box, stored):
    assert box.cli("restart", env=with_sqlite("3.34.0", box.folder)).returncode == 0
    migrating = psutil.Process(lspfleet.status()["coordinator_pid"])
    assert any("/3.34.0/lib/libsqlite3" in each.path for each in migrating.memory_maps())
    check_all_is_there(box, stored)
    assert migrating.is_running()


DIE_AT_STATEMENT = """
import itertools, os, sqlite3, sys, time
from lspfleet.coordinator.state import ledger, migrations
count = itertools.count(1)
def migrate(db, *rest):
    db.set_trace_callback(lambda _: next(count) == int(sys.argv[2]) and os.kill(os.getpid(), 9))
    migrations.migrate(db, *rest)
    db.set_trace_callback(None)
ledger.migrate = migrate
ledger.Ledger(sys.argv[1], time.time, lambda: None).close()
"""


@pytest.mark.everyday("22d6789")
@MIGRATED
def test_a_kill_at_any_statement_of_a_migration_leaves_the_earlier_format_whole(box, stored):
    def dump():
        with contextlib.closing(sqlite3.connect(box.home / "fleet.db")) as db:
            return db.execute("PRAGMA user_version").fetchone(), list(db.iterdump())

    before, kills = dump(), 0
    while code := subprocess.call(
        [sys.executable, "-c", DIE_AT_STATEMENT, box.home / "fleet.db", str(kills + 1)]
    ):
        assert code == -signal.SIGKILL and dump() == before
        kills += 1
    assert kills > 3
    check_all_is_there(box, stored)


@pytest.mark.everyday
@FIRST
def test_a_migration_that_fails_keeps_the_ledger(box, stored):
    with contextlib.closing(sqlite3.connect(box.home / "fleet.db")) as db:
        db.execute("CREATE TABLE told (x)")
        assert "It is left as it was" in box.cli("check", stored / "a.mock").stderr
        db.execute("DROP TABLE told")
    check_all_is_there(box, stored)


@pytest.mark.everyday("6a8cbb3")
@EVERY
def test_its_config_and_its_whole_catalog_load(box, release):
    settings = 'elsewhere_seconds = 9\nwatch = "scan"\nmax_servers = 2\n'
    write(box.home / "config.toml", settings + (release.folder / "lspfleet/config/catalog.toml").read_text())
    assert (lspfleet.status()["config_problems"], lspfleet.status()["max_servers"]) == ([], 2)


@pytest.mark.everyday("6a8cbb3")
@EVERY
@pytest.mark.linux  # the first release has no portable side, and names processes in Linux's way
def test_its_coordinator_is_replaced_and_its_runners_are_told_to_upgrade(box, release):
    claim = "import lspfleet; lspfleet.connect('keeper', detached=True).conversation('kept')"
    with box.without_allowances():
        release.python("-c", claim)
    earlier = psutil.Process(box.sql("SELECT coordinator_pid FROM fleet")[0]["coordinator_pid"])
    assert box.chat().check(box.file("a")).clean
    assert lspfleet.status()["version"] == VERSION and not processes.is_alive(earlier)
    assert "kept" in {each["conversation"] for each in lspfleet.status()["conversations"]}
    refused = f"try:\n    {claim}\nexcept Exception as error:\n    print(error)"
    assert "Upgrade this install" in release.python("-c", refused)


def test_a_ledger_from_a_later_version_is_refused_and_left_as_it_is(box):
    script = f"PRAGMA journal_mode = WAL; PRAGMA user_version = {FORMAT_VERSION + 1}; CREATE TABLE later (x)"
    later = f"import os, sqlite3, sys; (db := sqlite3.connect(sys.argv[1])).executescript({script!r})"
    later += "; os._exit(0)"
    python("-c", later, box.home / "fleet.db")
    stored = {name: (box.home / name).read_bytes() for name in ("fleet.db", "fleet.db-wal")}
    done = box.cli("check", box.file("a"))
    assert done.returncode == 3 and "from a newer lspfleet. Upgrade" in done.stderr
    assert stored == {name: (box.home / name).read_bytes() for name in stored}
