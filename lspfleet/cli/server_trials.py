"""The part of `doctor` that starts a project's servers, side by side, and has each check a few files."""

import collections
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

from lspfleet import sandbox
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.cli import why
from lspfleet.client.blocking import Fleet, connect
from lspfleet.config import survey
from lspfleet.config.settings import Config
from lspfleet.config.survey import ProjectPart
from lspfleet.confinement import launcher
from lspfleet.errors import FleetError
from lspfleet.files import sources
from lspfleet.printable import one_line, shown_path

_MOST_ROOTS_PER_LANGUAGE = 3
_MOST_SAMPLES = 3

# "ok", "note" or "problem", and the text.
Finding = tuple[str, str]


def try_servers(folder: str, config: Config) -> Iterator[Finding]:
    """Each finding comes as soon as it is known."""
    counts = collections.Counter[str]()
    trials = []
    for part in survey.parts_of(folder, config):
        counts[part.language] += 1
        if counts[part.language] <= _MOST_ROOTS_PER_LANGUAGE:
            trials.append(_ServerTrial(part, folder, config))
    if not (trials := [each for each in trials if each.samples]):
        yield "note", one_line(f"{folder} has no readable source in a known language, so no server was tried")
    try:
        with (
            connect("lspfleet-doctor", detached=sandbox.hides_coordinator(Home())) as fleet,
            ThreadPoolExecutor(config.settings.max_servers) as pool,
        ):
            for done in as_completed([pool.submit(list, each.findings(fleet)) for each in trials]):
                yield from done.result()
    except FleetError as error:
        yield "problem", str(error)


class _ServerTrial:
    """Tries the server of one part of a project."""

    def __init__(self, part: ProjectPart, folder: str, config: Config) -> None:
        self._part = part
        self._folder = folder
        self._config = config
        self._language = config.settings.languages[part.language]
        firsts = (next(filter(self._is_readable, paths), None) for paths in part.folders[:_MOST_SAMPLES])
        self.samples = list(filter(None, firsts))

    def _is_readable(self, path: str) -> bool:
        """Another file says nothing of its server."""
        with tolerating(FleetError):
            data = sources.read_bytes(path)
            sources.decode(data, self._language.support.encoding_of(data))
            return True
        return False

    def _shown(self, path: str) -> str:
        return one_line(shown_path(path, self._folder))

    def findings(self, fleet: Fleet) -> Iterator[Finding]:
        groups, refused = fleet.groups(*self.samples)
        yield from (("problem", one_line(e)) for e in refused.warnings if e not in self._config.problems)
        # No project needs a server for its JSON or YAML.
        for file in [] if self._language.optional else refused.files[:1]:
            yield "problem", f"{self._part.language}: {self._shown(file.path)}: {file.reason}"
        for paths in list(groups.values())[:1]:
            print(f"trying  {self._part.language} with {self._shown(paths[0])}", file=sys.stderr, flush=True)
            yield self._check(fleet, paths)
            yield from self._loosened(paths[0])

    def _check(self, fleet: Fleet, paths: list[str]) -> Finding:
        language = self._part.language
        began = time.monotonic()
        chat = fleet.conversation(f"doctor:{os.getpid()}:{id(self)}")
        files = chat.check(*paths).files
        seconds = time.monotonic() - began
        file = next((each for each in files if each.blind or each.status != "checked"), files[0])
        lacks = None
        if file.status in ("checked", "unconfirmed"):
            with tolerating(FleetError):
                lacks = chat.outlook(file.path).lacks
        chat.dispose()  # a detached runner would keep it
        if lacks:
            return "problem", one_line(f"{language}: {lacks}")
        if file.status == "checked":
            return "ok", f"{language}: {file.server} checked {self._shown(file.path)} in {seconds:.1f} s"
        verdict = "note" if file.status == "unconfirmed" else "problem"
        return verdict, f"{language}: {self._shown(file.path)} is {file.status}: {file.reason}"

    def _loosened(self, path: str) -> Iterator[Finding]:
        """The servers for this file that the user has confined less than the others."""
        for name, how in why.chosen_for(os.path.realpath(path), self._config)[0].confinement.items():
            if not (launcher.obstacle() or how == launcher.mechanism().name):
                yield "note", one_line(f"{name} is confined by {how}")
