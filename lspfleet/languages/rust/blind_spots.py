"""Which Rust code a `cfg` or a feature keeps from the compiler."""

import asyncio
import os
import re
from collections.abc import Collection
from glob import escape, glob

from lspfleet.base.tolerance import tolerating
from lspfleet.files.paths import folder_and_parents, text_or_empty
from lspfleet.findings.answer import Answer
from lspfleet.languages.rust import macros
from lspfleet.languages.rust.ecosystem import crate_of
from lspfleet.languages.rust.metadata import CargoMetadata, command_for
from lspfleet.languages.rust.rust_analyzer import RustAnalyzer
from lspfleet.languages.rust.syntax import SYNTAX
from lspfleet.printable import named, one_line
from lspfleet.workers.check.blind_spots import BlindSpot, BlindSpotFinder, Edits
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.check.syntax import mentions

# rust-analyzer sets these for itself. `cargo check` compiles the code for their absence.
_ONLY_ITS_OWN = re.compile(r"(?:(?:test|miri|rust_analyzer)(?:, | and )?)+ (?:is|are) enabled")
_FEATURE = re.compile(r'feature = "([^"]+)"')


class RustBlindSpots(BlindSpotFinder):
    """Finds crates that are not fetched, and edits in code that is not compiled."""

    def __init__(self, coverage: Coverage) -> None:
        super().__init__(coverage)
        self._metadata = CargoMetadata("")
        # The server is replaced when a manifest changes, so cargo is asked once.
        self._asking: asyncio.Task[None] | None = None

    async def prepare(self, paths: Collection[str]) -> None:
        self._asking = self._asking or asyncio.create_task(self._ask_cargo())
        await asyncio.shield(self._asking)

    async def _ask_cargo(self) -> None:
        with tolerating(OSError):
            self._metadata = CargoMetadata(await self._coverage.tree.output_of(command_for(self._launch)))

    def examine(self, path: str, answer: Answer, edits: Edits) -> BlindSpot | None:
        if unfetched := self.lacks():
            # Without its dependencies, only the syntax of a crate is certain.
            return BlindSpot(
                unfetched, [each for each in answer.diagnostics if each["code"] != "syntax-error"]
            )
        # A sweep keeps only the answers that have errors.
        answer = answer if answer.diagnostics else self._checker.known(path) or answer
        touched = SYNTAX.touched_lines(*edits[path]) if path in edits else None
        if (touched or not edits) and (reason := self._file_left_out(path, answer)):
            return BlindSpot(reason, [])
        parts = _inactive(answer)
        if not edits:
            text = SYNTAX.without_comments(answer.text).split("\n")
            touched = {number for number, line in enumerate(text, 1) if line.strip()}
            touched = touched if all(any(n in lines for lines, _ in parts) for n in touched) else None
        causes = {cause for lines, cause in parts if touched and not touched.isdisjoint(lines)}
        if touched and path in edits:
            causes |= self._left_out_by_macros(path, edits[path][1] or "", touched)
        return BlindSpot(self._not_compiled(causes), []) if causes else None

    def _left_out_by_macros(self, path: str, text: str, lines: set[int]) -> set[str]:
        # The features of a crate outside the root are its users' choice, and its own job covers it.
        if not ("!" in text and (crate := crate_of(path)) and self._checker.barrier.scan.covers(path)):
            return set()

        def gate(macro: str) -> str | None:
            texts = map(text_or_empty, self._checker.barrier.scan.files_in(crate, (".rs",)))
            return next(filter(None, (macros.gate_of(macro, each) for each in texts)), None)

        features = self._metadata.features_on(crate)
        return set() if features is None else set(macros.left_out(text, lines, features, gate))

    def lacks(self) -> str | None:
        strategy = self._checker.strategy
        if not (isinstance(strategy, RustAnalyzer) and (crate := strategy.cargo.unfetched)):
            return None
        env = self._launch.env
        home = env.get("CARGO_HOME") or f"{env.get('HOME')}/.cargo"
        stores = [f"{home}/registry/cache", f"{home}/git/db"]
        stores += [each for store in stores for each in glob(f"{escape(store)}/*")]
        self._checker.barrier.restart_triggers.await_download(stores)
        reason = f"cargo cannot get the crate `{crate}`, so it checks nothing"
        return f"{reason}. {self._run('cargo fetch', self._launch.root)}"

    async def beyond(self, edits: Edits) -> dict[str, str]:
        def users(answers: dict[str, Answer | None]) -> dict[str, str]:
            names = SYNTAX.changed_names(edits)
            found = {}
            for path, answer in answers.items() if names else ():
                if not (answer and mentions(text := text_or_empty(path), names)):
                    continue
                causes = {
                    cause
                    for lines, cause in _inactive(answer)
                    if mentions(SYNTAX.code_on(text, lines), names)
                }
                whole = None if path in edits else self._file_left_out(path, answer)
                if reason := whole or (causes and self._not_compiled(causes)):
                    found[path] = f"it uses what changed, but {reason}"
            return found

        if unfetched := self.lacks():
            return {} if any(new for _, new in edits.values()) else {self._launch.root: unfetched}
        files = await self._coverage.files_to_sweep(None)
        return await asyncio.to_thread(users, {path: self._latest(path) for path in files})

    def _latest(self, path: str) -> Answer | None:
        return next((answer for _, answer in self._checker.cache.history(path)), None)

    def _file_left_out(self, path: str, answer: Answer) -> str | None:
        crate = crate_of(path)
        if crate and (features := self._metadata.missing_features(path, crate)):
            return self._not_compiled({f'feature = "{each}" is disabled' for each in features})
        if not any(each["code"] == "unlinked-file" for each in answer.diagnostics):
            return None
        if condition := _condition_of_module(path, crate or self._launch.root):
            return self._not_compiled({f"`{condition}` does not hold"})
        if self._is_included(path):
            return "rust-analyzer does not check a file that is only used by `include!`. Run `cargo check`"
        return "no crate has this file as a module, so it is not compiled. Declare it with `mod`"

    def _is_included(self, path: str) -> bool:
        naming = re.compile(rf'\binclude!\s*\([^;]*["/]{re.escape(os.path.basename(path))}"')
        files = self._checker.barrier.scan.files_in(crate_of(path) or self._launch.root, (".rs",))
        return any(naming.search(SYNTAX.without_comments(text_or_empty(each))) for each in files)

    def _not_compiled(self, causes: set[str]) -> str:
        reason = f"some of its code is not compiled, and so not checked, since {named(sorted(causes), 3)}"
        wanting = (each for each in causes if " enabled" not in each and "not(" not in each)
        if features := sorted({name for each in wanting for name in _FEATURE.findall(each)}):
            command = f"cargo check --all-targets --features {','.join(features)}"
            return f"{reason}. Run `{command}`, or set `features` in .lspfleet.toml"
        return f"{reason}. Run `cargo check` with a --target, features or RUSTFLAGS that compile it"


def _inactive(answer: Answer) -> list[tuple[range, str]]:
    """The lines of each part that is left out, and why."""
    marked = (each for each in answer.diagnostics if each["code"] == "inactive-code")
    parts = ((range(e["line"], e["end_line"] + 1), e["message"].partition(": ")[2]) for e in marked)
    return [
        (lines, cause or "a `cfg` is off") for lines, cause in parts if not _ONLY_ITS_OWN.fullmatch(cause)
    ]


def _condition_of_module(path: str, crate: str) -> str | None:
    """The `cfg` of the file's module, or of one around it."""
    if own := re.search(r"#!\[(cfg\([^\]]*\))\]", SYNTAX.without_comments(text_or_empty(path))):
        return one_line(own[1], 80)
    module = os.path.dirname(path) if path.endswith("/mod.rs") else path.removesuffix(".rs")
    for each in (each for each in folder_and_parents(module) if each.startswith(f"{crate}/")):
        folder, name = os.path.split(each)
        declared = rf"#\[(cfg\([^\]]*\))\]\s*(?:#\[[^\]]*\]\s*)*(?:pub\S*\s+)?mod\s+{re.escape(name)}\s*[;{{]"
        for parent in (f"{folder}.rs", *(f"{folder}/{stem}.rs" for stem in ("mod", "lib", "main"))):
            if found := re.search(declared, SYNTAX.without_comments(text_or_empty(parent))):
                return one_line(found[1], 80)
    return None
