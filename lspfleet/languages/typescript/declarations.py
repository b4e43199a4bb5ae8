"""Getting the compiler's declaration output from as few programs as will do."""

import collections
from collections.abc import Collection, Mapping

from lspfleet.files.paths import text_or_empty
from lspfleet.languages.typescript.exports import DeclarationOutput
from lspfleet.languages.typescript.programs import LoadedPrograms
from lspfleet.languages.typescript.tsconfigs import is_made_for
from lspfleet.workers.sync.documents import Overlay


async def outputs_for(
    programs: LoadedPrograms, wanted: Mapping[str, Collection[str]], overlay: Overlay
) -> dict[tuple[str, str], DeclarationOutput]:
    """By config and path, for the state that the server is shown."""
    emitters = {
        (config, path): _emitter(programs, config, path) for config in wanted for path in wanted[config]
    }
    asked = collections.defaultdict[str, set[str]](set)
    for (_, path), emitter in emitters.items():
        asked[emitter].add(path)
    found = {
        config: await _usable_outputs(programs, config, paths, overlay) for config, paths in asked.items()
    }
    return {(config, path): found[emitter][path] for (config, path), emitter in emitters.items()}


def _emitter(programs: LoadedPrograms, config: str, path: str) -> str:
    """Programs with the same rules share the work. And none emits anything for a file of another package."""
    home = programs.homes.get(path, config)
    asker = programs.by_config.get(config)
    owner = programs.by_config.get(home)
    if not (asker and owner):
        return config
    infers_no_less = owner.options.get("strict") or not asker.options.get("strict")
    return (
        home if asker.rules == owner.rules or (infers_no_less and not is_made_for(config, path)) else config
    )


async def _usable_outputs(
    programs: LoadedPrograms, config: str, paths: Collection[str], overlay: Overlay
) -> dict[str, DeclarationOutput]:
    """Some options make the compiler leave things out."""
    compiler = programs.compiler_for(config)
    options = programs.by_config[config].options
    found = await compiler.outputs(config, paths)
    for path, output in found.items():
        if options.get("stripInternal") and "@internal" in (overlay.get(path) or text_or_empty(path)):
            output = output._replace(declarations=None)
        marks_elisions = output.marks_elisions and not options.get("removeComments")
        found[path] = output._replace(marks_elisions=marks_elisions)
    return found
