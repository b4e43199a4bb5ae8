"""The runner's side of the socket. It uses the standard library alone, so that it starts quickly."""
