"""The one process of a fleet that admits, queues, evicts, sweeps and relays. It parses no LSP."""
