"""The generated files that a main checkout has and a fresh worktree lacks, since git ignores them."""

import fnmatch
import os
from collections.abc import Iterable, Mapping

from lspfleet.files import checkouts, manifests
from lspfleet.files.ignores import IgnoreRules, ignored_entries, is_small, may_be_source, source_files
from lspfleet.files.paths import exists

# What a build makes from the sources would be out of date after the first edit.
_BUILD_FOLDERS = frozenset({"dist", "build", "out", "lib", "esm", "cjs", "coverage", "target"})


def generator_inputs(top: str, patterns: list[str], env: Mapping[str, str]) -> list[str]:
    """The checkout's files with such names."""
    return [
        path
        for path in source_files(top, env)
        if any(fnmatch.fnmatchcase(os.path.basename(path), each) for each in patterns)
    ]


def borrowable(
    top: str, main: str, inputs: Iterable[str], extensions: tuple[str, ...], env: Mapping[str, str]
) -> list[str]:
    """The worktree's paths of the files and folders with source that it can take from the main checkout.

    There are none unless the `inputs` of its generators are as they are there.
    """
    if not all(manifests.are_alike(path, main + path.removeprefix(top)) for path in inputs):
        return []

    def has_source(path: str) -> bool:
        if not os.path.isdir(path):
            return path.endswith(extensions)
        if os.path.basename(path) in _BUILD_FOLDERS or not (may_be_source(path) and is_small(path)):
            return False
        return any(name.endswith(extensions) for _, _, names in os.walk(path) for name in names)

    lent = (path for path in ignored_entries(main, env) if not checkouts.is_within(top, path))
    wanted = (top + path.removeprefix(main) for path in lent if has_source(path))
    return [path for path in wanted if os.path.isdir(os.path.dirname(path)) and not os.path.lexists(path)]


def only_in_main_checkout(paths: Iterable[str], env: Mapping[str, str]) -> str | None:
    """The first of these files that is generated there, and not in its own worktree."""
    for path in paths:
        top = checkouts.top_of(path)
        main = top and checkouts.main_checkout(top)
        if top and main and not exists(path) and os.path.isfile(there := main + path.removeprefix(top)):
            with IgnoreRules(main, env) as rules:
                if rules.ignored_among([there]):
                    return path
    return None
