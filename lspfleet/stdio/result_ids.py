"""A client keeps the ids of earlier results. To a new server the same id may mean another result."""

from lspfleet.base.framing import LspObject


class ResultIdFilter:
    """Keeps the ids of one server's results from reaching the next."""

    def __init__(self) -> None:
        # The questions that the present server has answered, or None while there has been no other server.
        self._renewed: set[str] | None = None

    def server_ended(self) -> None:
        self._renewed = set()

    def answered(self, request: LspObject) -> None:
        if self._renewed is not None:
            self._renewed.add(_question(request))

    def without_stale(self, request: LspObject) -> LspObject:
        if self._renewed is None or _question(request) in self._renewed:
            return request
        match request:
            case {"method": "textDocument/diagnostic", "params": {"previousResultId": _, **rest}}:
                return request | {"params": rest}
            case {"params": {"previousResultId": _} as params}:  # a delta of semantic tokens must name one
                return request | {"params": {**params, "previousResultId": ""}}
            case {"params": {"previousResultIds": list(known)} as params}:
                # The files stay, so that the server clears those that have no findings now.
                blank = [each | {"value": ""} for each in known if isinstance(each, dict)]
                return request | {"params": {**params, "previousResultIds": blank}}
        return request


def _question(request: LspObject) -> str:
    params = request["params"] if isinstance(request.get("params"), dict) else {}
    return str([request["method"], params.get("textDocument"), params.get("identifier")])
