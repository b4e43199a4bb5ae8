"""What an edit introduced, in its own files and in others."""

from lspfleet.workers.check.report import EditReport

__all__ = ["EditReport"]
