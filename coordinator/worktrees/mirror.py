"""A copy of a project as it was, for a server that cannot be shown an old config or a module that is gone."""

import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from lspfleet.base.tolerance import tolerating
from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.worktrees.changes import content
from lspfleet.coordinator.worktrees.listing import CheckedFiles
from lspfleet.errors import Unavailable
from lspfleet.files import checkouts, merging, sources
from lspfleet.files.dependencies import NPM_FOLDER
from lspfleet.files.ignores import may_be_source
from lspfleet.files.limits import MAX_TREE_ENTRIES


class Mirror:
    """A copy of a project with some changes undone.

    What a checker reads below the root is copied. All else is a link to the real thing.
    """

    def __init__(self, place: str, root: str) -> None:
        self.original = checkouts.top_of(root) or root
        self.copy = os.path.join(place, os.path.basename(self.original) or "root")
        self._place = place
        self._root = root
        self._entries = 0

    def path(self, real: str) -> str:
        return os.path.normpath(os.path.join(self.copy, os.path.relpath(real, self.original)))

    def build(self, interest: CheckedFiles, folder: str, undone: Mapping[str, TextChange]) -> int:
        """`folder` has the texts of the changes. Returns a number for this build. Raises Unavailable.

        A mirror stays good while later steps are undone too, unless one was half done when it was made.
        """
        texts = {
            path: _old_text(path, folder, each)
            for path, each in undone.items()
            if checkouts.is_within(path, self.original)
        }
        if not (
            os.path.isdir(self._place) and all(_now(self.path(path)) == text for path, text in texts.items())
        ):
            shutil.rmtree(self._place, ignore_errors=True)
            self._make(interest, texts)
        try:
            return os.stat(self._place).st_ctime_ns
        except OSError as error:
            raise Unavailable(f"the copy of the project is gone: {error}") from None

    def _make(self, interest: CheckedFiles, texts: Mapping[str, bytes | None]) -> None:
        draft = f"{self._place}.{os.urandom(4).hex()}"
        top = os.path.join(draft, os.path.basename(self.copy))
        try:
            self._copy_folder(self.original, top, interest)
            for path, text in texts.items():
                _put(os.path.join(top, os.path.relpath(path, self.original)), text, top)
            os.rename(draft, self._place)
        except OSError as error:
            if not os.path.isdir(self._place):
                raise Unavailable(f"the project cannot be copied: {error}") from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _copy_folder(self, source: str, target: str, interest: CheckedFiles) -> None:
        os.makedirs(target)
        is_packages = source.endswith(f"/{NPM_FOLDER}") or f"/{NPM_FOLDER}/@" in source
        for entry in list(os.scandir(source)):
            if (entries := self._entries + 1) > MAX_TREE_ENTRIES:
                raise Unavailable("the project is too large to be copied")
            self._entries = entries
            copy = os.path.join(target, entry.name)
            if entry.name == ".git" and source != self.original:
                os.mkdir(copy)
            elif entry.name == ".git":
                # Ignore files count only in a repository, and a worktree gets its settings and packages.
                shared = checkouts.git_folders(source)[1]
                Path(copy).write_bytes(os.fsencode(f"gitdir: {shared}/worktrees/lspfleet-mirror\n"))
            elif entry.is_symlink():
                # A workspace's link to one of its own packages must lead to the copy.
                real = os.path.realpath(entry.path)
                is_own = checkouts.is_within(real, self.original)
                os.symlink(os.path.relpath(real, source) if is_own else real, copy)
            elif entry.is_dir() and self._is_copied(entry, among_packages=is_packages):
                self._copy_folder(entry.path, copy, interest)
            elif entry.is_file() and interest.wants(entry.path):
                with tolerating(FileNotFoundError, PermissionError):
                    shutil.copyfile(entry.path, copy)
            else:
                os.symlink(entry.path, copy)

    def _is_copied(self, folder: os.DirEntry[str], *, among_packages: bool) -> bool:
        if among_packages:
            return folder.name.startswith("@") and os.path.dirname(folder.path).endswith(f"/{NPM_FOLDER}")
        is_inside = checkouts.is_within(folder.path, self._root) and may_be_source(folder.path)
        return is_inside or folder.name == NPM_FOLDER or checkouts.is_within(self._root, folder.path)


def expire(folder: str, *, seconds: float) -> None:
    """Remove the mirrors that a crash or a dropped job has left."""
    with tolerating(OSError):
        for entry in list(os.scandir(folder)):
            if entry.stat().st_mtime < time.time() - seconds:
                shutil.rmtree(entry.path, ignore_errors=True)


def _now(path: str) -> bytes | None:
    return sources.read_bytes(path) if os.path.lexists(path) else None


def _old_text(path: str, folder: str, change: TextChange) -> bytes | None:
    old = content(folder, change.old)
    if change.new.kind == "unknown":
        return old
    return merging.undone(old, content(folder, change.new), now=_now(path))


def _put(copy: str, old: bytes | None, top: str) -> None:
    if not checkouts.is_within(os.path.realpath(os.path.dirname(copy)), os.path.realpath(top)):
        raise Unavailable("a changed file is behind a link")  # writing there would reach the user's own
    with tolerating(FileNotFoundError):
        os.unlink(copy)
    if old is not None:
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        with open(copy, "xb") as file:
            file.write(old)
    else:
        with tolerating(OSError):  # an empty folder would still be a package
            os.removedirs(os.path.dirname(copy))
