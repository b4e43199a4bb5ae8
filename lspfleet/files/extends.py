"""The config files on which another builds: those that it extends, or as a program imports."""

import os
import re
from collections.abc import Iterable

from lspfleet.files import manifests
from lspfleet.files.manifests import field, strings, within

_PROGRAMS = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
_NAMED_IN_A_PROGRAM = re.compile(r"""\b(?:from|import|require|extends)[\s(:\[]*["'](\.\.?/[^"']+)""")


def bases_of(config: str, tools: Iterable[str] | None = None) -> list[str]:
    """The files that a config names directly. They need not exist.

    Where several tools share a file, only the tables of these `tools` count, or else all.
    """
    folder = os.path.dirname(config)
    if config.endswith(_PROGRAMS):
        names = manifests.parsed(config, _NAMED_IN_A_PROGRAM.findall) or []
        spellings = (f"{folder}/{name}{end}" for name in names for end in ("", "/index.js", *_PROGRAMS))
        return [os.path.normpath(path) for path in spellings if os.path.isfile(path)]
    content = field(config, "", dict)
    shared = within(content, "tool", dict)
    tables = [content, *(within(shared, name, dict) for name in (shared if tools is None else tools))]
    tables += [each for each in within(content, "overrides", list) if isinstance(each, dict)]
    names = [name for table in tables for key in ("extend", "extends") for name in strings(table.get(key))]
    return [base for name in names if "\0" not in name and (base := _file_meant(name, config))]


def _file_meant(name: str, config: str) -> str | None:
    """In JSON, a name may also be that of a package, and may leave out its extension."""
    path = os.path.normpath(os.path.join(os.path.dirname(config), os.path.expanduser(name)))
    if os.path.isfile(path) or config.endswith(".toml"):
        return path
    if not name.startswith(("./", "../")):
        return None
    return path if path.endswith((".json", ".jsonc")) else f"{path}.json"


def with_bases(configs: Iterable[str], tools: Iterable[str] | None = None) -> list[str]:
    """These configs, and all on which they build. Each comes before its bases."""
    found = list(configs)
    for config in found:
        found += [base for base in bases_of(config, tools) if base not in found]
    return found
