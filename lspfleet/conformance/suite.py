"""The steps that every server must pass. Each goes through the library, as an agent's request would."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from lspfleet.client.blocking import Conversation
from lspfleet.client.reports import Diagnostic, Report
from lspfleet.conformance.bench import two_worktrees
from lspfleet.conformance.samples import Sample

# "unproved" is honest: the server may be right, but lspfleet does not call its silence clean.
Verdict = Literal["pass", "fail", "unproved", "n/a"]
_ROUNDS = 2
_LONGEST_PAUSE_SECONDS = 10


class StepResult(NamedTuple):
    """How one step of the suite went."""

    step: str
    verdict: Verdict
    note: str = ""


class _StepEnded(Exception):
    """A step has its verdict."""

    def __init__(self, verdict: Verdict, note: str) -> None:
        self.verdict = verdict
        self.note = note


class ConformanceSuite:
    """Tries one server on a sample.

    The server has not started yet, and the root has no file of the sample.
    """

    def __init__(
        self,
        chat: Conversation,
        root: Path,
        sample: Sample,
        *,
        cross_file: bool,
        shared: bool,
        seconds: float,
    ) -> None:
        self._chat = chat
        self._root = root
        self._sample = sample
        self._seconds = seconds
        self._is_shared = shared
        self._file = root / sample.file
        self._caller = root / sample.caller if cross_file and sample.caller else None

    def run(self) -> Iterator[StepResult]:
        # The order matters: the first step meets a cold server, and the fourth a caller that is unopened.
        steps: dict[str, Callable[[], str | None]] = {
            "cold edit": self._cold_edit,
            "error": self._error,
            "fix": self._fix,
            "caller": self._breaks_caller,
            "change on disk": self._change_on_disk,
            "broken config": self._broken_config,
            "worktrees": self._worktrees,
        }
        for name, step in steps.items():
            self._write(self._sample.project)
            try:
                yield StepResult(name, "pass", step() or "")
            except _StepEnded as end:
                yield StepResult(name, end.verdict, end.note.replace(f"{self._root}/", ""))

    def _cold_edit(self) -> None:
        report = self._edit(self._sample.bad, elsewhere=False)
        self._expect(report, "an edit that adds an error", is_faulty=True)

    def _error(self) -> None:
        self._write({self._sample.file: self._sample.bad})
        self._expect(self._check(self._file), "the bad text", is_faulty=True)

    def _fix(self) -> None:
        for _ in range(_ROUNDS):
            self._expect(self._check(self._file), "the good text", is_faulty=False)
            self._error()
            self._write({self._sample.file: self._sample.good})
        self._expect(self._check(self._file), "the good text", is_faulty=False)

    def _breaks_caller(self) -> str | None:
        if not self._caller:
            raise _StepEnded("n/a", "it checks each file alone, or the sample has no caller")
        report = self._edit(self._sample.changed, elsewhere=True)
        if any(each.path == str(self._caller) for each in report.elsewhere):
            return None
        self._expect(report, "the changed text", is_faulty=False)
        if report.elsewhere_complete:
            raise _StepEnded("fail", "an edit that breaks the caller was called clean")
        self._expect(self._check(self._caller), "the broken caller", is_faulty=True)
        return "It finds the error in an unopened caller, but cannot show that it is new"

    def _change_on_disk(self) -> None:
        """Nobody tells the fleet, and each file keeps its time. The deletion makes the server close it."""
        sample = self._sample
        watched = self._caller or self._file
        self._expect(self._check(watched), "the good text", is_faulty=False)
        for text in (sample.changed, None, sample.changed) if self._caller else (sample.bad,):
            what = f"{watched.name} after {self._file.name} was {'deleted' if text is None else 'replaced'}"
            self._replace(text, self._file)
            self._expect(self._check(watched), what, is_faulty=True)
            self._replace(sample.good, self._file)
            self._expect(self._check(watched), f"{what} and put back", is_faulty=False)

    def _broken_config(self) -> None:
        if not (broken := self._sample.broken_config):
            raise _StepEnded("n/a", "the sample has no config for it")
        self._write(broken)
        report = self._check(self._file)
        if report.files[0].status == "checked" and not _faults(report):
            raise _StepEnded("fail", f"a file was called clean although {', '.join(broken)} is broken")
        for name in broken.keys() - self._sample.project.keys():
            (self._root / name).unlink()
        self._write(self._sample.project)
        # A server that has refused to start is tried again only after a pause.
        deadline = time.monotonic() + min(self._seconds, _LONGEST_PAUSE_SECONDS)
        while self._check(self._file).files[0].status == "unavailable" and time.monotonic() < deadline:
            time.sleep(0.2)
        self._expect(self._check(self._file), "the good text, with the config fixed", is_faulty=False)

    def _worktrees(self) -> None:
        """Each in turn has the fault, while the other has the good text under the same name."""
        if not self._is_shared:
            raise _StepEnded("n/a", "its entry lacks keeps_folders_apart")
        sample = self._sample
        first, second = two_worktrees(self._root)
        watched = sample.caller if self._caller else sample.file
        for text in (sample.changed, None) if self._caller else (sample.bad,):
            for faulty, sound in ((first, second), (second, first)):
                self._replace(text, faulty / sample.file)
                self._expect(self._check(sound / watched), "the sound worktree", is_faulty=False)
                self._expect(self._check(faulty / watched), "the broken worktree", is_faulty=True)
                self._replace(sample.good, faulty / sample.file)

    def _expect(self, report: Report, what: str, *, is_faulty: bool) -> None:
        [file], faults = report.files, _faults(report)
        if file.status != "checked":
            raise _StepEnded("unproved" if file.status == "unconfirmed" else "fail", f"{file.reason}")
        if is_faulty and not faults:
            raise _StepEnded("fail", f"{what} was called clean")
        if faults and not is_faulty:
            raise _StepEnded("fail", f"{what} got the finding: {faults[0].message}")

    def _check(self, path: Path) -> Report:
        return self._chat.check(path, wait=self._seconds, timeout=self._seconds)

    def _edit(self, text: str, *, elsewhere: bool) -> Report:
        self._write({self._sample.file: text})
        originals = {str(self._file): self._sample.good}
        seconds = self._seconds
        return self._chat.after_edit(
            self._file, originals=originals, elsewhere=elsewhere, wait=seconds, timeout=seconds
        )

    def _write(self, files: Mapping[str, str]) -> None:
        """A file that has its text is left alone, since a config that is written restarts the server."""
        for name, text in files.items():
            path = self._root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists() or path.read_bytes() != text.encode():
                path.write_bytes(text.encode())

    def _replace(self, text: str | None, file: Path) -> None:
        if text is None:
            return file.unlink()
        draft = self._root.with_name("draft")
        draft.write_bytes(text.encode())
        if file.exists():
            found = file.stat()
            os.utime(draft, ns=(found.st_atime_ns, found.st_mtime_ns))
        return os.replace(draft, file)


def _faults(report: Report) -> list[Diagnostic]:
    return [each for each in report.diagnostics if each.severity in ("error", "warning")]
