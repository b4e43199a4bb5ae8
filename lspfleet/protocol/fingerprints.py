"""Recognizing a diagnostic without its file's text, by the fingerprint that a worker has given it."""

import collections
from collections.abc import Iterable, Mapping

from lspfleet.protocol.results import Diagnostic

# By path.
Fingerprints = dict[str, list[str]]


def fingerprints(diagnostics: Iterable[Diagnostic]) -> Fingerprints:
    found: Fingerprints = {}
    for each in diagnostics:
        found.setdefault(each["path"], []).append(each.get("fingerprint", ""))
    return found


def not_among(found: Iterable[Diagnostic], known: Mapping[str, list[str]]) -> list[Diagnostic]:
    """Each that is known accounts for one of those found: by its place, or else by its message."""
    news = list(found)
    left = [(path, each.partition(" ")[::2]) for path in known for each in known[path]]
    for index in range(2):
        spare = collections.defaultdict(list)
        for path, names in left:
            spare[path, names[index]].append((path, names))
        news = [
            each for each in news if not ((twins := spare[each["path"], _names(each)[index]]) and twins.pop())
        ]
        left = [each for twins in spare.values() for each in twins]
    return news


def _names(diagnostic: Diagnostic) -> tuple[str, str]:
    return diagnostic.get("fingerprint", "").partition(" ")[::2]
