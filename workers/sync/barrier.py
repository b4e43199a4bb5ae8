"""The disk barrier: whatever changed before a request reaches the server before it."""

import asyncio
import fnmatch
import os
import time

from lspfleet.base.framing import LspObject
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.files.changes import ChangeKind, FileEvent
from lspfleet.files.scan import SERVER_HEAD_START_NANOSECONDS, NoScan
from lspfleet.files.stamps import CLOCK_TICK_NANOSECONDS, changed_at, installed_stamp, status
from lspfleet.files.watched_scan import WatchedScan
from lspfleet.workers.lsp.session import Session
from lspfleet.workers.sync.answer_cache import AnswerCache
from lspfleet.workers.sync.documents import Documents
from lspfleet.workers.sync.restart_triggers import RestartTriggers, ServerRoot
from lspfleet.workers.sync.server_scope import ServerScope


class RestartNeeded(Exception):
    """The server cannot be brought up to date. A new one must answer."""


class DiskBarrier:
    """Tells the server of all that has changed on disk, before each request."""

    def __init__(
        self, session: Session, root: ServerRoot, watch: str, documents: Documents, cache: AnswerCache
    ) -> None:
        launch = session.launch
        self._support = launch.support
        self._scope = ServerScope(launch, tuple(documents.languages))
        self.scan = (NoScan if watch == "none" else WatchedScan)(self._scope)
        if watch == "auto" and isinstance(self.scan, WatchedScan):
            self.scan.watch()
        self.restart_triggers = RestartTriggers(launch, root)
        self._entry = launch.server
        self._inside = os.path.join(launch.root, "")
        self._documents = documents
        self._cache = cache
        self._outdated: str | None = None
        self._asked_for: set[str] = set()
        # The server has been told of all that was written before this time, in nanoseconds of the wall clock.
        self._told_until = 0
        # Installed files that the server has read. A generator may rewrite them, and the server never looks.
        self.installed_inputs: set[str] = set()
        self._installed_stamps: dict[str, int | None] = {}
        self._extensions = tuple(documents.languages)
        # The sources that have not been searched for the packages which they import.
        self._unread: set[str] = set()
        self._first_reading: asyncio.Future[None] | None = None
        self.scan.wanted += launch.setup.neighbours
        documents.may_be_untold = self._may_be_untold
        session.listen("client/registerCapability", self._hear_watchers)

    def _hear_watchers(self, params: LspObject) -> None:
        for each in params.get("registrations", ()):
            watchers = (each.get("registerOptions") or {}).get("watchers", ())
            if fresh := set(self._scope.neighbours(watchers)) - self._asked_for:
                self._asked_for |= fresh
                self.scan.wanted += sorted(fresh)
                asyncio.get_running_loop().run_in_executor(None, self.scan.look)

    async def start(self) -> None:
        """Must end before the server reads anything, or a change in between would be missed."""
        await asyncio.to_thread(self.scan.start)
        if self.scan.wanted:
            await asyncio.to_thread(self.scan.look)
        self.restart_triggers.follow(self.scan.package_folders)
        if self.restart_triggers.has_packages:
            self._unread = set(self.scan.files(self._extensions))
            # The server starts meanwhile.
            self._first_reading = asyncio.ensure_future(self._look_for_patches())

    async def cross(self) -> None:
        began = time.time_ns()
        if not self.scan.glance():
            await asyncio.to_thread(self.scan.look)
        changes = [self.scan.changes.popleft() for _ in range(len(self.scan.changes))]
        self._outdated = (
            self._outdated
            or self.restart_triggers.outdated(self.scan.package_folders)
            or self._needs_restart(changes)
        )
        if self._outdated:
            raise RestartNeeded(self._outdated)
        self._apply(changes + self._documents.embedded.changes())
        self._told_until = began - CLOCK_TICK_NANOSECONDS

    async def look_at_installed_files(self) -> None:
        """There can be thousands, so this is done once for each request, and not for each turn."""

        def first_changed(paths: list[str]) -> str | None:
            return next(filter(self._is_rewritten, paths), None)

        if self._first_reading:
            await asyncio.shield(self._first_reading)
            await self._look_for_patches()
        if self.installed_inputs and (
            path := await asyncio.to_thread(first_changed, list(self.installed_inputs))
        ):
            self._outdated = f"{path} changed"
        if self._outdated:
            raise RestartNeeded(self._outdated)

    def _is_rewritten(self, path: str) -> bool:
        """Since the server's start. A file's ctime also moves when pnpm links it into another project."""
        if path in self._installed_stamps:
            return installed_stamp(path) != self._installed_stamps[path]
        self._installed_stamps[path] = installed_stamp(path)
        if not (found := status(path)):
            return True
        return (found.st_mtime_ns if found.st_nlink > 1 else found.st_ctime_ns) >= self.scan.began

    async def _look_for_patches(self) -> None:
        if self._unread or self.restart_triggers.may_be_patched():
            sources = set(self._unread)
            started = self.scan.began + SERVER_HEAD_START_NANOSECONDS
            if package := await asyncio.to_thread(self.restart_triggers.patched, sources, started):
                self._outdated = f"a file in {package} changed"
            self._unread -= sources

    def close(self) -> None:
        self.scan.close()
        self.restart_triggers.close()

    def _may_be_untold(self, path: str) -> bool:
        # The time covers a look whose changes are still on their way, and the scan a folder that was moved.
        return changed_at(path) >= self._told_until or self.scan.has_missed(path)

    def _needs_restart(self, changes: list[FileEvent]) -> str | None:
        if link := min(self.scan.relinked, default=None):  # servers remember where a link led
            return f"the link {link} changed"
        for path, kind, _ in (change for change in changes if not change.is_folder):
            # It looked for that behind a link in node_modules, and does not connect the two paths.
            # Needed by TypeScript 5.9.3, tsc 7.1.2.
            if self._entry.node_package and kind is ChangeKind.CREATED and self._is_built(path):
                return f"{path} was built"
            name = os.path.basename(path)
            entry = self._entry
            is_config = any(fnmatch.fnmatchcase(name, pattern) for pattern in entry.restart_on)
            if is_config or (entry.restart_on_outside and not path.startswith(self._inside)):
                return f"{path} changed"
        return None

    def _is_built(self, path: str) -> bool:
        return path.endswith(self._support.declaration_endings) and not self._scope.is_own(path)

    def _apply(self, changes: list[FileEvent]) -> None:
        shown = self._documents.on_disk()
        closed = (each.path for each in changes if not each.is_folder and each.path not in shown)
        if written := [changed_at(path) or changed_at(os.path.dirname(path)) for path in closed]:
            self._cache.doubt_since(min(written))
        events = []
        for path, kind, is_folder in changes:
            # An open document hides the disk, so what it needs is a didChange.
            if not (kind is ChangeKind.CHANGED and path in shown):
                events.append((path, kind))
                if not is_folder:
                    self._cache.changed(path, created=kind is ChangeKind.CREATED)
        changed = {change.path for change in changes}
        if self._first_reading:
            self._unread.update(path for path in changed if path.endswith(self._extensions))
        for path in shown:
            if path in changed or not self.scan.covers(path):
                with tolerating(Unavailable):
                    self._documents.refresh(path)
        if events:
            self._documents.announce(events)
