"""Rust, checked by rust-analyzer and `cargo check`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from lspfleet.files.manifests import field, strings
from lspfleet.languages.interface import LanguageSupport, WorkspaceMembers
from lspfleet.languages.rust.ecosystem import CargoEcosystem

if TYPE_CHECKING:
    from lspfleet.config.launch import Launch
    from lspfleet.workers.check.blind_spots import BlindSpotFinder
    from lspfleet.workers.freshness.strategies import Strategy


class Support(LanguageSupport):
    """What is particular to Rust."""

    alias = "cargo"
    checks_in_phases = True
    source_lists = ("Cargo.toml",)

    def ecosystem(self) -> type[CargoEcosystem]:
        return CargoEcosystem

    def workspace_members(self, marker: str) -> WorkspaceMembers | None:
        """A crate that a member depends on by its path is a member too."""
        if not marker.endswith("/Cargo.toml"):
            return None
        top = os.path.dirname(marker)
        listed = strings(field(marker, "workspace.members", list))
        used = [os.path.relpath(each, top) for each in CargoEcosystem.all_uses(top)] if listed else []
        excluded = strings(field(marker, "workspace.exclude", list))
        return WorkspaceMembers(
            listed + [each for each in used if not each.startswith(tuple(excluded))], excluded
        )

    def strategies(self) -> Mapping[str, type[Strategy]]:
        from lspfleet.languages.rust.rust_analyzer import RustAnalyzer

        return {"cargo": RustAnalyzer}

    def blind_spots(self, launch: Launch) -> type[BlindSpotFinder]:
        from lspfleet.languages.rust.blind_spots import RustBlindSpots

        return RustBlindSpots

    def conditional_uses(self, text: str, names: re.Pattern[str]) -> list[int]:
        """A `cfg` in another file can keep any module from the compiler."""
        from lspfleet.languages.rust.syntax import SYNTAX

        return [found.start() for found in names.finditer(SYNTAX.only_code(text))]
