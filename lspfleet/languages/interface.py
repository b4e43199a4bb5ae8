"""All that the rest of lspfleet may ask of a language.

The coordinator and the commands load every language, and must not load the workers' code. So a method that
returns one of a worker's classes imports it inside its body.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, ClassVar, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Mapping

    from lspfleet.checks.tasks import TaskRunner
    from lspfleet.config.ecosystem import Ecosystem
    from lspfleet.config.launch import Launch
    from lspfleet.config.project import Project
    from lspfleet.protocol.results import Diagnostic, ErrorKind
    from lspfleet.workers.check.blind_spots import BlindSpotFinder
    from lspfleet.workers.check.coverage import Coverage
    from lspfleet.workers.check.reach import ReachAnalysis
    from lspfleet.workers.freshness.strategies import Strategy
    from lspfleet.workers.process.downloader import Downloader
    from lspfleet.workers.refactoring.move import MoveDrafter
    from lspfleet.workers.refactoring.rename import RenameDrafter

ABOUT_IMPORTS = re.compile(r"\b(?:import|module|namespace|file)", re.IGNORECASE)
UNRESOLVED = re.compile(r"\bnot (?:be )?(?:resolve|find|found)|\bcannot (?:resolve|find)", re.IGNORECASE)
_SYNTAX_CODE = re.compile(r"syntax|parse", re.IGNORECASE)
_UNKNOWN_NAME = re.compile(
    r"import|export|module|defined|declared|find name|attribute|not exist", re.IGNORECASE
)


class WorkspaceMembers(NamedTuple):
    """The folders that belong to a workspace, as paths from its own with wildcards."""

    included: list[str]
    excluded: list[str]


class LanguageSupport:
    """What is particular to one language. Every default suits a language that we know nothing about.

    A language gets it by naming its folder as its `ecosystem` in the catalog. Where a method returns None,
    the general way is used.
    """

    # Another name by which the catalog's `ecosystem` may ask for it.
    alias: ClassVar[str] = ""

    # Projects

    # The ends of the names of files that can put a folder on the search path.
    search_path_files: ClassVar[tuple[str, ...]] = ()
    # The ends of the names of files that only declare what another file defines.
    declaration_endings: ClassVar[tuple[str, ...]] = ()

    def ecosystem(self) -> type[Ecosystem] | None:
        """The class that finds a project's packages, tools and build settings."""
        return None

    # The ends of the names of the files that its checkers read in an installed package.
    package_endings: ClassVar[tuple[str, ...]] = ()

    def imported_packages(self, text: str) -> set[str]:
        """The names, in a folder of installed packages, of all that this source may import from there."""
        return set()

    def is_package(self, folder: str) -> bool:
        """Whether the folder is itself imported, so that a project's root lies above it."""
        return False

    def workspace_members(self, marker: str) -> WorkspaceMembers | None:
        """Read one of the catalog's `workspace_markers`."""
        return None

    def config_above(self, root: str, folders: list[str]) -> str | None:
        """A config in one of these folders above the root, if it must be the server's root to be read."""
        return None

    def encoding_of(self, source: bytes) -> str:
        """Raises Unavailable if the file names one that there is not."""
        return "utf-8-sig"

    def remedy_for_component(self, extension: str, project: Project) -> str:
        """What to do about one of the catalog's `components` that no server can read."""
        return "Run the project's own checks"

    def before_start(self, launch: Launch) -> Launch:
        """A last change to how a server of the fleet is started for a project in this language."""
        return launch

    def linked_configs(self, config: str) -> list[str]:
        """The configs that a server loads along with this one, besides those that it extends."""
        return []

    def config_meaning(self, tool: str, path: str, content: dict[str, object]) -> object:
        """The part of a TOML file that this tool reads."""
        return content

    # Checks

    # By how its command begins, each program that runs the command after its own options. Those options are
    # listed that take a value.
    launchers: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    def task_runners(self) -> list[type[TaskRunner]]:
        """The classes that read where its projects keep their scripts."""
        return []

    # Servers. Every language is asked, since a user's own language may use any server.

    def bundled_folders(self) -> list[str]:
        """Where the servers are whose entry says `bundled`."""
        return []

    def strategies(self) -> Mapping[str, type[Strategy]]:
        """Ways to get a provably fresh answer from a server, by the catalog's `freshness`."""
        return {}

    def coverages(self) -> Mapping[str, type[Coverage]]:
        """Ways to check a whole project, by the catalog's `sweep`."""
        return {}

    def downloader(self, launch: Launch, temporary: str) -> Downloader | None:
        """What downloads for this server, which cannot do that confined. Raises OSError."""
        return None

    # Errors

    # After any error, its checker skips the later phases, such as lints.
    checks_in_phases: ClassVar[bool] = False
    # For each code that a checker uses only when it suggests a spelling, the code that it uses otherwise.
    suggestion_codes: ClassVar[Mapping[str, str]] = {}

    def error_kind(self, diagnostic: Diagnostic) -> ErrorKind:
        """It is decided once, when the server reports it."""
        message = diagnostic["message"]
        code = diagnostic["code"]
        if ABOUT_IMPORTS.search(message) and UNRESOLVED.search(message):
            return "import"
        if not code or _SYNTAX_CODE.search(code):
            return "syntax"
        if _UNKNOWN_NAME.search(message):
            return "name"
        return "phase" if self.checks_in_phases else "other"

    def failed_name(self, diagnostic: Diagnostic) -> str | None:
        """The name that an import could not find, if the diagnostic's range does not mark it."""
        return None

    def files_meant_by(self, module: str, importer: str) -> list[str]:
        """The project's paths that an import of this name may lead to. They need not exist."""
        return []

    def blind_spots(self, launch: Launch) -> type[BlindSpotFinder] | None:
        """The class that knows when this checker's silence proves nothing."""
        return None

    def emptied(self, text: str) -> str:
        """What is left of a source without any of its code. It stands in for a file that is absent."""
        return ""

    def is_well_formed(self, path: str, text: str) -> bool:
        """False if the text is known not to parse. The catalog's `grammar` names who is asked."""
        return True

    def is_private_edit(self, path: str, old: str, new: str) -> bool:
        """Whether no other file can tell the two texts apart. The catalog's `grammar` names who is asked."""
        return False

    def reach(self, launch: Launch) -> type[ReachAnalysis] | None:
        """The class that knows which files any other edit can affect. The `grammar` names who is asked."""
        return None

    # Navigation, renames and moves

    # An import names a file, and not the folder that it is in.
    imports_name_files: ClassVar[bool] = False
    # A file can use a name only if it spells the module that has it.
    users_spell_the_module: ClassVar[bool] = False
    # The names of manifests that list source files, which a move can break.
    source_lists: ClassVar[tuple[str, ...]] = ()

    def conditional_uses(self, text: str, names: re.Pattern[str]) -> list[int] | None:
        """The offsets of these names in code that a checker may skip, as that for another platform."""
        return None

    def outside_uses_of_local(self, name: re.Pattern[str]) -> re.Pattern[str] | None:
        """How another file may spell the name of a local variable or a parameter, if it can."""
        return None

    def exports_without_a_name(self, line: str) -> bool:
        """Whether importers may call what this line exports by any name."""
        return False

    def escapes_the_search(self, text: str) -> bool:
        """Whether a server's search for uses may pass over a file with this text, even if it is open."""
        return False

    def unfollowed_use(self, path: str, text: str, name: str) -> str | None:
        """Where the file has the pattern `name` in a form that no server follows, as in "in a <script>"."""
        return None

    def source_stem(self, imported: str) -> str:
        """The path of a source less its extension, where imports name what it is compiled to."""
        return imported

    def rename_drafter(self) -> type[RenameDrafter] | None:
        """The class that completes a server's rename."""
        return None

    def move_drafter(self) -> type[MoveDrafter] | None:
        """The class that works out the edits for a move."""
        return None
