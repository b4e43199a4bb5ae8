"""Which Go files no build of gopls has, and which modules are not downloaded."""

import asyncio
import os
import re

from lspfleet.base.positions import Lines
from lspfleet.files import checkouts
from lspfleet.files.paths import exists, text_or_empty
from lspfleet.findings.answer import Answer
from lspfleet.languages.go import constraints
from lspfleet.languages.go.ecosystem import DownloadedModules, GoManifest, manifest, module_of
from lspfleet.languages.go.gopls import Gopls
from lspfleet.languages.go.syntax import SYNTAX
from lspfleet.printable import named
from lspfleet.protocol.results import Diagnostic
from lspfleet.workers.check.blind_spots import BlindSpot, BlindSpotFinder, Edits
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.check.syntax import mentions

_NOT_IMPORTED = re.compile(r"could not import (\S+)")


class GoBlindSpots(BlindSpotFinder):
    """Finds modules that are not downloaded, and files that are in no build."""

    def __init__(self, coverage: Coverage) -> None:
        super().__init__(coverage)
        strategy = self._checker.strategy
        self._gopls = strategy if isinstance(strategy, Gopls) else None
        self._left_out = self._gopls.left_out if self._gopls else set()
        self._downloads = self._gopls.downloads if self._gopls else DownloadedModules([], self._launch.env)
        self._checker.barrier.restart_triggers.await_download(self._downloads.awaited())

    def unresolved(self, answer: Answer) -> list[tuple[str, Diagnostic]]:
        found = ((_NOT_IMPORTED.match(each["message"]), each) for each in answer.diagnostics)
        return [(name[1], each) for name, each in found if name]

    def may_mean(self, module: str, importer: str, path: str) -> bool:
        return module == _import_path(path)

    def examine(self, path: str, answer: Answer, edits: Edits) -> BlindSpot | None:
        if path in self._left_out:
            is_changed = path not in edits or SYNTAX.touched_lines(*edits[path])
            return BlindSpot(self._not_built(path), []) if is_changed else None
        if not (failed := self.unresolved(answer)):
            return None
        folder, own = module_of(path)
        absent = self._downloads.missing(folder)
        missing = [name for name, _ in failed if _provider(name, own) in absent]
        if not missing:
            return None
        lines = Lines(answer.text)
        # Without a package, its name is a guess, and what a dot imports is unknown.
        has_dot = any(re.search(rf'(?m)^(?:import)?\s*\.\s*"{re.escape(n)}"', answer.text) for n in missing)
        excused = [
            each
            for each in answer.diagnostics
            if any(f'"{name}"' in lines.line(each["line"]) for name in missing)
            or (each["code"] == "UndeclaredName" and (has_dot or _is_qualifier(each, lines, missing)))
        ]
        return BlindSpot(self._not_downloaded(folder), excused)

    def lacks(self) -> str | None:
        root = self._launch.root
        needed = self._downloads.missing(root).keys() - manifest(f"{root}/go.mod").indirect
        return self._not_downloaded(root) if needed else None

    async def beyond(self, edits: Edits) -> dict[str, str]:
        def users(paths: list[str]) -> dict[str, str]:
            names = {path: SYNTAX.changed_names({path: edit}) for path, edit in edits.items()}
            return {
                path: f"it uses what changed, but {self._not_built(path)}"
                for path in paths
                if path not in edits
                and any(_uses(path, edited, each) for edited, each in names.items() if each)
            }

        if not self._left_out:
            return {}
        if self._is_unloaded(path := min(self._left_out, key=constraints.constraint)) and not self._has_cause(
            path
        ):
            return {module_of(path)[0]: self._not_built(path)}
        return await asyncio.to_thread(users, list(self._left_out))

    def _not_downloaded(self, folder: str) -> str:
        command = "go mod vendor" if exists(f"{folder}/vendor/modules.txt") else "go mod download"
        modules = named([f"`{each}`" for each in self._downloads.missing(folder)], 3)
        reason = f"go.mod requires modules that are not downloaded: {modules}"
        return f"{reason}. {self._run(command, folder)}"

    def _is_unloaded(self, path: str) -> bool:
        """Whether missing modules may have kept go from listing any package."""
        return bool(
            self._gopls and not self._gopls.has_packages and self._downloads.missing(module_of(path)[0])
        )

    def _has_cause(self, path: str) -> bool:
        return constraints.may_be_left_out(path, text_or_empty(path), self._launch.root)

    def _not_built(self, path: str) -> str:
        if not self._is_unloaded(path):
            return _left_out_because(path)
        reason = self._not_downloaded(module_of(path)[0])
        return (
            reason
            if not all(map(self._has_cause, self._left_out))
            else f"{_left_out_because(path)}. Also, {reason}"
        )


def _left_out_because(path: str) -> str:
    if not (constraint := constraints.constraint(path)):
        if 'import "C"' in text_or_empty(path):
            return "cgo is off, so no file that imports C is checked. Set CGO_ENABLED=1"
        return "go passes over files in such a folder or of such a name. Run `go vet` on it"
    reason = f"no file with `//go:build {constraint}` is in the build, so it is not checked"
    if not (command := constraints.command_for(constraint)):
        return f"{reason}. Run `go vet` on it, in a configuration that fits"
    return f"{reason}. Run `{command}`" + (
        ", or set `build_tags` in .lspfleet.toml" if "-tags" in command else ""
    )


def _import_path(path: str) -> str:
    folder, own = module_of(path)
    return own.module + os.path.dirname(path).removeprefix(folder)


def _provider(package: str, own: GoManifest) -> str | None:
    """The required module that has the package."""
    fitting = (each for each in (own.module, *own.required) if checkouts.is_within(package, each))
    longest = max(fitting, key=len, default=None)
    return longest if longest != own.module else None


def _is_qualifier(error: Diagnostic, lines: Lines, packages: list[str]) -> bool:
    name = error["message"].split()[-1]
    rest = lines.line(error["line"])[error["end_column"] - 1 :]
    return rest.startswith(".") and any(name in each.replace("-", "") for each in packages)


def _uses(path: str, edited: str, names: set[str]) -> bool:
    text = text_or_empty(path)
    code = SYNTAX.only_code(text)
    if os.path.dirname(path) == os.path.dirname(edited) or f'"{_import_path(edited)}"' in text:
        return mentions(code, names)
    # Another package may hand on a value, whose fields and methods need no import.
    members = set(re.findall(r"\.([A-Z]\w*)", code))
    return f'"{module_of(edited)[1].module}' in text and not names.isdisjoint(members)
