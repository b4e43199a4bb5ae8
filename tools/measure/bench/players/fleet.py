"""lspfleet, through its library. `fleet check|edit|elsewhere`."""

import functools
import os
import sys

import lspfleet
from measure.bench.players.protocol import Errors, Request, serve

CALL = sys.argv[1]
# A slow answer is to be timed, not cut short.
_PATIENCE = {"wait": 600, "timeout": 600}


@functools.cache
def chat() -> lspfleet.Conversation:
    return lspfleet.connect(keep_warm=True).conversation(f"bench-{os.getpid()}")


def report_on(request: Request) -> lspfleet.Report:
    if CALL == "check":
        request.write()
        return chat().check(request.path, **_PATIENCE)
    with chat().edit(request.path, elsewhere=CALL == "elsewhere", **_PATIENCE) as change:
        request.write()
    return change.report


def edit(request: Request) -> Errors:
    report = report_on(request)
    if report.files[0].status != "checked":
        return None
    return [each.line for each in report.diagnostics + report.elsewhere if each.severity == "error"]


serve(edit)
