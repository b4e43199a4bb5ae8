"""The default fleet keeps its state in the user's home, and takes over the one that was in /tmp."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from lspfleet.files import texts
from support.releases import Release
from support.sandbox import REPOSITORY, is_alive, write

# No variable can move the default fleet, so each process of it is told of scratch folders as it starts.
RELOCATION = """
import pwd
from lspfleet.base import home
home._TEMPORARY = {temporary!r}
real = pwd.getpwuid
pwd.getpwuid = lambda uid: pwd.struct_passwd([*real(uid)[:5], {user!r}, "/bin/sh"])
"""
BEGIN = """
import os, pathlib, lspfleet
from lspfleet.base.home import Home
from lspfleet.writing.journal import Journal
from lspfleet.writing.steps import Write
chat = lspfleet.connect("keeper", detached=True, keep_warm=True).conversation("kept")
with chat.edit("broken.py"):
    pathlib.Path("broken.py").write_text("y: int = 'on the account'\\n")
chat.before_edit("main.py")
pathlib.Path("main.py").write_text("x: int = 'old'\\nz: int = 'new'\\n")
journal, path = Journal(Home(), os.getcwd()), os.path.abspath("half.py")
with journal.locked():
    journal.begin("half a change", [Write(path, b"a = 1\\n", b"b = 1\\n"), Write(path + "i", None, b"")], [])
    pathlib.Path(path).write_text("b = 1\\n")
status = lspfleet.status()
print([status["coordinator_pid"], status["servers"][0]["pid"]])
"""
GO_ON = """
import json, lspfleet
chat = lspfleet.connect("keeper", detached=True).conversation("kept")
report = chat.after_edit("main.py")
print(json.dumps([report.text(), chat.account().text()]))
"""


@pytest.fixture
def run(box):
    """Runs Python for the default fleet of a scratch user, by default with this version."""
    temporary = tempfile.TemporaryDirectory(dir="/tmp")  # a socket's path must be short
    (box.folder / "tmp").symlink_to(temporary.name)
    relocation = RELOCATION.format(temporary=f"{box.folder}/tmp", user=str(box.project("user", {})))
    site = write(box.folder / "site/sitecustomize.py", relocation).parent
    files = {"ty.toml": "", "main.py": "x: int = 'old'\n", "broken.py": "", "half.py": "a = 1\n"}
    root = box.project("project", files)

    def run(*arguments, source=REPOSITORY):
        env = {name: value for name, value in os.environ.items() if name != "LSPFLEET_HOME"}
        env["PYTHONPATH"] = f"{site}:{source}"
        command = [sys.executable, "-P", *arguments]
        done = subprocess.run(command, env=env, cwd=root, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    with temporary:
        yield run
        assert run("-m", "lspfleet", "stop").returncode == 0


def test_the_state_is_in_the_home_and_each_host_has_its_own(box, run):
    ledger = Path(run("-m", "lspfleet", "db").stdout.strip())
    assert ledger.parents[1] == box.folder / "user/.local/state/lspfleet"
    other_host = "from lspfleet.base import home, system; system.machine_identity = lambda: b'other'"
    other = Path(run("-c", f"{other_host}; print(home.Home().ledger)").stdout.strip())
    assert other.parents[1] == ledger.parents[1] and other != ledger


@pytest.mark.linux
def test_the_running_fleet_of_the_last_release_is_taken_over_whole_and_only_once(box, run):
    (box.folder / "release").mkdir()
    release = Release("22d6789", box.folder / "release").folder
    pids = json.loads(run("-c", BEGIN, source=release).stdout)

    report, account = json.loads(run("-c", GO_ON).stdout)
    assert not any(map(is_alive, pids))
    assert (
        '"half a change", was cut short' in report
        and (box.folder / "project/half.py").read_text() == "a = 1\n"
    )
    assert "introduced 1 error" in report and '"new"' in report and "on the account" in account
    assert "from a newer lspfleet. Upgrade" in run("-m", "lspfleet", "check", ".", source=release).stderr

    # An agent's sandbox may be able to write there.
    former = box.folder / f"tmp/lspfleet-{os.getuid()}"
    (former / "fleet.db").unlink()
    write(former / "journals/planted", "")
    assert run("-m", "lspfleet", "restart").returncode == 0
    assert not list(box.folder.glob("user/.local/state/lspfleet/*/journals/planted"))


def test_a_text_that_a_power_cut_has_spoilt_is_not_used(tmp_path):
    whole, spoilt = (tmp_path / texts.store(str(tmp_path), text) for text in (b"whole", b"spoilt"))
    spoilt.write_bytes(b"")
    texts.remove_damaged(str(tmp_path), booted_at=spoilt.stat().st_mtime + 1)
    assert list(tmp_path.iterdir()) == [whole]


_FILL_THE_DISK = """
    mount -t tmpfs -o size=8m,mode=700 none "$LSPFLEET_HOME" || exit 77
    cp ../config.toml "$LSPFLEET_HOME"
    lspfleet check a.mock
    until [ -s "$LSPFLEET_HOME/reserve" ]; do sleep 0.05; done
    lspfleet stop
    cat /dev/zero > "$LSPFLEET_HOME/filler"
    lspfleet check a.mock
    lspfleet stop
"""


@pytest.mark.linux
@pytest.mark.all_servers
def test_a_coordinator_starts_on_a_disk_that_is_full(box):
    root = box.file("a").parent
    shutil.copy(box.home / "config.toml", box.folder)
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", _FILL_THE_DISK], cwd=root, capture_output=True, text=True, timeout=60
    )
    if done.returncode == 77 or done.stderr.startswith("unshare"):
        pytest.skip("a small disk needs a mount namespace")
    assert done.stdout.count("1 file checked: clean") == 2 and "No space left" in done.stderr, done
