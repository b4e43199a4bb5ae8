"""What a server reads once and never again: its root, its packages, its config."""

import os
from collections.abc import Iterable
from glob import escape, glob

from lspfleet.base.tolerance import tolerating
from lspfleet.config.launch import Launch
from lspfleet.files.dependencies import NPM_FOLDER
from lspfleet.files.extends import with_bases
from lspfleet.files.packages import PackageFolder, PackagePatchWatch, PackageStamp, installed_among
from lspfleet.files.paths import exists, folder_and_parents, text_or_empty
from lspfleet.files.stamps import installed_stamp


class ServerRoot:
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

    def __init__(self, launch: Launch, root: ServerRoot) -> None:
        self._root = root
        self._support = launch.support
        self._reads_packages = launch.server.node_package is not None
        folders = folder_and_parents(launch.root)
        top = next((index for index, folder in enumerate(folders) if exists(f"{folder}/.git")), 0)
        names = launch.server.restart_on
        patterns = (f"{escape(folder)}/{name}" for folder in folders[: top + 1] for name in names)
        configs = with_bases([path for pattern in patterns for path in glob(pattern)])
        self._configs = {path: installed_stamp(path) for path in configs + launch.setup.followed}
        # By folder of packages, its reader and what it held at the start.
        self._packages: dict[str, tuple[PackageFolder, str]] = {}
        self.follow(f"{folder}/{NPM_FOLDER}" for folder in folders[: top + 1])
        self._add_packages(launch.setup.packages)
        self._patches = PackagePatchWatch()
        # By path, the first stamp of each installed package that the project imports.
        self._imported: dict[str, PackageStamp] = {}

    def close(self) -> None:
        self._patches.close()

    def follow(self, package_folders: Iterable[str]) -> None:
        if self._reads_packages:
            self._add_packages(package_folders)

    def _add_packages(self, folders: Iterable[str]) -> None:
        for folder in folders:
            packages = PackageFolder(folder)
            self._packages[folder] = packages, packages.listing()

    def await_download(self, paths: Iterable[str]) -> None:
        """The server lacks packages, whose arrival changes or makes one of these."""
        self._configs = {path: installed_stamp(path) for path in paths} | self._configs

    def outdated(self, package_folders: frozenset[str]) -> str | None:
        """Why the server must be replaced, if it must."""
        for folder in package_folders.difference(self._packages) if self._reads_packages else ():
            return f"packages were installed in {folder}"
        for folder, (packages, listing) in self._packages.items():
            if packages.listing() != listing:
                return f"the packages in {folder} changed"
        for path, known in self._configs.items():
            if installed_stamp(path) != known:
                return f"{path} changed"
        return self._root.lost()

    @property
    def has_packages(self) -> bool:
        return any(listing for _, listing in self._packages.values())

    def may_be_patched(self) -> bool:
        return not self._patches.is_still()

    def patched(self, sources: Iterable[str], since: int) -> str | None:
        """A package that was written to after that time. It follows those that the `sources` import too.

        It reads the disk.
        """
        names = {name for path in sources for name in self._support.imported_packages(text_or_empty(path))}
        folders = [folder for folder, (_, listing) in self._packages.items() if listing]
        named = installed_among(names, folders)
        wanted = dict.fromkeys([*self._imported, *named], self._support.package_endings)
        for package, stamp in self._patches.stamps(wanted, is_thorough=True).items():
            if self._imported.setdefault(package, stamp) != stamp or stamp.written_at > since:
                return package
        return None
