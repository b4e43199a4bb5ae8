"""What `cargo metadata` says of a workspace: the features that are on, and the targets that need others."""

import json
import os
from typing import Any

from lspfleet.base.tolerance import tolerating
from lspfleet.config.launch import Launch
from lspfleet.files.manifests import strings, within


def command_for(launch: Launch) -> list[str]:
    """With the features that the server was given."""
    chosen = within(launch.server.initialization_options, "cargo", dict).get("features")
    features = ["--all-features"] if chosen == "all" else [f"--features={each}" for each in strings(chosen)]
    return ["cargo", "metadata", "--format-version=1", "--offline", "--quiet", *features]


class CargoMetadata:
    """One answer of cargo. It is empty if cargo gave none."""

    def __init__(self, output: str) -> None:
        said: Any = None
        with tolerating(ValueError, IndexError):
            said = json.loads(output.splitlines()[-1])
        on = {each["id"]: set(each["features"]) for each in within(said, "resolve.nodes", list)}
        own = (each for each in within(said, "packages", list) if not each["source"])
        self._crates = {os.path.dirname(each["manifest_path"]): each for each in own}
        self._features = {folder: on.get(each["id"], set()) for folder, each in self._crates.items()}

    def features_on(self, crate: str) -> set[str] | None:
        """Cargo unites those that any crate of the workspace asks for. None if it does not know the crate."""
        return self._features.get(crate)

    def missing_features(self, path: str, crate: str) -> set[str]:
        """Those without which cargo passes over the target that the file belongs to."""
        for target in within(self._crates.get(crate), "targets", list):
            top = target["src_path"]
            has_own_folder = top.endswith("/main.rs") and top != f"{crate}/src/main.rs"
            if path == top or (has_own_folder and path.startswith(f"{os.path.dirname(top)}/")):
                required = {each for each in target.get("required-features", ()) if "/" not in each}
                return required - self._features[crate]
        return set()
