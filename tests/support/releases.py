"""The released versions of lspfleet, taken from git's history and run on this install's dependencies."""

import os
import subprocess
import sys

from support.sandbox import REPOSITORY

# By commit, the format of what it stores.
RELEASES = {"6a8cbb3": 1, "25a4105": 2, "9736d69": 3, "22d6789": 4}


class Release:
    def __init__(self, commit, folder):
        self.folder = folder
        archive = subprocess.run(
            ["git", "archive", commit], cwd=REPOSITORY, check=True, stdout=subprocess.PIPE
        )
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        subprocess.run(
            [sys.executable, "-m", "compileall", "-q", "coordinator", "lspfleet", "workers"], cwd=folder
        )
        assert self.python("-c", "import lspfleet; print(lspfleet.__file__)").startswith(str(folder))

    def python(self, *arguments, **options):
        return python(*arguments, env=os.environ | {"PYTHONPATH": str(self.folder)}, **options)


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, "-P", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
    return done.stdout
