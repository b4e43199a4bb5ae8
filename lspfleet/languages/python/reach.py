"""Which Python files an edit can affect, for a checker that has no plugins.

Such a checker learns of a module only through an import, and an import spells the end of the module's path.
So a file can see a module only by naming it, directly or through others that do. That needs no resolver.

- What no file names needs only itself: a test, a script, or a new module.
- A name that a module has gained matters only where it is spelled, as in `from module import name` or
  `module.name`. A star import passes it on unspelled, so those who have one count as having the name too.
- Any other change matters to all that can reach the module.

Three kinds of file are seen without being named. A conftest.py gives fixtures to the files below it. An
installed package may import the project, which its metadata then says. And builtins, the standard library and
the layout of packages concern everybody, so a change to those is unbounded.
"""

import asyncio
import collections
import functools
import os
import re
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Mapping

from lspfleet.files.checkouts import is_within
from lspfleet.files.paths import text_or_empty
from lspfleet.files.stamps import file_stamp
from lspfleet.languages.python.imports import (
    ImportedNames,
    imports_in,
    is_package,
    module_part,
    names_for,
    normalized,
)
from lspfleet.languages.python.installed import InstalledUsers
from lspfleet.languages.python.private_edits import added_names
from lspfleet.workers.check.blind_spots import BlindSpotFinder
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.check.private_edits import MOST_CHARACTERS
from lspfleet.workers.check.reach import AffectedFiles, ReachAnalysis, SourceChanges, UnboundedReach
from lspfleet.workers.check.sweep_order import OldAndNewText
from lspfleet.workers.check.sweep_throttle import SweepThrottle

_SEEN_BY_ALL = frozenset({"__builtins__", "builtins", "typing_extensions", "_typeshed"})
# From the root, the folders in which a module would be found before the standard library's stubs.
_SEARCHED_FOLDER = re.compile(r"|/src|/python|.*/(?:typings|stubs|stdlib)")


class ImportGraph:
    """Who names whom, among some files."""

    def __init__(
        self, root: str, files: Mapping[str, ImportedNames], installed_users: Callable[[str], Iterable[str]]
    ) -> None:
        """`installed_users` gives the names of the installed packages that may import a file."""
        self.files = files
        self._root = root
        self._installed_users = installed_users
        self._users = functools.cache(lambda path: set(self._find_users(path)))
        self._by_name = collections.defaultdict[str, list[str]](list)
        self._by_star = collections.defaultdict[str, list[str]](list)
        for path, imports in files.items():
            for name in imports.names:
                self._by_name[name].append(path)
            for name in imports.starred:
                self._by_star[name].append(path)

    def reaching(self, paths: Iterable[str]) -> set[str]:
        """These files, and all that can see one of them."""
        return _closure(paths, self._users)

    def _find_users(self, path: str) -> Iterable[str]:
        # Inside a package, a module that is named like one of the standard library does not hide that.
        parent = os.path.dirname(_module_path(path))
        is_in_a_package = parent != self._root and f"{parent}/__init__.py" in self.files
        for name in names_for(path):
            if not (name in sys.stdlib_module_names and is_in_a_package):
                yield from self._by_name.get(name, ())
        for package in self._installed_users(path):
            yield from self._by_top_name.get(package, ())
        if os.path.basename(path) == "conftest.py":
            yield from (each for each in self.files if is_within(each, os.path.dirname(path)))

    @functools.cached_property
    def _by_top_name(self) -> Mapping[str, set[str]]:
        found = collections.defaultdict[str, set[str]](set)
        for name, paths in self._by_name.items():
            found[name.partition(".")[0]].update(paths)
        return found

    def naming_below(self, path: str) -> set[str]:
        """A module that comes or goes may hide a package of its name, with all that is in that."""
        prefixes = tuple(f"{name}." for name in names_for(path))
        return {each for name, paths in self._by_name.items() if name.startswith(prefixes) for each in paths}

    def seeing_added(self, path: str, names: set[str]) -> set[str]:
        """The files that can tell that this one has gained these names."""

        def star_importers(holder: str) -> Iterable[str]:
            return (each for name in names_for(holder) for each in self._by_star.get(name, ()))

        holders = _closure([path], star_importers)
        if not names:
            return holders
        dotted = (
            f"{module}.{normalized(name)}" for e in holders for module in names_for(e) for name in names
        )
        users = {each for name in dotted for each in self._by_name.get(name, ())}
        spelled = "|".join(map(re.escape, names))
        as_attribute = re.compile(rf"""[."'][\s\\]*+(?:{spelled})\b""")
        as_word = re.compile(rf"\b(?:{spelled})\b")
        for other in self.reaching([path]) - users - {path}:
            text = text_or_empty(other)
            pattern = as_word if other in holders else as_attribute
            if any(name in text for name in names) and pattern.search(text):
                users.add(other)
        return holders | self.reaching(users)


def _closure(start: Iterable[str], next_to: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(start)
    waiting = list(found)
    while waiting:
        new = set(next_to(waiting.pop())) - found
        found |= new
        waiting += new
    return found


class PythonReachAnalysis(ReachAnalysis):
    """Follows the names in imports. It keeps what it has read of each file."""

    def __init__(self, coverage: Coverage, blind_spots: BlindSpotFinder) -> None:
        super().__init__(coverage, blind_spots)
        launch = self._checker.session.launch
        self._root = launch.root
        self._scan = self._checker.barrier.scan
        self._installed = InstalledUsers(launch.root, launch.setup.packages)
        # By path, a file's stamp and its imports.
        self._read: dict[str, tuple[int | None, ImportedNames]] = {}
        self._graph = ImportGraph(launch.root, {}, self._installed.of)
        self._reading = threading.Lock()

    async def affected(self, change: SourceChanges, throttle: SweepThrottle) -> AsyncIterator[AffectedFiles]:
        await throttle.in_turn(lambda: asyncio.sleep(0))  # that brings the scan up to date
        yield AffectedFiles(await asyncio.to_thread(self._affected, change.edits))

    def _affected(self, edits: Mapping[str, OldAndNewText]) -> set[str]:
        for path, edit in edits.items():
            if cause := _concerns_everybody(self._root, path, edit):
                raise UnboundedReach(cause)
            if edit.new is not None and not self._scan.covers(path):
                raise UnboundedReach(f"the files around {path} are not followed")
        graph = self._present_graph()
        found = set[str]()
        for path, edit in edits.items():
            names = _added_names(path, edit)
            found |= graph.reaching([path]) if names is None else graph.seeing_added(path, names)
            found |= graph.reaching(graph.naming_below(path) if None in edit else ())
        if seen_by_all := [path for path in found if module_part(os.path.basename(path)) in _SEEN_BY_ALL]:
            raise UnboundedReach(f"it reaches {seen_by_all[0]}")
        return found

    def _present_graph(self) -> ImportGraph:
        documents = self._checker.documents
        paths = self._scan.files_in("/", tuple(documents.languages))
        paths += documents.unusually_named(self._scan.files(("",)))
        with self._reading:
            self._read = {path: self._imports_of(path) for path in paths}
            files = {path: imports for path, (_, imports) in self._read.items()}
            if files != self._graph.files:
                self._graph = ImportGraph(self._root, files, self._installed.of)
            return self._graph

    def _imports_of(self, path: str) -> tuple[int | None, ImportedNames]:
        stamp = file_stamp(path)
        known = self._read.get(path)
        return (
            known if known and stamp and known[0] == stamp else (stamp, imports_in(path, text_or_empty(path)))
        )


def _concerns_everybody(root: str, path: str, edit: OldAndNewText) -> str | None:
    if is_package(path) and (None in edit or any("__path__" in (text or "") for text in edit)):
        return f"{path} decides what is a package"
    folder, name = os.path.split(_module_path(path))
    is_searched = _SEARCHED_FOLDER.fullmatch(folder.removeprefix(root))
    if is_searched and module_part(name) in sys.stdlib_module_names:
        return f"{path} may stand for a part of the standard library"
    return None


def _module_path(path: str) -> str:
    return os.path.dirname(path) if is_package(path) else path


def _added_names(path: str, edit: OldAndNewText) -> set[str] | None:
    """None if the edit has done more. A new fixture is spelled only as a parameter, like any other."""
    if edit.old is None or edit.new is None or os.path.basename(path) == "conftest.py":
        return None
    if max(len(edit.old), len(edit.new)) > MOST_CHARACTERS:
        return None
    return added_names(edit.old, edit.new, is_package=is_package(path))
