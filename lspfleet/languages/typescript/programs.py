"""TypeScript covers programs: for each tsconfig, the files that it includes and all that those import."""

import asyncio
import functools
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from lspfleet.base.positions import to_uri
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.files import sources
from lspfleet.files.checkouts import is_within
from lspfleet.files.paths import exists, folder_and_parents, text_or_empty
from lspfleet.findings.answer import Answer
from lspfleet.languages.typescript import components
from lspfleet.languages.typescript.compiler import Compiler
from lspfleet.languages.typescript.exports import Output
from lspfleet.languages.typescript.tsc_api import TscApi
from lspfleet.languages.typescript.tsserver import Tsserver, with_compiler_plugin
from lspfleet.workers.check.coverage import NOTHING, Coverage, Uncovered
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.freshness.strategies import Findings
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.process.tree import ProcessTree
from lspfleet.workers.sync.answer_cache import ABSENT
from lspfleet.workers.sync.documents import Overlay

_CONFIGS = ("tsconfig.json", "jsconfig.json")
_FILES_PER_HEAP_ALLOWANCE = 400
_MOST_HEAP_ALLOWANCES = 4
_MOST_PROGRAMS_OF_A_FILE = 3
# The compiler options that say where files are and what is emitted, and not what is an error.
_ABOUT_PLACES = re.compile(r"(?i)dir|file|path|url|map|emit|^declaration$|composite|incremental|plugins")
_CONFIG_ERROR = re.compile(r"(?:(.*\.json)\((\d+),(\d+)\): )?error TS(\d+): (.*)")


class ProgramCoverage(Coverage):
    """Lists the files of each tsconfig's program. Its subclasses say how a server is asked."""

    _compiler: Compiler

    def __init__(self, checker: Checker, tree: ProcessTree) -> None:
        super().__init__(checker, tree)
        # The one that the checker's command reads.
        self._main_config = f"{checker.session.launch.root}/tsconfig.json"
        # By config, a file that belongs to its program. None until they have been looked for.
        self._members: dict[str, str] | None = None
        # By config, the files that its program had when it was last listed, and its compiler options.
        self._held: dict[str, set[str]] = {}
        self._options: dict[str, dict[str, Any]] = {}
        # By config, the generation of the disk for which its program was listed, and the files in it.
        self._programs: dict[str, tuple[int, set[str]]] = {}
        # By path, what `_config_of` said, and the generation for which all of that was last known to hold.
        self._configs: dict[str, str | None] = {}
        self._configs_generation = 0
        # By path, the config of the program in which a sweep asks about it.
        self._homes: dict[str, str] = {}
        # By config and then by path, the findings in the JSON files that its program reads.
        self._json_items: dict[str, dict[str, list[Any]]] = {}

    async def _config_of(self, path: str) -> str | None:
        """The server's word on which program the file belongs to."""
        raise NotImplementedError

    async def _list(self, config: str, member: str) -> list[str]:
        """The program's files. It also fills in `_json_items`."""
        raise NotImplementedError

    async def left_out_by(self, path: str) -> str | None:
        """The nearest config, if the file is in no program. Otherwise it learns what that program reads."""
        # No config can include a script without an extension.
        if not (
            path.endswith(self._extensions) and (near := _nearest_configs([path])[os.path.dirname(path)])
        ):
            return None
        self._forget_what_changed()
        if path not in self._configs:
            self._configs[path] = await self._config_of(path)
        if (config := self._configs[path]) and config not in self._json_items:
            await self._program(config, path)
        return None if config else near

    def config_for(self, path: str) -> str | None:
        return self._configs.get(path)

    def reads_source(self, user: str, package: str, *, but: str | None) -> bool:
        """Whether a program in the folder `user` had files of the package at the last sweep."""
        return any(
            is_within(config, user)
            and not is_within(config, package)
            and any(is_within(each, package) and not (but and is_within(each, but)) for each in files)
            for config, files in self._held.items()
        )

    async def files(self, edited: Collection[str] | None) -> list[str]:
        own = await asyncio.to_thread(self._scan.files, self._extensions)
        nearest = await asyncio.to_thread(_nearest_configs, own)
        if not any(nearest.values()):
            self._homes = {}
            self._members = {}
            return own  # without a config, they are checked as an editor would
        self._forget_what_changed()
        programs = dict[str, set[str]]()
        homes = dict[str, str]()
        members = dict[str, str]()
        # Such a config may leave its files to those that it refers to.
        refers = functools.cache(lambda config: '"references"' in text_or_empty(config))
        for path in own:
            near = nearest[os.path.dirname(path)]
            if not near or (near in programs and not refers(near)) or _are_beside(near, homes.get(path)):
                continue
            if path not in self._configs:
                with tolerating(Unavailable):
                    self._configs[path] = await self._config_of(path)
            if (config := self._configs.get(path)) and config not in programs:
                programs[config] = await self._program(config, path)
                members[config] = path
                _choose_homes(homes, config, programs[config])
        self._homes = homes
        self._members = members
        self._held = dict(programs)
        for config in members.keys() - self._options.keys():
            with tolerating(ResponseError, Unavailable):
                self._options[config] = await self.loaded(config).options(config)
        # A referenced project may be listed by its output, although the server reads its source.
        reached = (
            files
            for config, files in programs.items()
            if edited is None or not files.isdisjoint(edited) or refers(config)
        )
        return sorted(set[str]().union(*reached), key=lambda path: (homes[path], path))

    async def configs(self, edited: Collection[str]) -> list[str]:
        """Those of all programs. They are looked for again only if an edited file may be the first of one."""
        self._forget_what_changed()
        if not self.checker.documents.has_overlay:
            new = [path for path in edited if path not in self._homes and exists(path)]
            owners = {await self._config_of(path) for path in new} - {None}
            members = self._members
            if members is None or not (members.keys() >= owners and all(map(exists, members.values()))):
                await self.files(None)
        return list(self._members or ())

    def loaded(self, config: str) -> Compiler:
        """A server keeps a program only while one of its files is open."""
        with self.checker.documents.using((self._members or {})[config]):
            return self._compiler

    async def outputs(self, config: str, paths: Collection[str]) -> dict[str, Output]:
        """Each without what the program's options would make it hide."""
        options = self._options.get(config, {})
        found = await self.loaded(config).outputs(config, paths)
        for path, output in found.items():
            text = self.checker.documents.overlay.get(path) or text_or_empty(path)
            if options.get("stripInternal") and "@internal" in text:
                output = output._replace(declarations=None)
            marks_elisions = output.marks_elisions and not options.get("removeComments")
            found[path] = output._replace(marks_elisions=marks_elisions)
        return found

    def learn(self, listings: Mapping[str, set[str]]) -> None:
        """These are the files of each config's program now."""
        for config, listed in listings.items():
            files = self._own_among(listed)
            if new := files - self._held.get(config, set()):
                _choose_homes(self._homes, config, new)
                self._held[config] = files | self._held.get(config, set())

    async def covered_among(self, paths: Collection[str]) -> list[str]:
        return sorted(
            (path for path in paths if path in self._homes), key=lambda path: (self._homes[path], path)
        )

    def _other_judges(self, path: str) -> list[str]:
        """The programs that hold the file, besides its own, and that each check it in another way."""
        if len(self._held) < 2 or not (home := self._homes.get(path)):
            return []
        holders = [home, *(config for config, files in self._held.items() if path in files)]
        by_rules = {_rules(self._options[e]): e for e in reversed(holders) if e in self._options}
        judges = [*by_rules.values(), *(config for config in holders if config == self._main_config)]
        return [config for config in dict.fromkeys(judges) if config != home]

    def has_further_judges(self, path: str) -> bool:
        return self._are_programs_unknown or bool(self._other_judges(path))

    @property
    def _are_programs_unknown(self) -> bool:
        """Whether there may be several, which have not been looked for."""
        return self._members is None and len(self._scan.files(_CONFIGS)) > 1

    @property
    def is_whole(self) -> bool:
        """A server loads a config only for a file that has no nearer one."""
        members = self._members
        return not members or self._main_config in members or not exists(self._main_config)

    async def answer(self, path: str, overlay: Overlay, *, anew: bool = False) -> Answer:
        """With what the file's other programs find, in places where its own finds nothing."""
        if self._are_programs_unknown and not overlay:
            self.checker.documents.present({})
            await self.files(None)
        own = await super().answer(path, overlay, anew=anew)
        documents = self.checker.documents
        if not (documents.language(path) and (others := self._other_judges(path))):
            return own
        documents.present(overlay)
        text = overlay[path] if path in overlay else documents.decode(path, sources.read_bytes(path))
        found = list(own.diagnostics)
        for config in others:
            with tolerating(ResponseError, Unavailable):  # under old text, it may be outside that program
                items = await self.loaded(config).diagnostics(path, config)
                known = {(each["line"], each["column"]) for each in found}
                converted = self.checker.convert(Findings(items), path, text)
                found += [each for each in converted if (each["line"], each["column"]) not in known]
        if len(found) == len(own.diagnostics):
            return own
        return Answer(sorted(found, key=lambda each: (each["line"], each["column"])), text, own.doubt)

    def _forget_configs(self) -> None:
        """A JSON file has changed, which may be any program's config."""
        self._members = None
        self._options.clear()

    def _forget_what_changed(self) -> None:
        """A program stays the same while none of its own files changes, and no file comes or goes."""
        replaced = self.checker.cache.replaced_since(self._configs_generation)
        if replaced is None or any(path.endswith(".json") for path in replaced):
            self._forget_configs()
        if self._rewritten_since(self._configs_generation) is None:
            self._configs.clear()
        self._configs_generation = self.checker.cache.generation
        for config, (generation, files) in list(self._programs.items()):
            if (rewritten := self._rewritten_since(generation)) is None or not files.isdisjoint(rewritten):
                del self._programs[config]

    def _rewritten_since(self, generation: int) -> Collection[str] | None:
        """None if anything else has happened that may change a program."""
        if (replaced := self.checker.cache.replaced_since(generation)) is None:
            return None
        for path, digest in replaced.items():
            came_or_went = path.endswith(self._extensions) and (digest == ABSENT or not exists(path))
            if came_or_went or path.endswith(".json"):
                return None
        return replaced

    async def _program(self, config: str, member: str) -> set[str]:
        if config not in self._programs:
            generation = self.checker.cache.generation
            listed = await self._list(config, member)
            files = self._own_among(listed)
            self._programs[config] = generation, {config, *files, *self._json_items[config]}
        return self._programs[config][1]

    def _own_among(self, listed: Collection[str]) -> set[str]:
        """The barrier is to follow those of the others that a generator may rewrite."""
        self.checker.barrier.installed_inputs.update(filter(_may_be_generated, listed))
        return {each for each in listed if each.endswith(self._extensions) and not _is_installed(each)}

    async def _ask_unopened(self, path: str) -> Answer | None:
        if self.checker.documents.language(path):
            return await super()._ask_unopened(path)
        items = self._json_items.get(self._homes.get(path, ""), {}).get(path)
        return self._convert(path, items) if items else NOTHING

    async def _ask_opened(self, path: str, overlay: Overlay) -> Answer:
        with self.checker.documents.using(path, briefly=True):
            if path in self._homes and path not in overlay and not await self._config_of(path):
                raise Uncovered
            return await super()._ask_opened(path, overlay)


class TsserverCoverage(ProgramCoverage):
    """Asks tsserver for its programs."""

    def __init__(self, checker: Checker, tree: ProcessTree) -> None:
        super().__init__(checker, tree)
        self._compiler = self._tsserver = Tsserver(checker.session, checker.crash)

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
                if path.endswith(".json") and path != config and not _is_installed(path):
                    with tolerating(ResponseError, Unavailable):  # the base of a config is only listed
                        found[path] = await self._tsserver.diagnostics(path, config)
        return files

    async def _items(self, path: str) -> list[Any] | None:
        # It fails if the program is not loaded, which opening the file then mends.
        return await self._tsserver.diagnostics(path, self._homes[path]) if path in self._homes else None


class TscCoverage(ProgramCoverage):
    """Asks TypeScript 7 for its programs. Its server cannot list one, so its command line does.

    Needed by tsc 7.1.2.
    """

    def __init__(self, checker: Checker, tree: ProcessTree) -> None:
        super().__init__(checker, tree)
        self._compiler = self._api = TscApi(checker, tree.server.temporary)

    def _forget_configs(self) -> None:
        super()._forget_configs()
        self._api.forget_resolutions()

    async def _config_of(self, path: str) -> str | None:
        found = await self._session.rpc.request("custom/projectInfo", {"textDocument": {"uri": to_uri(path)}})
        return found.get("configFilePath") or None

    async def _list(self, config: str, member: str) -> list[str]:
        program = self._session.launch.server.command[0]
        command = [program, "--project", config, "--listFilesOnly", "--pretty", "false"]
        lines = (await self._tree.output_of(command)).splitlines()
        if not (files := [line for line in lines if line.startswith("/")]):
            raise Unavailable(f"tsc lists no files for {config}: {' '.join(lines)[:200]}")
        found = self._json_items[config] = {}
        for error in filter(None, map(_CONFIG_ERROR.fullmatch, lines)):
            path = os.path.normpath(os.path.join(self._session.launch.root, error[1] or config))
            found.setdefault(path, []).append(_item(*error.groups()[1:]))
        return files

    async def _items(self, path: str) -> list[Any] | None:
        if path not in self._homes:
            return None
        items = await self._session.pull(to_uri(path))
        # With the old text, the file may be outside the program.
        if items and self.checker.documents.has_overlay and not await self._config_of(path):
            raise Uncovered
        return items


def _item(line: str | None, column: str | None, code: str, message: str) -> Any:
    place = {"line": int(line or 1) - 1, "character": int(column or 1) - 1}
    return {"range": {"start": place, "end": place}, "code": code, "message": message, "source": "ts"}


def _choose_homes(homes: dict[str, str], config: str, files: Collection[str]) -> None:
    """A file's home is the nearest config above it whose program holds it, or else any that does."""
    inside = os.path.join(os.path.dirname(config), "")
    for each in files:
        if each not in homes or (each.startswith(inside) and len(config) > len(homes[each])):
            homes[each] = config


def _rules(options: Mapping[str, Any]) -> str:
    return repr(sorted(item for item in options.items() if not _ABOUT_PLACES.search(item[0])))


def _are_beside(config: str, other: str | None) -> bool:
    return other is not None and os.path.dirname(config) == os.path.dirname(other)


def _is_installed(path: str) -> bool:
    return "/node_modules/" in path


def _may_be_generated(path: str) -> bool:
    return _is_installed(path) and not re.search(r"/node_modules/(?:@?typescript|@types/node)/", path)


def _nearest_configs(paths: list[str]) -> dict[str, str | None]:
    """By folder. The search for a file's program begins there."""
    nearest: dict[str, str | None] = {}
    for folder in set(map(os.path.dirname, paths)):
        above = None
        for each in reversed(folder_and_parents(folder)):
            if each not in nearest:
                nearest[each] = next(filter(exists, (f"{each}/{name}" for name in _CONFIGS)), above)
            above = nearest[each]
    return nearest
