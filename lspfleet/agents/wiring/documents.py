"""A host's settings file as text and as content. A change keeps the rest of the text as it is."""

import re
import tomllib
from collections.abc import Callable, Iterator, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from lspfleet.agents.wiring.layouts import SettingsPath
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import BadRequest
from lspfleet.files import jsonc

Table = MutableMapping[str, Any]
# It changes a file's content, and returns what the user should know, if anything.
Change = Callable[[Table], str | None]

# What reading or changing a file raises if the file is at fault.
FAULTS = (OSError, ValueError, RecursionError, tomlkit.exceptions.TOMLKitError)
_OUR_TABLE = re.compile(r"(?:^\n)?^\[mcp_servers\.lspfleet\]\n(?:\w.*\n?)*", re.MULTILINE)
_BOM = "\ufeff"


def child(parent: Table, name: str, form: type[Any]) -> Any:
    """It is made if it is missing."""
    if not isinstance(parent.setdefault(name, form()), form):
        raise BadRequest(f"its {name!r} is not {'a list' if form is list else 'a table'}")
    return parent[name]


def lookup(content: Any, *keys: str) -> Any:
    """None if it is missing."""
    for key in keys:
        content = content.get(key) if isinstance(content, dict) else None
    return content


def text_of(path: Path) -> str | None:
    return path.read_bytes().decode() if path.exists() else None


def bytes_or_nothing(path: Path) -> bytes:
    with tolerating(OSError):
        return path.read_bytes()
    return b""


def parse(place: SettingsPath, text: str | None) -> dict[str, Any]:
    plain = _plain(text)
    if place.is_toml:
        return tomllib.loads(plain)
    return jsonc.parse(plain, allows_comments=place.allows_comments)


def rewritten(place: SettingsPath, old: str | None, content: dict[str, Any], change: Change) -> str:
    """`content` is what `change` has made of the old one."""
    plain = _plain(old)
    old = old or ""
    new = _as_toml(content, plain, change) if place.is_toml else jsonc.rewritten(plain, content)
    new = new.replace("\n", "\r\n") if "\r\n" in old else new
    return _BOM + new if old.startswith(_BOM) else new


def _plain(text: str | None) -> str:
    return (text or "").removeprefix(_BOM).replace("\r\n", "\n")


def _as_toml(content: dict[str, Any], old: str, change: Change) -> str:
    """tomlkit can misplace keys where a table is split or dotted, so every draft is read back."""

    def drafts() -> Iterator[str]:
        rest = _OUR_TABLE.sub("", old)
        ours = content.get("mcp_servers", {}).get("lspfleet")
        yield f"{rest}\n{tomlkit.dumps({'mcp_servers': {'lspfleet': ours}})}".lstrip("\n") if ours else rest
        change(document := tomlkit.parse(old))
        yield tomlkit.dumps(document)

    for draft in drafts():
        with tolerating(tomllib.TOMLDecodeError):
            if {"mcp_servers": {}} | tomllib.loads(draft) == {"mcp_servers": {}} | content:
                return draft
    raise ValueError("its mcp_servers are written in a way that cannot be edited")
