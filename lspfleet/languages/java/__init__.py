"""Java, checked by jdtls."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lspfleet.languages.interface import LanguageSupport

if TYPE_CHECKING:
    from lspfleet.config.launch import Launch


class Support(LanguageSupport):
    """What is particular to Java."""

    def before_start(self, launch: Launch) -> Launch:
        from lspfleet.languages.java import maven

        if launch.policy is None:
            return launch
        maven.make_output_folders(launch.root)
        return launch if launch.policy.network else maven.offline(launch)
