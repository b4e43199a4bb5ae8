"""Asking what a symbol's name means wherever the server has not listed it as a use.

It is a use after all, or it means something else, or there is no telling. Then its file is left out, by name.
"""

import os
import re
from collections.abc import Collection
from typing import Protocol

from lspfleet.base.tolerance import tolerated
from lspfleet.errors import Unavailable
from lspfleet.files.checkouts import ForeignReason, is_within
from lspfleet.files.dependencies import PACKAGE_FOLDERS
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.navigation import mentions, preprocessor
from lspfleet.workers.navigation.locations import FilePosition, whole_words
from lspfleet.workers.navigation.request import NavigationRequest

_IMPORTED = re.compile(r"""\b(?:from|import|require|include)[ \t(]*["'<]?([\w@~#./-]*\w)""")
_PACKAGE_FOLDER = re.compile(f"/(?:{'|'.join(PACKAGE_FOLDERS)})/")


class KnownUses(Protocol):
    """The uses that have been found so far."""

    @property
    def spots(self) -> Collection[FilePosition]: ...
    @property
    def declarations(self) -> Collection[FilePosition]: ...
    async def adopt(self, spot: FilePosition) -> bool: ...


class UsesAudit:
    """Looks at each mention of a name that the server did not list as a use."""

    def __init__(
        self,
        request: NavigationRequest,
        packages: mentions.PackageLookup,
        uses: KnownUses,
        users: list[str],
        homes: set[str],
        pattern: re.Pattern[str],
    ) -> None:
        """`users` are the files with a use, and `homes` the words by which imports lead to those."""
        self._request = request
        self._packages = packages
        self._uses = uses
        self._users = set(users)
        self._homes = homes
        self._pattern = pattern
        self._using_packages = set(map(packages.of, users))
        self._declaring_packages = {packages.of(spot.path) for spot in uses.declarations}
        self._declaring_stems = {_stem(spot.path) for spot in uses.declarations}
        self._imported: dict[tuple[str, str], list[FilePosition]] = {}

    async def examine(self, path: str) -> None:
        request = self._request
        spots = (
            FilePosition(path, found.start()) for found in self._pattern.finditer(request.places.text(path))
        )
        if not (unlisted := [spot for spot in spots if spot not in self._uses.spots]):
            return
        try:
            leads_to_a_copy = await self._examine_imports(path)
            if leads_to_a_copy or not self._was_searched(path):
                await self._examine_names(unlisted)
            await self._examine_skipped_code(path)
        except (ResponseError, Unavailable) as problem:
            request.leave_out(path, f"{request.name} cannot answer for it: {problem}")

    def _was_searched(self, path: str) -> bool:
        """Whether the server's search is known to have covered the file's ordinary code."""
        if path in self._users:
            return True
        text = self._request.places.text(path)
        is_unusual = self._is_copy(path) or self._request.support.escapes_the_search(text)
        is_near = self._packages.of(path) in self._declaring_packages
        return self._request.entry.searches_open_files and is_near and not is_unusual

    async def _definitions(self, spot: FilePosition) -> list[FilePosition]:
        try:
            return await self._request.definitions(spot)
        # Needed by gopls 0.20.0.
        except ResponseError:  # gopls refuses where there is no name, as in a comment
            tolerated()
            return []

    async def _examine_names(self, spots: list[FilePosition]) -> None:
        request = self._request
        path = spots[0].path
        for spot in spots:
            targets = await self._definitions(spot)
            if any(each in self._uses.spots for each in targets) and await self._uses.adopt(spot):
                return
            if any(each in self._uses.declarations for each in targets):
                request.leave_out(
                    path, f"it has a use that {request.name} does not follow", request.places.line_of(spot)
                )
                return
            if copy := next((each.path for each in targets if self._is_copy(each.path)), None):
                shown = os.path.relpath(copy, request.root)
                how = "it declares the name again" if copy == path else f"it gets the name from {shown}"
                request.leave_out(path, f"{how}, which {request.name} does not connect with the source")
                return

    async def _examine_skipped_code(self, path: str) -> None:
        request = self._request
        text = self._request.places.text(path)
        may_be_user = path in self._users or not request.support.users_spell_the_module
        if not (may_be_user or whole_words(*self._homes).search(text)):
            return
        offsets = request.support.conditional_uses(text, self._pattern)
        if offsets is None:
            offsets = preprocessor.conditional_uses(text, self._pattern)
        for offset in offsets:
            if (spot := FilePosition(path, offset)) not in self._uses.spots:
                targets = await self._definitions(spot)
                # In such code, a server may go by the name alone, and still list no use.
                if not targets or any(each in self._uses.spots for each in targets):
                    reason = (
                        f"the name is in code that {request.name} skips, as for another platform or feature"
                    )
                    request.leave_out(path, reason, request.places.line_of(spot))

    async def _examine_imports(self, path: str) -> bool:
        """Looks at those that may be meant to lead to the symbol. Returns whether one leads to a copy."""
        request = self._request
        leads_to_a_copy = False
        for found in _IMPORTED.finditer(request.places.text(path)):
            if self._may_lead_home(found[1]):
                spot = FilePosition(path, found.end() - 1)
                key = (os.path.dirname(path), found[1])
                if not self._imported.get(key):
                    targets = await self._definitions(spot)
                    self._imported[key] = [each for each in targets if os.path.isfile(each.path)]
                leads_to_a_copy |= any(self._is_copy(each.path) for each in self._imported[key])
                if not self._imported[key] and await self._is_flagged(spot):
                    reason = f"{request.name} cannot resolve its import of {found[1]}. Install or build that"
                    request.leave_out(path, reason)
        return leads_to_a_copy

    def _may_lead_home(self, module: str) -> bool:
        parts = re.split("[./]", module)
        if module.startswith((".", "~", "#", "@/")):
            return not self._homes.isdisjoint(parts)
        return ("/".join(module.split("/")[:2]) if module.startswith("@") else parts[0]) in self._homes

    async def _is_flagged(self, spot: FilePosition) -> bool:
        """A line in a comment has no definition either, and nor has a package without an `__init__.py`."""
        lines = self._request.places.lines(spot.path)
        answer = await self._request.checker.current(spot.path)
        name = self._pattern.search(lines.text, spot.offset)
        suspect = {lines.place(offset)[0] for offset in (spot.offset, *(name.span() if name else ()))}
        return any(each["severity"] == "error" and each["line"] in suspect for each in answer.diagnostics)

    def _is_copy(self, path: str) -> bool:
        """Whether this is a build, a stub or an installed copy of what has the symbol."""
        request = self._request
        if request.borders.foreign(path) is ForeignReason.DEPENDENCY:
            installed = _PACKAGE_FOLDER.split(path)[-1]
            return any(is_within(installed, name) for name in self._homes)
        if not is_within(path, request.root) or self._packages.of(path) not in self._using_packages:
            return False
        if not request.checker.barrier.scan.covers(path):
            return True
        is_built = not {"dist", "build", "out"}.isdisjoint(os.path.relpath(path, request.root).split("/"))
        is_declaration = path.endswith(request.support.declaration_endings)
        return is_declaration and (is_built or _stem(path) in self._declaring_stems)


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0]
