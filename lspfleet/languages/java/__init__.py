"""Java, checked by jdtls."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lspfleet.languages.interface import LanguageSupport, WorkspaceMembers
from lspfleet.languages.java import maven

if TYPE_CHECKING:
    from lspfleet.config.launch import Launch
    from lspfleet.workers.check.blind_spots import BlindSpotFinder


class Support(LanguageSupport):
    """What is particular to Java."""

    def workspace_members(self, marker: str) -> WorkspaceMembers:
        """Gradle's settings are a program. They are taken to include all projects below them."""
        if marker.endswith("/pom.xml"):
            return WorkspaceMembers(maven.modules(marker) or ["."], [])
        return WorkspaceMembers([], [])

    def before_start(self, launch: Launch) -> Launch:
        from lspfleet.languages.java import lombok

        launch = lombok.with_agent(launch)
        if launch.policy is None:
            return launch
        maven.make_output_folders(launch.root)
        return launch if launch.policy.network else maven.offline(launch)

    def blind_spots(self, launch: Launch) -> type[BlindSpotFinder]:
        from lspfleet.languages.java.blind_spots import JavaBlindSpots

        return JavaBlindSpots
