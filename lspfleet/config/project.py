"""What the folders above a file say about it: its root, its work tree and its configs."""

import functools
import os
import re
import sys
from collections.abc import Iterable, Mapping
from glob import escape, glob

from lspfleet.base.home import user_home
from lspfleet.config.catalog import Language
from lspfleet.files import checkouts
from lspfleet.files.paths import exists, folder_and_parents, is_shared, text_or_empty
from lspfleet.files.patterns import matches
from lspfleet.languages.interface import WorkspaceMembers


def has_marker(folder: str, markers: Mapping[str, str]) -> bool:
    """Whether the folder has one of these files, with text that matches its pattern."""
    return any(_matches(f"{folder}/{name}", pattern) for name, pattern in markers.items())


def _matches(path: str, pattern: str) -> bool:
    folder, name = os.path.split(path)
    if "*" in name:
        return any(
            _matches(f"{folder}/{each}", pattern) for each in glob(name, root_dir=folder) if "*" not in each
        )
    if not pattern:
        return exists(path)
    return os.path.isfile(path) and re.search(pattern, text_or_empty(path), re.MULTILINE) is not None


class Project:
    """The surroundings of the files in one folder. The file decides, never the caller's directory."""

    def __init__(self, folder: str, language: Language | None, original: "Project | None" = None) -> None:
        """A folder in one of our copies has the rights and the user's settings of its `original`."""
        self.folder = folder
        self.original = original
        self.language = language or Language(extensions=[], servers=[])
        self._parents = folder_and_parents(folder)
        self.work_tree = next((each for each in self._parents if exists(f"{each}/.git")), None)
        # Markers above a work tree belong to some other project.
        self._inside = self._up_to(self.work_tree) if self.work_tree else self._parents
        # The reason follows "because" in a sentence.
        self.root, self.root_reason = self._find_root()

    @classmethod
    def at(cls, folder: str) -> "Project":
        """One of no language, whose root is this very folder."""
        project = cls(folder, None)
        project.root = folder
        return project

    def _up_to(self, top: str) -> list[str]:
        return self._parents[: self._parents.index(top) + 1]

    def _find_root(self) -> tuple[str, str]:
        language = self.language
        nearest = self._marked_folder()
        if marker := self._workspace_marker(nearest):
            folder, name = os.path.split(marker)
            return folder, f"its {name} makes it a workspace"
        above = [folder for folder in self._inside if len(folder) < len(nearest or "")]
        if nearest and (config := language.support.config_above(nearest, above)):
            folder, name = os.path.split(config)
            if not is_shared(folder):
                return folder, f"its {name} holds for the folders below it too"
        if nearest:
            names = language.root_markers + language.outermost_root_markers + language.fallback_root_markers
            marker = next((name for name in names if exists(f"{nearest}/{name}")), "a marker")
            rank = "outermost" if marker in language.outermost_root_markers else "nearest"
            return nearest, f"it is the {rank} folder with {marker}"
        if self.work_tree:
            return self.work_tree, "it is the top of the checkout, and no folder below it marks a project"
        outside_packages = (folder for folder in self._parents if not self._is_package(folder))
        return next(outside_packages, "/"), "the file is in no project or checkout"

    def _workspace_marker(self, member: str | None) -> str | None:
        """That of the workspace which takes in the project in that folder."""
        language = self.language
        found = None
        for folder in self._inside:
            for name, pattern in language.workspace_markers.items():
                marker = f"{folder}/{name}"
                if (
                    _matches(marker, pattern)
                    and not is_shared(folder)
                    and _is_member(member, marker, language)
                ):
                    if not language.workspaces_nest:
                        return marker
                    found = marker
                    member = folder
        return found

    @property
    def top(self) -> str:
        return self.work_tree or self.root

    @property
    def is_marked(self) -> bool:
        return bool(self._marked_folder())

    def _marked_folder(self) -> str | None:
        language = self.language
        outermost = (self._first(reversed(self._inside), [each]) for each in language.outermost_root_markers)
        return (
            self._first(self._inside, language.root_markers)
            or next(filter(None, outermost), None)
            or self._first(self._inside, language.fallback_root_markers)
        )

    def _first(self, folders: Iterable[str], markers: list[str]) -> str | None:
        for folder in folders:
            found = [name for name in markers if exists(f"{folder}/{name}")]
            # In a package, a build script is just a module.
            if found and self._is_package(folder):
                found = [name for name in found if not name.endswith(tuple(self.language.extensions))]
            if found and not is_shared(folder):
                return folder
        return None

    def _is_package(self, folder: str) -> bool:
        return self.language.support.is_package(folder)

    @functools.cached_property
    def folders(self) -> list[str]:
        """Where the project may keep tools and settings, nearest first."""
        return self._up_to(self.work_tree or self.root)

    @property
    def root_folders(self) -> list[str]:
        """Those of `folders` that hold the whole root."""
        return [each for each in self.folders if len(each) <= len(self.root)]

    def is_configured(self, markers: Mapping[str, str]) -> bool:
        return self.configured_in(markers) is not None

    def configured_in(self, markers: Mapping[str, str]) -> str | None:
        return next((folder for folder in self.folders if has_marker(folder, markers)), None)

    @functools.cached_property
    def in_main_checkout(self) -> "Project | None":
        """For a linked worktree, the same place in the main checkout."""
        if not (self.work_tree and (main := checkouts.main_checkout(self.work_tree))):
            return None
        return Project(main + self.folder.removeprefix(self.work_tree), self.language)


def search_path(env: Mapping[str, str]) -> list[str]:
    # A relative entry would name whatever folder the server happens to run in.
    return [folder for folder in env.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)]


def user_cache(env: Mapping[str, str]) -> str:
    """The folder in which the runner's tools keep their caches."""
    home = env.get("HOME") or user_home()
    if sys.platform == "darwin":
        return f"{home}/Library/Caches"
    return env.get("XDG_CACHE_HOME") or f"{home}/.cache"


def user_config(env: Mapping[str, str]) -> str:
    """The folder in which the runner's tools keep their settings."""
    home = env.get("HOME") or user_home()
    if sys.platform == "darwin":
        return f"{home}/Library/Application Support"
    return env.get("XDG_CONFIG_HOME") or f"{home}/.config"


def _is_member(project: str | None, marker: str, language: Language) -> bool:
    """Whether the workspace that has this marker takes the project in."""
    top = os.path.dirname(marker)
    if project is None or not project.startswith(f"{top}/"):
        return True
    name = project.removeprefix(f"{top}/")
    included, excluded = language.support.workspace_members(marker) or _guess_members(marker)
    if name in map(os.path.normpath, included):
        return True
    if any(matches(pattern, f"{name}/file") for pattern in excluded):
        return False
    return not included or any(matches(pattern, f"{name}/file") for pattern in included)


def _guess_members(marker: str) -> WorkspaceMembers:
    """For a format that a user has added: every word that names a folder."""
    top = escape(os.path.dirname(marker))
    words = {os.path.normpath(each) for each in re.findall(r"[\w./*@-]+", text_or_empty(marker))}
    return WorkspaceMembers([each for each in words if each[0] not in "./" and glob(f"{top}/{each}/")], [])
