"""The worker process: one per server. It speaks LSP, follows the disk, and ends the server's tree."""

import socket

from lspfleet.protocol.worker_messages import WorkerArguments


def run_worker(channel: socket.socket, assignment: WorkerArguments) -> None:
    # The coordinator names this function without loading the rest.
    from lspfleet.workers.main import main

    main(channel, assignment)
