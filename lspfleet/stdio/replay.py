"""What a client has told its server so far, so that a new server can be told the same."""

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import Lines


class SessionReplay:
    """Records the client's documents and settings, for the next server."""

    def __init__(self) -> None:
        self.initialize: LspObject | None = None
        self.encoding = "utf-16"
        # The latest of each notification that sets something.
        self._settings: dict[str, LspObject] = {}
        self._folder_changes: list[LspObject] = []
        self._documents: dict[str, LspObject] = {}

    def learn(self, result: LspObject) -> None:
        """From the first server's answer to initialize. The second field is clangd's older one."""
        self.encoding = (
            result["capabilities"].get("positionEncoding") or result.get("offsetEncoding") or "utf-16"
        )

    def record(self, message: LspObject) -> bool:
        """Returns whether a replay will convey this notification."""
        match message["method"], message.get("params"):
            case "workspace/didChangeConfiguration", {"settings": dict(sections)}:
                # Some clients send one section at a time.
                self._settings.pop(key := str(sorted(sections)), None)
                self._settings[key] = message
            case "initialized" | "workspace/didChangeConfiguration" | "$/setTrace" as method, _:
                self._settings[method] = message
            case "workspace/didChangeWorkspaceFolders", _:
                self._folder_changes.append(message)
            case "textDocument/didOpen", {"textDocument": {"uri": str(uri), "text": str()} as item}:
                self._documents[uri] = dict(item)
            case "textDocument/didClose", {"textDocument": {"uri": str(uri)}}:
                self._documents.pop(uri, None)
            case "textDocument/didChange", {
                "textDocument": {"uri": str(uri)} as named,
                "contentChanges": changes,
            }:
                if document := self._documents.get(uri):
                    document["version"] = named.get("version")
                    for change in changes:
                        document["text"] = self._changed(document["text"], change)
            case _:
                return False
        return True

    def _changed(self, text: str, change: LspObject) -> str:
        new: str = change["text"]
        if not (span := change.get("range")):
            return new
        lines = Lines(text, self.encoding)
        return text[: lines.offset(span["start"])] + new + text[lines.offset(span["end"]) :]

    def notifications(self) -> list[LspObject]:
        """What follows initialize."""
        opened = [
            {"method": "textDocument/didOpen", "params": {"textDocument": dict(item)}}
            for item in self._documents.values()
        ]
        return [*self._settings.values(), *self._folder_changes, *opened]
