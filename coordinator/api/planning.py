"""Sorting a request's paths into groups that share a server. It reads the disk, so it runs off the loop."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lspfleet.base import sources, texts
from lspfleet.base.tolerance import tolerating
from lspfleet.config import routing
from lspfleet.config.project import Project
from lspfleet.config.routing import Caller, Launch
from lspfleet.config.settings import Config
from lspfleet.coordinator.api.messages import AfterEdit
from lspfleet.coordinator.state.baselines import Text
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.protocol.results import Outcome, Status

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
    decided: dict[str, Outcome]


class EditPlan(NamedTuple):
    plan: Plan
    # All by real path: the earlier edits that came back pending, what the host says that files held, and what
    # they hold now, if edits may overlap.
    late: set[str]
    originals: dict[str, Text]
    present: dict[str, Text]
    # The files whose old text would be analysed under a new config, so that its faults would pass for old.
    reconfigured: set[str]
    changes_config: bool
    leaves_a_project: bool


def outcome(status: Status, reason: str, server: str | None = None) -> Outcome:
    return {"status": status, "reason": reason, "server": server}


def plan(
    paths: Iterable[str], config: Config, caller: Caller, *, folders: bool, may_be_gone: Iterable[str] = ()
) -> Plan:
    real_paths: dict[str, str] = {}
    decided: dict[str, Outcome] = {}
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


def plan_edit(work: AfterEdit, owed: list[str], folder: str, config: Config, caller: Caller) -> EditPlan:
    """The texts that it reads are stored in `folder`."""
    real = [os.path.realpath(path) for path in work.paths]
    late = sorted(set(owed).difference(real))
    planned = plan(work.paths + late, config, caller, folders=False, may_be_gone=real + late)
    served = {path for group in planned.groups for path in group.paths}
    originals = {
        path: Text("content", texts.store(folder, text.encode(errors="replace")))
        for named, text in work.originals.items()
        if (path := os.path.realpath(named)) in served
    }
    languages = routing.configured_by(real, config)
    return EditPlan(
        planned,
        set(late),
        originals,
        present_texts(served if work.may_overlap else (), folder),
        {path for path in served if routing.language_of(path, config) in languages},
        bool(languages),
        _leaves_a_project(planned, config),
    )


def present_texts(paths: Iterable[str], folder: str) -> dict[str, Text]:
    """What the files hold now, stored in the folder."""

    def text(path: str) -> Text:
        with tolerating(Unavailable):
            return Text("content", texts.store(folder, sources.read_bytes(path)))
        return Text("unknown" if os.path.lexists(path) else "absent")

    return {path: text(path) for path in paths}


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
