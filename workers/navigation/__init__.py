"""Questions about code: definitions, references, symbols and calls."""
