"""What an edit's text suggests about where it broke something. A bad guess here costs only time."""

import collections
import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from lspfleet.base.positions import Lines
from lspfleet.base.tolerance import tolerating
from lspfleet.config.catalog import Language
from lspfleet.errors import Unavailable
from lspfleet.files import sources
from lspfleet.findings.answer import Answer

WORD = re.compile(r"\w+")
_DECLARED = re.compile(
    r"\b(?!(?:func|function|import|export|default)\b)(\w++)\??\s*+(?:[(<\[=:{]|extends\b|implements\b)"
)
_HAS_MEMBERS = re.compile(r"\b(?:class|interface|struct|enum|trait|impl|namespace)\b")
# Each costs a search through every file.
_MOST_WORDS = 16


class OldAndNewText(NamedTuple):
    """A file's text before and after. None where it did not exist."""

    old: str | None
    new: str | None


class _Block(NamedTuple):
    """A statement at the top of a file, or a member of one."""

    names: tuple[str, ...]
    text: str


class SweepOrder:
    """Guesses from an edit's text which files it broke, so that those are checked first."""

    def __init__(
        self, edits: Mapping[str, OldAndNewText], language_of: Callable[[str], Language | None]
    ) -> None:
        self._edits = edits
        self._language_of = language_of

    @functools.cached_property
    def modules(self) -> set[str]:
        """Words by which the edited files are imported."""
        return {word for path in self._edits for word in import_words(path, self._language_of(path))}

    @functools.cached_property
    def _names(self) -> set[str]:
        """Those of the definitions that changed, and the words that went."""
        names = set[str]()
        for path, (old, new) in self._edits.items():
            if old is None or new is None:
                names |= import_words(path, self._language_of(path))
            before, after = ({block for _, block in _blocks(text or "")} for text in (old, new))
            names.update(name for block in before ^ after for name in block.names)
            if new is not None:
                names |= {word for block in before - after for word in WORD.findall(block.text)}.difference(
                    WORD.findall(new)
                )
        return names

    def explain(self, path: str, errors: Answer) -> bool:
        """Whether each is in code that the edit changed, or in a line that names what it changed."""
        lines = Lines(errors.text)
        numbers = {each["line"] for each in errors.diagnostics}
        if numbers and (edit := self._edits.get(path)):
            old_lines = set(map(str.strip, (edit.old or "").split("\n")))
            if numbers := {each for each in numbers if lines.line(each).strip() in old_lines}:
                kept = {block for _, block in _blocks(edit.old or "")}
                numbers.difference_update(
                    *(span for span, block in _blocks(errors.text) if block not in kept)
                )
        return not any(self._names.isdisjoint(WORD.findall(lines.line(number))) for number in numbers)

    def renames(self) -> dict[str, str]:
        """The names that the edit replaced by one other name, in several places and leaving none."""
        pairs = collections.Counter[tuple[str, str]]()
        left = set[str]()
        for old, new in self._edits.values():
            if old is not None and new is not None:
                pairs.update(_replaced_words(old, new))
            left.update(WORD.findall(new or ""))
        return {
            old: new
            for (old, new), count in pairs.items()
            if count > 1 and old.isidentifier() and old not in left
        }

    def sort(self, files: list[str]) -> tuple[list[str], list[str]]:
        """The likely files, nearest first, and the others. It reads them all."""
        names, modules = (
            [each.encode() for each in sorted(words, key=len)[-_MOST_WORDS:]]
            for words in (self._names, self.modules)
        )
        folders = set(map(os.path.dirname, self._edits))
        ranks = collections.defaultdict(list)
        for path in files:
            data = b""
            with tolerating(Unavailable):
                data = sources.read_bytes(path)
            has_name, has_module = (any(word in data for word in words) for words in (names, modules))
            ranks[not has_name, not has_module, os.path.dirname(path) not in folders].append(path)
        likely = [path for rank in sorted(ranks) if not rank[0] for path in ranks[rank]]
        return likely, [path for rank in sorted(ranks) if rank[0] for path in ranks[rank]]


def _replaced_words(old: str, new: str) -> Iterator[tuple[str, str]]:
    """In the lines that are otherwise the same."""
    before, after = (text.split("\n") for text in (old, new))
    kept = set(before).intersection(after)
    by_shape = collections.defaultdict[str, collections.deque[str]](collections.deque)
    for line in (each for each in after if each not in kept):
        by_shape[WORD.sub("w", line)].append(line)
    for line in (each for each in before if each not in kept):
        if twins := by_shape.get(WORD.sub("w", line)):
            pairs = zip(WORD.findall(line), WORD.findall(twins.popleft()), strict=True)
            yield from (pair for pair in pairs if pair[0] != pair[1])


def _blocks(text: str) -> Iterator[tuple[range, _Block]]:
    """With the numbers of their lines. Only indentation tells them apart, so any language will do."""
    lines = Lines(text).with_ends
    start = 0
    names = tuple[str, ...]()
    owner = None
    member_indent = 0
    for index, line in enumerate(lines):
        code = line.lstrip()
        indent = len(line) - len(code)
        if not code[:1].isidentifier() or (indent and (owner is None or 0 < member_indent < indent)):
            continue
        yield range(start + 1, index + 1), _Block(names, "".join(lines[start:index]).rstrip())
        name = tuple(_DECLARED.findall(code[:200])[:1])
        if not indent:
            owner = name if _HAS_MEMBERS.search(code[:200]) else None
        start = index
        member_indent = indent
        names = (*owner, *name) if owner and indent else name
    yield range(start + 1, len(lines) + 1), _Block(names, "".join(lines[start:]).rstrip())


def is_entry(path: str, language: Language) -> bool:
    return _stem(path) in language.entry_files


def module_name(path: str, language: Language) -> str:
    return _stem(os.path.dirname(path) if is_entry(path, language) else path).removesuffix("-stubs")


def module_word(path: str, language: Language) -> str:
    """A word that every import of this file has, in a language whose imports name files."""
    name = module_name(path, language)
    if os.path.basename(path).count(".") > 1 and not path.endswith(language.support.declaration_endings):
        name = os.path.splitext(os.path.basename(path))[0].rpartition(".")[2]  # as in cart.service.ts
    return max(WORD.findall(name), key=len, default="")


def import_words(path: str, language: Language | None) -> set[str]:
    """Words of which an import of this file is likely to contain one, however the language spells it."""
    names = {_stem(path), module_name(path, language)} if language else {_stem(path)}
    return {max(words, key=len) for name in names if (words := WORD.findall(name))}


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0]
