"""Files on disk: reading them, telling a project's own from the rest, and noticing what has changed."""
