"""The project that the agents work on, and edits of it as (file, old line, new line)."""

FILES = {
    # This error is older than any run, so no report may name it.
    "archive.py": 'founded: int = "long ago"\n',
    "fines.py": "def fine(days: int) -> int:\n    return days * 20\n",
    "desk.py": "from fines import fine\n\nowed = fine(3)\n",
    "letters.py": "from fines import fine\n\n\nreminder = fine(14)\n",
    "ty.toml": "",
}

RAISE_THE_RATE = ("fines.py", "    return days * 20", "    return days * 25")
# This breaks both callers, and each of the next two fixes one.
DEMAND_A_CAP = ("fines.py", "def fine(days: int) -> int:", "def fine(days: int, cap: int) -> int:")
CAP_AT_THE_DESK = ("desk.py", "owed = fine(3)", "owed = fine(3, 500)")
CAP_IN_LETTERS = ("letters.py", "reminder = fine(14)", "reminder = fine(14, 900)")
DESK_CALL, LETTERS_CALL = "desk.py:3:8", "letters.py:4:12"
