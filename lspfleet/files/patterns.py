"""The patterns with which manifests and commands name files."""

import os
import re

from pathspec import GitIgnoreSpec

from lspfleet.base.tolerance import tolerating

_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")


def matches(pattern: str, name: str) -> bool:
    """Whether it matches that file, or a folder above it. Both are relative to the same folder."""
    if choice := _ALTERNATIVES.search(pattern):
        spellings = (pattern.replace(choice[0], each, 1) for each in choice[1].split(","))
        return any(matches(each, name) for each in spellings)
    with tolerating(ValueError):  # such a pattern matches nothing
        return GitIgnoreSpec.from_lines([f"/{os.path.normpath(pattern)}"]).match_file(name)
    return False
