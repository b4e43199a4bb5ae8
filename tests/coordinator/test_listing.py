"""A listing that is kept up to date equals one that is made anew."""

import os

import pytest

from lspfleet.base.home import Home
from lspfleet.config.settings import ConfigFile
from lspfleet.coordinator.worktrees.listing import CheckerFileFilter, TreeListing
from lspfleet.files.limits import WATCHED_FOLDERS
from lspfleet.files.stamps import RACY, settled_stamp
from support.runs import sh
from support.sandbox import until, write

FILES = ("a.py", "kit/lib/b.py", "gen/deep/tsconfig.json", "gen/deep/c.py")
# A command that prepares the tree, and one that changes which files are listed.
CHANGES = {
    "a file comes": ("", "touch kit/new.py"),
    "a folder is moved": ("", "mv kit/lib lib"),
    "a checkout comes": ("", "mkdir kit/lib/.git"),
    "a checkout goes": ("mkdir kit/lib/.git", "rmdir kit/lib/.git"),
    "an environment comes": ("", "touch kit/lib/pyvenv.cfg"),
    "an environment goes": ("touch kit/lib/pyvenv.cfg", "rm kit/lib/pyvenv.cfg"),
    "a folder is ignored": ("", "echo gen/ >.gitignore"),
    "a folder is no longer ignored": ("echo gen/ >.gitignore", "rm .gitignore"),
    "a rule is rewritten": ("echo gen/ >.gitignore", "echo other >.gitignore"),
    "an ignored file is added": ("git init -q; echo gen/ >.gitignore", "git add -f gen/deep/tsconfig.json"),
    "the repository gets a rule": ("git init -q", "echo gen/ >.git/info/exclude"),
    "packages come": ("", "mkdir -p node_modules/a; touch node_modules/a/index.js new.py"),
    "an ignored folder comes": ("echo out/ >.gitignore", "mkdir out; touch out/log.txt new.py"),
    "a link comes": ("", "ln -sf kit/lib/b.py link.py"),
}


@pytest.mark.parametrize("folders", [0, WATCHED_FOLDERS.start], ids=["scanned", "watched"])
@pytest.mark.parametrize(("before", "change"), CHANGES.values(), ids=CHANGES)
def test_a_listing_follows_what_decides_its_files(tmp_path, folders, before, change):
    top = tmp_path / "top"
    for name in FILES:
        write(top / name, "")
    for number in range(folders):
        (top / f"empty{number}").mkdir()
    sh(top, before)
    # A folder that has only just changed is listed again anyway.
    until(lambda: all(settled_stamp(path.stat()) != RACY for path in [top, *top.rglob("*")]))
    checked = CheckerFileFilter(ConfigFile(Home(str(tmp_path / "fleet"))).config)
    listing = TreeListing(str(top), checked, os.environ)
    first = set(listing.stamps())
    assert set(listing.stamps()) == first
    sh(top, change)
    assert set(listing.stamps()) == set(TreeListing(str(top), checked, os.environ).stamps()) != first
