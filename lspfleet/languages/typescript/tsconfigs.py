"""What the places and options of a project's tsconfigs say, with no server asked."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from lspfleet.files.checkouts import is_within
from lspfleet.files.manifests import field, strings, within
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


def places_named_by(config: str) -> list[str]:
    """The files and folders that its references, aliases and lists of files lead to, inherited ones too."""
    folder = os.path.dirname(config)
    found = [os.path.join(folder, within(each, "path", str)) for each in field(config, "references", list)]
    for key in ("include", "files"):
        names, start = _inherited(config, key)
        found += [_place(config, start, name) for name in strings(names)]
    found += [target for targets in _aliases(config).values() for target in targets]
    return [os.path.dirname(path.partition("*")[0]) if "*" in path else path for path in found]


def paths_meant_by(module: str, importer: str) -> list[str]:
    """Where an import may lead within the project, with no ending added."""
    if module.startswith("."):
        return [os.path.normpath(os.path.join(os.path.dirname(importer), module))]
    config = nearest_config(importer)
    found = []
    for alias, targets in _aliases(config).items() if config else ():
        if matched := re.fullmatch(re.escape(alias).replace(r"\*", "(.*)", 1), module):
            found += [os.path.normpath(each.replace("*", "".join(matched.groups()))) for each in targets]
    return found


def _aliases(config: str) -> dict[str, list[str]]:
    """Its `paths`, with absolute targets."""
    aliases, start = _inherited(config, "compilerOptions.paths")
    base_url, defined_in = _inherited(config, "compilerOptions.baseUrl")
    start = _place(config, defined_in, base_url) if isinstance(base_url, str) else start
    listed = within(aliases, "", dict).items()
    return {alias: [_place(config, start, each) for each in strings(targets)] for alias, targets in listed}


def _place(config: str, start: str, name: str) -> str:
    return os.path.join(start, name.replace("${configDir}", os.path.dirname(config)))


def _inherited(config: str, keys: str) -> tuple[object, str]:
    """The value that holds, and the folder that its paths start from."""
    table, _, key = keys.rpartition(".")
    for each in _with_bases(config):
        if key in (given := field(each, table, dict)):
            return given[key], os.path.dirname(each)
    return None, os.path.dirname(config)


def _with_bases(config: str, seen: tuple[str, ...] = ()) -> Iterator[str]:
    """Each before those that it overrides. A base may lie in a package."""
    yield config
    folder = os.path.dirname(config)
    for name in reversed(strings(field(config, "", dict).get("extends"))):
        places = (
            [folder]
            if name.startswith((".", "/"))
            else [f"{e}/node_modules" for e in folder_and_parents(folder)]
        )
        spellings = (os.path.join(e, name + end) for e in places for end in ("", ".json", "/tsconfig.json"))
        base = next(filter(os.path.isfile, spellings), None)
        if base and (real := os.path.realpath(base)) not in (config, *seen):
            yield from _with_bases(real, (config, *seen))


def has_references(config: str) -> bool:
    """Such a config may leave its files to those that it refers to."""
    return '"references"' in text_or_empty(config)


def rules_in(options: Mapping[str, Any]) -> str:
    """The same for all compiler options under which a file gets the same verdict."""
    return repr(sorted(item for item in options.items() if not _ABOUT_PLACES.search(item[0])))
