"""Puts `coordinator/`, `workers/` and `schema.sql` into the package as it is built.

In a checkout, `lspfleet/` has symbolic links to them, which serve mypy and editable installs. A zip file
turns those into text files, so the build must not rely on them.
"""

import shutil
from pathlib import Path

from setuptools.command.build_py import build_py

_LINKED = ("coordinator", "workers", "schema.sql")


def _linked_files() -> list[Path]:
    return [
        file
        for name in _LINKED
        for file in (Path(name).rglob("*") if Path(name).is_dir() else [Path(name)])
        if file.suffix in (".py", ".sql")
    ]


class BuildPackage(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            if not all(Path("lspfleet", name).is_symlink() for name in _LINKED):
                raise SystemExit("An editable install of lspfleet needs the symbolic links of a git clone.")
            return
        for file in _linked_files():
            (target := Path(self.build_lib, "lspfleet", file)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)

    def get_source_files(self) -> list[str]:
        """For the source distribution."""
        return [*super().get_source_files(), *map(str, _linked_files()), "tools/build_package.py"]
