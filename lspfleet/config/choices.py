"""The settings of one project: those in its repository, and over them those in the user's config."""

import os
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from lspfleet.base.home import user_home
from lspfleet.config.catalog import RepositorySettings, UserProjectSettings
from lspfleet.config.project import Project
from lspfleet.config.settings import Settings, known_checkers
from lspfleet.config.validation import ConfigValidator, merge
from lspfleet.files import checkouts, manifests
from lspfleet.files.paths import exists, whole_text

FILE_NAME = ".lspfleet.toml"
_NONE = UserProjectSettings()
_USERS_OWN = frozenset(UserProjectSettings.__struct_fields__) - frozenset(
    RepositorySettings.__struct_fields__
)


class ProjectSettings(NamedTuple):
    """The settings in force for one project."""

    # With absolute paths.
    choices: UserProjectSettings
    # Where they were set, and what is wrong in a repository's file.
    origins: list[str]
    problems: list[str]


class FolderSettings(NamedTuple):
    """Settings for a folder."""

    origin: str
    folder: str
    choices: UserProjectSettings


def for_project(project: Project, settings: Settings) -> ProjectSettings:
    problems: list[str] = []
    given = [*_in_repository(project, settings, problems), *users_entries(project, settings)]
    merged: dict[str, Any] = {}
    for _, folder, choices in given:
        table = {key: value for key, value in msgspec.to_builtins(choices).items() if value}
        for key in table.keys() & {"environment", "build_folder"}:
            table[key] = absolute(table[key], folder)
        table["exclude"] = merged.get("exclude", []) + [absolute(each, folder) for each in choices.exclude]
        merged = merge(merged, table)
    joined = msgspec.convert(merged, UserProjectSettings) if given else _NONE
    return ProjectSettings(joined, [entry.origin for entry in given], problems)


def with_checks(project: Project, settings: Settings) -> FolderSettings | None:
    """The settings that replace its checks, if any do."""
    given = [*_in_repository(project, settings, []), *users_entries(project, settings)]
    last = next((each for each in reversed(given) if each.choices.checks is not None), None)
    return None if last and last.choices.checks is True else last


def absolute(path: str, folder: str) -> str:
    """What a path in the settings for that folder means."""
    if path == "~" or path.startswith("~/"):
        path = user_home() + path[1:]
    return os.path.normpath(os.path.join(folder, path))


def _in_repository(project: Project, settings: Settings, problems: list[str]) -> Iterator[FolderSettings]:
    for folder in reversed(project.root_folders):
        if exists(path := f"{folder}/{FILE_NAME}") and os.path.isfile(path):
            try:
                table = manifests.field(path, "", dict) or tomllib.loads(whole_text(path))
            except (OSError, ValueError, RecursionError) as error:
                problems.append(f"{path} is passed over: {error}.")
                continue
            validator = ConfigValidator()
            yield FolderSettings(path, folder, _allowed_in_repository(table, settings, validator))
            problems += [f"{path}: {problem}. That key is ignored." for problem in validator.problems]


def _allowed_in_repository(
    table: dict[str, Any], settings: Settings, validator: ConfigValidator
) -> UserProjectSettings:
    for key in _USERS_OWN.intersection(table):
        validator.reject(
            key, "it can run a command or loosen a guard, so it belongs in the user's own config"
        )
    harmless = {key: value for key, value in table.items() if key not in _USERS_OWN}
    choices = msgspec.convert(validator.valid(harmless, {}, RepositorySettings), UserProjectSettings)
    checkers = known_checkers(choices.checkers, settings, validator, "checkers")
    return msgspec.structs.replace(choices, checkers=checkers)


def users_entries(project: Project, settings: Settings) -> list[FolderSettings]:
    """An entry holds for the same place in every worktree of its repository. The innermost comes last."""
    if original := project.original:
        return [
            each._replace(folder=each.folder.replace(original.top, project.top, 1))
            for each in users_entries(original, settings)
        ]
    found = []
    for name, choices in settings.projects.items():
        folder = os.path.realpath(absolute(name, "/"))
        top = checkouts.top_of(folder)
        own = project.work_tree
        if top and own and checkouts.repository_of(top) == checkouts.repository_of(own):
            folder = own + folder.removeprefix(top)
        if checkouts.is_within(project.root, folder):
            found.append(FolderSettings(f'[projects."{name}"] in the config', folder, choices))
    return sorted(found, key=lambda entry: len(entry.folder))
