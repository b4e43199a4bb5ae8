"""The settings of one project, in the user's config and in the repository."""

import json

import pytest

from support.environments import edit, places, worktree
from support.projects import PYTHON
from support.runs import committed
from support.sandbox import write
from support.tables import in_one_fleet

FILES = {"pyproject.toml": "", "library.py": PYTHON.good, "main.py": PYTHON.calling}


def why(box, path):
    return json.loads(box.cli("why", "--json", path).stdout)


def test_the_users_entry_holds_in_every_worktree_and_over_the_repositorys_file(box):
    root = committed(box.project("app", FILES | {".lspfleet.toml": 'checkers = { python = "pyright" }'}))
    quiet = {"ty": {"settings": {"ty": {"configuration": {"rules": {"missing-argument": "ignore"}}}}}}
    box.configure(projects={str(root): {"checkers": {"python": "ty"}, "servers": quiet}})
    own = worktree(root, "../beside")
    found = why(box, own / "main.py")
    assert (found["checker"], found["checker_reason"]) == ("ty", "the project's settings name it")
    assert found["settings"] == [f"{own}/.lspfleet.toml", f'[projects."{root}"] in the config']
    assert edit(box, own, "library.py", PYTHON.changed).clean

    other = box.project("other", FILES | {".lspfleet.toml": 'checkers = { python = "ty" }'})
    assert places(edit(box, other, "library.py", PYTHON.changed)) == ["main.py:3"]


def test_a_folder_that_is_left_out_is_neither_checked_nor_swept(box):
    settings = 'exclude = ["old"]\n[checkers]\npython = "ty"\n'
    root = box.project("app", FILES | {"old/use.py": PYTHON.calling, ".lspfleet.toml": settings})
    assert places(edit(box, root, "library.py", PYTHON.changed)) == ["main.py:3"]
    assert [each.status for each in box.chat().check(root / "old/use.py").files] == ["skipped"]


BAD = {
    "a command": ('[servers.ty]\ncommand = ["sh"]', "belongs in the user's own config"),
    "a command as the checker": ('checkers = { python = "/bin/sh" }', "'/bin/sh' is not one of pyright"),
    "an option as a tag": ('build_tags = ["-toolexec=sh"]', "build_tags: Expected"),
    "no confinement": ("confine = false", "belongs in the user's own config"),
    "an allowance": ("allow.network = true", "belongs in the user's own config"),
    "a typo": ('exlude = ["a"]', "did you mean 'exclude'"),
    "no TOML": ("exclude = [", "Invalid value"),
}


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize(("text", "cause"), BAD.values(), ids=BAD)
def test_a_bad_file_in_the_repository_is_named_and_passed_over(box, text, cause):
    root = box.project("app", {".lspfleet.toml": text, "a.mock": "fine\n"})
    report = box.chat().check(root / "a.mock")
    [warning] = report.warnings
    assert report.clean and warning.startswith(f"{root}/.lspfleet.toml") and cause in warning


def test_a_file_with_a_byte_order_mark_and_crlf_counts(box):
    root = box.project("app", FILES)
    write(root / ".lspfleet.toml", '\ufeff[checkers]\r\npython = "ty"\r\n')
    assert why(box, root / "main.py")["checker"] == "ty"
