"""Renaming a symbol in the whole workspace."""

import re
from functools import partial

from lspfleet import wire
from lspfleet.checkouts import Foreign
from lspfleet.errors import BadRequest, Pending, Unavailable
from lspfleet.workers.navigation import target
from lspfleet.workers.navigation.inquiry import Inquiry
from lspfleet.workers.navigation.locations import Spot, whole_words
from lspfleet.workers.navigation.uses import Uses
from lspfleet.workers.refactoring.draft import Draft
from lspfleet.workers.refactoring.python_names import PythonNames
from lspfleet.workers.refactoring.splicing import Covered, Span
from lspfleet.workers.rpc import ResponseError

_RENAME = "textDocument/rename"
_MIDDLE_OF_A_WORD = re.compile(r"(?<=[\w$])[\w$]")


async def rename(inquiry: Inquiry, method: str) -> wire.Message:
    if not (new := inquiry.given.new_name).strip():
        raise BadRequest("the new name is empty")
    is_indexed = await inquiry.until_indexed(everywhere=True)
    if not is_indexed and inquiry.entry.indexed != "unknown":
        raise Pending(f"{inquiry.name} is still indexing, so it would miss some uses. Ask again")
    draft = await _Rename(inquiry, await target.find(inquiry), new).draft()
    change = draft.change(f"Rename to {new}", is_indexed=is_indexed)
    if not change["files"]:
        raise BadRequest(f"renaming it to {new} would change nothing")
    return change


def cuts_no_word(text: str, span: Span) -> bool:
    return not (_MIDDLE_OF_A_WORD.match(text, span.start) or _MIDDLE_OF_A_WORD.match(text, span.end))


def _touches(name: str, text: str, span: Span) -> bool:
    """A server may also add to the name, as it does to a shorthand field, or replace all around it."""
    nearby = whole_words(name).search(text, max(span.start - len(name), 0), span.end + len(name) + 1)
    return bool(nearby and nearby.start() <= span.end) and cuts_no_word(text, span)


class _Rename:
    def __init__(self, inquiry: Inquiry, start: Spot, new: str) -> None:
        self._inquiry, self._places, self._start, self._new = inquiry, inquiry.places, start, new
        self._old = self._places.word(start)[1]
        self._uses = Uses(inquiry)

    async def draft(self) -> Draft:
        inquiry, uses = self._inquiry, self._uses
        await uses.search(self._start)
        if not (draft := await self._ask(self._start)):
            raise Unavailable(f"{inquiry.name} finds nothing there that it can rename")
        for path in {inquiry.path, *(spot.path for spot in uses.declarations)} & draft.withheld.keys():
            raise BadRequest(
                f"it is declared in {path}, which is {draft.withheld[path]}. Nothing was written"
            )
        if inquiry.analyst.documents.is_python(inquiry.path):
            await self._complete_python(draft)
        else:
            draft = await self._through_barrels(draft)
            await self._add_files_passed_over(draft)
        return draft

    async def _ask(self, spot: Spot) -> Draft | None:
        edit = await self._inquiry.ask_at(_RENAME, spot, newName=self._new)
        # Rust turns a parameter into `self` and back by editing its type too.
        fits = partial(_touches, self._old) if self._old and "self" not in (self._old, self._new) else None
        return Draft(self._inquiry, edit, fits) if edit else None

    async def _try(self, spot: Spot) -> Draft:
        """From a spot that the caller did not name, so a refusal is not its fault."""
        try:
            return await self._ask(spot) or Draft(self._inquiry)
        except ResponseError:
            return Draft(self._inquiry)

    def _spells_it(self, spot: Spot) -> bool:
        return self._places.word(spot) == (spot, self._old)

    def _is_ours(self, spot: Spot) -> bool:
        return self._spells_it(spot) and self._inquiry.borders.foreign(spot.path) in (None, Foreign.OUTSIDE)

    async def _complete_python(self, draft: Draft) -> None:
        """Python has no shorthand, so wherever a use spells the name, the new one can simply stand.

        The servers' own renames pass over excluded files, `import x as x`, overrides and `__all__`.
        """
        uses, names = self._uses, PythonNames(self._inquiry, self._old)
        if not (declarations := list(filter(self._is_ours, uses.declarations))):
            return
        async with self._inquiry.searching(()):
            if relatives := await names.relatives(declarations, uses.mentioning):
                await uses.search(*relatives)
        spots = {*filter(self._spells_it, uses.spots), *declarations, *names.members}
        spots |= await names.listings(spots, uses.mentioning)
        covered = {path: Covered(spans) for path, spans in draft.spans.items()}
        missing: dict[str, list[Span]] = {}
        for path, start in spots:
            if not (path in covered and covered[path](start, start + len(self._old))):
                missing.setdefault(path, []).append(Span(start, start + len(self._old), self._new))
        for path, spans in missing.items():
            draft.add(path, spans)

    async def _add_files_passed_over(self, draft: Draft) -> None:
        for origin in self._uses.origins[1:]:
            if origin.path not in draft.spans and self._spells_it(origin):
                further = await self._try(origin)
                if not self._aliases(further):
                    _merge(draft, further)
                if origin.path not in draft.spans:
                    self._inquiry.leave_out(
                        origin.path, f"it has a use, which {self._inquiry.name} cannot rename"
                    )

    # TypeScript stops at an import or a re-export, and writes an alias there. Its option against that would
    # also rename the properties of shorthand objects. So we ask again from the other side of each alias.

    def _aliases(self, draft: Draft) -> set[Spot]:
        texts = f"{self._old} as {self._new}", f"{self._new} as {self._old}"
        return {Spot(path, s.start) for path, spans in draft.spans.items() for s in spans if s.text in texts}

    async def _through_barrels(self, first: Draft) -> Draft:
        if not self._aliases(first):
            return first
        whole = await self._downstream(first)
        if not (entrances := self._aliases(whole)):
            return whole
        # The caller began at an import. The name comes from its declaration, or from an `as` on the way.
        renamings = [s for s in self._uses.spots if self._places.text(s.path).endswith(" as ", 0, s.offset)]
        for source in filter(self._is_ours, [*sorted(self._uses.declarations), *renamings]):
            from_source = await self._downstream(await self._try(source))
            edited = {Spot(path, span.start) for path, spans in from_source.spans.items() for span in spans}
            if entrances <= edited - self._aliases(from_source):
                return from_source
        return whole

    async def _downstream(self, first: Draft) -> Draft:
        """The draft with all that follows from each re-export at which it stops."""
        stop, entrance = f"{self._new} as {self._old}", f"{self._old} as {self._new}"
        texts: dict[tuple[str, int, int], set[str]] = {}
        whole, waiting = Draft(self._inquiry), [first]
        while waiting:
            whole.withheld |= (draft := waiting.pop()).withheld
            for path, spans in draft.spans.items():
                for start, end, text in spans:
                    if text == stop and (path, start, end) not in texts:
                        waiting.append(await self._try(Spot(path, start)))
                    texts.setdefault((path, start, end), set()).add(text)
        by_path: dict[str, list[Span]] = {}
        for (path, start, end), offered in texts.items():
            # An alias that was reached from both sides is not needed.
            chosen = {self._new} if len(offered) > 1 and offered <= {stop, entrance, self._new} else offered
            by_path.setdefault(path, []).extend(Span(start, end, text) for text in chosen)
        for path, spans in by_path.items():
            whole.add(path, spans)
        return whole


def _merge(draft: Draft, further: Draft) -> None:
    draft.withheld |= further.withheld
    for path, spans in further.spans.items():
        draft.add(path, spans)
