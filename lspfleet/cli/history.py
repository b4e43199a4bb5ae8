"""lspfleet events, logs and db."""

import json
from argparse import Namespace
from pathlib import Path

from lspfleet.base.home import Home
from lspfleet.cli.status import table
from lspfleet.client import inspection
from lspfleet.errors import BadRequest
from lspfleet.printable import many_lines, one_line

_RECENT_SERVERS = 5
_RECENT_LINES = 20


def events(arguments: Namespace) -> int:
    found = inspection.events(arguments.limit)
    columns = "at", "kind", "server_id", "server", "root", "conversation", "detail"
    rows = ([event[name] or "-" for name in columns] for event in found)
    heads = "AT", "KIND", "ID", "SERVER", "ROOT", "CONVERSATION", "DETAIL"
    print(
        json.dumps(found) if arguments.json else table(heads, rows) if found else "Nothing has happened yet."
    )
    return 0


def logs(arguments: Namespace) -> int:
    home = Home()
    wanted = arguments.server
    servers = {event["server_id"]: event for event in inspection.events(10_000) if event["server_id"]}
    if wanted is None:
        for number, event in list(servers.items())[-_RECENT_SERVERS:]:
            _print_end(f"{event['server']} #{number} in {event['root']}", home.server_log(number))
            _print_end(f"the worker of #{number}", home.worker_log(number))
        _print_end("coordinator", home.log)
        return 0
    matching = [number for number, event in servers.items() if wanted in (str(number), event["server"])]
    if wanted != "coordinator" and not matching:
        raise BadRequest(f"no server {wanted!r} has run. `lspfleet events` has their ids and names")
    print(_read(home.server_log(max(matching)) if matching else home.log))
    if matching:
        print(f"\n==> the worker of #{max(matching)} <==", _read(home.worker_log(max(matching))), sep="\n")
    return 0


def _print_end(title: str, path: str) -> None:
    print(f"==> {one_line(title)} <==", *_read(path).split("\n")[-_RECENT_LINES:], "", sep="\n")


def _read(path: str) -> str:
    try:
        return many_lines(Path(path).read_text(encoding="utf-8", errors="replace").rstrip()) or "(empty)"
    except OSError as error:
        return f"(no log: {error.strerror})"


def db(arguments: Namespace) -> int:
    print(Home().ledger)
    return 0
