"""The benchmarks. A section measures; a player is a process that a section drives."""
