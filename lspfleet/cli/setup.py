"""lspfleet setup."""

import difflib
import json
import os
import re
import shutil
import sys
import tomllib
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from lspfleet.agents import registration
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.cli.frontends import MCP_REMEDY, has_mcp
from lspfleet.cli.servers import this_process
from lspfleet.config import routing
from lspfleet.config.settings import ConfigFile
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.printable import many_lines, one_line
from lspfleet.writing import signals, transaction
from lspfleet.writing.steps import Write, folders_for

_FIRST_CONFIG = """\
# A model often thinks for over a minute between edits, and a cold start costs seconds.
idle_ttl_minutes = 10
"""
_NEXT_STEPS = {"codex": "Codex runs a hook only once you have trusted it: start Codex and run /hooks."}
_OUR_TABLE = re.compile(r"(?:^\n)?^\[mcp_servers\.lspfleet\]\n(?:\w.*\n?)*", re.MULTILINE)
_BOM = "\ufeff"
# Its files lie anywhere, so the next call in any project clears up after a setup that was killed.
_JOURNAL_ROOT = "/"


class _Rewrite(NamedTuple):
    path: Path
    old: str
    new: str


def run(arguments: Namespace) -> int:
    command = None if arguments.remove else _own_command(portable=arguments.project)
    extensions = _served_languages() if arguments.host == "opencode" else {}
    notes: list[str] = []
    if os.path.isdir(Home().journals) and not arguments.dry_run:
        with signals.put_off():
            notes += transaction.recover(Home(), [_JOURNAL_ROOT])
    # Every file is read and understood before the first is written.
    rewrites = [
        _plan(entry, notes)
        for entry in registration.entries(
            arguments.host, command, project=arguments.project, extensions=extensions
        )
    ]
    if command and not os.path.lexists(config := Home().config):
        rewrites.append(_Rewrite(Path(config), "", _FIRST_CONFIG))
        notes.append("There was no lspfleet config, so one keeps idle servers for 10 minutes instead of 1.")
    if command and arguments.host != "opencode" and not has_mcp():
        notes.append(f"Note: {MCP_REMEDY}.")
    if command and arguments.host in _NEXT_STEPS:
        notes.append(_NEXT_STEPS[arguments.host])

    rewrites = [each for each in rewrites if each.old != each.new]
    for path, old, new in rewrites:
        name = one_line(str(path))
        diff = difflib.unified_diff(old.splitlines(), new.splitlines(), name, name, n=1, lineterm="")
        print(many_lines("\n".join(diff)), end="\n\n")
    if rewrites and not arguments.dry_run:
        _write(rewrites, f"lspfleet setup {arguments.host}")
    done = (
        "Nothing was written." if arguments.dry_run else "Done. It takes effect when the agent next starts."
    )
    print(*map(one_line, notes), done if rewrites else "Nothing to change.", sep="\n")
    return 0


def _own_command(*, portable: bool) -> list[str]:
    """Other machines share a project's files, so those get the bare name if it finds this install."""
    script, found = Path(sys.executable).with_name("lspfleet"), shutil.which("lspfleet")
    if os.path.basename(sys.argv[0]) == "lspfleet":
        script = Path(sys.argv[0]).absolute()
    if not script.exists():
        return [sys.executable, "-P", "-m", "lspfleet"]
    return ["lspfleet" if portable and found and script.samefile(found) else str(script)]


def _served_languages() -> dict[str, list[str]]:
    config, served = ConfigFile(Home()).config, {}
    for name in registration.OPENCODE_NAMES.keys() & config.settings.languages.keys():
        with tolerating(Unavailable):
            routing.route(os.getcwd(), name, config, this_process())
            served[name] = config.settings.languages[name].extensions
    return served


def _plan(entry: registration.Entry, notes: list[str]) -> _Rewrite:
    try:
        old = entry.path.read_bytes().decode() if entry.path.exists() else ""
        text = old.removeprefix(_BOM).replace("\r\n", "\n")
        is_toml = entry.path.suffix == ".toml"
        content, before = (tomllib.loads(text) if is_toml else _parse_json(text) for _ in range(2))
        notes += filter(None, [entry.apply(content)])
        if content == before:
            return _Rewrite(entry.path, old, old)
        new = _as_toml(content, text, entry) if is_toml else _as_json(content, text)
    except (OSError, ValueError, RecursionError, tomlkit.exceptions.TOMLKitError) as error:
        raise BadRequest(f"{entry.path} cannot be changed safely: {error}. Nothing was written") from None
    new = new.replace("\n", "\r\n") if "\r\n" in old else new
    return _Rewrite(entry.path, old, _BOM + new if old.startswith(_BOM) else new)


def _as_json(content: dict[str, Any], old: str) -> str:
    indent = found[0] if (found := re.search(r"^[ \t]+(?=\S)", old, re.MULTILINE)) else "  "
    return json.dumps(content, indent=indent, ensure_ascii=False) + "\n"


def _as_toml(content: dict[str, Any], old: str, entry: registration.Entry) -> str:
    """tomlkit can misplace keys where a table is split or dotted, so every draft is read back."""

    def drafts() -> Iterator[str]:
        rest = _OUR_TABLE.sub("", old)
        ours = content.get("mcp_servers", {}).get("lspfleet")
        yield f"{rest}\n{tomlkit.dumps({'mcp_servers': {'lspfleet': ours}})}".lstrip("\n") if ours else rest
        entry.apply(document := tomlkit.parse(old))
        yield tomlkit.dumps(document)

    for draft in drafts():
        with tolerating(tomllib.TOMLDecodeError):
            if {"mcp_servers": {}} | tomllib.loads(draft) == {"mcp_servers": {}} | content:
                return draft
    raise ValueError("its mcp_servers are written in a way that cannot be edited")


def _parse_json(text: str) -> dict[str, Any]:
    def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(table := dict(pairs)) < len(pairs):
            raise ValueError("a key occurs twice")
        return table

    content = json.loads(text.strip() or "{}", object_pairs_hook=without_duplicates)
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    return content


def _write(rewrites: list[_Rewrite], title: str) -> None:
    """Through any symlink, since dotfiles are often linked."""
    writes = [
        # Half a surrogate pair goes back as the JSON escape that it came from.
        Write(
            os.path.realpath(path),
            old.encode() if path.exists() else None,
            new.encode(errors="backslashreplace"),
        )
        for path, old, new in rewrites
    ]
    with signals.put_off():
        transaction.commit(
            Home(), _JOURNAL_ROOT, title, [*folders_for([each.path for each in writes]), *writes]
        )
