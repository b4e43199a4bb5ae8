"""Carrying a TypeScript rename through its imports and re-exports.

The servers stop at each of those, and write an alias there. Their option against that would also rename the
properties of shorthand objects. So we ask again from the other side of each alias.
Needed by TypeScript 5.9.3, tsc 7.1.2: https://github.com/microsoft/TypeScript/pull/29314
"""

import re
from collections.abc import Iterable

from lspfleet.workers.navigation.locations import FilePosition
from lspfleet.workers.navigation.request import NavigationRequest
from lspfleet.workers.refactoring.draft import ChangeDraft
from lspfleet.workers.refactoring.rename import RenameDrafter
from lspfleet.workers.refactoring.splicing import Span

_NO_KEY_FOLLOWS = re.compile(r"(?:[\w$.#]|\?\s*|\bcase\s+)\Z")
_REQUIRED = re.compile(r"[^{}]*\}\s*=\s*require\(")
_MEMBER_ENDS = re.compile(r"\s*(?:[,}]|=(?![=>]))")
_IS_VALUE = re.compile(r"```(?:type|java)script\w*\\n(?:\(\w+\) )?(?:const|let|var|function) |\(parameter\) ")


class TypeScriptRename(RenameDrafter):
    """Carries a rename on past the aliases at which TypeScript's servers stop."""

    def __init__(self, request: NavigationRequest, start: FilePosition, new: str) -> None:
        super().__init__(request, start, new)
        # The aliases at which the name leaves the renamed code, and at which it enters it.
        self._exit = f"{new} as {self.old}"
        self._entrance = f"{self.old} as {new}"

    async def _complete(self, draft: ChangeDraft) -> ChangeDraft:
        spots = self._uses.spots
        aliased = [each for each in spots if self._places.text(each.path).endswith(" as ", 0, each.offset)]
        sources = filter(self._is_ours, [*sorted(self._uses.declarations), *aliased])
        draft = await self._through_barrels(draft, sources)
        await self._add_files_passed_over(draft)
        await self._restore_shorthand(draft)
        return draft

    def _continues_the_rename(self, further: ChangeDraft) -> bool:
        return self._through_require(further) or super()._continues_the_rename(further)

    def _aliases(self, draft: ChangeDraft) -> set[FilePosition]:
        texts = self._exit, self._entrance
        return {
            FilePosition(path, s.start)
            for path, spans in draft.spans.items()
            for s in spans
            if s.text in texts
        }

    async def _through_barrels(self, first: ChangeDraft, sources: Iterable[FilePosition]) -> ChangeDraft:
        """`sources` are where the name may come from, if the caller began at an import of it."""
        if not self._aliases(first):
            return first
        whole = await self._downstream(first)
        entrances = self._aliases(whole)
        for source in sources if entrances else ():
            from_source = await self._downstream(await self._try(source))
            edited = {
                FilePosition(path, span.start) for path, spans in from_source.spans.items() for span in spans
            }
            if entrances <= edited - self._aliases(from_source):
                return from_source
        return whole

    async def _downstream(self, first: ChangeDraft) -> ChangeDraft:
        """The draft with all that follows from each re-export at which it stops."""
        texts: dict[tuple[str, int, int], set[str]] = {}
        whole = ChangeDraft(self._request)
        waiting = [first]
        while waiting:
            whole.withheld |= (draft := waiting.pop()).withheld
            for path, spans in draft.spans.items():
                for start, end, text in spans:
                    if text == self._exit and (path, start, end) not in texts:
                        waiting.append(await self._try(FilePosition(path, start)))
                    texts.setdefault((path, start, end), set()).add(text)
        by_path: dict[str, list[Span]] = {}
        for (path, start, end), offered in texts.items():
            # An alias that was reached from both sides is not needed.
            is_passed = len(offered) > 1 and offered <= {self._exit, self._entrance, self._new}
            by_path.setdefault(path, []).extend(
                Span(start, end, each) for each in ([self._new] if is_passed else offered)
            )
        for path, spans in by_path.items():
            whole.add(path, spans)
        return whole

    def _through_require(self, draft: ChangeDraft) -> bool:
        """Make a rename of the local name in `{ name } = require(...)` take the new name from the module.

        Returns whether the draft is such a rename.
        """
        found = False
        for path, spans in draft.spans.items():
            for index, span in enumerate(spans):
                if span.text == f"{self.old}: {self._new}" and _REQUIRED.match(
                    self._request.places.text(path), span.end
                ):
                    spans[index] = span._replace(text=self._new)
                    found = True
        return found

    async def _restore_shorthand(self, draft: ChangeDraft) -> None:
        """Write `{ name }` for `{ name: name }`, so that renaming back undoes a rename."""
        for path, spans in draft.spans.items() if self._request.offers("textDocument/hover") else ():
            text = self._request.places.text(path)
            length = len(self._new) + 2
            for index, (start, end, new) in enumerate(spans):
                if new == self._new and text.startswith(f": {new}", end):
                    whole = Span(start, end + length, new)
                    value = end + 2
                elif new == self._new and text.endswith(f"{new}: ", 0, start):
                    whole = Span(start - length, end, new)
                    value = start
                else:
                    continue
                is_member = _MEMBER_ENDS.match(text, whole.end) and not _NO_KEY_FOLLOWS.search(
                    text[max(whole.start - 100, 0) : whole.start]
                )
                if is_member and await self._is_value(FilePosition(path, value)):
                    spans[index] = whole

    async def _is_value(self, spot: FilePosition) -> bool:
        """A member's type is written in the same way."""
        return bool(_IS_VALUE.search(repr(await self._request.ask_at("textDocument/hover", spot))))
