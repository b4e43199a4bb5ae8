"""The results of checks, each under a name for all that it depends on. They are only a cache."""

import os
import time
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from lspfleet.base.tolerance import tolerating
from lspfleet.checks.output import Finding
from lspfleet.checks.tools import CheckTool

T = TypeVar("T")

_UNUSED_SECONDS = 7 * 86_400
_MOST_BYTES = 64 * 2**20


class CheckRun(Struct, frozen=True):
    """What a check has said of one state."""

    status: int = 0
    findings: list[Finding] = []
    last_lines: str = ""
    seconds: float = 0
    at: float = 0

    @property
    def is_unreadable(self) -> bool:
        """It has failed, and names no file."""
        return bool(self.status) and not self.findings

    def is_whole(self, tool: CheckTool) -> bool:
        """Whether it has looked at everything. A compiler stops at the first unit that fails."""
        return not self.status or (self.status in tool.whole_on and bool(self.findings))


class ResultCache:
    """Small values in a folder, by name."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def get(self, name: str, form: type[T]) -> T | None:
        with tolerating(OSError, ValueError):
            os.utime(path := f"{self._folder}/{name}")
            return msgspec.json.decode(Path(path).read_bytes(), type=form)
        return None

    def put(self, name: str, value: object) -> None:
        with tolerating(OSError, UnicodeError):
            os.makedirs(self._folder, exist_ok=True)
            draft = Path(self._folder, os.urandom(8).hex())
            draft.write_bytes(msgspec.json.encode(value))
            draft.replace(f"{self._folder}/{name}")

    def expire(self) -> None:
        with tolerating(OSError):
            found = [(each.stat(), each.path) for each in os.scandir(self._folder)]
            size = 0
            for status, path in sorted(found, key=lambda each: -each[0].st_mtime):
                size += status.st_blocks * 512
                if size > _MOST_BYTES or status.st_mtime < time.time() - _UNUSED_SECONDS:
                    os.unlink(path)
