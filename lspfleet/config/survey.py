"""Which languages a project is really written in, and where. Test data and stray files do not count."""

import collections
import itertools
import os
from collections.abc import Iterator
from typing import NamedTuple

from lspfleet.config import choices
from lspfleet.config.project import Project
from lspfleet.config.readers import language_of
from lspfleet.config.settings import Config
from lspfleet.files.checkouts import is_within
from lspfleet.files.ignores import source_files

_MOST_FILES = 20_000
_TEST_FOLDERS = frozenset({"test", "tests", "__tests__", "spec", "e2e"})
# What lies in these is data for tests, a pattern for new projects, or somebody else's code.
_DATA_FOLDERS = frozenset(
    {"fixture", "fixtures", "__fixtures__", "testdata", "test-data", "test_data", "templates", "third_party"}
)
# A language with no manifest needs this share of the sources.
_LEAST_SHARE = 0.05


class ProjectPart(NamedTuple):
    """The sources of one language under one root."""

    language: str
    root: str
    # By folder, the fullest first.
    folders: list[list[str]]

    @property
    def size(self) -> int:
        return sum(map(len, self.folders))


def parts_of(folder: str, config: Config) -> list[ProjectPart]:
    """The largest comes first."""
    languages = config.settings.languages
    by_root = collections.defaultdict(list)
    marked = set()
    for (language, here), paths in _sources(folder, config).items():
        project = Project(here, languages[language])
        excluded = choices.for_project(project, config.settings)[0].exclude
        kept = [path for path in paths if not any(is_within(path, each) for each in excluded)]
        # A project among the tests is their input.
        if kept and _TEST_FOLDERS.isdisjoint(_folders_to(project.root, folder)):
            by_root[language, project.root].append(kept)
            marked |= {(language, project.root)} if project.is_marked else set()
    parts = [ProjectPart(*key, sorted(found, key=len, reverse=True)) for key, found in by_root.items()]
    least = _LEAST_SHARE * sum(each.size for each in parts if not languages[each.language].optional)
    real = (each for each in parts if (each.language, each.root) in marked or each.size >= least)
    return sorted(real, key=lambda each: -each.size)


def _sources(folder: str, config: Config) -> dict[tuple[str, str], list[str]]:
    """By their language and their folder."""
    found = collections.defaultdict(list)
    for path in itertools.islice(source_files(folder), _MOST_FILES):
        here = os.path.dirname(path)
        if _DATA_FOLDERS.isdisjoint(_folders_to(here, folder)) and (language := language_of(path, config)):
            found[language, here].append(path)
    return found


def _folders_to(inner: str, outer: str) -> Iterator[str]:
    """The names on the way from the outer folder down to the inner one."""
    return iter(inner.removeprefix(outer).split("/") if is_within(inner, outer) else ())
