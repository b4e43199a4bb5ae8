"""The names under which a file can be imported: its own, and those from links and manifests."""

import collections
import functools
import itertools
import os
import re
from collections.abc import Iterator, Mapping

from lspfleet.config.catalog import Language
from lspfleet.config.project import folder_and_parents
from lspfleet.workers.disk.symlinks import other_paths
from lspfleet.workers.impact.imports import is_entry, module_name

MANIFEST = re.compile(r"/(?:package|[jt]sconfig[^/]*)\.json$")
# A package's name, and the keys of its `exports` and `imports`.
_PACKAGE_NAMES = re.compile(r'"name"\s*:\s*"([^"]+)"|"((?:#|\./)[^"]*)"\s*:')
_OUTPUTS = re.compile(r'"(?:outDir|declarationDir)"\s*:\s*"([^"]*[^"/])')
_PATHS = re.compile(r'"([^"]+)"\s*:\s*\[([^\]]*)\]')


class Aliases:
    """`meant_by` an import is always one of the names `of` each file that it can mean."""

    def __init__(
        self, files: list[str], manifests: Mapping[str, str], links: Mapping[str, str], language: Language
    ) -> None:
        """`manifests` has each one's text by its path, and `links` each one's target."""
        self._files, self._links, self._language = files, links, language
        self._meanings: dict[str, str] = {}
        # A pattern for the end of a path, and an alias with a wildcard for what that captures.
        self._wildcards: list[tuple[str, str]] = []
        self._packages: dict[str, str] = {}
        self._outputs: set[str] = set()
        # By a module's own name: the end of its path, and an alias for that.
        self._paths: dict[str, list[tuple[str, str]]] = collections.defaultdict(list)
        for path, text in manifests.items():
            if path.endswith("/package.json"):
                self._packages[os.path.dirname(path)] = text
                continue
            self._outputs.update(map(self._name, _OUTPUTS.findall(text)))
            for alias, targets in _PATHS.findall(text):
                for target in map(self._bare, re.findall(r'"[./]*([^"]*)"', targets)):
                    self._paths[os.path.basename(target)].append((target, self._name(alias)))
                    if "*" in target:
                        self._wildcards.append((re.escape(target).replace(r"\*", "([^/]+)", 1) + "$", alias))

    def of(self, path: str) -> set[str]:
        found: set[str] = set()
        for each in (path, *other_paths(path, self._links)):
            found |= {*self._own_names(each), *self._from_tsconfigs(each), *self._from_packages(each)}
        return found

    def _own_names(self, path: str) -> Iterator[str]:
        for each in (path, os.path.dirname(path)) if is_entry(path, self._language) else (path,):
            yield from (module_name(each, self._language), self.full_name(each))

    def _from_tsconfigs(self, path: str) -> Iterator[str]:
        bare = self._bare(path)
        for end, alias in self._paths.get(module_name(path, self._language), ()):
            if bare.endswith(end):
                yield alias
        for (end, alias), spelling in itertools.product(self._wildcards, (bare, os.path.splitext(path)[0])):
            if captured := re.search(end, spelling):
                yield self._name(alias.replace("*", captured[1]))
        if is_entry(path, self._language):
            yield from self._outputs

    def _from_packages(self, path: str) -> Iterator[str]:
        """A manifest names what is built, so only the stem tells which source that is."""
        name, folders = module_name(path, self._language), folder_and_parents(os.path.dirname(path))
        for depth, folder in enumerate(folders):
            if (text := self._packages.get(folder)) and (is_entry(path, self._language) or name in text):
                names = [package or key for package, key in _PACKAGE_NAMES.findall(text)]
                # A wildcard may stand for any folder on the way.
                names += folders[:depth] if any("*" in each for each in names) else ()
                yield from map(self._name, (folder, *names))

    def meant_by(self, module: str) -> str:
        """A path means what is there, if that is plainly source.

        Otherwise a link, a manifest or `rootDirs` may lead anywhere, and only its last name counts.
        """
        if not module.startswith("/"):
            return module
        if module not in self._meanings:
            stem, extension = os.path.splitext(module)
            is_plain = (stem if extension in self._language.extensions else module) in self._plain_paths
            self._meanings[module] = (
                self.full_name(module) if is_plain else module_name(module, self._language)
            )
        return self._meanings[module]

    def files_of(self, name: str) -> list[str]:
        """Those that have this for their own name."""
        namesakes = self._files_by_last_name.get(os.path.basename(name), ())
        return [path for path in namesakes if name in self._own_names(path)]

    @functools.cached_property
    def _files_by_last_name(self) -> dict[str, list[str]]:
        files = collections.defaultdict(list)
        for path in self._files:
            files[module_name(path, self._language)].append(path)
        return files

    @functools.cached_property
    def _plain_paths(self) -> set[str]:
        """Without extensions. A declaration file may have been built from a source, which is read instead."""
        plain: set[str] = set()
        if any(map(os.path.isdir, self._links)):  # then one relative import may start from several folders
            return plain
        doubtful = set(self._packages)
        for path in self._files:
            stem = os.path.splitext(path)[0]
            is_doubtful = stem.endswith(".d") or path in self._links
            stem = stem.removesuffix(".d")
            folder, name = os.path.split(stem)
            paths = (stem, folder) if name in self._language.entry_files else (stem,)
            (doubtful if is_doubtful else plain).update(paths)
        return plain - doubtful

    def full_name(self, path: str) -> str:
        """The module's name, after the path of its folder."""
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
