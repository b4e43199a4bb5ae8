"""What is read from the text of a shell command."""

import pytest

from lspfleet.base import shell
from lspfleet.base.home import Home
from lspfleet.config.settings import ConfigFile
from lspfleet.coordinator.runs import shell_commands

ONLY_READING = {
    "a search": ("cd src && grep -rn total . | head", True),
    "tests": ("uv run pytest -q 2>&1 | tail", True),
    "git's log": ("git log --oneline >/dev/null", True),
    "a redirection": ("echo a > b.py", False),
    "a script": ("ls && make codemod", False),
    "in another shell": ("bash -c 'rm a.py'", False),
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
    return shell_commands.read(command, str(folder), ConfigFile(Home(str(folder / "fleet"))).config, {})


@pytest.mark.parametrize(("command", "only_reads"), ONLY_READING.values(), ids=ONLY_READING)
def test_a_command_only_reads_if_each_of_its_parts_does(tmp_path, command, only_reads):
    assert read(command, tmp_path).only_reads == only_reads


@pytest.mark.parametrize(("command", "goes_on"), BACKGROUND.values(), ids=BACKGROUND)
def test_a_command_goes_on_only_if_it_leaves_something_running(command, goes_on):
    assert shell.leaves_running(command) == goes_on


def test_a_quoted_path_may_have_spaces(tmp_path):
    clues = read("cd 'my app' && sed -i s/a/b/ \"the file.py\"", tmp_path)
    assert shell_commands.checksum(f"{tmp_path}/my app/the file.py") in clues.names
