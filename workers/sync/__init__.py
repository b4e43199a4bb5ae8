"""Keeping what the server knows in step with the disk."""
