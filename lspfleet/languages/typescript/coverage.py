"""Which files TypeScript covers, and its answer for each from the programs that hold it."""

import asyncio
import os
import re
from collections.abc import Collection, Iterable
from typing import Any

from lspfleet.base.positions import to_uri
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.files import sources
from lspfleet.files.checkouts import is_within
from lspfleet.findings.answer import Answer
from lspfleet.languages.typescript import components
from lspfleet.languages.typescript.compiler import Compiler
from lspfleet.languages.typescript.programs import LoadedPrograms, is_in_node_modules
from lspfleet.languages.typescript.tsc_api import TscApi
from lspfleet.languages.typescript.tsconfigs import has_references, nearest_config, nearest_configs
from lspfleet.languages.typescript.tsserver import Tsserver, with_compiler_plugin
from lspfleet.workers.check.coverage import NOTHING, Coverage, NotCovered
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.freshness.strategies import RawDiagnostics
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.process.tree import ProcessTree
from lspfleet.workers.sync.documents import Overlay

_FILES_PER_HEAP_ALLOWANCE = 400
_MOST_HEAP_ALLOWANCES = 4
_MOST_PROGRAMS_OF_A_FILE = 3
_CONFIG_ERROR = re.compile(r"(?:(.*\.json)\((\d+),(\d+)\): )?error TS(\d+): (.*)")


class ProgramCoverage(Coverage):
    """Covers the files of each tsconfig's program. Its subclasses say how a server is asked."""

    def __init__(self, checker: Checker, tree: ProcessTree, compiler: Compiler) -> None:
        super().__init__(checker, tree)
        self.programs = LoadedPrograms(checker, compiler, self._config_of, self._list)
        # By config and then by path, the findings in the JSON files that its program reads.
        self._json_items: dict[str, dict[str, list[Any]]] = {}

    async def _config_of(self, path: str) -> str | None:
        """The server's word on which program the file belongs to."""
        raise NotImplementedError

    async def _list(self, config: str, member: str) -> list[str]:
        """The program's files, with the configs that have findings. It also fills in `_json_items`."""
        raise NotImplementedError

    async def left_out_by(self, path: str) -> str | None:
        """The nearest config, if the file is in no program. Otherwise it learns what that program reads."""
        # No config can include a script without an extension.
        if not (path.endswith(self._extensions) and (near := nearest_config(path))):
            return None
        return None if await self.programs.load_own(path) else near

    def config_for(self, path: str) -> str | None:
        return self.programs.configs.get(path)

    def reads_source(self, user: str, package: str, *, but: str | None) -> bool:
        """Whether a program in the folder `user` has files of the package."""

        def is_source(path: str) -> bool:
            is_output = bool(but and is_within(path, but))
            return is_within(path, package) and path.endswith(self._extensions) and not is_output

        return any(
            is_within(config, user) and not is_within(config, package) and any(map(is_source, program.files))
            for config, program in self.programs.by_config.items()
        )

    async def files(self, edited: Collection[str] | None) -> list[str]:
        own = await asyncio.to_thread(self._scan.files, self._extensions)
        await self.programs.load_all()
        if not any((await asyncio.to_thread(nearest_configs, own)).values()):
            return own  # without a config, they are checked as an editor would
        # A referenced project may be listed by its output, although the server reads its source.
        reached = (
            program.files
            for config, program in self.programs.by_config.items()
            if edited is None or not program.files.isdisjoint(edited) or has_references(config)
        )
        return self._by_program(set[str]().union(*reached))

    async def covered_among(self, paths: Collection[str]) -> list[str]:
        own = [path for path in paths if path in self.programs.homes]
        await self.programs.load_those_of(own)
        return self._by_program(own)

    def _by_program(self, paths: Iterable[str]) -> list[str]:
        return sorted(paths, key=lambda path: (self.programs.homes[path], path))

    def has_further_judges(self, path: str) -> bool:
        return bool(self.programs.other_judges(path)) or self.programs.may_have_unloaded_judge(path)

    @property
    def is_whole(self) -> bool:
        return not self.programs.lacks_main

    async def answer(self, path: str, overlay: Overlay, *, anew: bool = False) -> Answer:
        """With what the file's other programs find, in places where its own finds nothing."""
        if not overlay and self.programs.may_have_unloaded_judge(path):
            self.checker.documents.present({})
            await self.programs.load_for([path], with_all_files=False)
        own = await super().answer(path, overlay, anew=anew)
        documents = self.checker.documents
        if not (documents.language(path) and (others := self.programs.other_judges(path))):
            return own
        documents.present(overlay)
        text = overlay[path] if path in overlay else documents.decode(path, sources.read_bytes(path))
        found = list(own.diagnostics)
        for config in others:
            converted = self.checker.convert(RawDiagnostics(await self._items_in(config, path)), path, text)
            known = {(each["line"], each["column"]) for each in found}
            found += [each for each in converted if (each["line"], each["column"]) not in known]
        if len(found) == len(own.diagnostics):
            return own
        return Answer(sorted(found, key=lambda each: (each["line"], each["column"])), text, own.doubt)

    async def _items_in(self, config: str, path: str) -> list[Any]:
        compiler = self.programs.compiler_for(config)
        try:
            return await compiler.diagnostics(path, config)
        except (ResponseError, Unavailable):
            if path in (await compiler.program(config)).files:
                raise
            return []

    async def _ask_unopened(self, path: str) -> Answer | None:
        if self.checker.documents.language(path):
            return await super()._ask_unopened(path)
        items = self._json_items.get(self.programs.homes.get(path, ""), {}).get(path)
        return self._convert(path, items) if items else NOTHING

    async def _ask_opened(self, path: str, overlay: Overlay) -> Answer:
        with self.checker.documents.using(path, briefly=True):
            if path in self.programs.homes and path not in overlay and not await self._config_of(path):
                raise NotCovered
            return await super()._ask_opened(path, overlay)


class TsserverCoverage(ProgramCoverage):
    """Asks tsserver for its programs."""

    def __init__(self, checker: Checker, tree: ProcessTree) -> None:
        self._tsserver = Tsserver(checker.session, checker.crash)
        super().__init__(checker, tree, self._tsserver)

    def fit_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """tsserver aborts when the types of a whole program outgrow its heap."""
        setup = self._session.launch.setup
        options = components.with_plugin(options, setup)
        options = with_compiler_plugin(options, setup.scratch) if setup.scratch else options
        if not isinstance(allowance := options.get("maxTsServerMemory"), int):
            return options
        # Each program works out the types of the files that it holds for itself.
        programs = len(self._scan.files(("tsconfig.json",)))
        files = len(self._scan.files(self._extensions)) * min(max(programs, 1), _MOST_PROGRAMS_OF_A_FILE)
        count = 1 + files // _FILES_PER_HEAP_ALLOWANCE
        return options | {"maxTsServerMemory": allowance * min(count, _MOST_HEAP_ALLOWANCES)}

    async def _config_of(self, path: str) -> str | None:
        with self.checker.documents.using(path, briefly=True) as document:
            config, _ = await self._tsserver.project_of(document.uri, with_files=False)
        return config if os.path.isfile(config) else None

    async def _list(self, config: str, member: str) -> list[str]:
        with self.checker.documents.using(member, briefly=True) as document:
            _, files = await self._tsserver.project_of(document.uri, with_files=True)
            found = self._json_items[config] = {config: await self._tsserver.config_diagnostics(config)}
            for path in files:
                if path.endswith(".json") and path != config and not is_in_node_modules(path):
                    with tolerating(ResponseError, Unavailable):  # the base of a config is only listed
                        found[path] = await self._tsserver.diagnostics(path, config)
        return [*files, *found]

    async def _items(self, path: str) -> list[Any] | None:
        # It fails if the program is not loaded, and the file is then opened.
        return (
            await self._tsserver.diagnostics(path, self.programs.homes[path])
            if path in self.programs.homes
            else None
        )


class TscCoverage(ProgramCoverage):
    """Asks TypeScript 7 for its programs. Its server cannot list one, so its command line does.

    Needed by tsc 7.1.2.
    """

    def __init__(self, checker: Checker, tree: ProcessTree) -> None:
        super().__init__(checker, tree, TscApi(checker, tree.server.temporary))

    async def _config_of(self, path: str) -> str | None:
        found = await self._session.rpc.request("custom/projectInfo", {"textDocument": {"uri": to_uri(path)}})
        return found.get("configFilePath") or None

    async def _list(self, config: str, member: str) -> list[str]:
        program = self._session.launch.server.command[0]
        command = [program, "--project", config, "--listFilesOnly", "--pretty", "false"]
        lines = (await self.tree.output_of(command)).splitlines()
        if not (files := [line for line in lines if line.startswith("/")]):
            raise Unavailable(f"tsc lists no files for {config}: {' '.join(lines)[:200]}")
        found = self._json_items[config] = {}
        for error in filter(None, map(_CONFIG_ERROR.fullmatch, lines)):
            path = os.path.normpath(os.path.join(self._session.launch.root, error[1] or config))
            found.setdefault(path, []).append(_item(*error.groups()[1:]))
        return [*files, config, *found]

    async def _items(self, path: str) -> list[Any] | None:
        if path not in self.programs.homes:
            return None
        items = await self._session.pull(to_uri(path))
        # With the old text, the file may be outside the program.
        if items and self.checker.documents.has_overlay and not await self._config_of(path):
            raise NotCovered
        return items


def _item(line: str | None, column: str | None, code: str, message: str) -> Any:
    place = {"line": int(line or 1) - 1, "character": int(column or 1) - 1}
    return {"range": {"start": place, "end": place}, "code": code, "message": message, "source": "ts"}
