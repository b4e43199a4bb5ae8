"""The modules of a Maven project, and what a confined jdtls needs before it can import one.

Needed by jdtls 1.57.0.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from msgspec import structs

from lspfleet.base.tolerance import tolerating
from lspfleet.config.validation import merge
from lspfleet.files import manifests
from lspfleet.files.ignores import source_files

if TYPE_CHECKING:
    from lspfleet.config.launch import Launch

_OUTPUT_FOLDERS = ("target/classes", "target/test-classes")
_OFFLINE = {"settings": {"java": {"import": {"maven": {"offline": {"enabled": True}}}}}}


def modules(pom: str) -> list[str]:
    """Their folders from its own, with those of its profiles."""
    return manifests.parsed(pom, _modules) or []


def _modules(text: str) -> list[str]:
    try:
        project = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(error) from None
    listed = [*project.iterfind(".//{*}modules/{*}module"), *project.iterfind(".//{*}subproject")]
    names = ((each.text or "").strip() for each in listed)
    return [os.path.dirname(name) if name.endswith(".xml") else name for name in names]


def make_output_folders(root: str) -> None:
    """The import fails if it cannot make these. They stay empty, so git does not see them."""
    modules = (os.path.dirname(path) for path in source_files(root) if path.endswith("/pom.xml"))
    for folder in (f"{module}/{name}" for module in modules for name in _OUTPUT_FOLDERS):
        if os.path.realpath(folder) == folder:  # a link could lead anywhere
            with tolerating(OSError):
                os.makedirs(folder, exist_ok=True)


def offline(launch: Launch) -> Launch:
    """Otherwise it records each failed download in the user's repository, and fails when it cannot."""
    options = merge(_OFFLINE, launch.server.initialization_options)
    return structs.replace(launch, server=structs.replace(launch.server, initialization_options=options))
