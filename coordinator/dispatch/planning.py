"""Sorting a request's paths into groups that share a server. It reads the disk, so it runs off the loop."""

import functools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.config import routing
from lspfleet.config.detection import LanguageDetector, first_bytes
from lspfleet.config.launch import Launch
from lspfleet.config.project import Project
from lspfleet.config.readers import InputClassifier, is_for_another_server, language_of, why_unread
from lspfleet.config.settings import Config
from lspfleet.confinement import denials
from lspfleet.coordinator.state.baselines import SavedText, TextChange
from lspfleet.coordinator.worktrees.work_tree import WorkTrees
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.files import checkouts, sources, stamps, texts
from lspfleet.files.ignores import IgnoreRules, source_files
from lspfleet.files.limits import MAX_DATA_FILE_BYTES
from lspfleet.files.stamps import last_change
from lspfleet.protocol.requests import AfterEdit, CallerEnvironment
from lspfleet.protocol.results import FileOutcome, FileReport, Report, Status

MAX_FILES = 50_000


class FileGroup(NamedTuple):
    """Files that one server answers for, with the ways to start it, best first."""

    launches: list[Launch]
    # Real paths.
    paths: list[str]
    language: str


class RequestPlan(NamedTuple):
    """A request's files, sorted by the server that answers for them."""

    # Each path as the caller named it, and what it really is.
    real_paths: dict[str, str]
    groups: list[FileGroup]
    # By real path, the outcome for the files that need no server.
    decided: dict[str, FileOutcome]

    def with_decided(self, outcomes: Mapping[str, FileOutcome]) -> "RequestPlan":
        return RequestPlan(
            {path: path for path in outcomes} | self.real_paths, self.groups, {**outcomes, **self.decided}
        )


class EditPlan(NamedTuple):
    """The plan for an edit's files, with what they held and hold."""

    plan: RequestPlan
    # By real path: what the host says that files held, and what they hold now.
    originals: dict[str, SavedText]
    present: dict[str, SavedText]
    # The links through which a file was named, in a project that its server does not cover.
    escaping: list[str]
    # The jobs whose files have changed since they found their errors.
    stale_jobs: list[int]
    written_at: int


class StepPlan(NamedTuple):
    """The plan for the files that a step wrote."""

    plan: RequestPlan
    # When the first of its files was written.
    written_at: int


def outcome(status: Status, reason: str, server: str | None = None) -> FileOutcome:
    return {"status": status, "reason": reason, "server": server}


def plan(
    paths: Iterable[str],
    config: Config,
    caller: CallerEnvironment,
    *,
    folders: bool,
    may_be_gone: Iterable[str] = (),
) -> RequestPlan:
    real_paths: dict[str, str] = {}
    decided: dict[str, FileOutcome] = {}
    groups: dict[tuple[str, ...], FileGroup] = {}
    routes: dict[tuple[str, str], list[Launch] | Unavailable] = {}
    edited = set(may_be_gone)

    paths = list(paths)
    checked_by_name = set(paths if folders else ())

    for named in _expand(paths, config, caller) if folders else paths:
        path = real_paths[named] = os.path.realpath(named)
        if folders and len(real_paths) > MAX_FILES:
            raise BadRequest(f"one call takes at most {MAX_FILES:,} files. Name a smaller folder")
        gone = path in edited and not os.path.lexists(path)
        language = language_of(path, config)
        try:
            if not gone:
                sources.check_readable(path, limit_size=False)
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
        elif reason := why_unread(path, launches[0]):
            decided[path] = outcome("unavailable", reason) | {"server_missing": True}
        elif not gone and (problem_text := _why_unreadable(path)):
            decided[path] = outcome("unavailable", problem_text)
        elif gone and not os.path.isdir(launches[0].root):
            decided[path] = outcome("skipped", "the edit deleted it")
        else:
            groups.setdefault(
                tuple(each.key for each in launches), FileGroup(launches, [], language)
            ).paths.append(path)
    distinct = [group._replace(paths=list(dict.fromkeys(group.paths))) for group in groups.values()]
    return RequestPlan(real_paths, distinct, decided)


def _why_unreadable(path: str) -> str | None:
    try:
        sources.check_readable(path)
    except Unavailable as problem:
        return str(problem)
    return None


def read_baselines(
    paths: list[str], folder: str, config: Config, caller: CallerEnvironment
) -> dict[str, SavedText]:
    """What the files hold now, stored in `folder`."""
    for each in filter(os.path.isdir, paths):
        raise BadRequest(f"{each} is a folder. Name the files that the edit will change")
    real = map(os.path.realpath, paths)
    return present_texts([path for path in real if _is_worth_saving(path, config, caller)], folder)


def _is_worth_saving(path: str, config: Config, caller: CallerEnvironment) -> bool:
    if language_of(path, config) or InputClassifier(config).language_of(path):
        return True
    # A script that is yet to be written has no first line to tell its language.
    if config.detector.may_be_script(path) and not first_bytes(path):
        return True
    found = stamps.status(path)
    if not (top := checkouts.top_of(path)) or (found and found.st_size > MAX_DATA_FILE_BYTES):
        return False
    with IgnoreRules(top, caller.env) as rules:  # an ignored file may hold secrets
        return not rules.ignored_among([path])


def plan_edit(
    work: AfterEdit,
    saved: Collection[str],
    jobs: Mapping[int, tuple[int, list[str]]],
    folder: str,
    config: Config,
    caller: CallerEnvironment,
) -> EditPlan:
    """It stores the texts of the files that a server reads, or whose old text is `saved`, in `folder`.

    Each job comes with the time of its result, and the files at stake.
    """
    planned = _plan_with_inputs(work.paths, config, caller)
    served = {path for group in planned.groups for path in group.paths}
    originals = {
        path: SavedText("content", texts.store(folder, text.encode(errors="replace")))
        for named, text in work.originals.items()
        if (path := os.path.realpath(named)) in served
    }
    stale = [
        job for job, (moment, files) in jobs.items() if any(last_change(each) > moment for each in files)
    ]
    present = present_texts(served | (set(saved) & set(planned.real_paths.values())), folder)
    escaping = list(_escaping(planned, config))
    return EditPlan(planned, originals, present, escaping, stale, min(map(last_change, served), default=0))


def plan_step(
    written: Mapping[str, TextChange], trees: WorkTrees, config: Config, caller: CallerEnvironment
) -> StepPlan:
    """A build's output may look like a project of its own. If git ignores that, it is left out."""
    interest = trees.interest(config)

    def is_for_a_server(path: str, change: TextChange) -> bool:
        """Data that a command has fetched or unpacked is left to the project's checks."""
        is_new_data = change.old.kind == "absent" and interest.is_large_data(path)
        return change.is_plain and interest.wants(path) and not is_new_data

    files = [path for path, each in written.items() if is_for_a_server(path, each)]
    planned = _plan_with_inputs(files, config, caller)
    for path in (path for path, each in written.items() if not each.is_plain):
        is_link = "link" in (written[path].old.kind, written[path].new.kind)
        for folder, language in _readers_of_link(path, config) if is_link else trees.readers_of(path):
            _add_input(planned, path, _route(folder, language, config, caller), language)
    groups = [each for each in planned.groups if not trees.is_ignored(each.launches[0].root)]
    decided = {
        path: each for path, each in planned.decided.items() if not trees.is_ignored(os.path.dirname(path))
    }
    moment = min((last_change(path) for group in groups for path in group.paths), default=0)
    return StepPlan(planned._replace(groups=groups, decided=decided), moment)


def _readers_of_link(path: str, config: Config) -> list[tuple[str, str]]:
    """Each as a folder and a language. A link without an extension may be to a folder of any source."""
    folder, name = os.path.split(path)
    if language := InputClassifier(config).language_of(path) or language_of(path, config):
        return [(folder, language)]
    languages = config.settings.languages.items() if "." not in name else ()
    return [
        (folder, key) for key, each in languages if each.reach != "file" and Project(folder, each).is_marked
    ]


def _plan_with_inputs(paths: list[str], config: Config, caller: CallerEnvironment) -> RequestPlan:
    """An edited file that a server reads, such as its config, joins that server's group."""
    planned = plan(paths, config, caller, folders=False, may_be_gone=map(os.path.realpath, paths))
    inputs = InputClassifier(config)
    route = functools.cache(lambda folder, language: _route(folder, language, config, caller))
    for path in dict.fromkeys(planned.real_paths.values()):
        decided = planned.decided.get(path)
        is_free = decided is None or decided["status"] == "skipped"
        if is_free and (language := inputs.language_of(path)):
            launches = route(os.path.dirname(path), language)
            if isinstance(launches, list) and not is_for_another_server(path, launches[0], config):
                _add_input(planned, path, launches, language)
    return planned


def _add_input(planned: RequestPlan, path: str, launches: list[Launch] | Unavailable, language: str) -> None:
    if isinstance(launches, list) and os.path.isdir(launches[0].root):
        keys = [each.key for each in launches]
        group = next((each for each in planned.groups if [e.key for e in each.launches] == keys), None)
        if not group:
            planned.groups.append(group := FileGroup(launches, [], language))
        group.paths.append(path)
        planned.decided.pop(path, None)


def is_input(path: str, group: FileGroup) -> bool:
    languages = group.launches[0].languages
    if any(path.endswith(tuple(each.extensions)) for each in languages.values()):
        return False
    detector = LanguageDetector(languages)
    return not (detector.language(path) or detector.may_be_script(path))


def root_markers(group: FileGroup) -> list[str]:
    languages = group.launches[0].languages.values()
    return [name for each in languages for name in each.root_markers + each.fallback_root_markers]


def report(
    planned: RequestPlan,
    outcomes: Mapping[str, FileOutcome],
    config: Config,
    roots: Mapping[str, str] | None = None,
) -> Report:
    """`roots` are those of the files that are in no group."""
    roots = {**(roots or {}), **_roots(planned)}
    files: list[FileReport] = [
        {"path": named, "root": roots.get(path), **_as_told(outcomes[path])}
        for named, path in planned.real_paths.items()
        if path in outcomes
    ]
    return {"files": files, "warnings": list(config.problems)}


def _as_told(outcome: FileOutcome) -> FileOutcome:
    """A server that has failed only since it is confined is not broken. All its files have one cause."""
    if outcome["status"] == "unavailable" and denials.is_denial(outcome["reason"]):
        return outcome | {"status": "unconfirmed", "blind": "environment"}
    return outcome


def _roots(planned: RequestPlan) -> dict[str, str]:
    return {path: group.launches[0].root for group in planned.groups for path in group.paths}


def present_texts(paths: Iterable[str], folder: str) -> dict[str, SavedText]:
    """What the files hold now, stored in the folder."""

    def text(path: str) -> SavedText:
        with tolerating(Unavailable):
            return SavedText("content", texts.store(folder, sources.read_bytes(path)))
        return SavedText("unknown" if os.path.lexists(path) else "absent")

    return {path: text(path) for path in paths}


def _escaping(planned: RequestPlan, config: Config) -> Iterator[str]:
    roots = _roots(planned)
    for named, path in planned.real_paths.items():
        if named != path and path in roots and (language := language_of(path, config)):
            project = Project(os.path.dirname(named), config.settings.languages[language])
            if not f"{os.path.realpath(project.root)}/".startswith(os.path.join(roots[path], "")):
                yield named


def _route(
    folder: str, language: str, config: Config, caller: CallerEnvironment
) -> list[Launch] | Unavailable:
    try:
        return routing.route(folder, language, config, caller)
    except Unavailable as problem:
        return problem


def _expand(paths: Iterable[str], config: Config, caller: CallerEnvironment) -> Iterator[str]:
    for path in paths:
        if os.path.isdir(path):
            yield from (file for file in source_files(path, caller.env) if language_of(file, config))
        else:
            yield path
