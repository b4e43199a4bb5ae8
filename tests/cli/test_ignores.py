"""A folder's check covers what git does not ignore."""

import pytest

from support.runs import committed, sh
from support.sandbox import messages, write
from support.tables import in_one_fleet

# A command, and the files that are checked after it.
CASES = {
    "no rule": ("", {"own", "tracked", "untracked"}),
    "a tracked file in an ignored folder": ("echo lib/ > .gitignore", {"own", "tracked"}),
    "a rule that is taken back": (
        "printf 'lib/*\\n!lib/untracked.mock' > .gitignore",
        {"own", "tracked", "untracked"},
    ),
    "the repository's own rules": ("echo untracked.mock > .git/info/exclude", {"own", "tracked"}),
    "a rule from the config": (
        "echo untracked.mock > ../rules; git config core.excludesFile $PWD/../rules",
        {"own", "tracked"},
    ),
    "no repository": ("rm -rf .git; echo lib/ > .gitignore", {"own"}),
}


@pytest.mark.everyday
@in_one_fleet
@pytest.mark.parametrize(("command", "checked"), CASES.values(), ids=CASES)
def test_git_decides_what_is_ignored(box, command, checked):
    root = committed(box.project("a", {"own.mock": "ERROR own\n", "lib/tracked.mock": "ERROR tracked\n"}))
    write(root / "lib/untracked.mock", "ERROR untracked\n")
    sh(root, command)
    assert {each.split()[-1] for each in messages(box.chat().check(root))} == checked
