"""The socket that runners talk to."""
