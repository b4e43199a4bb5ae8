"""TypeScript and JavaScript, with Vue, Svelte and Astro: tsserver, tsc, Deno, ESLint, biome and oxlint."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from lspfleet.files.manifests import field, strings, within
from lspfleet.languages.interface import LanguageSupport, WorkspaceMembers
from lspfleet.languages.typescript import frameworks
from lspfleet.languages.typescript.ecosystem import NodeEcosystem

if TYPE_CHECKING:
    from lspfleet.checks.tasks import TaskRunner
    from lspfleet.config.launch import Launch
    from lspfleet.config.project import Project
    from lspfleet.protocol.results import Diagnostic, ErrorKind
    from lspfleet.workers.check.blind_spots import BlindSpotFinder
    from lspfleet.workers.check.coverage import Coverage
    from lspfleet.workers.check.reach import ReachAnalysis
    from lspfleet.workers.freshness.strategies import Strategy
    from lspfleet.workers.process.downloader import Downloader
    from lspfleet.workers.refactoring.move import MoveDrafter
    from lspfleet.workers.refactoring.rename import RenameDrafter

# TypeScript numbers its syntax errors from 1000.
_SYNTAX_CODE = re.compile(r"1\d{3}")
_DEFAULT_EXPORT = re.compile(r"\b(?:export\s+default|as\s+default|module\.exports\s*=|export\s*=)")
# By the name of a workspace's marker, the keys under which it may list its members.
_MEMBER_KEYS = {
    "pnpm-workspace.yaml": ("packages",),
    "package.json": ("workspaces", "workspaces.packages"),
    "lerna.json": ("packages",),
    "nx.json": (),
    "deno.json": ("workspace", "workspace.members"),
    "deno.jsonc": ("workspace", "workspace.members"),
}

_IMPORTED = re.compile(r"""(?:from|import|require)[ (]*+["']((?:@[\w.-]+/)?\w[\w.-]*)""")


class Support(LanguageSupport):
    """What is particular to TypeScript and JavaScript."""

    alias = "node"
    package_endings = (".ts", ".mts", ".cts")
    search_path_files = ("/package.json", "config.json", "/tsconfig.base.json")
    declaration_endings = (".d.ts", ".d.mts", ".d.cts")
    # It suggests a spelling for only the first ten unknown names that it meets.
    # Needed by TypeScript 5.9.3.
    suggestion_codes: ClassVar[Mapping[str, str]] = {"2552": "2304", "2833": "2503"}
    imports_name_files = True
    source_lists = ("package.json",)

    launchers: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **dict.fromkeys(("npx", "npm exec", "bunx", "bun x", "bun run"), ("-p", "--package")),
        **dict.fromkeys(("pnpm exec", "pnpm dlx", "pnpm", "yarn run", "yarn exec", "yarn"), ()),
        "cross-env": (),
        "dotenv": ("-e", "-c"),
    }

    def task_runners(self) -> list[type[TaskRunner]]:
        from lspfleet.languages.typescript.scripts import PackageScripts

        return [PackageScripts]

    def ecosystem(self) -> type[NodeEcosystem]:
        return NodeEcosystem

    def workspace_members(self, marker: str) -> WorkspaceMembers | None:
        places = _MEMBER_KEYS.get(os.path.basename(marker))
        if places is None:
            return None
        patterns = [each for keys in places for each in strings(field(marker, keys, list))]
        included = [each for each in patterns if not each.startswith("!")]
        return WorkspaceMembers(included, [each[1:] for each in patterns if each.startswith("!")])

    def remedy_for_component(self, extension: str, project: Project) -> str:
        return NodeEcosystem.remedy_for(extension, project) or super().remedy_for_component(
            extension, project
        )

    def linked_configs(self, config: str) -> list[str]:
        """The projects that a tsconfig refers to."""
        names = (within(each, "path", str) for each in field(config, "references", list))
        paths = (os.path.normpath(os.path.join(os.path.dirname(config), name)) for name in names)
        return list(filter(os.path.isfile, paths))

    def strategies(self) -> Mapping[str, type[Strategy]]:
        from lspfleet.languages.typescript.biome import Biome
        from lspfleet.languages.typescript.tsserver import TsserverStrategy

        return {"tsserver": TsserverStrategy, "biome": Biome}

    def coverages(self) -> Mapping[str, type[Coverage]]:
        from lspfleet.languages.typescript.coverage import TscCoverage, TsserverCoverage

        return {"tsc": TscCoverage, "tsserver": TsserverCoverage}

    def downloader(self, launch: Launch, temporary: str) -> Downloader | None:
        from lspfleet.languages.typescript.typings import TypingsDownloader

        return TypingsDownloader(launch, temporary) if launch.server.acquires_typings else None

    def error_kind(self, diagnostic: Diagnostic) -> ErrorKind:
        kind = super().error_kind(diagnostic)
        return "syntax" if kind != "import" and _SYNTAX_CODE.fullmatch(diagnostic["code"] or "") else kind

    def blind_spots(self, launch: Launch) -> type[BlindSpotFinder]:
        from lspfleet.languages.typescript.blind_spots import TypeScriptBlindSpots
        from lspfleet.languages.typescript.deno import DenoBlindSpots

        return DenoBlindSpots if launch.name == "deno" else TypeScriptBlindSpots

    def imported_packages(self, text: str) -> set[str]:
        names = set(_IMPORTED.findall(text))
        return names | {f"@types/{name.removeprefix('@').replace('/', '__')}" for name in names}

    def is_well_formed(self, path: str, text: str) -> bool:
        from lspfleet.languages.typescript.syntax import parse

        return bool(parse(path, text))

    def is_private_edit(self, path: str, old: str, new: str) -> bool:
        from lspfleet.languages.typescript.exports import looks_alike

        return looks_alike(path, old, new)

    def reach(self, launch: Launch) -> type[ReachAnalysis] | None:
        from lspfleet.languages.typescript.reach import TypeScriptReachAnalysis

        return TypeScriptReachAnalysis if launch.server.sweep in ("tsc", "tsserver") else None

    def conditional_uses(self, text: str, names: re.Pattern[str]) -> list[int]:
        return []

    def exports_without_a_name(self, line: str) -> bool:
        return bool(_DEFAULT_EXPORT.search(line))

    def escapes_the_search(self, text: str) -> bool:
        """TypeScript does not follow `require` to a module that exports in the modern way.

        Needed by TypeScript 5.9.3, tsc 7.1.2.
        """
        return "require(" in text

    def unfollowed_use(self, path: str, text: str, name: str) -> str | None:
        framework = frameworks.FRAMEWORKS.get(os.path.splitext(path)[1])
        if framework and re.search(framework.unfollowed_form % name, text):
            return framework.unfollowed_place
        if "@angular/core" in text:
            from lspfleet.languages.typescript.angular import has_name_in_a_decorator

            return "in a template or a decorator" if has_name_in_a_decorator(path, text, name) else None
        return None

    def before_start(self, launch: Launch) -> Launch:
        from lspfleet.languages.typescript.borrowing import with_main_checkout

        return with_main_checkout(launch)

    def files_meant_by(self, module: str, importer: str) -> list[str]:
        from lspfleet.languages.typescript.tsconfigs import paths_meant_by

        endings = ("", ".ts", ".tsx", ".d.ts", ".js", "/index.ts", "/index.d.ts", "/index.js")
        stems = (each for path in paths_meant_by(module, importer) for each in (path, self.source_stem(path)))
        return [stem + ending for stem in dict.fromkeys(stems) for ending in endings]

    def source_stem(self, imported: str) -> str:
        return re.sub(r"\.[mc]?jsx?$", "", imported)

    def rename_drafter(self) -> type[RenameDrafter]:
        from lspfleet.languages.typescript.rename import TypeScriptRename

        return TypeScriptRename

    def move_drafter(self) -> type[MoveDrafter]:
        from lspfleet.languages.typescript.move import TypeScriptMove

        return TypeScriptMove
