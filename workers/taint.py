"""Following a change of meaning from name to name, through the outlines of files."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from lspfleet.config.catalog import Language, Outline
from lspfleet.workers.outline import WORD, Statement, statements


class Edit(NamedTuple):
    """A file's text before and after. None where it did not exist."""

    old: str | None
    new: str | None


def import_names(path: str, language: Language) -> set[str]:
    """Words of which an import of this file must contain one."""
    stem = os.path.basename(path).partition(".")[0]
    names = [stem, os.path.basename(os.path.dirname(path))] if stem in language.entry_files else [stem]
    return {max(WORD.findall(name), key=len, default="") for name in names}


class Taint:
    """The names whose meaning may have changed, and the modules in which any name may have."""

    def __init__(self, outline: Outline) -> None:
        self.everywhere = False
        self._outline = outline
        self._names: set[str] = set()
        self._modules: set[str] = set()
        # Modules with some tainted name. Using one as a whole is using that name.
        self._touched: set[str] = set()
        self._told: set[tuple[int, str]] = set()

    def take_news(self) -> set[str]:
        """The words that have been tainted since the last call."""
        groups = enumerate((self._names, self._modules, self._touched))
        news = {(kind, word) for kind, words in groups for word in words} - self._told
        self._told |= news
        return {word for _, word in news}

    def seed(self, path: str, edit: Edit, language: Language) -> bool:
        """Taint what the edit changed. Returns whether other files can see any of it."""
        old, new = (statements(text or "", self._outline) for text in edit)
        if old == new and None not in edit:
            return False
        changed = set(old) ^ set(new)
        rebound = _bindings(old) ^ _bindings(new)
        local = {name for each in changed if not each.bindings for name in each.names}
        local |= {alias for _, _, alias, _ in rebound}
        # With nothing added or removed, the order changed.
        anything = None in edit or not changed or any(not each.names for each in changed)
        self._export(path, (*old, *new), local, language, anything=anything)
        self.everywhere |= any(re.search(self._outline.ambient, text, re.MULTILINE) for text in edit if text)
        return True

    def spread(self, path: str, text: str, language: Language) -> bool:
        """Follow the taint through a file. Returns whether it uses anything tainted."""
        found = statements(text, self._outline)
        local, anything, suspect = set(self._names), False, False
        for each in found:
            words = each.words
            if not each.bindings:
                # An import can also hide in a block, or be a call.
                hidden = not self._modules.isdisjoint(words)
                suspect |= hidden or not self._names.isdisjoint(words)
                local |= each.names if hidden else set()
                anything |= hidden and not each.names
                continue
            wholly, partly = not self._modules.isdisjoint(words), not self._touched.isdisjoint(words)
            for name, alias in each.bindings:
                is_module = partly and (name == "*" or name in self._touched)
                if is_module and alias != "*" and each.exported:
                    self._touched.add(alias)
                if wholly or name in self._names or (is_module and _is_used_whole(alias, found)):
                    local.add(alias)
                    suspect = True
                elif is_module and alias == "*":  # a new name may clash with another
                    self._touched |= import_names(path, language)
                    suspect = True
        if suspect:
            self._export(path, found, local, language, anything=anything)
            self.everywhere |= re.search(self._outline.ambient, text, re.MULTILINE) is not None and anything
        return suspect

    def _export(
        self, path: str, found: Iterable[Statement], local: set[str], language: Language, *, anything: bool
    ) -> None:
        """Taint all that the file builds on these names, and publish the part that other files can see."""
        waiting = [(each, each.words) for each in found]
        shown: set[str] = set()
        while hit := [
            each for each, words in waiting if anything or not local.isdisjoint(words | each.names)
        ]:
            reached = set(hit)
            waiting = [entry for entry in waiting if entry[0] not in reached]
            for each in hit:
                names = each.names
                if each.bindings and not anything:
                    names = frozenset(alias for name, alias in each.bindings if {name, alias} & local)
                elif not names:
                    names = frozenset(_possibly_declared(each))
                local |= names
                shown |= names if each.exported else set()
        modules = import_names(path, language)
        self._touched |= modules if shown else set()
        self._names |= shown - {"*", "default"}
        if anything or any(name in ("*", "default") or name.startswith("__") for name in shown):
            self._modules |= modules
            # An entry file goes by many names: its package's, an alias, or just a dot.
            self.everywhere |= is_entry(path, language) and ("*" in shown or "default" in shown or anything)


def _possibly_declared(statement: Statement) -> set[str]:
    """A plain call declares nothing. Any other statement that we do not know may declare any of its words."""
    is_call = re.match(r"(?:await )?[\w.]+\(", statement.text) and "exports" not in statement.text
    return set() if is_call else statement.words | {"default"}


def _is_used_whole(alias: str, found: Iterable[Statement]) -> bool:
    bare = re.compile(rf"(?<![\w.]){re.escape(alias)}\b(?!\.)")
    return any(bare.search(each.text) for each in found if not each.bindings)


def _bindings(found: Iterable[Statement]) -> set[tuple[str, str, str, bool]]:
    # The keyword `type` changes what a binding is good for.
    return {
        (each.source + str("type" in each.words), name, alias, each.exported)
        for each in found
        for name, alias in each.bindings
    }


def is_entry(path: str, language: Language) -> bool:
    return os.path.basename(path).partition(".")[0] in language.entry_files
