"""A worker's connection to the coordinator, and what makes the worker stop."""

import asyncio
import signal
import socket

from lspfleet.protocol.channel import Channel


async def connect(channel: Channel, connection: socket.socket, stopping: asyncio.Event) -> None:
    """From now on, `stopping` is set by a signal to end, and by the loss of the coordinator."""
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, stopping.set)
    connection.set_inheritable(False)
    await loop.create_unix_connection(lambda: channel, sock=connection)
    channel.closed.add_done_callback(lambda _: stopping.set())
