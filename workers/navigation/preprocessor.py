"""Where a name stands under an `#if`. Many languages have such a preprocessor."""

import re

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if|endif)\w*(.*)", re.MULTILINE)


def conditional_uses(code: str, names: re.Pattern[str]) -> list[int]:
    """The offsets of the names between an `#if` and its `#endif`."""
    offsets: list[int] = []
    depth = 0
    start = 0
    for directive in _DIRECTIVE.finditer(code):
        if depth > 0:
            offsets += [found.start() for found in names.finditer(code, start, directive.start())]
        depth += 1 if directive[1] == "if" else -1
        start = directive.end()
    return offsets
