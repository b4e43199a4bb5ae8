"""Working out renames, moves and code actions. Nothing is written here: the caller does that."""
