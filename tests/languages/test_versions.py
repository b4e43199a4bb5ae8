"""Projects pin old checkers. The lowest version that the catalog allows works, and a lower one says so."""

import json
import os

import pytest

from lspfleet.config.versions import installed_version, is_older
from support import conformance
from support.environments import edit, places
from support.projects import PYTHON, TYPESCRIPT, project_for
from support.runs import Run, committed
from support.runs import places as told_places
from support.sandbox import SERVERS, write

LOWEST = SERVERS / "lowest"
# By server, the folder with its lowest version.
FOLDERS = {
    "mypy": LOWEST / "mypy/bin",
    "ruff": LOWEST / "ruff/bin",
    "pyright": LOWEST / "pyright/node_modules/.bin",
    "typescript-language-server": LOWEST / "typescript-language-server/node_modules/.bin",
    "eslint": LOWEST / "eslint/node_modules/.bin",
}
SERVER_ENTRIES = conformance.CATALOG["servers"]


@pytest.mark.all_servers
@pytest.mark.parametrize("server", FOLDERS)
def test_the_lowest_version_conforms(server, tmp_path):
    entry = SERVER_ENTRIES[server]
    if lowest := entry.get("lowest_version"):
        assert installed_version(str(FOLDERS[server] / entry["command"][0]), server) == lowest
    if needed := entry.get("node_package"):
        manifest = json.loads((FOLDERS[server].parent / needed["name"] / "package.json").read_text())
        assert manifest["version"].startswith(f"{needed['at_least']}.")
    steps = conformance.results(server, tmp_path.resolve(), first=FOLDERS[server])["steps"]
    assert not [each for each in steps if each["verdict"] in ("fail", "unproved")]


@pytest.mark.all_servers
def test_the_first_pyright_that_answers_pulls_conforms(tmp_path):
    first = LOWEST / "pyright-pulls/node_modules/.bin"
    steps = conformance.results("pyright", tmp_path.resolve(), first=first)["steps"]
    assert not [each for each in steps if each["verdict"] in ("fail", "unproved")]


@pytest.mark.all_servers
@pytest.mark.parametrize("server", ["mypy", "pyright", "typescript-language-server"])
def test_the_lowest_version_follows_files_that_come_change_and_go(box, monkeypatch, server):
    monkeypatch.setenv("PATH", f"{FOLDERS[server]}{os.pathsep}{os.environ['PATH']}")
    sample = TYPESCRIPT if "script" in server else PYTHON
    ending = os.path.splitext(sample.caller)[1]
    files = {sample.library: sample.good, sample.caller: sample.calling, f"old{ending}": sample.fault}
    root = committed(project_for(box, "pyright" if server == "mypy" else server, files))
    if server == "mypy":
        box.configure(languages={"python": {"servers": ["mypy"]}})
    run = Run(root)
    assert run.edit(f"new{ending}", sample.calling) == ""
    assert told_places(run.edit(sample.library, sample.changed)) == [f"main{ending}:3", f"new{ending}:3"]
    assert "error:" not in run.shell(f"git checkout -q {sample.library} && rm old{ending} new{ending}")
    assert box.chat().check(root).clean
    assert told_places(run.shell(f"rm {sample.library}")) == [f"main{ending}:1"]


@pytest.mark.all_servers
@pytest.mark.parametrize("part", ["typescript-language-server", "typescript-5.4"])
def test_an_old_typescript_tells_what_a_deletion_broke(box, monkeypatch, part):
    monkeypatch.setenv("PATH", f"{LOWEST / part}/node_modules/.bin{os.pathsep}{os.environ['PATH']}")
    files = {"library.ts": TYPESCRIPT.good, "main.ts": TYPESCRIPT.calling}
    run = Run(committed(project_for(box, "typescript-language-server", files)))
    assert told_places(run.shell("rm library.ts")) == ["main.ts:1"]


def fake_package(root, name, version, program=None):
    write(root / "node_modules" / name / "package.json", json.dumps({"name": name, "version": version}))
    if program:
        write(root / "node_modules" / name / "main", "#!/bin/sh\nexit 1\n").chmod(0o755)
        (root / "node_modules/.bin").mkdir(exist_ok=True)
        (root / "node_modules/.bin" / program).symlink_to(f"../{name}/main")


def test_a_checker_that_is_too_old_is_named_with_the_projects_own_remedy(box):
    root = project_for(box, "typescript-language-server", {"package.json": "{}", "pnpm-lock.yaml": ""})
    fake_package(root, "typescript", "4.8.4")
    report = edit(box, root, "a.ts", "export {};\n")
    assert not report.clean
    assert (
        "is version 4.8.4, and 4.9 or newer is needed (run `pnpm add -D 'typescript@^4.9'`)" in report.text()
    )


def test_a_wrapper_that_is_too_old_gives_way_to_another_copy(box):
    files = {"package.json": "{}", "library.ts": TYPESCRIPT.good, "main.ts": TYPESCRIPT.calling}
    root = project_for(box, "typescript-language-server", files)
    fake_package(root, "typescript-language-server", "4.3.3", "typescript-language-server")
    assert places(edit(box, root, "library.ts", TYPESCRIPT.changed)) == ["main.ts:3"]


def test_a_server_that_shows_its_age_only_as_it_runs_is_never_clean(box):
    box.configure(servers={"ty": {"lowest_version": "99.0"}})
    root = project_for(box, "ty", {"a.py": ""})
    program = write(box.folder / "bin/ty", f'#!/bin/sh\nexec {SERVERS.parents[1]}/.venv/bin/ty "$@"\n')
    program.chmod(0o755)
    env = os.environ | {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    report = box.chat(env=env).check(root / "a.py")
    assert not report.clean and "and 99.0 or newer is needed" in report.text()


@pytest.mark.parametrize(
    ("older", "newer"), [("1.9", "1.13"), ("4", "4.9"), ("5.4.0-beta", "5.4.4"), ("1.1.99", "1.1.380")]
)
def test_versions_are_compared_by_their_numbers(older, newer):
    assert is_older(older, newer) and not is_older(newer, older) and not is_older(f"{newer}.0", newer)
