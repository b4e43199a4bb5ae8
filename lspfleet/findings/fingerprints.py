"""Recognizing a diagnostic without its file's text, by the fingerprint that a worker has given it."""

import collections
from collections.abc import Iterable, Mapping, Sequence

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


def successors(
    known: Sequence[Diagnostic], found: Sequence[Diagnostic], *, by_message: bool
) -> dict[int, int]:
    """By the index of each known one that is found again, its index there."""
    pairs: dict[int, int] = {}
    for kind in range(1 + by_message):
        taken = set(pairs.values())
        spare = collections.defaultdict[tuple[str, str], list[int]](list)
        for index, each in reversed(list(enumerate(found))):
            spare[each["path"], _names(each)[kind]] += [] if index in taken else [index]
        for index, each in enumerate(known):
            if index not in pairs and (twins := spare[each["path"], _names(each)[kind]]):
                pairs[index] = twins.pop()
    return pairs
