"""Where clangd lacks a compile command or a header, and which code the preprocessor has left out."""

import asyncio
import functools
import itertools
import os
import re
from collections.abc import Collection

from lspfleet.base.positions import Lines
from lspfleet.files import checkouts, manifests
from lspfleet.files.dependencies import is_dependency
from lspfleet.files.ignores import source_files
from lspfleet.files.limits import MAX_EXTRA_FILES
from lspfleet.files.paths import exists, folder_and_parents, text_or_empty
from lspfleet.files.stamps import changed_at
from lspfleet.findings.answer import Answer
from lspfleet.languages.c import build_files
from lspfleet.languages.c.clangd import Clangd
from lspfleet.languages.c.compile_database import HEADERS
from lspfleet.languages.c.conditions import InactiveCode, conditional_lines
from lspfleet.languages.c.ecosystem import FLAGS, preset_folders
from lspfleet.languages.c.includers import INCLUDE, IncluderFinder
from lspfleet.languages.c.syntax import SYNTAX
from lspfleet.printable import named
from lspfleet.protocol.results import Diagnostic
from lspfleet.workers.check.blind_spots import BlindSpot, BlindSpotFinder, Edits
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.check.diagnostics import marked_text
from lspfleet.workers.check.syntax import mentions

_NOT_FOUND = re.compile(r"'([^']+)' file not found")
# A missing header can bring any other error, since its macros and types are part of the syntax.
_SURELY_OWN = re.compile(r"typecheck_call_too_|pp_file_not_found")
_TEMPLATES = (".in", ".cmake", ".cmakein", ".meson", ".proto", ".y", ".yy", ".fbs", ".ui")
# Each is looked at before each answer.
_MOST_FOLLOWED = 1000
_BUILD_FILES = (*build_files.NAMES, ".cmake", ".mk", "Makefile.am")


class CBlindSpots(BlindSpotFinder):
    """Finds missing compile commands and headers, and edits in code that is not compiled."""

    def __init__(self, coverage: Coverage) -> None:
        super().__init__(coverage)
        strategy = self._checker.strategy
        self._scan = self._checker.barrier.scan
        self._includers = strategy.includers if isinstance(strategy, Clangd) else IncluderFinder(self._launch)
        self._conditions = InactiveCode(self._checker)
        self._source = self._launch.setup.environment
        self._root = self._launch.root
        self._units = tuple(end for each in self._launch.languages.values() for end in each.units)
        self._extensions = tuple(self._checker.documents.languages)
        # The translation units that no build is known to compile.
        self._unlisted: set[str] = set()
        searched = {folder for each in self._includers.commands.values() for folder in each.search_path}
        # The system's own headers are not followed, and the scan sees to the project's.
        self._searched = sorted(
            e for e in searched if not (e.startswith(("/usr/", "/nix/")) or is_dependency(e))
        )
        self._is_following = False

    def _other_headers(self) -> list[str]:
        """Those in build folders and beside the root."""
        others = [each for each in self._searched if not self._scan.covers(f"{each}/")]
        tops = (
            e for e in others if os.path.dirname(e) not in others and not checkouts.is_within(self._root, e)
        )
        files = (file for top in tops for file in itertools.islice(source_files(top), MAX_EXTRA_FILES))
        headers = (each for each in files if each.endswith(HEADERS) and "/CMakeFiles/" not in each)
        return list(itertools.islice(headers, _MOST_FOLLOWED))

    @functools.cached_property
    def _is_guessed(self) -> bool:
        has_own_flags = "CompileFlags" in text_or_empty(f"{self._root}/.clangd")
        return not (self._source or has_own_flags or build_files.flags(self._root).are_certain)

    @property
    def _has_makefile(self) -> bool:
        return any(exists(f"{self._root}/{name}") for name in build_files.MAKEFILES)

    @property
    def _has_database(self) -> bool:
        return bool(self._source and not self._source.endswith(FLAGS))

    async def prepare(self, paths: Collection[str]) -> None:
        if not self._is_following:
            self._checker.documents.embedded.follow(await asyncio.to_thread(self._other_headers))
            self._is_following = True
        for path in filter(self._checker.documents.language, paths):
            self._unlisted.discard(path)
            is_missing = path.endswith(self._units) and path not in self._includers.commands
            if self._has_database and is_missing and not await asyncio.to_thread(self._includers.chain, path):
                self._unlisted.add(path)
            await self._conditions.learn(path)

    def lacks(self) -> str | None:
        return self._doubt_of_flags("")

    def unresolved(self, answer: Answer) -> list[tuple[str, Diagnostic]]:
        found = ((_NOT_FOUND.search(each["message"]), each) for each in answer.diagnostics)
        return [(name[1], each) for name, each in found if name and each["severity"] == "error"]

    def may_mean(self, module: str, importer: str, path: str) -> bool:
        return path.endswith(f"/{module.lstrip('./')}")

    def examine(self, path: str, answer: Answer, edits: Edits) -> BlindSpot | None:
        if self._is_anothers_unit(path):
            return None
        doubt = self._doubt_of_flags(path)
        is_stale = not doubt and bool(answer.diagnostics) and self._is_stale(path)
        gone = [each for each, (_, new) in edits.items() if new is None]
        failed = [
            (n, e) for n, e in self.unresolved(answer) if not any(self.may_mean(n, path, g) for g in gone)
        ]
        awaited = (f"{folder}/{name}" for name, _ in failed for folder in self._searched)
        self._checker.documents.embedded.follow(e for e in awaited if not self._scan.covers(e))
        unsure = bool(doubt or is_stale or not (self._source or self._has_makefile))
        generated = [(name, each) for name, each in failed if self._is_generated(name)]
        misplaced = [(name, each) for name, each in failed if unsure and self._is_in_project(name)]
        # A library's header that was missing before the edit, or that the project includes elsewhere.
        absent = [
            (name, each)
            for name, each in failed
            if not self._is_in_project(name) and self._was_included(name, path, edits)
        ]
        excused = [each for _, each in generated + misplaced + absent]
        if excused:
            excused += [each for each in answer.diagnostics if not _SURELY_OWN.match(each["code"] or "")]
        elif doubt or is_stale:
            excused = self._about_build_macros(answer)
        if doubt:
            return BlindSpot(doubt, excused)
        if generated:
            return BlindSpot(
                f"{_names(generated)} is made by the build, and is missing. Build the project", excused
            )
        if absent:
            reason = f"{self._name} cannot find {_names(absent)}, so no use of that is checked"
            return BlindSpot(f"{reason}. Install its library, or build the project if that makes it", excused)
        if excused:
            stale = "the build files differ from those that the compile database was made from"
            return BlindSpot(f"{stale if is_stale else self._no_database}. {self._remedy}", excused)
        return self._left_out(path, edits)

    def _is_anothers_unit(self, path: str) -> bool:
        """This project reads only the headers of the one that was edited."""
        is_outside = not checkouts.is_within(path, self._root)
        return is_outside and path.endswith(self._units) and path not in self._includers.commands

    def _left_out(self, path: str, edits: Edits) -> BlindSpot | None:
        inactive = self._conditions.inactive(path)
        if path in edits:
            lines = inactive.keys() & SYNTAX.touched_lines(*edits[path]) if inactive else set()
        else:
            lines = set(inactive) if not edits and self._conditions.is_all_inactive(path) else set()
        return BlindSpot(self._inactive({inactive[each] for each in lines}), []) if lines else None

    async def beyond(self, edits: Edits) -> dict[str, str]:
        # Only a header, or the file itself, declares what a file uses.
        shared = SYNTAX.changed_names({p: e for p, e in edits.items() if not p.endswith(self._units)})

        def suspects() -> dict[str, tuple[str, set[str]]]:
            found = {}
            for path in self._scan.files(self._extensions) if shared else edits:
                names = shared | (SYNTAX.changed_names({path: edits[path]}) if path in edits else set())
                if any(name in text for text in [text_or_empty(path)] for name in names):
                    found[path] = text_or_empty(path), names
            return found

        unseen = {}
        for path, (text, names) in (await asyncio.to_thread(suspects)).items():
            if mentions(SYNTAX.code_on(text, conditional_lines(text)), names):
                await self._conditions.learn(path)
                code = SYNTAX.only_code(text).split("\n")
                inactive = self._conditions.inactive(path)
                lines = [n for n in inactive if n <= len(code) and mentions(code[n - 1], names)]
                if lines:
                    unseen[path] = "it uses what changed, but " + self._inactive({inactive[n] for n in lines})
        return unseen

    def _inactive(self, conditions: set[str]) -> str:
        return (
            f"the code under {named([f'`{each}`' for each in sorted(conditions)], 3)} is not compiled in this"
            " configuration, so it is not checked. Build one that has it, or name such a build's folder as"
            " `build_folder` in .lspfleet.toml"
        )

    @property
    def _no_database(self) -> str:
        return f"there is no compile_commands.json, so {self._name} guesses the compiler's flags"

    def _doubt_of_flags(self, path: str) -> str | None:
        if self._is_guessed:
            return f"{self._no_database}. {self._remedy}"
        if self._has_database and not self._includers.commands:
            return f"{self._shown(self._source or '')} has no commands that can be read. {self._remedy}"
        if path in self._unlisted:
            return (
                f"the compile database has no command for this file, so {self._name} guesses its flags."
                f" It must be part of the build. {self._remedy}"
            )
        return None

    @property
    def _remedy(self) -> str:
        root = self._root
        command = "bear -- make -B"
        own = self._source if self._has_database and not self._launch.setup.borrowed_from else None
        build = os.path.dirname(os.path.realpath(own)) if own else root
        folder = "build" if build == root else os.path.relpath(build, root)
        if exists(f"{root}/CMakeLists.txt"):
            presets = [name for name, each in preset_folders(root).items() if not own or each == build]
            place = f"--preset {presets[0]}" if presets else f"-B {folder}"
            command = f"cmake {place} -DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
        elif exists(f"{root}/meson.build"):
            command = f"meson setup {'--reconfigure ' if own else ''}{folder}"
        elif not self._has_makefile:
            return "Have the build write compile_commands.json, as `bear -- COMMAND` does"
        return self._run(command, root)

    def _is_stale(self, path: str) -> bool:
        if not (self._source and self._has_database):
            return False
        borrowed_from = self._launch.setup.borrowed_from
        top = self._project.work_tree or ""
        folders = [each for each in folder_and_parents(path)[1:] if checkouts.is_within(each, self._root)]
        for file in filter(exists, (f"{folder}/{name}" for folder in folders for name in build_files.NAMES)):
            made_from = borrowed_from + file.removeprefix(top) if borrowed_from else file
            if changed_at(made_from) > changed_at(self._source) or not manifests.are_alike(file, made_from):
                return True
        return False

    def _about_build_macros(self, answer: Answer) -> list[Diagnostic]:
        """The errors about a name that a build file may define."""
        lines = Lines(answer.text)
        unknown = [each for each in answer.diagnostics if "undeclared" in (each["code"] or "")]
        names = [marked_text(each, lines) for each in unknown]
        return [
            each
            for name, each in zip(names, unknown, strict=True)
            if name.isupper() and self._build_mentions(rf"(?:-D|\b){re.escape(name)}\b")
        ]

    def _build_mentions(self, pattern: str) -> bool:
        return any(re.search(pattern, text_or_empty(each)) for each in self._scan.files(_BUILD_FILES))

    def _is_in_project(self, name: str) -> bool:
        return any(self.may_mean(name, "", each) for each in self._scan.files((os.path.basename(name),)))

    def _is_generated(self, name: str) -> bool:
        file = os.path.basename(name)
        stems = {file, file.partition(".")[0]}
        templates = (os.path.splitext(os.path.basename(each))[0] for each in self._scan.files(_TEMPLATES))
        return not self._is_in_project(name) and (
            not stems.isdisjoint(templates) or self._build_mentions(rf"\b{re.escape(file)}\b")
        )

    def _was_included(self, name: str, path: str, edits: Edits) -> bool:
        """Whether the project had this name before the edit, so that it is no slip of the pen."""
        others = (each for each in self._scan.files(self._extensions) if each not in (edits or [path]))
        texts = itertools.chain((old or "" for old, _ in edits.values()), map(text_or_empty, others))
        return any(name in text and name in INCLUDE.findall(text) for text in texts)


def _names(failed: list[tuple[str, Diagnostic]]) -> str:
    return named(sorted({f"`{name}`" for name, _ in failed}))
