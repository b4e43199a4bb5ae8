"""Scripts that a server's own Python runs in its place."""
