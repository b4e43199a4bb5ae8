"""The edits that keep imports working when a file or a folder moves, and what would still break."""

import asyncio
import os
import re
from pathlib import Path

from lspfleet import languages
from lspfleet.base.positions import to_uri
from lspfleet.errors import Pending
from lspfleet.files.paths import text_or_empty
from lspfleet.protocol.results import Change
from lspfleet.workers.navigation import mentions
from lspfleet.workers.navigation.locations import whole_words
from lspfleet.workers.navigation.request import NavigationRequest, work_off
from lspfleet.workers.refactoring.draft import ChangeDraft
from lspfleet.workers.refactoring.move_audit import MoveAudit
from lspfleet.workers.refactoring.relocation import Relocation
from lspfleet.workers.refactoring.rename import cuts_no_word

_WILL_RENAME = "workspace/willRenameFiles"
_PAGES_AND_STYLES = (".html", ".css", ".scss", ".less")


async def move(request: NavigationRequest, method: str) -> Change:
    is_indexed = await request.until_indexed(everywhere=True)
    if not is_indexed and request.entry.indexed != "unknown":
        raise Pending(f"{request.name} is still indexing, so it would miss some imports. Ask again")
    relocation = Relocation(request.given.old, request.given.new)
    drafter = request.support.move_drafter() or MoveDrafter
    work = drafter(request, relocation)
    draft = await work.draft()
    await asyncio.to_thread(work.look_at_manifests, draft)
    draft.keep_own_share()
    return draft.change("", root=request.given.root)


class MoveDrafter:
    """Works out the edits of one move, and what it would still break. A language can add to that."""

    def __init__(self, request: NavigationRequest, relocation: Relocation) -> None:
        self._request = request
        self._relocation = relocation
        self._language = request.checker.documents.language(request.path)
        self._moved: list[str] = []
        # What a manifest may call it, besides its path.
        self._module_names: set[str] = set()
        self._unsearched: dict[str, None] = {}
        workspace = request.checker.session.capabilities.get("workspace") or {}
        self._can_rewrite = bool((workspace.get("fileOperations") or {}).get("willRename"))

    def _names(self) -> re.Pattern[str]:
        """An import spells the name of what moves, or of the folder or package whose entry it is."""
        old = self._relocation.old
        packages = mentions.PackageLookup(self._request)
        name = os.path.basename(old)
        names = {name if os.path.isdir(old) else os.path.splitext(name)[0].removesuffix(".d")}
        if self._language and not names.isdisjoint(self._language.entry_files):
            names |= {os.path.basename(os.path.dirname(old)), *packages.names(packages.of(old))}
        return whole_words(*names)

    async def draft(self) -> ChangeDraft:
        request = self._request
        names = self._names()
        own = await asyncio.to_thread(mentions.own_files, request)
        self._moved = list(filter(self._relocation.takes, own))
        files = list(dict.fromkeys([*self._moved, *await mentions.sources_with(request, names)]))
        await mentions.leave_out_embedded_code(request, names, names)
        others = await asyncio.to_thread(self._other_files, names)
        draft = await self._rewrite_imports(files)
        self._unsearched |= dict.fromkeys(files + others)
        audit = self._audit(draft, names)
        async with request.searching(self._unsearched):
            await work_off(self._unsearched, audit.examine)
            has_users = self._language and self._language.reach == "project"
            if has_users and not (draft.spans or request.support.imports_name_files):
                await audit.examine_users(self._moved)
        return draft

    def _other_files(self, names: re.Pattern[str]) -> list[str]:
        """The files that are not source, and may hold a path. It reads the disk."""
        pages = mentions.own_files(self._request, _PAGES_AND_STYLES)
        return [path for path in pages if self._relocation.takes(path) or mentions.may_match(path, names)]

    def _audit(self, draft: ChangeDraft, names: re.Pattern[str]) -> MoveAudit:
        return MoveAudit(self._request, self._relocation, draft, names, self._why())

    def _why(self) -> str:
        if self._can_rewrite:
            return f"this would break, and {self._request.name} does not rewrite it"
        return f"this would break, since {self._request.name} cannot rewrite imports"

    async def _rewrite_imports(self, files: list[str]) -> ChangeDraft:
        """The server is asked, once it has loaded all these files."""
        draft = ChangeDraft(self._request)
        if self._can_rewrite:
            self._request.open(mentions.one_for_each_folder(files))
            edited = (draft := await self._ask()).spans
            if self._request.open(path for path in files if path not in edited):
                draft = await self._ask()
        return draft

    async def _ask(self) -> ChangeDraft:
        old, new = map(to_uri, self._relocation)
        edit = await self._request.ask(
            _WILL_RENAME, {"files": [{"oldUri": old, "newUri": new}]}, for_writing=True
        )
        return ChangeDraft(self._request, edit, cuts_no_word)

    def look_at_manifests(self, draft: ChangeDraft) -> None:
        """They name entry points and source files, which no server follows. It reads the disk."""
        request = self._request
        old = self._relocation.old
        edited = draft.spans
        manifests = tuple(name for each in languages.all_support() for name in each.source_lists)
        for path in mentions.own_files(request, manifests):
            if path not in edited and not self._relocation.takes(path):
                relative = os.path.relpath(old, os.path.dirname(path))
                as_path = rf"""(?:(?<=["'\s])|(?<=\./)){re.escape(relative)}(?![\w.-])"""
                # A bare word may be anything, unless it is used as a folder or as a module.
                as_path += "" if "/" in relative or "." in relative else "(?=/)"
                as_modules = (rf"(?<![\w./-]){re.escape(name)}(?=[\w.]*:\w)\b" for name in self._module_names)
                stem = re.escape(Path(relative).stem)
                listed = rf"""^ *(?:packages|py.modules|include|members) *=.*["']{stem}\*?["']"""
                text = text_or_empty(path)
                if found := re.search("|".join([as_path, listed, *as_modules]), text, re.MULTILINE):
                    line = text.count("\n", 0, found.start()) + 1
                    request.leave_out(path, "it names what moves, and must be changed by hand", line)
