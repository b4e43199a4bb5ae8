"""What a Python module is called before and after a move. The server says which file an import means."""

import keyword
import os
import re
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.files.checkouts import is_within
from lspfleet.files.paths import folder_and_parents
from lspfleet.languages.python.source import PythonSource
from lspfleet.workers.navigation.locations import FilePosition
from lspfleet.workers.navigation.request import NavigationRequest
from lspfleet.workers.refactoring.relocation import Relocation


class CannotRewriteImport(Exception):
    """An import must be changed by hand. The message says why."""


class ImportedModule(NamedTuple):
    """A module that an import means."""

    # Its path without an extension, and the folder from which an absolute import names it.
    path: str
    base: str | None


class MovedModule:
    """The names of a module or package before and after its move."""

    def __init__(self, request: NavigationRequest, files: Relocation, importers: list[str]) -> None:
        self.request = request
        self.files = files
        is_module = files.old.endswith((".py", ".pyi")) and os.path.isfile(files.old)
        self.modules = Relocation(*(os.path.splitext(each)[0] for each in files)) if is_module else files
        # The absolute names that it may have, each with the folder from which it would have it.
        self.bases = {
            os.path.relpath(self.modules.old, folder).replace("/", "."): folder
            for folder in parents(self.modules.old)
            if is_within(folder, request.given.root) and not is_package(folder)
        }
        self.module_names = set(self.bases)
        # The modules from which another file takes this one's name, as in `from common import pricing`.
        name = re.escape(os.path.basename(self.modules.old))
        taking = re.compile(rf"\b(\w+)(?:\.|\s+import\s+(?:\([^)]*|.*)\b){name}\b")
        self.passing_it_on = {
            each for path in importers for each in taking.findall(request.places.text(path))
        }
        self._confirmed: dict[tuple[str, str], bool] = {}
        if is_module and self.modules.old.endswith("/__init__"):
            request.leave_out(files.old, "its package would lose what it defines. Move the whole folder")
            self.bases = {}
            self.modules = files
        for stub in (self.modules.old + ".py", self.modules.old + ".pyi") if is_module else ():
            if stub != files.old and os.path.isfile(stub):
                request.leave_out(stub, "it describes the same module, and must be moved too")

    def base_of(self, dotted: str) -> str | None:
        """The folder from which this name would lead to what moves, or into it."""
        parts = dotted.split(".")
        prefixes = (".".join(parts[:count]) for count in range(len(parts), 0, -1))
        return next((self.bases[prefix] for prefix in prefixes if prefix in self.bases), None)

    async def confirms(self, importer: str, offsets: list[int], dotted: str, base: str) -> bool:
        """Whether the import is of the project's module, and not of another with its name."""
        key = os.path.dirname(importer), dotted.partition(".")[0]
        if key not in self._confirmed:
            for offset in offsets:
                if found := await self.request.definitions(FilePosition(importer, offset)):
                    top = os.path.join(base, key[1])
                    self._confirmed[key] = any(
                        is_within(_without_extension(each.path), top) for each in found
                    )
                    break
            else:
                raise CannotRewriteImport(
                    f"{self.request.name} cannot resolve this import, which may be of what moves"
                )
        return self._confirmed[key]

    def absolute_name(self, module: ImportedModule) -> str:
        """The name that the module will have."""
        path = self.modules.after(module.path)
        outside_packages = [each for each in parents(path) if not self.will_be_package(each)]
        tops = (module.base, self.request.root)
        # A folder of this name is on the search path, unless the import shows that it is not.
        sources = [each for each in outside_packages if each.endswith("/src")]
        sources = [each for each in sources if not (module.base and is_within(module.path, each))]
        base = next((each for each in outside_packages if each in (*tops, *sources)), outside_packages[0])
        return importable(os.path.relpath(path, base).split("/"))

    def has_member(self, name: str) -> bool:
        """Whether what moves has a submodule of this name, or binds it."""
        module = self.modules.old
        if any(os.path.exists(f"{module}/{name}{ending}") for ending in ("", ".py")):
            return True
        text = self.request.places.text(f"{module}/__init__.py" if os.path.isdir(module) else self.files.old)
        with tolerating(SyntaxError):
            return bool((source := PythonSource(text)).bindings(source.tree, name))
        return True

    def will_be_package(self, folder: str) -> bool:
        return any(self.files.will_be_file(f"{folder}/__init__{end}") for end in (".py", ".pyi"))


def parents(path: str) -> list[str]:
    return folder_and_parents(os.path.dirname(path))


def is_package(folder: str) -> bool:
    return any(os.path.isfile(f"{folder}/__init__{end}") for end in (".py", ".pyi"))


def _without_extension(path: str) -> str:
    return os.path.splitext(path)[0]


def relative_name(here: str, path: str) -> str:
    parts = [part for part in os.path.relpath(path, here).split("/") if part != "."]
    names = [part for part in parts if part != ".."]
    return "." * (len(parts) - len(names) + 1) + importable(names)


def importable(names: list[str]) -> str:
    if not all(name.isidentifier() and not keyword.iskeyword(name) for name in names):
        raise CannotRewriteImport(f"{'/'.join(names)} is no name that Python can import")
    return ".".join(names)
