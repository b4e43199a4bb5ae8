"""A search or a rename whose symbol several projects of a checkout use. Each one's server has a part."""

import asyncio
import os
import re
from typing import Any

from lspfleet.base.tolerance import tolerating
from lspfleet.config.launch import Launch
from lspfleet.config.routing import for_navigation
from lspfleet.config.settings import Config
from lspfleet.coordinator.dispatch import dependents, planning
from lspfleet.coordinator.dispatch.planning import FileGroup
from lspfleet.coordinator.dispatch.relay import RequestRelay
from lspfleet.coordinator.worktrees.git import Git
from lspfleet.errors import Pending, Unavailable, Unsupported
from lspfleet.files import checkouts
from lspfleet.files.checkouts import ProjectBoundary
from lspfleet.files.paths import text_or_empty
from lspfleet.protocol import results, wire

ACTIONS = ("references", "implementation", "callers", "rename")
_DEFAULT_LIMIT = 1000


class CrossProjectQuery:
    """Asks the server of each project that uses a symbol, and joins their answers."""

    def __init__(self, relay: RequestRelay, config: Config, action: str, arguments: wire.Message) -> None:
        self._relay = relay
        self._config = config
        self._action = action
        self._arguments = arguments

    async def answer(self, asked: FileGroup) -> Any:
        """The project that declares the symbol is asked last, so that the conversation keeps that server."""
        launch = asked.launches[0]
        arguments = self._arguments
        if not (top := checkouts.top_of(launch.root)):
            return await self._ask(asked, self._action, arguments)
        home = asked
        if launch.setup.neighbours and (found := await self._declaration(asked, top)):
            home, arguments = found
        users = await asyncio.to_thread(dependents.of, home, self._config, self._relay.caller)
        if home is not asked and all(each.launches[0].root != launch.root for each in users):
            users.append(asked._replace(paths=home.paths))
        result = await self._from_all(asked, home, users, arguments, top)
        if not (names := list(result.get("renamed", ()))):
            return result
        searched = [each.launches[0].root for each in (home, *users)]
        git = Git(top, self._config, self._relay.caller.env)
        if gaps := await asyncio.to_thread(_in_unsearched_projects, git, names[0], home, searched):
            return result | {"left_out": result["left_out"] + gaps, "complete": False}
        return result

    async def _from_all(
        self, asked: FileGroup, home: FileGroup, users: list[FileGroup], arguments: wire.Message, top: str
    ) -> Any:
        if not users:
            return await self._ask(home, self._action, arguments)
        if home is asked:  # a guest has no use for a bad request, and cannot find a symbol by its name
            [place] = await self._ask(home, "target", arguments)
            arguments = _at(place, arguments)

        parts: list[Any] = []
        left_out: list[results.LeftOut] = []
        for user in sorted(users, key=lambda each: -len(each.launches[0].root)):
            given = arguments | {"root": top, "is_from_other_project": True, "changed": _changed(parts)}
            try:
                parts.append(await self._ask(user, self._action, given))
            except (Pending, Unavailable, Unsupported) as trouble:
                reason = f"it uses this project, and was not searched: {trouble}"
                left_out.append({"path": user.launches[0].root, "line": None, "reason": reason})
        own = await self._ask(home, self._action, arguments | {"root": top, "changed": _changed(parts)})
        return self._joined(own, parts, left_out, [each.launches[0] for each in users], home.launches[0])

    async def _ask(self, group: FileGroup, action: str, arguments: wire.Message) -> Any:
        return await self._relay.ask(
            for_navigation(group.launches),
            self._action,
            {"op": "navigate", "action": action, "path": group.paths[0], "arguments": arguments},
        )

    async def _declaration(self, asked: FileGroup, top: str) -> tuple[FileGroup, wire.Message] | None:
        """If that is in another project of the checkout."""
        for place in await self._ask(asked, "declarations", self._arguments):
            if not (
                checkouts.is_within(place["path"], asked.launches[0].root)
                or ProjectBoundary(top).foreign(place["path"])
            ):
                plan = await asyncio.to_thread(
                    planning.plan, [place["path"]], self._config, self._relay.caller, folders=False
                )
                if plan.groups:
                    return plan.groups[0], _at(place, self._arguments)
        return None

    def _joined(
        self, own: Any, parts: list[Any], left_out: list[results.LeftOut], users: list[Launch], home: Launch
    ) -> Any:
        """What a server says of a file counts only if no other server is closer to that file."""
        roots = [each.root for each in (home, *users)]

        def is_closest(root: str, path: str) -> bool:
            return (
                max((each for each in roots if checkouts.is_within(path, each)), key=len, default=root)
                == root
            )

        gaps = left_out + [each for each in own["left_out"] if is_closest(home.root, each["path"])]
        gaps += [each for part in parts for each in part["left_out"] if each not in gaps]
        is_indexed = all(part["complete"] or part["left_out"] for part in (own, *parts))
        joined = own | {"left_out": gaps, "complete": is_indexed and not gaps}
        if self._action == "rename":
            files = [file for part in (own, *parts) for file in part["files"]]
            return joined | {"files": files, "diff": "".join(part["diff"] for part in (own, *parts))}
        found = {_place(each): each for part in (*parts, own) for each in part["items"]}
        kept = [found[place] for place in sorted(found)][: self._arguments.get("limit") or _DEFAULT_LIMIT]
        omitted = len(found) - len(kept) + sum(part["omitted"] for part in (own, *parts))
        return joined | {"items": kept, "omitted": omitted}


def _in_unsearched_projects(
    git: Git, name: str, home: FileGroup, searched: list[str]
) -> list[results.LeftOut]:
    """The files that have the name and seem to import its module, although no manifest says so."""
    launch = home.launches[0]
    if launch.root == git.top:
        return []
    path = home.paths[0]
    parts = [
        os.path.basename(launch.root),
        *os.path.splitext(os.path.relpath(path, launch.root))[0].split("/"),
    ]
    entries = {stem for language in launch.languages.values() for stem in language.entry_files}
    words = "|".join(re.escape(each) for each in parts if each not in {"src", "lib", *entries})
    importing = re.compile(rf"\b(?:import|from|require|include|use)\b.*\b(?:{words or '(?!)'})\b")
    patterns = [f"*{end}" for language in launch.languages.values() for end in language.extensions]
    paths = []
    with tolerating(Unavailable):  # it also fails where nothing matches
        listed = git.run("grep", "-lwzF", "--untracked", "-e", name, "--", *patterns)
        paths = [f"{git.top}/{each}" for each in os.fsdecode(listed).split("\0")[:-1]]
    boundary = ProjectBoundary(git.top)
    outside = (e for e in paths if not any(checkouts.is_within(e, root) for root in searched))
    reason = "it has the name, in a project that is not known to use this one"
    return [
        {"path": each, "line": None, "reason": reason}
        for each in outside
        if not boundary.foreign(each) and importing.search(text_or_empty(each))
    ]


def _at(place: results.Place, arguments: wire.Message) -> wire.Message:
    return arguments | {"line": place["line"], "column": place["column"], "symbol": None}


def _changed(parts: list[Any]) -> list[str]:
    return [file["path"] for part in parts for file in part.get("files", ())]


def _place(item: results.Place) -> tuple[str, int, int]:
    return os.path.realpath(item["path"]), item["line"], item["column"]
