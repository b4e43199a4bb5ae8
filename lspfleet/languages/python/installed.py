"""Which installed packages depend on a project, and so may hand its types on to their own users."""

import collections
import functools
import os
import re
from collections.abc import Mapping
from glob import escape, glob

from packaging.utils import canonicalize_name

from lspfleet.files.manifests import field
from lspfleet.files.paths import exists, folder_and_parents, text_or_empty
from lspfleet.languages.python.imports import module_part, normalized

_REQUIRED = re.compile(r"^Requires-Dist: *([\w.-]+)", re.MULTILINE)
_TOP_LEVEL = re.compile(r"^(\w+)(?:-stubs)?(?:/[^,\n]*)?\.pyi?,", re.MULTILINE)
_NOT_SHIPPED = re.compile(r"tests?|testing|docs?|examples?|benchmarks?|scripts")


class InstalledUsers:
    """Reads the metadata of an environment once. A server is replaced when its packages change."""

    def __init__(self, root: str, sites: list[str]) -> None:
        self._root = root
        self._sites = sites
        self._of_folder = functools.cache(self._top_package)
        self._of_name = functools.cache(self._users)

    def of(self, path: str) -> set[str]:
        """The names by which the packages are imported that may import this file of the project."""
        package = self._of_folder(os.path.dirname(path))
        if not package:
            return self._of_name(module_part(os.path.basename(path)))
        return set() if _NOT_SHIPPED.fullmatch(package) else self._of_name(package) | self._of_project

    def _top_package(self, folder: str) -> str:
        packages = [each for each in folder_and_parents(folder) if exists(f"{each}/__init__.py")]
        return os.path.basename(packages[-1]) if packages else ""

    @functools.cached_property
    def _of_project(self) -> set[str]:
        manifest = f"{self._root}/pyproject.toml"
        return self._of_name(field(manifest, "project.name", str) or field(manifest, "tool.poetry.name", str))

    def _users(self, distribution: str) -> set[str]:
        folders = list(self._required_by.get(canonicalize_name(distribution), ()))
        for folder in folders:
            name = canonicalize_name(os.path.basename(folder).partition("-")[0])
            folders += [each for each in self._required_by.get(name, ()) if each not in folders]
        records = (text_or_empty(f"{folder}/RECORD") for folder in folders)
        return {normalized(name) for record in records for name in _TOP_LEVEL.findall(record)}

    @functools.cached_property
    def _required_by(self) -> Mapping[str, list[str]]:
        """By a distribution's name, the metadata folders of those that require it."""
        found = collections.defaultdict[str, list[str]](list)
        for folder in (each for site in self._sites for each in glob(f"{escape(site)}/*.dist-info")):
            for name in set(_REQUIRED.findall(text_or_empty(f"{folder}/METADATA"))):
                found[canonicalize_name(name)].append(folder)
        return found
