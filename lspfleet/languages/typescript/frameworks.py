"""Vue, Svelte and Astro: the packages with which tsserver can read their components."""

import os
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from lspfleet.files.paths import exists


class Framework(NamedTuple):
    """A framework whose components hold TypeScript."""

    package: str
    # Each of these has the code that turns a component into TypeScript. The first is the one to suggest.
    checkers: tuple[str, ...]
    # A way to use a name that no server follows: a pattern with a place for the name, and words for it.
    unfollowed_form: str
    unfollowed_place: str


# By the extension of its components. The folder `components` has a reader for each.
FRAMEWORKS = {
    ".vue": Framework(
        "vue",
        ("vue-tsc", "@vue/typescript-plugin", "@vue/language-server"),
        r"\s(?:v-bind)?:%s(?=\s|/?>)",
        "in a shorthand binding",
    ),
    ".svelte": Framework("svelte", ("svelte-language-server",), r"(?<![\w$])\$%s", "as a store"),
    ".astro": Framework(
        "astro",
        ("@astrojs/check", "@astrojs/language-server"),
        r"<script\b(?:(?!</script>)[\s\S])*?(?<![\w$])%s",
        "in a <script>",
    ),
}


def checkers(installed: Iterable[str], declared: Collection[str], path: list[str]) -> dict[str, str]:
    """By extension, the folder of a checker. One on the `path` serves only its framework's projects."""
    own = list(filter(exists, _with_stores(installed)))
    found = {}
    for extension, (package, names, *_) in FRAMEWORKS.items():
        folder = _first(names, own)
        if not folder and (_first([package], own) or any(each in declared for each in (package, *names))):
            folder = _first(names, list(_beside(path)))
        if folder:
            found[extension] = os.path.realpath(folder)
    return found


def _with_stores(installed: Iterable[str]) -> Iterator[str]:
    """pnpm and bun show the packages of a workspace's members only in their stores."""
    for folder in installed:
        yield from (folder, f"{folder}/.pnpm/node_modules", f"{folder}/.bun/node_modules")


def _beside(path: list[str]) -> Iterator[str]:
    for above, name in map(os.path.split, path):
        yield above if name == ".bin" else f"{above}/lib/node_modules"


def _first(names: Iterable[str], folders: list[str]) -> str | None:
    return next(filter(exists, (f"{folder}/{name}" for name in names for folder in folders)), None)
