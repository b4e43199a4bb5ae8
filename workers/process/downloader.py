"""Downloading for a server that has no network."""

from typing import Protocol

from lspfleet.config.launch import Launch
from lspfleet.workers.process.tree import ProcessTree


class Downloader(Protocol):
    """Answers a confined server's requests for downloads, from outside its confinement."""

    # What the server is to be started with, so that it can ask.
    launch: Launch

    async def serve(self, tree: ProcessTree) -> None:
        """Runs for as long as the server does."""
