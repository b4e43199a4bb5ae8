"""Following a change of meaning through a project: from each module to those that import it."""

import collections
from collections.abc import Callable, Collection, Iterator, Mapping

from lspfleet.config.catalog import Language, Outline
from lspfleet.workers.impact.aliases import Aliases
from lspfleet.workers.impact.imports import DIALECTS, Imports, Name, as_parent, module_name
from lspfleet.workers.impact.taint import EVERYTHING, Effect, Scope

# These keep the work linear. A longer name counts as its start. Past the others, a whole module is tainted.
_LONGEST_NAME = 2
_MOST_NAMES = 500
_MOST_VISITS = 16


class Spread:
    def __init__(self, language: Language, outline: Outline, aliases: Aliases) -> None:
        # Any file may be affected, whatever it imports.
        self.is_global = False
        # Modules whose importers have not seen all their tainted names.
        self.waiting: dict[str, None] = {}
        self._language, self._outline, self._aliases = language, outline, aliases
        self._tainted: dict[str, set[Name]] = {}

    def imports(self, path: str) -> Imports:
        return DIALECTS[self._outline.imports](path, self._language)

    def begin(self, path: str, old: str | None, new: str | None) -> None:
        effect = self._scope(path, new or "").changed_from(self._scope(path, old or ""))
        self._pass_on(path, effect)
        if old is None or new is None or self.imports(path).has_unmarked_exports:
            self.replace(path)

    def replace(self, path: str) -> None:
        """An import of this module, or through it, may now mean something else altogether."""
        self._pass_on(path, Effect(suspect=True, exports={EVERYTHING}, is_global=False))
        self._taint(as_parent(module_name(path, self._language)), {EVERYTHING})

    def suspects(self, importers: Mapping[str, list[str]], read: Callable[[str], str]) -> Iterator[str]:
        """The files that use something tainted, nearest first. A file may come more than once."""
        scopes: dict[str, Scope] = {}
        visits: collections.Counter[str] = collections.Counter()
        while self.waiting and not self.is_global:
            ring = dict.fromkeys(path for module in self.waiting for path in importers.get(module, ()))
            self.waiting.clear()
            visits.update(ring.keys())
            for path in (path for path in ring if visits[path] <= _MOST_VISITS):
                scope = scopes[path] = scopes.get(path) or self._scope(path, read(path))
                is_last = visits[path] == _MOST_VISITS
                effect = scope.wholly_tainted() if is_last else scope.importing(self._tainted_in)
                self._pass_on(path, effect)
                if effect.suspect:
                    yield path

    def _tainted_in(self, module: str) -> Collection[Name]:
        return self._tainted.get(self._aliases.meant_by(module), ())

    def _scope(self, path: str, text: str) -> Scope:
        return Scope(text, self._outline, self.imports(path))

    def _pass_on(self, path: str, effect: Effect) -> None:
        names = {name[:_LONGEST_NAME] for name in effect.exports}
        self.is_global |= effect.is_global or (bool(names) and self.imports(path).is_always_imported)
        for module in sorted(self._aliases.of(path)) if names else ():
            self._taint(module, names)

    def _taint(self, module: str, names: set[Name]) -> None:
        known = self._tainted.get(module, set())
        if EVERYTHING not in known and not names <= known:
            known |= names
            is_whole = EVERYTHING in known or len(known) > _MOST_NAMES
            self._tainted[module] = {EVERYTHING} if is_whole else known
            self.waiting[module] = None
