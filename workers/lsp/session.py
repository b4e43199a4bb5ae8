"""The LSP conversation with a managed server: what it can do, what it is doing, and what it asks of us."""

import asyncio
import re
import time
from collections.abc import Callable
from typing import Any

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import Lines, to_path
from lspfleet.config.launch import Launch
from lspfleet.errors import Unavailable
from lspfleet.workers.lsp.capabilities import workspace_folders
from lspfleet.workers.lsp.rpc import METHOD_NOT_FOUND, Rpc
from lspfleet.workers.lsp.selectors import selects

_ACKNOWLEDGED = ("window/showMessageRequest", "window/workDoneProgress/create")
_PULL = "textDocument/diagnostic"
_ERROR = 1
_VERSION = re.compile(r"\d+\.\d+\.\d+")
# Some servers say their version only in their log.
_GREETING = re.compile(r"language server \d|Using \w+ version", re.IGNORECASE)


class Session:
    """The state of the LSP connection to one server."""

    def __init__(self, rpc: Rpc, launch: Launch, *, listens: bool = True) -> None:
        # A strategy may know better than the catalog.
        self.line_breaks: str = launch.server.line_breaks
        self.rpc = rpc
        self.launch = launch
        self.capabilities: LspObject = {}
        # The tokens of the work that the server has begun and not ended.
        self.progress: set[str | int] = set()
        # By the server's last status, if it sends any.
        self.quiescent = False
        # The words in which it has said that it cannot load the project's config, or cannot work at all.
        self.failure: str | None = None
        # The cause and the remedy, if it has complained of something that confinement denies it.
        self.denial: str | None = None
        # When its last message came, and the seconds of silence after which we expect no proof from it.
        self.last_heard = time.monotonic()
        self.patience = 15.0
        # For each pull that is under way, the errors that it has logged meanwhile.
        self._logged_errors: dict[object, list[str]] = {}
        self.version: str | None = None
        self.on_version: Callable[[str], None] = lambda version: None
        self._logged_indexed = False
        self._registrations: dict[str, LspObject] = {}
        self._listeners: dict[str, list[Callable[[Any], None]]] = {}
        self._news = asyncio.Event()
        if listens:
            rpc.receive = self.receive

    def for_folder(self, launch: Launch) -> "Session":
        """One for another workspace folder of the same server. It hears only what it is handed."""
        session = Session(self.rpc, launch, listens=False)
        session.capabilities = self.capabilities
        session.version = self.version
        session._registrations = self._registrations
        return session

    def listen(self, method: str, listener: Callable[[Any], None]) -> None:
        self._listeners.setdefault(method, []).append(listener)

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for something that a message from the server will make true."""
        while not condition():
            await self._news.wait()

    def wake(self) -> None:
        self._news.set()
        self._news.clear()

    def initialized(self, result: LspObject) -> None:
        self.capabilities = result["capabilities"]
        self.hear_version(str((result.get("serverInfo") or {}).get("version")))
        self.rpc.notify("initialized", {})
        if settings := self.launch.server.settings:  # for the servers that never ask
            self.rpc.notify("workspace/didChangeConfiguration", {"settings": settings})

    def hear_version(self, text: str) -> None:
        """gopls gives a record of its whole build, which ends with its own version."""
        if found := _VERSION.findall(text):
            self.version = found[-1 if text.startswith("{") else 0]
            self.on_version(self.version)

    def options(self, method: str, provider: str) -> LspObject | None:
        """The options with which the server offers a method, or None if it does not."""
        for registration in self._registrations.values():
            if registration["method"] == method:
                return registration.get("registerOptions") or {}
        offered = self.capabilities.get(provider)
        return offered if isinstance(offered, dict) else {} if offered else None

    @property
    def offers_pull(self) -> bool:
        return self.options(_PULL, "diagnosticProvider") is not None

    @property
    def _is_unknown(self) -> bool:
        return self.launch.server.freshness == "auto"

    async def pull(self, uri: str, language_id: str | None = None) -> list[Any]:
        """What all of its providers for such a document find."""
        items: list[Any] = []
        logged = self._logged_errors[key := object()] = []
        try:
            for identifier in self._providers(uri, language_id):
                params = {"textDocument": {"uri": uri}} | ({"identifier": identifier} if identifier else {})
                match await self.rpc.request(_PULL, params):
                    case {"items": list(found)}:
                        items += [each for each in found if each not in items]
                    case other:
                        raise Unavailable(
                            f"{self.launch.name} gave no list of diagnostics: {str(other)[:200]}"
                        )
        finally:
            del self._logged_errors[key]
        # A server may catch its own exception, log it, and answer with no items.
        # Needed by vscode-langservers-extracted 4.10.0.
        for text in () if items else logged:
            if self._is_unknown or (text.startswith("Error while") and (uri in text or to_path(uri) in text)):
                raise Unavailable(f"{self.launch.name} failed as it checked the file: {_first_line(text)}")
        return items

    def _providers(self, uri: str, language_id: str | None) -> list[Any]:
        offers = [
            e.get("registerOptions") or {} for e in self._registrations.values() if e["method"] == _PULL
        ]
        if isinstance(fixed := self.capabilities.get("diagnosticProvider"), dict):
            offers.append(fixed)
        chosen = (each.get("identifier") for each in offers if selects(each, uri, language_id))
        return list(dict.fromkeys(chosen)) or [None]

    def lines(self, text: str) -> Lines:
        """The text, with positions counted as this server counts them."""
        chosen = self.capabilities.get("positionEncoding")
        encoding = chosen if chosen in ("utf-8", "utf-32") else "utf-16"
        return Lines(text, encoding, self.line_breaks)

    @property
    def is_ready(self) -> bool:
        is_watching = self.options("workspace/didChangeWatchedFiles", "") is not None
        return is_watching or not self.launch.server.is_ready_when_watching

    @property
    def is_indexed(self) -> bool:
        """Whether the server has read all of its project, as far as it gives any sign."""
        if self.launch.server.indexed_log:
            return self._logged_indexed
        return self.quiescent if self.launch.server.indexed == "when-quiescent" else not self.progress

    def receive(self, message: LspObject) -> None:
        method = message["method"]
        params = message.get("params") or {}
        self.last_heard = time.monotonic()
        if "id" in message:
            self.rpc.send({"id": message["id"], **self._answer(method, params)})
        else:
            self._note(method, params)
        for listener in self._listeners.get(method, ()):
            listener(params)
        self.wake()

    def _answer(self, method: str, params: Any) -> LspObject:
        """Servers hang on an unanswered request, so every one is answered."""
        if method == "workspace/configuration":
            return {"result": [self._settings(item.get("section")) for item in params.get("items", ())]}
        if method == "workspace/workspaceFolders":
            return {"result": workspace_folders(self.launch.root)}
        if method == "workspace/applyEdit":
            return {"result": {"applied": False, "failureReason": "a shared server may not write files"}}
        if method == "window/showDocument":
            return {"result": {"success": False}}
        if method == "client/registerCapability":
            self._registrations |= {each["id"]: each for each in params.get("registrations", ())}
        elif method == "client/unregisterCapability":
            for each in params.get("unregisterations", ()):  # the specification's own spelling
                self._registrations.pop(each["id"], None)
        elif method not in _ACKNOWLEDGED and not method.endswith("/refresh"):
            return {"error": {"code": METHOD_NOT_FOUND, "message": f"lspfleet does not handle {method}"}}
        return {"result": None}

    def _settings(self, name: str | None) -> Any:
        found = section(self.launch.server.settings, name)
        # An editor always has a table for a server's own section, and some servers throw without one.
        # Needed by vscode-langservers-extracted 4.10.0.
        return {} if found is None and self._is_unknown and "." not in (name or "") else found

    def _note(self, method: str, params: Any) -> None:
        match method, params:
            case "$/progress", {"token": token, "value": {"kind": "begin"}}:
                self.progress.add(token)
            case "$/progress", {"token": token, "value": {"kind": "end"}}:
                self.progress.discard(token)
            case "experimental/serverStatus", {"quiescent": quiescent}:
                self.quiescent = bool(quiescent)
                self.denial = self.launch.denial_in(str(params.get("message")))
            case "window/logMessage" | "window/showMessage", {"message": str(text)}:
                entry = self.launch.server
                if not self.version and _GREETING.search(text):
                    self.hear_version(text)
                self._logged_indexed |= bool(entry.indexed_log and re.search(entry.indexed_log, text))
                is_error = params.get("type") == _ERROR
                is_shown = method == "window/showMessage"
                if (entry.config_failure and re.search(entry.config_failure, text)) or (
                    is_error and is_shown and self._is_unknown
                ):
                    self.failure = _first_line(text)
                if is_error:
                    self.denial = self.denial or self.launch.denial_in(text)
                for logged in self._logged_errors.values() if is_error else ():
                    logged.append(text)


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0][:200] or "nothing more"


def section(settings: Any, name: str | None) -> Any:
    for key in name.split(".") if name else ():
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings
