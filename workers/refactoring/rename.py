"""Renaming a symbol in the whole workspace."""

import re
from functools import partial

from lspfleet.base.tolerance import tolerated
from lspfleet.errors import BadRequest, Pending, Unavailable
from lspfleet.protocol.results import Change
from lspfleet.workers.lsp.rpc import ResponseError
from lspfleet.workers.navigation import target
from lspfleet.workers.navigation.locations import FilePosition, whole_words
from lspfleet.workers.navigation.request import NavigationRequest
from lspfleet.workers.navigation.uses import UsesFinder
from lspfleet.workers.refactoring.draft import ChangeDraft
from lspfleet.workers.refactoring.splicing import Span, SpanIndex

_RENAME = "textDocument/rename"
_MIDDLE_OF_A_WORD = re.compile(r"(?<=[\w$])[\w$]")


async def rename(request: NavigationRequest, method: str) -> Change:
    if not (new := request.given.new_name).strip():
        raise BadRequest("the new name is empty")
    is_indexed = await request.until_indexed(everywhere=True)
    if not is_indexed and request.entry.indexed != "unknown":
        raise Pending(f"{request.name} is still indexing, so it would miss some uses. Ask again")
    drafter = request.support.rename_drafter() or RenameDrafter
    work = drafter(request, await target.find(request), new)
    draft = await work.draft()
    given = request.given
    draft.keep_own_share()
    change = draft.change(f"Rename to {new}", is_indexed=is_indexed, root=given.root)
    if not (change["files"] or given.changed or given.is_from_other_project):
        raise BadRequest(f"renaming it to {new} would change nothing")
    return {**change, "renamed": {work.old: new} if work.old else {}}


def cuts_no_word(text: str, span: Span) -> bool:
    return not (_MIDDLE_OF_A_WORD.match(text, span.start) or _MIDDLE_OF_A_WORD.match(text, span.end))


def _touches(name: str, text: str, span: Span) -> bool:
    """A server may also add to the name, as it does to a shorthand field, or replace all around it."""
    # A Vue template may spell myName as my-name.
    if text[span.start : span.end] == re.sub(r"(?<=.)(?=[A-Z])", "-", name).lower() != name.lower():
        return True
    nearby = whole_words(name).search(text, max(span.start - len(name), 0), span.end + len(name) + 1)
    # Needed by clangd 22.1.1, whose ranges are empty after a lone carriage return.
    is_glued_on = span.start == span.end and span.text.isidentifier()
    return bool(nearby and nearby.start() <= span.end) and cuts_no_word(text, span) and not is_glued_on


class RenameDrafter:
    """Works out the edits of one rename. A language can add to what its servers do."""

    def __init__(self, request: NavigationRequest, start: FilePosition, new: str) -> None:
        self._request = request
        self._places = request.places
        self._start = start
        self._new = new
        self.old = self._places.word(start)[1]
        self._uses = UsesFinder(request)

    async def draft(self) -> ChangeDraft:
        request = self._request
        uses = self._uses
        await uses.search(self._start)
        # To another project's server the symbol may be a library's, which it refuses to rename.
        if not (
            draft := await (self._try if request.given.is_from_other_project else self._ask)(self._start)
        ):
            raise Unavailable(f"{request.name} finds nothing there that it can rename")
        for path in {request.path, *(spot.path for spot in uses.declarations)} & draft.withheld.keys():
            raise BadRequest(
                f"it is declared in {path}, which is {draft.withheld[path]}. Nothing was written"
            )
        return await self._complete(draft)

    async def _complete(self, draft: ChangeDraft) -> ChangeDraft:
        """The server's draft, with what it has left out."""
        await self._add_files_passed_over(draft)
        return draft

    async def _ask(self, spot: FilePosition) -> ChangeDraft | None:
        edit = await self._request.ask_at(_RENAME, spot, newName=self._new)
        # Rust turns a parameter into `self` and back by editing its type too.
        fits = partial(_touches, self.old) if self.old and "self" not in (self.old, self._new) else None
        return ChangeDraft(self._request, edit, fits) if edit else None

    async def _try(self, spot: FilePosition) -> ChangeDraft:
        """From a spot that the caller did not name, so a refusal is not its fault."""
        try:
            return await self._ask(spot) or ChangeDraft(self._request)
        except ResponseError:
            tolerated()
            return ChangeDraft(self._request)

    def _spells_it(self, spot: FilePosition) -> bool:
        return self._places.word(spot) == (spot, self.old)

    def _is_ours(self, spot: FilePosition) -> bool:
        return self._spells_it(spot) and not self._request.borders.foreign(spot.path)

    def _renames_the_declaration(self, draft: ChangeDraft) -> bool:
        """Otherwise it only gives the symbol a local name."""
        spans = draft.spans
        return any(SpanIndex(spans.get(path, ()))(offset, offset) for path, offset in self._uses.declarations)

    def _continues_the_rename(self, further: ChangeDraft) -> bool:
        """Whether a rename from another file is of the same symbol, and so belongs to the draft."""
        return self._renames_the_declaration(further)

    async def _add_files_passed_over(self, draft: ChangeDraft) -> None:
        if not (self._request.given.is_from_other_project or self._renames_the_declaration(draft)):
            return
        for origin in filter(self._is_ours, self._uses.origins[1:]):
            if origin.path not in draft.spans:
                further = await self._try(origin)
                if self._continues_the_rename(further):
                    _merge(draft, further)
        for path in {spot.path for spot in filter(self._is_ours, self._uses.spots)} - draft.spans.keys():
            self._request.leave_out(path, f"it has a use, which {self._request.name} does not rename")


def _merge(draft: ChangeDraft, further: ChangeDraft) -> None:
    draft.withheld |= further.withheld
    for path, spans in further.spans.items():
        draft.add(path, spans)
