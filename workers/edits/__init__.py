"""What an edit introduced, in its own files and in others."""

from lspfleet.workers.edits.report import EditReport

__all__ = ["EditReport"]
