"""Python projects as they are: environments in any place, worktrees, and several projects in a checkout."""

import base64
import hashlib
import os

import pytest

from support.environments import DEPENDENCY, edit, environment, is_untouched, places, worktree
from support.projects import PYTHON, project_for
from support.runs import Run, committed, sh
from support.sandbox import write
from support.tables import in_one_fleet

CHECKERS = ["ty", "pyright"]
NEEDS_DEP = '[project]\nname = "app"\ndependencies = ["dep>=1"]\n'
GOOD, BAD = "import dep\n\ndep.take(1)\n", "import dep\n\ndep.take(1, 2)\n"
IGNORED = {".gitignore": ".venv\n.claude\n"}


def poetry_place(root):
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(root)).digest())[:8].decode()
    return f"../user/.cache/pypoetry/virtualenvs/app-{digest}-py3.12"


# The project's files, the environment's place, and the runner's variables.
PLACES = {
    "pixi": ({}, ".pixi/envs/default", {}),
    "any name in the project": ({}, "py312", {}),
    "uv's variable": ({}, "../kept", {"UV_PROJECT_ENVIRONMENT": "../kept"}),
    "pyright's config": ({"pyrightconfig.json": {"venvPath": "..", "venv": "named"}}, "../named", {}),
    "poetry": ({"poetry.lock": ""}, poetry_place, {}),
    "conda": ({"environment.yml": "name: lab\n"}, "../user/miniforge3/envs/lab", {}),
    "pyenv": ({".python-version": "3.12\n"}, "../user/.pyenv/versions/3.12.4", {}),
    "our setting": ({".lspfleet.toml": 'environment = "tools/env"'}, "tools/env", {}),
}


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize("server", CHECKERS)
@pytest.mark.parametrize(("files", "place", "variables"), PLACES.values(), ids=PLACES)
def test_the_environment_is_found_where_its_tool_keeps_it(box, server, files, place, variables):
    root = project_for(box, server, {"pyproject.toml": NEEDS_DEP, "main.py": BAD} | files)
    environment((root / (place(root) if callable(place) else place)).resolve())
    env = {name: each for name, each in os.environ.items() if not name.startswith(("XDG_", "PYENV", "MAMBA"))}
    report = box.chat(env=env | {"HOME": str(root.parent / "user")} | variables).check(root / "main.py")
    assert places(report) == ["main.py:3"] and report.files[0].status == "checked"


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", CHECKERS)
def test_a_missing_package_is_named_once_and_is_not_the_agents_fault(box, server):
    files = {"pyproject.toml": NEEDS_DEP, "uv.lock": "", "main.py": "", "other.py": GOOD, "apart.py": ""}
    root = committed(project_for(box, server, files | IGNORED))
    site, run = environment(root / ".venv", {}), Run(root)
    assert run.edit("apart.py", "x = 1\n") == ""
    told = run.edit("main.py", GOOD)
    assert "the environment .venv lacks dep" in told and "`uv sync" in told and "error" not in told
    assert run.edit("other.py", BAD) == run.shell("echo 'import dep' > third.py") == run.stop() == ""
    assert not box.chat().check(root / "other.py").clean

    for name, text in DEPENDENCY.items():
        write(site / name, text)
    assert places(box.chat().check(root)) == ["other.py:3"]


def test_what_was_written_blind_is_judged_at_the_end_once_the_package_is_there(box):
    root = committed(project_for(box, "ty", {"pyproject.toml": NEEDS_DEP, "main.py": GOOD} | IGNORED))
    run = Run(root)
    assert "checks no use of what is missing" in run.edit("main.py", BAD)
    environment(root / ".venv")
    assert "main.py:3:" in run.stop()


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", CHECKERS)
def test_an_import_that_no_install_would_fix_is_the_agents_fault(box, server):
    files = {"pyproject.toml": NEEDS_DEP, "main.py": "import helper\n", "helper.py": "", "new.py": ""}
    root = project_for(box, server, files)
    with box.chat().edit(root / "helper.py") as made:
        (root / "helper.py").unlink()
    assert places(made.report) == ["main.py:1"]
    environment(root / ".venv")
    assert places(edit(box, root, "new.py", "import dep.nothing\nimport nowhere\n")) == [
        "new.py:1",
        "new.py:2",
    ]


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", CHECKERS)
def test_a_file_whose_import_failed_before_is_not_clean(box, server):
    library = {"kit/library.py": PYTHON.good, "apart.py": ""}
    root = project_for(box, server, library | {"tests/test_it.py": PYTHON.calling})
    assert edit(box, root, "apart.py", "x = 1\n").clean
    report = edit(box, root, "kit/library.py", PYTHON.changed)
    assert not report.clean and "test_it.py" in report.text() and "cannot resolve `library`" in report.text()
    report = edit(box, root, "tests/test_it.py", PYTHON.calling + "x = 1\n")
    assert [(each.status, each.blind) for each in report.files] == [("unconfirmed", "import")]

    write(root / "pytest.ini", "[pytest]\npythonpath = kit\n")
    assert places(box.chat().check(root / "tests")) == ["test_it.py:3"]


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", CHECKERS)
def test_a_relative_import_that_fails_is_nothing_to_install(box, server):
    text = "from .gone import greet\n"
    root = project_for(box, server, {"kit/__init__.py": "", "kit/user.py": text})
    said = edit(box, root, "kit/user.py", text + "greet()\n").text()
    assert "cannot resolve `.gone`" in said and "Fix the import" in said and "Install" not in said


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", CHECKERS)
def test_a_script_is_checked_with_the_packages_of_its_inline_metadata(box, server, monkeypatch):
    monkeypatch.setenv("UV_CACHE_DIR", str(box.folder / "uv"))
    script = '# /// script\n# dependencies = ["dep"]\n# ///\n'
    root = project_for(box, server, {"tools/my_job.py": script})
    report = edit(box, root, "tools/my_job.py", script + BAD)
    assert not places(report) and "`uv sync --script tools/my_job.py`" in report.text()
    environment(box.folder / "uv/environments-v2/my-job-0123456789abcdef")
    assert places(box.chat().check(root)) == ["my_job.py:6"]


@pytest.mark.everyday("plain-.claude/worktrees/one-ty")
@pytest.mark.parametrize("server", CHECKERS)
@pytest.mark.parametrize("place", [".claude/worktrees/one", "../beside"])
@pytest.mark.parametrize(
    "config",
    ["", '[tool.pyright]\nvenvPath = "."\nvenv = ".venv"\n[tool.ty.environment]\npython = ".venv"\n'],
    ids=["plain", "named"],
)
def test_a_worktree_borrows_packages_but_never_the_main_checkouts_sources(box, server, place, config):
    sources = {"main.py": GOOD, "code/library.py": PYTHON.good, "user.py": PYTHON.calling}
    root = committed(project_for(box, server, {"pyproject.toml": NEEDS_DEP + config} | sources | IGNORED))
    environment(root / ".venv", DEPENDENCY | {"app.pth": f"{root}/code\n"})
    own = worktree(root, place)
    assert places(edit(box, own, "main.py", BAD)) == ["main.py:3"]
    assert places(edit(box, own, "code/library.py", PYTHON.changed)) == ["user.py:3"]
    (own / "code/library.py").unlink()
    assert places(box.chat().check(own / "user.py")) == ["user.py:1"]
    assert box.chat().check(root / "user.py").clean and is_untouched(own)


def test_a_worktree_with_another_lock_file_borrows_nothing_and_doctor_says_so(box):
    files = {"pyproject.toml": NEEDS_DEP, "uv.lock": "version = 1\n", "a.py": "", "main.py": GOOD}
    root = committed(project_for(box, "ty", files | IGNORED))
    environment(root / ".venv")
    own = worktree(root, "../beside")
    said = box.cli("why", own / "main.py")
    assert said.returncode == 0 and "project/.venv, because this worktree has none" in said.stdout
    assert "checker     ty 1." in said.stdout and "unresolved  nothing" in said.stdout
    assert "ok      python" in box.cli("doctor", own).stdout

    write(own / "uv.lock", "version = 2\n")
    said = box.cli("why", own / "main.py")
    assert said.returncode == 3 and "unresolved  dep" in said.stdout and "`uv sync" in said.stdout
    assert "uv.lock differs from the main checkout's" in said.stdout
    said = box.cli("doctor", own)
    assert said.returncode == 1 and "problem python: " in said.stdout and "ok      python" not in said.stdout


def monorepo(box, server):
    """`api` names `core` by its path, `web` uses `api`, and `apart` uses nothing."""
    uses = '[project]\nname = "{}"\n[tool.uv.sources]\n{} = {{ path = "{}" }}\n'
    files = {
        "libs/core/pyproject.toml": '[project]\nname = "core"\n',
        "libs/core/src/library.py": PYTHON.good,
        "api/pyproject.toml": uses.format("api", "core", "../libs/core"),
        "api/service.py": PYTHON.calling + PYTHON.fault,
        "web/pyproject.toml": uses.format("web", "api", "../api"),
        "web/page.py": 'from service import greet\n\ngreet("web")\n',
        "apart/pyproject.toml": "",
        "apart/alone.py": "def greet() -> None: ...\n",
    }
    root = project_for(box, server, files | IGNORED)
    (root / "pyproject.toml").unlink()
    return committed(root)


@pytest.mark.all_servers
@pytest.mark.parametrize("server", CHECKERS)
def test_a_librarys_edit_is_answered_for_in_its_users_under_a_cap_of_one(box, server):
    root, library = monorepo(box, server), "libs/core/src/library.py"
    box.configure(max_servers=1)
    assert edit(box, root, library, PYTHON.good + "# private\n").clean
    assert len(box.events("spawned")) == 1
    report = edit(box, root, library, PYTHON.changed)
    assert places(report) == ["page.py:3", "service.py:3"] and report.elsewhere_complete
    assert not [each for each in box.events("spawned") if "apart" in str(each)]
    assert len(box.chat().account().errors) == 2
    since = box.cli("check", "--since", "HEAD", root)
    assert since.returncode == 1 and since.stdout.count(": error:") == 2
    assert edit(box, root, library, PYTHON.good).clean and box.chat().account().clean


def test_a_command_in_a_worktree_is_answered_for_in_a_project_that_installed_the_library(box):
    root = monorepo(box, "ty")
    write(root / "apart/alone.py", PYTHON.calling)
    sh(root, "git commit -qam use")
    environment(root / "apart/.venv", {"core.pth": f"{root}/libs/core/src\n"})
    run = Run(worktree(root, "../beside"))
    told = run.shell("sed -i 's/name: str/name: int/' libs/core/src/library.py")
    assert "apart/alone.py:3" in told and "web/page.py:3" in told
    assert "apart/alone.py:3" in run.stop()


def test_an_old_error_that_a_broken_library_hid_in_its_user_is_not_new_when_it_shows_again(box):
    root, library = monorepo(box, "ty"), "libs/core/src/library.py"
    write(root / "api/service.py", PYTHON.calling + "greet(1)\n")
    run = Run(root)
    assert "api/service.py:1" in run.edit(library, PYTHON.good.replace("greet", "hail"))
    assert run.edit(library, PYTHON.good) == run.stop() == ""


@pytest.mark.all_servers
@pytest.mark.parametrize("server", CHECKERS)
@pytest.mark.parametrize("start", ["libs/core/src/library.py", "web/page.py"])
def test_references_and_renames_cross_into_the_users(box, server, start):
    root, chat = monorepo(box, server), box.chat()
    found = chat.references(root / start, symbol="greet")
    names = [os.path.basename(each.path) for each in found]
    assert found.complete and sorted(names) == ["library.py", *["page.py"] * 2, *["service.py"] * 2]
    change = chat.rename(root / start, symbol="greet", new_name="hail", apply=True)
    assert change.complete and not places(change.report)
    assert sh(root, "git grep -l greet").stdout == "apart/alone.py\n"


@pytest.mark.everyday("pyright")
@pytest.mark.parametrize("server", ["pyright"])
def test_a_config_above_the_root_holds_unless_it_leaves_that_folder_out(box, server):
    config = '[tool.pyright]\ntypeCheckingMode = "strict"\nexclude = ["two"]\n'
    root = project_for(box, server, {"pyproject.toml": config, "one/setup.cfg": "", "two/setup.cfg": ""})
    untyped = "def f(a):\n    return a\n"
    assert "a.py:1" in places(edit(box, root, "one/a.py", untyped))
    assert edit(box, root, "two/a.py", untyped).clean


def test_only_tests_may_import_from_pytests_path(box):
    config = '[tool.pytest.ini_options]\npythonpath = ["tests/support"]\n'
    root = project_for(box, "ty", {"pyproject.toml": config, "tests/support/fakes.py": "x = 1\n"})
    assert edit(box, root, "tests/test_app.py", "import fakes\n").clean
    assert edit(box, root, "tests/support/more.py", "import fakes\n").clean
    report = edit(box, root, "app.py", "from fakes import x\n")
    assert not report.clean and "`fakes` is found only through pytest's `pythonpath`" in report.text()


def test_a_generated_module_that_a_worktree_lacks_is_not_the_agents_fault(box):
    files = {"app/__init__.py": "", "app/_version.py": "v = 1\n", ".gitignore": "_version.py\n"}
    root = committed(project_for(box, "ty", files | {"ty.toml": ""}))
    run = Run(worktree(root, "../tree"))
    assert "app/_version.py is generated" in run.edit("app/new.py", "from app._version import v\n")
    assert run.stop() == ""
    assert "new.py:1:" in run.edit("app/new.py", "from app._misspelt import v\n")
