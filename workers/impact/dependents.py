"""Which files an edit can have broken, found from their text alone, in any language.

Every step errs toward suspicion: the server has the last word on each suspect.
"""

import collections
import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from lspfleet.base import sources
from lspfleet.base.tolerance import tolerated
from lspfleet.config.catalog import Language, Outline
from lspfleet.workers.disk.scan import Scan
from lspfleet.workers.impact.aliases import MANIFEST, Aliases
from lspfleet.workers.impact.importers import ImportIndex, add_ignored
from lspfleet.workers.impact.imports import WORD, Imports, import_words, is_entry
from lspfleet.workers.impact.outline import statements
from lspfleet.workers.impact.spread import Spread


class Edit(NamedTuple):
    """A file's text before and after. None where it did not exist."""

    old: str | None
    new: str | None

    def is_visible(self, language: Language) -> bool:
        """Whether other files can see any of it. This much is cheap."""
        if self.old == self.new:
            return False
        if self.old is None or self.new is None or not (outline := language.outline):
            return True
        old, new = ([each.shown for each in statements(text, outline)] for text in (self.old, self.new))
        return old != new


class Suspects(NamedTuple):
    # Likeliest first.
    paths: list[str]
    complete: bool = True


class _OutOfTime(Exception):
    pass


class Dependents:
    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._index = ImportIndex()
        self._changed: set[str] = set()
        self._lock = threading.Lock()

    def forget(self, path: str) -> None:
        if self._index or self._lock.locked():
            self._changed.add(path)

    def find(self, edits: Mapping[str, Edit], language: Language, deadline: float) -> Suspects:
        """Reads files, so it runs off the loop. `deadline` is on the monotonic clock."""
        found: dict[str, None] = {}
        complete = True
        with self._lock:
            while self._changed:
                self._index.forget(self._changed.pop())
            files = sorted(self._scan.files(tuple(language.extensions)))
            try:
                if not self._narrow(edits, files, language, deadline, found):
                    folders = {os.path.dirname(path) for path in edits}
                    found |= dict.fromkeys(sorted(files, key=lambda p: os.path.dirname(p) not in folders))
            except _OutOfTime:
                tolerated()
                complete = False
        return Suspects([path for path in found if path not in edits], complete)

    def _narrow(
        self,
        edits: Mapping[str, Edit],
        files: list[str],
        language: Language,
        deadline: float,
        found: dict[str, None],
    ) -> bool:
        """Add the likely files to `found`. Returns whether no other can be broken."""
        outline, extensions, read = language.outline, tuple(language.extensions), partial(_read, deadline)
        if not (outline and outline.imports):
            importers = self._index.importers(files, lambda path: set(WORD.findall(read(path))))
            return _follow_words(list(edits), importers, language, found)
        manifests = filter(MANIFEST.search, self._scan.files((".json",))) if not language.python else ()
        ignored = self._scan.ignored_files(extensions)
        texts = {path: read(path) for path in manifests}
        aliases = Aliases(files + ignored, texts, self._scan.links(extensions), language)
        spread = Spread(language, outline, aliases)
        dropped: set[str] = set()
        for path, edit in edits.items():
            spread.begin(path, edit.old, edit.new)
            for each in _renamed_by(path, edit, files, language):
                spread.replace(each)
            dropped |= _dropped_globals(edit, spread.imports(path), aliases, outline, read)
        if spread.waiting or dropped:

            def modules(path: str) -> set[str]:
                return spread.imports(path).modules(read(path))

            importers = self._index.importers(files, modules, aliases)
            add_ignored(importers, ignored, files, modules, aliases, language)
            for path in spread.suspects(importers, read):
                found[path] = None
            spread.is_global |= not dropped <= importers.keys()
        return not spread.is_global and language.reach == "importers"


def _renamed_by(path: str, edit: Edit, files: list[str], language: Language) -> list[str]:
    """The modules of a Python package have other names than those of a plain folder."""
    if not (language.python and None in edit and is_entry(path, language)):
        return []
    folder = os.path.join(os.path.dirname(path), "")
    return [each for each in files if each.startswith(folder)]


def _dropped_globals(
    edit: Edit, imports: Imports, aliases: Aliases, outline: Outline, read: Callable[[str], str]
) -> set[str]:
    """The modules that it no longer imports, and whose global declarations go with their last import."""

    def has_globals(module: str) -> bool:
        return any(re.search(outline.ambient, read(path), re.MULTILINE) for path in aliases.files_of(module))

    old, new = edit.old or "", edit.new or ""
    modules = map(aliases.meant_by, imports.modules(old) - imports.modules(new))
    return (imports.packages(old) - imports.packages(new)).union(filter(has_globals, modules))


def _follow_words(
    edited: list[str], importers: dict[str, list[str]], language: Language, found: dict[str, None]
) -> bool:
    """Where imports cannot be read, a file that mentions another's name may import it."""
    waiting = collections.deque(edited)
    while waiting:
        for word in import_words(waiting.popleft(), language):
            fresh = [path for path in importers.pop(word, ()) if path not in found]
            found |= dict.fromkeys(fresh)
            waiting += fresh
    # An entry file can be imported by no name at all.
    return language.reach == "importers" and not any(is_entry(path, language) for path in (*edited, *found))


def _read(deadline: float, path: str) -> str:
    if time.monotonic() > deadline:
        raise _OutOfTime
    # A file that the server cannot be shown must still become a suspect, so that the report admits the gap.
    # Hence no refusal for its size, and no NULs: without them, UTF-16 spells names as ASCII does.
    try:
        with open(path, encoding="utf-8-sig", errors="replace", newline="") as file:
            return file.read(sources.MAX_FILE_BYTES).replace("\0", "").lstrip("\ufffd")
    except OSError:
        tolerated()
        return ""
