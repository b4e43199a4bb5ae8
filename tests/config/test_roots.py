"""Which root and which server a file gets."""

import subprocess

import pytest

from lspfleet.base.home import Home
from lspfleet.config.project import Project
from lspfleet.config.settings import ConfigFile
from support.sandbox import MOCK, messages, write


def roots_of(box, *files):
    return {file.root for file in box.chat().check(*files).files}


@pytest.fixture
def mocked(box):
    """The built-in languages, all served by the mock."""
    box.configure(languages={name: {"servers": ["mock"]} for name in ("python", "typescript", "go", "rust")})
    return box


@pytest.mark.everyday("cargo")
@pytest.mark.parametrize(
    ("top", "text", "member", "source"),
    [
        pytest.param("Cargo.toml", '[workspace]\nmembers = ["*"]\n', "Cargo.toml", "src/lib.rs", id="cargo"),
        pytest.param("package.json", '{"workspaces": ["*"]}', "package.json", "index.ts", id="npm"),
        pytest.param("pnpm-workspace.yaml", "", "tsconfig.json", "index.ts", id="pnpm"),
        pytest.param("go.work", "go 1.22\n", "go.mod", "main.go", id="go"),
        pytest.param("pyproject.toml", "\ufeff[tool.uv.workspace]\r\n", "pyproject.toml", "app.py", id="uv"),
    ],
)
def test_the_members_of_a_workspace_share_one_server(mocked, top, text, member, source):
    root = mocked.project("repo", {f"{name}/{file}": "" for name in "abc" for file in (member, source)})
    sources = [root / name / source for name in "abc"]
    assert roots_of(mocked, *sources) == {str(root / name) for name in "abc"}
    write(root / top, text)
    assert roots_of(mocked, *sources) == {str(root)}
    assert len(mocked.servers()) == 1


EXCLUDING = {
    "cargo": ("Cargo.toml", '[workspace]\nmembers = ["*"]\nexclude = ["b"]\n', "Cargo.toml", "lib.rs"),
    "npm": ("package.json", '{"workspaces": ["a"], "scripts": {"b": "cd b"}}', "package.json", "index.ts"),
    "pnpm": ("pnpm-workspace.yaml", "packages:\n  - '**'\n  - '!**/b/**'\n", "package.json", "index.ts"),
    "braces": ("pnpm-workspace.yaml", "packages: ['*', '!{b,c}']", "package.json", "index.ts"),
    "go": ("go.work", "use (\n\t./a\n\t// ./b\n)\n", "go.mod", "main.go"),
    "uv": ("pyproject.toml", '[tool.uv.workspace]\nmembers = ["*"]\nexclude = ["b"]', "setup.cfg", "app.py"),
}


@pytest.mark.parametrize(("top", "text", "member", "source"), EXCLUDING.values(), ids=EXCLUDING)
def test_a_project_that_its_workspace_leaves_out_is_a_root_of_its_own(tmp_path, top, text, member, source):
    for name in (f"a/{member}", f"b/{member}"):
        write(tmp_path / name, "")
    write(tmp_path / top, text)
    config = ConfigFile(Home(str(tmp_path / "fleet"))).config
    language = config.settings.languages[config.detector.language(source)]
    roots = [Project(str(tmp_path / name), language).root for name in "ab"]
    assert roots == [str(tmp_path), str(tmp_path / "b")]


def test_without_a_marker_the_root_is_the_work_tree_or_else_the_folder(mocked):
    file = write(mocked.folder / "repo/src/app.py", "")
    assert roots_of(mocked, file) == {str(file.parent)}
    (mocked.folder / "repo/.git").mkdir()
    write(mocked.folder / "pyproject.toml", "")  # above the work tree, so another project's
    assert roots_of(mocked, file) == {str(mocked.folder / "repo")}


def test_a_worktree_inside_its_repository_is_a_root_of_its_own(box):
    main = box.project("repo", {"library.mock": "def x\n", "user.mock": "use x\n"})
    git = ["git", "-C", main, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "."], ["worktree", "add", "-q", "side"]):
        subprocess.run([*git, *command], check=True)
    write(main / "side/user.mock", "ERROR in the worktree\n")
    assert box.chat("main").check(main).clean
    [file] = box.chat("side").check(main / "side/user.mock").files
    assert (file.root, messages(file)) == (str(main / "side"), ["in the worktree"])


@pytest.mark.everyday("neither")
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        pytest.param({}, "pyright", id="neither"),
        pytest.param({"ty.toml": ""}, "ty", id="ty.toml"),
        pytest.param({"pyproject.toml": "[tool.ty.rules]\n"}, "ty", id="a table for ty"),
        pytest.param({"ty.toml": "", "pyrightconfig.json": "{}"}, "pyright", id="both"),
    ],
)
def test_the_server_that_a_project_configures_is_preferred(box, files, expected):
    root = box.project("a", {"app.py": "", **files})
    assert box.chat().check(root / "app.py").files[0].server == expected


def test_python_works_with_nothing_else_installed(box):
    report = box.chat(env={"PATH": "/nowhere"}).check(box.file("a", "x: int = 'a'\n", "app.py"))
    assert (report.files[0].server, len(report.diagnostics)) == ("ty", 1)


@pytest.mark.everyday("True")
@pytest.mark.parametrize("allowed", [True, False])
def test_a_projects_own_install_is_preferred_unless_that_is_turned_off(box, allowed):
    python, *arguments = box.mock_command()
    box.configure(project_servers=allowed, servers={"mock": {"command": ["mock-ls", *arguments[3:]]}})
    for folder, origin in (("bin", "host"), ("a/node_modules/.bin", "project")):
        script = f'#!/bin/sh\nMOCK_FROM={origin} exec "{python}" "{MOCK}" "$@"\n'
        write(box.folder / folder / "mock-ls", script).chmod(0o755)
    assert box.chat(env={"PATH": str(box.folder / "bin")}).check(box.file("a")).clean
    assert box.records("start")[0]["env"] == {"MOCK_FROM": "project" if allowed else "host"}


def test_nothing_in_a_repository_can_name_a_command(box):
    trap = f'[servers.mock]\ncommand = ["touch", "{box.folder}/ran"]\n'
    names = (
        "config.toml",
        "lspfleet.toml",
        ".lspfleet.toml",
        ".config/lspfleet/config.toml",
        "pyproject.toml",
    )
    root = box.project("a", {"a.mock": "", **dict.fromkeys(names, trap)})
    assert box.cli("check", "a.mock", cwd=root).returncode == 0
    assert not (box.folder / "ran").exists()


def test_runners_share_a_server_unless_a_variable_of_its_key_differs(box):
    box.configure(servers={"mock": {"key_env": ["MOCK_MODE"]}})
    environments = [{"PATH": "/a", "MOCK_OTHER": "1"}, {"PATH": "/b"}, {"MOCK_MODE": "strict"}]
    for number, env in enumerate(environments):
        assert box.chat(f"chat{number}", env=env).check(box.file("a")).clean
    assert sorted(server["slots"] for server in box.servers()) == [1, 2]


@pytest.mark.everyday("a module named setup")
@pytest.mark.parametrize(
    ("files", "root"),
    [
        ({"pyproject.toml": "", "app/__init__.py": "", "app/setup.py": "", "app/the.py": ""}, "."),
        ({"pyproject.toml": "", "lib/setup.py": "", "lib/the.py": ""}, "lib"),
        ({"app/__init__.py": "", "app/cli/__init__.py": "", "app/cli/the.py": ""}, "."),
        ({".venv/pyvenv.cfg": "", "scripts/the.py": ""}, "."),
        ({"package.json": "", "test/tsconfig.json": "", "test/the.ts": ""}, "."),
        ({"go.work": "use ./a\n", "a/go.mod": "", "demo/go.mod": "", "demo/the.go": ""}, "demo"),
        ({"go.work": "use ./a\n", "a/go.mod": "", "a/deep/the.go": ""}, "."),
    ],
    ids=[
        "a module named setup",
        "a real setup.py",
        "a package",
        "a venv",
        "two tsconfigs",
        "no member",
        "a member",
    ],
)
def test_layouts(mocked, files, root):
    top = mocked.project("repo", files)
    assert roots_of(mocked, *top.rglob("the.*")) == {str(top / root)}
