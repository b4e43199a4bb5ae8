"""One server for several worktrees of a repository. Each is a workspace folder, and is served on its own."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

import psutil

from lspfleet.base import processes
from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_path
from lspfleet.base.tolerance import tolerated
from lspfleet.config import scratch
from lspfleet.config.launch import Launch
from lspfleet.errors import Pending, Unavailable
from lspfleet.protocol import wire
from lspfleet.protocol.worker_messages import CallLimits, CallResult, WorkerCall
from lspfleet.workers.lsp.capabilities import initialize_params, workspace_folders
from lspfleet.workers.lsp.session import Session, section
from lspfleet.workers.managed import ManagedServer
from lspfleet.workers.process.server import ServerProcess
from lspfleet.workers.sync.barrier import RestartNeeded
from lspfleet.workers.sync.restart_triggers import ServerRoot

log = logging.getLogger(__name__)

# A server gives memory back slowly if at all, but it reuses what a folder has freed.
_FULL_SHARE_OF_BUDGET = 0.75
_TICK_SECONDS = 1.0
_LONGEST_INDEXING_SECONDS = 10
# A job's slices are closer together than this.
_IN_USE_SECONDS = 2


@dataclass
class _OpenWorktree:
    """One worktree that the server has open."""

    launch: Launch
    root: ServerRoot
    managed: ManagedServer
    calls: int = 0
    used_at: float = field(default_factory=time.monotonic)
    is_outdated: bool = False


class SharedServer:
    """Serves several worktrees with one server, each as a workspace folder."""

    def __init__(self, server: ServerProcess, launch: Launch, watch: str) -> None:
        self._server = server
        self._watch = watch
        # It answers the server's requests, and keeps what holds for all folders.
        self._lead = Session(server.rpc, launch)
        self._folders: dict[str, _OpenWorktree] = {}
        self._changing = asyncio.Lock()
        self._has_fewer_calls = asyncio.Event()
        self._idle_seconds = 0.0
        self._opening: dict[str, asyncio.Task[_OpenWorktree]] = {}
        server.rpc.receive = self._receive

    async def initialize_params(self) -> LspObject:
        params = initialize_params(self._lead.launch, pull=True, push=False)
        return params | {"rootUri": None, "rootPath": None, "workspaceFolders": []}

    def initialized(self, result: LspObject) -> None:
        self._lead.initialized(result)
        self._tidying = asyncio.create_task(self._drop_idle_folders())

    def _receive(self, message: LspObject) -> None:
        if message["method"] == "workspace/configuration":
            items = message["params"]["items"]
            self._server.rpc.send({"id": message["id"], "result": list(map(self._setting, items))})
            return
        self._lead.receive(message)
        # What it asks to have watched is never delivered: each folder would follow all the others.
        if "id" not in message:
            about = self._about(str(message.get("params")))
            for folder in [about] if about else list(self._folders.values()):
                folder.managed.session.receive(message)

    def _setting(self, item: LspObject) -> object:
        folder = self._folders.get(to_path(item["scopeUri"])) if item.get("scopeUri") else None
        return section((folder or self._lead).launch.server.settings, item.get("section"))

    def _about(self, text: str) -> _OpenWorktree | None:
        """A worktree may lie inside another."""
        named = max((root for root in self._folders if f"{root}/" in text), key=len, default="")
        return self._folders.get(named)

    async def serve(self, call: WorkerCall, launch: Launch) -> CallResult:
        """`launch` is that of the worktree which the call is about."""
        terms = call["terms"]
        deadline = time.monotonic() + terms["timeout"]
        self._idle_seconds = terms["idle_seconds"]
        while True:
            try:
                async with asyncio.timeout(max(deadline - time.monotonic(), 0.001)):
                    folder = await self._folder_for(launch, terms)
            except TimeoutError:
                tolerated()
                trouble = Pending(f"{launch.name} is still loading this worktree. Ask again")
                return {"error": wire.described(trouble), "pending": True}
            folder.calls += 1
            try:
                left = max(deadline - time.monotonic(), 0)
                return await folder.managed.serve(call | {"terms": terms | {"timeout": left}})
            except RestartNeeded:  # the server reads a folder's config and packages anew when it is added
                tolerated()
                folder.is_outdated = True
            finally:
                folder.calls -= 1
                folder.used_at = time.monotonic()
                self._has_fewer_calls.set()

    async def _folder_for(self, launch: Launch, terms: CallLimits) -> _OpenWorktree:
        """Opening one goes on if the caller gives up."""
        while True:
            if not (opening := self._opening.get(launch.root)):
                known = self._folders.get(launch.root)
                if known and known.launch.folder_key == launch.folder_key and not known.is_outdated:
                    return known
                opening = self._opening[launch.root] = asyncio.create_task(self._open(launch, terms))
                opening.add_done_callback(lambda _: self._opening.pop(launch.root))
            folder = await asyncio.shield(opening)
            if folder.launch.folder_key == launch.folder_key and self._folders.get(launch.root) is folder:
                return folder

    async def _open(self, launch: Launch, terms: CallLimits) -> _OpenWorktree:
        """One at a time, since the server does not say which folder it has finished reading."""
        if earlier := self._folders.get(launch.root):
            earlier.is_outdated = True
            while earlier.calls:  # without its documents, their answers would be empty
                self._has_fewer_calls.clear()
                await self._has_fewer_calls.wait()
            self._drop(earlier)
        async with self._changing:
            await self._make_room(terms["memory_budget_mib"])
            try:
                root = ServerRoot(launch.root)
                scratch.prepare(launch)
            except OSError as error:
                raise Unavailable(f"{launch.name} cannot open {launch.root}: {error}") from None
            managed = ManagedServer(self._server, launch, root, self._watch, self._lead.for_folder(launch))
            await managed.start()
            folder = self._folders[launch.root] = _OpenWorktree(launch, root, managed)
            self._tell(added=[launch.root], removed=[])
            indexed = asyncio.create_task(managed.session.until(lambda: managed.session.is_indexed))
            await asyncio.wait([indexed], timeout=_LONGEST_INDEXING_SECONDS)
            indexed.cancel()
            folder.used_at = time.monotonic()
            return folder

    async def _make_room(self, budget_mib: float) -> None:
        used = await asyncio.to_thread(
            lambda: processes.resident_mib(processes.descendants(psutil.Process()))
        )
        if used > _FULL_SHARE_OF_BUDGET * budget_mib:
            for folder in sorted(self._idle(_IN_USE_SECONDS), key=lambda each: each.used_at)[:2]:
                self._drop(folder)

    def _idle(self, seconds: float) -> list[_OpenWorktree]:
        return [
            each
            for root, each in self._folders.items()
            if not (each.calls or root in self._opening) and time.monotonic() - each.used_at >= seconds
        ]

    async def _drop_idle_folders(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            for folder in self._idle(0):
                if folder.root.lost() or 0 < self._idle_seconds <= time.monotonic() - folder.used_at:
                    self._drop(folder)

    def _drop(self, folder: _OpenWorktree) -> None:
        if self._folders.get(folder.launch.root) is folder:
            folder.managed.close()
            folder.root.close()
            del self._folders[folder.launch.root]
            self._tell(added=[], removed=[folder.launch.root])

    def _tell(self, *, added: list[str], removed: list[str]) -> None:
        log.info("folders: %s", ", ".join(self._folders) or "none")
        event = {
            "added": [each for root in added for each in workspace_folders(root)],
            "removed": [each for root in removed for each in workspace_folders(root)],
        }
        self._server.rpc.notify("workspace/didChangeWorkspaceFolders", {"event": event})
