"""Moving TypeScript files, and whole packages."""

import os
import re

from lspfleet.files.checkouts import is_within
from lspfleet.workers.navigation import mentions
from lspfleet.workers.navigation.request import NavigationRequest
from lspfleet.workers.refactoring.draft import ChangeDraft
from lspfleet.workers.refactoring.move import MoveDrafter
from lspfleet.workers.refactoring.move_audit import MoveAudit
from lspfleet.workers.refactoring.relocation import Relocation


class TypeScriptMove(MoveDrafter):
    """Keeps the server from rewriting the packages and configs that move whole."""

    def __init__(self, request: NavigationRequest, relocation: Relocation) -> None:
        super().__init__(request, relocation)
        # The names of the packages that move.
        self._packages: set[str] = set()

    def _other_files(self, names: re.Pattern[str]) -> list[str]:
        request = self._request
        for manifest in filter(self._relocation.takes, mentions.own_files(request, ("package.json",))):
            self._packages |= mentions.PackageLookup(request).names(os.path.dirname(manifest))
            reason = "the workspace must list this package's new place, and be installed again"
            request.leave_out(manifest, reason)
        configs = filter(self._relocation.takes, mentions.own_files(request, ("config.json",)))
        return [*super()._other_files(names), *configs]

    async def _rewrite_imports(self, files: list[str]) -> ChangeDraft:
        draft = await super()._rewrite_imports(files)
        self._spare_what_moves_whole(draft, self._packages)
        return draft

    def _audit(self, draft: ChangeDraft, names: re.Pattern[str]) -> MoveAudit:
        audit = super()._audit(draft, names)
        audit.packages = self._packages
        return audit

    def _spare_what_moves_whole(self, draft: ChangeDraft, packages: set[str]) -> None:
        """TypeScript rewrites a config that moves as if it stayed, and a package's name as a path.

        Needed by TypeScript 5.9.3, tsc 7.1.2.
        """
        for path, spans in draft.spans.items():
            is_config = self._relocation.takes(path) and not self._request.checker.documents.language(path)
            text = self._request.places.text(path)
            spans[:] = [
                span
                for span in spans
                if not (is_config or any(is_within(text[span.start : span.end], name) for name in packages))
            ]
