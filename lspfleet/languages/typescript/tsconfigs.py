"""What the places and options of a project's tsconfigs say, with no server asked."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from lspfleet.files.checkouts import is_within
from lspfleet.files.paths import exists, folder_and_parents, text_or_empty

_CONFIGS = ("tsconfig.json", "jsconfig.json")
# The compiler options that say where files are and what is emitted, and not what is an error.
_ABOUT_PLACES = re.compile(r"(?i)dir|file|path|url|map|emit|^declaration$|composite|incremental|plugins")


def nearest_configs(paths: Iterable[str]) -> dict[str, str | None]:
    """By folder. The search for a file's program begins there."""
    nearest: dict[str, str | None] = {}
    for folder in set(map(os.path.dirname, paths)):
        above = None
        for each in reversed(folder_and_parents(folder)):
            if each not in nearest:
                nearest[each] = next(filter(exists, (f"{each}/{name}" for name in _CONFIGS)), above)
            above = nearest[each]
    return nearest


def nearest_config(path: str) -> str | None:
    return nearest_configs([path])[os.path.dirname(path)]


def is_made_for(config: str, path: str) -> bool:
    """A program may also hold the source of a package that it uses. Its rules were not made for that."""
    folders = folder_and_parents(os.path.dirname(path))
    package = next((each for each in folders if exists(f"{each}/package.json")), "/")
    return os.path.dirname(config) in folders or is_within(config, package)


def has_references(config: str) -> bool:
    """Such a config may leave its files to those that it refers to."""
    return '"references"' in text_or_empty(config)


def rules_in(options: Mapping[str, Any]) -> str:
    """The same for all compiler options under which a file gets the same verdict."""
    return repr(sorted(item for item in options.items() if not _ABOUT_PLACES.search(item[0])))
