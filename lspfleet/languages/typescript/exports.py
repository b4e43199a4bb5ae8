"""Which of a TypeScript file's exports may have changed between two states. It does no I/O.

A definition has changed if its code differs, or if it refers to something that has. There are two ways to
read its code. Each is sound alone, so an export has changed only if both say so:

- By the source alone. All code counts from which a type is inferred.
- By the compiler's declaration output, with the headers in the source. The headers have what that output
  hides: whether a type was declared, a private member's type, a namespace's values, and `@internal`.

JavaScript declares things by assignments and comments anywhere, so any change there may change every export.
"""

import collections
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lspfleet.languages.typescript.outline import (
    EVERYTHING,
    EXPORT,
    GLOBAL,
    CodeFragment,
    Definition,
    Outline,
    outline_of,
    without_comments,
)

SOURCE = re.compile(r"\.[mc]?[jt]sx?$")
_JAVASCRIPT = re.compile(r"\.(?:[mc]?js|jsx)$")
# An indented export may be that of a global namespace.
_IS_MODULE = re.compile(
    r"""^(?:import[\s{*"']|export\b|(?:const|let|var)\b.*\brequire\(|(?:module\.)?exports[.\s=\[])""",
    re.MULTILINE,
)
# Declaration output has no body for a default function, and the grammar then wants a name.
_NAMELESS_DEFAULT = re.compile(r"^export default function\s*(?=[(<])", re.MULTILINE)
# In JavaScript, an assignment at the top can add a member to a global.
_TOUCHES_GLOBALS = re.compile(
    r"""\bdeclare\s++(?:global\b|module\s*+["'])|\bexport\s++as\s++namespace\b"""
    r"|^(?!module\b|exports\b)[\w$]++\.[\w$.]++\s*+=\s*+(?:\{\s*+\}|function\b|class\b|async\b|\(|[\w$]++\s*+=>)",
    re.MULTILINE,
)
_SPECIFIER = re.compile(
    r"""(?:from|import|require|module)(?=(?:\s++|/\*.*?\*/|//.*+|\()*+["'`]([^"'`\n]++)["'`])"""
)
_MAY_EXPORT = re.compile(r"(?:^|[;}])\s*+export\b(?!\s*+\{\s*+\})|\bexports\s*+[.=\[]", re.MULTILINE)
_DIRECTIVE = re.compile(r"///\s*+<.*|@jsx\w*+\s++\S++|\bimport\.meta\b")
_NONE = Outline([])

# Given a specifier, the names in that module that have changed.
Incoming = Callable[[str], frozenset[str]]


class DeclarationOutput(NamedTuple):
    """What the compiler makes of one file in one state."""

    # None if it has failed, or has left something out.
    declarations: str | None
    # Whether it marks the place where it cuts a type short. If not, any `any` may be one.
    marks_elisions: bool = False
    # The code that stands for a component.
    source: str | None = None


class ExportChanges(NamedTuple):
    """What others may notice of one file."""

    exports: frozenset[str] = frozenset()
    has_global: bool = False
    # A string in brackets reads a private member, and no declaration shows that.
    private_members: frozenset[str] = frozenset()
    # Those of them whose type is inferred, so that it can change under the same header.
    inferred_members: frozenset[str] = frozenset()


def specifiers_in(text: str) -> set[str]:
    """At least those of all its imports."""
    return set(_SPECIFIER.findall(text))


def may_load_other_files(old: str, new: str) -> bool:
    """A file that joins or leaves a program takes its globals with it."""
    return specifiers_in(old) != specifiers_in(new) or _DIRECTIVE.findall(old) != _DIRECTIVE.findall(new)


def may_have_globals(text: str) -> bool:
    return bool(text.strip() and (not _IS_MODULE.search(text) or _TOUCHES_GLOBALS.search(text)))


def exports_nothing(path: str, old: str | None, new: str | None) -> bool:
    if not SOURCE.search(path):  # a component exports itself
        return False
    return not any(_MAY_EXPORT.search(each) or may_have_globals(each) for each in (old or "", new or ""))


def looks_alike(path: str, old: str, new: str) -> bool:
    """Whether the two texts alone show that no other file can tell them apart."""
    # JSX in a body can make a script a module.
    if may_load_other_files(old, new) or not _IS_MODULE.search(new):
        return False
    return FileVersions(path, old, new).possible(lambda _: frozenset()) == ExportChanges()


class FileVersions:
    """One file in two states. A text is None where the file is absent."""

    def __init__(self, path: str, old: str | None, new: str | None) -> None:
        self._path = path
        self._texts = old or "", new or ""
        is_parsed = not _JAVASCRIPT.search(path)
        before, after = (outline_of(path, each) if is_parsed else None for each in self._texts)
        self._sources = (before, after) if before and after else None
        self._declared: tuple[Outline, Outline] | None = None
        self._marks_elisions = False

    def add_outputs(self, old: DeclarationOutput, new: DeclarationOutput) -> None:
        texts = [
            each.declarations if text else "" for each, text in zip((old, new), self._texts, strict=True)
        ]
        named = (text and _NAMELESS_DEFAULT.sub("export default function _default", text) for text in texts)
        before, after = (None if text is None else outline_of(".d.ts", text) for text in named)
        self._declared = (before, after) if before and after else None
        self._marks_elisions = new.marks_elisions

    @property
    def exported_names(self) -> frozenset[str]:
        """In either state. It has EVERYTHING if there may be more."""
        if not self._sources or any(self.stars):
            return frozenset({EVERYTHING})
        names = (name for outline in self._sources for each in outline.definitions for name in each.names)
        return frozenset(name.removeprefix(EXPORT) for name in names if name.startswith(EXPORT))

    @property
    def may_be_its_own_default(self) -> bool:
        """A default import may get the whole module, if that has no default export or is CommonJS."""
        outlines = self._sources or ()
        has_default = any(
            f"{EXPORT}default" in each.names for outline in outlines for each in outline.definitions
        )
        return not has_default or self._path.endswith(".cts")

    @property
    def stars(self) -> tuple[set[str], set[str]]:
        """The specifiers from which it exports everything, and those of them for which that is a change."""
        before, after = (each.stars for each in self._sources or (_NONE, _NONE))
        return {each for each, _ in before | after}, {each for each, _ in before ^ after}

    def possible(self, incoming: Incoming) -> ExportChanges:
        """By the source alone."""
        if not self._sources:
            return self._as_a_whole(incoming)
        before, after = ([(each, each.whole) for each in outline.definitions] for outline in self._sources)
        return _changes(before, after, incoming, self._reassigned())

    def certain(self, incoming: Incoming) -> ExportChanges:
        """What will count as changed whatever the declaration output is."""
        if not self._sources:
            return self.possible(incoming)
        before, after = ([(each, each.header) for each in outline.definitions] for outline in self._sources)
        return _common(self.possible(incoming), _changes(before, after, incoming, ()))

    def best(self, incoming: Incoming) -> ExportChanges:
        """With the declaration output, if it has been added and can be used."""
        possible = self.possible(incoming)
        if not (self._sources and self._declared):
            return possible
        before, after = map(_with_declarations, self._sources, self._declared)
        elided = (
            name
            for outline in self._declared
            for each in outline.definitions
            if each.is_elided or (each.is_any and not self._marks_elisions)
            for name in each.names
        )
        return _common(possible, _changes(before, after, incoming, elided))

    def _reassigned(self) -> set[str]:
        """The variables at the top that a changed line names."""
        assert self._sources
        mutable = self._sources[0].mutable | self._sources[1].mutable
        if not mutable or self._texts[0] == self._texts[1]:
            return set()
        before, after = (collections.Counter(each.splitlines()) for each in self._texts)
        lines = "\n".join((before - after) + (after - before))
        return set(mutable.intersection(re.findall(r"[\w$]+", lines)))

    def _as_a_whole(self, incoming: Incoming) -> ExportChanges:
        old, new = self._texts
        is_same = old == new or (
            (code := without_comments(self._path, old)) is not None
            and code == without_comments(self._path, new)
        )
        if is_same and not any(map(incoming, specifiers_in(new))):
            return ExportChanges()
        return ExportChanges(frozenset({EVERYTHING}), any(map(may_have_globals, self._texts)))


_Reading = list[tuple[Definition, CodeFragment]]


def _with_declarations(source: Outline, declared: Outline) -> _Reading:
    shown = {name for each in declared.definitions for name in each.names}
    headers = [
        (each, each.header if each.names <= shown or not each.header.text else each.whole)
        for each in source.definitions
    ]
    return headers + [(each, each.whole) for each in declared.definitions]


def _common(possible: ExportChanges, other: ExportChanges) -> ExportChanges:
    exports = possible.exports & other.exports
    if EVERYTHING in possible.exports ^ other.exports:
        exports = other.exports if EVERYTHING in possible.exports else possible.exports
    members = (possible.private_members & other.private_members) | possible.inferred_members
    return ExportChanges(
        exports, possible.has_global and other.has_global, members, possible.inferred_members
    )


def _changes(before: _Reading, after: _Reading, incoming: Incoming, known: Iterable[str]) -> ExportChanges:
    """The `known` names have changed for other reasons."""
    old, new = _by_name(before), _by_name(after)
    changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}.union(known)
    users = collections.defaultdict[str, list[Definition]](list)
    for definition, code in before + after:
        if any(_is_among(name, incoming(specifier)) for specifier, name in code.imports):
            changed |= definition.names
        # What is no longer exported cannot be named in the declaration output of its users' users.
        if any(name.startswith(EXPORT) and name not in new for name in definition.names):
            changed |= code.words if len(code.words) == 1 else frozenset()
        for word in code.words:
            users[word].append(definition)
    waiting = list(changed)
    while waiting:
        for definition in users.pop(waiting.pop(), ()):
            waiting += definition.names - changed
            changed |= definition.names
    touched = [each for each, _ in before + after if each.private_members and each.names & changed]
    return ExportChanges(
        frozenset(name.removeprefix(EXPORT) for name in changed if name.startswith(EXPORT)),
        GLOBAL in changed,
        frozenset(name for each in touched for name in each.private_members),
        frozenset(name for each in touched for name in each.inferred_members),
    )


def _by_name(reading: _Reading) -> dict[str, list[str]]:
    found = collections.defaultdict[str, list[str]](list)
    for definition, code in reading:
        for name in definition.names if code.text else ():
            found[name].append(code.text)
    return found


def _is_among(name: str, changed: frozenset[str]) -> bool:
    return bool(changed) and (name in changed or EVERYTHING in changed or name == EVERYTHING)


def takes_any(text: str, specifier: str, changed: frozenset[str]) -> bool:
    """Whether a file with this text may import one of these names from that module."""
    quoted = rf"""["'`]{re.escape(specifier)}["'`]"""
    places = [each.start() for each in re.finditer(quoted, text)]
    return not places or any(_is_among(name, changed) for end in places for name in _named_before(text, end))


_CLAUSE = re.compile(
    r"(?:import|export)\s++(?:type\s++(?!from\b))?(?P<default>(?!from\b)[\w$]++\s*+,?\s*+)?"
    r"(?:\{(?P<listed>[^{}]*+)\}\s*+)?from\s*+\Z"
)
_LONGEST_CLAUSE = 8000


def _named_before(text: str, end: int) -> list[str]:
    """What the import takes whose specifier begins there. One that lists no names takes the whole module."""
    if not (clause := _CLAUSE.search(text, max(end - _LONGEST_CLAUSE, 0), end)):
        return [EVERYTHING]
    return re.findall(r"[\w$]+", clause["listed"] or "") + ["default"] * bool(clause["default"])
