"""Speaking LSP with one server."""
