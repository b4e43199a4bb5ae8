"""Which TypeScript files an edit can affect, in each program that holds an edited file."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping

from lspfleet.errors import Unavailable
from lspfleet.files.paths import text_or_empty
from lspfleet.languages.typescript.compiler import Program, Resolutions
from lspfleet.languages.typescript.coverage import ProgramCoverage
from lspfleet.languages.typescript.declarations import outputs_for
from lspfleet.languages.typescript.exports import DeclarationOutput, exports_nothing, may_load_other_files
from lspfleet.languages.typescript.propagation import ChangePropagation
from lspfleet.workers.check.reach import AffectedFiles, ReachAnalysis, SourceChanges, UnboundedReach
from lspfleet.workers.check.sweep_order import OldAndNewText
from lspfleet.workers.check.sweep_throttle import SweepThrottle
from lspfleet.workers.lsp.rpc import ResponseError

# By config.
_Programs = dict[str, Program]


class TypeScriptReachAnalysis(ReachAnalysis):
    """Asks the compiler for what a `ChangePropagation` needs, in the present state and under the old text."""

    _coverage: ProgramCoverage

    async def affected(self, change: SourceChanges, throttle: SweepThrottle) -> AsyncIterator[AffectedFiles]:
        try:
            propagations = await self._begin(change, throttle)
            while True:
                for each in propagations.values():
                    await asyncio.to_thread(each.advance)
                paths = set(change.edits).union(*(each.affected for each in propagations.values()))
                if not any(each.waiting for each in propagations.values()):
                    break
                yield AffectedFiles(paths)
                await self._add_outputs(propagations, change, throttle)
        except (Unavailable, ResponseError) as problem:
            raise UnboundedReach(str(problem)) from None
        for each in propagations.values():
            paths |= await asyncio.to_thread(each.partly_read_components)
        yield AffectedFiles(paths, _is_private(change.edits, propagations))

    async def _begin(self, change: SourceChanges, throttle: SweepThrottle) -> dict[str, ChangePropagation]:
        edits = change.edits
        for path, edit in edits.items():
            if edit.new is None and not self._checker.strategy.sees_deleted(path):
                raise UnboundedReach(f"the compiler cannot say what imported {path}")
        now = await throttle.in_turn(lambda: self._load(edits))
        if not now:
            raise UnboundedReach("there is no tsconfig")
        loaded = self._coverage.programs
        for config, program in now.items():
            loaded.add_files(config, loaded.own_among(program.files))
        then = now
        if any(
            None in each or may_load_other_files(each.old or "", each.new or "") for each in edits.values()
        ):
            then = await throttle.in_turn(lambda: self._programs(now), change.overlay)
        propagations = {}
        for config, program in now.items():
            earlier = then.get(config, program)
            if others := (program.files ^ earlier.files) - {path for path, e in edits.items() if None in e}:
                raise UnboundedReach(f"{min(others)} has joined or left the program of {config}")
            if held := {
                path: e for path, e in edits.items() if path in program.files or path in earlier.files
            }:
                imports = self._with_aliases(_joined(program.imports, earlier.imports), held)
                propagations[config] = await asyncio.to_thread(
                    ChangePropagation, imports, held, text_or_empty
                )
        return propagations

    async def _load(self, edits: Mapping[str, OldAndNewText]) -> _Programs:
        """Nothing can import from a test, so its own programs will do."""
        are_leaves = all(exports_nothing(path, *edit) for path, edit in edits.items())
        await self._coverage.programs.load_for(edits, with_all_files=not are_leaves)
        return await self._programs(self._coverage.programs.distinct_configs())

    async def _programs(self, configs: Iterable[str]) -> _Programs:
        return {
            config: await self._coverage.programs.compiler_for(config).program(config) for config in configs
        }

    def _with_aliases(self, imports: Resolutions, edits: Mapping[str, OldAndNewText]) -> Resolutions:
        """An import that only a bundler resolves may mean an edited file, which its importer must be told."""

        def targets(importer: str, specifier: str) -> list[str]:
            return [path for path in edits if self._blind_spots.may_mean(specifier, importer, path)]

        return {
            importer: {name: found or targets(importer, name) for name, found in resolved.items()}
            for importer, resolved in imports.items()
        }

    async def _add_outputs(
        self, propagations: dict[str, ChangePropagation], change: SourceChanges, throttle: SweepThrottle
    ) -> None:
        async def outputs(absent: set[str]) -> dict[tuple[str, str], DeclarationOutput]:
            wanted = {config: each.waiting - absent for config, each in propagations.items()}
            return await outputs_for(self._coverage.programs, wanted, self._checker.documents.overlay)

        deleted = {path for path, edit in change.edits.items() if edit.new is None}
        created = {path for path, edit in change.edits.items() if edit.old is None}
        now = await throttle.in_turn(lambda: outputs(deleted))
        then = await throttle.in_turn(lambda: outputs(created), change.overlay)
        nothing = DeclarationOutput("", marks_elisions=True, source="")
        for config, propagation in propagations.items():
            for path in propagation.waiting:
                pair = then.get((config, path), nothing), now.get((config, path), nothing)
                await asyncio.to_thread(propagation.add_outputs, path, *pair)


def _joined(now: Resolutions, then: Resolutions) -> Resolutions:
    if now is then:
        return now
    joined = {**then, **now}
    for importer in (each for each in now.keys() & then.keys() if now[each] != then[each]):
        one, other = now[importer], then[importer]
        joined[importer] = {name: {*one.get(name, ()), *other.get(name, ())} for name in {*one, *other}}
    return joined


def _is_private(edits: Mapping[str, OldAndNewText], propagations: Mapping[str, ChangePropagation]) -> bool:
    """Another project's program may gain files by an import that this one had already."""
    held = set[str]().union(*(each.affected for each in propagations.values()))
    has_other_imports = any(old and new and may_load_other_files(old, new) for old, new in edits.values())
    return held >= edits.keys() and not has_other_imports and all(e.is_private for e in propagations.values())
