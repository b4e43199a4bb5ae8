"""The front ends for coding agents: hooks, MCP and their setup."""
