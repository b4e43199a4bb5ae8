"""The disk barrier: whatever changed before a request reaches the server before it."""

import asyncio
import contextlib
import fnmatch
import os
from collections.abc import Callable

from lspfleet import system
from lspfleet.config.routing import Launch
from lspfleet.errors import Unavailable
from lspfleet.workers.documents import Documents
from lspfleet.workers.journal import Journal
from lspfleet.workers.scan import Change, Kind, Scan
from lspfleet.workers.surroundings import Root, Surroundings

if system.LINUX:
    from lspfleet.workers.inotify import InotifyScan


class Outdated(Exception):
    """The server cannot be brought up to date. A new one must answer."""


class Barrier:
    def __init__(
        self, launch: Launch, root: Root, watch: str, documents: Documents, journal: Journal
    ) -> None:
        self.scan = Scan(launch.root)
        if system.LINUX and watch == "auto":
            with contextlib.suppress(OSError):
                self.scan = InotifyScan(launch.root)
        self.surroundings = Surroundings(launch, root)
        self.on_change: Callable[[str], None] = lambda path: None
        self._restart_on = launch.server.restart_on
        self._documents, self._journal = documents, journal
        self._outdated: str | None = None

    async def start(self) -> None:
        """Must end before the server reads anything, or a change in between would be missed."""
        await asyncio.to_thread(self.scan.start)
        self.surroundings.follow(self.scan.package_folders)

    async def cross(self) -> None:
        if not self.scan.is_quiet():
            await asyncio.to_thread(self.scan.look)
        changes = [self.scan.changes.popleft() for _ in range(len(self.scan.changes))]
        self._outdated = (
            self._outdated
            or self.surroundings.outdated(self.scan.package_folders)
            or self._new_config(changes)
        )
        if self._outdated:
            raise Outdated(self._outdated)
        self._apply(changes)

    def _new_config(self, changes: list[Change]) -> str | None:
        for change in changes if self._restart_on else ():
            name = os.path.basename(change.path)
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in self._restart_on):
                return f"{change.path} changed"
        return None

    def _apply(self, changes: list[Change]) -> None:
        shown = self._documents.on_disk()
        events = []
        for path, kind, is_folder in changes:
            self.on_change(path)
            # An open document hides the disk, so what it needs is a didChange.
            if not (kind is Kind.CHANGED and path in shown):
                events.append((path, kind))
                if not is_folder:
                    self._journal.changed(path, created=kind is Kind.CREATED)
        changed = {change.path for change in changes}
        for path in shown:
            if path in changed or not self.scan.covers(path):
                with contextlib.suppress(Unavailable):
                    self._documents.refresh(path)
        if events:
            self._documents.announce(events)
