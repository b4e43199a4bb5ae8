"""Reading a project's manifests and configs. Each is parsed once for each state of its file."""

import configparser
import functools
import json
import os
from collections.abc import Callable
from typing import Any, TypeVar

import tomli

from lspfleet.base.tolerance import tolerating
from lspfleet.files import jsonc, stamps
from lspfleet.files.paths import exists, text_or_empty

T = TypeVar("T")


def parsed(path: str, parse: Callable[[str], T]) -> T | None:
    """What `parse` makes of the file's text.

    None if the file is missing or broken. The project's own tools say what is wrong with it.
    """
    stamp = stamps.file_stamp(path) if exists(path) else None
    if stamp is None:
        return None
    read = _parsed.__wrapped__ if stamp == stamps.RACY else _parsed
    result: T | None = read(path, stamp, parse)
    return result


@functools.lru_cache(maxsize=2048)
def _parsed(path: str, _stamp: int, parse: Callable[[str], Any]) -> Any:
    with tolerating(ValueError, RecursionError):
        return parse(text_or_empty(path))
    return None


def field(path: str, keys: str, kind: type[T]) -> T:
    """The value under these dotted keys of a JSON, TOML, INI or YAML file. Empty unless of that kind."""
    return within(parsed(path, _PARSERS.get(os.path.splitext(path)[1], parse_json)), keys, kind)


def within(value: object, keys: str, kind: type[T]) -> T:
    """As `field`, in a table that has been parsed."""
    for key in filter(None, keys.split(".")):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else kind()


def strings(value: object) -> list[str]:
    """The strings in a list, or a single one."""
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def are_alike(path: str, other: str) -> bool:
    """Whether two files have the same text."""
    return parsed(path, hash) == parsed(other, hash)


def parse_json(text: str) -> Any:
    """It may have comments and last commas."""
    return json.loads(jsonc.plain(text))


def parse_toml(text: str) -> dict[str, Any]:
    """Projects' tools take TOML 1.1, which the standard library reads only from Python 3.15 on."""
    return tomli.loads(text)


def parse_ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise ValueError(error) from None
    return {name: dict(parser[name]) for name in parser.sections()}


def parse_yaml_documents(text: str) -> list[Any]:
    import yaml  # slow to import, and most projects have no use for it

    try:
        return list(yaml.safe_load_all(text))
    except yaml.YAMLError as error:
        raise ValueError(error) from None


def _parse_yaml(text: str) -> Any:
    return next(iter(parse_yaml_documents(text)), None)


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".toml": parse_toml,
    ".cfg": parse_ini,
    ".ini": parse_ini,
    ".yaml": _parse_yaml,
    ".yml": _parse_yaml,
}
