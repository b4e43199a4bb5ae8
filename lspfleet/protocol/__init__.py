"""What crosses the fleet's sockets."""
