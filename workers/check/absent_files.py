"""What is wrong with a baseline in which files were created or deleted.

A server cannot be shown that a file is absent, so a created one is shown empty, and may then shadow the
module that was really there. And some servers look for a deleted one only on disk.
Needed by ty 1.5.0.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping

from lspfleet.base.positions import Lines
from lspfleet.config.catalog import Language
from lspfleet.files.paths import text_or_empty
from lspfleet.languages.interface import ABOUT_IMPORTS, UNRESOLVED
from lspfleet.protocol.results import Diagnostic
from lspfleet.workers.check import matching
from lspfleet.workers.check.diagnostics import is_unresolved_import, marked_text
from lspfleet.workers.check.sweep_order import WORD, EditedText, import_words, is_entry, module_name
from lspfleet.workers.sync.answer_cache import Answer

_PASSES_ON_ANY_NAME = re.compile(r"\b(?:import|export) \*(?! as)|^\s*#\s*include\b", re.MULTILINE)


def without_imports_of(packages: set[str], answer: Answer) -> Answer:
    """A mirror lacks a package that has been removed since."""
    lines = Lines(answer.text)

    def is_one(each: Diagnostic) -> bool:
        return is_unresolved_import(each) and not packages.isdisjoint(pointed_at(each, lines)[:1])

    return answer._replace(diagnostics=[each for each in answer.diagnostics if not is_one(each)])


class AbsentFiles:
    """Corrects a server's answers for the old text, where files have come or gone since."""

    def __init__(
        self, edits: Mapping[str, EditedText], language_of: Callable[[str], Language | None]
    ) -> None:
        self._created: set[str] = set()
        # The words that import a deleted module.
        self._deleted: set[str] = set()
        # By path, the text of each module that the server may not see for the baseline. Only a direct
        # importer would show whether it does, and none may be asked.
        self._unseen: dict[str, str] = {}
        # By word, the files in which a diagnostic that passed for old points at it.
        self._excused: dict[str, set[str]] = {}
        # In some languages a new module hides all below any other of its name, and a new package renames
        # its modules.
        self._hidden_parents: set[str] = set()
        self._hidden_names: set[str] = set()
        self._with_hidden_module: set[str] = set()
        for path, edit in edits.items():
            if (language := language_of(path)) and edit.new is None:
                self._deleted |= import_words(path, language)
                self._unseen[path] = edit.old or ""
            elif language and edit.old is None:
                self._created |= import_words(path, language)
                if language.support.new_modules_hide_others:
                    self._hidden_parents.add(module_name(path, language))
                    self._hidden_names |= _names_beside(path) if is_entry(path, language) else set()
                for rival in _rivals(path, language):
                    if rival in edits or os.path.isfile(rival):
                        self._unseen[rival] = (
                            edits[rival].old or "" if rival in edits else text_or_empty(rival)
                        )

    def in_doubt(self) -> set[str]:
        """Files with an error that follows from an unseen module, and so was there on both sides."""
        files = set(self._with_hidden_module)
        for module, text in self._unseen.items():
            words = self._excused if _PASSES_ON_ANY_NAME.search(text) else set(WORD.findall(text))
            files.update(path for word in words for path in self._excused.get(word, ()) if path != module)
        return files

    def removed_from(self, old: Answer) -> Answer:
        lines = Lines(old.text)
        return old._replace(diagnostics=[each for each in old.diagnostics if not self._explain(each, lines)])

    def _explain(self, diagnostic: Diagnostic, lines: Lines) -> bool:
        message = diagnostic["message"]
        if not ((self._created or self._deleted) and ABOUT_IMPORTS.search(message)):
            return False
        if not self._deleted.isdisjoint(pointed_at(diagnostic, lines)):
            return True
        words = WORD.findall(f"{message} {lines.line(diagnostic['line'])}")
        return not (UNRESOLVED.search(message) or self._created.isdisjoint(words))

    def called_old(self, origin: str, now: Answer, but: list[Diagnostic]) -> None:
        lines = Lines(now.text)
        new = set(map(id, but))
        for each in now.diagnostics if self._created or self._deleted else ():
            if matching.matters(each) and id(each) not in new:
                for word in (words := pointed_at(each, lines)):
                    self._excused.setdefault(word, set()).add(origin)
                if is_unresolved_import(each):
                    hidden = self._hidden_names & set(words[:1]) or self._hidden_parents & set(words[:-1])
                    self._with_hidden_module |= {origin} if hidden else set()


def pointed_at(diagnostic: Diagnostic, lines: Lines) -> list[str]:
    marked = diagnostic.get("failed_name") or marked_text(diagnostic, lines)
    return WORD.findall(marked) or WORD.findall(lines.line(diagnostic["line"]))


def _names_beside(path: str) -> set[str]:
    return {name.partition(".")[0] for name in os.listdir(os.path.dirname(path))}


def _rivals(path: str, language: Language) -> Iterator[str]:
    """The other files that an import of this one could mean."""
    folder, name = os.path.split(path)
    module = folder if is_entry(path, language) else os.path.join(folder, name.partition(".")[0])
    for stem in (module, *(f"{module}/{entry}" for entry in language.entry_files)):
        for ending in (*language.extensions, *language.support.declaration_endings):
            if stem + ending != path:
                yield stem + ending
