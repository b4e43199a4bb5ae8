"""Sorting a request's paths into groups that share a server. It reads the disk, so it runs off the loop."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lspfleet.base import sources
from lspfleet.baselines import Baselines
from lspfleet.config import routing
from lspfleet.config.project import Project
from lspfleet.config.routing import Caller, Launch
from lspfleet.config.settings import Config
from lspfleet.coordinator.api.messages import AfterEdit
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.protocol import wire

MAX_FILES = 50_000


class Group(NamedTuple):
    launches: list[Launch]
    # Real paths.
    paths: list[str]


class Plan(NamedTuple):
    # Each path as the caller named it, and what it really is.
    real_paths: dict[str, str]
    groups: list[Group]
    # By real path, the outcome for the files that need no server.
    decided: dict[str, wire.Message]


class EditPlan(NamedTuple):
    plan: Plan
    # All by real path: the file of each baseline, and the earlier edits that came back pending.
    baselines: dict[str, str]
    late: set[str]
    overdue: list[str]
    changes_config: bool
    leaves_a_project: bool


def outcome(status: str, reason: str, server: str | None = None) -> wire.Message:
    return {"status": status, "reason": reason, "server": server}


def plan(
    paths: Iterable[str], config: Config, caller: Caller, *, folders: bool, may_be_gone: Iterable[str] = ()
) -> Plan:
    real_paths: dict[str, str] = {}
    decided: dict[str, wire.Message] = {}
    groups: dict[tuple[str, ...], Group] = {}
    routes: dict[tuple[str, str], list[Launch] | Unavailable] = {}
    edited = set(may_be_gone)

    paths = list(paths)
    checked_by_name = set(paths if folders else ())

    for named in _expand(paths, config) if folders else paths:
        path = real_paths[named] = os.path.realpath(named)
        if len(real_paths) > MAX_FILES:
            raise BadRequest(f"one call takes at most {MAX_FILES:,} files. Name a smaller folder")
        gone = path in edited and not os.path.lexists(path)
        language = routing.language_of(path, config)
        try:
            if not gone:
                sources.check_readable(path, limit_size=language is not None)
            if language is None:
                decided[path] = outcome("skipped", "no language is configured for this kind of file")
                continue
        except Unavailable as problem:
            decided[path] = outcome("unavailable", str(problem))
            continue
        if (place := (os.path.dirname(path), language)) not in routes:
            routes[place] = _route(*place, config, caller)
        if isinstance(launches := routes[place], Unavailable):
            if named in checked_by_name or not config.settings.languages[language].optional:
                decided[path] = outcome("unavailable", str(launches)) | {"server_missing": True}
            elif not folders:
                decided[path] = outcome("skipped", str(launches))
        elif gone and not os.path.isdir(launches[0].root):
            decided[path] = outcome("skipped", "the edit deleted it")
        else:
            groups.setdefault(tuple(each.key for each in launches), Group(launches, [])).paths.append(path)
    distinct = [Group(group.launches, list(dict.fromkeys(group.paths))) for group in groups.values()]
    return Plan(real_paths, distinct, decided)


def plan_edit(work: AfterEdit, store: Baselines, config: Config, caller: Caller) -> EditPlan:
    real = [os.path.realpath(path) for path in work.paths]
    late = [path for path in store.owed() if path not in real] if work.owed else []
    planned = plan(work.paths + late, config, caller, folders=False, may_be_gone=real + late)
    served = [path for group in planned.groups for path in group.paths]
    saved = store.find(served, {os.path.realpath(path): text for path, text in work.originals.items()})
    if work.may_overlap:
        store.save_as_reported(served)
    # The old text would be analysed under the new config, and what that config breaks would pass for old.
    reconfigured = routing.configured_by(real, config)
    usable = {
        path: file for path, file in saved.items() if routing.language_of(path, config) not in reconfigured
    }
    overdue = list(filter(store.is_overdue, late))
    return EditPlan(
        planned, usable, set(late), overdue, bool(reconfigured), _leaves_a_project(planned, config)
    )


def _leaves_a_project(planned: Plan, config: Config) -> bool:
    """Whether a file was named through a link in a project that its server does not cover."""
    roots = {path: group.launches[0].root for group in planned.groups for path in group.paths}
    for named, path in planned.real_paths.items():
        if named != path and path in roots and (language := routing.language_of(path, config)):
            project = Project(os.path.dirname(named), config.settings.languages[language])
            if not f"{os.path.realpath(project.root)}/".startswith(os.path.join(roots[path], "")):
                return True
    return False


def _route(folder: str, language: str, config: Config, caller: Caller) -> list[Launch] | Unavailable:
    try:
        return routing.route(folder, language, config, caller)
    except Unavailable as problem:
        return problem


def _expand(paths: Iterable[str], config: Config) -> Iterator[str]:
    for path in paths:
        if os.path.isdir(path):
            from lspfleet.config.folders import source_files

            yield from (file for file in source_files(path) if routing.language_of(file, config))
        else:
            yield path
