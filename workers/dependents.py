"""Which files an edit can have broken, found from their text alone, in any language.

A file is suspect if it can reach an edited file through imports and mentions a name whose meaning may have
changed. Both tests err toward suspicion: the server has the last word on each suspect.
"""

import os
import sys
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from lspfleet import sources
from lspfleet.config.catalog import Language
from lspfleet.errors import Unavailable
from lspfleet.workers.outline import WORD
from lspfleet.workers.scan import Scan
from lspfleet.workers.taint import Edit, Taint, import_names, is_entry


class Suspects(NamedTuple):
    # Likeliest first.
    paths: list[str]
    complete: bool = True


class _OutOfTime(Exception):
    pass


class Dependents:
    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._words: dict[str, tuple[str, ...]] = {}
        self._changed: set[str] = set()
        self._lock = threading.Lock()

    def forget(self, path: str) -> None:
        if self._words or self._lock.locked():
            self._changed.add(path)

    def find(self, edits: Mapping[str, Edit], language: Language, deadline: float) -> Suspects:
        """Reads files, so it runs off the loop. `deadline` is on the monotonic clock."""
        taint = Taint(language.outline) if language.outline else None
        visible = [path for path, edit in edits.items() if not taint or taint.seed(path, edit, language)]
        if language.reach == "file" or not visible:
            return Suspects([])
        with self._lock:
            while self._changed:
                self._words.pop(self._changed.pop(), None)
            files = [path for path in self._scan.files(tuple(language.extensions)) if path not in visible]
            try:
                self._index(files, deadline)
                near, far = self._by_distance(visible, sorted(files), language)
                unbounded = language.reach == "project" or any(is_entry(p, language) for p in visible + near)
                reachable = near + far if unbounded else near
                if taint:
                    # One edited file can pass on what another changed.
                    self._index(visible, deadline)
                    reachable = self._narrow(reachable + visible, taint, language, deadline)
                return Suspects(
                    list(dict.fromkeys(reachable + near + far)) if taint and taint.everywhere else reachable
                )
            except _OutOfTime:
                return Suspects(self._by_distance(visible, files, language)[0], complete=False)

    def _index(self, files: list[str], deadline: float) -> None:
        for path in files:
            if path not in self._words:
                _check_time(deadline)
                self._words[path] = tuple(map(sys.intern, set(WORD.findall(_text(path)))))

    def _by_distance(
        self, edited: list[str], files: list[str], language: Language
    ) -> tuple[list[str], list[str]]:
        """The files that may import the edited ones, directly or not, nearest first; and the others."""
        near: list[str] = []
        ring = edited
        while ring:
            names = {name for path in ring for name in import_names(path, language)}
            ring = [path for path in files if not names.isdisjoint(self._words.get(path, ()))]
            reached = set(ring)
            files = [path for path in files if path not in reached]
            near += ring
        folders = {os.path.dirname(path) for path in edited}
        return near, sorted(files, key=lambda path: os.path.dirname(path) not in folders)

    def _narrow(self, files: list[str], taint: Taint, language: Language, deadline: float) -> list[str]:
        suspects: dict[str, None] = {}
        news = taint.take_news()
        while news and not taint.everywhere:
            for path in files:
                if not news.isdisjoint(self._words[path]):
                    _check_time(deadline)
                    if taint.spread(path, _text(path), language):
                        suspects[path] = None
            news = taint.take_news()
        return list(suspects)


def _text(path: str) -> str:
    try:
        return sources.read_bytes(path).decode("utf-8-sig", errors="replace")
    except Unavailable:
        return ""


def _check_time(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise _OutOfTime
