"""Completing a rename in Python."""

import ast
import re
from pathlib import Path

from lspfleet.base.tolerance import tolerating
from lspfleet.errors import BadRequest
from lspfleet.languages.python.fixtures import declaration_uses, fixture_uses
from lspfleet.languages.python.named_uses import NamedUseFinder
from lspfleet.languages.python.related_names import RelatedNameFinder
from lspfleet.languages.python.source import PythonSource
from lspfleet.workers.navigation.locations import FilePosition
from lspfleet.workers.refactoring.draft import ChangeDraft
from lspfleet.workers.refactoring.rename import RenameDrafter
from lspfleet.workers.refactoring.splicing import Span, SpanIndex

_IN_A_MODULES_NAME = re.compile(r"\s*(?:from|import)\s+[\w.]*")


class PythonRename(RenameDrafter):
    """Adds the uses that Python's servers leave out of a rename."""

    async def _complete(self, draft: ChangeDraft) -> ChangeDraft:
        """Python has no shorthand, so wherever a use spells the name, the new one can simply stand.

        The servers' own renames pass over excluded files, `import x as x`, overrides and `__all__`.
        Needed by pyright 1.1.414, ty 1.5.0: https://github.com/astral-sh/ty/issues/3347
        """
        uses = self._uses
        names = RelatedNameFinder(self._request, self.old)
        self._refuse_modules_and_imports(draft)
        if not (declarations := list(filter(self._is_ours, uses.declarations))):
            return draft
        async with self._request.searching(()):
            if relatives := await names.relatives(declarations, uses.mentioning):
                await uses.search(*relatives)
        spots = {*filter(self._spells_it, uses.spots), *declarations, *names.members}
        spots |= await names.further_spellings(spots, uses.mentioning)
        spots |= self._named_for_pytest(names, declarations)
        if not await uses.is_local() and not self._is_parameter(declarations):
            async with self._request.searching(()):
                spots |= self._requests_for_a_fixture(names, spots)
                spots |= await NamedUseFinder(self._request, names, self.old, spots).find(uses.mentioning)
        covered = {path: SpanIndex(spans) for path, spans in draft.spans.items()}
        missing: dict[str, list[Span]] = {}
        for path, start in spots:
            if not (path in covered and covered[path](start, start + len(self.old))):
                missing.setdefault(path, []).append(Span(start, start + len(self.old), self._new))
        for path, spans in missing.items():
            draft.add(path, spans)
        return draft

    def _is_parameter(self, declarations: list[FilePosition]) -> bool:
        for path, offset in declarations:
            with tolerating(SyntaxError):
                source = PythonSource(self._places.text(path))
                if any(isinstance(e, ast.arg) and source.start(e) == offset for e in ast.walk(source.tree)):
                    return True
        return False

    def _named_for_pytest(
        self, names: RelatedNameFinder, declarations: list[FilePosition]
    ) -> set[FilePosition]:
        found = set[FilePosition]()
        for declaration in declarations:
            if source := names.source(declaration.path):
                certain, doubtful = declaration_uses(declaration, source, self.old)
                found |= certain
                for spot in doubtful:
                    self._request.leave_out(spot.path, "pytest goes by this name", self._places.line_of(spot))
        return found

    def _requests_for_a_fixture(
        self, names: RelatedNameFinder, renamed: set[FilePosition]
    ) -> set[FilePosition]:
        if not any("fixture" in self._places.text(each.path) for each in self._uses.declarations):
            return set()
        sources = {path: source for path in self._uses.mentioning if (source := names.source(path))}
        certain, doubtful = fixture_uses(sources, self.old, renamed)
        for spot in doubtful:
            reason = "this test gives the fixture's name a value of its own"
            self._request.leave_out(spot.path, reason, self._places.line_of(spot))
        return certain

    def _refuse_modules_and_imports(self, draft: ChangeDraft) -> None:
        """ty would change the import, and leave what it imports as it is.

        Needed by ty 1.5.0.
        """
        declarations = sorted(self._uses.declarations)
        modules = (Path(each.path) for each in declarations if not (each.offset or self._spells_it(each)))
        is_module = any(
            self.old == (each.parent if each.stem == "__init__" else each).stem for each in modules
        )
        for path, spans in draft.spans.items():
            lines = self._places.lines(path)
            for line, column in (lines.place(span.start) for span in spans):
                is_module |= bool(_IN_A_MODULES_NAME.fullmatch(lines.line(line), 0, column - 1))
        if is_module:
            raise BadRequest(f"{self.old} is a module. Use move to give it another name")
        if declarations and all(self._spells_it(s) and not self._is_ours(s) for s in declarations):
            path = declarations[0].path
            raise BadRequest(f"it is declared in {path}, which is {self._request.borders.foreign(path)}")
