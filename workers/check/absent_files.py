"""When old text cannot stand for an earlier state, because files have come or gone since.

A server cannot be shown that a file is absent. An empty one does as well, unless something imports it or it
hides another module. And some servers look for a deleted module only on disk.
Needed by ty 1.5.0, pyright 1.1.414.
"""

import functools
import os
from collections.abc import Iterator, Mapping

from lspfleet.config.catalog import Language
from lspfleet.files.paths import folder_and_parents, text_or_empty
from lspfleet.workers.check.sweep_order import WORD, OldAndNewText, is_entry, module_word
from lspfleet.workers.freshness.checker import Checker


def files_named_in(text: str, by_word: Mapping[str, str]) -> list[str]:
    """No import can lead to a module without spelling its name."""
    named = (by_word[word] for word in sorted(by_word.keys() & WORD.findall(text))) if by_word else ()
    return [path for path in named if _dotted_stem(path) in text]


def _dotted_stem(path: str) -> str:
    """As in cart.test.ts, whose last word is too common. Empty for a name with no such dot."""
    stem = os.path.splitext(os.path.basename(path))[0].removesuffix(".d")
    return stem if "." in stem else ""


class AbsentFiles:
    """The sources that exist in only one of two states."""

    def __init__(self, checker: Checker, edits: Mapping[str, OldAndNewText]) -> None:
        self._checker = checker
        self._edits = edits
        deleted = (path for path, edit in edits.items() if edit.new is None)
        self._misses_deleted = not all(map(checker.strategy.sees_deleted, deleted))
        # By the word that imports each.
        self.removed: dict[str, str] = {}
        self._created: dict[str, str] = {}
        # By folder, a file that has made it a package. That changes how all below it are imported.
        self._new_packages: dict[str, str] = {}
        for path, (old, new) in edits.items():
            if (old is None or new is None) and (language := checker.documents.language(path)):
                (self._created if old is None else self.removed)[module_word(path, language)] = path
                if old is None and is_entry(path, language):
                    self._new_packages[os.path.dirname(path)] = path

    def felt_by(self, path: str, old_text: str) -> list[str]:
        """Those that may change this file's answer, if the server is shown old text in their place."""
        packages = filter(None, map(self._new_packages.get, folder_and_parents(path)))
        is_missed = self._misses_deleted and path in self._edits and self._edits[path].new is None
        return self._felt_by_all or [*files_named_in(old_text, self._created), *packages, *[path] * is_missed]

    @functools.cached_property
    def _felt_by_all(self) -> list[str]:
        """A file that has no error itself may pass their names on to any other."""
        for path, (old, _) in self._edits.items():
            language = self._checker.documents.language(path)
            if old is None and language and any(map(self._existed, _rivals(path, language))):
                return [path]
        if self.removed and self._misses_deleted:
            files = self._checker.barrier.scan.files(tuple(self._checker.documents.languages))
            for path in dict.fromkeys([*self._edits, *files]):
                text = self._edits[path].old or "" if path in self._edits else text_or_empty(path)
                if imported := [each for each in files_named_in(text, self.removed) if each != path]:
                    return imported
        return []

    def _existed(self, path: str) -> bool:
        return self._edits[path].old is not None if path in self._edits else os.path.isfile(path)


def _rivals(path: str, language: Language) -> Iterator[str]:
    """The other files that an import of this one could mean."""
    folder, name = os.path.split(path)
    module = folder if is_entry(path, language) else os.path.join(folder, name.partition(".")[0])
    if name.count(".") == 1 or name.endswith(language.support.declaration_endings):
        for stem in (module, *(f"{module}/{entry}" for entry in language.entry_files)):
            endings = (*language.extensions, *language.support.declaration_endings)
            yield from (stem + ending for ending in endings if language.entry_files and stem + ending != path)
