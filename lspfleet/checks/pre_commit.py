"""The checks in a project's config for pre-commit, and the environments that pre-commit has made for them."""

import contextlib
import re
import shlex
import sqlite3
from collections.abc import Iterator, Mapping
from glob import escape, glob
from pathlib import Path
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from lspfleet.base.tolerance import tolerating
from lspfleet.checks.commands import CommandFinder
from lspfleet.checks.tasks import ProjectFileReader, ProjectScript
from lspfleet.checks.tools import Check, CheckTool, PreCommitHook
from lspfleet.files.manifests import strings, within

CONFIG = ".pre-commit-config.yaml"
_STAGES = {"commit", "pre-commit", "push", "pre-push"}
# The kinds of file whose name is not their extension. The others here stand for any file.
_ENDINGS = {
    "python": [".py"],
    "jupyter": [".ipynb"],
    "javascript": [".js", ".cjs", ".mjs"],
    "ts": [".ts", ".cts", ".mts"],
    "yaml": [".yaml", ".yml"],
    "markdown": [".md"],
    "shell": [".sh", ".bash"],
    "rust": [".rs"],
    "c": [".c", ".h"],
    "c++": [".cc", ".cpp", ".cxx", ".hh", ".hpp", ".h"],
    "file": [],
    "text": [],
    "non-executable": [],
}


def checks_in(
    top: str, tools: Mapping[str, CheckTool], finder: CommandFinder, reader: ProjectFileReader
) -> Iterator[Check]:
    """Those that run before a commit or a push."""
    config = reader.field(path := f"{top}/{CONFIG}", "", dict)
    defaults = {name: each for tool in tools.values() for name, each in tool.hooks.items()}
    for repository in within(config, "repos", list):
        address = within(repository, "repo", str)
        for given in (each for each in within(repository, "hooks", list) if isinstance(each, dict)):
            name = within(given, "id", str)
            hook = given if address == "local" else to_builtins(defaults.get(name, {})) | given
            stages = strings(hook.get("stages") or config.get("default_stages"))
            if stages and _STAGES.isdisjoint(stages):
                continue
            command = f"{within(hook, 'entry', str)} {shlex.join(_words(hook, 'args'))}"
            found = finder.checks_in([ProjectScript(command, top, path, name)], counts_rewrites=True)
            with tolerating(re.error):  # pre-commit refuses such a config too
                how = _hook(config, repository, hook)
                # Only the hook's own program gets the files' names.
                yield from (
                    replace(e, hook=replace(how, passes_files=how.passes_files and e.source == path))
                    for e in found
                )


def _words(hook: dict[str, Any], key: str) -> list[str]:
    return [str(each) for each in within(hook, key, list) if isinstance(each, str | int | float)]


def _hook(config: object, repository: object, hook: dict[str, Any]) -> PreCommitHook:
    def patterns(key: str) -> list[str]:
        found = (within(level, key, str) for level in (config, hook))
        return [re.compile(each).pattern for each in found if each]

    kinds = [each for each in strings(hook.get("types")) if _ENDINGS.get(each, [each])] or strings(
        hook.get("types_or")
    )
    endings = [_ENDINGS.get(each, [f".{each}"]) for each in kinds]
    address = within(repository, "repo", str)
    packages = ",".join(_words(hook, "additional_dependencies"))
    is_installed = address != "local" or bool(packages)
    return PreCommitHook(
        patterns("files"),
        patterns("exclude"),
        [ending for each in endings for ending in each] if all(endings) else [],
        passes_files=hook.get("pass_filenames") is not False,
        repository=(f"{address}:{packages}" if packages else address) if is_installed else "",
        revision=str(repository.get("rev", "")) if isinstance(repository, dict) else "",
        is_isolated=bool(hook.get("is_isolated") or packages),
    )


def program_folders(hook: PreCommitHook, env: Mapping[str, str], user_cache: str) -> list[str]:
    """Where pre-commit has installed the hook, if it has."""
    index = Path(env.get("PRE_COMMIT_HOME") or f"{user_cache}/pre-commit", "db.db")
    if not (hook.repository and index.is_absolute() and index.is_file()):
        return []
    with (
        tolerating(sqlite3.Error),
        contextlib.closing(sqlite3.connect(f"{index.as_uri()}?mode=ro", uri=True, timeout=1)) as db,
    ):
        # Releases of pre-commit differ in whether they sort the packages.
        wanted = sorted(re.split("[:,]", hook.repository))
        rows = db.execute(
            "SELECT repo, path FROM repos WHERE ref = ? OR ? = ''", (hook.revision, hook.revision)
        )
        paths = [path for name, path in rows if sorted(re.split("[:,]", name)) == wanted]
        return [folder for path in paths for folder in sorted(glob(f"{escape(path)}/*env-*/bin"))]
    return []


def pinned_version(hook: PreCommitHook, config: str) -> str | None:
    """Where the revision is a commit, `autoupdate --freeze` leaves the version in a comment."""
    frozen = re.search(rf"{re.escape(hook.revision)}\W+frozen: (\S+)", config)
    found = re.fullmatch(r"v?(\d+(?:\.\d+)+)", frozen[1] if frozen else hook.revision)
    return found[1] if found else hook.revision or None
