"""What TypeScript cannot see: packages that are missing, unbuilt or another checkout's, and stray files."""

import asyncio
import functools
import os
import re
from collections.abc import Collection, Iterator

from lspfleet.base.positions import Lines, to_path
from lspfleet.base.tolerance import tolerating
from lspfleet.config.catalog import Language
from lspfleet.config.project import Project
from lspfleet.errors import Unavailable
from lspfleet.files import checkouts
from lspfleet.files.manifests import field
from lspfleet.files.paths import folder_and_parents, text_or_empty
from lspfleet.findings.answer import Answer
from lspfleet.languages.typescript import managers, packages, pnp
from lspfleet.languages.typescript.coverage import ProgramCoverage
from lspfleet.languages.typescript.ecosystem import NodeEcosystem, is_for_deno
from lspfleet.languages.typescript.unread_components import (
    UnreadComponents,
    has_old_route_types,
    pending_generator,
)
from lspfleet.protocol.results import Diagnostic
from lspfleet.workers.check.blind_spots import BlindSpot, BlindSpotFinder, Edits
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.check.diagnostics import marked_text
from lspfleet.workers.lsp.rpc import ResponseError

_NO_MODULE = frozenset({"2307", "2792", "2882"})
_NO_TYPES = frozenset({"7016"})
_NO_MEMBER = frozenset({"2305", "2614"})
# The globals of Node, of a test runner or of JSX are unknown.
_NO_GLOBALS = frozenset({"2580", "2582", "2591", "2593", "2688", "2867", "2868", "2875", "7026"})
# A value has no type, since what would give it one is missing.
UNTYPED = frozenset({"2347", "2578", "7006", "7019", "7031", "18046"})
# Which syntax and which libraries there are is for a tsconfig to say.
_BY_OPTIONS = frozenset(
    {"1192", "1206", "1259", "1323", "1343", "1375", "1378", "1470", "2550", "2583", "2584", "2686", "2732"}
    | {"2802", "2874", "5097", "6142", "17004"}
)
_PACKAGES = Language(extensions=[], servers=[], root_markers=["package.json"])
_NODE_MODULE = re.compile(r"node:|(?:assert|child_process|crypto|events|fs|https?|os|path|stream|url|util)\b")


class TypeScriptBlindSpots(BlindSpotFinder):
    """Finds imports that lead nowhere or to the wrong code, and files that no tsconfig has."""

    def __init__(self, coverage: Coverage) -> None:
        super().__init__(coverage)
        self._top = self._project.work_tree
        self._scan = self._checker.barrier.scan
        self._borrowed_from = (
            self._launch.setup.borrowed_from if self._checker.strategy.borrows_packages else None
        )
        self._unread = UnreadComponents(self._launch, self._scan)
        # By path, the nearest tsconfig of a file that none includes.
        self._strays: dict[str, str] = {}
        # By the importer's folder and a package's name, the file that the server resolves it to.
        self._resolved: dict[tuple[str, str], str | None] = {}
        # For one state of the disk: which of those hold, the workspace's packages, and the stale ones.
        self._generation = -1
        self._asked: set[tuple[str, str]] = set()
        self._members: dict[str, str] | None = None
        self._stale: dict[str, bool] = {}

    async def prepare(self, paths: Collection[str]) -> None:
        for path in filter(self._checker.documents.language, paths):
            async with self._checker.turn():
                with tolerating(Unavailable, ResponseError):
                    await self._prepare(path)

    async def _prepare(self, path: str) -> None:
        self._strays.pop(path, None)
        config = (
            await self._coverage.left_out_by(path) if isinstance(self._coverage, ProgramCoverage) else None
        )
        # JavaScript outside a tsconfig has no types to check.
        if config and not path.endswith((".js", ".mjs", ".cjs")):
            self._strays[path] = config
        self._refresh()
        folder = os.path.dirname(path)
        for name, *_ in packages.imports(text_or_empty(path)):
            if (folder, name) not in self._asked and self._may_mislead(name, folder):
                self._resolved[folder, name] = await self._resolve(path, name)
                self._asked.add((folder, name))

    def _refresh(self) -> None:
        if self._generation != self._checker.cache.generation:
            self._generation = self._checker.cache.generation
            self._members = None
            self._stale.clear()
            self._asked.clear()

    def _may_mislead(self, name: str, folder: str) -> bool:
        real = self._located(name, folder)
        return bool(real and (self._is_foreign(real) or self._output_of(real)))

    async def _resolve(self, path: str, name: str) -> str | None:
        """A tsconfig can send the name to the package's source, so only the server knows."""
        with self._checker.documents.using(path, briefly=True) as document:
            for offset in [at for each, at, _ in packages.imports(document.text) if each == name][:1]:
                lines = self._checker.session.lines(document.text)
                place = {"textDocument": {"uri": document.uri}, "position": lines.position(offset)}
                match await self._checker.session.rpc.request("textDocument/definition", place):
                    case [{"uri": str(uri)} | {"targetUri": str(uri)}, *_]:
                        return to_path(uri)
        return None

    def unresolved(self, answer: Answer) -> list[tuple[str, Diagnostic]]:
        return self._marked(answer, _NO_MODULE)

    def may_mean(self, module: str, importer: str, path: str) -> bool:
        """An alias that only a bundler knows, such as "~/util"."""
        stem = re.sub(r"(?:/index)?(?:\.d)?\.\w+$", "", path)
        tail = re.sub(r"^[@~#$]\w*/|\.[cm]?[jt]sx?$", "", module)
        return module.startswith(("@/", "~", "#", "$")) and stem.endswith(f"/{tail}")

    def _marked(self, answer: Answer, codes: frozenset[str]) -> list[tuple[str, Diagnostic]]:
        failed = [each for each in answer.diagnostics if each["code"] in codes]
        lines = Lines(answer.text if failed else "")
        return [(marked_text(each, lines).strip("\"'"), each) for each in failed]

    def examine(self, path: str, answer: Answer, edits: Edits) -> BlindSpot | None:
        self._refresh()
        spots = [*self._of_deno(answer), *self._of_frameworks(path, answer)]
        spots += [*self._missing(path, answer), *self._misleading(path, answer)]
        if config := self._strays.get(path):
            reason = (
                "no tsconfig includes it, so it was checked with default options, not the project's."
                f' Add it to "include" in {self._shown(config)}'
            )
            excused = with_codes(answer, _NO_GLOBALS | _NO_TYPES | UNTYPED | _BY_OPTIONS)
            excused += [each for module, each in self.unresolved(answer) if not module.startswith(".")]
            spots.append(BlindSpot(reason, excused))
        return (
            BlindSpot(spots[0].reason, [each for spot in spots for each in spot.excused]) if spots else None
        )

    def lacks(self) -> str | None:
        for folder in {self._launch.root, *self._workspace().values()}:
            tables = (
                field(f"{folder}/package.json", table, dict) for table in ("dependencies", "devDependencies")
            )
            is_member = Project(folder, self._project.language).root == self._launch.root
            if is_member and not all(self._located(name, folder) for table in tables for name in table):
                return self._needs_install()
        return None

    def _of_deno(self, answer: Answer) -> Iterator[BlindSpot]:
        """TypeScript stands in for Deno in a project that has a config for each."""
        if not (answer.diagnostics and is_for_deno(self._launch.root)):
            return
        excused = [each for module, each in self.unresolved(answer) if not module.startswith(".")]
        excused += with_codes(answer, _NO_GLOBALS | _BY_OPTIONS)
        excused += [
            each for each in answer.diagnostics if re.search("'(?:Deno|ImportMeta)'", each["message"])
        ]
        if excused:
            reason = (
                f"the project is for Deno, whose names and imports {self._name} does not know."
                " Install it with `npm install -g deno`"
            )
            yield BlindSpot(reason, excused + with_codes(answer, UNTYPED))

    def _of_frameworks(self, path: str, answer: Answer) -> Iterator[BlindSpot]:
        for each in with_codes(answer, _NO_MODULE | _NO_TYPES | _NO_MEMBER):
            # Only the message has the module where a member is marked, or where the import is generated.
            module = next(iter(re.findall(r"""[mM]odule '"?([^'"]+)""", each["message"])), "")
            # A project may declare all its components alike, as "*.vue" with nothing but a default export.
            is_alike = module.startswith("*.") and self._unread.reason(module)
            if is_alike or self._unread.is_meant_by(module, path):
                yield BlindSpot(self._unread.reason(module), [each, *with_codes(answer, UNTYPED)])
            elif (program := pending_generator(module, self._home_of(path))) and self._has(program, path):
                yield BlindSpot(self._needs_sync(program, path), [each, *with_codes(answer, UNTYPED)])
        if "/+" in path and has_old_route_types(path, self._home_of(path)):
            excused = _touching(answer, ["$types", "data", "form", "parent"]) + with_codes(answer, UNTYPED)
            yield BlindSpot(self._needs_sync("svelte-kit", path), excused)

    def _home_of(self, path: str) -> str:
        return Project(os.path.dirname(path), _PACKAGES).root

    def _needs_sync(self, program: str, path: str) -> str:
        command = managers.run_command(self._project, f"{program} sync")
        cause = f"the types that {program} generates are missing or old, so no use of them is checked"
        return f"{cause}. {self._run(command, self._home_of(path))}"

    def _has(self, program: str, path: str) -> bool:
        return self._located(f".bin/{program}", os.path.dirname(path)) is not None

    def _missing(self, path: str, answer: Answer) -> Iterator[BlindSpot]:
        if not (found := with_codes(answer, _NO_MODULE | _NO_TYPES | _NO_GLOBALS)):
            return
        folder = os.path.dirname(path)
        declared = packages.declared(Project(folder, self._project.language).folders)
        absent = {name for name in declared if not self._located(name, folder)}
        lacks_types = any(name.startswith("@types/") for name in absent)
        excused = [each for each in found if each["code"] in _NO_GLOBALS and lacks_types]
        for module, each in self._marked(answer, _NO_MODULE | _NO_TYPES):
            name = packages.package_name(module) or ""
            real = self._located(name, folder) if name else None
            types = name.lstrip("@").replace("/", "__")
            is_nodes = "@types/node" in absent and _NODE_MODULE.match(module)
            if (
                name in absent
                or f"@types/{types}" in absent
                or is_nodes
                or (name in self._workspace() and not real)
            ):
                excused.append(each)
            elif real and (output := self._output_of(real)) and self._is_stale(real, output):
                yield BlindSpot(self._needs_build(real), [each, *with_codes(answer, UNTYPED)])
        if excused:
            yield BlindSpot(self._needs_install(), excused + with_codes(answer, UNTYPED))

    def _misleading(self, path: str, answer: Answer) -> Iterator[BlindSpot]:
        folder = os.path.dirname(path)
        for name, _, bound in packages.imports(answer.text or text_or_empty(path)) if self._resolved else ():
            if not ((file := self._resolved.get((folder, name))) and (real := self._located(name, folder))):
                continue
            if self._is_foreign(file):
                reason = self._needs_own_copy()
            elif (
                (output := self._output_of(real)) and file.startswith(output) and self._is_stale(real, output)
            ):
                reason = self._needs_build(real)
            else:
                continue
            yield BlindSpot(reason, _touching(answer, [name, *bound]))

    async def beyond(self, edits: Edits) -> dict[str, str]:
        self._refresh()
        found: dict[str, str] = {}
        for name, package in self._workspace().items():
            output = packages.output_folder(package)
            edited = [path for path in edits if self._package_of(path) == package]
            if any(packages.is_built_from(path, package, output or f"{package}/dist") for path in edited):
                for user in await asyncio.to_thread(self._users, name, package):
                    if reason := self._why_unseen(name, package, user):
                        found[user] = reason
        return await asyncio.to_thread(self._unread_users, edits) | found

    def _unread_users(self, edits: Edits) -> dict[str, str]:
        """A component needs no import to use a module, but its package must depend on the module's."""
        edited = {self._package_of(path) for path in edits}

        @functools.cache
        def may_use(package: str | None) -> bool:
            if package is None or not edited.isdisjoint([None, self._launch.root]):
                return True
            used = [package]
            for each in used:
                named = (self._workspace().get(name) for name in NodeEcosystem.requirements(each))
                by_path = map(self._package_of, NodeEcosystem.uses(each))
                used += {other for other in (*named, *by_path) if other and other not in used}
            return not edited.isdisjoint(used)

        return self._unread.by_reason(
            [path for path in self._unread.files() if may_use(self._package_of(path))]
        )

    def _users(self, name: str, package: str) -> set[str]:
        members = [each for each in {*self._workspace().values(), self._launch.root} if each != package]
        users = {each for each in members if name in NodeEcosystem.requirements(each)}
        if self._located(name, self._launch.root) != package and not users:
            return set(filter(None, map(self._package_of, self._importers(name)))) - {package}
        return users

    def _importers(self, name: str) -> Iterator[str]:
        for path in self._scan.files(tuple(self._checker.documents.languages)):
            if name in (text := text_or_empty(path)) and any(
                each[0] == name for each in packages.imports(text)
            ):
                yield path

    def _why_unseen(self, name: str, package: str, user: str) -> str | None:
        output = packages.output_folder(package)
        if not isinstance(self._coverage, ProgramCoverage) or self._coverage.reads_source(
            user, package, but=output
        ):
            return None
        if not (real := self._located(name, user)):
            return self._needs_install()
        if self._is_foreign(real):
            return self._needs_own_copy()
        return self._needs_build(package) if real == package and output else None

    def _workspace(self) -> dict[str, str]:
        if self._members is None:
            manifests = self._scan.files(("package.json",))
            manifests += [f"{folder}/package.json" for folder in self._launch.setup.neighbours]
            self._members = {
                name: os.path.dirname(each) for each in manifests if (name := field(each, "name", str))
            }
        return self._members

    def _package_of(self, path: str) -> str | None:
        holders = (each for each in self._workspace().values() if checkouts.is_within(path, each))
        return max(holders, key=len, default=None)

    def _located(self, name: str, folder: str) -> str | None:
        if self._archived is not None:
            is_there = name in self._archived and self._launch.setup.places.get("stand_in")
            return (
                self._workspace().get(name, f"{self._launch.root}/node_modules/{name}") if is_there else None
            )
        return packages.located(name, folder, self._top, self._borrowed_from)

    @functools.cached_property
    def _archived(self) -> dict[str, pnp.LockedPackage] | None:
        """What Plug'n'Play has installed, if that is used. The server is replaced when it changes."""
        map_file = pnp.map_of(self._project)
        return pnp.installed(map_file) if map_file else None

    def _is_foreign(self, real: str) -> bool:
        """A nested worktree finds the main checkout's node_modules above itself."""
        main_project = self._project.in_main_checkout
        if not (main_project and checkouts.top_of(real) == main_project.work_tree):
            return False
        return "/node_modules/" not in real or not self._launch.setup.borrowed_from

    def _output_of(self, real: str) -> str | None:
        return None if "/node_modules/" in real else packages.output_folder(real)

    def _is_stale(self, package: str, output: str) -> bool:
        if package not in self._stale:
            extensions = tuple(self._checker.documents.languages)
            self._stale[package] = packages.is_stale(
                package, output, self._scan.files_in(package, extensions)
            )
        return self._stale[package]

    def _install(self) -> str:
        return self._run(f"{managers.manager_of(self._project)} install", self._launch.root)

    def _needs_install(self) -> str:
        if self._archived is not None and not self._launch.setup.places.get("stand_in"):
            cause = f"{self._name} cannot read the archives of Plug'n'Play, so it checks no use of a package"
            return (
                f"{cause}. It needs Yarn's own copy of TypeScript 6 or older. Run `yarn add -D typescript@6`"
            )
        why_not = (
            ""
            if self._launch.setup.environment
            else self._why_not_borrowed(NodeEcosystem.disagreement(self._project))
        )
        cause = f"packages that the project uses are not installed here{why_not}"
        return f"{cause}, so {self._name} checks no use of them. {self._install()}"

    def _needs_own_copy(self) -> str:
        cause = f"{self._name} finds packages in the main checkout, and not in this worktree"
        return f"{cause}, so their uses are checked against other code. {self._install()}"

    def _needs_build(self, package: str) -> str:
        name = field(f"{package}/package.json", "name", str)
        cause = f"{name} is used through its built files, which lag behind its source"
        return f"{cause}, so its uses are unchecked until it is built. {self._build(package)}"

    def _build(self, package: str) -> str:
        """A workspace may have one script that builds all its packages."""
        top = self._project.top
        for folder in (each for each in folder_and_parents(package) if checkouts.is_within(each, top)):
            if field(f"{folder}/package.json", "scripts.build", str):
                return self._run(f"{managers.manager_of(self._project)} run build", folder)
        return self._run("tsc", package)


def with_codes(answer: Answer, codes: frozenset[str]) -> list[Diagnostic]:
    return [each for each in answer.diagnostics if each["code"] in codes]


def _touching(answer: Answer, names: list[str]) -> list[Diagnostic]:
    """The type errors whose line or message has one of these names."""
    pattern = re.compile(rf"(?<![\w$])(?:{'|'.join(map(re.escape, names))})(?![\w$])")
    lines = Lines(answer.text)
    typed = (each for each in answer.diagnostics if not re.fullmatch(r"1\d{3}", each["code"] or ""))
    return [each for each in typed if pattern.search(f"{lines.line(each['line'])} {each['message']}")]
