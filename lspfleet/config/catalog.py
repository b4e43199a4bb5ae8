"""The form of the catalog and of one project's settings. The built-in entries are in lspfleet/languages."""

import json
import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from lspfleet import languages
from lspfleet.languages.interface import LanguageSupport

# The values of these fields that no language's folder has to bring.
GENERAL_VALUES = {
    "freshness": ("auto", "pull", "push", "probe", "tracer", "prompted"),
    "sweep": ("open",),
    "adapter": ("",),
    "ecosystem": ("",),
    "grammar": ("",),
}

Words = Annotated[list[str], Meta(min_length=1)]
# It goes into a command's arguments, so it cannot be an option.
Name = Annotated[str, Meta(pattern=r"\A\w[\w./+-]*\Z")]


def _check_patterns(*patterns: str) -> None:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


def _check_options(*options: object) -> None:
    """TOML also has dates, and numbers that are not finite."""
    try:
        json.dumps(options, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"options must be JSON values: {error}") from None


class Language(Struct, frozen=True, forbid_unknown_fields=True):
    """A language's entry in the catalog: its files, its roots and its servers."""

    extensions: Words
    servers: Words
    # Each runs beside the server in a project that configures it.
    linters: list[str] = []
    root_markers: list[str] = []
    # Without any of the above, the outermost folder with the first of these that is found at all.
    outermost_root_markers: list[str] = []
    # These count only where there is none of the above.
    fallback_root_markers: list[str] = []
    # File name to a pattern that its text must match. Such a folder is the root of all its members.
    workspace_markers: dict[str, str] = {}
    # A workspace can be a member of another, which is then the root.
    workspaces_nest: bool = False
    # LSP's id by the end of a path, which may have wildcards, where it is not the language's name.
    language_ids: dict[str, str] = {}
    # What an edit can break: only its own file, or any of the project.
    reach: Literal["file", "project"] = "project"
    # Stems of the files that are imported under their folder's name.
    entry_files: list[str] = []
    # Extensions of template files, which can use its names.
    templates: list[str] = []
    # Names of the files that its projects' generators read, with wildcards.
    generator_inputs: list[str] = []
    # Extensions of files that can hold code of this language, but that its servers do not read.
    embedded_in: list[str] = []
    # The folder in lspfleet/languages whose code serves it, or its alias.
    ecosystem: str = ""
    # The format in which its files are parsed where no server is installed: "json" or "toml".
    parser: Literal["", "json", "toml"] = ""
    # A file that matches this is a template for the language, so its syntax is no fault.
    template_marks: str = ""
    # Projects in any language have such files. Without a server they are passed over, unless checked by name.
    optional: bool = False
    # Its files may be data, so one that a command creates beyond the limit for a source is passed over.
    holds_data: bool = False
    # The folder in lspfleet/languages whose parser can tell a private edit.
    grammar: str = ""
    # Names of other files that its servers read, with wildcards. Their `restart_on` counts too.
    inputs: list[str] = []
    # Extensions of files that are compiled one by one, and that others see only by including them.
    units: list[str] = []
    # Names of files that no extension tells, with wildcards and in any case. "!" makes an exception.
    file_names: list[str] = []
    # Programs that the first line of a script without an extension may name, less their version.
    interpreters: list[str] = []
    # Its servers take its extensions in any letter case.
    any_case: bool = False
    # Extensions of a framework's files. Its servers read them only with that framework's checker.
    components: list[str] = []
    # Names of the variables that its toolchain reads, with wildcards. A confined server gets few others.
    variables: list[str] = []

    @property
    def support(self) -> LanguageSupport:
        return languages.support_named(self.ecosystem)

    def __post_init__(self) -> None:
        _check_patterns(self.template_marks, *self.workspace_markers.values())
        for extension in self.extensions + self.components:
            if not re.fullmatch(r"\.[^./]+", extension):
                raise ValueError(f'the extension {extension!r} is not of the form ".foo"')


class NodePackage(Struct, frozen=True, forbid_unknown_fields=True):
    """An npm package that a server needs, with the versions that will do."""

    name: str
    # A major version, or a text such as "4.9".
    at_least: int | str = 0
    below: int = 2**31


class PinnedPackages(Struct, frozen=True, forbid_unknown_fields=True):
    """What `lspfleet install` installs: the makers' own packages, in the versions that the tests run."""

    pypi: list[Annotated[str, Meta(pattern=r"\A\w[\w.-]*(\[[\w,-]+\])?==\d[\w.]*\Z")]] = []
    npm: list[Annotated[str, Meta(pattern=r"\A(@\w[\w.-]*/)?\w[\w.-]*@\d+\.\d+\.\d[\w.-]*\Z")]] = []

    def __post_init__(self) -> None:
        if bool(self.pypi) == bool(self.npm):
            raise ValueError("a pin has packages from either pypi or npm")


class ExtraRights(Struct, frozen=True, forbid_unknown_fields=True):
    """What the user lets a confined program do beyond the default."""

    # Files and folders. A relative path starts at the project's folder.
    read: list[str] = []
    write: list[str] = []
    # Names, with wildcards.
    variables: list[str] = []
    network: bool = False


class ServerEntry(Struct, frozen=True, forbid_unknown_fields=True):
    """A server's entry in the catalog: how to start it, and its quirks."""

    command: Words
    confine: bool = True
    allow: ExtraRights = ExtraRights()
    # Further variables for when it is confined, and for when it also has no network.
    confined_env: dict[str, str] = {}
    offline_env: dict[str, str] = {}
    # It compiles programs and runs them, so it may make files executable and set their times.
    builds: bool = False
    # It speaks LSP on a socket that it makes, and not on its stdio. A pattern, from its temporary folder.
    socket: str = ""
    # It makes a socket there for some other purpose.
    listens: bool = False
    # It runs npm to get the types of a JavaScript project's packages.
    acquires_typings: bool = False
    env: dict[str, str] = {}
    initialization_options: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    # How it proves which content its diagnostics are for.
    freshness: str = "auto"
    # Variables of the runner that change its answers, so that runners who differ in them cannot share it.
    key_env: list[str] = []
    # File name to a pattern. A project that has a match has chosen this server.
    configured_by: dict[str, str] = {}
    # Names of files that it does not reload in time. When one changes, the server is replaced.
    restart_on: list[str] = []
    # The same goes for source files outside its root.
    restart_on_outside: bool = False
    # Text that it must find fault with. If it does not, its silence about that file means nothing.
    canary: str = ""
    # The likely reason, when it finds no fault with the canary.
    silent_because: str = "its config excludes it"
    # A line that may end any file, and for which it reports an unknown NAME among its last findings.
    tracer: str = ""
    # How often it publishes for one text.
    publications: Annotated[int, Meta(ge=1)] = 1
    # With "auto", the most time that it needs to carry a change over to other files. 0 if that is unknown.
    spread_seconds: Annotated[float, Meta(ge=0, le=600)] = 0
    # It learns of changes to closed files late, so each is opened for a moment.
    reads_disk_late: bool = False
    # Other files may be checked against a file's earlier text, until its own findings show the new one.
    overlooks_changes: bool = False
    # It does not read a changed file again if that has kept its time.
    trusts_file_times: bool = False
    # Names of its config files, if it goes on without a word when one is broken.
    configs: list[str] = []
    # Extra fields for each didChange.
    change_options: dict[str, Any] = {}
    # False for a linter, whose findings in one file never depend on another.
    cross_file: bool = True
    # When project-wide answers are complete: at once, when it reports no work in progress, the same but only
    # once it has analysed a file, when its status says so, or never for sure.
    indexed: Literal["at-once", "when-idle", "after-analysis", "when-quiescent", "unknown"] = "when-idle"
    # The log message that ends its indexing, if that is its only sign.
    indexed_log: str = ""
    # Its search for uses covers every open file, even one that the project's config leaves out.
    searches_open_files: bool = False
    # The code of its error for an undefined name, if it proposes the import only as a completion.
    undefined_name: str = ""
    # Where its lines end: as in LSP, or only at a line feed.
    line_breaks: Literal["lsp", "lf"] = "lsp"
    node_package: NodePackage | None = None
    # Its oldest version that works.
    lowest_version: str = ""
    # It runs the project's build scripts or the like, so it cannot serve a project whose code may not run.
    runs_project_code: bool = False
    install: str = ""
    pin: PinnedPackages | None = None
    # It serves only a project that configures it, or a user who names it.
    only_if_configured: bool = False
    # False if it only checks. The next of the language's servers then answers the other questions.
    navigates: bool = True
    # A script in its language's folder `adapters`, which the program's own Python runs in its place.
    adapter: str = ""
    # Where it only stands in, just the errors block whose code and message match this. Empty for all.
    certain: str = ""
    # What it reports with these words is no fault.
    not_faults: str = ""
    # The part of a message that helps nobody to fix the error.
    noise: str = ""
    # Patterns for the code and message of a finding about something unused, and about the order of imports.
    unused: str = ""
    import_order: str = ""
    # As a linter, the least severity that fails its command line.
    fails_on: Literal["error", "warning"] = "error"
    # As a linter, its codes for what a checker finds too, each with a pattern for the checker's words.
    repeats_checker: dict[str, str] = {}
    # As a linter, it is given this language id for every file, so that its config alone says which it takes.
    lints_as: str = ""
    # As a linter, it remembers other files as they were when it last saw them.
    remembers_files: bool = False
    # Its answers mean nothing until it has asked to be told of changes to files.
    is_ready_when_watching: bool = False
    # One process can serve several worktrees as workspace folders, each with its own config and interpreter.
    keeps_folders_apart: bool = False
    # What it is taken to need until it has been measured.
    typical_mib: Annotated[float, Meta(gt=0)] = 600
    # It comes with lspfleet.
    bundled: bool = False
    # lspfleet's tests run against the real thing.
    tested: bool = False
    # How a sweep finds the files that it covers, and asks about them.
    sweep: str = "open"
    # The message by which it says that it cannot load the project's config.
    config_failure: str = ""
    # Names of files that only this server reads, with wildcards.
    inputs: list[str] = []
    # It can be shown the old text of a deleted module, and then resolves imports of it and in it.
    sees_deleted_modules: bool = True
    # In a file that another includes, it checks only the declarations.
    skips_included_bodies: bool = False

    def __post_init__(self) -> None:
        _check_patterns(self.noise, self.unused, self.import_order)
        _check_patterns(self.indexed_log, self.config_failure, *self.configured_by.values())
        _check_patterns(self.certain, self.not_faults, *self.repeats_checker.values())
        _check_options(self.initialization_options, self.settings, self.change_options)
        if (self.tracer or self.freshness == "tracer") and "NAME" not in self.tracer:
            raise ValueError("its tracer must have the word NAME")


class RepositorySettings(Struct, frozen=True, forbid_unknown_fields=True):
    """What a repository's own file may say. Paths are relative to the folder that they are given for."""

    # The server for each language.
    checkers: dict[str, str] = {}
    # A Python environment, and the folder of a compile database.
    environment: str = ""
    build_folder: str = ""
    exclude: list[str] = []
    build_tags: list[Name] = []
    features: list[Name] = []
    # The commands that judge the project, in place of those that are found. False turns them off.
    checks: list[str] | bool | None = None


class ServerOptions(Struct, frozen=True, forbid_unknown_fields=True):
    """What the user changes in a server's entry for one project."""

    env: dict[str, str] = {}
    initialization_options: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    confine: bool | None = None
    allow: ExtraRights = ExtraRights()

    def __post_init__(self) -> None:
        _check_options(self.initialization_options, self.settings)


class UserProjectSettings(RepositorySettings, frozen=True, forbid_unknown_fields=True):
    """The settings for a project that only the user's config may have.

    These can name a command or loosen confinement, so only the user may set them.
    """

    confine: bool | None = None
    allow: ExtraRights = ExtraRights()
    servers: dict[str, ServerOptions] = {}
