"""Which folder pyright's command takes its config from, and which files that config includes."""

import os
import re
from collections.abc import Callable, Collection
from typing import Any

from pathspec import GitIgnoreSpec

from lspfleet.files.extends import with_bases
from lspfleet.files.manifests import field, strings
from lspfleet.files.paths import exists

_TABLES = ("basedpyright", "pyright")


def config_in(folder: str) -> str | None:
    if exists(own := f"{folder}/pyrightconfig.json"):
        return own
    tools = field(shared := f"{folder}/pyproject.toml", "tool", dict)
    return None if tools.keys().isdisjoint(_TABLES) else shared


def inclusion_test(root: str) -> Callable[[str], bool]:
    """The function says whether the root's config includes a path."""
    lists = _path_lists(root)
    included, excluded = (_spec(root, lists.get(key, ())) for key in ("include", "exclude"))

    def is_included(path: str) -> bool:
        name = path.removeprefix(os.path.join(root, ""))
        # A hidden folder counts only if the config names it.
        hidden = re.match(r"(?:.*/)?\.[^/]*", name)
        if hidden and not any(f"{root}/{hidden[0]}" in each for each in lists.get("include", ())):
            return False
        return (not lists.get("include") or included.match_file(name)) and not excluded.match_file(name)

    return is_included


def reaches_into(root: str, folder: str) -> bool:
    """Whether the root's config includes any of the folder."""
    is_named = any(each.startswith(f"{folder}/") for each in _path_lists(root).get("include", ()))
    return is_named or inclusion_test(root)(f"{folder}/module.py")


def _spec(root: str, paths: Collection[str]) -> GitIgnoreSpec:
    """pyright's wildcards are git's, but for brackets."""
    names = ("**" if f"{root}/".startswith(f"{each}/") else os.path.relpath(each, root) for each in paths)
    return GitIgnoreSpec.from_lines("/" + re.sub(r"[\[\]\\]", r"\\\g<0>", name) for name in names)


def _path_lists(root: str) -> dict[str, list[str]]:
    """`include` and `exclude`, made absolute. What cannot be read excludes nothing."""
    lists: dict[str, list[str]] = {}
    own = f"{root}/pyrightconfig.json"
    for path in with_bases([own if os.path.isfile(own) else f"{root}/pyproject.toml"], _TABLES):
        settings = _settings_in(path)
        for key in settings.keys() & {"include", "exclude"}:
            named = (os.path.join(os.path.dirname(path), each) for each in strings(settings[key]))
            lists.setdefault(key, list(map(os.path.normpath, named)))
    return lists


def _settings_in(path: str) -> dict[str, Any]:
    if not path.endswith(".toml"):
        return field(path, "", dict)
    tables = (field(path, f"tool.{name}", dict) for name in _TABLES)
    return next(filter(None, tables), {})
