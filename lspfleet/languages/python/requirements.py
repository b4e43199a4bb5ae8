"""What a Python project says that it depends on."""

import functools
import os
import re
import tomllib
from collections.abc import Iterator
from glob import escape, glob
from typing import NamedTuple

from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.files import manifests
from lspfleet.files.manifests import field, strings, within
from lspfleet.files.paths import exists

_BY_PATH = re.compile(r"(?:-e|--editable)?\s*(?:[\w.\[\],-]+\s*@\s*)?(?:file:(?://)?|(?=[./]))([^\s\[;#]+)")
_PROJECT_FOLDER = re.compile(r"^/?(?:\$\{PROJECT_ROOT\}|\{root:uri\})")
_SCRIPT_BLOCK = re.compile(r"^# /// script\r?\n((?:#.*\n)+?)# ///\s*$", re.MULTILINE)


class Requirement(NamedTuple):
    """One distribution that a project depends on."""

    name: str
    version: str
    # A plain install brings it on every platform.
    is_required: bool


def normalized(name: str) -> str:
    """A distribution's name, spelt as a module's would be."""
    return re.sub(r"[-_.]+", "_", name).lower()


def declared(folder: str) -> list[Requirement]:
    found = [_requirement(text, is_required) for text, is_required in _requirement_texts(folder)]
    pyproject = f"{folder}/pyproject.toml"
    poetry = "tool.poetry"
    groups = field(pyproject, f"{poetry}.group", dict).values()
    tables = [
        (field(pyproject, f"{poetry}.dependencies", dict), True),
        *((within(group, "dependencies", dict), False) for group in groups),
        (field(pyproject, "tool.pixi.pypi-dependencies", dict), True),
        (field(f"{folder}/pixi.toml", "pypi-dependencies", dict), True),
        # Not every conda package is a Python one.
        (field(pyproject, "tool.pixi.dependencies", dict), False),
        (field(f"{folder}/pixi.toml", "dependencies", dict), False),
    ]
    found += [
        Requirement(normalized(name), str(version), is_required and isinstance(version, str))
        for table, is_required in tables
        for name, version in table.items()
        if name != "python"
    ]
    return list(filter(None, found))


def of_script(text: str) -> list[Requirement] | None:
    """Those in a script's inline metadata (PEP 723), or None if it has none."""
    if not (block := _SCRIPT_BLOCK.search(text)):
        return None
    with tolerating(ValueError):
        table = tomllib.loads(re.sub(r"(?m)^# ?", "", block[1]))
        return list(filter(None, (_requirement(each, True) for each in strings(table.get("dependencies")))))
    return None


@functools.lru_cache(maxsize=4096)
def _requirement(text: str, is_required: bool) -> Requirement | None:
    """None for what names no distribution, as an option or a path does."""
    import packaging.requirements  # it takes 10 ms, and most requests read no requirement

    try:
        parsed = packaging.requirements.Requirement(text)
    except packaging.requirements.InvalidRequirement:
        tolerated()
        return None
    version = f"{parsed.url or parsed.specifier}; {parsed.marker}"
    return Requirement(normalized(parsed.name), version, is_required and parsed.marker is None)


def locked(file: str) -> set[str]:
    """The distributions in a lock file. pixi's has no names for most of them."""
    if file.endswith("/pixi.lock"):
        return set()
    if file.endswith("/Pipfile.lock"):
        return {normalized(name) for table in ("default", "develop") for name in field(file, table, dict)}
    content = manifests.parsed(file, tomllib.loads)
    packages = within(content, "package", list) + within(content, "packages", list)
    return {normalized(within(each, "name", str)) for each in packages}


def _requirement_texts(folder: str) -> Iterator[tuple[str, bool]]:
    if exists(pyproject := f"{folder}/pyproject.toml"):
        yield from ((each, True) for each in strings(field(pyproject, "project.dependencies", list)))
        for table in ("project.optional-dependencies", "dependency-groups"):
            groups = field(pyproject, table, dict).values()
            yield from ((each, False) for group in groups for each in strings(group))
        yield from ((each, False) for each in strings(field(pyproject, "tool.uv.dev-dependencies", list)))
    for name in ("requirements.txt", "requirements-dev.txt", "dev-requirements.txt"):
        lines = manifests.parsed(f"{folder}/{name}", _requirement_lines) or []
        yield from ((line, name == "requirements.txt") for line in lines)


def _requirement_lines(text: str) -> list[str]:
    """Without their comments, and without options such as --hash."""
    lines = text.replace("\\\n", " ").splitlines()
    return [re.sub(r"(^|\s)#.*|(?<=\S)\s+--\w.*", "", line).strip() for line in lines]


def path_dependencies(folder: str) -> list[str]:
    pyproject = f"{folder}/pyproject.toml"
    groups = field(pyproject, "tool.poetry.group", dict).values()
    tables = [within(group, "dependencies", dict) for group in groups] + [
        field(pyproject, keys, dict)
        for keys in ("tool.uv.sources", "tool.poetry.dependencies", "tool.pixi.pypi-dependencies")
    ]
    tables.append(field(f"{folder}/pixi.toml", "pypi-dependencies", dict))
    paths = [within(source, "path", str) for table in tables for source in table.values()]
    by_path = (_BY_PATH.match(text) for text, _ in _requirement_texts(folder))
    paths += [_PROJECT_FOLDER.sub(".", found[1]) for found in by_path if found]
    for pattern in strings(field(pyproject, "tool.uv.workspace.members", list)):
        paths += sorted(glob(f"{escape(folder)}/{pattern}/"))
    real = (os.path.realpath(os.path.join(folder, path)) for path in paths if path)
    return [each for each in real if each != folder and os.path.isdir(each)]


def import_folder(project: str) -> str:
    """The folder that an editable install of the project puts on the search path."""
    source = f"{project}/src"
    return source if os.path.isdir(source) and not exists(f"{source}/__init__.py") else project


def project_name(folder: str) -> str:
    """Of the project whose import folder this is."""
    pyproject = f"{folder.removesuffix('/src')}/pyproject.toml"
    return normalized(field(pyproject, "project.name", str) or field(pyproject, "tool.poetry.name", str))


def checker_search_path(folder: str) -> list[str]:
    """What a checker's config adds."""
    pyproject = f"{folder}/pyproject.toml"
    settings = (
        (f"{folder}/pyrightconfig.json", "extraPaths"),
        (f"{folder}/ty.toml", "environment.extra-paths"),
        (f"{folder}/pyrefly.toml", "search-path"),
        (pyproject, "tool.pyright.extraPaths"),
        (pyproject, "tool.basedpyright.extraPaths"),
        (pyproject, "tool.ty.environment.extra-paths"),
        (pyproject, "tool.pyrefly.search-path"),
    )
    paths = (path for file, keys in settings for path in strings(field(file, keys, list)))
    return [os.path.realpath(os.path.join(folder, path)) for path in paths]


def test_search_path(folder: str) -> list[str]:
    """What pytest is told to add."""
    pyproject = f"{folder}/pyproject.toml"
    tables = (field(pyproject, keys, dict) for keys in ("tool.pytest.ini_options", "tool.pytest"))
    given = [each for table in tables for each in strings(table.get("pythonpath"))]
    for name in ("pytest.ini", "tox.ini", "setup.cfg"):
        given += manifests.parsed(f"{folder}/{name}", _ini_search_path) or []
    return [os.path.normpath(os.path.join(folder, path)) for each in given for path in each.split()]


def _ini_search_path(text: str) -> list[str]:
    return re.findall(r"(?m)^pythonpath\s*[=:](.*(?:\n[ \t]+.*)*)", text)
