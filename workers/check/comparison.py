"""Telling which of a file's diagnostics are new: those that it lacks when the edit is undone.

Some errors come and go with the order in which a checker meets the files. So one that the edit does not
plainly explain is new only if it goes when the server is shown the old text, and comes back with the new.
"""

import collections
import os
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from lspfleet.base.positions import Lines
from lspfleet.errors import Unavailable
from lspfleet.files.stamps import changed_at
from lspfleet.protocol.results import Diagnostic
from lspfleet.workers.check import matching
from lspfleet.workers.check.absent_files import without_imports_of
from lspfleet.workers.check.baseline import Baseline
from lspfleet.workers.check.diagnostics import is_unresolved_import
from lspfleet.workers.check.sweep_throttle import Hear
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.sync.answer_cache import Answer
from lspfleet.workers.sync.documents import Overlay

# Asks the server anew about these files, with this overlay.
Ask = Callable[[Iterable[str], Overlay, Hear], Awaitable[None]]


# A server takes ever longer for each further text that it is shown. A mirror has no such cost.
_LARGEST_OVERLAY = 200
# What a strict checker says of code that uses a module which it cannot find.
_ABOUT_LOST_TYPES = re.compile(
    r"\bAny\b|[Uu]ntyped|determine type|Need type|[Tt]ype .*\bunknown|(?:Unused|Unnecessary) .*ignore"
)


class _Open(NamedTuple):
    """A file whose verdict waits for the server's answer on the old text."""

    now: Answer
    origin: str
    # Those of its diagnostics that may be new, for all that is known so far.
    suspects: list[Diagnostic]


class Comparison:
    """Decides for each file which of its diagnostics are new."""

    def __init__(
        self, checker: Checker, baseline: Baseline, on_verdict: Callable[[str, Answer | None], None]
    ) -> None:
        """`on_verdict` gets what is new in a file, or None if there is no telling."""
        # Only a mirror can tell whether some new errors were there before an earlier edit hid them.
        self.wants_earlier_mirror = False
        # The files that wait for `settle`.
        self._open: dict[str, _Open] = {}
        # By path, the whole answer, and what is new in it if that waits for the second comparison.
        self._answers: dict[str, Answer] = {}
        self._new: dict[str, Answer] = {}
        self._second: Comparison | None = None
        self._checker = checker
        self._baseline = baseline
        self._on_verdict = on_verdict

    @property
    def is_open(self) -> bool:
        return bool(self._open or (self._second and self._second.is_open))

    def add(self, path: str, now: Answer) -> None:
        """The verdict comes at once, unless the server must be asked again."""
        baseline = self._baseline
        self._answers[path] = now
        if not now.diagnostics or (origin := baseline.origin(path)) is None:
            return self._decide(path, now)
        if recorded := baseline.recorded:
            old = recorded.answers.get(origin, Answer([], ""))
            if old and recorded.is_of_a_mirror:
                old = without_imports_of(baseline.dropped_words, old)
            new = old and self._introduced(old, now)
            is_by_others = path not in baseline.saved and changed_at(path) > recorded.began
            return self._decide(path, None if new is None or (new and is_by_others) else _only(now, new))
        if not baseline.overlay:
            return self._decide(path, _only(now, []))
        can_show = self._checker.strategy.sees_overlay(path, baseline.overlay)
        old = baseline.earlier_answer(origin) if self._is_current(path, now) else None
        suspects = self._introduced(old, now) if old else now.diagnostics
        # An earlier answer is truer than an overlay, which cannot make a file absent.
        if old and (not can_show or baseline.has_absent_files or self._is_plain(path, now, suspects)):
            return self._decide(path, _only(now, suspects))
        if not can_show or (baseline.is_for_a_mirror and len(baseline.overlay) > _LARGEST_OVERLAY):
            return self._decide(path, None)
        self._open[path] = _Open(now, origin, suspects)
        return None

    async def settle(self, ask: Ask) -> None:
        waiting = self._open
        self._open = {}
        absent_files = self._baseline.absent_files
        by_origin = collections.defaultdict(list)
        for path, each in waiting.items():
            by_origin[each.origin].append(path)
        unconfirmed: dict[str, list[Diagnostic]] = {}

        def hear_old(origin: str, old: Answer | Unavailable) -> None:
            for path in by_origin[origin]:
                now, _, suspects = waiting[path]
                if isinstance(old, Unavailable) or (old.doubt and old.diagnostics and not now.doubt):
                    self._decide(path, None)
                    continue
                new = self._introduced(absent_files.removed_from(old), now)
                absent_files.called_old(origin, now, but=new)
                new = _among(suspects, new)
                if self._may_be_unseen(path, now, new) or (
                    self._baseline.hides_deleted_modules and self._is_misled(path, origin, now, new)
                ):
                    self._decide(path, None)
                # If the disk has changed meanwhile, the difference may be somebody else's doing.
                elif not new or now.doubt or (self._is_current(path, now) and self._is_plain(path, now, new)):
                    self._decide(path, _only(now, new))
                else:
                    unconfirmed[path] = new

        def hear_again(path: str, again: Answer | Unavailable) -> None:
            now = waiting[path].now
            gone = set(map(id, self._introduced(again, now))) if isinstance(again, Answer) else set()
            self._decide(path, _only(now, [each for each in unconfirmed[path] if id(each) not in gone]))

        if waiting:
            await ask(by_origin, self._baseline.overlay, hear_old)
        if unconfirmed:
            await ask(unconfirmed, {}, hear_again)
        if self._second:
            await self._second.settle(ask)

    def _decide(self, path: str, new: Answer | None) -> None:
        """An error that was only hidden before this edit is not new."""
        now = self._answers.pop(path)
        if not (new and any(map(matching.matters, new.diagnostics)) and (earlier := self._baseline.earlier)):
            return self._on_verdict(path, new)
        self._new[path] = new
        if earlier.is_blind:
            return self._hear_second(path, None)
        self._second = self._second or Comparison(self._checker, earlier, self._hear_second)
        return self._second.add(path, now)

    def _hear_second(self, path: str, second: Answer | None) -> None:
        new = self._new.pop(path)
        earlier = self._baseline.earlier
        if second is None and earlier and earlier.is_for_a_mirror:
            self.wants_earlier_mirror = True
            return self._on_verdict(path, None)
        return self._on_verdict(path, _only(new, _among(new.diagnostics, (second or new).diagnostics)))

    def _may_be_unseen(self, path: str, now: Answer, new: list[Diagnostic]) -> bool:
        """A server that reads imports from the disk finds the new errors under the old text too."""
        has_only_old = any(map(matching.matters, now.diagnostics)) and not any(map(matching.matters, new))
        return has_only_old and self._checker.strategy.may_miss_overlay(path, self._baseline.overlay)

    def _is_misled(self, path: str, origin: str, now: Answer, new: list[Diagnostic]) -> bool:
        """Without a deleted module, the errors in its uses change, and its own relative imports fail."""
        edit = self._baseline.edits.get(origin)
        lines = Lines(now.text)
        old_lines = set(map(str.strip, ((edit.old or "") if edit else now.text).split("\n")))
        is_new = set(map(id, new))
        has_left = os.path.dirname(path) != os.path.dirname(origin)
        errors = list(filter(matching.matters, now.diagnostics))
        may_follow = any(_ABOUT_LOST_TYPES.search(e["message"]) for e in errors if id(e) not in is_new)
        if may_follow and self._baseline.is_for_a_mirror and any(is_unresolved_import(e) for e in new):
            return True
        for each in errors:
            line = lines.line(each["line"]).strip()
            if is_unresolved_import(each):
                if id(each) not in is_new and has_left and line.startswith("from ."):
                    return True
            elif id(each) in is_new and (line in old_lines or self._baseline.is_for_a_mirror):
                return True
        return False

    def _introduced(self, old: Answer, now: Answer) -> list[Diagnostic]:
        new = matching.introduced(old, now)
        may_be_renamed = new and old.diagnostics and self._baseline.renamed
        return matching.introduced(old, now, self._baseline.renamed) if may_be_renamed else new

    def _is_current(self, path: str, now: Answer) -> bool:
        return self._checker.cache.current(path) == now

    def _is_plain(self, path: str, now: Answer, new: list[Diagnostic]) -> bool:
        errors = list(filter(matching.matters, new))
        return not errors or self._baseline.order.explain(path, _only(now, errors))


def _only(answer: Answer, diagnostics: list[Diagnostic]) -> Answer:
    return answer._replace(diagnostics=diagnostics)


def _among(diagnostics: list[Diagnostic], others: list[Diagnostic]) -> list[Diagnostic]:
    wanted = set(map(id, others))
    return [each for each in diagnostics if id(each) in wanted]
