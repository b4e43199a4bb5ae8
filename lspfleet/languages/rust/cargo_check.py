"""Having rust-analyzer run `cargo check`, and knowing which state of the disk each run was for.

Needed by rust-analyzer 1.96.0.
"""

import asyncio
import collections
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_path
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.files import sources
from lspfleet.files.ignores import source_files
from lspfleet.languages.rust.ecosystem import crate_of
from lspfleet.languages.rust.fingerprints import forget_outdated_checks
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.embedded import EmbeddedFiles

_TOKEN = "rust-analyzer/flycheck/"
_REMEMBERED_RUNS = 4
# Phrases in the server's status, which is its only word on these failures.
_NO_PROJECT = ("Failed to discover workspace", "Failed to load workspaces", "Failed to run the following")
_CUT_SHORT = ("cargo check failed", "Failed to run build scripts")
_ERROR = 1
_HINT = 4
_UNFETCHED = re.compile(
    r"(?:no matching package named|failed to (?:download|get|select a version for the requirement))"
    r" `([\w-]+)(?s:(?=.*(?:offline|HTTP request|download|network|fetch)))"
)
_EMBEDDING = re.compile(
    r"""(?:include(?:_str|_bytes)?!\s*\(|#\[path\s*=)\s*"""
    r"""(concat!\s*\(\s*env!\s*\("CARGO_MANIFEST_DIR"\)\s*,\s*)?r?#*"([^"\n\0]+)\""""
)


class CargoRun(NamedTuple):
    """One finished `cargo check`, and the sources that it was for."""

    # By path, a hash of the text of each source file that is not empty.
    sources: dict[str, int]
    # By path, in LSP's form.
    findings: dict[str, list[Any]]
    status: str

    @property
    def unfetched(self) -> str | None:
        """A crate that cargo could not get, so that it checked nothing."""
        found = _UNFETCHED.search(self.status) if "cargo check failed" in self.status else None
        return found[1] if found else None

    @property
    def lacks_library(self) -> bool:
        """The server has no source of the standard library, which cargo does not need."""
        return "rust-src" in self.status or "can't load standard library" in self.status

    def doubt(self, path: str) -> str | None:
        """Why cargo may not have got as far as this file."""
        broken = [
            each for each, items in self.findings.items() if any(i.get("severity") == _ERROR for i in items)
        ]
        if self.unfetched:
            return None  # that is a blind spot, which is told once for all files
        if path in broken:
            return None
        if broken:
            first = os.path.relpath(min(broken), os.path.dirname(path))
            return f"cargo check found errors in {first}, and may have stopped before it reached this file"
        return _line_with(_CUT_SHORT, self.status)


class CargoCheck:
    """Starts runs of `cargo check` through rust-analyzer, and keeps their findings."""

    def __init__(self, session: Session, embedded: EmbeddedFiles) -> None:
        # The disk has changed since the last run began.
        self.is_stale = True
        self._session = session
        self._embedded = embedded
        self._task: asyncio.Task[None] | None = None
        self._runs: collections.deque[CargoRun] = collections.deque(maxlen=_REMEMBERED_RUNS)
        # The server publishes only the files whose findings differ from those of the run before.
        self._published: dict[str, list[Any]] = {}
        self._begun = 0
        self._status = ""
        session.listen("textDocument/publishDiagnostics", self._hear_findings)
        session.listen("$/progress", self._hear_progress)
        session.listen("experimental/serverStatus", self._hear_status)

    def _hear_findings(self, params: LspObject) -> None:
        path = to_path(params["uri"])
        # Its hints only repeat the notes of an error.
        if items := [each for each in params["diagnostics"] if each.get("severity") != _HINT]:
            self._published[path] = items
        else:
            self._published.pop(path, None)

    def _hear_progress(self, params: LspObject) -> None:
        self._begun += str(params["token"]).startswith(_TOKEN) and params["value"]["kind"] == "begin"

    def _hear_status(self, params: LspObject) -> None:
        self._status = params.get("message") or ""
        # Reloading the workspace cancels a run, which then ends just as a finished one does.
        self.is_stale |= not params["quiescent"]

    async def latest(self) -> CargoRun:
        """A whole run for the disk as it is. It goes on if the caller gives up."""
        while (is_running := self._task and not self._task.done()) or self.is_stale:
            if not (self._task and is_running):
                self._task = asyncio.create_task(self._run())
            await asyncio.shield(self._task)
        if problem := _line_with(_NO_PROJECT, self._status):
            raise Unavailable(f"{self._session.launch.name}: {problem} Does `cargo check` work there?")
        return self._runs[-1]

    @property
    def unfetched(self) -> str | None:
        return self._runs[-1].unfetched if self._runs else None

    def earlier(self, overlay: Mapping[str, str]) -> CargoRun | None:
        """A run from when the disk was as it is now, except that it held this text."""
        if not self._runs:
            return None
        wanted = {path: each for path, each in self._runs[-1].sources.items() if path not in overlay}
        wanted |= {path: hash(text) for path, text in overlay.items() if text}
        return next((run for run in reversed(self._runs) if run.sources == wanted), None)

    async def _run(self) -> None:
        session = self._session
        await session.until(lambda: session.quiescent and not self._is_checking())
        self.is_stale = False
        begun = self._begun
        folders = [session.launch.root, *session.launch.setup.neighbours]
        hashes, embedded = await asyncio.to_thread(_read_sources, folders)
        self._embedded.follow(embedded)
        before = self._runs[-1].sources if self._runs else hashes
        changed = {path for path in hashes if hashes[path] != before.get(path)}
        if target := session.launch.setup.env.get("CARGO_TARGET_DIR"):
            await asyncio.to_thread(forget_outdated_checks, target, [*hashes, *embedded], changed)
        session.rpc.notify("rust-analyzer/runFlycheck", {"textDocument": None})
        await session.until(
            lambda: (
                _line_with(_NO_PROJECT, self._status)
                or not session.quiescent
                or (self._begun > begun and not self._is_checking())
            )
        )
        # The last findings and the status follow the end of the run, but precede the reply to any request.
        await session.rpc.start("lspfleet/ping")
        if not self.is_stale:
            self._runs.append(CargoRun(hashes, dict(self._published), self._status))

    def _is_checking(self) -> bool:
        return any(str(token).startswith(_TOKEN) for token in self._session.progress)


def _line_with(phrases: tuple[str, ...], status: str) -> str | None:
    return next((line[:500] for line in status.splitlines() if any(each in line for each in phrases)), None)


def _read_sources(folders: list[str]) -> tuple[dict[str, int], set[str]]:
    """Their hashes, and the files that they embed."""
    hashes = {}
    embedded = set[str]()
    for path in (path for folder in folders for path in source_files(folder)):
        with tolerating(Unavailable):
            if path.endswith(".rs") and (text := sources.decode(sources.read_bytes(path))):
                hashes[path] = hash(text)
                embedded.update(_embedded_by(path, text))
    return hashes, embedded - hashes.keys()


def _embedded_by(path: str, text: str) -> Iterator[str]:
    for in_crate, name in _EMBEDDING.findall(text):
        base = (crate_of(path) or "") if in_crate else os.path.dirname(path)
        yield os.path.normpath(base + name if in_crate else os.path.join(base, name))
