"""Grouping the diagnostics that are likely to have one cause."""

from __future__ import annotations

import collections
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lspfleet.protocol.results import Diagnostic

_QUOTED = re.compile(r"""(`[^`]*+`|"[^"]*+"|\B'[^']*+')""")
_LONGEST = 500


def by_cause(diagnostics: list[Diagnostic]) -> list[list[Diagnostic]]:
    """Their messages differ only in what they quote, and agree in the quote that most of their kind have."""
    quotes = []
    for each in diagnostics:
        pieces = _QUOTED.split(each["message"].partition("\n")[0][:_LONGEST])
        kind = each["severity"], each["code"], tuple(pieces[::2])
        quotes.append([(kind, *quote) for quote in enumerate(pieces[1::2] or [""])])
    counts = collections.Counter(quote for own in quotes for quote in own)
    groups: dict[object, list[Diagnostic]] = {}
    for each, own in zip(diagnostics, quotes, strict=True):
        groups.setdefault(max(own, key=counts.__getitem__), []).append(each)
    return list(groups.values())
