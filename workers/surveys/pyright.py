"""pyright's command line covers what its config includes, whether or not git ignores it.

Its server checks any file that it is asked about, and cannot be asked which are the project's.
Needed by pyright 1.1.414.
"""

import asyncio
import json
import os
import re
import tomllib
from collections.abc import Collection
from typing import Any

from pathspec import GitIgnoreSpec

from lspfleet.base.tolerance import tolerating
from lspfleet.config.project import marker_text
from lspfleet.workers.surveys.survey import Survey

# Its JSON may have these. Each pattern passes over strings, in its first group.
_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|//.*|/\*(?s:.*?)(?:\*/|\Z)')
_TRAILING_COMMA = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|,(?=\s*+[\]}])')
_MOST_BASES = 10


class PyrightSurvey(Survey):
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
    path = next(filter(os.path.isfile, [f"{root}/pyrightconfig.json"]), f"{root}/pyproject.toml")
    with tolerating(ValueError, KeyError, TypeError, AttributeError):
        for _ in range(_MOST_BASES):
            config, folder = _read(path), os.path.dirname(path)
            for key in config.keys() & {"include", "exclude"}:
                lists.setdefault(key, [os.path.normpath(os.path.join(folder, each)) for each in config[key]])
            path = os.path.join(folder, config["extends"])
    return lists


def _read(path: str) -> Any:
    text = marker_text(path)
    if path.endswith(".toml"):
        tools = tomllib.loads(text)["tool"]
        return tools.get("basedpyright") or tools["pyright"]
    return json.loads(_TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)))
