"""lspfleet stdio: a language server for any LSP client, whose real server may come and go."""
