"""hermes-agent, called as its own file tools call it. `hermes WAIT_SECONDS`."""

import sys

from agent.lsp.manager import LSPService
from agent.lsp.range_shift import build_line_shift

from measure.bench.players.protocol import Errors, Request, error_lines, serve

# It finds the servers on PATH.
service = LSPService(
    enabled=True,
    wait_mode="document",
    wait_timeout=float(sys.argv[1]),
    install_strategy="off",
    init_overrides={"typescript": {"disableAutomaticTypingAcquisition": True}},
)


def edit(request: Request) -> Errors:
    path, before = str(request.path), request.path.read_text()
    service.snapshot_baseline(path)
    request.write()
    return error_lines(service.get_diagnostics_sync(path, line_shift=build_line_shift(before, request.text)))


serve(edit)
