"""Sorting a request's paths into groups that share a server. It reads the disk, so it runs off the loop."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.config import routing
from lspfleet.config.detection import LanguageDetector, first_bytes
from lspfleet.config.project import Project
from lspfleet.config.routing import Launch
from lspfleet.config.settings import Config
from lspfleet.confinement import denials
from lspfleet.coordinator.state.baselines import Text
from lspfleet.coordinator.worktrees.listing import TreeListing
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.files import checkouts, sources, texts
from lspfleet.files.ignores import source_files
from lspfleet.protocol.requests import AfterEdit, Caller
from lspfleet.protocol.results import FileReport, Outcome, Report, Status

MAX_FILES = 50_000


class Group(NamedTuple):
    """Files that one server answers for, with the ways to start it, best first."""

    launches: list[Launch]
    # Real paths.
    paths: list[str]


class Plan(NamedTuple):
    """A request's files, sorted by the server that answers for them."""

    # Each path as the caller named it, and what it really is.
    real_paths: dict[str, str]
    groups: list[Group]
    # By real path, the outcome for the files that need no server.
    decided: dict[str, Outcome]

    def with_decided(self, outcomes: Mapping[str, Outcome]) -> "Plan":
        return Plan(
            {path: path for path in outcomes} | self.real_paths, self.groups, {**outcomes, **self.decided}
        )


class EditPlan(NamedTuple):
    """The plan for an edit's files, with what they held and hold."""

    plan: Plan
    # By real path: what the host says that files held, and what they hold now.
    originals: dict[str, Text]
    present: dict[str, Text]
    # The links through which a file was named, in a project that its server does not cover.
    escaping: list[str]
    # The jobs whose files have changed since they found their errors.
    stale_jobs: list[int]
    written_at: int


class StepPlan(NamedTuple):
    """The plan for the files that a step wrote."""

    plan: Plan
    # When the first of its files was written.
    written_at: int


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

    for named in _expand(paths, config, caller) if folders else paths:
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
        elif any(checkouts.is_within(path, each) for each in launches[0].excluded):
            decided[path] = outcome("skipped", "the project's settings leave it out")
        elif reason := routing.why_unread(path, launches[0]):
            decided[path] = outcome("unavailable", reason) | {"server_missing": True}
        elif gone and not os.path.isdir(launches[0].root):
            decided[path] = outcome("skipped", "the edit deleted it")
        else:
            groups.setdefault(tuple(each.key for each in launches), Group(launches, [])).paths.append(path)
    distinct = [Group(group.launches, list(dict.fromkeys(group.paths))) for group in groups.values()]
    return Plan(real_paths, distinct, decided)


def plan_baselines(
    paths: list[str], folder: str, config: Config, caller: Caller
) -> tuple[dict[str, Text], list[Group]]:
    """What the files hold now, stored in `folder`. And the groups that need a sweep before the edit."""
    for each in filter(os.path.isdir, paths):
        raise BadRequest(f"{each} is a folder. Name the files that the edit will change")
    real = list(map(os.path.realpath, paths))
    inputs = [path for path in real if routing.reading_language(path, config)]
    groups = _plan_with_inputs(paths, config, caller).groups if inputs or _may_move(real) else []
    # A script that is yet to be written has no first line to tell its language.
    new = (path for path in real if config.detector.may_be_script(path) and not first_bytes(path))
    texts = present_texts(
        [*(path for path in real if routing.language_of(path, config)), *new, *inputs], folder
    )
    return texts, list(filter(_cannot_be_undone, groups))


def _cannot_be_undone(group: Group) -> bool:
    """Whether its server could not be shown afterwards how things were."""
    hides_move = not group.launches[0].server.sees_deleted_modules and _may_move(group.paths)
    return hides_move or any(is_input(path, group) for path in group.paths)


def _may_move(paths: list[str]) -> bool:
    return len(set(map(os.path.lexists, paths))) == 2


def plan_edit(
    work: AfterEdit, jobs: Mapping[int, tuple[int, list[str]]], folder: str, config: Config, caller: Caller
) -> EditPlan:
    """It stores texts in `folder`. Each job comes with the time of its result, and the files at stake."""
    planned = _plan_with_inputs(work.paths, config, caller)
    served = {path for group in planned.groups for path in group.paths}
    originals = {
        path: Text("content", texts.store(folder, text.encode(errors="replace")))
        for named, text in work.originals.items()
        if (path := os.path.realpath(named)) in served
    }
    stale = [
        job for job, (moment, files) in jobs.items() if any(_changed_at(each) > moment for each in files)
    ]
    present = present_texts(served, folder)
    escaping = list(_escaping(planned, config))
    return EditPlan(planned, originals, present, escaping, stale, min(map(_changed_at, served), default=0))


def plan_step(
    written: Iterable[str], listing: TreeListing | None, config: Config, caller: Caller
) -> StepPlan:
    """A build's output may look like a project of its own. If git ignores that, it is left out."""
    planned = _plan_with_inputs(list(written), config, caller)
    groups = [each for each in planned.groups if not (listing and listing.is_ignored(each.launches[0].root))]
    decided = {
        path: each
        for path, each in planned.decided.items()
        if not (listing and listing.is_ignored(os.path.dirname(path)))
    }
    moment = min((_changed_at(path) for group in groups for path in group.paths), default=0)
    return StepPlan(planned._replace(groups=groups, decided=decided), moment)


def _plan_with_inputs(paths: list[str], config: Config, caller: Caller) -> Plan:
    """An edited file that a server reads, such as its config, joins that server's group."""
    planned = plan(paths, config, caller, folders=False, may_be_gone=map(os.path.realpath, paths))
    groups = {tuple(each.key for each in group.launches): group for group in planned.groups}
    for path in dict.fromkeys(planned.real_paths.values()):
        language = routing.reading_language(path, config)
        decided = planned.decided.get(path)
        if language and (decided is None or decided["status"] == "skipped"):
            launches = _route(os.path.dirname(path), language, config, caller)
            if isinstance(launches, Unavailable) or routing.is_for_another_server(path, launches[0], config):
                continue
            if os.path.isdir(launches[0].root):
                groups.setdefault(tuple(each.key for each in launches), Group(launches, [])).paths.append(
                    path
                )
                planned.decided.pop(path, None)
    return planned._replace(groups=list(groups.values()))


def is_input(path: str, group: Group) -> bool:
    languages = group.launches[0].languages
    if any(path.endswith(tuple(each.extensions)) for each in languages.values()):
        return False
    detector = LanguageDetector(languages)
    return not (detector.language(path) or detector.may_be_script(path))


def root_markers(group: Group) -> list[str]:
    languages = group.launches[0].languages.values()
    return [name for each in languages for name in each.root_markers + each.fallback_root_markers]


def language_of(group: Group, config: Config) -> str:
    path = group.paths[0]
    return (routing.reading_language if is_input(path, group) else routing.language_of)(path, config) or ""


def _changed_at(path: str) -> int:
    """Of a file that is gone, only its folder can tell."""
    for each in (path, os.path.dirname(path)):
        with tolerating(OSError):
            return os.stat(each).st_ctime_ns
    return 0


def report(
    planned: Plan, outcomes: Mapping[str, Outcome], config: Config, roots: Mapping[str, str] | None = None
) -> Report:
    """`roots` are those of the files that are in no group."""
    roots = {**(roots or {}), **_roots(planned)}
    files: list[FileReport] = [
        {"path": named, "root": roots.get(path), **_as_told(outcomes[path])}
        for named, path in planned.real_paths.items()
        if path in outcomes
    ]
    return {"files": files, "warnings": list(config.problems)}


def _as_told(outcome: Outcome) -> Outcome:
    """A server that has failed only since it is confined is not broken. All its files have one cause."""
    if outcome["status"] == "unavailable" and denials.is_denial(outcome["reason"]):
        return outcome | {"status": "unconfirmed", "blind": "environment"}
    return outcome


def _roots(planned: Plan) -> dict[str, str]:
    return {path: group.launches[0].root for group in planned.groups for path in group.paths}


def present_texts(paths: Iterable[str], folder: str) -> dict[str, Text]:
    """What the files hold now, stored in the folder."""

    def text(path: str) -> Text:
        with tolerating(Unavailable):
            return Text("content", texts.store(folder, sources.read_bytes(path)))
        return Text("unknown" if os.path.lexists(path) else "absent")

    return {path: text(path) for path in paths}


def _escaping(planned: Plan, config: Config) -> Iterator[str]:
    roots = _roots(planned)
    for named, path in planned.real_paths.items():
        if named != path and path in roots and (language := routing.language_of(path, config)):
            project = Project(os.path.dirname(named), config.settings.languages[language])
            if not f"{os.path.realpath(project.root)}/".startswith(os.path.join(roots[path], "")):
                yield named


def _route(folder: str, language: str, config: Config, caller: Caller) -> list[Launch] | Unavailable:
    try:
        return routing.route(folder, language, config, caller)
    except Unavailable as problem:
        return problem


def _expand(paths: Iterable[str], config: Config, caller: Caller) -> Iterator[str]:
    for path in paths:
        if os.path.isdir(path):
            yield from (file for file in source_files(path, caller.env) if routing.language_of(file, config))
        else:
            yield path
