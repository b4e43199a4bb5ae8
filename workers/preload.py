"""Imported once by the fork server, so that workers start at once and share its pages."""

import gc
import importlib
import sys
from types import TracebackType


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """The input ends early if the coordinator dies while it asks for a worker, which is no bug of ours."""
    if kind is not EOFError:
        sys.__excepthook__(kind, error, trace)


sys.excepthook = _report
gc.disable()
for name in ("concurrent.futures.thread", "ctypes", "lspfleet.workers.main"):
    importlib.import_module(name)
importlib.import_module("lspfleet.languages").import_all()
gc.freeze()
gc.enable()
