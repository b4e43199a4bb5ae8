"""The edits that keep imports working when a file or a folder moves, and what would still break."""

import asyncio
import os
import re
from collections.abc import Callable

from lspfleet.base.positions import to_uri
from lspfleet.base.tolerance import tolerated
from lspfleet.errors import Pending
from lspfleet.protocol.results import Change
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.navigation import mentions
from lspfleet.workers.navigation.inquiry import REFERENCES, Inquiry, as_list, work_off
from lspfleet.workers.navigation.locations import Spot, whole_words
from lspfleet.workers.refactoring.draft import Draft
from lspfleet.workers.refactoring.python_move import PythonMove
from lspfleet.workers.refactoring.relocation import Relocation
from lspfleet.workers.refactoring.rename import cuts_no_word
from lspfleet.workers.refactoring.splicing import Covered

_WILL_RENAME = "workspace/willRenameFiles"
_QUOTED_PATH = re.compile(r"""(?:["'`]|(?<=include )<)([^\s"'`<>]{1,500})(?=["'`>])""")
_MANIFESTS = ("package.json", "pyproject.toml", "setup.cfg", "Cargo.toml", "CMakeLists.txt", "Makefile")


async def move(inquiry: Inquiry, method: str) -> Change:
    is_indexed = await inquiry.until_indexed(everywhere=True)
    if not is_indexed and inquiry.entry.indexed != "unknown":
        raise Pending(f"{inquiry.name} is still indexing, so it would miss some imports. Ask again")
    relocation = Relocation(inquiry.given.old, inquiry.given.new)
    work = _Move(inquiry, relocation)
    draft = await work.draft()
    await asyncio.to_thread(work.look_at_manifests, draft)
    return draft.change("", root=inquiry.given.root)


class _Move:
    def __init__(self, inquiry: Inquiry, relocation: Relocation) -> None:
        self._inquiry, self._relocation = inquiry, relocation
        self._language = inquiry.checker.documents.language(inquiry.path)
        self._extensions = tuple(inquiry.checker.documents.languages)
        self._moved: list[str] = []
        # What a manifest may call it, besides its path.
        self._module_names: set[str] = set()
        self._unsearched: dict[str, None] = {}
        workspace = inquiry.checker.session.capabilities.get("workspace") or {}
        self._can_rewrite = bool((workspace.get("fileOperations") or {}).get("willRename"))

    def _names(self) -> re.Pattern[str]:
        """An import spells the name of what moves, or of the folder or package whose entry it is."""
        old, packages = self._relocation.old, mentions.Packages(self._inquiry)
        name = os.path.basename(old)
        names = {name if os.path.isdir(old) else os.path.splitext(name)[0].removesuffix(".d")}
        if self._language and not names.isdisjoint(self._language.entry_files):
            names |= {os.path.basename(os.path.dirname(old)), *packages.names(packages.of(old))}
        return whole_words(*names)

    async def draft(self) -> Draft:
        inquiry, names = self._inquiry, self._names()
        own = await asyncio.to_thread(mentions.own_files, inquiry, self._extensions)
        self._moved = list(filter(self._relocation.takes, own))
        files = list(dict.fromkeys([*self._moved, *await mentions.sources_with(inquiry, names)]))
        await mentions.leave_out_embedded_code(
            inquiry, re.compile(rf"(?:import|from|include).*{names.pattern}")
        )
        if self._language and self._language.python:
            draft, python = Draft(inquiry), PythonMove(inquiry, self._relocation)
            self._unsearched |= dict.fromkeys(files)
            async with inquiry.searching(self._unsearched):
                await work_off(self._unsearched, lambda path: python.rewrite(path, draft))
            self._module_names = python.module_names
        else:
            draft = await self._ask_with_all_loaded(files)
        self._unsearched |= dict.fromkeys(files)
        audit = _Audit(inquiry, self._relocation, draft, names, self._why())
        async with inquiry.searching(self._unsearched):
            await work_off(self._unsearched, audit.examine)
            if not draft.spans and self._language and self._language.reach == "project":
                await audit.examine_users(self._moved)
        return draft

    def _why(self) -> str:
        if self._can_rewrite or (self._language and self._language.python):
            return f"this would break, and {self._inquiry.name} does not rewrite it"
        return f"this would break, since {self._inquiry.name} cannot rewrite imports"

    async def _ask_with_all_loaded(self, files: list[str]) -> Draft:
        draft = Draft(self._inquiry)
        if self._can_rewrite:
            self._inquiry.open(mentions.one_for_each_folder(files))
            edited = (draft := await self._ask()).spans
            if self._inquiry.open(path for path in files if path not in edited):
                draft = await self._ask()
        return draft

    async def _ask(self) -> Draft:
        old, new = map(to_uri, self._relocation)
        edit = await self._inquiry.ask(
            _WILL_RENAME, {"files": [{"oldUri": old, "newUri": new}]}, for_writing=True
        )
        return Draft(self._inquiry, edit, cuts_no_word)

    def look_at_manifests(self, draft: Draft) -> None:
        """They name entry points and source files, which no server follows. It reads the disk."""
        inquiry, old, edited = self._inquiry, self._relocation.old, draft.spans
        for path in mentions.own_files(inquiry, _MANIFESTS):
            if path not in edited and not self._relocation.takes(path):
                relative = os.path.relpath(old, os.path.dirname(path))
                as_path = rf"""(?:(?<=["'\s])|(?<=\./)){re.escape(relative)}(?![\w.-])"""
                # A bare word may be anything, unless it is used as a folder or as a module.
                as_path += "" if "/" in relative or "." in relative else "(?=/)"
                as_modules = (rf"(?<![\w./-]){re.escape(name)}(?=[\w.]*:\w)\b" for name in self._module_names)
                text = mentions.rough_text(path)
                if found := re.search("|".join([as_path, *as_modules]), text):
                    line = text.count("\n", 0, found.start()) + 1
                    inquiry.leave_out(path, "it names what moves, and must be changed by hand", line)


class _Audit:
    """Finds the places that lead to what moves, or out of it, and that the draft leaves as they are."""

    def __init__(
        self, inquiry: Inquiry, relocation: Relocation, draft: Draft, names: re.Pattern[str], why: str
    ) -> None:
        self._inquiry, self._relocation, self._names, self._why = inquiry, relocation, names, why
        self._spans = draft.spans
        documents = inquiry.checker.documents
        self._is_python = documents.is_python(inquiry.path)
        self._endings = ["", *documents.languages, ".d.ts"]
        self._endings += [f"/index{ending}" for ending in self._endings[1:]]
        # The server may have changed what an alias stands for, in place of the imports that use it.
        self._configs = "".join(
            inquiry.places.text(path) for path in self._spans if not documents.language(path)
        )

    def _report(self, spot: Spot) -> None:
        self._inquiry.leave_out(spot.path, self._why, self._inquiry.places.line_of(spot))

    async def examine(self, path: str) -> None:
        text, is_covered = self._inquiry.places.text(path), Covered(self._spans.get(path, ()))
        for found in _QUOTED_PATH.finditer(text):
            if not is_covered(*found.span(1)) and await self._would_break(
                Spot(path, found.end() - 1), found[1]
            ):
                self._report(Spot(path, found.start(1)))
        if not (self._spans or self._is_python or self._relocation.takes(path)):
            # In some languages an import has no quotes. Its definition is the start of a file.
            for found in self._names.finditer(text):
                targets = await self._definitions(spot := Spot(path, found.start()))
                if any(self._relocation.takes(each.path) and each.offset == 0 for each in targets):
                    self._report(spot)
                    break

    async def _would_break(self, spot: Spot, named: str) -> bool:
        relocation, folder = self._relocation, os.path.dirname(spot.path)
        looks_relative = named.startswith(("./", "../")) or bool(os.path.splitext(named)[1])
        if looks_relative and (target := self._resolve(folder, named, os.path.isfile)):
            later = self._resolve(
                os.path.dirname(relocation.after(spot.path)), named, relocation.will_be_file
            )
            return later != relocation.after(target)
        if not self._names.search(named) or f'"{named.partition("/")[0]}/*"' in self._configs:
            return False
        if looks_relative and relocation.takes(os.path.normpath(os.path.join(self._inquiry.root, named))):
            return True
        return not self._is_python and any(
            relocation.takes(each.path) for each in await self._definitions(spot)
        )

    def _resolve(self, folder: str, named: str, is_file: Callable[[str], bool]) -> str | None:
        path = os.path.normpath(os.path.join(folder, named))
        # TypeScript imports a source file under the name of its output.
        stems = dict.fromkeys([path, re.sub(r"\.[mc]?jsx?$", "", path)])
        return next(
            (stem + ending for stem in stems for ending in self._endings if is_file(stem + ending)), None
        )

    async def _definitions(self, spot: Spot) -> list[Spot]:
        try:
            return await self._inquiry.definitions(spot)
        except ResponseError:  # gopls refuses where there is no name
            tolerated()
            return []

    async def examine_users(self, moved: list[str]) -> None:
        """Where a folder is a package, a file that leaves it takes its names away from the others."""
        inquiry, (old, new) = self._inquiry, self._relocation
        if (
            os.path.isdir(old)
            or os.path.dirname(old) == os.path.dirname(new)
            or not inquiry.offers(REFERENCES)
        ):
            return
        for path in moved:
            lines = inquiry.places.lines(path)
            for place in (each.place for each in await inquiry.declared(path) if not each.place["container"]):
                spot = Spot(path, lines.start_of(place["line"], place["column"]))
                found = await inquiry.ask_at(REFERENCES, spot, context={"includeDeclaration": False})
                for use in map(inquiry.places.spot, as_list(found)):
                    if use.path != path:
                        self._report(use)
