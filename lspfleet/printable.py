"""Making text from users and servers safe to show."""

import os
import re
from collections.abc import Callable, Iterable

# Control characters, line and paragraph separators, bidirectional overrides and lone surrogates.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_CLOSING_TAG = re.compile(r"<(?=\s*/)")


def one_line(text: str, limit: int | None = None) -> str:
    """The text with all that could forge a line or drive a terminal written as an escape."""
    cut = limit is not None and len(text) > limit
    if not (escaped := text[:limit]).isprintable():
        escaped = re.sub(_UNSAFE, lambda found: found[0].encode("unicode_escape").decode(), escaped)
    return escaped[:limit] + "..." if cut or escaped[:limit] != escaped else escaped


def many_lines(text: str) -> str:
    """As `one_line`, but line breaks and indentation stay."""
    return "\n".join(one_line(line.removesuffix("\r").expandtabs(4)) for line in text.split("\n"))


def untagged(text: str) -> str:
    """The text, unable to close a tag that an agent's host has wrapped around it."""
    return _CLOSING_TAG.sub("&lt;", text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")


def named(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def shown_path(path: str, base: str) -> str:
    """Relative to `base` if it lies there, by either's real name, and else absolute."""
    try:
        base = os.path.abspath(base)
    except FileNotFoundError:  # the current folder was deleted
        return path
    if path.startswith(prefix := os.path.join(base, "")):
        return path.removeprefix(prefix)
    real = os.path.realpath(path)
    prefix = os.path.join(os.path.realpath(base), "")
    return real.removeprefix(prefix) if path.startswith("/") and real.startswith(prefix) else path


def fit(lines: Iterable[str], limit: int | None, omission: Callable[[int], str], *, total: int) -> list[str]:
    """As many of `total` lines as fit in `limit` characters, then one that counts the rest."""
    kept: list[str] = []
    size = -1
    for line in lines:
        if limit is not None and size + len(line) + 1 > limit:
            while kept and size + len(omission(total - len(kept))) + 1 > limit:
                size -= len(kept.pop()) + 1
            return [*kept, omission(total - len(kept))]
        kept.append(line)
        size += len(line) + 1
    return kept
