"""Imported once by the fork server, so that workers start at once and share its pages."""

import gc
import importlib

gc.disable()
for name in ("concurrent.futures.thread", "ctypes", "lspfleet.workers.main"):
    importlib.import_module(name)
gc.freeze()
gc.enable()
