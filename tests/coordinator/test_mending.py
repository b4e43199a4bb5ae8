"""The fleet fixes itself when its installation or its ledger goes bad under it."""

import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import psutil
import pytest

import lspfleet
from support.phases import coordinator, until_gone
from support.sandbox import REPOSITORY, is_alive, messages, until, write


class Install:
    """Another installation, with its own copies of lspfleet and of one dependency."""

    def __init__(self, folder):
        self.folder = folder
        venv.create(folder, symlinks=True)
        [self.packages] = folder.glob("lib/python*/site-packages")
        shutil.copytree(REPOSITORY / "lspfleet", self.packages / "lspfleet")
        ours = Path(sysconfig.get_path("purelib"))
        shutil.copytree(ours / "filelock", self.packages / "filelock")
        write(self.packages / "others.pth", str(ours))

    def start_coordinator(self):
        subprocess.run([self.folder / "bin/python", "-P", "-m", "lspfleet", "restart"], check=True)
        return coordinator()

    def reinstall(self, package):
        old = (self.packages / package).rename(self.folder / "old")
        shutil.copytree(old, self.packages / package)


CHANGES = {
    "deleted": lambda install: shutil.rmtree(install.folder),
    "upgraded": lambda install: install.reinstall("lspfleet"),
    "dependency upgraded": lambda install: install.reinstall("filelock"),
    "python gone": lambda install: os.unlink(install.folder / "bin/python"),
}


@pytest.mark.everyday("deleted")
@pytest.mark.parametrize("change", CHANGES)
def test_a_sound_installation_takes_over_with_every_conversation_and_account(box, change):
    install = Install(box.folder / "install")
    old, chat, file = install.start_coordinator(), box.chat(), box.file("a")
    with chat.edit(file):
        file.write_text("ERROR mine\n")
    other, owner = box.file("b", "ERROR found\n"), box.connect().owner("chat")

    old.suspend()  # so that the call is there before its next tick can be
    CHANGES[change](install)
    old.resume()
    assert messages(chat.check(other)) == ["found"]

    assert not is_alive(old.pid) and not box.events("crashed")
    assert box.connect().owner("chat").epoch == owner.epoch
    assert "mine" in chat.account().text()


def test_a_coordinator_without_its_installation_leaves_with_no_call_to_prompt_it(box):
    install = Install(box.folder / "install")
    install.start_coordinator()
    box.chat().check(box.file("a"))
    shutil.rmtree(install.folder)
    until(lambda: not box.processes())
    assert "its installation has changed" in (box.home / "logs/coordinator.log").read_text()


def test_other_packages_may_come_and_go(box):
    install = Install(box.folder / "install")
    first = install.start_coordinator()
    write(install.packages / "another/__init__.py", "")
    os.link(install.packages / "lspfleet/__init__.py", box.folder / "as-uv-shares-it")
    assert box.chat().check(box.file("a")).clean
    assert coordinator() == first


def overwrite(path):
    with open(path, "r+b") as file:
        file.write(b"x" * path.stat().st_size)


DAMAGE = {
    "overwritten": lambda home: [overwrite(home / name) for name in ("fleet.db", "fleet.db-wal")],
    "log overwritten": lambda home: overwrite(home / "fleet.db-wal"),
    "log emptied": lambda home: os.truncate(home / "fleet.db-wal", 0),
    "deleted": lambda home: os.unlink(home / "fleet.db"),
}


@pytest.mark.everyday("overwritten")
@pytest.mark.parametrize("damage", DAMAGE)
def test_with_a_damaged_ledger_status_shows_what_runs_until_the_coordinator_makes_way(box, damage):
    box.chat().check(file := box.file("a"))
    old, [before] = coordinator(), box.servers()
    old.suspend()
    try:
        until(lambda: old.status() == psutil.STATUS_STOPPED)
        DAMAGE[damage](box.home)
        fleet, shown = lspfleet.status(), box.cli("status").stdout
    finally:
        old.resume()
    [server] = fleet["servers"]
    assert (fleet["running"], fleet["coordinator_pid"], server.keys()) == (True, old.pid, before.keys())
    assert all(server[name] == before[name] for name in ("server_id", "root", "pid", "worker_pid"))
    assert "is damaged" in shown and str(file.parent) in shown

    until_gone([old.pid, server["pid"]])
    assert not lspfleet.status()["running"]
    assert box.chat().check(file).clean
    assert len(box.servers()) == 1 and not lspfleet.status()["ledger_problem"]


@pytest.mark.everyday("fleet.db-wal")
@pytest.mark.parametrize("name", ["fleet.db-wal", "fleet.db-shm"])
def test_a_ledger_that_loses_a_side_file_loses_no_conversation(box, name):
    chat, old = box.chat(), coordinator()
    os.unlink(box.home / name)
    until_gone([old.pid])
    assert chat.check(box.file("a")).clean
    assert len(box.servers()) == 1
