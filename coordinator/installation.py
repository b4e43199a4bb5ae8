"""Noticing that the installation which this coordinator runs from has been deleted or upgraded.

Each new worker reads from it again, so the coordinator must then make way for one that is sound.
"""

import os
import sys

from lspfleet import version
from lspfleet.files.stamps import installed_stamp


class Installation:
    """The files that this coordinator runs from, as they were at its start."""

    def __init__(self) -> None:
        """An installer replaces all files of a package, so one of each stands for it."""
        packages = [
            module
            for name, module in sys.modules.copy().items()
            if "." not in name and name not in sys.stdlib_module_names and hasattr(module, "__path__")
        ]
        files = [getattr(module, "__file__", None) for module in (version, os, *packages)]
        self._stamps = {path: installed_stamp(path) for path in (sys.executable, *files) if path}

    def change(self) -> str | None:
        """What has happened to it, if anything."""
        for path, known in self._stamps.items():
            if (found := installed_stamp(path)) != known:
                return f"its installation has changed: {path} was {'replaced' if found else 'deleted'}"
        return None
