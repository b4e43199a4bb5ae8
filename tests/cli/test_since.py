"""lspfleet check --since, and the formats for other programs."""

import json

import pytest

from support.projects import PYTHON, project_for
from support.runs import committed, places, sh
from support.sandbox import LSPFLEET, write
from support.tables import in_one_fleet, in_one_fleet_with

FILES = {
    "kit/library.py": PYTHON.good,
    "app/main.py": PYTHON.calling.replace("library", "kit.library"),
    "app/old.py": "from kit.library import greet\n\ngreet(1)\n",
    ".gitignore": "ignored.py\n",
}
BREAK = "sed -i 's/-> str/-> int/' kit/library.py && echo 'message.upper()' >> app/main.py"


@pytest.mark.everyday("ty")
@in_one_fleet_with("a commit", "a deleted module")
@pytest.mark.parametrize("server", ["ty", "pyright"])
@pytest.mark.parametrize(
    ("work", "paths", "broken"),
    [
        pytest.param("", [], [], id="nothing"),
        pytest.param(
            f"{BREAK} && git commit -qam work", [], ["app/main.py:4", "kit/library.py:2"], id="a commit"
        ),
        pytest.param(BREAK, ["app"], ["app/main.py:4"], id="one folder"),
        pytest.param("rm kit/library.py", ["app/main.py"], ["app/main.py:1"], id="a deleted module"),
        pytest.param(
            "git mv kit/library.py kit/core.py && sed -i s/library/core/ app/*.py",
            [],
            [],
            id="a move with its imports",
        ),
        pytest.param(
            "mv app/old.py older.py && echo 'x: int = \"\"' > new.py",
            [],
            ["new.py:1"],
            id="a moved old error and a new one",
        ),
        pytest.param("sed -i s/greet/salute/ */*.py", [], [], id="a rename everywhere"),
        pytest.param(
            "sed -i 's/$/\\r/' app/old.py && echo '# a remark' >> pyproject.toml",
            [],
            [],
            id="line ends and a remark",
        ),
    ],
)
def test_only_what_the_work_broke_is_listed(box, server, work, paths, broken):
    root = committed(project_for(box, server, FILES))
    sh(root, f"git tag start; {work}")
    done = box.cli("check", "--since", "start", *paths, cwd=root)
    *errors, verdict = done.stdout.splitlines()
    assert [":".join(each.split(":")[:2]) for each in errors] == broken
    assert done.returncode == bool(broken) and verdict.endswith("nothing broke") != bool(broken)


def test_bad_arguments_are_named(box):
    root = box.project("a", {})
    assert "in no git repository" in box.cli("check", "--since", "HEAD", cwd=root).stderr
    committed(root)
    for arguments, cause in (
        (["--since=--all"], "names no commit"),
        (["--since", "HEAD", "absent"], "does not exist"),
        ([], "name a file"),
    ):
        done = box.cli("check", *arguments, cwd=root)
        assert done.returncode == 2 and cause in done.stderr


def test_sarif_and_github_have_each_finding_and_each_gap(box):
    root = committed(box.project("a", {"sub/old.mock": "ERROR old\n"}))
    sh(root, "echo 'ERROR 100% ::error::x' > 'sub/a, b.mock'")
    done = box.cli("check", "--since", "HEAD", "--format", "github", cwd=root / "sub")
    assert done.stdout == (
        "::error file=sub/a%2C b.mock,line=1,endLine=1,col=1,endColumn=22,title=error::100%25 ::error::x\n"
    )
    done = box.cli("check", "sub", "absent.mock", "--format", "sarif", cwd=root)
    [run] = json.loads(done.stdout)["runs"]
    places = [each["locations"][0]["physicalLocation"] for each in run["results"]]
    assert [each["artifactLocation"]["uri"] for each in places] == ["sub/a%2C%20b.mock", "sub/old.mock"]
    assert done.returncode == 1 and not run["invocations"][0]["executionSuccessful"]


@pytest.mark.everyday
@in_one_fleet
@pytest.mark.parametrize(
    ("before", "change"),
    [
        pytest.param("git update-index --skip-worktree a.mock", ": > a.mock", id="a file that git skips"),
        pytest.param("mv a.mock one; : > two; ln -s one a.mock; git add .", "ln -sf two a.mock", id="a link"),
        pytest.param(
            "mkdir part; mv a.mock part; cd part; git init -q; git add .; git commit -qm x; cd ..;"
            " git submodule -q add ./part; git add .",
            ": > part/a.mock",
            id="a submodule",
        ),
    ],
)
def test_no_kind_of_change_is_left_out(box, before, change):
    root = committed(box.project("a", {"a.mock": "def x\n", "b.mock": "use x\n"}))
    sh(root, f"{before}; git commit -qam prepared; {change}")
    assert "b.mock:1:1: error" in box.cli("check", "--since", "HEAD", cwd=root).stdout


ROT13 = "for f in clean smudge; do git config filter.c.$f 'tr a-zA-Z n-za-mN-ZA-M'; done"


def test_a_filter_changes_nothing(box):
    root = project_for(box, "ty", FILES | {".gitattributes": "*.py filter=c\n"})
    sh(root, f"git init -q && {ROT13} && git add -A && git commit -qm start")
    assert box.cli("check", "--since", "HEAD", cwd=root).stdout == "Since HEAD: nothing broke\n"
    sh(root, "echo 'greet(2)' >> app/old.py")
    assert places(box.cli("check", "--since", "HEAD", cwd=root).stdout) == ["app/old.py:4"]


@pytest.mark.everyday("False")
@pytest.mark.parametrize("has_check", [False, True])
def test_inside_a_commits_hook_the_index_is_judged(box, has_check):
    root = committed(project_for(box, "ty", FILES | ({"ty.toml": ""} if has_check else {})))
    write(root / ".git/hooks/pre-commit", f"#!/bin/sh\nexec {LSPFLEET} check --since HEAD\n").chmod(0o755)
    sh(root, "git mv kit/library.py kit/core.py && sed -i s/library/core/ app/*.py && git add app/old.py")
    assert places(sh(root, "git commit -qm half", check=False).stderr) == ["app/main.py:1"]
    assert box.cli("check", "--staged", cwd=root).returncode == 1
    sh(root, "echo 'x: int = \"\"' > unstaged.py && git commit -qam whole")


@pytest.mark.all_servers
def test_a_partial_clone_is_told_how_to_get_what_it_lacks(box):
    root = committed(project_for(box, "ty", FILES))
    sh(root, f"{BREAK} && git commit -qam work && git config uploadpack.allowFilter true")
    sh(root, f"git clone -q --filter=blob:none file://{root} ../ci")
    refused = box.cli("check", "--since", "HEAD~1", cwd=box.folder / "ci")
    assert refused.returncode == 3 and "`git diff --stat HEAD~1`" in refused.stderr
    sh(box.folder / "ci", "git diff --stat HEAD~1")
    assert box.cli("check", "--since", "HEAD~1", cwd=box.folder / "ci").returncode == 1
