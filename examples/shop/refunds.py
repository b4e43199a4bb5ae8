# An old error: `check` lists it, and the report on an edit does not.
window_days: int = "thirty"
