"""What a Python project says that it depends on."""

import ast
import functools
import os
import re
from collections.abc import Iterator
from glob import escape, glob
from typing import NamedTuple

from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.files import manifests, stamps
from lspfleet.files.manifests import field, strings, within
from lspfleet.files.paths import exists
from lspfleet.languages.python.source import PythonSource

_BY_PATH = re.compile(r"(?:-e|--editable)?\s*(?:[\w.\[\],-]+\s*@\s*)?(?:file:(?://)?|(?=[./]))([^\s\[;#]+)")
_PROJECT_FOLDER = re.compile(r"^/?(?:\$\{PROJECT_ROOT\}|\{root:uri\})")
_INCLUDED = re.compile(r"(?:-r|--requirement)[\s=]*(\S+)")
_CONDA_PACKAGE = re.compile(r"(?:\S+::)?([\w.-]+)")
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
    pipfile = manifests.parsed(f"{folder}/Pipfile", manifests.parse_toml)
    groups = field(pyproject, f"{poetry}.group", dict).values()
    tables = [
        (field(pyproject, f"{poetry}.dependencies", dict), True),
        (field(pyproject, f"{poetry}.dev-dependencies", dict), False),
        *((within(group, "dependencies", dict), False) for group in groups),
        (within(pipfile, "packages", dict), True),
        (within(pipfile, "dev-packages", dict), False),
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
        table = manifests.parse_toml(re.sub(r"(?m)^# ?", "", block[1]))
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
    version = "; ".join(map(str, filter(None, [parsed.url or parsed.specifier, parsed.marker])))
    return Requirement(normalized(parsed.name), version, is_required and parsed.marker is None)


def locked(file: str) -> set[str]:
    """The distributions in a lock file. pixi's has no names for most of them."""
    if file.endswith("/pixi.lock"):
        return set()
    if file.endswith("/Pipfile.lock"):
        return {normalized(name) for table in ("default", "develop") for name in field(file, table, dict)}
    content = manifests.parsed(file, manifests.parse_toml)
    packages = within(content, "package", list) + within(content, "packages", list)
    return {normalized(within(each, "name", str)) for each in packages}


def _requirement_texts(folder: str) -> Iterator[tuple[str, bool]]:
    """Each with whether a plain install brings it."""
    for read in (_in_pyproject, _in_lists, _in_setup_cfg, _in_setup_py, _in_conda_file):
        yield from read(folder)


def _in_pyproject(folder: str) -> Iterator[tuple[str, bool]]:
    pyproject = field(f"{folder}/pyproject.toml", "", dict)
    yield from ((each, True) for each in strings(within(pyproject, "project.dependencies", list)))
    groups = [within(pyproject, "tool.uv.dev-dependencies", list)]
    for table in ("project.optional-dependencies", "dependency-groups", "tool.pdm.dev-dependencies"):
        groups += within(pyproject, table, dict).values()
    for hatch in (within(pyproject, "tool.hatch", dict), field(f"{folder}/hatch.toml", "", dict)):
        environments = within(hatch, "envs", dict).values()
        groups += [
            within(e, key, list) for e in environments for key in ("dependencies", "extra-dependencies")
        ]
    yield from ((each, False) for group in groups for each in strings(group))


def lists_in(folder: str) -> list[str]:
    """Its requirements files, but for those that another of them includes."""
    found = _all_lists(folder, stamps.stamp(folder), stamps.stamp(f"{folder}/requirements"))
    included = {each for path in found for each in _with_included(path)[1:]}
    return [path for path in found if path not in included] or found


@functools.lru_cache(maxsize=256)
def _all_lists(folder: str, *_stamps: int | None) -> list[str]:
    patterns = ("*requirements*.txt", "requirements/*.txt")
    return [path for each in patterns for path in sorted(glob(f"{escape(folder)}/{each}"))]


def _with_included(path: str) -> list[str]:
    found = [path]
    for file in found:
        lines = manifests.parsed(file, _requirement_lines) or []
        names = (named[1] for named in map(_INCLUDED.fullmatch, lines) if named)
        paths = (os.path.normpath(os.path.join(os.path.dirname(file), name)) for name in names)
        found += [each for each in paths if each not in found]
    return found


def _in_lists(folder: str) -> Iterator[tuple[str, bool]]:
    required = _with_included(f"{folder}/requirements.txt")
    for path in dict.fromkeys(each for top in lists_in(folder) for each in _with_included(top)):
        yield from ((line, path in required) for line in manifests.parsed(path, _requirement_lines) or [])


def _in_setup_cfg(folder: str) -> Iterator[tuple[str, bool]]:
    sections = field(f"{folder}/setup.cfg", "", dict)
    yield from ((e, True) for e in _requirement_lines(within(sections, "options.install_requires", str)))
    for extra in sections.get("options.extras_require", {}).values():
        yield from ((each, False) for each in _requirement_lines(extra))


def _in_setup_py(folder: str) -> list[tuple[str, bool]]:
    return manifests.parsed(f"{folder}/setup.py", _literal_requirements) or []


def _literal_requirements(script: str) -> list[tuple[str, bool]]:
    """The strings that are given to `setup` as requirements, directly or by a variable. It is not run."""
    try:
        nodes = list(ast.walk(PythonSource(script).tree))
    except SyntaxError as error:
        raise ValueError(error) from None
    values = {ast.unparse(each.targets[0]): each.value for each in nodes if isinstance(each, ast.Assign)}
    found = []
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg in (
            "install_requires",
            "extras_require",
            "tests_require",
        ):
            value = values.get(ast.unparse(node.value), node.value)
            lists = (each for each in ast.walk(value) if isinstance(each, ast.List | ast.Tuple))
            items = [item.value for each in lists for item in each.elts if isinstance(item, ast.Constant)]
            found += [(each, node.arg == "install_requires") for each in strings(items)]
    return found


def _in_conda_file(folder: str) -> Iterator[tuple[str, bool]]:
    """Not every conda package is a Python one, so only those for pip count as required."""
    for name in ("environment.yml", "environment.yaml"):
        for entry in field(f"{folder}/{name}", "dependencies", list):
            if isinstance(entry, str) and (package := _CONDA_PACKAGE.match(entry)) and package[1] != "python":
                yield package[1], False
            yield from ((each, True) for each in strings(within(entry, "pip", list)))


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
    pipfile = manifests.parsed(f"{folder}/Pipfile", manifests.parse_toml)
    tables += [within(pipfile, table, dict) for table in ("packages", "dev-packages")]
    paths = [within(source, "path", str) for table in tables for source in table.values()]
    by_path = (_BY_PATH.match(text) for text, _ in _requirement_texts(folder))
    paths += [_PROJECT_FOLDER.sub(".", found[1]) for found in by_path if found]
    members, excluded = (_workspace_folders(folder, key) for key in ("members", "exclude"))
    paths += [each for each in members if each not in excluded]
    real = (os.path.realpath(os.path.join(folder, path)) for path in paths if path)
    return [each for each in real if each != folder and os.path.isdir(each)]


def _workspace_folders(folder: str, key: str) -> list[str]:
    patterns = strings(field(f"{folder}/pyproject.toml", f"tool.uv.workspace.{key}", list))
    return [os.path.normpath(path) for each in patterns for path in sorted(glob(f"{escape(folder)}/{each}/"))]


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
