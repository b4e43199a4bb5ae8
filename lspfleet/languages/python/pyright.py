"""pyright's command line covers what its config includes, whether or not git ignores it.

Its server checks any file that it is asked about, and cannot be asked which are the project's.
Needed by pyright 1.1.414.
"""

import asyncio
import os
import re
from collections.abc import Collection
from typing import Any

from pathspec import GitIgnoreSpec

from lspfleet.files.extends import with_bases
from lspfleet.files.manifests import field, strings
from lspfleet.workers.check.coverage import Coverage

_TABLES = ("basedpyright", "pyright")


class PyrightCoverage(Coverage):
    """Lists the files that pyright's config includes."""

    async def files(self, edited: Collection[str] | None) -> list[str]:
        return await asyncio.to_thread(self._included)

    def _included(self) -> list[str]:
        root = self._session.launch.root
        found = self._scan.files(self._extensions) + self._scan.ignored_files(self._extensions)
        lists = _path_lists(root)
        included, excluded = (_spec(root, lists.get(key, ())) for key in ("include", "exclude"))

        def is_covered(name: str) -> bool:
            # A hidden folder counts only if the config names it.
            hidden = re.match(r"(?:.*/)?\.[^/]*", name)
            if hidden and not any(f"{root}/{hidden[0]}" in each for each in lists.get("include", ())):
                return False
            return (not lists.get("include") or included.match_file(name)) and not excluded.match_file(name)

        return [path for path in found if is_covered(path.removeprefix(os.path.join(root, "")))]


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
