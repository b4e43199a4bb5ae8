"""Yarn's Plug'n'Play, which leaves packages in archives and has no node_modules.

Yarn patches its copy of TypeScript to read those. So tsserver is started from the archive, by a stand-in.
"""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from lspfleet.config.project import Project
from lspfleet.files import manifests
from lspfleet.files.manifests import within
from lspfleet.files.paths import exists

MAP = ".pnp.cjs"
RUNNER = str(Path(__file__).with_name("run.cjs"))
_DATA = ".pnp.data.json"


def map_of(project: Project) -> str | None:
    """The file that says where each package is."""
    return next(filter(exists, (f"{folder}/{MAP}" for folder in project.root_folders)), None)


class LockedPackage(NamedTuple):
    """One entry of yarn.lock."""

    version: str
    programs: list[str]


def installed(map_file: str) -> dict[str, LockedPackage]:
    """By name, the packages of the lock file that the install has."""
    folder = os.path.dirname(map_file)
    locked = manifests.parsed(f"{folder}/yarn.lock", _locked_packages) or {}
    data = f"{folder}/{_DATA}"
    names = manifests.parsed(data if exists(data) else map_file, _listed_names) or set()
    return {name: package for name, package in locked.items() if name in names}


def _locked_packages(lock: str) -> dict[str, LockedPackage]:
    found = {}
    for document in manifests.parse_yaml_documents(lock):
        for key, entry in within(document, "", dict).items():
            if name := re.match(r"@?[^@]+(?=@)", key):
                found[name[0]] = LockedPackage(str(entry.get("version")), list(within(entry, "bin", dict)))
    return found


def _listed_names(registry: str) -> set[str]:
    return set(re.findall(r'\["([^"\s]+)", \[', registry))


def write_stand_in(package: str, map_file: str, version: str) -> None:
    """A folder that looks to typescript-language-server like an install of TypeScript."""
    arguments = json.dumps([map_file, "typescript/lib/tsserver.js"])
    texts = {
        "package.json": json.dumps({"name": "typescript", "version": version}),
        "lib/tsserver.js": f"require({json.dumps(RUNNER)}).load(...{arguments});\n",
    }
    for name, text in texts.items():
        file = Path(package, name)
        if not (file.exists() and file.read_text() == text):  # another server may be reading it
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
