"""Which files of a tree are the project's source: those that are neither ignored nor a dependency."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from lspfleet.base.tolerance import tolerating
from lspfleet.files import checkouts, manifests
from lspfleet.files.dependencies import holds_no_source
from lspfleet.files.limits import MAX_EXTRA_FILES
from lspfleet.files.paths import folder_and_parents


@dataclass(frozen=True, slots=True)
class IgnoreRules:
    """The ignore files that apply inside one folder, each with the folder that it is for."""

    specs: tuple[tuple[str, GitIgnoreSpec], ...] = ()

    @classmethod
    def above(cls, folder: str) -> "IgnoreRules":
        """The rules that a folder inherits from its work tree."""
        top = checkouts.top_of(folder)
        if top is None:
            return cls()
        _, shared = checkouts.git_folders(top)
        rules = cls()._extended(top, f"{shared}/info/exclude")
        for parent in reversed(folder_and_parents(folder)[1:]):
            if checkouts.is_within(parent, top):
                rules = rules.entering(parent)
        # What was asked for by name is wanted, even if it lies in an ignored folder.
        return cls() if rules.ignores(folder + "/") else rules

    def entering(self, folder: str) -> "IgnoreRules":
        return self._extended(folder, f"{folder}/.gitignore")

    def _extended(self, folder: str, file: str) -> "IgnoreRules":
        spec = manifests.parsed(file, _parse)
        return IgnoreRules((*self.specs, (os.path.join(folder, ""), spec))) if spec else self

    def ignores(self, path: str) -> bool:
        """A folder's path ends in a slash."""
        for prefix, spec in reversed(self.specs):
            if path != prefix and (verdict := spec.check_file(path.removeprefix(prefix)).include) is not None:
                return verdict
        return False

    def admits_folder(self, path: str) -> bool:
        return not self.ignores(path + "/") and may_be_source(path)


def _parse(text: str) -> GitIgnoreSpec:
    spec = GitIgnoreSpec([])
    for line in text.splitlines():
        with tolerating(ValueError):  # git passes over a malformed pattern too
            spec += GitIgnoreSpec.from_lines([line])
    return spec


def may_be_source(folder: str) -> bool:
    """False for dependencies, caches and other worktrees."""
    return not (holds_no_source(folder) or checkouts.is_linked_worktree(folder))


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


def is_small(folder: str) -> bool:
    """Whether it has few enough files to be followed although it is not the project's own."""
    return not any(itertools.islice(source_files(folder), MAX_EXTRA_FILES, None))
