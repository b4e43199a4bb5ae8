"""Imported once by the fork server, so that workers start at once and share its pages."""

import concurrent.futures.thread  # noqa: F401
import ctypes  # noqa: F401
import gc

import lspfleet.workers.main  # noqa: F401

gc.collect()
gc.freeze()
