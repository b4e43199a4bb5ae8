"""The worker process: one per server. It speaks LSP, follows the disk, and ends the server's tree."""

import socket
from typing import Any


def run_worker(channel: socket.socket, assignment: dict[str, Any]) -> None:
    # The coordinator names this function without loading the rest.
    from lspfleet.workers.main import main

    main(channel, assignment)
