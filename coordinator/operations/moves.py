"""Checking a move, and finding the servers that must be asked about it. It reads the disk."""

import os
from typing import NamedTuple

from lspfleet.config.project import Project
from lspfleet.config.readers import language_of
from lspfleet.config.settings import Config
from lspfleet.coordinator.dispatch import dependents, planning
from lspfleet.coordinator.dispatch.planning import FileGroup
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.files.checkouts import ProjectBoundary, is_within, top_of
from lspfleet.files.ignores import source_files
from lspfleet.files.paths import folder_and_parents, text_or_empty
from lspfleet.printable import one_line
from lspfleet.protocol import results
from lspfleet.protocol.requests import CallerEnvironment


class MovePlan(NamedTuple):
    """A move that has been checked, with the servers that must be asked about it."""

    # All paths are real. The root holds all that the move may change.
    old: str
    new: str
    root: str
    # The files of a known language among those that move.
    sources: list[str]
    groups: list[FileGroup]
    # Those of the other projects that use what moves.
    users: list[FileGroup]
    # By path, why its imports are not followed.
    left_out: dict[str, str]

    def change(self, parts: list[results.Change]) -> results.Change:
        """The whole change, from what the server of each group would edit."""
        old, new = (one_line(os.path.relpath(each, self.root)) for each in (self.old, self.new))
        files = [file for part in parts for file in part["files"]]
        if len({file["path"] for file in files}) < len(files):
            raise Unavailable("two servers would edit the same file. Move each project's files on their own")
        ours: list[results.LeftOut] = [
            {"path": path, "line": None, "reason": reason} for path, reason in self.left_out.items()
        ]
        left_out = ours + [each for part in parts for each in part["left_out"]]
        return {
            "title": f"Move {old} to {new}",
            "kind": "",
            "root": self.root,
            "diff": f"rename from {old}\nrename to {new}\n" + "".join(part["diff"] for part in parts),
            "files": files,
            "moves": [(self.old, self.new)],
            "moved_sources": {path: self.new + path.removeprefix(self.old) for path in self.sources},
            "complete": not left_out,
            "left_out": left_out,
        }


def plan(old: str, new: str, config: Config, caller: CallerEnvironment, *, into: bool) -> MovePlan:
    """As with `mv`, a `new` that is a folder is the one to move `into`."""
    old, new = _checked(old, new, into=into)
    if (
        os.path.isfile(old)
        and _has_imports(old, config)
        and language_of(old, config) != language_of(new, config)
    ):
        raise BadRequest(
            f"{new} would not be a file of the same language. For a new folder, end it in a slash"
        )
    moved = list(source_files(old)) if os.path.isdir(old) else [old]
    sources = [path for path in moved if language_of(path, config) and not os.path.islink(path)]
    importable = [path for path in sources if _has_imports(path, config)]
    root = _root(old, importable, config)
    borders = ProjectBoundary(root)
    for path in (old, new):
        if foreign := borders.foreign(path) or (
            borders.foreign_folder(path) if os.path.isdir(path) else None
        ):
            raise BadRequest(f"{path} is {foreign}, where lspfleet moves nothing")
    planned = planning.plan(importable or _mentioning(old, root, config), config, caller, folders=False)
    left_out = {path: str(each["reason"]) for path, each in planned.decided.items()} | _broken_links(
        old, new, root
    )
    groups = []
    for group in planned.groups:
        if is_within(project := group.launches[0].root, old):
            left_out[project] = "it is a project of its own, and what others call it is not rewritten"
        else:
            groups.append(group)
    own = {group.launches[0].root for group in groups}
    users = [user for group in groups if importable for user in dependents.of(group, config, caller)]
    users = sorted(
        (e for e in users if e.launches[0].root not in own), key=lambda e: -len(e.launches[0].root)
    )
    return MovePlan(old, new, root, sources, groups, users, left_out)


def _checked(old: str, new: str, *, into: bool) -> tuple[str, str]:
    if os.path.islink(old):
        raise BadRequest(f"{old} is a symbolic link. Move what it leads to, or use mv")
    if not os.path.lexists(old):
        raise BadRequest(f"{old} does not exist")
    if into or os.path.isdir(new):
        new = os.path.join(new, os.path.basename(old))
    if os.path.lexists(new):
        raise BadRequest(f"{new} exists already")
    if not os.path.isdir(parent := next(filter(os.path.lexists, folder_and_parents(new)))):
        raise BadRequest(f"{parent} is not a folder")
    old = os.path.realpath(old)
    new = os.path.realpath(new)
    if is_within(new, old):
        raise BadRequest(f"{old} cannot be moved into itself")
    return old, new


def _has_imports(path: str, config: Config) -> bool:
    language = language_of(path, config)
    return language is not None and config.settings.languages[language].reach != "file"


def _root(old: str, importable: list[str], config: Config) -> str:
    """The work tree, or else the outermost project around what moves."""
    if top := top_of(folder := os.path.dirname(old)):
        return top
    names = {language_of(path, config) for path in importable}
    languages = [each for name, each in config.settings.languages.items() if name in names or not names]
    return min((Project(folder, language).root for language in languages), key=len)


def _mentioning(old: str, root: str, config: Config) -> list[str]:
    """What is not code has no server of its own, but code may import it."""
    name = os.path.basename(old) + "/" * os.path.isdir(old)
    return [path for path in source_files(root) if _has_imports(path, config) and name in text_or_empty(path)]


def _broken_links(old: str, new: str, root: str) -> dict[str, str]:
    def after(path: str) -> str:
        return new + path.removeprefix(old) if is_within(path, old) else path

    def leads_to(link: str, place: str) -> str:
        return os.path.normpath(os.path.join(os.path.dirname(place), os.readlink(link)))

    links = filter(os.path.islink, source_files(root, with_folder_links=True))
    broken = [link for link in links if after(leads_to(link, link)) != leads_to(link, after(link))]
    return dict.fromkeys(broken, "this symbolic link would lead nowhere")
