"""The languages that lspfleet knows. Each has a folder here, and no code outside imports from one.

A folder has `catalog.toml`, with the entries of its language and servers, and `sample.toml`, for
`lspfleet conform`. It may have `tools.toml`, with the programs that its projects check themselves by.
If it needs code, its `__init__.py` has a subclass of `LanguageSupport` named `Support`.
"""

import functools
import importlib
import pkgutil
import tomllib
from pathlib import Path
from typing import Any

from lspfleet.languages.interface import LanguageSupport

FOLDERS = (
    "python",
    "typescript",
    "c",
    "go",
    "rust",
    "java",
    "fortran",
    "other",
)

_HERE = Path(__file__).parent
_PLAIN = LanguageSupport()


def catalog() -> dict[str, Any]:
    """The built-in languages, servers and tools, in the form of a user's config."""
    parts = _read_all("catalog.toml") + _read_all("tools.toml")
    return {
        table: {name: entry for part in parts for name, entry in part.get(table, {}).items()}
        for table in ("languages", "servers", "tools")
    }


def samples() -> dict[str, Any]:
    """By language, the small project on which its servers are tried."""
    return {language: sample for part in _read_all("sample.toml") for language, sample in part.items()}


def _read_all(name: str) -> list[dict[str, Any]]:
    files = (_HERE / folder / name for folder in FOLDERS)
    return [tomllib.loads(file.read_text(encoding="utf-8")) for file in files if file.exists()]


def adapter_script(name: str) -> str:
    """The script that the catalog's `adapter` names."""
    return str(next(_HERE.glob(f"*/adapters/{name}.py")))


@functools.cache
def _by_folder() -> dict[str, LanguageSupport]:
    packages = {folder: importlib.import_module(f"{__name__}.{folder}") for folder in FOLDERS}
    return {folder: package.Support() for folder, package in packages.items() if hasattr(package, "Support")}


def all_support() -> list[LanguageSupport]:
    return list(_by_folder().values())


@functools.cache
def support_named(name: str) -> LanguageSupport:
    """The one that the catalog's `ecosystem` or `grammar` names. Without a name it does nothing special."""
    by_alias = {each.alias: each for each in all_support() if each.alias}
    return (by_alias | _by_folder()).get(name, _PLAIN)


def import_all() -> None:
    """For the fork server, so that workers start at once and share these pages."""
    for folder in FOLDERS:
        for module in pkgutil.iter_modules([str(_HERE / folder)]):
            importlib.import_module(f"{__name__}.{folder}.{module.name}")
