"""What a server reads once and never again: its root, its packages, its config."""

import os
from collections.abc import Iterable
from glob import escape, glob

from lspfleet.base.tolerance import tolerating
from lspfleet.config.routing import Launch
from lspfleet.files.dependencies import INSTALL_RECORDS, NPM_FOLDER
from lspfleet.files.extends import with_bases
from lspfleet.files.paths import exists, folder_and_parents
from lspfleet.files.stamps import installed_stamp


class _Packages:
    """A folder of installed packages. Tools also write caches there, which are no install."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._stamps: dict[str, int | None] = {}
        self._contents = self._read()

    def _read(self) -> set[object]:
        records = [f"{self._folder}/{name}" for name in INSTALL_RECORDS]
        self._stamps = {path: stamp for path in records if (stamp := installed_stamp(path))}
        contents: set[object] = set(self._stamps.items())
        for folder in (self._folder, *glob(f"{escape(self._folder)}/@*")):
            self._stamps[folder] = installed_stamp(folder)
            with tolerating(OSError), os.scandir(folder) as entries:
                contents |= {
                    (e.path, e.inode()) for e in entries if not e.name.startswith((".", "__pycache__"))
                }
        return contents

    def has_changed(self) -> bool:
        return any(installed_stamp(path) != known for path, known in self._stamps.items()) and (
            self._read() != self._contents
        )


class Root:
    """A server's root folder, which may be deleted under it."""

    def __init__(self, path: str) -> None:
        self._path = path
        # While this is open, a root that is made again cannot get the same inode.
        self._descriptor = os.open(path, os.O_RDONLY)

    def close(self) -> None:
        os.close(self._descriptor)

    def lost(self) -> str | None:
        with tolerating(OSError):
            if os.path.samestat(os.stat(self._path), os.fstat(self._descriptor)):
                return None
        return "its root was deleted"


class RestartTriggers:
    """Notices the changes that only a new server would see."""

    def __init__(self, launch: Launch, root: Root) -> None:
        self._root = root
        self._reads_packages = launch.server.node_package is not None
        folders = folder_and_parents(launch.root)
        top = next((index for index, folder in enumerate(folders) if exists(f"{folder}/.git")), 0)
        names = launch.server.restart_on
        patterns = (f"{escape(folder)}/{name}" for folder in folders[: top + 1] for name in names)
        configs = with_bases([path for pattern in patterns for path in glob(pattern)])
        self._configs = {path: installed_stamp(path) for path in configs + launch.setup.followed}
        self._packages: dict[str, _Packages] = {}
        self.follow(f"{folder}/{NPM_FOLDER}" for folder in folders[: top + 1])
        self._packages |= {folder: _Packages(folder) for folder in launch.setup.packages}

    def follow(self, package_folders: Iterable[str]) -> None:
        if self._reads_packages:
            self._packages |= {folder: _Packages(folder) for folder in package_folders}

    def await_download(self, paths: Iterable[str]) -> None:
        """The server lacks packages, whose arrival changes or makes one of these."""
        self._configs = {path: installed_stamp(path) for path in paths} | self._configs

    def outdated(self, package_folders: frozenset[str]) -> str | None:
        """Why the server must be replaced, if it must."""
        for folder in package_folders.difference(self._packages) if self._reads_packages else ():
            return f"packages were installed in {folder}"
        for folder, packages in self._packages.items():
            if packages.has_changed():
                return f"the packages in {folder} changed"
        for path, known in self._configs.items():
            if installed_stamp(path) != known:
                return f"{path} changed"
        return self._root.lost()
