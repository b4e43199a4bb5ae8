"""Following an edit through one TypeScript program, name by name along the program's own resolutions."""

import collections
import functools
import logging
import re
from collections.abc import Callable, Iterable, Mapping

from lspfleet.files.dependencies import is_installed
from lspfleet.languages.typescript.compiler import Resolutions
from lspfleet.languages.typescript.exports import (
    SOURCE,
    DeclarationOutput,
    ExportChanges,
    FileVersions,
    may_have_globals,
    specifiers_in,
    takes_any,
)
from lspfleet.languages.typescript.outline import EVERYTHING
from lspfleet.languages.typescript.private_members import BracketReads
from lspfleet.workers.check.reach import UnboundedReach
from lspfleet.workers.check.sweep_order import OldAndNewText

log = logging.getLogger(__name__)

# The compiler imports these on its own.
_IMPLICIT = re.compile(r"/(?:jsx-runtime|jsx-dev-runtime|tslib)(?:/index)?\.[^/]*$")
_PACKAGE = re.compile(r".*/node_modules/(?:@[^/]+/)?[^/]+/")
_ALL = frozenset({EVERYTHING})
# Beyond this share of a large program, following costs more than it spares.
_LARGEST_SHARE = 0.5
_FEW_FILES = 100


class ChangePropagation:
    """What an edit has changed in one program, as far as that is known yet.

    A file is affected if it imports a changed name. Its own exports may then have changed in turn. Where only
    the declaration output can tell, it waits for that.
    """

    def __init__(
        self, imports: Resolutions, edits: Mapping[str, OldAndNewText], read: Callable[[str], str]
    ) -> None:
        """`imports` has those of both states. `read` gives a file's text as it is now."""
        self.affected = set(edits)
        # The files whose output is wanted, in both states.
        self.waiting: set[str] = set()
        self._imports = imports
        self._size = sum(not is_installed(path) for path in imports)
        self._edits = edits
        self._read = functools.cache(read)
        self._changed: dict[str, frozenset[str]] = {}
        self._versions: dict[str, FileVersions] = {}
        self._with_output: set[str] = set()
        self._searched_for: set[tuple[str, str]] = set()
        # By path, each file that imports it, with the specifier.
        self._importers = collections.defaultdict[str, list[tuple[str, str]]](list)
        for importer, resolved in imports.items():
            for specifier, targets in resolved.items():
                for target in targets:
                    self._importers[target].append((importer, specifier))
        for path, edit in edits.items():
            if _IMPLICIT.search(path):
                raise UnboundedReach(f"{path} needs no import")
            if None in edit:
                self._resolve_anew(path)

    @property
    def is_private(self) -> bool:
        return not any(map(self._changed.get, self._edits))

    def partly_read_components(self) -> set[str]:
        """Those that may see the change through an import which the program lacks.

        It lacks those in an Astro `<script>`, and all if the framework's checker cannot be loaded. Such
        code exports nothing, so the change ends there.
        """
        if self.is_private:
            return set()
        others = (path for path in self._imports if not (SOURCE.search(path) or is_installed(path)))
        components = (path for path in others if not path.endswith(".json"))
        return {path for path in components if specifiers_in(self._read(path)) - self._imports[path].keys()}

    def _resolve_anew(self, path: str) -> None:
        """In the other state, an import of a file that came or went may lead anywhere."""
        for importer, specifier in self._importers.get(path, ()):
            edit = self._edits.get(importer)
            if not edit or all(specifier in specifiers_in(text or "") for text in edit):
                self._change_wholly(importer)

    def _change_wholly(self, path: str) -> None:
        if may_have_globals(self._read(path)):
            raise UnboundedReach(f"it reaches the globals of {path}")
        self.affected.add(path)
        self._note(path, _ALL)

    def add_outputs(self, path: str, old: DeclarationOutput, new: DeclarationOutput) -> None:
        if not SOURCE.search(path):
            if old.source is None or new.source is None:
                raise UnboundedReach(f"the compiler has no code for {path}")
            self._versions[path] = FileVersions(f"{path}.ts", old.source, new.source)
        self._versions[path].add_outputs(old, new)
        self._with_output.add(path)

    def advance(self) -> None:
        """Go as far as the outputs at hand allow. Raises UnboundedReach."""
        known = None
        while known != (known := (len(self.affected), dict(self._changed))):
            self.waiting = set()
            for path in sorted(self.affected):
                self._examine(path)
            if len(self.affected) > max(_FEW_FILES, _LARGEST_SHARE * self._size):
                raise UnboundedReach("it affects most files")

    def _examine(self, path: str) -> None:
        if is_installed(path):
            self._change_package(path)
            return
        is_seen = path in self._importers or ".d." in path or may_have_globals(self._read(path))
        if not (is_seen or path in self._edits):
            return
        if not (SOURCE.search(path) or path in self._with_output):
            self.waiting.add(path)
            return
        changes = self._changes(path)
        if changes.has_global:
            raise UnboundedReach(f"it reaches the globals of {path}")
        names = changes.exports | self._passed_on(path)
        self._note(
            path, names | {"default"} if names and self._versions[path].may_be_its_own_default else names
        )
        self._find_private_readers(path, changes.private_members)

    def _change_package(self, path: str) -> None:
        """An installed package imports the project. Any of its files may hand that on."""
        if self._changed.get(path) != _ALL:
            self._change_wholly(path)
            package = _PACKAGE.match(path)
            for other in self._importers:
                if other.startswith(package[0] if package else path):
                    self._note(other, _ALL)

    def _versions_of(self, path: str) -> FileVersions:
        if path not in self._versions:
            texts = self._edits.get(path) or (self._read(path),) * 2
            self._versions[path] = FileVersions(path, *texts)
        return self._versions[path]

    def _changes(self, path: str) -> ExportChanges:
        versions = self._versions_of(path)
        incoming = functools.partial(self._incoming, path)
        if path in self._with_output:
            return versions.best(incoming)
        certain = versions.certain(incoming)
        if certain != versions.possible(incoming):
            self.waiting.add(path)
        return certain

    def _incoming(self, importer: str, specifier: str) -> frozenset[str]:
        """Declaration output may name a module that its source does not. That can be any."""
        targets = self._imports.get(importer, {}).get(specifier)
        if not targets:
            return frozenset().union(*self._changed.values())
        return frozenset().union(*(self._changed.get(each, ()) for each in targets))

    def _passed_on(self, path: str) -> frozenset[str]:
        """What has changed among the names that it exports with a star."""
        starred, differing = self._versions[path].stars
        names = frozenset().union(*(self._incoming(path, each) for each in starred))
        for specifier in differing:
            targets = self._imports.get(path, {}).get(specifier)
            if not targets or any(is_installed(each) or not SOURCE.search(each) for each in targets):
                return _ALL
            names = names.union(*(self._versions_of(each).exported_names for each in targets))
        return names - {"default"}

    def _note(self, path: str, names: frozenset[str]) -> None:
        if names <= self._changed.get(path, frozenset()):
            return
        names = self._changed[path] = names.union(self._changed.get(path, ()))
        log.debug("%s has changed: %s", path, ", ".join(sorted(names)))
        for importer, specifier in self._importers.get(path, ()):
            if importer not in self.affected and takes_any(self._read(importer), specifier, names):
                self.affected.add(importer)

    def _find_private_readers(self, path: str, members: frozenset[str]) -> None:
        members = frozenset(each for each in members if (path, each) not in self._searched_for)
        if not (members and path in self._importers):
            return
        self._searched_for.update((path, each) for each in members)
        importers = (importer for importer, _ in self._importers[path])
        if readers := self._bracket_reads.readers(members, importers) - {path}:
            for reader in readers & self._reaching([path]):
                self._change_wholly(reader)

    @functools.cached_property
    def _bracket_reads(self) -> BracketReads:
        return BracketReads((each for each in self._imports if not is_installed(each)), self._read)

    def _reaching(self, paths: Iterable[str]) -> set[str]:
        found = set(paths)
        waiting = list(found)
        while waiting:
            new = {importer for importer, _ in self._importers.get(waiting.pop(), ())} - found
            found |= new
            waiting += new
        return found
