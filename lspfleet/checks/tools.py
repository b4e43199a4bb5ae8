"""The form of a tool's entry in the catalog, and of a check that runs one."""

import fnmatch
import functools
import re
import shlex
from typing import Literal

from msgspec import Struct

# Every tool may read these: configs, manifests and lock files.
_SETTINGS = re.compile(r"\.(?:jsonc?|toml|cfg|ini|ya?ml|lock|mod|sum|work|xml)$|^\.|\.config\.\w+$")


class UsualCommand(Struct, frozen=True, forbid_unknown_fields=True):
    """A command for a project that configures the tool, and names no command itself."""

    # File name to a pattern that its text must match. The command runs in the folder with such a file.
    configured_by: dict[str, str]
    command: str
    # Likewise, what makes the command wrong for that folder.
    unless: dict[str, str] = {}
    # It runs at the root of that folder's workspace.
    at_root: bool = False


class HookDefaults(Struct, frozen=True, forbid_unknown_fields=True):
    """What the maker's own definition of a pre-commit hook says."""

    entry: str
    args: list[str] = []
    types_or: list[str] = []
    pass_filenames: bool = True
    # It checks against the packages of its own environment, so no other copy of the program can stand in.
    is_isolated: bool = False


class CheckTool(Struct, frozen=True, forbid_unknown_fields=True):
    """A program that checks a project, or generates what a check needs. Its key is how its command begins."""

    kind: Literal["types", "lint", "format", "generate"]
    # The catalog's language that it checks. For a tool of all languages, the one whose manager installs it.
    language: str = ""
    installed_with: str = ""
    # Other ways in which its command begins.
    aliases: list[str] = []
    # The first that fits is taken.
    usual: list[UsualCommand] = []
    # No test runs unless it passes. So its usual command is added unless a check's command matches this.
    needed_unless: str = ""
    # What is run in its place, since it would also run tests or a build. It may be another tool.
    instead: str = ""
    # By id, its hooks for pre-commit. And its GitHub actions, each with the input for its arguments.
    hooks: dict[str, HookDefaults] = {}
    actions: dict[str, str] = {}

    # Patterns for its arguments, joined by spaces. With one that is `refused`, it is no check.
    refused: str = ""
    # A formatter is a check only if it is given this.
    checks_with: str = ""
    dropped: str = ""
    # Its warnings count too.
    strict_with: str = ""
    # It gets these too, and the others if it is not installed in the project's environment.
    added: list[str] = []
    added_outside_environment: list[str] = []
    env: dict[str, str] = {}
    # It compiles programs or replaces files, so it may set modes and times.
    builds: bool = False
    # Names of the ignored folders that it fills itself.
    writes: list[str] = []
    # What it keeps in its folder to be quicker the next time, with wildcards. A new worktree gets a copy.
    caches: list[str] = []
    # What it is taken to need until it has run, if it is quicker than its servers over a whole project.
    untried_seconds: float = 0

    # Names of the files that it checks, with wildcards. Without any, it may read every file.
    reads: list[str] = []
    # Its verdict on a file needs no other source, so it can be given only the files that have changed.
    per_file: bool = False
    # It checks a file that it is given even if its config leaves that out. So only a hook can give it files.
    ignores_excludes: bool = False
    # It is not `per_file` in a project whose settings match this pattern.
    cross_file_with: str = ""
    added_with_files: list[str] = []
    # Patterns for its findings, with the groups file, line, column, severity, message and code. A match
    # with only a file is a heading for those that follow. Without any, `file:line` is looked for.
    formats: list[str] = []
    # The exit statuses other than 0 with which it has still checked everything.
    whole_on: list[int] = []
    # The command that fixes a file, before that file's name.
    fix: str = ""

    # The servers that make the same findings. A type checker overrules every checker of its language.
    servers: list[str] = []
    # Those that can take its options.
    options_to: list[str] = []
    # Those that stand for it, if its arguments match `plain`.
    stood_for_by: list[str] = []
    plain: str = ""
    # The package that has it, if that is not named as the program is.
    package: str = ""
    version: tuple[str, ...] = ("--version",)
    install: str = ""

    def __post_init__(self) -> None:
        patterns = self.refused, self.checks_with, self.dropped, self.strict_with, self.cross_file_with
        for pattern in (*patterns, self.plain, self.needed_unless, *self.formats):
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None

    def takes(self, path: str) -> bool:
        return not self.reads or bool(_any_of(*self.reads).match(path.rpartition("/")[2]))


@functools.cache
def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))


def is_setting(path: str) -> bool:
    """Whether it may change what a tool says of other files."""
    return bool(_SETTINGS.search(path.rpartition("/")[2]))


class PreCommitHook(Struct, frozen=True):
    """How pre-commit runs a check."""

    # Patterns that a path from the top must match, and those that it must not.
    files: list[str]
    excluded: list[str]
    # The ends of the names that it takes. Without any it takes all.
    endings: list[str]
    passes_files: bool
    # For one that pre-commit installs: its repository and revision, with any further packages.
    repository: str = ""
    revision: str = ""
    is_isolated: bool = False

    def takes(self, name: str) -> bool:
        return (
            name.endswith(tuple(self.endings) or "")
            and all(re.search(each, name) for each in self.files)
            and not any(re.search(each, name) for each in self.excluded)
        )


class Check(Struct, frozen=True):
    """A command by which a project judges itself."""

    # The key of its tool.
    name: str
    tool: CheckTool
    # The program and its arguments, without any launcher.
    words: list[str]
    folder: str
    # The file that names it, and where in that.
    source: str
    place: str = ""
    env: dict[str, str] = {}
    # Those that run before it.
    generators: "list[Check]" = []
    hook: PreCommitHook | None = None
    # Where its program is, if the project keeps an environment just for it.
    program_folders: list[str] = []

    @property
    def command(self) -> str:
        return " && ".join(shlex.join(each.words) for each in (*self.generators, self))

    @property
    def arguments(self) -> str:
        return " ".join(self.words[1:])

    def runs(self, pattern: str) -> bool:
        return bool(re.search(pattern, " ".join(self.words)))

    def may_read(self, path: str) -> bool:
        """Going by its name alone."""
        return is_setting(path) or any(each.tool.takes(path) for each in (self, *self.generators))
