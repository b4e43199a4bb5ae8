"""What a language's tools keep around a project. This base serves a language that has nothing of the kind."""

import functools
import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from msgspec import Struct

from lspfleet.config.catalog import RepositorySettings
from lspfleet.config.project import Project
from lspfleet.files import manifests
from lspfleet.files.dependencies import NPM_FOLDER
from lspfleet.files.paths import exists
from lspfleet.languages.interface import LanguageSupport

if TYPE_CHECKING:
    from lspfleet.config.tool_questions import ToolQuestions


class ServerSetup(Struct, frozen=True):
    """What a server is given beyond the project's own files. If that changes, another server answers."""

    # Where the third-party code or the compile commands are, and why that place was chosen.
    environment: str | None = None
    origin: str = ""
    # The checkout that the environment was made for, if that is another.
    borrowed_from: str | None = None
    # Values for the catalog's placeholders, and additions to the server's entry.
    places: dict[str, str | None] = {}
    arguments: list[str] = []
    env: dict[str, str] = {}
    options: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    # A folder of ours, if the server needs one. `Ecosystem.prepare` fills it.
    scratch: str | None = None
    # The folders in it that the server may write to. We write to the rest, so it must plant no link there.
    writable: list[str] = []
    # The server is replaced when one of these files changes, or the packages in one of these folders do.
    followed: list[str] = []
    packages: list[str] = []
    # Folders of source outside the root, whose changes the server is told of.
    neighbours: list[str] = []
    # By the extension of a framework's components, the package with which the server reads them.
    components: dict[str, str] = {}
    # What to do about components, if no such package would help.
    obstacle: str = ""


class ArchivedPackage(NamedTuple):
    """A package that is not unpacked."""

    # A folder of ours that stands in for it. `Ecosystem.prepare` fills that.
    folder: str
    version: str


class EcosystemContext(NamedTuple):
    """What an ecosystem may go by, besides the project's files."""

    choices: RepositorySettings
    # The runner's variables.
    env: Mapping[str, str]
    # Why programs that lie in the project may not run, if so.
    distrust: str | None
    cache: str
    tools: "ToolQuestions"

    @property
    def is_trusted(self) -> bool:
        return not self.distrust


class Ecosystem:
    """Finds one project's packages, tools and build settings.

    Every request makes one, so it must be quick, and writes nothing.
    """

    # The files that make a folder a project, and those that pin its dependencies.
    manifest_names: ClassVar[tuple[str, ...]] = ()
    lock_names: ClassVar[tuple[str, ...]] = ()

    def __init__(self, project: Project, around: EcosystemContext) -> None:
        self.project = project
        self.around = around

    def suitable(self, servers: list[str]) -> list[str]:
        """Those that may check this project."""
        return servers

    def setup(self, server: str) -> ServerSetup:
        return ServerSetup()

    @staticmethod
    def prepare(root: str, setup: ServerSetup) -> None:
        """Fill the scratch folder. A worker does that before it starts the server. Raises OSError."""

    @classmethod
    def uses(cls, folder: str) -> list[str]:
        """The folders of the projects that the one in this folder depends on by their path."""
        return []

    @classmethod
    def requirements(cls, folder: str) -> dict[str, str]:
        """By name, the version that this folder's manifests ask for."""
        return {}

    def sources_used(self, members: list[str]) -> list[str]:
        """The folders of other projects that this one's checker reads. Its `members` have manifests."""
        return [used for member in members for used in self.all_uses(member)]

    def package_folders(self) -> list[str]:
        """Where its checkers find installed packages. A folder need not exist yet."""
        return []

    def tool_folders(self) -> list[str]:
        """Where the project's own copy of a server may be, best first."""
        return [f"{folder}/{NPM_FOLDER}/.bin" for folder in self.project.folders]

    def pinned_version(self, package: str) -> str | None:
        """The version of a tool that the project asks for, or how that begins."""
        return None

    def lacks(self, module: str) -> bool:
        """Whether the project depends on the package that has this module, and that is not installed."""
        return False

    def check_env(self, copy: str) -> dict[str, str]:
        """The variables that a check needs in such a copy of the checkout."""
        return {}

    def install_command(self, package: str) -> str:
        """How the project would get a tool. Empty if there is no telling."""
        return ""

    def upgrade_command(self, package: str, lowest: str) -> str:
        """How it would get at least that version of a tool. Empty if there is no telling."""
        return ""

    def archived_package(self, name: str, server: str) -> ArchivedPackage | None:
        """A server's npm package, if the project has it in an archive. It may raise Unavailable."""
        return None

    def runner_for(self, program: str) -> list[str] | None:
        """The words that run one of the project's programs, if that is in none of the `tool_folders`."""
        return None

    @functools.cached_property
    def main_with_same_packages(self) -> Project | None:
        """The main checkout, if its packages will do for this worktree."""
        main_project = self.project.in_main_checkout
        return main_project if main_project and not self.disagreement(self.project) else None

    @classmethod
    def disagreement(cls, project: Project) -> str | None:
        """The file by which a worktree needs other packages than its main checkout.

        A dependency that only one of them names is no obstacle: it is found, or it is named as missing.
        """
        if not (project.in_main_checkout and project.in_main_checkout.work_tree and project.work_tree):
            return None
        main = project.in_main_checkout.work_tree
        own = project.work_tree
        pairs = [(folder, main + folder.removeprefix(own)) for folder in project.folders]
        for here, there in pairs:
            for name in cls.lock_names:
                if exists(f"{here}/{name}") and exists(f"{there}/{name}"):
                    return None if manifests.are_alike(f"{here}/{name}", f"{there}/{name}") else name
        for here, there in pairs:
            wanted = cls.requirements(here)
            present = cls.requirements(there)
            if clashes := [name for name in wanted if present.get(name, wanted[name]) != wanted[name]]:
                return f"the version of {clashes[0]}"
        return None

    def scratch(self, *purpose: object) -> str:
        """A folder for this root alone, and for whatever else is named."""
        name = hashlib.blake2b(ascii([self.project.root, purpose]).encode(), digest_size=8).hexdigest()
        return f"{self.around.cache}/{name}"

    @classmethod
    def all_uses(cls, folder: str) -> list[str]:
        """Also those that it depends on through others."""
        found = [folder]
        for each in found:
            found += [used for used in dict.fromkeys(cls.uses(each)) if used not in found]
        return found[1:]


def ecosystem_of(support: LanguageSupport) -> type[Ecosystem]:
    return support.ecosystem() or Ecosystem
