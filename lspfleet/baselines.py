"""What files held before an edit, kept per conversation in the state folder.

A baseline file is the source's path, a NUL, one byte for its kind, and then the content.
"""

import contextlib
import math
import os
import tempfile
import time
from collections.abc import Iterable, Mapping

from lspfleet.base import sources
from lspfleet.config.routing import digest
from lspfleet.errors import CoordinatorError, Unavailable

EXPIRY_SECONDS = 3600

_CONTENT, _ABSENT, _UNKNOWN = b"+", b"-", b"?"
# The edit's report came back pending, so its baseline must outlast further edits.
_OWED = ".owed"
OVERDUE_SECONDS = 180
# The text that the last report was for. It serves an edit whose own baseline that report used up.
_REPORTED = ".reported"
# Edits of one file this close together may be running side by side.
_OVERLAP_SECONDS = 10


class NoBaseline(Exception):
    pass


def read(file: str | None) -> bytes | None:
    """The content before the edit, or None if the source did not exist."""
    with contextlib.suppress(OSError):
        if file:
            with open(file, "rb") as baseline:
                body = baseline.read().partition(b"\0")[2]
            if body[:1] in (_CONTENT, _ABSENT):
                return body[1:] if body[:1] == _CONTENT else None
    raise NoBaseline


def _body(path: str) -> bytes:
    try:
        return _CONTENT + sources.read_bytes(path)
    except Unavailable:
        return _UNKNOWN if os.path.lexists(path) else _ABSENT


def _age(file: str) -> float:
    try:
        return time.time() - os.path.getmtime(file)
    except OSError:
        return math.inf


class Baselines:
    """One conversation's baselines, by real path."""

    def __init__(self, folder: str, conversation: str) -> None:
        self._folder = os.path.join(folder, digest(conversation))

    def save(self, paths: Iterable[str], *, may_overlap: bool) -> None:
        for path in paths:
            file = self._file(path)
            if not (os.path.exists(file + _OWED) or (may_overlap and _age(file) < _OVERLAP_SECONDS)):
                self._write(file, path, _body(path))

    def save_as_reported(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._write(self._file(path) + _REPORTED, path, _body(path))

    def find(self, paths: Iterable[str], originals: Mapping[str, str]) -> dict[str, str]:
        """The baseline file of each path that has one. `originals` stand in for those that were not saved."""
        found = {}
        for path in paths:
            file = self._file(path)
            if os.path.exists(file + _OWED):
                found[path] = file + _OWED
            elif os.path.exists(file):
                found[path] = file
            elif path in originals:
                self._write(file, path, _CONTENT + originals[path].encode(errors="replace"))
                found[path] = file
            elif _age(file + _REPORTED) < _OVERLAP_SECONDS:
                with contextlib.suppress(FileNotFoundError):
                    os.rename(file + _REPORTED, file)
                found[path] = file
        return found

    def is_overdue(self, path: str) -> bool:
        return OVERDUE_SECONDS < _age(self._file(path) + _OWED) < math.inf

    def hand_on(self, heir: "Baselines") -> None:
        """Make what is owed to this conversation owed to another."""
        for path in self.owed():
            with contextlib.suppress(OSError):
                if not os.path.exists(theirs := heir._file(path) + _OWED):
                    os.renames(self._file(path) + _OWED, theirs)

    def owed(self) -> list[str]:
        paths = []
        with contextlib.suppress(OSError):
            for name in sorted(os.listdir(self._folder)):
                if name.endswith(_OWED):
                    with open(os.path.join(self._folder, name), "rb") as baseline:
                        paths.append(os.fsdecode(baseline.read(8192).partition(b"\0")[0]))
        return paths

    def close(self, *, reported: Iterable[str], pending: Iterable[str], failed: Iterable[str]) -> None:
        """A baseline is used up by a report. After a failure it stays, until the next edit replaces it."""
        for path in reported:
            for suffix in ("", _OWED):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(self._file(path) + suffix)
        for path in failed:
            with contextlib.suppress(FileNotFoundError):
                os.rename(self._file(path) + _OWED, self._file(path))
        for path in pending:
            if os.path.exists(file := self._file(path)):
                os.rename(file, file + _OWED)
            elif not os.path.exists(file + _OWED):
                self._write(file + _OWED, path, _UNKNOWN)

    def _file(self, path: str) -> str:
        return os.path.join(self._folder, digest(path))

    def _write(self, file: str, path: str, body: bytes) -> None:
        try:
            os.makedirs(self._folder, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(dir=self._folder)
            with open(descriptor, "wb") as baseline:
                baseline.write(os.fsencode(path) + b"\0" + body)
            os.replace(draft, file)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.unlink(file)  # an older baseline would give a wrong report
            raise CoordinatorError(f"the text before the edit cannot be saved: {error}") from error


def expire(folder: str) -> None:
    oldest = time.time() - EXPIRY_SECONDS
    for here, _, names in os.walk(folder, topdown=False):
        for path in (os.path.join(here, name) for name in names):
            with contextlib.suppress(OSError):
                if os.stat(path).st_mtime < oldest:
                    os.unlink(path)
        with contextlib.suppress(OSError):
            if os.stat(here).st_mtime < oldest:
                os.rmdir(here)
