"""Whether a server goes without its config. It then checks by other rules than the project's."""

import json
import os
from collections.abc import Callable
from xml.parsers import expat

from lspfleet.base.tolerance import tolerated
from lspfleet.errors import Unavailable
from lspfleet.files import jsonc, manifests, sources
from lspfleet.files.checkouts import is_within
from lspfleet.files.extends import bases_of
from lspfleet.files.paths import exists, folder_and_parents
from lspfleet.files.stamps import file_stamp
from lspfleet.printable import shown_path
from lspfleet.workers.freshness.publications import Publications, has_errors
from lspfleet.workers.lsp.session import Session


def _parse_json(data: bytes) -> object:
    return json.loads(jsonc.plain(data.decode("utf-8-sig", "replace")).strip() or "{}", strict=False)


def _parse_xml(data: bytes) -> object:
    return expat.ParserCreate().Parse(data, True)


_PARSERS: dict[str, Callable[[bytes], object]] = {
    ".json": _parse_json,
    ".jsonc": _parse_json,
    ".toml": lambda data: manifests.parse_toml(data.decode("utf-8-sig")),
    ".cfg": lambda data: manifests.parse_ini(data.decode("utf-8-sig")),
    ".xml": _parse_xml,
    ".classpath": _parse_xml,
}


class ConfigValidity:
    """Finds out whether the config for a file is broken or missing."""

    def __init__(self, session: Session, publications: Publications) -> None:
        self._session = session
        self._publications = publications
        # By path, the stamp of the file, and the configs that it names. None if it could not be parsed.
        self._parsed: dict[str, tuple[int | None, list[str] | None]] = {}

    def trouble(self, path: str) -> str | None:
        """Why the answer for this file is not by the project's rules, if it is not."""
        launch = self._session.launch
        said = self._session.failure
        if said:
            return f"{launch.name} has failed, or cannot load its config. Fix that first. It says: {said}"
        for name in launch.server.configs:
            folders = (e for e in folder_and_parents(os.path.dirname(path)) if is_within(e, launch.root))
            nearest = next(filter(exists, (f"{folder}/{name}" for folder in folders)), None)
            configs = [nearest] if nearest else []
            for config in configs:
                if (named := self._named_by(config)) is None:
                    fault = "has an error" if exists(config) else "is missing or not generated yet"
                    cause = f"{shown_path(config, launch.root)} {fault}"
                    return f"{launch.name} cannot load its config, since {cause}. Fix that first"
                configs += [each for each in named if each not in configs]
        return None

    def _named_by(self, config: str) -> list[str] | None:
        """None if it is broken."""
        if not (parse := _PARSERS.get("." + config.rpartition(".")[2])):
            return None if has_errors(self._publications.latest(config)) else []
        found = file_stamp(config)
        if not found or self._parsed.get(config, (None,))[0] != found:
            try:
                parse(sources.read_bytes(config))
                linked = self._session.launch.support.linked_configs(config)
                self._parsed[config] = found, [*bases_of(config, tools=()), *linked]
            except (Unavailable, ValueError, RecursionError, expat.ExpatError):
                tolerated()
                self._parsed[config] = found, None
        return self._parsed[config][1]
