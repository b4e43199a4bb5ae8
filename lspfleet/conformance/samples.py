"""The form of a sample. The built-in ones are in lspfleet/languages, and a user's file merges over them."""

import os
import tomllib
from pathlib import Path
from typing import Any

from msgspec import Struct

from lspfleet.config.validation import convert, merge
from lspfleet.errors import BadRequest
from lspfleet.languages import samples


class Sample(Struct, frozen=True, forbid_unknown_fields=True):
    """A small project with known errors, on which a server is tried."""

    # A file, a text for it with no finding, and one with an error or a warning.
    file: str
    good: str
    bad: str
    # Another file, its text, and a text for the first that is fine in itself but breaks this one.
    caller: str = ""
    calling: str = ""
    changed: str = ""
    # The rest of the project, by path.
    files: dict[str, str] = {}
    # Files that give the server a config which it cannot load.
    broken_config: dict[str, str] = {}

    def __post_init__(self) -> None:
        if len({bool(each) for each in (self.caller, self.calling, self.changed)}) > 1:
            raise ValueError("caller, calling and changed go together")
        for name in (self.file, self.caller or self.file, *self.files, *self.broken_config):
            if os.path.normpath(name).partition("/")[0] in ("", ".", "..") or "\0" in name:
                raise ValueError(f"{name!r} is not a path inside the project")

    @property
    def project(self) -> dict[str, str]:
        return self.files | {self.file: self.good} | ({self.caller: self.calling} if self.caller else {})


def sample_for(server: str, languages: list[str], own_file: str | None) -> tuple[str, Sample]:
    """The first of these languages that has one. Its table `servers` has what differs for each server."""
    known = samples()
    known = merge(known, _read(Path(own_file))) if own_file else known
    for language in languages:
        if isinstance(table := known.get(language), dict):
            servers = table.pop("servers", {})
            special = servers.get(server, {}) if isinstance(servers, dict) else None
            if not isinstance(special, dict):
                raise BadRequest(f"the sample {language}: servers.{server} must be a table")
            return language, convert(merge(table, special), Sample, f"the sample {language}")
    raise BadRequest(
        f"there is no sample for {' or '.join(languages)}. Give --samples a TOML file that has a table"
        f" [{languages[0]}] with the keys file, good and bad"
    )


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadRequest(f"{file} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"{file} is not TOML in UTF-8: {error}") from None
