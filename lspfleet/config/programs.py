"""Finding a server's program on disk, and the package that it needs."""

import os
import re

from lspfleet import languages
from lspfleet.config.catalog import NodePackage, ServerEntry
from lspfleet.config.versions import installed_version, is_older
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


def find_package(needed: NodePackage, project_folders: list[str], executable: str) -> str | None:
    """The project's own copy of the package that a server needs, or else the one installed beside it."""
    folders = project_folders + folder_and_parents(os.path.dirname(os.path.realpath(executable)))
    packages = (f"{folder}/{NPM_FOLDER}/{needed.name}" for folder in folders)
    return next(filter(package_version, packages), None)


def package_version(package: str) -> str:
    return field(f"{package}/package.json", "version", str)


def too_old(name: str, entry: ServerEntry, executable: str) -> str | None:
    """Its version, if that is known to be below the lowest that works."""
    version = installed_version(executable, name) if entry.lowest_version else None
    return version if version and is_older(version, entry.lowest_version) else None


def wanted(needed: NodePackage) -> str:
    lower = [f"{needed.at_least} or newer"] if needed.at_least else []
    upper = [f"older than {needed.below}"] if needed.below != NodePackage("").below else []
    return ", ".join([f"the npm package {needed.name}", *filter(None, [" and ".join(lower + upper)])])
