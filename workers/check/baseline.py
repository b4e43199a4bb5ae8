"""One earlier state of a project: how it differs from the present one, and what is known of it."""

import functools
import os
from collections.abc import Mapping
from functools import partial

from lspfleet.base.tolerance import tolerating
from lspfleet.config.readers import is_read_by
from lspfleet.errors import Unavailable
from lspfleet.files import merging, sources, symlinks
from lspfleet.files.checkouts import is_within
from lspfleet.files.stamps import changed_at
from lspfleet.findings.answer import Answer
from lspfleet.findings.moved_files import MovedFiles
from lspfleet.languages import support_named
from lspfleet.printable import named
from lspfleet.protocol.worker_messages import EarlierState, JobRequest, SavedFile
from lspfleet.workers.check import stored_answers
from lspfleet.workers.check.absent_files import AbsentFiles, files_named_in
from lspfleet.workers.check.diagnostics import is_unresolved_import
from lspfleet.workers.check.novelty import BaselineSituation, EarlierAnswer
from lspfleet.workers.check.private_edits import is_private
from lspfleet.workers.check.reach import SourceChanges
from lspfleet.workers.check.stored_answers import AnswersOfCopy, SweepFingerprints
from lspfleet.workers.check.sweep_order import WORD, OldAndNewText, SweepOrder, module_word
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.sync.answer_cache import digest


class Baseline:
    """A state before one or more steps, which errors are compared with."""

    def __init__(self, checker: Checker, state: EarlierState, job: JobRequest) -> None:
        self.state = state
        self.saved = saved = state["files"]
        self._job = job
        self._checker = checker
        kinds = {path: each.get("kind") for path, each in saved.items() if each}
        self._packages = {path for path, kind in kinds.items() if kind == "packages"}
        self.deleted = {path for path in saved if not os.path.lexists(path)}
        # What the server reads only from the disk: its config, links and packages.
        self.inputs = {path for path in saved if kinds.get(path) or not checker.documents.language(path)}
        # The sources whose text before and after is known.
        self.edits: dict[str, OldAndNewText] = {}
        # The inputs that may have changed, and the sources of which there is no telling.
        self.changed_inputs = set(self.inputs)
        self.unknown = saved.keys() - self.inputs
        # The inputs that are known to have changed.
        self.input_edits: dict[str, OldAndNewText] = {}
        # The saved files that somebody else has written since.
        self._rewritten: set[str] = set()
        self._digests: dict[str, bytes] = {}
        self._stamps = {path: changed_at(path) for path in saved.keys() - self.inputs}
        self._differences: dict[tuple[int, int], set[str] | None] = {}
        for path, baseline in saved.items():
            if baseline:
                self._load(path, baseline)
        self._arrived = self._take_moves_from_outside(checker.session.launch.root)
        self.changed = {path: edit for path, edit in self.edits.items() if edit.old != edit.new}
        self.has_absent_files = any(None in edit for edit in self.changed.values())
        self._absent_files = AbsentFiles(checker, self.changed)
        self.change = self.change_of(self.changed)
        self.overlay = self.change.overlay
        self._moved_files = MovedFiles(
            {p: edit.old or "" for p, edit in self.changed.items() if edit.new is None}
        )
        self.order = SweepOrder(self.changed, checker.documents.language)

    def change_of(self, edits: Mapping[str, OldAndNewText]) -> SourceChanges:
        """Under all the paths that links give those files."""
        checker = self._checker
        targets = checker.barrier.scan.links(tuple(checker.documents.languages)) if edits else {}
        linked = {
            other: edit for path, edit in edits.items() for other in symlinks.other_paths(path, targets)
        }
        edits = {**linked, **edits}
        # A server cannot be shown that a file is absent. An empty one comes closest.
        emptied = checker.session.launch.support.emptied
        overlay = {path: emptied(new or "") if old is None else old for path, (old, new) in edits.items()}
        return SourceChanges(edits, overlay)

    def _load(self, path: str, saved: SavedFile) -> None:
        decode = partial(self._checker.documents.decode, path)
        with tolerating(Unavailable):
            old = _content(saved["text_file"])
            if "kind" in saved:
                new = _content(saved.get("left_file"))
            else:
                new = None if path in self.deleted else sources.read_bytes(path)
                if "left_file" in saved and (left := _content(saved["left_file"])) != new:
                    old = merging.undone(old, left, new)
                    self._rewritten.add(path)
            if path not in self.inputs:
                self.edits[path] = OldAndNewText(*(None if e is None else decode(e) for e in (old, new)))
                self._digests[path] = digest(old)
                self.unknown.remove(path)
            elif old == new:
                self.changed_inputs.remove(path)
            else:
                texts = ((each or b"").decode(errors="replace") for each in (old, new))
                self.input_edits[path] = OldAndNewText(*texts)

    def _take_moves_from_outside(self, root: str) -> set[str]:
        """A file that has come from another project counts as having been here, with its old text."""
        outside = {
            path: e.old or "" for path, e in self.edits.items() if e.new is None and not is_within(path, root)
        }
        moved = MovedFiles(outside)
        created = {path: e.new for path, e in self.edits.items() if outside and e.old is None and e.new}
        arrived = {path: source for path, text in created.items() if (source := moved.most_like(path, text))}
        for path, source in arrived.items():
            self.edits[path] = OldAndNewText(outside[source], created[path])
        return set(arrived)

    @functools.cached_property
    def renamed(self) -> dict[str, str]:
        return self.order.renames() | self._job["renamed"]

    @property
    def is_overtaken(self) -> bool:
        """Somebody has written one of its sources since. The old texts would undo that write too."""
        return any(changed_at(path) != stamp for path, stamp in self._stamps.items())

    def has_later_text(self, path: str) -> bool:
        """Whether others have written the file since this state ended, so that it never was as shown."""
        if not (ended_at := self.state["ended_at"]):
            return False
        return path in self._rewritten if path in self.saved else changed_at(path) > ended_at

    def origin(self, path: str) -> str | None:
        """Where the file's content was in this state: in itself, in a file that was renamed, or nowhere."""
        edit = self.edits.get(path)
        if edit is None or edit.old is not None:
            return path
        return self._moved_files.most_like(path, edit.new or "")

    # What is stored

    def from_copy(self, path: str, origin: str) -> EarlierAnswer | None:
        """Raises Unavailable if the copy was asked about the file in vain, or if others wrote it since."""
        if not (self._copy and origin in self._copy.answers):
            return None
        answer = self._copy.answers[origin]
        if answer is None or (path not in self.saved and changed_at(path) > self._copy.began):
            raise Unavailable("the copy says nothing of the file as it is now")
        return self._earlier(path, answer, self._gap_of(self._packages), self._removed_packages)

    @functools.cached_property
    def _copy(self) -> AnswersOfCopy | None:
        return stored_answers.load(self.state["answers"], AnswersOfCopy, self._checker.name)

    @property
    def asked_in_copy(self) -> list[str]:
        return list(self._copy.answers) if self._copy else []

    def from_cache(self, origin: str) -> Answer | None:
        """An answer from when all that the file can see was as it is now, but for the sources' text."""
        cache = self._checker.cache
        for generation, answer in cache.history(origin):
            if generation == cache.generation and origin in self.changed:
                continue  # it is for the new text, and finding that out below would take a parse
            if (key := (generation, cache.generation)) not in self._differences:
                self._differences[key] = cache.differences(generation, self._digests, self._shows)
            differing = self._differences[key]
            if differing is not None and origin not in differing and not answer.doubt:
                return answer
        return None

    def _shows(self, path: str, old: bytes | None, new: bytes | None) -> bool:
        documents = self._checker.documents
        if not (language := documents.language(path)):
            return is_read_by(path, self._checker.session.launch)
        with tolerating(Unavailable):
            if old is not None and new is not None:
                texts = documents.decode(path, old), documents.decode(path, new)
                return not is_private(path, *texts, language)
        return True

    # What a server can be shown

    def situation(self, path: str, now: Answer, *, is_cached: bool) -> BaselineSituation:
        inputs = self.changed_inputs - self._packages
        return BaselineSituation(
            has_stored_answer=is_cached and not inputs,
            differing_sources=len(self.overlay),
            sees_shown_text=self._checker.strategy.sees_overlay(path, self.overlay),
            differs_beyond_text=bool(inputs or (not is_cached and self._absent_for(path, now))),
            # With a config that it cannot load, its present findings mean nothing.
            may_copy=self.state["may_copy"] and not self._checker.session.failure,
        )

    def cached(self, path: str, answer: Answer) -> EarlierAnswer:
        """For an answer from `from_cache`."""
        return self._earlier(path, answer, self._gap_of(self.changed_inputs), self._removed_packages)

    def shown(self, path: str, now: Answer, answer: Answer) -> EarlierAnswer:
        """For an answer that the server gave when it was shown the overlay."""
        gap = self._gap_of(self.changed_inputs)
        if absent := self._absent_for(path, now):
            gap = gap or f"{_names(absent)} came or went"
        return self._earlier(path, answer, gap, self._removed_packages | self._absent_files.removed.keys())

    def _absent_for(self, path: str, now: Answer) -> list[str]:
        if not self.has_absent_files:
            return []
        origin = self.origin(path) or path
        return self._absent_files.felt_by(origin, self.overlay.get(origin, now.text))

    def _earlier(self, path: str, answer: Answer, gap: str | None, gone: set[str]) -> EarlierAnswer:
        if path in self._arrived:  # its imports were found where it came from
            answer = answer._replace(
                diagnostics=[e for e in answer.diagnostics if not is_unresolved_import(e)]
            )
        may_lack_names = not gap and answer.diagnostics and path not in self.edits
        if may_lack_names and (unparsed := files_named_in(answer.text, self._repaired)):
            return EarlierAnswer(answer, f"{_names(unparsed)} did not parse before", gone)
        known = self._findings.fingerprints.get(path) if gap and self._findings else None
        return EarlierAnswer(answer, gap, gone, known)

    @functools.cached_property
    def _findings(self) -> SweepFingerprints | None:
        return stored_answers.load(self.state["findings"], SweepFingerprints, self._checker.name)

    def _gap_of(self, inputs: set[str]) -> str | None:
        if inputs & self._packages & self.changed_inputs:
            return "the installed packages changed"
        return f"{_names(sorted(changed))} changed" if (changed := inputs & self.changed_inputs) else None

    @functools.cached_property
    def _removed_packages(self) -> set[str]:
        listings = (self.input_edits[path] for path in self._packages & self.input_edits.keys())
        words = ([set(WORD.findall(text or "")) for text in edit] for edit in listings)
        return {word for was, now in words for word in was - now}

    @functools.cached_property
    def _repaired(self) -> dict[str, str]:
        """By the word that imports it, each source that did not parse. Its users had errors just for that."""
        if len(self._job["states"]) > 1:  # a further state is from before it was broken
            return {}
        found: dict[str, str] = {}
        for path, (old, new) in self.changed.items():
            if old and new and (language := self._checker.documents.language(path)):
                parses = partial(support_named(language.grammar).is_well_formed, path)
                found |= {module_word(path, language): path} if not parses(old) and parses(new) else {}
        return found


def _names(paths: list[str]) -> str:
    return named(list(dict.fromkeys(map(os.path.basename, paths))))


def _content(file: str | None) -> bytes | None:
    return None if file is None else sources.read_bytes(file)
