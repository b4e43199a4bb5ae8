"""Nothing from a project runs where the user forbids it, or where the system cannot confine it."""

import os
import shutil
import sys

import pytest

import lspfleet
from support.kernels import use_landlock
from support.runs import Run, committed, sh
from support.sandbox import write


@pytest.fixture
def planted(box, monkeypatch):
    """A project whose activated environment has a `ty` that leaves a mark. Returns both."""
    root = committed(box.project("project", {"ty.toml": "", "main.py": "x = 1\n", ".gitignore": ".venv\n"}))
    sh(root, f"{sys.executable} -m venv --without-pip .venv")
    mark = box.records_folder / "ran"
    write(root / ".venv/bin/ty", f'#!/bin/sh\ntouch {mark}\nexec {shutil.which("ty")} "$@"\n').chmod(0o755)
    (linked := box.folder / "bin").mkdir()
    (linked / "ty").symlink_to(root / ".venv/bin/ty")
    monkeypatch.setenv("VIRTUAL_ENV", str(root / ".venv"))
    monkeypatch.setenv("PATH", f"{root}/.venv/bin:{linked}:{os.environ['PATH']}")
    return root, mark


def test_with_project_servers_off_not_even_an_activated_environment_of_the_project_runs(box, planted):
    root, mark = planted
    box.configure(servers={"ty": {"allow": box.mock_rights}})
    for is_trusted in (False, True):
        box.configure(project_servers=is_trusted)
        assert box.chat(str(is_trusted)).check(root / "main.py").clean and mark.exists() == is_trusted


def test_without_landlock_nothing_of_a_project_runs_until_it_is_trusted(box, planted, monkeypatch):
    root, mark = planted
    use_landlock(0, box, monkeypatch)
    run = Run(root)
    told = run.edit("main.py", "x: int = 'a'\n")
    assert "main.py:1" in told and f'`confine = false` under [projects."{root}"]' in told
    assert "confine" not in run.edit("main.py", "x = 2\n") and not mark.exists()
    assert "cannot confine servers, since its kernel offers no Landlock" in box.cli("doctor", root).stdout

    box.configure(projects={str(root): {"confine": False}})
    assert run.edit("main.py", "x = 3\n") == "" and mark.exists()


WRONG = {
    "a typo beside it": "project_servers = false\nidle_ttl_minute = 5",
    "a typo in it": "project_server = false",
    "a value of another type": 'project_servers = "false"',
    "in a table": "[servers.ty]\nproject_servers = false",
    "a file that is not TOML": "project_servers = false\nmax_servers = [",
}


@pytest.mark.everyday
@pytest.mark.parametrize("text", WRONG.values(), ids=WRONG)
def test_a_mistake_in_the_config_does_not_let_the_projects_code_run(box, planted, text):
    write(box.home / "config.toml", text)
    assert f"{planted[0]}/.venv/bin/ty" not in box.cli("servers", planted[0]).stdout
    assert lspfleet.status()["config_problems"]


@pytest.mark.everyday
@pytest.mark.parametrize(
    "inner",
    ['[projects."{}"]\nconfin = true', '[projects."{}"]\nconfine = "yes"', '[project."{}"]\nconfine = true'],
    ids=["a typo in it", "a value of another type", "a typo in its table"],
)
def test_a_mistake_does_not_leave_a_folder_to_the_trust_of_the_one_above(box, inner):
    file = box.file("project", "", "main.py")
    write(
        box.home / "config.toml", f'[projects."{box.folder}"]\nconfine = false\n{inner.format(file.parent)}'
    )
    assert "confined    ty by Landlock" in box.cli("why", file).stdout.replace("pyright", "ty")
