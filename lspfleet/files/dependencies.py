"""The folders that hold no source of the project: installed packages, caches, and version control."""

import os
import re

from lspfleet.files.paths import exists

# Where npm and its kin install. Servers of any language may be among those packages.
NPM_FOLDER = "node_modules"
PACKAGE_FOLDERS = frozenset({NPM_FOLDER, "site-packages", "dist-packages", "bower_components"})
# Files that mark their folder as an environment, or as a vendored package.
PACKAGE_MARKERS = ("pyvenv.cfg", "conda-meta", ".cargo-checksum.json")
# Package managers rewrite these on every install, and Prisma generates the last among the packages.
INSTALL_RECORDS = (
    ".package-lock.json",
    ".modules.yaml",
    ".yarn-integrity",
    ".yarn-state.yml",
    ".prisma/client/index.d.ts",
)

_TOOL_FOLDERS = frozenset({".git", ".hg", ".jj", ".svn", ".cache", ".nox", ".tox", "__pycache__"})
_MARKERS = (*PACKAGE_MARKERS, "CACHEDIR.TAG")
_STANDARD_LIBRARY = re.compile(r"/lib(64)?/python\d")

# When one of these changes, so may the answer to which folders are source.
DECIDING_FILES = frozenset({".gitignore", ".git", *_MARKERS})


def is_installed(path: str) -> bool:
    """Whether it lies among installed packages, or in a standard library."""
    return not PACKAGE_FOLDERS.isdisjoint(path.split("/")) or bool(_STANDARD_LIBRARY.search(path))


def is_dependency(path: str) -> bool:
    """Whether it is installed, or lies in a tool's own folder. It goes by the path alone."""
    return is_installed(path) or not _TOOL_FOLDERS.isdisjoint(path.split("/"))


def holds_packages(folder: str) -> bool:
    """Whether this very folder is one of packages, or an environment."""
    is_named_so = os.path.basename(folder) in PACKAGE_FOLDERS
    return is_named_so or any(exists(f"{folder}/{marker}") for marker in PACKAGE_MARKERS)


def holds_no_source(folder: str) -> bool:
    """Whether this very folder is one of packages, or a tool's own."""
    name = os.path.basename(folder)
    if name in PACKAGE_FOLDERS or name in _TOOL_FOLDERS:
        return True
    return any(exists(f"{folder}/{marker}") for marker in _MARKERS)
