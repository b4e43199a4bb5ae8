"""All of a server's linters as one: what they find in a file, and which of that an edit has introduced."""

import asyncio
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import Lines
from lspfleet.findings import matching
from lspfleet.findings.answer import Answer
from lspfleet.findings.repeats import RepeatDetector, is_syntax
from lspfleet.protocol.results import Diagnostic
from lspfleet.workers.check.baseline import Baseline
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.linting.linter import Linted, Linter, present_text
from lspfleet.workers.process.tree import ProcessTree
from lspfleet.workers.sync.restart_triggers import ServerRoot

_FOLLOWING_SECONDS = 3

# By path, a text whose findings are old, and the present one.
_Texts = Mapping[str, tuple[str | None, str]]


class LintResult(NamedTuple):
    """The linters' word on one file."""

    whole: Answer
    new: list[Diagnostic]
    # Why a linter's word is missing: it has failed, or else it needs more time.
    trouble: str | None
    is_late: bool


class LintRun:
    """Some files that are being linted. It can be read at any time."""

    def __init__(self, linters: list[Linter], texts: _Texts) -> None:
        self._texts = texts
        self._now = {
            (path, linter): linter.lint(path, new)
            for path, (_, new) in texts.items()
            for linter in linters
            if linter.takes(path)
        }

        self.has_files = bool(self._now)

    def _before(self, path: str, linter: Linter) -> Linted | None:
        """Only a file with findings is worth linting twice."""
        now = self._now[path, linter]
        old = self._texts[path][0]
        has_findings = now.done() and isinstance(answer := now.result(), Answer) and answer.diagnostics
        return linter.lint(path, old) if old and has_findings else None

    async def wait(self, seconds: float) -> None:
        deadline = asyncio.get_running_loop().time() + seconds
        for tasks in (self._now.values(), filter(None, (self._before(*key) for key in self._now))):
            if waiting := [task for task in tasks if not task.done()]:
                await asyncio.wait(waiting, timeout=max(deadline - asyncio.get_running_loop().time(), 0))

    def verdicts(self) -> dict[str, LintResult]:
        found: dict[str, LintResult] = {}
        for (path, linter), task in self._now.items():
            known = found.get(path) or LintResult(Answer([], self._texts[path][1]), [], None, False)
            tasks = [task, *filter(None, [self._before(path, linter)])]
            if not all(each.done() for each in tasks):
                found[path] = known._replace(is_late=True)
            elif troubles := [result for each in tasks if isinstance(result := each.result(), str)]:
                found[path] = known._replace(trouble=f"{troubles[0].rstrip('.')}. Nothing is linted by it")
            else:
                now, *before = (answer for each in tasks if isinstance(answer := each.result(), Answer))
                new = _introduced(before[0], now) if before else now.diagnostics
                whole = known.whole._replace(diagnostics=known.whole.diagnostics + now.diagnostics)
                found[path] = known._replace(
                    whole=whole, new=known.new + _distinct(new, known.whole.diagnostics)
                )
        return found


async def verdicts_of(reviews: list[LintRun], seconds: float) -> dict[str, LintResult]:
    await asyncio.gather(*(each.wait(seconds) for each in reviews if each.has_files))
    return {path: verdict for each in reviews for path, verdict in each.verdicts().items()}


class Linters:
    """The linters that run beside one checker."""

    def __init__(self, checker: Checker, tree: ProcessTree, root: ServerRoot) -> None:
        launches = checker.session.launch.linters
        self._checker = checker
        self.members = [Linter(each, tree, root, checker.cache) for each in launches]
        self._repeated = dict(rule for each in launches for rule in each.server.repeats_checker.items())
        self.names = [each.name for each in launches]

    def stop(self) -> None:
        for linter in self.members:
            linter.close()

    def of_files(self, paths: Iterable[str]) -> LintRun:
        return LintRun(self.members, self._present(paths) if self.members else {})

    def of_edits(self, baseline: Baseline, paths: Collection[str]) -> LintRun:
        return LintRun(self.members, _edited(baseline, paths) if self.members else {})

    def by_one(self, linter: Linter, path: str, baseline: Baseline) -> LintRun:
        texts = _edited(baseline, [path]) if path in baseline.changed else self._present([path])
        return LintRun([linter], texts)

    async def fixes(self, path: str, is_wanted: Callable[[Diagnostic], bool]) -> list[LspObject]:
        """Their code actions for some of the file's findings."""
        if not self.members or (text := present_text(self._checker, path)) is None:
            return []
        able = (each for each in self.members if each.takes(path))
        return [action for linter in able for action in await linter.fixes(path, text, is_wanted)]

    def _present(self, paths: Iterable[str]) -> _Texts:
        texts = ((path, present_text(self._checker, path)) for path in paths)
        return {path: (None, text) for path, text in texts if text is not None}

    async def add_to(self, path: str, answer: Answer, sources: Collection[str | None]) -> Answer:
        """The checker's answer, with the linters' findings if one of them is among these sources."""
        if set(self.names).isdisjoint(sources):
            return answer
        if not (verdict := (await verdicts_of([self.of_files([path])], _FOLLOWING_SECONDS)).get(path)):
            return answer
        doubt = answer.doubt or verdict.trouble or ("a linter is late" if verdict.is_late else None)
        return Answer(answer.diagnostics + verdict.whole.diagnostics, verdict.whole.text, doubt)

    def beyond(self, findings: list[Diagnostic], checked: Iterable[Diagnostic]) -> list[Diagnostic]:
        """Without those that only repeat an error of the checker."""
        detector = RepeatDetector(checked, self._repeated)
        return [each for each in findings if not detector.is_repeat(each)]


def _edited(baseline: Baseline, paths: Iterable[str]) -> _Texts:
    """A moved file is compared with what it held in its old place."""
    texts: dict[str, tuple[str | None, str]] = {}
    for path in paths:
        if (edit := baseline.changed.get(path)) and edit.new is not None:
            origin = baseline.origin(path)
            texts[path] = origin and baseline.edits[origin].old, edit.new
    return texts


def _introduced(before: Answer, now: Answer) -> list[Diagnostic]:
    """A linter says little of a text that does not parse. Then only the lines that have changed count."""
    new = matching.introduced(before, now)
    if not any(map(is_syntax, before.diagnostics)):
        return new
    old_lines = set(map(str.strip, before.text.splitlines()))
    lines = Lines(now.text)
    return [each for each in new if lines.line(each["line"]).strip() not in old_lines]


def _distinct(findings: list[Diagnostic], others: list[Diagnostic]) -> list[Diagnostic]:
    """Linters that took a rule from one another keep its name, if not its spelling."""

    def rule(each: Diagnostic) -> tuple[int, str]:
        return each["line"], re.sub(r"^.*[/(]|[\W_]", "", (each["code"] or "").removesuffix(")")).lower()

    known = set(map(rule, others))
    return [each for each in findings if rule(each) not in known]
