"""The socket, and the operations that runners ask for."""
