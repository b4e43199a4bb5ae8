"""The projects in a work tree, and the packages that are installed for them."""

import os
from collections.abc import Collection, Iterable
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.config.ecosystem import ecosystem_of
from lspfleet.config.project import Project
from lspfleet.config.routing import Router
from lspfleet.config.settings import Config
from lspfleet.coordinator.worktrees.states import PackagesEntry
from lspfleet.errors import Unavailable
from lspfleet.files import texts
from lspfleet.files.checkouts import is_within
from lspfleet.files.packages import PackageFolder, PackagePatchWatch, installed_among
from lspfleet.protocol.requests import CallerEnvironment

# Checkouts that share their packages share the watches too.
_PATCHES = PackagePatchWatch()


class CheckedProject(NamedTuple):
    """One project of a checkout, with the language in which it is checked."""

    root: str
    language: str


def projects_in(top: str, names: Collection[str], config: Config) -> dict[CheckedProject, list[str]]:
    """The outermost of each language, each with its folders that have a manifest.

    `names` are the tree's files, from its top. A checker covers the projects inside its own too.
    """
    by_extension = {os.path.splitext(name)[1]: name for name in names}
    found: dict[CheckedProject, list[str]] = {}
    for key, language in config.settings.languages.items():
        if language.reach == "file" or not (own := by_extension.keys() & language.extensions):
            continue
        endings = tuple(f"/{each}" for each in language.root_markers)
        marked = {os.path.dirname(path) for name in names if (path := f"{top}/{name}").endswith(endings)}
        for folder in sorted(marked or {os.path.dirname(f"{top}/{by_extension[min(own)]}")}):
            around = (each for each in found if each.language == key and is_within(folder, each.root))
            reader = next(around, None) or CheckedProject(Project(folder, language).root, key)
            found.setdefault(reader, []).append(folder)
    return found


class InstalledPackages:
    """Follows the packages of one work tree's projects."""

    def __init__(self, texts_folder: str) -> None:
        self._texts_folder = texts_folder
        # By folder of packages. One that no project needs any more stays, since its removal is a change.
        self.readers: dict[str, set[CheckedProject]] = {}
        self._folders: dict[str, PackageFolder] = {}
        # By folder, its last listing and the name under which that is stored.
        self._stored: dict[str, tuple[str, str]] = {}
        # By language, what its sources import.
        self._names: dict[str, set[str]] = {}
        # By folder, the installed packages of those names. It is worked out again when either changes.
        self._imported: dict[str, list[str]] = {}

    def find(
        self, projects: dict[CheckedProject, list[str]], config: Config, caller: CallerEnvironment
    ) -> None:
        for reader, members in projects.items():
            language = config.settings.languages[reader.language]
            for member in members if ecosystem_of(language.support).manifest_names else ():
                with tolerating(Unavailable):
                    router = Router(Project(member, language), config, caller)
                    for folder in (
                        router.ecosystem.package_folders() if router.project.root == reader.root else ()
                    ):
                        self.readers.setdefault(folder, set()).add(reader)

    def note_imports(self, language: str, names: Iterable[str]) -> None:
        known = self._names.setdefault(language, set())
        if not known.issuperset(names := set(names)):
            known |= names
            self._imported.clear()

    def look(
        self, last: dict[str, PackagesEntry], config: Config, *, is_thorough: bool
    ) -> dict[str, PackagesEntry]:
        found = {}
        for folder, readers in self.readers.items():
            listing = self._listing(folder, last.get(folder))
            language = min(readers).language
            if folder not in self._imported:
                self._imported[folder] = installed_among(self._names.get(language, ()), [folder])
            packages = [*self._imported[folder], *(last[folder].imported if folder in last else ())]
            endings = config.settings.languages[language].support.package_endings
            stamps = _PATCHES.stamps(dict.fromkeys(packages, endings), is_thorough=is_thorough)
            found[folder] = PackagesEntry(listing, {package: each.number for package, each in stamps.items()})
        return last | found

    def _listing(self, folder: str, last: PackagesEntry | None) -> str:
        listing = self._folders.setdefault(folder, PackageFolder(folder)).listing()
        known = self._stored.get(folder)
        if not (known and last and known == (listing, last.listing)):
            known = self._stored[folder] = listing, texts.store(self._texts_folder, os.fsencode(listing))
            self._imported.pop(folder, None)
        return known[1]
