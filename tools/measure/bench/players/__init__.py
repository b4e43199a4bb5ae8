"""Processes that time themselves. Each runs in the venv of what it measures, and imports only that."""
