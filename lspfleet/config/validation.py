"""Checking a table of settings key by key, so that a mistake costs no other key."""

import difflib
import functools
import re
import typing
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from lspfleet.errors import BadRequest

Table = dict[str, Any]

# The keys that keep a guard up, each with its strict value.
GUARDS = {"confine": True, "project_servers": False}
# Looking for the key that was meant is slow, and nobody reads more.
_MOST_PROBLEMS = 20


def merge(base: Table, over: Table) -> Table:
    """Tables merge key by key. Any other value replaces what was there."""
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both_tables else value
    return merged


class ConfigValidator:
    """Takes the wrong keys out of a user's tables, and keeps a sentence about each."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        # The guards that a rejected key may have been meant to keep up, wherever that was.
        self.lost_guards: set[str] = set()

    def reject(self, place: str, problem: str, lost: object = None) -> None:
        """`lost` is the table that goes with it."""
        self.lost_guards.update(_raised_in(lost))
        if len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(f"{place}: {problem}" if place else problem)
        elif len(self.problems) == _MOST_PROBLEMS:
            self.problems.append("more keys are wrong")

    def valid(self, given: Table, base: Table, form: type[Struct], place: str = "") -> Table | None:
        """What can be kept of `given`, which lies over `base`. None if no `form` can be made of the rest."""
        if not _problem(merge(base, given), form):
            return given
        types = _field_types(form)
        kept = Table()
        strict = Table()
        for key, value in given.items():
            if key not in types:
                hint = suggestion(key, list(types)) if len(self.problems) < _MOST_PROBLEMS else ""
                self.reject(place, f"unknown key {key!r}{hint}", value)
            elif (value := self._value(value, base.get(key), types[key], _joined(place, key))) is not None:
                kept[key] = value
                continue
            meant = [guard for guard in GUARDS if _resembles(key, guard)]
            # It is for the whole file, so it counts even if it has slipped into a table.
            self.lost_guards.update({"project_servers"}.intersection(meant))
            strict |= {guard: GUARDS[guard] for guard in meant if guard in types}
        return self._consistent(kept | strict, base, form, place)

    def _value(self, value: Any, base: Any, kind: Any, place: str) -> Any:
        """None if it is wrong."""
        base = base if isinstance(base, dict) else {}
        if isinstance(value, dict) and (form := _struct_in(kind)):
            return self.valid(value, base, form, place)
        if isinstance(value, dict) and typing.get_origin(kind) is dict:
            entry_kind = typing.get_args(kind)[1]
            entries = {
                name: self._value(entry, base.get(name), entry_kind, _joined(place, name))
                for name, entry in value.items()
            }
            return {name: entry for name, entry in entries.items() if entry is not None}
        if problem := _problem(value, kind):
            self.reject(place, problem, value)
            return None
        return value

    def _consistent(self, kept: Table, base: Table, form: type[Struct], place: str) -> Table | None:
        """A form also has rules of its own, and keys that it cannot do without."""
        if not (problem := _problem(merge(base, kept), form)):
            return kept
        for key in kept:
            rest = {name: value for name, value in kept.items() if name != key}
            if not _problem(merge(base, rest), form):
                self.reject(_joined(place, key), problem)
                return rest
        self.reject(place, problem, kept)
        return None


def _raised_in(value: object) -> Iterator[str]:
    """The guards that have their strict value anywhere in it."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    for key, each in value.items() if isinstance(value, dict) else ():
        if key in GUARDS and each is GUARDS[key]:
            yield key
        yield from _raised_in(each)


def _problem(value: object, kind: Any) -> str | None:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        return str(error).partition(" - at `$")[0].replace(" | null", "")  # TOML has no null
    return None


@functools.cache
def _field_types(form: type[Struct]) -> Table:
    return {field.name: field.type for field in msgspec.structs.fields(form)}


def _struct_in(kind: Any) -> type[Struct] | None:
    """The type itself, or the one that it makes optional."""
    options = (kind,) if typing.get_origin(kind) in (dict, list) else (kind, *typing.get_args(kind))
    return next((each for each in options if isinstance(each, type) and issubclass(each, Struct)), None)


def _resembles(key: str, guard: str) -> bool:
    matcher = difflib.SequenceMatcher(None, key.lower(), guard)
    return matcher.real_quick_ratio() > 0.75 and matcher.ratio() > 0.75


def _joined(place: str, key: str) -> str:
    return f"{place}.{key}" if place else key


def convert(value: object, form: type[Struct], place: str) -> Any:
    """For a table that is of no use in part. Raises BadRequest."""
    try:
        return msgspec.convert(value, form)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            problem = f"unknown key {unknown[1]!r}{suggestion(unknown[1], list(form.__struct_fields__))}"
        raise BadRequest(f"{place}{path.rstrip('`')}: {problem}") from None


def suggestion(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
