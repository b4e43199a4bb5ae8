"""What the folders above a file say about it: its root, its interpreter, its own tools."""

import fnmatch
import functools
import os
import re
import stat
import sys
from collections.abc import Iterable, Mapping
from glob import escape, glob

from lspfleet.base import checkouts
from lspfleet.base.home import user_home
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.config.catalog import Language

_MARKER_BYTES = 2**20
_EXTENDS = re.compile(r"""\bextends?"?\s*[:=]\s*["']([^"']+)""")
_IMPORTS = re.compile(r"""\b(?:from|import|require)[\s(]*["'](\.\.?/[^"']+)""")
_PROGRAMS = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")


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
        with open(path, "rb", buffering=0) as file:
            size = min(os.fstat(file.fileno()).st_size, _MARKER_BYTES)
            return file.read(size).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    except OSError:
        tolerated()
        return ""


def with_bases(configs: list[str]) -> list[str]:
    """These config files, and all that they extend or import."""
    for config in configs:
        for name in _bases(config) if os.path.isfile(config) else ():
            if (base := os.path.normpath(os.path.join(os.path.dirname(config), name))) not in configs:
                configs.append(base)
    return configs


def _bases(config: str) -> list[str]:
    text, folder = marker_text(config), os.path.dirname(config)
    imported = _IMPORTS.findall(text) if config.endswith(_PROGRAMS) else []
    spellings = (name + end for name in imported for end in ("", "/index.js", *_PROGRAMS))
    return _EXTENDS.findall(text) + [each for each in spellings if os.path.isfile(f"{folder}/{each}")]


class Project:
    """The surroundings of the files in one folder. The file decides, never the caller's directory."""

    def __init__(self, folder: str, language: Language | None) -> None:
        self.folder = folder
        self.language = language or Language(extensions=[], servers=[])
        self._parents = folder_and_parents(folder)
        self.work_tree = next((each for each in self._parents if exists(f"{each}/.git")), None)
        # Markers above a work tree belong to some other project.
        self._inside = self._up_to(self.work_tree) if self.work_tree else self._parents
        # The reason follows "because" in a sentence.
        self.root, self.root_reason = self._find_root()

    def _up_to(self, top: str) -> list[str]:
        return self._parents[: self._parents.index(top) + 1]

    def _find_root(self) -> tuple[str, str]:
        language = self.language
        nearest = self._marked_folder()
        for folder in self._inside:
            for name, pattern in language.workspace_markers.items():
                marker = f"{folder}/{name}"
                if _matches(marker, pattern) and not is_shared(folder) and _has_member(marker, nearest):
                    return folder, f"its {name} makes it a workspace"
        if nearest:
            names = language.root_markers + language.outermost_root_markers + language.fallback_root_markers
            marker = next((name for name in names if exists(f"{nearest}/{name}")), "a marker")
            rank = "outermost" if marker in language.outermost_root_markers else "nearest"
            return nearest, f"it is the {rank} folder with {marker}"
        if self.work_tree:
            return self.work_tree, "it is the top of the checkout, and no folder below it marks a project"
        outside_packages = (folder for folder in self._parents if not self._is_package(folder))
        return next(outside_packages, "/"), "the file is in no project or checkout"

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
            # In a package, setup.py is just a module.
            if found and self._is_package(folder):
                found = [name for name in found if not name.endswith(".py")]
            if found and not is_shared(folder):
                return folder
        return None

    def _is_package(self, folder: str) -> bool:
        return self.language.python and exists(f"{folder}/__init__.py")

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
    def twin(self) -> "Project | None":
        """For a linked worktree, the same place in the main checkout."""
        if not (self.work_tree and (main := checkouts.main_checkout(self.work_tree))):
            return None
        return Project(main + self.folder.removeprefix(self.work_tree), self.language)

    @functools.cached_property
    def virtual_environment(self) -> str | None:
        places = (f"{folder}/{name}" for folder in self.folders for name in (".venv", "venv"))
        return first_environment(places) if self.language.python else None

    def tool_folders(self) -> list[str]:
        tools = [f"{self.virtual_environment}/bin"] if self.virtual_environment else []
        return tools + [f"{folder}/node_modules/.bin" for folder in self.folders]


def first_environment(places: Iterable[str | None]) -> str | None:
    return next((place for place in places if place and exists(f"{place}/bin/python")), None)


def search_path(env: Mapping[str, str]) -> list[str]:
    # A relative entry would name whatever folder the server happens to run in.
    return [folder for folder in env.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)]


def user_cache(env: Mapping[str, str]) -> str:
    """The folder in which the runner's tools keep their caches."""
    home = env.get("HOME") or user_home()
    if sys.platform == "darwin":
        return f"{home}/Library/Caches"
    return env.get("XDG_CACHE_HOME") or f"{home}/.cache"


def first_executable(name: str, folders: Iterable[str]) -> str | None:
    paths = (os.path.join(folder, name) for folder in folders)
    return next((path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path)), None)


def _has_member(marker: str, project: str | None) -> bool:
    """Workspaces have many formats, but all list their members as paths, with or without wildcards."""
    folder = os.path.dirname(marker)
    if project is None or not project.startswith(f"{folder}/"):
        return True
    member = project.removeprefix(f"{folder}/")
    listed = {os.path.normpath(each) for each in re.findall(r"[\w./*@-]+", marker_text(marker))}
    if any(fnmatch.fnmatchcase(f"{member}/", f"{each}/*") for each in listed):
        return True
    # One that names no folder at all has a format that we do not know.
    return not any(glob(f"{escape(folder)}/{each}/") for each in listed if each[0] not in "./")


def is_shared(folder: str) -> bool:
    """A package.json that was left in /tmp or in a home folder makes that nobody's project."""
    with tolerating(OSError):
        return bool(os.stat(folder).st_mode & stat.S_ISVTX) or folder == user_home()
    return False
