"""What servers ask of the client, made to look as if it all came from one server."""

import itertools
from collections.abc import Callable

from lspfleet.base.framing import LspObject

Send = Callable[[LspObject], None]

_UNREGISTER = "client/unregisterCapability"


class ServerRequests:
    """Passes the requests of one server after another to the client."""

    def __init__(self, to_client: Send, to_server: Send) -> None:
        self._to_client = to_client
        self._to_server = to_server
        self._new_id = itertools.count(1).__next__
        # The server's id for each request that the client knows under ours.
        self._asked: dict[int, object] = {}
        # Registrations as the client knows them: by the present server's id, and those of earlier servers.
        self._registered: dict[str, LspObject] = {}
        self._inherited: list[LspObject] = []
        self._progress: set[int | str] = set()

    def from_server(self, message: LspObject) -> None:
        """A request or notification."""
        match message["method"], message.get("params"):
            case "client/registerCapability", {"registrations": list(wanted)}:
                self._ask_unless_empty(message, "registrations", [*filter(None, map(self._register, wanted))])
                return
            case "client/unregisterCapability", {"unregisterations": list(unwanted)}:
                known = (self._registered.pop(each["id"], None) for each in unwanted)
                self._ask_unless_empty(message, "unregisterations", [_named(each) for each in known if each])
                return
            case "$/cancelRequest", {"id": theirs}:
                for ours in (ours for ours, each in self._asked.items() if each == theirs):
                    self._to_client(message | {"params": {"id": ours}})
                return
            case "$/progress", {"token": token, "value": {"kind": "begin"}}:
                self._progress.add(token)
            case "$/progress", {"token": token, "value": {"kind": "end"}}:
                self._progress.discard(token)
        self._pass_on(message)

    def _pass_on(self, message: LspObject) -> None:
        if "id" in message:
            self._asked[ours := self._new_id()] = message["id"]
            message = message | {"id": ours}
        self._to_client(message)

    def _ask_unless_empty(self, message: LspObject, field: str, items: list[LspObject]) -> None:
        if items:
            self._pass_on(message | {"params": {field: items}})
        else:
            self._to_server({"id": message.get("id"), "result": None})

    def _register(self, wanted: LspObject) -> LspObject | None:
        """The registration to pass on, or None if the client has it from an earlier server."""
        rivals = [each for each in self._inherited if each["method"] == wanted["method"]]
        for each in rivals:
            if each.get("registerOptions") == wanted.get("registerOptions"):
                self._inherited.remove(each)
                self._registered[wanted["id"]] = each
                return None
        if rivals:
            self._inherited = [each for each in self._inherited if each not in rivals]
            params = {"unregisterations": list(map(_named, rivals))}
            self._to_client({"id": self._new_id(), "method": _UNREGISTER, "params": params})
        taken = any(each["id"] == wanted["id"] for each in [*self._inherited, *self._registered.values()])
        self._registered[wanted["id"]] = wanted | (
            {"id": f"{wanted['id']}/{self._new_id()}"} if taken else {}
        )
        return self._registered[wanted["id"]]

    def from_client(self, response: LspObject) -> None:
        """An answer for a server that has gone is dropped."""
        if isinstance(response.get("id"), int) and response["id"] in self._asked:
            self._to_server(response | {"id": self._asked.pop(response["id"])})

    def server_ended(self) -> None:
        self._asked.clear()
        self._inherited += self._registered.values()
        self._registered.clear()
        while self._progress:
            params = {"token": self._progress.pop(), "value": {"kind": "end"}}
            self._to_client({"method": "$/progress", "params": params})


def _named(registration: LspObject) -> LspObject:
    return {"id": registration["id"], "method": registration["method"]}
