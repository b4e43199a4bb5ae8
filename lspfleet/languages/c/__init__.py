"""C and C++, checked by clangd."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from lspfleet.languages.c.ecosystem import CEcosystem
from lspfleet.languages.interface import LanguageSupport

if TYPE_CHECKING:
    from lspfleet.config.launch import Launch
    from lspfleet.workers.check.blind_spots import BlindSpotFinder
    from lspfleet.workers.freshness.strategies import Strategy


class Support(LanguageSupport):
    """What is particular to C and C++."""

    imports_name_files = True
    source_lists = ("CMakeLists.txt", "Makefile")

    def ecosystem(self) -> type[CEcosystem]:
        return CEcosystem

    def strategies(self) -> Mapping[str, type[Strategy]]:
        from lspfleet.languages.c.clangd import Clangd

        return {"clangd": Clangd}

    def blind_spots(self, launch: Launch) -> type[BlindSpotFinder]:
        from lspfleet.languages.c.blind_spots import CBlindSpots

        return CBlindSpots

    def conditional_uses(self, text: str, names: re.Pattern[str]) -> list[int]:
        from lspfleet.languages.c.syntax import SYNTAX
        from lspfleet.workers.navigation.preprocessor import conditional_uses

        return conditional_uses(SYNTAX.only_code(text), names) if "#" in text else []
