"""Where a checkout's own files end: at its dependencies, and at other checkouts that lie inside it."""

import os
import re
from enum import StrEnum

from lspfleet.files.dependencies import PACKAGE_FOLDERS, PACKAGE_MARKERS, is_installed
from lspfleet.files.paths import exists, text_or_empty

_GIT_FILE_BYTES = 4096


class ForeignReason(StrEnum):
    """Why a file is not the project's own. Each value follows "is" in a sentence."""

    OUTSIDE = "outside the root"
    WORKTREE = "in a nested worktree"
    CHECKOUT = "in another repository"
    DEPENDENCY = "in a dependency folder"


def top_of(folder: str) -> str | None:
    """The nearest work tree that holds the folder."""
    while not os.path.lexists(os.path.join(folder, ".git")):
        if (parent := os.path.dirname(folder)) == folder:
            return None
        folder = parent
    return folder


def with_superprojects(folder: str) -> list[str]:
    """The work tree that holds the folder, then each that has the last as a submodule."""
    tops = list(filter(None, [top_of(folder)]))
    while tops and tops[-1] != "/" and (outer := top_of(os.path.dirname(tops[-1]))):
        listed = re.escape(tops[-1].removeprefix(f"{outer}/"))
        if not re.search(rf'^\s*path\s*=\s*"?{listed}"?\s*$', text_or_empty(f"{outer}/.gitmodules"), re.M):
            break
        tops.append(outer)
    return tops


def git_folders(top: str) -> tuple[str, str]:
    """Where git keeps the records of this work tree, and those that all work trees share."""
    if own := _linked_git_folder(top):
        return own, os.path.dirname(os.path.dirname(own))
    folder = os.path.join(top, _first_line(os.path.join(top, ".git")).removeprefix("gitdir: ") or ".git")
    return folder, folder


def main_checkout(top: str) -> str | None:
    """The one that this work tree was added to, if it is a linked one."""
    own, shared = git_folders(top)
    is_linked = own != shared and os.path.basename(shared) == ".git"
    return os.path.realpath(os.path.dirname(shared)) if is_linked else None


def repository_of(top: str) -> str:
    """The main checkout of a work tree, or else that work tree itself.

    Anybody can write a .git file, so this counts only if the main checkout's records name the work tree too.
    """
    main = main_checkout(top)
    if not main:
        return top
    own, _ = git_folders(top)
    recorded = os.path.join(own, _first_line(os.path.join(own, "gitdir")))
    return main if os.path.realpath(os.path.dirname(recorded)) == top else top


def worktrees(top: str) -> list[str]:
    """Every work tree of the repository that this one belongs to, by git's own records."""
    _, shared = git_folders(top)
    found = [top, os.path.dirname(shared)] if os.path.basename(shared) == ".git" else [top]
    records = os.path.join(shared, "worktrees")
    for name in sorted(os.listdir(records)) if os.path.isdir(records) else ():
        if git_file := _first_line(os.path.join(records, name, "gitdir")):
            found.append(os.path.dirname(os.path.join(records, name, git_file)))
    return list(dict.fromkeys(map(os.path.realpath, filter(os.path.isdir, found))))


def is_linked_worktree(folder: str) -> bool:
    return exists(f"{folder}/.git") and _linked_git_folder(folder) is not None


def _linked_git_folder(top: str) -> str | None:
    """A submodule has a .git file too, but its folder is not among `worktrees`."""
    named = os.path.join(top, _first_line(os.path.join(top, ".git")).removeprefix("gitdir: "))
    folder = os.path.normpath(named)
    return folder if named != f"{top}/" and os.path.dirname(folder).endswith("/worktrees") else None


def _first_line(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.readline(_GIT_FILE_BYTES).strip())


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


class ProjectBoundary:
    """Tells a root's own files from the rest. It remembers each folder, so it serves one request."""

    def __init__(self, root: str) -> None:
        self._root = root
        # An installed package has a manifest, and so may be taken for a root.
        above = os.path.relpath(root, top_of(root) or "/").split("/")
        self._known = {root: None if PACKAGE_FOLDERS.isdisjoint(above) else ForeignReason.DEPENDENCY}

    def foreign(self, real_path: str) -> ForeignReason | None:
        """Why this file is not ours to write, if it is not."""
        if is_within(real_path, self._root):
            return self.foreign_folder(os.path.dirname(real_path) if real_path != self._root else real_path)
        return ForeignReason.DEPENDENCY if is_installed(real_path) else ForeignReason.OUTSIDE

    def foreign_folder(self, folder: str) -> ForeignReason | None:
        """The same for a folder in the root."""
        if folder not in self._known:
            self._known[folder] = self.foreign_folder(os.path.dirname(folder)) or _border_at(folder)
        return self._known[folder]


def _border_at(folder: str) -> ForeignReason | None:
    def has(name: str) -> bool:
        return os.path.lexists(os.path.join(folder, name))

    name = os.path.basename(folder)
    if name in PACKAGE_FOLDERS or any(map(has, PACKAGE_MARKERS)) or (name == "vendor" and has("modules.txt")):
        return ForeignReason.DEPENDENCY
    if name == ".git" or has(".git"):
        return ForeignReason.WORKTREE if _linked_git_folder(folder) else ForeignReason.CHECKOUT
    return None
