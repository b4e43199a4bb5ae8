"""A call is a generator. It yields what must be waited for, and a driver sends back the outcome."""

import contextlib
import socket
import time
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

S = TypeVar("S")
T = TypeVar("T")


class SocketExchange(NamedTuple):
    """Send a line, and read one. The outcome is that line; the end of the stream is a ConnectionError."""

    connection: socket.socket
    line: bytes
    seconds: float


class WriteStep(NamedTuple):
    """A function that writes the user's files. Neither a cancellation nor a signal should cut it short."""

    function: Callable[[], Any]


# A step is one of those, or any function that blocks.
Steps = Generator[SocketExchange | WriteStep | Callable[[], Any], Any, T]


def run(steps: Steps[T]) -> T:
    """The blocking driver."""
    return drive(steps, _perform)


def drive(steps: Generator[S, Any, T], perform: Callable[[S], Any]) -> T:
    """Send the generator the outcome of each thing that it yields, or throw in the exception."""
    with contextlib.closing(steps):
        try:
            step = next(steps)
            while True:
                try:
                    outcome = perform(step)
                except Exception as error:  # noqa: BLE001
                    step = steps.throw(error)
                else:
                    step = steps.send(outcome)
        except StopIteration as finished:
            value: T = finished.value
            return value


def _perform(step: SocketExchange | WriteStep | Callable[[], Any]) -> Any:
    if isinstance(step, WriteStep):
        from lspfleet.writing import signals

        with signals.put_off():
            return step.function()
    return _exchange(*step) if isinstance(step, SocketExchange) else step()


def _exchange(connection: socket.socket, line: bytes, seconds: float) -> bytes:
    deadline = time.monotonic() + seconds
    connection.settimeout(seconds)
    connection.sendall(line, getattr(socket, "MSG_NOSIGNAL", 0))
    chunks = [connection.recv(2**16)]
    while not chunks[-1].endswith(b"\n"):
        if not chunks[-1]:
            raise ConnectionResetError
        connection.settimeout(max(deadline - time.monotonic(), 1))
        chunks.append(connection.recv(2**20))
    return b"".join(chunks)
