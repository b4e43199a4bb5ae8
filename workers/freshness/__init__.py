"""Diagnostics that are provably for a known state of the files."""
