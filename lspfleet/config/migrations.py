"""Reading a config that was written for an earlier release. The user's file is not changed."""

from typing import Any

from lspfleet.files.manifests import within


def migrate(config: dict[str, Any]) -> None:
    """Say in today's keys what the keys that are gone meant."""
    for language in within(config, "languages", dict).values():
        if isinstance(language, dict):
            language.pop("outline", None)
            if language.get("reach") == "importers":
                language["reach"] = "project"
            if language.pop("python", False):
                language["ecosystem"] = "python"
