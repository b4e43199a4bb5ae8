"""The modules that a Python text names in its imports, with no parser and no resolver.

It errs towards more: an import in a comment or a string counts too.
"""

import re
import sys
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

_GAP = r"(?:[ \t\f]|\\\r?\n)"
_IMPORT = re.compile(
    rf"import(?<!\wimport)\b(?={_GAP}*+(\((?:#[^\n]*+|[^)#]){{0,20000}}+|(?:[\w.,*]|{_GAP})*+))"
)
_FROM = re.compile(rf"\bfrom\b((?:[\w.]|{_GAP})*)\Z")
_LONGEST_FROM = 400
_COMMENT = re.compile(r"#.*")
_NAME = re.compile(r"\w[\w.]*|\*")
_SPACED_DOT = re.compile(rf"{_GAP}*\.{_GAP}*")
_QUOTED_NAME = re.compile(r"""["'](\w[\w.]*)["']""")
# ty knows which module these give for a literal name.
_BY_CALL = re.compile(r"import_module|__import__")


class ImportedNames(NamedTuple):
    """Dotted names in lower case. A relative one begins with the name of the folder that it starts from."""

    # Each may be a module. For `from a import b`, those are `a` and `a.b`.
    names: tuple[str, ...]
    # The modules from which it imports everything.
    starred: tuple[str, ...]


def normalized(name: str) -> str:
    """As Python reads an identifier, and as a file system may that ignores case."""
    return (name if name.isascii() else unicodedata.normalize("NFKC", name)).lower()


def imports_in(path: str, text: str) -> ImportedNames:
    folders = path.split("/")[:-1]
    names = set[str]()
    starred = set[str]()
    for module, imported in _statements(text):
        if module is None:
            names.update(prefix for each in imported for prefix in _prefixes(each))
            continue
        dots = len(module) - len(module.lstrip("."))
        start = folders[-dots:][:1] if dots else []
        base = ".".join(filter(None, [*map(module_part, start), module[dots:]]))
        names.add(base)
        names.update(f"{base}.{each}" for each in imported if each != "*")
        starred.update(base for each in imported if each == "*")
    if "__all__" in text and is_package(path):  # a star import loads the submodules that this lists
        names.update(f"{module_part(folders[-1])}.{each}" for each in _QUOTED_NAME.findall(text))
    if _BY_CALL.search(text):
        names.update(prefix for each in _QUOTED_NAME.findall(text) for prefix in _prefixes(each))
    return ImportedNames(_interned(names), _interned(starred))


def _interned(names: set[str]) -> tuple[str, ...]:
    return tuple(sorted(sys.intern(normalized(name)) for name in names))


def _statements(text: str) -> Iterator[tuple[str | None, list[str]]]:
    """Each with what follows `from`, if it has that, and the names that follow `import`."""
    for found in _IMPORT.finditer(text):
        imported = _NAME.findall(_SPACED_DOT.sub(".", _COMMENT.sub("", found[1])))
        start = _FROM.search(text, max(found.start() - _LONGEST_FROM, 0), found.start())
        yield "".join(re.findall(r"[\w.]", start[1])) if start else None, imported


def _prefixes(dotted: str) -> list[str]:
    parts = dotted.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def is_package(path: str) -> bool:
    return path.endswith(("/__init__.py", "/__init__.pyi"))


def module_part(name: str) -> str:
    """What the name of a file or a folder is in an import."""
    return name.partition(".")[0].removesuffix("-stubs")


def names_for(path: str) -> list[str]:
    """Every dotted name that can lead to this file, whatever is on the search path."""
    parts = [normalized(module_part(each)) for each in path.split("/")[1 : -1 if is_package(path) else None]]
    return [".".join(parts[start:]) for start in range(len(parts))]
