"""Noticing what has changed on disk. Nothing here speaks to a server."""
