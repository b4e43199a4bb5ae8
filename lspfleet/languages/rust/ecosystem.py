"""A Cargo project's crates on disk, its features, and a place for all that cargo would write into it."""

import functools
import os
import shutil
from glob import escape, glob

from lspfleet.base.tolerance import tolerating
from lspfleet.config.ecosystem import Ecosystem, ServerSetup
from lspfleet.files import checkouts
from lspfleet.files.manifests import field, strings, within
from lspfleet.files.paths import exists, folder_and_parents
from lspfleet.files.stamps import stamp

_TABLES = ("dependencies", "dev-dependencies", "build-dependencies")


def crate_of(path: str) -> str | None:
    """The folder of the nearest manifest."""
    return next((each for each in folder_and_parents(path) if exists(f"{each}/Cargo.toml")), None)


def workspace_of(folder: str) -> str:
    """The folder of the manifest that this crate inherits from."""
    above = folder_and_parents(folder)
    return next((each for each in above if "workspace" in field(f"{each}/Cargo.toml", "", dict)), folder)


def _path_dependencies(folder: str) -> list[str]:
    """A root is needed before cargo can be asked, so the manifests are read here."""
    top = workspace_of(folder)
    return _dependencies(folder, top, (stamp(f"{folder}/Cargo.toml"), stamp(f"{top}/Cargo.toml")))


@functools.lru_cache(maxsize=2048)
def _dependencies(folder: str, top: str, _stamps: object) -> list[str]:
    found = []
    manifest = field(f"{folder}/Cargo.toml", "", dict)
    for part in (manifest, *within(manifest, "target", dict).values()):
        for name, entry in (each for table in _TABLES for each in within(part, table, dict).items()):
            base = folder
            entry = within(entry, "", dict)
            if entry.get("workspace"):
                base = top
                entry = within(field(f"{base}/Cargo.toml", "workspace.dependencies", dict), name, dict)
            if path := within(entry, "path", str):
                found.append(os.path.realpath(os.path.join(base, path)))
    return found


class CargoEcosystem(Ecosystem):
    """Finds the crates that a Cargo project uses, and keeps its build out of the project."""

    manifest_names = ("Cargo.toml",)

    @classmethod
    def uses(cls, folder: str) -> list[str]:
        manifest = f"{folder}/Cargo.toml"
        patches = [*field(manifest, "patch", dict).values(), field(manifest, "replace", dict)]
        paths = [within(entry, "path", str) for each in patches for entry in within(each, "", dict).values()]
        for member in strings(field(manifest, "workspace.members", list)):
            paths += sorted(glob(os.path.join(escape(folder), member, "")))
        return [*_path_dependencies(folder), *(os.path.realpath(os.path.join(folder, e)) for e in paths if e)]

    def setup(self, server: str) -> ServerSetup:
        root = self.project.root
        scratch = self.scratch("cargo")
        features = self._features()
        outside = [each for each in self.all_uses(root) if not checkouts.is_within(each, root)]
        locks = [f"{each.root}/Cargo.lock" for each in (self.project, self.project.in_main_checkout) if each]
        inherited = dict.fromkeys([*outside, *map(workspace_of, outside)])
        return ServerSetup(
            env={
                "CARGO_TARGET_DIR": f"{scratch}/target",
                "CARGO_BUILD_BUILD_DIR": f"{scratch}/target",
                "CARGO_RESOLVER_LOCKFILE_PATH": f"{scratch}/lock/Cargo.lock",
                # Its `cargo check` would write Cargo.lock. Before cargo 1.97, the setting above needs these.
                # Needed by rust-analyzer 1.96.0: https://github.com/rust-lang/rust-analyzer/issues/21674
                "CARGO_UNSTABLE_LOCKFILE_PATH": "true",
                "__CARGO_TEST_CHANNEL_OVERRIDE_DO_NOT_USE_THIS": "nightly",
            },
            options={"cargo": {"features": features}} if features else {},
            scratch=scratch,
            writable=[f"{scratch}/target", f"{scratch}/lock"],
            followed=[
                *(locks[:1] if exists(locks[0]) else locks),
                *(f"{each}/Cargo.toml" for each in inherited),
                *(f"{each}/.cargo/config.toml" for each in self.project.root_folders),
            ],
            neighbours=outside,
        )

    def _features(self) -> list[str] | str:
        """Those of the project's settings, or else those that it has its editors use."""
        if chosen := self.around.choices.features:
            return chosen
        for folder in self.project.root_folders:
            named = field(f"{folder}/.vscode/settings.json", "", dict).get("rust-analyzer.cargo.features")
            if named == "all":
                return "all"
            if named and folder == self.project.root:
                return [each for each in strings(named) if not each.startswith("-")]
        return []

    @staticmethod
    def prepare(root: str, setup: ServerSetup) -> None:
        """A worktree without a lock file starts from the main checkout's, whose crates are fetched."""
        copy = f"{setup.scratch}/lock/Cargo.lock"
        if lock := next((each for each in setup.followed if each.endswith(".lock") and exists(each)), None):
            # A build script may have put a link there, which a plain copy would write through.
            os.replace(shutil.copyfile(lock, f"{setup.scratch}/Cargo.lock.{os.getpid()}"), copy)
        else:
            with tolerating(FileNotFoundError):
                os.unlink(copy)
