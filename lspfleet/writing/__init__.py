"""The only code that writes a user's files. A change is made whole or not at all, whatever ends the writer.

It runs in the caller's own process, with the caller's permissions, and uses the standard library alone.
"""
