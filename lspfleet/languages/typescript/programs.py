"""The programs that a server has loaded: for each tsconfig, the files that it includes or imports.

A server loads a config only when it is asked about a file, and drops it as soon as none of its files is open.
"""

import asyncio
import functools
import os
import re
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from lspfleet.base.tolerance import tolerating
from lspfleet.errors import Unavailable
from lspfleet.files.paths import exists
from lspfleet.languages.typescript.compiler import Compiler
from lspfleet.languages.typescript.tsconfigs import (
    has_references,
    is_made_for,
    nearest_config,
    nearest_configs,
    rules_in,
)
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.sync.answer_cache import ABSENT


@dataclass
class LoadedProgram:
    """What is known of one config's program."""

    # A file of it that is kept open.
    member: str
    # The project's own. Some may have left it since it was listed.
    files: set[str]
    # The generation of the disk for which it was listed.
    listed_for: int
    # Empty if the server cannot say.
    options: dict[str, Any]

    @property
    def rules(self) -> str:
        return rules_in(self.options)


class LoadedPrograms:
    """Has a server load programs, and knows which hold a file. The caller has a turn."""

    def __init__(
        self,
        checker: Checker,
        compiler: Compiler,
        config_of: Callable[[str], Awaitable[str | None]],
        listing_of: Callable[[str, str], Awaitable[list[str]]],
    ) -> None:
        """`config_of` is the server's word on a file. `listing_of` takes a config and one of its files."""
        self.by_config: dict[str, LoadedProgram] = {}
        # By path, the config of the program in which a sweep asks about it.
        self.homes: dict[str, str] = {}
        # By path, what `config_of` has said.
        self.configs: dict[str, str | None] = {}
        self._checker = checker
        self._compiler = compiler
        self._config_of = config_of
        self._listing_of = listing_of
        self._extensions = tuple(checker.documents.languages)
        # The generation of the disk for which `configs` was last known to hold.
        self._generation = 0
        # The one that the checker's command reads.
        self._main_config = f"{checker.session.launch.root}/tsconfig.json"
        self._has_sought_main = False

    # Loading

    async def load_own(self, path: str) -> str | None:
        """Load the file's program. Returns its config, if it has one."""
        self._forget_what_changed()
        return await self._load_own(path)

    async def load_those_of(self, paths: Collection[str], only: str | None = None) -> None:
        """Load the programs of these files, or of those whose nearest config is the `only` one."""
        self._forget_what_changed()
        nearest = await asyncio.to_thread(nearest_configs, paths)
        refers = functools.cache(has_references)
        for path in paths:
            if (near := nearest[os.path.dirname(path)]) and only in (None, near):
                home = self.homes.get(path, "")
                is_beside = home in self.by_config and os.path.dirname(home) == os.path.dirname(near)
                if not (is_beside or (near in self.by_config and not refers(near))):
                    with tolerating(Unavailable):
                        await self._load_own(path)

    async def load_for(self, edited: Collection[str], *, with_all_files: bool) -> None:
        """Load the programs of these files and the main one. `with_all_files`, enough to hold every file."""
        self._forget_what_changed()
        present = list(filter(exists, edited))
        for path in self._unheld(present):
            await self._load_own(path)  # it may be the first file of its config
        await self.load_those_of(present)
        if self._is_main_unknown:
            await self.load_those_of(await self._own_files(), only=self._main_config)
            self._has_sought_main = True
        if with_all_files:
            await self.load_those_of(self._unheld(await self._own_files()))

    async def load_all(self) -> None:
        """Afterwards, each program's files are exactly those that it has now."""
        self._forget_what_changed()
        nearest = await asyncio.to_thread(nearest_configs, own := await self._own_files())
        # Any failure to list one must show, so each config is also asked for by one of its files.
        for path in {nearest[os.path.dirname(path)]: path for path in own}.values():
            if nearest[os.path.dirname(path)] not in (None, *self.by_config):
                await self._load_own(path)
        await self.load_those_of(own)
        self._has_sought_main = True
        for config, program in list(self.by_config.items()):
            rewritten = self._rewritten_since(program.listed_for)
            if rewritten is None or not program.files.isdisjoint(rewritten):
                generation = self._checker.cache.generation
                program.files = self.own_among(await self._listing_of(config, program.member))
                program.listed_for = generation
        self.homes = {}
        for config, program in self.by_config.items():
            self._choose_homes(config, program.files)

    async def _load_own(self, path: str) -> str | None:
        if path not in self.configs:
            self.configs[path] = await self._config_of(path)
        if (config := self.configs[path]) and config not in self.by_config:
            generation = self._checker.cache.generation
            options = {}
            with self._checker.documents.using(path):
                files = self.own_among(await self._listing_of(config, path))
                with tolerating(ResponseError, Unavailable):
                    options = await self._compiler.options(config)
            self.by_config[config] = LoadedProgram(path, files, generation, options)
            self._choose_homes(config, files)
        if config:
            self.add_files(config, {path})
        return config

    def compiler_for(self, config: str) -> Compiler:
        if config not in self.by_config:
            raise Unavailable(f"{config} has changed meanwhile")
        with self._checker.documents.using(self.by_config[config].member):
            return self._compiler

    async def _own_files(self) -> list[str]:
        return await asyncio.to_thread(self._checker.barrier.scan.files, self._extensions)

    def _unheld(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if self.homes.get(path) not in self.by_config]

    @property
    def _is_main_unknown(self) -> bool:
        return not (self._has_sought_main or self._main_config in self.by_config) and exists(
            self._main_config
        )

    # Keeping up with the disk

    def own_among(self, listed: Collection[str]) -> set[str]:
        """The barrier is to follow those of the others that a generator may rewrite."""
        self._checker.barrier.installed_inputs.update(filter(_may_be_generated, listed))
        endings = (*self._extensions, ".json")
        own = {each for each in listed if each.endswith(endings) and not is_in_node_modules(each)}
        # What a worktree borrows is not on its disk.
        return set(filter(exists, own)) if self._checker.session.launch.setup.borrowed_from else own

    def add_files(self, config: str, files: set[str]) -> None:
        if (program := self.by_config.get(config)) and (new := files - program.files):
            program.files |= new
            self._choose_homes(config, new)

    def _choose_homes(self, config: str, files: Iterable[str]) -> None:
        """A file's home is the nearest config above it whose program holds it, or else any that does."""
        inside = os.path.join(os.path.dirname(config), "")
        for path in files:
            home = self.homes.get(path, "")
            if home not in self.by_config or (path.startswith(inside) and len(config) > len(home)):
                self.homes[path] = config

    def _forget_what_changed(self) -> None:
        replaced = self._checker.cache.replaced_since(self._generation)
        # Any JSON file may be the base of a config.
        has_json = replaced is None or any(path.endswith(".json") for path in replaced)
        if has_json or not all(exists(each.member) for each in self.by_config.values()):
            self.by_config.clear()
            self._has_sought_main = False
            self._compiler.forget_resolutions()
        if self._rewritten_since(self._generation) is None:
            self.configs.clear()
        self._generation = self._checker.cache.generation

    def _rewritten_since(self, generation: int) -> Collection[str] | None:
        """None if anything else has happened that may change a program."""
        if (replaced := self._checker.cache.replaced_since(generation)) is None:
            return None
        for path, digest in replaced.items():
            came_or_went = path.endswith(self._extensions) and (digest == ABSENT or not exists(path))
            if came_or_went or path.endswith(".json"):
                return None
        return replaced

    # Which programs count

    def distinct_configs(self) -> list[str]:
        """All but those whose programs have no source and no rules of their own."""
        known_sources, known_rules = set[str](), set[str]()
        distinct = []
        for config, program in sorted(self.by_config.items(), key=lambda item: -len(item[1].files)):
            sources = {path for path in program.files if not path.endswith(".json")}
            if program.rules not in known_rules or not sources <= known_sources:
                distinct.append(config)
            known_sources |= sources
            known_rules.add(program.rules)
        return distinct

    def other_judges(self, path: str) -> list[str]:
        """The main program if it holds the file, and one for each further set of rules. None is its home."""
        home = self.homes.get(path, "")
        if len(self.by_config) < 2 or home not in self.by_config:
            return []
        holding = (config for config, each in self.by_config.items() if path in each.files and each.options)
        holders = [home, *(config for config in holding if is_made_for(config, path))]
        by_rules = {self.by_config[config].rules: config for config in reversed(holders)}
        judges = [*by_rules.values(), *(config for config in holders if config == self._main_config)]
        return [config for config in dict.fromkeys(judges) if config != home]

    def may_have_unloaded_judge(self, path: str) -> bool:
        return self._is_main_unknown and nearest_config(path) != self._main_config

    @property
    def lacks_main(self) -> bool:
        """Whether the main config judges nothing, as when all its files have nearer ones."""
        main = self.by_config.get(self._main_config)
        if main or not self._has_sought_main:
            return bool(main and not main.options and len(self.by_config) > 1)
        return exists(self._main_config) and not has_references(self._main_config)


def is_in_node_modules(path: str) -> bool:
    return "/node_modules/" in path


def _may_be_generated(path: str) -> bool:
    return is_in_node_modules(path) and not re.search(r"/node_modules/(?:@?typescript|@types/node)/", path)
