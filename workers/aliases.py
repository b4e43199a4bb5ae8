"""The names under which a file can be imported: its own, and those from links and manifests."""

import collections
import functools
import os
import re
from collections.abc import Collection, Mapping

from lspfleet.config.catalog import Language
from lspfleet.config.project import folder_and_parents
from lspfleet.workers.imports import is_entry, module_name

MANIFEST = re.compile(r"/(?:package|[jt]sconfig[^/]*)\.json$")
# A package's name, and the keys of its `exports` and `imports`.
_PACKAGE_NAMES = re.compile(r'"name"\s*:\s*"([^"]+)"|"((?:#|\./)[^"]*)"\s*:')
_PATHS = re.compile(r'"([^"]+)"\s*:\s*\[([^\]]*)\]')


class Aliases:
    def __init__(
        self, files: Collection[str], manifests: Mapping[str, str], links: Collection[str], language: Language
    ) -> None:
        """`manifests` has each one's text by its path."""
        self._files, self._link_paths = files, set(links)
        self._meanings: dict[str, str] = {}
        self._links: dict[str, set[str]] = collections.defaultdict(set)
        for link in links:
            self._links[os.path.realpath(link)].add(module_name(link, language))
        # A pattern for the end of a path, and an alias with a wildcard for what that captures.
        self._wildcards: list[tuple[str, str]] = []
        self._language = language
        self._packages: dict[str, str] = {}
        # By a module's own name: the end of its path, and an alias for that.
        self._paths: dict[str, list[tuple[str, str]]] = collections.defaultdict(list)
        for path, text in manifests.items():
            if path.endswith("/package.json"):
                self._packages[os.path.dirname(path)] = text
                continue
            for alias, targets in _PATHS.findall(text):
                for target in map(self._bare, re.findall(r'"[./]*([^"]*)"', targets)):
                    self._paths[os.path.basename(target)].append((target, self._name(alias)))
                    if "*" in target:
                        self._wildcards.append((re.escape(target).replace(r"\*", "([^/]+)", 1) + "$", alias))

    def of(self, path: str) -> set[str]:
        name, bare = module_name(path, self._language), self._bare(path)
        found = {name, self._place(path)}
        found |= {alias for end, alias in self._paths.get(name, ()) if bare.endswith(end)}
        found |= self._links.get(path, set())
        if is_entry(path, self._language):
            found |= self._links.get(os.path.dirname(path), set())
        for end, alias in self._wildcards:
            if captured := re.search(end, bare):
                found.add(self._name(alias.replace("*", captured[1])))
        for folder in folder_and_parents(os.path.dirname(path)):
            # A manifest names what is built, so only the stem tells which source that is.
            if (text := self._packages.get(folder)) and (is_entry(path, self._language) or name in text):
                found.update(self._name(package or key) for package, key in _PACKAGE_NAMES.findall(text))
        return found

    def meant_by(self, module: str) -> str:
        """One of the names that `of` gives for each file that this import can mean.

        A path means what is there, if that is plainly source. Otherwise a link, a manifest or `rootDirs` may
        lead anywhere, and only its last name counts.
        """
        if not module.startswith("/"):
            return module
        if module not in self._meanings:
            stem, extension = os.path.splitext(module)
            is_plain = (stem if extension in self._language.extensions else module) in self._plain_paths
            self._meanings[module] = self._place(module) if is_plain else module_name(module, self._language)
        return self._meanings[module]

    @functools.cached_property
    def _plain_paths(self) -> set[str]:
        """Without extensions. A declaration file may have been built from a source, which is read instead."""
        plain: set[str] = set()
        doubtful = set(self._packages)
        for path in self._files:
            stem = os.path.splitext(path)[0]
            is_doubtful = stem.endswith(".d") or path in self._link_paths
            stem = stem.removesuffix(".d")
            folder, name = os.path.split(stem)
            paths = (stem, folder) if name in self._language.entry_files else (stem,)
            (doubtful if is_doubtful else plain).update(paths)
        return plain - doubtful

    def _place(self, path: str) -> str:
        """Its name in its folder."""
        return os.path.join(os.path.dirname(self._bare(path)), module_name(path, self._language))

    def _name(self, alias: str) -> str:
        return os.path.basename(self._bare(alias))

    def _bare(self, path: str) -> str:
        """Without a wildcard, an extension or the name of an entry file."""
        path = path.removesuffix("/*")
        folder = os.path.dirname(path)
        return (
            folder
            if is_entry(path, self._language)
            else os.path.join(folder, module_name(path, self._language))
        )
