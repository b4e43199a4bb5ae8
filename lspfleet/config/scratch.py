"""The folders in which servers keep what they would otherwise write into a project."""

import os
import shutil
import time
from pathlib import Path

from lspfleet.base.tolerance import tolerating
from lspfleet.config.ecosystem import ecosystem_of
from lspfleet.config.launch import Launch

_UNUSED_SECONDS = 14 * 86_400
_ROOT_NOTE = "root"


def prepare(launch: Launch) -> None:
    """Make and fill those of a server and its linters. Raises OSError."""
    for linter in launch.linters:
        prepare(linter)
    for folder, root in launch.scratch_folders.items():
        make(folder, root)
    setup = launch.setup
    if setup.scratch:
        make(setup.scratch, launch.root)
        for folder in setup.writable:
            os.makedirs(folder, exist_ok=True)
        ecosystem_of(launch.support).prepare(launch.root, setup)


def make(folder: str, root: str) -> None:
    """A folder in our cache, which is kept while that root is in use."""
    os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
    os.makedirs(folder, exist_ok=True)
    with tolerating(FileExistsError):
        os.symlink(root, f"{folder}/{_ROOT_NOTE}")
    os.utime(folder)


def expire(cache: str, *, roots_in_use: set[str]) -> None:
    """Remove those of deleted projects, and those that no server has started on for long."""
    with tolerating(OSError):
        for note in list(Path(cache).glob(f"*/{_ROOT_NOTE}*")):
            is_old = note.parent.stat().st_mtime < time.time() - _UNUSED_SECONDS
            if note.is_symlink() and os.readlink(note) not in roots_in_use and (is_old or not note.exists()):
                shutil.rmtree(note.parent, ignore_errors=True)
