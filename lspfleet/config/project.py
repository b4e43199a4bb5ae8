"""What the folders above a file say about it: its root, its interpreter, its own tools."""

import functools
import os
import re
from collections.abc import Iterable, Mapping

from lspfleet.config.catalog import Language

_MARKER_BYTES = 2**20


def folder_and_parents(folder: str) -> list[str]:
    folders = [folder]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    return folders


def exists(path: str) -> bool:
    return os.access(path, os.F_OK)  # several times cheaper than a stat that raises


def has_marker(folder: str, markers: Mapping[str, str]) -> bool:
    """Whether the folder has one of these files, with text that matches its pattern."""
    return any(_matches(f"{folder}/{name}", pattern) for name, pattern in markers.items())


def _matches(path: str, pattern: str) -> bool:
    if not pattern:
        return exists(path)
    return os.path.isfile(path) and re.search(pattern, marker_text(path), re.MULTILINE) is not None


def marker_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(_MARKER_BYTES)
    except OSError:
        return ""


class Project:
    """The surroundings of the files in one folder. The file decides, never the caller's directory."""

    def __init__(self, folder: str, language: Language | None) -> None:
        self._language = language or Language(extensions=[], servers=[])
        self._parents = folder_and_parents(folder)
        self._work_tree = next((each for each in self._parents if exists(f"{each}/.git")), None)
        # Markers above a work tree belong to some other project.
        self._inside = self._up_to(self._work_tree) if self._work_tree else self._parents
        self.root = self._find_root()

    def _up_to(self, top: str) -> list[str]:
        return self._parents[: self._parents.index(top) + 1]

    def _find_root(self) -> str:
        names = dict.fromkeys(self._language.root_markers, "")
        for markers in (self._language.workspace_markers, names):
            for folder in self._inside:
                if has_marker(folder, markers) and not _is_shared(folder):
                    return folder
        return self._work_tree or self._parents[0]

    @functools.cached_property
    def folders(self) -> list[str]:
        """Where the project may keep tools and settings, nearest first."""
        return self._up_to(self._work_tree or self.root)

    def is_configured(self, markers: Mapping[str, str]) -> bool:
        return any(has_marker(folder, markers) for folder in self.folders)

    @functools.cached_property
    def virtual_environment(self) -> str | None:
        places = (f"{folder}/{name}" for folder in self.folders for name in (".venv", "venv"))
        return first_environment(places) if self._language.python else None

    def tool_folders(self) -> list[str]:
        tools = [f"{self.virtual_environment}/bin"] if self.virtual_environment else []
        return tools + [f"{folder}/node_modules/.bin" for folder in self.folders]


def first_environment(places: Iterable[str | None]) -> str | None:
    return next((place for place in places if place and exists(f"{place}/bin/python")), None)


def _is_shared(folder: str) -> bool:
    """Anyone can leave a package.json in /tmp. That makes it nobody's project."""
    return bool(os.stat(folder).st_mode & 0o1000)
