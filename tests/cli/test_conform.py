"""lspfleet conform: on every tested server, and on mocks that it must catch."""

import json
import os
import re
import signal
import subprocess

import psutil
import pytest

from support import conformance
from support.sandbox import LSPFLEET, until, write
from support.tables import in_one_fleet, in_one_fleet_with

SAMPLE = """
[mock]
file = "library.mock"
good = "def x\\n"
bad = "def x\\nERROR one\\n"
caller = "user.mock"
calling = "use x\\n"
changed = "def y\\n"
files = { "mock.root" = "" }
"""


@pytest.fixture(autouse=True)
def leaves_nothing(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    yield
    homes = (each.info["environ"] or {} for each in psutil.process_iter(["environ"]))
    assert not [
        each
        for each in homes
        if "lspfleet-conform-" in each.get("LSPFLEET_HOME", "").partition(str(tmp_path))[2]
    ]
    assert not list(tmp_path.glob("**/lspfleet-conform-*"))


def conform(box, sample=SAMPLE):
    done = box.cli("conform", "mock", "--json", "--samples", write(box.folder / "samples.toml", sample))
    return done.returncode, {each["step"]: each["verdict"] for each in json.loads(done.stdout)["steps"]}


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", conformance.TESTED)
def test_the_manual_has_each_servers_results(box, server):
    """`tools/conformance SERVER` writes them."""
    found = conformance.results(server, box.folder)
    assert "fail" not in [each["verdict"] for each in found["steps"]], found
    assert conformance.row(found) == conformance.rows_in_the_manual()[server]


def test_the_manual_lists_the_tested_servers_and_counts_those_that_pass():
    rows = conformance.rows_in_the_manual()
    passing = [name for name, row in rows.items() if re.search(r"\| pass[ .]", row) and "pass and" not in row]
    assert list(rows) == conformance.TESTED
    assert len(passing) >= 26 and {"jdtls", "lua-language-server", "intelephense"} <= set(passing)


def test_a_users_own_server_and_sample_are_tried_apart_from_their_fleet(box):
    status, steps = conform(box)
    assert steps.pop("broken config") == steps.pop("worktrees") == "n/a"
    assert (status, set(steps.values())) == (0, {"pass"})
    assert os.listdir(box.home) == ["config.toml"]


@pytest.mark.all_servers
@in_one_fleet_with("blind")
@pytest.mark.parametrize(
    ("options", "more", "status", "step", "verdict"),
    [
        pytest.param({"quirks": ["blind"]}, "", 1, "error", "fail", id="blind"),
        pytest.param({"quirks": ["reads-disk"]}, "", 1, "caller", "fail", id="reads the disk"),
        pytest.param(
            {}, 'broken_config = { "mock.rc" = "{" }', 1, "broken config", "fail", id="a broken config"
        ),
        pytest.param({"diagnostics": "unversioned"}, "", 3, "fix", "unproved", id="no versions"),
    ],
)
def test_a_false_clean_fails_and_a_lack_of_proof_is_named(box, options, more, status, step, verdict):
    box.mock(**options)
    exited, steps = conform(box, SAMPLE + more)
    assert (exited, steps[step]) == (status, verdict)


def test_a_server_that_takes_names_from_another_worktree_fails(box):
    box.configure(servers={"mock": {"keeps_folders_apart": True}})
    status, steps = conform(box)
    assert (status, steps["caller"], steps["worktrees"]) == (1, "pass", "fail")


@pytest.mark.everyday("pyrite")
@in_one_fleet
@pytest.mark.parametrize(
    ("server", "sample", "said"),
    [
        pytest.param("pyrite", "", "did you mean 'pyright'", id="an unknown server"),
        pytest.param("mock", "", "no sample for mock", id="no sample"),
        pytest.param("mock", "[mock", "not TOML", id="no TOML"),
        pytest.param(
            "mock", SAMPLE.replace("changed", "chnged"), "did you mean 'changed'", id="a misspelt key"
        ),
        pytest.param(
            "mock", SAMPLE.replace("user.mock", "../user.mock"), "not a path inside", id="a path outside"
        ),
        pytest.param(
            "mock", SAMPLE.replace("library.mock", "library.txt"), "not a mock file", id="another language"
        ),
    ],
)
def test_a_mistake_is_explained(box, server, sample, said):
    done = box.cli("conform", server, "--samples", write(box.folder / "samples.toml", sample))
    assert done.returncode == 2 and said in done.stderr


def test_its_fleet_ends_with_it(box):
    samples = write(box.folder / "samples.toml", SAMPLE.replace("ERROR one", "HOLD never"))
    running = box.spawn(LSPFLEET, "conform", "mock", "--samples", samples, stdout=subprocess.DEVNULL)
    until(lambda: box.records("holding"))
    running.send_signal(signal.SIGTERM)
    assert running.wait() == 130
