"""Finding a server's program on disk, and the package that it needs."""

import os
import re

from lspfleet import languages
from lspfleet.config.catalog import NodePackage, ServerEntry
from lspfleet.errors import Unavailable
from lspfleet.files.dependencies import NPM_FOLDER
from lspfleet.files.manifests import field
from lspfleet.files.paths import first_executable, folder_and_parents

_LONGEST_FIRST_LINE = 4096


def install_command(name: str, entry: ServerEntry) -> str:
    return f"lspfleet install {name}" if entry.pin else entry.install


def find_executable(entry: ServerEntry, folders: list[str], scripts: str) -> str | None:
    """A bundled server may also be among the runner's `scripts`, or our own."""
    program = os.path.expanduser(entry.command[0])
    found = first_executable(program, folders)
    if found is None and entry.bundled:
        ours = [folder for each in languages.all_support() for folder in each.bundled_folders()]
        found = first_executable(program, filter(None, [scripts, *ours]))
    return found


def command_for(entry: ServerEntry, executable: str) -> list[str]:
    """An adapter is run by the Python that the program itself would use."""
    if not entry.adapter:
        return [executable]
    real = os.path.realpath(executable)
    with open(real, errors="replace") as script:
        named = re.match(r"#!(/\S*python[\d.]*)\s", script.readline(_LONGEST_FIRST_LINE))
    if not (python := named[1] if named else first_executable("python", [os.path.dirname(real)])):
        raise Unavailable(f"there is no telling which Python runs {executable}. Install it in the project")
    return [python, "-B", languages.adapter_script(entry.adapter)]


def find_package(name: str, entry: ServerEntry, project_folders: list[str], executable: str) -> str:
    """The project's own copy of the package that a server needs, or else the one installed beside it."""
    needed = entry.node_package
    assert needed is not None
    for folder in project_folders + folder_and_parents(os.path.dirname(os.path.realpath(executable))):
        package = f"{folder}/{NPM_FOLDER}/{needed.name}"
        if version := re.match(r"(\d+)", field(f"{package}/package.json", "version", str)):
            if not needed.at_least <= int(version[1]) < needed.below:
                raise Unavailable(f"{name} needs {_wanted(needed)}, but {package} is version {version[1]}")
            return os.path.realpath(package)
    raise Unavailable(f"{name} needs {_wanted(needed)} (install it with `{install_command(name, entry)}`)")


def _wanted(needed: NodePackage) -> str:
    bound = f"{needed.at_least} or newer" if needed.at_least else f"older than {needed.below}"
    return f"the npm package {needed.name}, {bound}"
