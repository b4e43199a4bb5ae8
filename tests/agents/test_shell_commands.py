"""What is read from the text of a shell command."""

import pytest

from lspfleet.base import shell
from lspfleet.base.home import Home
from lspfleet.config.settings import ConfigFile
from lspfleet.coordinator.runs import shell_commands

GIT_CALLS = {
    "plain": ("git checkout other -- a.py", [("checkout", ["other", "a.py"])]),
    "quoted": ("git -C 'a b' merge \"other\"", [("merge", ["other"])]),
    "through another program": ("timeout 5 /usr/bin/git stash pop", [("stash", ["pop"])]),
    "in another shell": ("bash -lc 'git reset --hard main'", [("reset", ["main"])]),
    "over two lines": ("git \\\n  restore --source=main a.py", [("restore", ["main", "a.py"])]),
    "after other options": ("bash -euo pipefail -c 'git pull'", [("pull", [])]),
    "in a shell's input": ("bash <<EOF\ngit merge other\nEOF", [("merge", ["other"])]),
    "around a redirection": ("cd a && git checkout 2>/dev/null main", [("checkout", ["main"])]),
    "only printed": ("echo 'git checkout other'", []),
    "in a commit's message": ('git commit -m "undo git merge other"', []),
    "in a here-document": ("cat >notes <<EOF\ngit pull\nEOF", []),
}
BACKGROUND = {
    "at the end": ("make watch &", True),
    "in a subshell": ("(make watch >log 2>&1 &)", True),
    "before another command": ("make watch & cat log", True),
    "waited for": ("make a &\nmake b &\nwait", False),
    "only one waited for": ("make a & make b & wait $!", True),
    "waited for in the wrong shell": ("(make watch &); wait", True),
    "only probed": ("make watch & kill -0 $!", True),
    "killed": ("make watch & sleep 1; kill $!", False),
    "in another shell": ("bash -c 'make watch &'", True),
    "a list and a redirection": ("make && make test &>log", False),
    "in a here-document": ("cat >run.sh <<EOF\nmake watch &\nEOF", False),
    "arithmetic": ("echo $((1 & 2))", False),
}


def read(command, folder):
    return shell_commands.read(command, str(folder), ConfigFile(Home(str(folder / "fleet"))).config)


@pytest.mark.parametrize(("command", "calls"), GIT_CALLS.values(), ids=GIT_CALLS)
def test_only_a_git_that_runs_counts(tmp_path, command, calls):
    assert read(command, tmp_path).git_calls == calls


@pytest.mark.parametrize(("command", "goes_on"), BACKGROUND.values(), ids=BACKGROUND)
def test_a_command_goes_on_only_if_it_leaves_something_running(command, goes_on):
    assert shell.leaves_running(command) == goes_on


def test_a_quoted_path_may_have_spaces(tmp_path):
    clues = read("cd 'my app' && sed -i s/a/b/ \"the file.py\"", tmp_path)
    assert shell_commands.checksum(f"{tmp_path}/my app/the file.py") in clues.names
