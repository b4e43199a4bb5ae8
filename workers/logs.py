"""A worker's own log: what it was asked, and how long that took. `lsp/rpc.py` adds the server's side."""

import logging
import logging.handlers
import time
from contextvars import ContextVar

from lspfleet.base.tolerance import tolerating
from lspfleet.printable import named, one_line
from lspfleet.protocol.worker_messages import CallResult, WorkerCall

_LOG_BYTES = 2**20

log = logging.getLogger("lspfleet")
# Calls run side by side, so each line has the number of its own.
_CALL: ContextVar[str] = ContextVar("call", default="-")


class _Formatter(logging.Formatter):
    """Keeps each message to one line."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record)} {_CALL.get()} {one_line(record.message, 2000)}"


class _File(logging.handlers.RotatingFileHandler):
    """A log file of bounded size."""

    def shouldRollover(self, record: logging.LogRecord) -> bool:
        """The standard way formats each line twice, and looks at the path as well."""
        return self.stream is not None and self.stream.tell() > _LOG_BYTES


def start(path: str, level: str) -> None:
    logging.raiseExceptions = False  # a full disk or a deleted state folder must not cost the server its life
    # Our stderr is the coordinator's log, where a bug must show too.
    logging.root.addHandler(bugs := logging.StreamHandler())
    bugs.setLevel(logging.ERROR)
    with tolerating(OSError):
        logging.root.addHandler(file := _File(path, "w", backupCount=1, encoding="utf-8"))
        file.setFormatter(_Formatter())
    log.setLevel(level.upper())


def asked(call: WorkerCall) -> float:
    """Returns the time, for `answered`."""
    _CALL.set(f"#{call['id']}")
    if logging.getLevelName(log.level) != (level := call["terms"]["log_level"].upper()):
        log.setLevel(level)
    log.debug("asked: %s", call["request"])
    return time.monotonic()


def answered(call: WorkerCall, answer: CallResult, began: float) -> None:
    request = call["request"]
    if request["op"] == "navigate":
        what = f"{request['action']} {request['path']}"
    elif request["op"] == "follow":
        what = f"follow {named(list({each['diagnostic']['path'] for each in request['errors']}))}"
    else:
        what = f"{request['op']} {named(request['paths']) or 'the sweep'}"
    if "error" in answer:
        how = f"{answer['error']['type']} ({answer['error']['message']})"
    else:
        how = next(
            (each for each in ("outdated", "pending") if answer.get(each)), "done" if answer else "cancelled"
        )
    log.info("%s: %s in %.1f ms", what, how, 1000 * (time.monotonic() - began))
