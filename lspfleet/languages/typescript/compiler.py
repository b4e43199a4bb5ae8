"""What TypeScript's compiler knows of a program, beyond what LSP can ask."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Protocol

from lspfleet.base.framing import LspObject
from lspfleet.languages.typescript.exports import DeclarationOutput

# By importer and then by specifier, the files that it leads to. There are none if it is not resolved.
Resolutions = Mapping[str, Mapping[str, Collection[str]]]


class Program(NamedTuple):
    """The files of one tsconfig, and how they import each other."""

    files: set[str]
    # It has every file of the project. Of installed ones, it has only the imports that leave their package.
    imports: Resolutions


class Compiler(Protocol):
    """Answers for the state that the server sees, overlay included. The caller has a turn.

    The program of that config must be loaded. Its methods raise Unavailable or ResponseError.
    """

    def forget_resolutions(self) -> None: ...

    async def options(self, config: str) -> dict[str, Any]: ...

    async def program(self, config: str) -> Program: ...

    async def outputs(self, config: str, paths: Collection[str]) -> dict[str, DeclarationOutput]: ...

    async def diagnostics(self, name: str, config: str) -> list[LspObject]: ...
