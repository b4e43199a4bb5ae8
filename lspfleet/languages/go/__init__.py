"""Go, checked by gopls."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from lspfleet.languages.go.ecosystem import GoEcosystem, manifest
from lspfleet.languages.interface import LanguageSupport, WorkspaceMembers

if TYPE_CHECKING:
    from lspfleet.config.launch import Launch
    from lspfleet.workers.check.blind_spots import BlindSpotFinder
    from lspfleet.workers.check.coverage import Coverage
    from lspfleet.workers.freshness.strategies import Strategy


class Support(LanguageSupport):
    """What is particular to Go."""

    checks_in_phases = True

    def ecosystem(self) -> type[GoEcosystem]:
        return GoEcosystem

    def workspace_members(self, marker: str) -> WorkspaceMembers | None:
        return WorkspaceMembers(manifest(marker).members, []) if marker.endswith("/go.work") else None

    def emptied(self, text: str) -> str:
        """Without its package clause, the whole package would not be analysed."""
        clause = re.search(r"^package \w+", text, re.MULTILINE)
        return f"{text[: clause.end()]}\n" if clause else ""

    def strategies(self) -> Mapping[str, type[Strategy]]:
        from lspfleet.languages.go.gopls import Gopls

        return {"gopls": Gopls}

    def coverages(self) -> Mapping[str, type[Coverage]]:
        from lspfleet.languages.go.gopls import GoplsCoverage

        return {"gopls": GoplsCoverage}

    def blind_spots(self, launch: Launch) -> type[BlindSpotFinder]:
        from lspfleet.languages.go.blind_spots import GoBlindSpots

        return GoBlindSpots

    def conditional_uses(self, text: str, names: re.Pattern[str]) -> list[int]:
        """A build constraint, or just its name, can keep any file out of the build."""
        from lspfleet.languages.go.syntax import SYNTAX

        return [found.start() for found in names.finditer(SYNTAX.only_code(text))]
