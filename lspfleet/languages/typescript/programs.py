"""TypeScript covers programs: for each tsconfig, the files that it includes and all that those import."""

import asyncio
import collections
import functools
import os
import re
from collections.abc import Collection, Iterable, Mapping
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
        self._has_sought_main = False
        # By the config of each program that is loaded, a file that belongs to it.
        self._members: dict[str, str] = {}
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
        self._check_members()
        own = await self._own_files()
        if not any((await asyncio.to_thread(_nearest_configs, own)).values()):
            self._homes = {}
            return own  # without a config, they are checked as an editor would
        await self._add_programs_of(own)
        self._has_sought_main = True
        listings = {}
        for config, member in list(self._members.items()):
            listings[config] = await self._program(config, member)
        self._held = listings
        self._homes = {}
        for config, files in listings.items():
            _choose_homes(self._homes, config, files)
        # A referenced project may be listed by its output, although the server reads its source.
        reached = (
            files
            for config, files in listings.items()
            if edited is None or not files.isdisjoint(edited) or _refers(config)
        )
        return self._by_program(set[str]().union(*reached))

    async def covered_among(self, paths: Collection[str]) -> list[str]:
        await self._add_programs_of(paths)
        return self._by_program(path for path in paths if path in self._homes)

    def _by_program(self, paths: Iterable[str]) -> list[str]:
        return sorted(paths, key=lambda path: (self._homes[path], path))

    async def load_for(self, edited: Collection[str], *, with_all_files: bool) -> None:
        """Load the programs of these files and the main one. `with_all_files`, enough to hold every file."""
        self._check_members()
        present = [path for path in edited if exists(path)]
        for path in (each for each in present if each not in self._homes):
            await self._add_program_of(path)  # it may be the first file of its config
        await self._add_programs_of(present)
        if self._is_main_unknown:
            await self._add_programs_of(await self._own_files(), only=self._main_config)
            self._has_sought_main = True
        if with_all_files:
            await self._add_programs_of([path for path in await self._own_files() if path not in self._homes])

    async def _own_files(self) -> list[str]:
        return await asyncio.to_thread(self._scan.files, self._extensions)

    @property
    def _is_main_unknown(self) -> bool:
        return not (self._has_sought_main or self._main_config in self._members) and exists(self._main_config)

    def distinct_configs(self) -> list[str]:
        """Those of the loaded programs, less each that has no file and no rules of its own."""
        files, rules = set[str](), set[str]()
        distinct = []
        for config in sorted(self._members, key=lambda each: -len(self._held[each])):
            own_rules = _rules(self._options.get(config, {}))
            sources = {path for path in self._held[config] if not path.endswith(".json")}
            if own_rules not in rules or not sources <= files:
                distinct.append(config)
            files |= sources
            rules.add(own_rules)
        return distinct

    def _check_members(self) -> None:
        self._forget_what_changed()
        if not all(map(exists, self._members.values())):
            self._forget_configs()

    async def _add_programs_of(self, paths: Collection[str], only: str | None = None) -> None:
        """A server loads a config only for a file, so it is asked about those below each that is new."""
        nearest = await asyncio.to_thread(_nearest_configs, list(paths))
        refers = functools.cache(_refers)
        for path in paths:
            if (near := nearest[os.path.dirname(path)]) and only in (None, near):
                is_known = near in self._members and not refers(near)
                if not (is_known or _are_beside(near, self._homes.get(path))):
                    await self._add_program_of(path)

    async def _add_program_of(self, path: str) -> None:
        if path not in self._configs:
            with tolerating(Unavailable):
                self._configs[path] = await self._config_of(path)
        if not (config := self._configs.get(path)) or config in self._members:
            return
        # The server drops a program as soon as none of its files is open.
        with self.checker.documents.using(path):
            files = await self._program(config, path)
            with tolerating(ResponseError, Unavailable):
                self._options[config] = await self._compiler.options(config)
        self._members[config] = path
        self._held[config] = files
        _choose_homes(self._homes, config, files)

    def loaded(self, config: str) -> Compiler:
        """A server keeps a program only while one of its files is open."""
        if config not in self._members:
            raise Unavailable(f"{config} has changed meanwhile")
        with self.checker.documents.using(self._members[config]):
            return self._compiler

    async def outputs(self, wanted: Mapping[str, Collection[str]]) -> dict[str, dict[str, Output]]:
        """By config and then by path. Programs with the same rules share the work."""
        asked = collections.defaultdict[str, set[str]](set)
        emitters = {
            (config, path): self._emitter(config, path) for config in wanted for path in wanted[config]
        }
        for (_, path), emitter in emitters.items():
            asked[emitter].add(path)
        found = {config: await self._outputs(config, paths) for config, paths in asked.items()}
        return {c: {path: found[emitters[c, path]][path] for path in paths} for c, paths in wanted.items()}

    def _emitter(self, config: str, path: str) -> str:
        """The compiler emits nothing for a file of another package. A strict home infers no less."""
        home = self._homes.get(path, config)
        own, homes = self._options.get(config, {}), self._options.get(home, {})
        is_foreign = not _is_judge(config, path) and (homes.get("strict") or not own.get("strict"))
        return home if is_foreign or _rules(own) == _rules(homes) else config

    async def _outputs(self, config: str, paths: Collection[str]) -> dict[str, Output]:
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

    def _other_judges(self, path: str) -> list[str]:
        """The programs that hold the file, besides its own, and that each check it in another way."""
        if len(self._held) < 2 or not (home := self._homes.get(path)):
            return []
        holding = (config for config, files in self._held.items() if path in files)
        holders = [home, *(config for config in holding if _is_judge(config, path))]
        by_rules = {_rules(self._options[e]): e for e in reversed(holders) if e in self._options}
        judges = [*by_rules.values(), *(config for config in holders if config == self._main_config)]
        return [config for config in dict.fromkeys(judges) if config != home]

    def has_further_judges(self, path: str) -> bool:
        return bool(self._other_judges(path)) or self._may_have_unknown_judges(path)

    def _may_have_unknown_judges(self, path: str) -> bool:
        """Whether the config at the root has yet to be loaded, and is not the file's own."""
        return self._is_main_unknown and _nearest_configs([path])[os.path.dirname(path)] != self._main_config

    @property
    def is_whole(self) -> bool:
        """A server loads a config only for a file that has no nearer one."""
        is_missed = self._has_sought_main and self._main_config not in self._members
        return not is_missed or not exists(self._main_config) or _refers(self._main_config)

    async def answer(self, path: str, overlay: Overlay, *, anew: bool = False) -> Answer:
        """With what the file's other programs find, in places where its own finds nothing."""
        if not overlay and self._may_have_unknown_judges(path):
            self.checker.documents.present({})
            await self.load_for([path], with_all_files=False)
        own = await super().answer(path, overlay, anew=anew)
        documents = self.checker.documents
        if not (documents.language(path) and (others := self._other_judges(path))):
            return own
        documents.present(overlay)
        text = overlay[path] if path in overlay else documents.decode(path, sources.read_bytes(path))
        found = list(own.diagnostics)
        for config in others:
            converted = self.checker.convert(Findings(await self._items_in(config, path)), path, text)
            known = {(each["line"], each["column"]) for each in found}
            found += [each for each in converted if (each["line"], each["column"]) not in known]
        if len(found) == len(own.diagnostics):
            return own
        return Answer(sorted(found, key=lambda each: (each["line"], each["column"])), text, own.doubt)

    async def _items_in(self, config: str, path: str) -> list[Any]:
        compiler = self.loaded(config)
        try:
            return await compiler.diagnostics(path, config)
        except (ResponseError, Unavailable):
            if path in (await compiler.program(config)).files:
                raise
            return []

    def _forget_configs(self) -> None:
        """A JSON file has changed, which may be any program's config."""
        self._members.clear()
        self._held.clear()
        self._homes.clear()
        self._has_sought_main = False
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


def _is_judge(config: str, path: str) -> bool:
    """A program may also hold the source of a package that it uses. Its rules were not made for that."""
    folders = folder_and_parents(os.path.dirname(path))
    package = next((each for each in folders if exists(f"{each}/package.json")), "/")
    return os.path.dirname(config) in folders or is_within(config, package)


def _refers(config: str) -> bool:
    """Such a config may leave its files to those that it refers to."""
    return '"references"' in text_or_empty(config)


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
