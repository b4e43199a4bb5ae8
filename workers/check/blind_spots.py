"""What a checker cannot see. This base serves a language whose projects we know nothing about."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from lspfleet.config.launch import Launch
from lspfleet.config.project import Project
from lspfleet.errors import Unavailable
from lspfleet.files.generated import only_in_main_checkout
from lspfleet.findings.answer import Answer
from lspfleet.printable import named, shown_path
from lspfleet.protocol.results import Diagnostic, Outlook
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.freshness.checker import Outcomes

# By path, the text before and after. None stands for a file that is absent.
Edits = Mapping[str, tuple[str | None, str | None]]

_QUOTED_SENTENCE = re.compile(r"""(["'`])([^"'`\n]* [^"'`\n]*)\1""")


class BlindSpot(NamedTuple):
    """Something that a checker cannot see, so that its answer proves less than it seems to."""

    # The cause, and then the remedy. A conversation hears each text once, so it does not name the file.
    reason: str
    # The errors that nothing but the cause brings.
    excused: list[Diagnostic]


def denial_in(answer: Answer, launch: Launch) -> BlindSpot | None:
    """The findings that only say what confinement has denied the server."""
    denials = [
        (reason, each)
        for each in answer.diagnostics
        # A finding may just quote a string of the file.
        if (reason := launch.denial_in(_without_quotes_of(answer.text, each["message"])))
    ]
    return BlindSpot(denials[0][0], [each for _, each in denials]) if denials else None


def _without_quotes_of(text: str, message: str) -> str:
    return _QUOTED_SENTENCE.sub(lambda found: "" if found[2] in text else found[0], message)


class BlindSpotFinder:
    """Says when a checker's silence proves nothing, and which errors are only the environment's."""

    def __init__(self, coverage: Coverage) -> None:
        self._coverage = coverage
        self._checker = coverage.checker
        self._name = coverage.checker.name
        self._launch = coverage.checker.session.launch
        self._project = Project(self._launch.root, next(iter(self._launch.languages.values()), None))

    async def prepare(self, paths: Collection[str]) -> None:
        """Ask the server whatever `examine` must know about these files. The caller has no turn."""

    def blind_spot(self, path: str, answer: Answer, edits: Edits) -> BlindSpot | None:
        """Why the answer proves less than it seems to, through no fault of the file's text.

        A sweep also asks about files that have errors and were not prepared. A plain check has no `edits`.
        """
        # A sweep keeps only the answers that have errors.
        whole = answer if answer.diagnostics else self._checker.known(path) or answer
        own = self._ungenerated(path, answer) or self.examine(path, answer, edits)
        denial = denial_in(whole, self._launch)
        if own and denial:
            return BlindSpot(own.reason, own.excused + denial.excused)
        if not (own or denial) and (reason := self._checker.session.denial):
            failed_imports = [each for _, each in self.unresolved(whole)]
            return BlindSpot(reason, failed_imports) if failed_imports else None
        return own or denial

    def _ungenerated(self, path: str, answer: Answer) -> BlindSpot | None:
        """Without such a module, any error but one of syntax may follow."""
        if not self._project.in_main_checkout:
            return None
        support = self._launch.support
        meant = (
            each for module, _ in self.unresolved(answer) for each in support.files_meant_by(module, path)
        )
        if not (missing := only_in_main_checkout(meant, self._launch.env)):
            return None
        cause = f"{self._shown(missing)} is generated, and this worktree lacks it, so no use of it is checked"
        excused = [each for each in answer.diagnostics if each.get("kind") != "syntax"]
        return BlindSpot(f"{cause}. Run the project's generator here", excused)

    def examine(self, path: str, answer: Answer, edits: Edits) -> BlindSpot | None:
        """The part of `blind_spot` that is particular to a language.

        An answer without diagnostics has no text, so read the file where that is needed.
        """
        return None

    async def beyond(self, edits: Edits) -> dict[str, str]:
        """After a sweep, the files or folders that use the edited code unseen. Each has its reason."""
        return {}

    def lacks(self) -> str | None:
        """The reason, if the project as a whole is without something that it needs."""
        return None

    async def outlook(self, path: str) -> Outlook:
        outcomes: Outcomes = {}
        await self.prepare([path])
        await self._checker.check([path], outcomes)
        if isinstance(answer := outcomes[path], Unavailable):
            raise answer
        spot = self.blind_spot(path, answer, {})
        return {
            "version": self._checker.session.version,
            "config": self._coverage.config_for(path),
            "unresolved": list(dict.fromkeys(module for module, _ in self.unresolved(answer))),
            "trouble": spot.reason if spot else answer.doubt,
            "lacks": self.lacks(),
        }

    def unresolved(self, answer: Answer) -> list[tuple[str, Diagnostic]]:
        """Each import that failed, with the name of its module."""
        return []

    def may_mean(self, module: str, importer: str, path: str) -> bool:
        """Whether an import of this name could lead to the file, if the checker knew where to look."""
        return False

    def misses(self, path: str, old: Answer, edits: Edits) -> str | None:
        """The reason, if the file failed to import edited code before the edit, and still does."""
        present = [each for each, (_, new) in edits.items() if new is not None and each != path]
        failed = {module for module, _ in self.unresolved(old)}
        if not (
            modules := [e for e in sorted(failed) if any(self.may_mean(e, path, each) for each in present)]
        ):
            return None
        return (
            f"{self._name} cannot resolve `{modules[0]}` there, which may be the edited code, so what that"
            " broke is unknown. Put its folder on the checker's search path, or run the project's tests"
        )

    def lacking(self, answer: Answer) -> str | None:
        """The reason for a file whose imports fail for no cause that we know."""
        if not (modules := sorted({f"`{module}`" for module, _ in self.unresolved(answer)})):
            return None
        if all(each.startswith("`.") for each in modules):
            remedy = "Fix the import, or create or generate the file"
        else:
            remedy = "Install it or put it on the search path. `lspfleet why FILE` shows the environment"
        return f"{self._name} cannot resolve {named(modules)}, so no use of that is checked. {remedy}"

    def _shown(self, path: str) -> str:
        top = self._project.work_tree or self._launch.root
        return "the checkout" if path == top else shown_path(path, top)

    def _run(self, command: str, folder: str) -> str:
        is_top = folder == (self._project.work_tree or self._launch.root)
        return f"Run `{command}`" + ("" if is_top else f" in {self._shown(folder)}")

    def _why_not_borrowed(self, disagreement: str | None) -> str:
        return f", and {disagreement} differs from the main checkout's" if disagreement else ""
