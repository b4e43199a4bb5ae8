"""Moving a Python module or package."""

import re

from lspfleet.languages.python.import_rewriting import rewrite_imports
from lspfleet.languages.python.moved_module import MovedModule
from lspfleet.workers.navigation.request import NavigationRequest, work_off
from lspfleet.workers.refactoring.draft import ChangeDraft
from lspfleet.workers.refactoring.move import MoveDrafter
from lspfleet.workers.refactoring.move_audit import MoveAudit
from lspfleet.workers.refactoring.relocation import Relocation


class PythonMove(MoveDrafter):
    """Rewrites the imports itself, since no server for Python does all of that."""

    def __init__(self, request: NavigationRequest, relocation: Relocation) -> None:
        super().__init__(request, relocation)
        self._can_rewrite = True

    def _other_files(self, names: re.Pattern[str]) -> list[str]:
        return []

    async def _rewrite_imports(self, files: list[str]) -> ChangeDraft:
        draft = ChangeDraft(self._request)
        module = MovedModule(self._request, self._relocation, files)
        self._unsearched |= dict.fromkeys(files)
        async with self._request.searching(self._unsearched):
            await work_off(self._unsearched, lambda path: rewrite_imports(module, draft, path))
        self._module_names = module.module_names
        return draft

    def _audit(self, draft: ChangeDraft, names: re.Pattern[str]) -> MoveAudit:
        audit = super()._audit(draft, names)
        audit.follows_imports = False
        return audit
