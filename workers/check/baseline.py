"""What the files held before an edit, and what the server said of them then."""

import functools
import os
from functools import partial

from lspfleet.base.tolerance import tolerating
from lspfleet.config.routing import is_read_by
from lspfleet.errors import Unavailable
from lspfleet.files import merging, sources, symlinks
from lspfleet.files.stamps import changed_at
from lspfleet.protocol.worker_messages import Baselines, JobRequest, Saved
from lspfleet.workers.check import recording
from lspfleet.workers.check.absent_files import AbsentFiles
from lspfleet.workers.check.moved_files import MovedFiles
from lspfleet.workers.check.private_edits import is_private
from lspfleet.workers.check.sweep_order import WORD, EditedText, SweepOrder
from lspfleet.workers.freshness.checker import Checker
from lspfleet.workers.sync.answer_cache import Answer, digest


class Baseline:
    """The state before an edit, which its errors are compared with."""

    def __init__(self, checker: Checker, saved: Baselines, job: JobRequest) -> None:
        self.saved = saved
        self._job = job
        self.is_thorough = job["is_thorough"]
        self.deleted = {path for path in saved if not os.path.lexists(path)}
        # Files that the server reads only from the disk, such as its config.
        self.inputs = {path for path in saved if not checker.documents.language(path)}
        # The sources whose text before and after is known.
        self.edits: dict[str, EditedText] = {}
        # The inputs that may have changed, and the sources of which there is no telling.
        self.changed_inputs = set(self.inputs)
        self.unknown = saved.keys() - self.inputs
        # The inputs that are known to have changed.
        self.input_edits: dict[str, EditedText] = {}
        self._checker = checker
        # The sweep from before the job is also from before this edit, unless others have come between.
        self._recorded = job["recorded"] if saved == job["baselines"] else None
        self._may_mirror = job["may_mirror"] and saved == job["baselines"]
        self._digests: dict[str, bytes] = {}
        self._stamps = {path: changed_at(path) for path in saved.keys() - self.inputs}
        self._differences: dict[tuple[int, int], set[str] | None] = {}
        for path, baseline in saved.items():
            if baseline:
                self._load(path, baseline)
        self.changed = {path: edit for path, edit in self.edits.items() if edit.old != edit.new}
        self.has_absent_files = any(None in edit for edit in self.changed.values())
        # A server cannot be shown that a file is absent. An empty one comes closest.
        self.overlay = {path: edit.old or "" for path, edit in self.changed.items()}
        targets = checker.barrier.scan.links(tuple(checker.documents.languages)) if self.changed else {}
        for path in self.changed:
            self.overlay |= dict.fromkeys(symlinks.other_paths(path, targets), self.overlay[path])
        self._moved_files = MovedFiles(
            {path: self.overlay[path] for path in self.deleted & self.overlay.keys()}
        )
        self.absent_files = AbsentFiles(self.changed, checker.documents.language)
        self.order = SweepOrder(self.changed, checker.documents.language)

    def _load(self, path: str, saved: Saved) -> None:
        decode = partial(self._checker.documents.decode, path)
        with tolerating(Unavailable):
            old = _content(saved["text_file"])
            new = None if path in self.deleted else sources.read_bytes(path)
            if "left_file" in saved:
                old = merging.undone(old, _content(saved["left_file"]), now=new)
            if path not in self.inputs:
                self.edits[path] = EditedText(
                    *(None if each is None else decode(each) for each in (old, new))
                )
                self._digests[path] = digest(old)
                self.unknown.remove(path)
            elif old == new:
                self.changed_inputs.remove(path)
            else:
                self.input_edits[path] = EditedText(
                    *((e or b"").decode(errors="replace") for e in (old, new))
                )

    @functools.cached_property
    def dropped_words(self) -> set[str]:
        """Those that have gone from the inputs, such as a dependency's name from a manifest."""
        words = ([set(WORD.findall(text or "")) for text in edit] for edit in self.input_edits.values())
        return {word for was, now in words for word in was - now}

    @functools.cached_property
    def recorded(self) -> recording.Recording | None:
        """What stands in for the old text of an input, or of a file that came or went."""
        file = self._recorded if self.changed_inputs or self.has_absent_files else None
        return recording.load(file, self._checker.session.launch) if file else None

    @functools.cached_property
    def earlier(self) -> "Baseline | None":
        """The state before earlier edits that may have hidden old errors."""
        if not (earlier_state := self._job["earlier_state"]):
            return None
        return Baseline(
            self._checker, earlier_state["baselines"], {**self._job, **earlier_state, "earlier_state": None}
        )

    @functools.cached_property
    def renamed(self) -> dict[str, str]:
        return self.order.renames() | self._job["renamed"]

    @property
    def is_overtaken(self) -> bool:
        """Somebody has written one of its sources since. The old texts would undo that write too."""
        return any(changed_at(path) != stamp for path, stamp in self._stamps.items())

    @property
    def is_blind(self) -> bool:
        """An input has changed, and nothing says how things were before."""
        return bool(self.changed_inputs) and not self.recorded

    @property
    def is_for_a_mirror(self) -> bool:
        """Whether a mirror could settle what the server leaves in doubt."""
        return self._may_mirror and not self.recorded and bool(self.changed_inputs or self.has_absent_files)

    @functools.cached_property
    def hides_deleted_modules(self) -> bool:
        """Whether the server would take the old texts without the modules that have gone since."""
        is_any_gone = any(edit.new is None for edit in self.changed.values())
        return is_any_gone and not self._checker.session.launch.server.sees_deleted_modules

    def origin(self, path: str) -> str | None:
        """Where the file's content was before the edit: in itself, in a file that was renamed, or nowhere."""
        edit = self.edits.get(path)
        if edit is None or edit.old is not None:
            return path
        return self._moved_files.most_like(path, edit.new or "")

    def earlier_answer(self, path: str) -> Answer | None:
        """One from when all that the file can see was as it is now, but for the edit."""
        cache = self._checker.cache
        for generation, answer in cache.history(path):
            if generation == cache.generation and path in self.changed:
                continue  # it is for the new text, and finding that out below would take a parse
            if (key := (generation, cache.generation)) not in self._differences:
                self._differences[key] = cache.differences(generation, self._digests, self._shows)
            if (
                (differing := self._differences[key]) is not None
                and path not in differing
                and not answer.doubt
            ):
                return answer
        return None

    def _shows(self, path: str, old: bytes | None, new: bytes | None) -> bool:
        documents = self._checker.documents
        launch = self._checker.session.launch
        if not (language := documents.language(path)):
            return is_read_by(path, launch)
        with tolerating(Unavailable):
            if old is not None and new is not None and not self.is_thorough:
                return not is_private(
                    path, documents.decode(path, old), documents.decode(path, new), language
                )
        return True


def _content(file: str | None) -> bytes | None:
    return None if file is None else sources.read_bytes(file)
