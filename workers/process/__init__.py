"""A server's processes, from their start to the proof that none is left."""
