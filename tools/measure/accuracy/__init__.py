"""Whether the report on an edit agrees with the checker's own command line."""
