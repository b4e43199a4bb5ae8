"""lspfleet checks."""

import contextlib
import json
import os
from argparse import Namespace
from collections.abc import Iterator

from lspfleet.cli.commands import NOT_DONE
from lspfleet.client.link import CoordinatorLink, describe_runner
from lspfleet.client.steps import run as perform
from lspfleet.printable import one_line
from lspfleet.protocol.results import ListedCheck


def run(arguments: Namespace) -> int:
    found = listed_for(arguments.folder)
    if arguments.json:
        print(json.dumps(found))
    else:
        none = "No check was found, so the language servers decide. `checks` in .lspfleet.toml can name some."
        print("\n\n".join("\n".join(_lines(each)) for each in found) or none)
    return NOT_DONE if any(each["problem"] for each in found) else 0


def listed_for(folder: str) -> list[ListedCheck]:
    with contextlib.closing(
        CoordinatorLink(describe_runner("lspfleet-cli", None, True), keep_warm=None)
    ) as link:
        found: list[ListedCheck] = perform(link.call({"op": "checks", "paths": [os.path.abspath(folder)]}))
    return found


def _lines(check: ListedCheck) -> Iterator[str]:
    yield one_line(check["command"])
    seconds = check["seconds"]
    server = check["stood_for_by"]
    rows = {
        "runs in": os.path.relpath(check["folder"]),
        "found in": ", ".join(filter(None, [os.path.relpath(check["source"]), check["place"]])),
        "version": check["version"] or "unknown",
        "last run": "none yet" if seconds is None else f"{seconds:.1f} s",
        "server": f"{server} replaces it where it can" if server else "none replaces it",
        "problem": check["problem"],
    }
    yield from (f"  {label:10}{one_line(text)}" for label, text in rows.items() if text)
