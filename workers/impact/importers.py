"""Which files import each module."""

import collections
import os
import sys
from collections.abc import Callable, Iterable

from lspfleet.config.catalog import Language
from lspfleet.workers.impact.aliases import Aliases
from lspfleet.workers.impact.imports import as_parent, module_name

# Gives the modules that the file at a path may import.
Reader = Callable[[str], set[str]]
Importers = collections.defaultdict[str, list[str]]


class ImportIndex:
    """Reads a file only once, until it is told to forget it."""

    def __init__(self) -> None:
        self._imported: dict[str, tuple[str, ...]] = {}

    def __bool__(self) -> bool:
        return bool(self._imported)

    def forget(self, path: str) -> None:
        self._imported.pop(path, None)

    def importers(self, files: Iterable[str], read: Reader, aliases: Aliases | None = None) -> Importers:
        importers: Importers = collections.defaultdict(list)
        for path in files:
            if path not in self._imported:
                self._imported[path] = tuple(map(sys.intern, read(path)))
            for module in self._imported[path]:
                importers[aliases.meant_by(module) if aliases else module].append(path)
        return importers


def add_ignored(
    importers: Importers,
    ignored: list[str],
    own: list[str],
    read: Reader,
    aliases: Aliases,
    language: Language,
) -> None:
    """Add the ignored files that the project imports, since generated code may pass a change on.

    Build output has the names of the project's own files and folders, so those names do not count.
    """
    if not ignored:
        return
    taken = {module_name(path, language) for path in own}
    taken_folders = set(map(_folder_name, own))
    unread = collections.defaultdict(list)
    for path in ignored:
        unread[aliases.full_name(path)].append(path)
        name, folder = module_name(path, language), _folder_name(path)
        is_named = folder not in taken_folders and (folder in importers or as_parent(folder) in importers)
        if is_named or name not in taken:
            unread[name].append(path)
    while reached := sorted(unread.keys() & importers.keys()):
        for path in dict.fromkeys(path for name in reached for path in unread.pop(name)):
            for module in read(path):
                importers[aliases.meant_by(module)].append(path)


def _folder_name(path: str) -> str:
    return os.path.basename(os.path.dirname(path))
