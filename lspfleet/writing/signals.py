"""Putting off the signals that would end the process in the middle of a write."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

_DEADLY = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)

# Writes on one event loop may overlap, so the last to end lets the signals through.
_writes = 0
_received: list[int] = []


def _put_off(number: int, _: object) -> None:
    _received.append(number)


@contextlib.contextmanager
def put_off() -> Iterator[None]:
    """Only the main thread can do this. A signal that the program handles is left to it."""
    global _writes
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _writes += 1
    try:
        for number in _DEADLY:
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, _put_off)
        yield
    finally:
        _writes -= 1
        if not _writes:
            for number in _DEADLY:
                if signal.getsignal(number) is _put_off:
                    signal.signal(number, signal.SIG_DFL)
            while _received:
                os.kill(os.getpid(), _received.pop())
