"""The languages that need no code of their own."""
