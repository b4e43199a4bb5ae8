"""Finding the places that lead to what moves, or out of it, and that the draft leaves as they are."""

import os
import re
from collections.abc import Callable

from lspfleet.base.tolerance import tolerated
from lspfleet.files.checkouts import is_within
from lspfleet.files.paths import folder_and_parents
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.navigation.locations import FilePosition
from lspfleet.workers.navigation.request import REFERENCES, NavigationRequest, as_list
from lspfleet.workers.refactoring.draft import ChangeDraft
from lspfleet.workers.refactoring.relocation import Relocation
from lspfleet.workers.refactoring.splicing import SpanIndex

_QUOTED_PATH = re.compile(r"""(?:["'`]|(?<=include )<)([^\s"'`<>]{1,500})(?=["'`>])""")
# A path from the project's top, or from a folder for which its bundler has a sign.
_ALIASED = re.compile(r"(?:[@~#$]\w*)?/(.+)")


class MoveAudit:
    """Names the places that a move would break, and that its draft leaves as they are."""

    def __init__(
        self,
        request: NavigationRequest,
        relocation: Relocation,
        draft: ChangeDraft,
        names: re.Pattern[str],
        why: str,
    ) -> None:
        self._request = request
        self._relocation = relocation
        self._names = names
        self._why = why
        self._spans = draft.spans
        # The packages that move whole, and so keep their names.
        self.packages: set[str] = set()
        # False if all imports have been dealt with, so that only paths in strings are left.
        self.follows_imports = True
        documents = request.checker.documents
        extensions = [*documents.languages, *request.support.declaration_endings]
        entries = [stem for _, language in documents.languages.values() for stem in language.entry_files]
        entry_files = [f"/{stem}{extension}" for stem in dict.fromkeys(entries) for extension in extensions]
        # What an import may leave out of a file's path.
        self._endings = ["", *extensions, *entry_files]
        # The server may have changed what an alias stands for, in place of the imports that use it.
        self._configs = "".join(
            request.places.text(path) for path in self._spans if not documents.language(path)
        )

    def _report(self, spot: FilePosition) -> None:
        self._request.leave_out(spot.path, self._why, self._request.places.line_of(spot))

    async def examine(self, path: str) -> None:
        text = self._request.places.text(path)
        is_covered = SpanIndex(self._spans.get(path, ()))
        for found in _QUOTED_PATH.finditer(text):
            if not is_covered(*found.span(1)) and await self._would_break(
                FilePosition(path, found.end() - 1), found[1]
            ):
                self._report(FilePosition(path, found.start(1)))
        if self.follows_imports and not (self._spans or self._relocation.takes(path)):
            # In some languages an import has no quotes. Its definition is the start of a file.
            for found in self._names.finditer(_QUOTED_PATH.sub(lambda each: " " * len(each[0]), text)):
                targets = await self._definitions(spot := FilePosition(path, found.start()))
                if any(self._relocation.takes(each.path) and each.offset == 0 for each in targets):
                    self._report(spot)
                    break

    async def _would_break(self, spot: FilePosition, named: str) -> bool:
        relocation = self._relocation
        folder = os.path.dirname(spot.path)
        looks_relative = named.startswith(("./", "../")) or bool(os.path.splitext(named)[1])
        if looks_relative and (target := self._resolve(folder, named, os.path.isfile)):
            later = self._resolve(
                os.path.dirname(relocation.after(spot.path)), named, relocation.will_be_file
            )
            return later != relocation.after(target)
        if not self._names.search(named) or f'"{named.partition("/")[0]}/*"' in self._configs:
            return False
        if looks_relative and relocation.takes(os.path.normpath(os.path.join(self._request.root, named))):
            return True
        if not self.follows_imports or any(is_within(named, name) for name in self.packages):
            return False
        if targets := await self._definitions(spot):
            return any(relocation.takes(each.path) for each in targets)
        aliased = _ALIASED.fullmatch(named)
        meanings = (
            self._resolve(each, aliased[1], os.path.isfile)
            for each in folder_and_parents(relocation.old)
            if aliased
        )
        return any(relocation.takes(each) for each in meanings if each)

    def _resolve(self, folder: str, named: str, is_file: Callable[[str], bool]) -> str | None:
        path = os.path.normpath(os.path.join(folder, named))
        stems = dict.fromkeys([path, self._request.support.source_stem(path)])
        return next(
            (stem + ending for stem in stems for ending in self._endings if is_file(stem + ending)), None
        )

    async def _definitions(self, spot: FilePosition) -> list[FilePosition]:
        try:
            is_code = self._request.checker.documents.language(spot.path)
            found = await self._request.definitions(spot) if is_code else []
            return [each for each in found if each.path != spot.path and os.path.isfile(each.path)]
        # Needed by gopls 0.20.0.
        except ResponseError:  # gopls refuses where there is no name
            tolerated()
            return []

    async def examine_users(self, moved: list[str]) -> None:
        """Where a folder is a package, a file that leaves it takes its names away from the others."""
        request = self._request
        old, new = self._relocation
        if (
            os.path.isdir(old)
            or os.path.dirname(old) == os.path.dirname(new)
            or not request.offers(REFERENCES)
        ):
            return
        for path in moved:
            lines = request.places.lines(path)
            for place in (each.place for each in await request.declared(path) if not each.place["container"]):
                spot = FilePosition(path, lines.start_of(place["line"], place["column"]))
                found = await request.ask_at(REFERENCES, spot, context={"includeDeclaration": False})
                for use in map(request.places.spot, as_list(found)):
                    if use.path != path:
                        self._report(use)
