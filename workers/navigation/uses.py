"""Every use of a symbol in the workspace, or else the names of the files that may hold more.

A server searches only what it has loaded, and does not say what that is. But a use spells the symbol's name,
or an alias that another use gives it. So each file that holds such a name is opened, the server is asked
again, and what it still does not list goes to the audit.
Needed by TypeScript 5.9.3, tsc 7.1.2, ty 1.5.0, pyright 1.1.414, clangd 22.1.1:
https://github.com/microsoft/TypeScript/issues/41345
"""

import os
from functools import partial

from lspfleet.files.stamps import changed_at
from lspfleet.workers.navigation import mentions
from lspfleet.workers.navigation.audit import UsesAudit
from lspfleet.workers.navigation.locations import FilePosition, whole_words
from lspfleet.workers.navigation.request import REFERENCES, NavigationRequest, as_list, work_off


class UsesFinder:
    """Finds every use of a symbol."""

    def __init__(self, request: NavigationRequest) -> None:
        self.spots: dict[FilePosition, None] = {}
        self.declarations: set[FilePosition] = set()
        # The spots from which the server must be asked to see all of them.
        self.origins: list[FilePosition] = []
        # The files that hold one of the symbol's names.
        self.mentioning: list[str] = []
        self._request = request
        self._places = request.places
        self._packages = mentions.PackageLookup(request)
        self._unsearched: dict[str, None] = {}

    async def search(self, *starts: FilePosition) -> None:
        """Add the uses of what these spots name."""
        for start in starts:
            self.declarations.update(await self._request.definitions(start) or [start])
        self.origins += starts
        if not self._request.offers(REFERENCES):
            return
        await self._ask(*starts)
        names: set[str] = set()
        async with self._request.searching(self._unsearched):
            while not (wanted := self._names()) <= names:
                names |= wanted
                await self._account_for(names, starts)

    async def _references(self, spot: FilePosition) -> list[FilePosition]:
        found = await self._request.ask_at(REFERENCES, spot, context={"includeDeclaration": True})
        spots = map(self._places.spot, as_list(found))
        return [each for each in spots if not self._request.is_in_another_worktree(each.path)]

    async def _ask(self, *starts: FilePosition) -> None:
        for start in starts:
            self.spots |= dict.fromkeys(await self._references(start))

    def _files(self) -> set[str]:
        return {spot.path for spot in self.spots}

    def _names(self) -> set[str]:
        names = {self._places.word(spot)[1] for spot in (*self.origins, *self.spots)}
        for path in {spot.path for spot in self.spots if self._is_exported_without_a_name(spot)}:
            names |= self._import_names(path, folders=False)
        return names - {"", "default", "this", "self", "super"}

    def _is_exported_without_a_name(self, spot: FilePosition) -> bool:
        return self._request.support.exports_without_a_name(self._places.of_spot(spot)["text"])

    def _import_names(self, path: str, *, folders: bool) -> set[str]:
        """The words by which an import can lead to this file."""
        package = self._packages.of(path)
        parts = [part.partition(".")[0] for part in os.path.relpath(path, package).split("/")]
        language = self._request.checker.documents.language(path)
        is_entry = bool(language and parts[-1] in language.entry_files)
        return set(parts if folders else parts[-1 - is_entry :]) | self._packages.names(package)

    async def _account_for(self, names: set[str], starts: tuple[FilePosition, ...]) -> None:
        request = self._request
        pattern = whole_words(*names)
        if await self.is_local():
            outside = request.support.outside_uses_of_local(pattern)
            if outside is None:
                return
            pattern = outside
        self.mentioning = await mentions.sources_with(request, pattern)
        self._note_unsearched()
        if request.entry.indexed == "after-analysis":
            await self._have_analysed(starts)
        else:
            for choose in (mentions.one_for_each_folder, list):
                if request.open(choose(self._unsearched)):
                    await self._ask(*starts)
                    self._note_unsearched()
        own = [path for path in self._files() if not request.borders.foreign(path)]
        homes = {name for path in own for name in self._import_names(path, folders=True)}
        self._unsearched |= dict.fromkeys(self.mentioning)
        await work_off(
            self._unsearched, UsesAudit(request, self._packages, self, own, homes, pattern).examine
        )
        mentions.leave_out_unfollowed_forms(request, self.mentioning, names)
        await mentions.leave_out_embedded_code(request, pattern, whole_words(*homes))
        await mentions.leave_out_templates(request, pattern)

    def _note_unsearched(self) -> None:
        answered = self._files()
        self._unsearched.clear()
        self._unsearched.update((path, None) for path in self.mentioning if path not in answered)

    async def _have_analysed(self, starts: tuple[FilePosition, ...]) -> None:
        """Such a server indexes a file when it analyses it, and does not do so again when it changes.

        Needed by clangd 22.1.1: https://github.com/clangd/clangd/issues/1178
        """
        checker = self._request.checker
        changed = [path for path in self._files() if changed_at(path) >= checker.barrier.scan.began]
        self._unsearched.update((path, None) for path in changed if checker.documents.language(path))
        if self._unsearched:
            await checker.fill({}, self._unsearched, partial(checker.current, briefly=True))
            self.spots.clear()
            await self._ask(*self.origins)
            self._note_unsearched()

    async def is_local(self) -> bool:
        if {spot.path for spot in (*self.spots, *self.declarations)} != {self._request.path}:
            return False
        lines = self._places.lines(self._request.path)
        declared = await self._request.declared(self._request.path)
        local = {
            lines.start_of(each.place["line"], each.place["column"]) for each in declared if each.is_local
        }
        return any(offset in local and lines.text[offset - 1] != "." for _, offset in self.declarations)

    async def adopt(self, spot: FilePosition) -> bool:
        """Ask from a file that the server's own search passed over. Returns whether that is a use."""
        found = await self._references(spot)
        if is_use := not self.declarations.isdisjoint(found):
            self.spots |= dict.fromkeys([spot, *found])
            self.origins.append(spot)
        return is_use
