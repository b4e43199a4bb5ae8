"""Every use of a symbol in the workspace, or else the names of the files that may hold more.

A server searches only what it has loaded, and does not say what that is. But a use spells the symbol's name,
or an alias that another use gives it. So each file that holds such a name must be accounted for: either the
server lists a use in it, if need be after it is opened, or the server says that the name means something else
there. Any other file is left out, by name.
"""

import os
import re
from functools import partial

from lspfleet.base.checkouts import Foreign, is_within
from lspfleet.errors import Unavailable
from lspfleet.workers.disk.changes import changed_at
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.navigation import mentions
from lspfleet.workers.navigation.inquiry import REFERENCES, Inquiry, as_list, work_off
from lspfleet.workers.navigation.locations import Spot, whole_words

_IMPORTED = re.compile(r"""\b(?:from|import|require|include)[ \t(]*["'<]?([\w@~#./-]*\w)""")
_DEFAULT_EXPORT = re.compile(r"\b(?:export\s+default|as\s+default|module\.exports\s*=|export\s*=)")
_DECLARATION_FILES = (".d.ts", ".d.mts", ".d.cts", ".pyi")


class Uses:
    def __init__(self, inquiry: Inquiry) -> None:
        self.spots: dict[Spot, None] = {}
        self.declarations: set[Spot] = set()
        # The spots from which the server must be asked to see all of them.
        self.origins: list[Spot] = []
        # The files that hold one of the symbol's names.
        self.mentioning: list[str] = []
        self._inquiry, self._places = inquiry, inquiry.places
        self._packages = mentions.Packages(inquiry)
        self._unsearched: dict[str, None] = {}

    async def search(self, *starts: Spot) -> None:
        """Add the uses of what these spots name."""
        for start in starts:
            self.declarations.update(await self._inquiry.definitions(start) or [start])
        self.origins += starts
        if not self._inquiry.offers(REFERENCES):
            return
        await self._ask(*starts)
        names: set[str] = set()
        async with self._inquiry.searching(self._unsearched):
            while not (wanted := self._names()) <= names:
                names |= wanted
                await self._account_for(names, starts)

    async def _references(self, spot: Spot) -> list[Spot]:
        found = await self._inquiry.ask_at(REFERENCES, spot, context={"includeDeclaration": True})
        spots = map(self._places.spot, as_list(found))
        return [each for each in spots if not self._inquiry.is_in_a_nested_worktree(each.path)]

    async def _ask(self, *starts: Spot) -> None:
        for start in starts:
            self.spots |= dict.fromkeys(await self._references(start))

    def _files(self) -> set[str]:
        return {spot.path for spot in self.spots}

    def _names(self) -> set[str]:
        names = {self._places.word(spot)[1] for spot in (*self.origins, *self.spots)}
        for path in {spot.path for spot in self.spots if self._is_exported_without_a_name(spot)}:
            names |= self._import_names(path, folders=False)
        return names - {"", "default", "this", "self", "super"}

    def _is_exported_without_a_name(self, spot: Spot) -> bool:
        return bool(_DEFAULT_EXPORT.search(self._places.of_spot(spot)["text"]))

    def _import_names(self, path: str, *, folders: bool) -> set[str]:
        """The words by which an import can lead to this file."""
        package = self._packages.of(path)
        parts = [part.partition(".")[0] for part in os.path.relpath(path, package).split("/")]
        is_entry = parts[-1] in ("index", "__init__")
        return set(parts if folders else parts[-1 - is_entry :]) | self._packages.names(package)

    async def _account_for(self, names: set[str], starts: tuple[Spot, ...]) -> None:
        inquiry, pattern = self._inquiry, whole_words(*names)
        if await self._is_local():
            if not inquiry.checker.documents.is_python(inquiry.path):
                return
            pattern = re.compile(rf"{pattern.pattern}(?==(?!=)| = .*,\s)")  # a caller may name a parameter
        self.mentioning = await mentions.sources_with(inquiry, pattern)
        self._note_unsearched()
        if inquiry.entry.indexed == "after-analysis":
            await self._have_analysed(starts)
        else:
            for choose in (mentions.one_for_each_folder, list):
                if inquiry.open(choose(self._unsearched)):
                    await self._ask(*starts)
                    self._note_unsearched()
        own = [path for path in self._files() if not inquiry.borders.foreign(path)]
        homes = {name for path in own for name in self._import_names(path, folders=True)}
        await work_off(self._unsearched, _Audit(inquiry, self._packages, self, own, homes, pattern).examine)
        await mentions.leave_out_embedded_code(inquiry, pattern, whole_words(*homes))

    def _note_unsearched(self) -> None:
        answered = self._files()
        self._unsearched.clear()
        self._unsearched.update((path, None) for path in self.mentioning if path not in answered)

    async def _have_analysed(self, starts: tuple[Spot, ...]) -> None:
        """Such a server indexes a file when it analyses it, and does not do so again when it changes."""
        checker = self._inquiry.checker
        changed = [path for path in self._files() if changed_at(path) >= checker.barrier.scan.began]
        self._unsearched.update((path, None) for path in changed if checker.documents.language(path))
        if self._unsearched:
            await checker.fill({}, self._unsearched, partial(checker.current, briefly=True))
            self.spots.clear()
            await self._ask(*self.origins)
            self._note_unsearched()

    async def _is_local(self) -> bool:
        if {spot.path for spot in (*self.spots, *self.declarations)} != {self._inquiry.path}:
            return False
        lines = self._places.lines(self._inquiry.path)
        declared = await self._inquiry.declared(self._inquiry.path)
        local = {
            lines.start_of(each.place["line"], each.place["column"]) for each in declared if each.is_local
        }
        return any(offset in local and lines.text[offset - 1] != "." for _, offset in self.declarations)

    async def adopt(self, spot: Spot) -> bool:
        """Ask from a file that the server's own search passed over. Returns whether that is a use."""
        found = await self._references(spot)
        if is_use := not self.declarations.isdisjoint(found):
            self.spots |= dict.fromkeys([spot, *found])
            self.origins.append(spot)
        return is_use


class _Audit:
    """Asks what the name means in the files in which the server has listed no use."""

    def __init__(
        self,
        inquiry: Inquiry,
        packages: mentions.Packages,
        uses: Uses,
        users: list[str],
        homes: set[str],
        pattern: re.Pattern[str],
    ) -> None:
        """`users` are the files with a use, and `homes` the words by which imports lead to those."""
        self._inquiry, self._packages, self._uses = inquiry, packages, uses
        self._homes, self._pattern = homes, pattern
        self._using_packages = set(map(packages.of, users))
        self._declaring_packages = {packages.of(spot.path) for spot in uses.declarations}
        self._declaring_stems = {_stem(spot.path) for spot in uses.declarations}
        self._imported: dict[tuple[str, str], list[Spot]] = {}

    async def examine(self, path: str) -> None:
        inquiry = self._inquiry
        try:
            leads_to_a_copy = await self._examine_imports(path)
            is_searched = (
                inquiry.entry.searches_open_files and self._packages.of(path) in self._declaring_packages
            )
            if leads_to_a_copy or self._is_copy(path) or not is_searched:
                await self._examine_names(path)
        except (ResponseError, Unavailable) as problem:
            inquiry.leave_out(path, f"{inquiry.name} cannot answer for it: {problem}")

    async def _examine_names(self, path: str) -> None:
        inquiry = self._inquiry
        for found in self._pattern.finditer(inquiry.places.text(path)):
            targets = await inquiry.definitions(spot := Spot(path, found.start()))
            if any(each in self._uses.spots for each in targets) and await self._uses.adopt(spot):
                return
            if copy := next((each.path for each in targets if self._is_copy(each.path)), None):
                shown = os.path.relpath(copy, inquiry.root)
                how = "it declares the name again" if copy == path else f"it gets the name from {shown}"
                inquiry.leave_out(path, f"{how}, which {inquiry.name} does not connect with the source")
                return

    async def _examine_imports(self, path: str) -> bool:
        """Looks at those that may be meant to lead to the symbol. Returns whether one leads to a copy."""
        inquiry, leads_to_a_copy = self._inquiry, False
        for found in _IMPORTED.finditer(inquiry.places.text(path)):
            if self._may_lead_home(found[1]):
                spot, key = Spot(path, found.end() - 1), (os.path.dirname(path), found[1])
                if not self._imported.get(key):
                    targets = await inquiry.definitions(spot)
                    self._imported[key] = [each for each in targets if os.path.isfile(each.path)]
                leads_to_a_copy |= any(self._is_copy(each.path) for each in self._imported[key])
                if not self._imported[key] and await self._is_flagged(spot):
                    reason = f"{inquiry.name} cannot resolve its import of {found[1]}. Install or build that"
                    inquiry.leave_out(path, reason)
        return leads_to_a_copy

    def _may_lead_home(self, module: str) -> bool:
        parts = re.split("[./]", module)
        if module.startswith((".", "~", "#", "@/")):
            return not self._homes.isdisjoint(parts)
        return ("/".join(module.split("/")[:2]) if module.startswith("@") else parts[0]) in self._homes

    async def _is_flagged(self, spot: Spot) -> bool:
        """A line in a comment has no definition either, and nor has a package without an `__init__.py`."""
        lines, answer = self._inquiry.places.lines(spot.path), await self._inquiry.checker.current(spot.path)
        name = self._pattern.search(lines.text, spot.offset)
        suspect = {lines.place(offset)[0] for offset in (spot.offset, *(name.span() if name else ()))}
        return any(each["severity"] == "error" and each["line"] in suspect for each in answer.diagnostics)

    def _is_copy(self, path: str) -> bool:
        """Whether this is a build, a stub or an installed copy of what has the symbol."""
        inquiry = self._inquiry
        if inquiry.borders.foreign(path) is Foreign.DEPENDENCY:
            installed = re.split("/(?:node_modules|site-packages)/", path)[-1]
            return any(is_within(installed, name) for name in self._homes)
        if not is_within(path, inquiry.root) or self._packages.of(path) not in self._using_packages:
            return False
        if not inquiry.checker.barrier.scan.covers(path):
            return True
        is_built = not {"dist", "build", "out"}.isdisjoint(os.path.relpath(path, inquiry.root).split("/"))
        return path.endswith(_DECLARATION_FILES) and (is_built or _stem(path) in self._declaring_stems)


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0]
