"""A JavaScript project's packages: its own node_modules, or those of the main checkout."""

import functools
import os
import re
from glob import escape, glob

from msgspec import structs

from lspfleet.config.ecosystem import Ecosystem, ServerSetup
from lspfleet.config.project import Project, search_path
from lspfleet.files import checkouts
from lspfleet.files.manifests import field
from lspfleet.files.paths import exists
from lspfleet.languages.typescript import frameworks

_TABLES = ("peerDependencies", "optionalDependencies", "devDependencies", "dependencies")
_BY_PATH = ("file:", "link:", "portal:")
_MANAGERS = {"pnpm-lock.yaml": "pnpm", "pnpm-workspace.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun"}
_TAKES_PLUGINS = "typescript-language-server"


class NodeEcosystem(Ecosystem):
    """Finds the node_modules of a project, and the checkers for its components."""

    manifest_names = ("package.json",)
    lock_names = ("pnpm-lock.yaml", "package-lock.json", "yarn.lock", "bun.lock", "npm-shrinkwrap.json")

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
            references = (
                each.get("path") for each in field(config, "references", list) if isinstance(each, dict)
            )
            aliases = field(config, "compilerOptions.paths", dict).values()
            targets = [*references, *(each for alias in aliases if isinstance(alias, list) for each in alias)]
            base = os.path.join(folder, field(config, "compilerOptions.baseUrl", str))
            paths += [os.path.join(base, each.partition("*")[0]) for each in targets if isinstance(each, str)]
        real = (os.path.realpath(path) for path in paths)
        folders = (path if os.path.isdir(path) else os.path.dirname(path) for path in real if exists(path))
        return [
            each for each in folders if "/node_modules/" not in each and not checkouts.is_within(each, folder)
        ]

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
        if any(exists(f"{folder}/{package}") for folder in self.package_folders()):
            return None
        asked = (self.requirements(folder).get(package, "") for folder in self.project.folders)
        found = re.fullmatch(r"\^(\d+)\..*|~(\d+\.\d+)\..*|(\d[\d.]*)", next(filter(None, asked), ""))
        return found[found.lastindex or 0] if found else None

    def lacks(self, module: str) -> bool:
        name = "/".join(module.split("/")[: 2 if module.startswith("@") else 1])
        is_declared = any(name in self.requirements(folder) for folder in self.project.folders)
        return is_declared and not any(exists(f"{folder}/{name}") for folder in self.package_folders())

    def install_command(self, package: str) -> str:
        manager = self.manager(self.project)
        if any(package in self.requirements(folder) for folder in self.project.folders):
            return f"{manager} install"
        at_top = " -w" if exists(f"{self.project.root}/pnpm-workspace.yaml") else ""
        return f"{manager} {'install' if manager == 'npm' else 'add'} -D{at_top} {package}"

    @functools.cached_property
    def _packages_source(self) -> Project | None:
        return (
            self.main_with_same_packages
            if not _installed(self.project)
            and self.main_with_same_packages
            and _installed(self.main_with_same_packages)
            else None
        )

    @staticmethod
    def manager(project: Project) -> str:
        markers = (
            (f"{each}/{name}", tool) for each in project.root_folders for name, tool in _MANAGERS.items()
        )
        return next((tool for marker, tool in markers if exists(marker)), "npm")

    @classmethod
    def remedy_for(cls, extension: str, project: Project) -> str | None:
        """How to get the checker for such components."""
        if not (framework := frameworks.FRAMEWORKS.get(extension)):
            return None
        manager = cls.manager(project)
        checker = framework.checkers[0]
        if checker in cls.requirements(project.root):
            return f"Run `{manager} install` to get {checker}"
        at_top = " -w" if exists(f"{project.root}/pnpm-workspace.yaml") else ""
        return f"Run `{manager} {'install' if manager == 'npm' else 'add'} -D{at_top} {checker}`"

    def suitable(self, servers: list[str]) -> list[str]:
        """TypeScript would find fault with all that is Deno's, so it stands in only where it has a config."""
        root = self.project.root
        if not is_for_deno(root):
            return [each for each in servers if each != "deno"]
        return ["deno"] if "deno" in servers and not exists(f"{root}/tsconfig.json") else servers

    def setup(self, server: str) -> ServerSetup:
        if server == "deno":
            neighbours = self.all_uses(self.project.root)
            return ServerSetup(neighbours=neighbours, obstacle="Run the framework's own checker")
        setup = self._with_packages()
        if server == _TAKES_PLUGINS:
            setup = structs.replace(setup, scratch=self.scratch())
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
            return structs.replace(setup, components=found, scratch=self.scratch(found))
        return structs.replace(setup, obstacle=obstacle)

    def _with_packages(self) -> ServerSetup:
        neighbours = self.all_uses(self.project.root)
        if not (source := self._packages_source):
            own = _installed(self.project)
            return ServerSetup(own, "it lies in the project" if own else "", neighbours=neighbours)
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
