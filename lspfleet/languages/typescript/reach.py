"""Which TypeScript files an edit can affect, in each program that holds an edited file."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping

from lspfleet.errors import Unavailable
from lspfleet.files.paths import text_or_empty
from lspfleet.languages.typescript.compiler import Imports, Program
from lspfleet.languages.typescript.exports import Output, exports_nothing, may_load_other_files
from lspfleet.languages.typescript.programs import ProgramCoverage
from lspfleet.languages.typescript.spread import Spread
from lspfleet.workers.check.reach import Affected, Change, Reach, Unbounded
from lspfleet.workers.check.sweep_order import EditedText
from lspfleet.workers.check.sweep_throttle import SweepThrottle
from lspfleet.workers.lsp.rpc import ResponseError

# By config.
_Programs = dict[str, Program]
_Outputs = dict[str, dict[str, Output]]


class TypeScriptReach(Reach):
    """Asks the compiler for what a `Spread` needs, in the present state and under the old text."""

    _coverage: ProgramCoverage

    async def affected(self, change: Change, throttle: SweepThrottle) -> AsyncIterator[Affected]:
        try:
            spreads = await self._begin(change, throttle)
            while True:
                for each in spreads.values():
                    await asyncio.to_thread(each.advance)
                paths = set(change.edits).union(*(each.affected for each in spreads.values()))
                if not any(each.waiting for each in spreads.values()):
                    break
                yield Affected(paths)
                await self._add_outputs(spreads, change, throttle)
        except (Unavailable, ResponseError) as problem:
            raise Unbounded(str(problem)) from None
        yield Affected(paths, _is_private(change.edits, spreads))

    async def _begin(self, change: Change, throttle: SweepThrottle) -> dict[str, Spread]:
        edits = change.edits
        now = await throttle.in_turn(lambda: self._load(edits))
        if not now:
            raise Unbounded("there is no tsconfig")
        self._coverage.learn({config: each.files for config, each in now.items()})
        then = now
        if any(
            None in each or may_load_other_files(each.old or "", each.new or "") for each in edits.values()
        ):
            then = await throttle.in_turn(lambda: self._programs(now), change.overlay)
        spreads = {}
        for config, program in now.items():
            earlier = then.get(config, program)
            if others := (program.files ^ earlier.files) - {path for path, e in edits.items() if None in e}:
                raise Unbounded(f"{min(others)} has joined or left the program of {config}")
            if held := {
                path: e for path, e in edits.items() if path in program.files or path in earlier.files
            }:
                imports = self._with_aliases(_joined(program.imports, earlier.imports), held)
                spreads[config] = await asyncio.to_thread(Spread, imports, held, text_or_empty)
        return spreads

    async def _load(self, edits: Mapping[str, EditedText]) -> _Programs:
        """Nothing can import from a test, so its own programs will do."""
        are_leaves = all(exports_nothing(path, *edit) for path, edit in edits.items())
        await self._coverage.load_for(edits, with_all_files=not are_leaves)
        return await self._programs(self._coverage.distinct_configs())

    async def _programs(self, configs: Iterable[str]) -> _Programs:
        return {config: await self._coverage.loaded(config).program(config) for config in configs}

    def _with_aliases(self, imports: Imports, edits: Mapping[str, EditedText]) -> Imports:
        """An import that only a bundler resolves may mean an edited file, which its importer must be told."""

        def targets(importer: str, specifier: str) -> list[str]:
            return [path for path in edits if self._blind_spots.may_mean(specifier, importer, path)]

        return {
            importer: {name: found or targets(importer, name) for name, found in resolved.items()}
            for importer, resolved in imports.items()
        }

    async def _add_outputs(self, spreads: dict[str, Spread], change: Change, throttle: SweepThrottle) -> None:
        async def outputs(absent: set[str]) -> _Outputs:
            return await self._coverage.outputs({config: e.waiting - absent for config, e in spreads.items()})

        deleted = {path for path, edit in change.edits.items() if edit.new is None}
        created = {path for path, edit in change.edits.items() if edit.old is None}
        now = await throttle.in_turn(lambda: outputs(deleted))
        then = await throttle.in_turn(lambda: outputs(created), change.overlay)
        nothing = Output("", marks_elisions=True, source="")
        for config, spread in spreads.items():
            for path in spread.waiting:
                pair = then[config].get(path, nothing), now[config].get(path, nothing)
                await asyncio.to_thread(spread.add_outputs, path, *pair)


def _joined(now: Imports, then: Imports) -> Imports:
    if now is then:
        return now
    joined = {**then, **now}
    for importer in (each for each in now.keys() & then.keys() if now[each] != then[each]):
        one, other = now[importer], then[importer]
        joined[importer] = {name: {*one.get(name, ()), *other.get(name, ())} for name in {*one, *other}}
    return joined


def _is_private(edits: Mapping[str, EditedText], spreads: Mapping[str, Spread]) -> bool:
    """Another project's program may gain files by an import that this one had already."""
    held = set[str]().union(*(each.affected for each in spreads.values()))
    has_other_imports = any(old and new and may_load_other_files(old, new) for old, new in edits.values())
    return held >= edits.keys() and not has_other_imports and all(e.is_private for e in spreads.values())
