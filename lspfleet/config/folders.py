"""Which folders are part of a project's source."""

import os
import re
from collections.abc import Iterator

from pathspec import GitIgnoreSpec

from lspfleet.base.tolerance import tolerated
from lspfleet.config.project import exists, folder_and_parents, marker_text

_NEVER_SOURCE = frozenset(
    {".git", ".hg", ".jj", ".svn", ".cache", ".nox", ".tox", "__pycache__", "node_modules", "site-packages"}
)
# Files that mark their folder as a Python environment or a cache.
_NOT_SOURCE_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
# When one of these changes, so may the answer to which folders are source.
DECIDING_FILES = frozenset({".gitignore", ".git", *_NOT_SOURCE_MARKERS})


class IgnoreRules:
    """The .gitignore files that apply inside one folder."""

    def __init__(self, specs: tuple[tuple[str, GitIgnoreSpec], ...] = ()) -> None:
        self._specs = specs

    @classmethod
    def above(cls, folder: str) -> "IgnoreRules":
        """The rules that a folder inherits from its work tree."""
        parents = folder_and_parents(folder)
        top = next((index for index, each in enumerate(parents) if exists(f"{each}/.git")), 0)
        rules = cls()._extended(parents[top], ".git/info/exclude")
        for parent in reversed(parents[1 : top + 1]):
            rules = rules.entering(parent)
        # What was asked for by name is wanted, even if it lies in an ignored folder.
        return cls() if rules.ignores(folder + "/") else rules

    def entering(self, folder: str) -> "IgnoreRules":
        return self._extended(folder, ".gitignore")

    def _extended(self, folder: str, name: str) -> "IgnoreRules":
        if not os.path.isfile(path := f"{folder}/{name}"):
            return self
        spec = GitIgnoreSpec([])
        for line in marker_text(path).splitlines():
            try:
                spec += GitIgnoreSpec.from_lines([line])
            except ValueError:
                tolerated()
                continue  # git passes over a malformed pattern too
        return IgnoreRules((*self._specs, (folder.rstrip("/") + "/", spec)))

    def ignores(self, path: str) -> bool:
        """A folder's path ends in a slash."""
        for prefix, spec in reversed(self._specs):
            if path != prefix and (verdict := spec.check_file(path.removeprefix(prefix)).include) is not None:
                return verdict
        return False

    def admits_folder(self, path: str) -> bool:
        return not self.ignores(path + "/") and may_be_source(path)


def may_be_source(folder: str) -> bool:
    """False for dependencies, caches and other worktrees."""
    return not (
        os.path.basename(folder) in _NEVER_SOURCE
        or any(exists(f"{folder}/{name}") for name in _NOT_SOURCE_MARKERS)
        or (os.path.isfile(f"{folder}/.git") and "/worktrees/" in marker_text(f"{folder}/.git"))
    )


def is_dependency(path: str) -> bool:
    """Whether it lies among installed packages, or in Python's own library."""
    return not _NEVER_SOURCE.isdisjoint(path.split("/")) or re.search(r"/lib(64)?/python\d", path) is not None


def source_files(folder: str, *, with_folder_links: bool = False) -> Iterator[str]:
    """Every file below the folder that is neither ignored nor a dependency, in a stable order."""
    inherited = {folder: IgnoreRules.above(folder)}
    for here, folders, files in os.walk(folder):
        rules = inherited.pop(here).entering(here)
        if with_folder_links:
            files += [name for name in folders if os.path.islink(os.path.join(here, name))]
        paths = (os.path.join(here, name) for name in sorted(files))
        yield from (path for path in paths if not rules.ignores(path))
        folders[:] = [name for name in sorted(folders) if rules.admits_folder(os.path.join(here, name))]
        inherited.update((os.path.join(here, name), rules) for name in folders)
