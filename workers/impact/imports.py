"""Reading imports.

A module goes by its last name alone, so one name may stand for several files. The exception is one that an
import names by a relative path, which goes by that path, made absolute.
"""

import itertools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from lspfleet.config.catalog import Language

WORD = re.compile(r"\w+")

# A dotted name, split. The empty one stands for all that a module has.
Name = tuple[str, ...]


class Binding(NamedTuple):
    """`name` in `module`, or in this file if that is None, is `alias` in this file."""

    module: str | None
    name: Name
    alias: Name
    exported: bool
    # How it was written, since any difference in that may be one of meaning.
    spelling: str


def is_entry(path: str, language: Language) -> bool:
    return _stem(path) in language.entry_files


def module_name(path: str, language: Language) -> str:
    return _stem(os.path.dirname(path) if is_entry(path, language) else path).removesuffix("-stubs")


def as_parent(name: str) -> str:
    """What stands for a module in the imports of those below it. They depend only on its existence."""
    return f"{name}."


def import_words(path: str, language: Language) -> set[str]:
    """Words of which an import of this file must contain one, however the language spells it."""
    return {
        max(WORD.findall(name), key=len, default="") for name in (_stem(path), module_name(path, language))
    }


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0]


class Imports:
    """The imports of one file."""

    def __init__(self, path: str, language: Language) -> None:
        self._path, self._language = path, language

    def bindings(self, statement: str) -> list[Binding] | None:
        """What the statement binds, or None if it is not plainly an import."""
        raise NotImplementedError

    def modules(self, text: str) -> set[str]:
        """All that the text may import, at any depth and by any means."""
        raise NotImplementedError

    def packages(self, text: str) -> set[str]:
        """Those of its modules that are installed, and may declare names for every file of the project."""
        return set()

    @property
    def has_unmarked_exports(self) -> bool:
        """Whether any statement may decide if the others are exported."""
        return False

    @property
    def is_always_imported(self) -> bool:
        return False

    def _beside(self, relative_path: str) -> str:
        return os.path.normpath(os.path.join(os.path.dirname(self._path), relative_path))

    def _module(self, source: str) -> str:
        return module_name(self._beside(source), self._language)


class PythonImports(Imports):
    _GAP = r"(?:[ \t]|\\\r?\n)*"
    _IMPORT = re.compile(
        rf"\b(?:from(?=[\s.]){_GAP}(?P<dots>[. ]*)(?P<source>[\w.]*?){_GAP}\b)?import\b"
        r"(?P<names> *\((?:[^)#]+|#.*)*+\)|(?:[\w.,* \t]+|\\\r?\n)*+)"
    )
    _NAME = re.compile(r"([\w.]+|\*)(?:[\s\\]+as[\s\\]+(\w+))?")
    _ALL = re.compile(r"""__all__ *(?::[^=\n]*)?\+?= *[(\[](?:\s+|,|#.*|"\w+"|'\w+')*+[)\]]""")
    _CALL = re.compile(r"""(?:import_module|__import__)\(\s*["']([\w.]+)""")
    _COMMENT = re.compile(r"#.*")

    def bindings(self, statement: str) -> list[Binding] | None:
        code = self._COMMENT.sub("", statement).strip()
        if found := self._IMPORT.fullmatch(code):
            # To indent an import is to make it conditional.
            mark = "indented " if re.search(r"^[ \t]+(?:from|import)\b", statement, re.MULTILINE) else ""
            return [each._replace(spelling=mark + each.spelling) for each in self._imported(found)]
        return list(self._listed(code)) if self._ALL.fullmatch(code) else None

    def modules(self, text: str) -> set[str]:
        bindings = itertools.chain(
            *map(self._imported, self._IMPORT.finditer(text)), *map(self._listed, self._ALL.findall(text))
        )
        called = WORD.findall(" ".join(self._CALL.findall(text)))
        return {each.module for each in bindings if each.module}.union(called)

    @property
    def is_always_imported(self) -> bool:
        return os.path.basename(self._path) in ("__builtins__.pyi", "builtins.pyi")

    def _imported(self, found: re.Match[str]) -> Iterator[Binding]:
        dots, source = found["dots"], found["source"]
        for name, alias in self._NAME.findall(self._COMMENT.sub("", found["names"])):
            spelling = f"{dots} {source} {name} {alias}"
            parts, here = tuple(name.split(".")), () if name == "*" else (alias or name,)
            if dots is None and not alias:
                yield from (Binding(part, (), parts[:i], True, spelling) for i, part in enumerate(parts, 1))
                if len(parts) > 1:  # it is also an attribute of its package under any other name
                    yield Binding(parts[-1], (), (), False, spelling)
            elif name != "*":  # it may be a module
                yield Binding(parts[-1], (), here, True, spelling)
            parents = (parts if dots is None else source.split("."))[:-1]
            yield from (Binding(as_parent(parent), (), here, True, spelling) for parent in parents)
            if dots is not None:
                module = source.rpartition(".")[2] or self._module("../" * (dots.count(".") - 1))
                yield Binding(module, () if name == "*" else parts, here, True, spelling)
        if is_entry(self._path, self._language):
            # A package gains each submodule that it imports, or imports from, as an attribute.
            parts = tuple(WORD.findall(found["names"] if dots is None else source))
            for start, end in itertools.combinations(range(len(parts) + 1), 2):
                yield Binding(parts[end - 1], (), parts[start:end], True, "implied")

    def _listed(self, listing: str) -> Iterator[Binding]:
        # To have a list at all changes what a star import takes. And a listed name may be a submodule.
        yield Binding("__all__", (), (), True, "added" if "+=" in listing else "listed")
        for name in re.findall(r"""["'](\w+)["']""", listing):
            yield Binding(name, (), (name,), True, "listed")


class EcmaScriptImports(Imports):
    _IMPORT = re.compile(
        r"(?P<keyword>import\b|export(?=\s*(?:type\s*)?[*{]))(?P<type>\s+type\b(?!\s*,|\s+from\b))?"
        r"(?P<outside>[\w$\s,*]*?)(?:\{(?P<inside>[\w$\s,]*)\})?"
        r"""\s*(?:(?:from\s*)?["'](?P<source>[^"']*)["'](?:\s*with\s*\{[^{}]*\})?)?\s*;?"""
    )
    _NAME = re.compile(r"(type\s+(?!as\b))?([\w$]+|\*)(?:\s*\bas\s+([\w$]+))?")
    # It looks ahead, so that the word in a string does not swallow an import that follows.
    _SOURCE = re.compile(
        r"""\b(?:from|import|require|module)(?=\s*\(?(?:\s+|//.*|/\*[\s\S]*?\*/)*+["'`]([^"'`\n]*))"""
    )
    _COMMENT = re.compile(r"""("[^"\n]*"|'[^'\n]*')|//.*|/\*[\s\S]*?\*/""")

    def bindings(self, statement: str) -> list[Binding] | None:
        found = self._IMPORT.fullmatch(self._COMMENT.sub(r"\1", statement).strip())
        return list(self._imported(found)) if found else None

    def modules(self, text: str) -> set[str]:
        implied = ("jsx-runtime", "jsx-dev-runtime") if self._path.endswith((".tsx", ".jsx")) else ()
        return {*map(self._module, self._SOURCE.findall(text)), *implied}

    def packages(self, text: str) -> set[str]:
        sources = self._SOURCE.findall(text)
        return {self._module(each) for each in sources if not each.startswith((".", "@/", "~", "#", "node:"))}

    @property
    def has_unmarked_exports(self) -> bool:
        return os.path.splitext(self._path)[0].endswith(".d")

    def _module(self, source: str) -> str:
        return self._beside(source) if source.partition("/")[0] in (".", "..") else super()._module(source)

    def _imported(self, found: re.Match[str]) -> Iterator[Binding]:
        module = None if found["source"] is None else self._module(found["source"])

        def bind(name: Name, alias: Name, is_type: str = "") -> Binding:
            spelling = f"{found['source']} {bool(found['type'] or is_type)}"
            return Binding(module, name, alias, found["keyword"] == "export", spelling)

        for is_type, name, alias in self._NAME.findall(found["inside"] or ""):
            yield bind((name,), (alias or name,), is_type)
        for _, name, alias in self._NAME.findall(found["outside"]):
            if name == "*":
                yield bind((), (alias,) if alias else ())
            else:  # a default import is the whole module, where that is CommonJS
                yield from (bind(("default",), (name,)), bind((), (name,)))
        # With no names at all, the module must still exist.
        yield bind(("",), ("",))._replace(exported=False)


DIALECTS: dict[str, type[Imports]] = {"python": PythonImports, "ecmascript": EcmaScriptImports}
