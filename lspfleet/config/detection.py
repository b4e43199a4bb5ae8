"""Which language a file is in: by its extension, or else by its name or its first line."""

import fnmatch
import os
import re
from collections.abc import Mapping

from lspfleet.base.tolerance import tolerating
from lspfleet.config.catalog import Language

_FIRST_LINE_BYTES = 256
# Between `env` and the program there may be options and variables.
_INTERPRETER = re.compile(rb"#![ \t]*(?:\S*/env(?:[ \t]+(?:-u[ \t]+\S+|-\S+|\w+=\S*))*[ \t]+)?(?:\S*/)?(\S+)")


class LanguageDetector:
    """Says which language a file is in.

    Of two languages that claim a file, the later one gets it. Only a name without a dot costs a read.
    """

    def __init__(self, languages: Mapping[str, Language]) -> None:
        items = languages.items()
        self._by_extension = {
            end: name for name, each in items for end in (*each.components, *each.extensions)
        }
        self._in_any_case = {
            end.lower(): name for name, each in items if each.any_case for end in each.extensions
        }
        self._by_interpreter = {program: name for name, each in items for program in each.interpreters}
        self._by_name = [
            (_pattern_for(each.file_names), name) for name, each in reversed(list(items)) if each.file_names
        ]
        # Detectors with one key agree on every file.
        self.key = self._by_extension, self._in_any_case, self._by_interpreter, self._by_name

    def language(self, path: str) -> str | None:
        name = path.rpartition("/")[2]
        if "." in name:
            extension = os.path.splitext(name)[1]
            if found := self._by_extension.get(extension) or self._in_any_case.get(extension.lower()):
                return found
        for pattern, language in self._by_name:
            if pattern.match(name):
                return language
        return self._of_script(first_bytes(path)) if self.may_be_script(name) else None

    def may_be_script(self, path: str) -> bool:
        return bool(self._by_interpreter) and "." not in path.rpartition("/")[2]

    def _of_script(self, start: bytes) -> str | None:
        if not (found := _INTERPRETER.match(start)):
            return None
        program = os.fsdecode(found[1])
        if b" run" in start.partition(b"\n")[0] and f"{program} run" in self._by_interpreter:
            program += " run"
        return self._by_interpreter.get(program) or self._by_interpreter.get(program.rstrip("0123456789."))


def _pattern_for(names: list[str]) -> re.Pattern[str]:
    exceptions = "".join(f"(?!{fnmatch.translate(each[1:])})" for each in names if each.startswith("!"))
    wanted = "|".join(fnmatch.translate(each) for each in names if not each.startswith("!"))
    return re.compile(f"(?={wanted or '(?!)'}){exceptions}", re.IGNORECASE)


def first_bytes(path: str) -> bytes:
    """Nothing, unless it is a regular file that can be read."""
    if os.path.isfile(path):
        with tolerating(OSError), open(path, "rb", buffering=0) as file:
            return file.read(_FIRST_LINE_BYTES)
    return b""
