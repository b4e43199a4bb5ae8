"""Which files a checker covers, and how a sweep asks about them."""

import asyncio
import os
from collections.abc import Collection
from typing import Any, ClassVar

from lspfleet import languages
from lspfleet.base.tolerance import tolerating
from lspfleet.config.catalog import ServerEntry
from lspfleet.errors import Unavailable
from lspfleet.files import sources
from lspfleet.files.checkouts import ForeignReason, ProjectBoundary
from lspfleet.files.stamps import file_stamp
from lspfleet.findings.answer import Answer
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.freshness.strategies import RawDiagnostics
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.process.tree import ProcessTree
from lspfleet.workers.sync.documents import Overlay

NOTHING = Answer([], "")
_FEW = 8


class NotCovered(Exception):
    """The checker's command line would pass over the file."""


class Coverage:
    """Lists the files that a checker's command line would cover, and gets its answer for each.

    This base serves for any server: it opens each file in turn. The caller has a turn.
    """

    # What the server must be told for this way to work.
    settings: ClassVar[dict[str, Any]] = {}
    # It has all answers at once, so their order does not matter.
    is_wholesale = False

    def __init__(self, checker: Checker, tree: ProcessTree) -> None:
        self.checker = checker
        self.tree = tree
        self._session = checker.session
        self._scan = checker.barrier.scan
        self._extensions = tuple(checker.documents.languages)
        # By path, the stamp of the file and the server's items that the answer was made from.
        self._converted: dict[str, tuple[int | None, list[Any], Answer]] = {}

    def fit_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """The server's initialization options, such that it can check all of this project."""
        return options

    def config_for(self, path: str) -> str | None:
        """The one that the server has said it applies to the file."""
        return None

    async def files_to_sweep(self, edited: Collection[str] | None) -> list[str]:
        return self._of_this_project(
            [*await self.files(edited), *await asyncio.to_thread(self._unusually_named)]
        )

    async def affected_to_sweep(self, affected: Collection[str]) -> list[str]:
        scripts = self.checker.documents.unusually_named(affected)
        return self._of_this_project([*await self.covered_among(affected), *scripts])

    def _of_this_project(self, files: list[str]) -> list[str]:
        """A checker may cover a nested worktree too, but that has its own copy of the edited files."""
        launch = self._session.launch
        borders = ProjectBoundary(launch.root)
        excluded = tuple(f"{each}/" for each in launch.excluded)
        return [
            path
            for path in dict.fromkeys(files)
            if (self._scan.covers(path) or borders.foreign(path) is not ForeignReason.WORKTREE)
            and not f"{path}/".startswith(excluded)
        ]

    def _unusually_named(self) -> list[str]:
        """Scripts and the like. A checker takes them when they are named, but its own search finds none."""
        return self.checker.documents.unusually_named(self._scan.files(("",)))

    async def files(self, edited: Collection[str] | None) -> list[str]:
        """Those that the checker covers. Given the files that an edit rewrote, it may spare what is apart."""
        files = await asyncio.to_thread(self._scan.files, self._extensions)
        paths = list(edited or ())
        is_apart = await asyncio.to_thread(self._are_compiled_alone, paths, files) if paths else False
        return paths if is_apart else files

    async def covered_among(self, paths: Collection[str]) -> list[str]:
        """Those of `files` that a sweep must ask about, if only these sources can be affected."""
        return [path for path in await self.files(None) if path in paths]

    @property
    def is_whole(self) -> bool:
        """Whether its answers have all that the checker's command would find in those files."""
        return True

    def has_further_judges(self, path: str) -> bool:
        """Whether `answer` may have more than the server says when it is simply asked about the file."""
        return False

    def _are_compiled_alone(self, edited: Collection[str], files: list[str]) -> bool:
        """Only an #include that names it can bring one translation unit into another."""
        served = self._session.launch.languages.values()
        if not all(path.endswith(tuple(end for each in served for end in each.units)) for path in edited):
            return False
        included = self._scan.files(tuple(end for each in served for end in each.embedded_in))
        names = {os.fsencode(os.path.basename(path)) for path in edited}
        with tolerating(Unavailable):
            contents = (sources.read_bytes(path) for path in files + included if path not in edited)
            return len(names) <= _FEW and not any(name in data for data in contents for name in names)
        return False

    async def prepare(self, count: int) -> None:
        """So many files are about to be asked about, with the server's documents as they are now."""

    async def answer(self, path: str, overlay: Overlay, *, anew: bool = False) -> Answer:
        """Unless it is wanted `anew`, an answer for the same state of the disk will do."""
        checker = self.checker
        if not (overlay or anew) and (known := checker.known(path)):
            return known
        checker.documents.present(overlay)
        generation = checker.cache.generation
        with tolerating(NotCovered):
            must_open = path in overlay or checker.documents.unusually_named([path])
            if must_open or not (answer := await self._ask_unopened(path)):
                return await self._ask_opened(path, overlay)
            if not overlay and generation == checker.cache.generation:
                checker.cache.remember(path, answer)
            return answer
        return NOTHING

    async def _ask_opened(self, path: str, overlay: Overlay) -> Answer:
        return await self.checker.diagnose(path, overlay, briefly=True)

    async def _ask_unopened(self, path: str) -> Answer | None:
        with tolerating(ResponseError):
            if (items := await self._items(path)) is not None:
                return self._convert(path, items) if items else NOTHING
        return None

    async def _items(self, path: str) -> list[Any] | None:
        """The server's findings for a file that need not be open, or None if it must be."""
        return None

    def _convert(self, path: str, items: list[Any]) -> Answer | None:
        """None if the text on disk may not be the one that the server has read."""
        documents = self.checker.documents
        found = file_stamp(path)
        known = self._converted.get(path)
        if known and found and known[:2] == (found, items):
            return known[2]
        text = documents.decode(path, sources.read_bytes(path))
        if documents.language(path) and documents.may_be_untold(path):
            return None
        answer = Answer(self.checker.convert(RawDiagnostics(items), path, text), text)
        self._converted[path] = found, items, answer
        return answer


def coverage_for(server: ServerEntry) -> type[Coverage]:
    """The one that the server's `sweep` names."""
    known = {"open": Coverage}
    for support in languages.all_support():
        known |= support.coverages()
    return known[server.sweep]
