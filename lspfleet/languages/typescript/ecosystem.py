"""A JavaScript project's packages: its own node_modules, or those of the main checkout."""

import functools
import os
import re
from glob import escape, glob

from msgspec import structs

from lspfleet.config.ecosystem import ArchivedPackage, Ecosystem, ServerSetup
from lspfleet.config.project import Project, search_path
from lspfleet.errors import Unavailable
from lspfleet.files import checkouts
from lspfleet.files.manifests import field
from lspfleet.files.paths import exists, first_executable
from lspfleet.languages.typescript import frameworks, managers, pnp, tsconfigs

_TABLES = ("peerDependencies", "optionalDependencies", "devDependencies", "dependencies")
_BY_PATH = ("file:", "link:", "portal:")
_TAKES_PLUGINS = "typescript-language-server"


class NodeEcosystem(Ecosystem):
    """Finds the node_modules of a project, and the checkers for its components."""

    manifest_names = ("package.json", "tsconfig.json")
    lock_names = (
        "pnpm-lock.yaml",
        "package-lock.json",
        "yarn.lock",
        "bun.lock",
        "bun.lockb",
        "npm-shrinkwrap.json",
    )

    @classmethod
    def requirements(cls, folder: str) -> dict[str, str]:
        tables = (field(f"{folder}/package.json", table, dict) for table in _TABLES)
        return {name: str(version) for table in tables for name, version in table.items()}

    @classmethod
    def uses(cls, folder: str) -> list[str]:
        paths = []
        for name, version in cls.requirements(folder).items():
            if version.startswith(_BY_PATH):
                paths.append(os.path.join(folder, version.partition(":")[2]))
            elif os.path.islink(installed := f"{folder}/node_modules/{name}"):
                paths.append(installed)
        for config in glob(f"{escape(folder)}/tsconfig*.json"):
            paths += tsconfigs.places_named_by(config)
        real = (os.path.realpath(path) for path in paths)
        folders = (path if os.path.isdir(path) else os.path.dirname(path) for path in real if exists(path))
        return [
            each for each in folders if "/node_modules/" not in each and not checkouts.is_within(folder, each)
        ]

    @functools.cached_property
    def _neighbours(self) -> list[str]:
        root = self.project.root
        return [each for each in self.all_uses(root) if not checkouts.is_within(each, root)]

    @functools.cached_property
    def _pnp_map(self) -> str | None:
        return pnp.map_of(self.project)

    def archived_package(self, name: str, server: str) -> ArchivedPackage | None:
        if not (self._pnp_map and (package := pnp.installed(self._pnp_map).get(name))):
            return None
        if server != _TAKES_PLUGINS:
            raise Unavailable(
                f"{server} cannot read the archives of Plug'n'Play, so it runs only at the stop"
            )
        return ArchivedPackage(f"{self.scratch()}/pnp/{name}", package.version)

    def runner_for(self, program: str) -> list[str] | None:
        packages = pnp.installed(self._pnp_map).values() if self._pnp_map else ()
        node = first_executable("node", search_path(self.around.env))
        return [node, pnp.RUNNER, program] if node and any(program in e.programs for e in packages) else None

    @staticmethod
    def prepare(root: str, setup: ServerSetup) -> None:
        if (stand_in := setup.places.get("stand_in")) and setup.environment:
            version = pnp.installed(setup.environment)["typescript"].version
            pnp.write_stand_in(stand_in, setup.environment, version)

    def package_folders(self) -> list[str]:
        folders = {
            *self.project.folders,
            *(self._packages_source.root_folders if self._packages_source else ()),
        }
        return [f"{folder}/node_modules" for folder in sorted(folders)]

    def tool_folders(self) -> list[str]:
        borrowed = self._packages_source.folders if self._packages_source else []
        return super().tool_folders() + [f"{folder}/node_modules/.bin" for folder in borrowed]

    def pinned_version(self, package: str) -> str | None:
        """What is installed in the project is what its manager has chosen."""
        if self._has(package):
            return None
        asked = (self.requirements(folder).get(package, "") for folder in self.project.folders)
        found = re.fullmatch(r"\^(\d+)\..*|~(\d+\.\d+)\..*|(\d[\d.]*)", next(filter(None, asked), ""))
        return found[found.lastindex or 0] if found else None

    def _has(self, package: str) -> bool:
        is_archived = self._pnp_map and package in pnp.installed(self._pnp_map)
        return bool(is_archived) or any(exists(f"{folder}/{package}") for folder in self.package_folders())

    def lacks(self, module: str) -> bool:
        name = "/".join(module.split("/")[: 2 if module.startswith("@") else 1])
        is_declared = any(name in self.requirements(folder) for folder in self.project.folders)
        return is_declared and not self._has(name)

    def install_command(self, package: str) -> str:
        if any(package in self.requirements(folder) for folder in self.project.folders):
            return f"{managers.manager_of(self.project)} install"
        return managers.add_command(self.project, package)

    def upgrade_command(self, package: str, lowest: str) -> str:
        return managers.add_command(self.project, f"{package}@^{lowest}")

    @functools.cached_property
    def _packages_source(self) -> Project | None:
        return (
            self.main_with_same_packages
            if not _installed(self.project)
            and self.main_with_same_packages
            and _installed(self.main_with_same_packages)
            else None
        )

    @classmethod
    def remedy_for(cls, extension: str, project: Project) -> str | None:
        """How to get the checker for such components."""
        if not (framework := frameworks.FRAMEWORKS.get(extension)):
            return None
        checker = framework.checkers[0]
        if checker in cls.requirements(project.root):
            return f"Run `{managers.manager_of(project)} install` to get {checker}"
        return f"Run `{managers.add_command(project, checker)}`"

    def suitable(self, servers: list[str]) -> list[str]:
        """TypeScript would find fault with all that is Deno's, so it stands in only where it has a config."""
        root = self.project.root
        if not is_for_deno(root):
            return [each for each in servers if each != "deno"]
        return ["deno"] if "deno" in servers and not exists(f"{root}/tsconfig.json") else servers

    def setup(self, server: str) -> ServerSetup:
        if server == "deno":
            return ServerSetup(neighbours=self._neighbours, obstacle="Run the framework's own checker")
        setup = self._with_packages()
        if server == _TAKES_PLUGINS:
            archived = self.archived_package("typescript", server) if self.around.is_trusted else None
            places = {"stand_in": archived and archived.folder}
            setup = structs.replace(setup, scratch=self.scratch(), places=places)
        if server == _TAKES_PLUGINS and is_configured_for_typescript(self.project):
            setup = structs.replace(setup, options={"disableAutomaticTypingAcquisition": True})
        if server != _TAKES_PLUGINS:
            obstacle = f"Run the framework's own checker, or use {_TAKES_PLUGINS} with TypeScript 6 or older"
        elif not self.around.is_trusted:
            obstacle = (
                f"Run the framework's own checker. It is the project's code, and {self.around.distrust}"
            )
        else:
            installed = (
                f"{each}/node_modules" for each in (self._packages_source or self.project).root_folders
            )
            declared = self.requirements(self.project.root)
            found = frameworks.checkers(installed, declared, search_path(self.around.env))
            return structs.replace(
                setup, components=found, scratch=self.scratch(found) if found else setup.scratch
            )
        return structs.replace(setup, obstacle=obstacle)

    def _with_packages(self) -> ServerSetup:
        neighbours = self._neighbours
        if map_file := self._pnp_map:
            return ServerSetup(
                map_file, "Plug'n'Play has installed there", followed=[map_file], neighbours=neighbours
            )
        if not (source := self._packages_source):
            own = _installed(self.project)
            reason = "it lies in the project" if own else ""
            return ServerSetup(own, reason, neighbours=neighbours)
        return ServerSetup(
            _installed(source),
            "this worktree has none, and needs the same packages as the main checkout",
            borrowed_from=source.work_tree,
            packages=[f"{folder}/node_modules" for folder in source.root_folders],
            neighbours=neighbours,
        )


def is_configured_for_typescript(project: Project) -> bool:
    """Whether its nearest config is a tsconfig, and not a jsconfig."""
    for folder in project.root_folders:
        if exists(f"{folder}/tsconfig.json"):
            return True
        if exists(f"{folder}/jsconfig.json"):
            return False
    return False


def is_for_deno(root: str) -> bool:
    return exists(f"{root}/deno.json") or exists(f"{root}/deno.jsonc")


def _installed(project: Project) -> str | None:
    """Tools keep their caches in node_modules, which is no install."""
    folders = (f"{folder}/node_modules" for folder in project.root_folders)
    found = next((each for each in folders if exists(each) and glob(f"{escape(each)}/*")), None)
    # At the top of a workspace, pnpm may have nothing but its store.
    return found or (f"{project.root}/node_modules" if exists(f"{project.root}/node_modules/.pnpm") else None)
