"""The other names under which links, package.json and tsconfig.json let a file be imported."""

import collections
import os
import re
from collections.abc import Iterable, Mapping

from lspfleet.config.catalog import Language
from lspfleet.config.project import folder_and_parents
from lspfleet.workers.imports import is_entry, module_name

MANIFEST = re.compile(r"/(?:package|[jt]sconfig[^/]*)\.json$")
# A package's name, and the keys of its `exports` and `imports`.
_PACKAGE_NAMES = re.compile(r'"name"\s*:\s*"([^"]+)"|"((?:#|\./)[^"]*)"\s*:')
_PATHS = re.compile(r'"([^"]+)"\s*:\s*\[([^\]]*)\]')


class Aliases:
    def __init__(self, manifests: Mapping[str, str], links: Iterable[str], language: Language) -> None:
        """`manifests` has each one's text by its path."""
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
        found = {alias for end, alias in self._paths.get(name, ()) if bare.endswith(end)}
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
