"""Python: ty, pyright, basedpyright, pyrefly, mypy, zuban, pylsp and ruff."""

from __future__ import annotations

import io
import json
import os
import re
import tokenize
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from msgspec import structs

from lspfleet.base.tolerance import tolerating
from lspfleet.files import sources
from lspfleet.files.manifests import field, strings, within
from lspfleet.files.paths import exists, folder_and_parents
from lspfleet.languages.interface import LanguageSupport, WorkspaceMembers
from lspfleet.languages.python import pyright_config
from lspfleet.languages.python.ecosystem import PythonEcosystem
from lspfleet.languages.python.source import PythonSource

if TYPE_CHECKING:
    from lspfleet.checks.tasks import TaskRunner
    from lspfleet.config.launch import Launch
    from lspfleet.protocol.results import Diagnostic
    from lspfleet.workers.check.blind_spots import BlindSpotFinder
    from lspfleet.workers.check.coverage import Coverage
    from lspfleet.workers.check.reach import ReachAnalysis
    from lspfleet.workers.freshness.strategies import Strategy
    from lspfleet.workers.refactoring.move import MoveDrafter
    from lspfleet.workers.refactoring.rename import RenameDrafter

_UV_OPTIONS = ("--group", "--only-group", "--extra", "--with", "--python", "-p", "--package", "--from")
# A search skips quickly to the next line break, but tries "^" at each character.
_IMPORTED = re.compile(r"\n[ \t]*+(?:from|import) ([\w., ]+?)(?= import\b|[^\w., ]|$)")
_NAMED_BY_MYPY = re.compile(r'(?:module named|installed for|^Module "[\w.]+" has no attribute) "([\w.]+)"')


class Support(LanguageSupport):
    """What is particular to Python."""

    search_path_files = ("config.json", "/pyproject.toml", "/ty.toml")
    declaration_endings = (".pyi",)
    package_endings = (".py", ".pyi")
    imports_name_files = True
    users_spell_the_module = True
    source_lists = ("pyproject.toml", "setup.cfg")

    launchers: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "python": ("-W", "-X"),
        "uv run": _UV_OPTIONS,
        "uvx": _UV_OPTIONS,
        "pipx run": ("--spec",),
        "pixi run": ("-e", "--environment"),
        **dict.fromkeys(("poetry run", "pdm run", "pipenv run", "rye run"), ()),
    }

    def task_runners(self) -> list[type[TaskRunner]]:
        from lspfleet.languages.python.nox import NoxReader
        from lspfleet.languages.python.tasks import HatchReader, ProjectScripts, ToxReader

        return [ToxReader, NoxReader, HatchReader, ProjectScripts]

    def ecosystem(self) -> type[PythonEcosystem]:
        return PythonEcosystem

    def imported_packages(self, text: str) -> set[str]:
        imported = _IMPORTED.findall(f"\n{text}")
        modules = {word for names in imported for word in re.findall(r"(?<![.\w])\w+", names)}
        return {module + ending for module in modules for ending in ("", "-stubs", ".py", ".pyi")}

    def is_package(self, folder: str) -> bool:
        return exists(f"{folder}/__init__.py")

    def workspace_members(self, marker: str) -> WorkspaceMembers | None:
        if not marker.endswith("/pyproject.toml"):
            return None
        workspace = field(marker, "tool.uv.workspace", dict)
        return WorkspaceMembers(strings(workspace.get("members")), strings(workspace.get("exclude")))

    def config_above(self, root: str, folders: list[str]) -> str | None:
        """pyright's command looks in the folders above, and its server does not.

        Needed by pyright 1.1.414.
        """
        if pyright_config.config_in(root):
            return None
        config = next(filter(None, map(pyright_config.config_in, folders)), None)
        return config if config and pyright_config.reaches_into(os.path.dirname(config), root) else None

    def encoding_of(self, source: bytes) -> str:
        try:
            return tokenize.detect_encoding(io.BytesIO(source).readline)[0]
        except SyntaxError as error:
            raise sources.undecodable(error) from None

    def before_start(self, launch: Launch) -> Launch:
        """Garbage is half of a shared pyright's memory. Node refuses the flag against it in NODE_OPTIONS."""
        if not launch.folder_key:
            return launch
        script = json.dumps(str(Path(__file__).with_name("small_heap.cjs")), ensure_ascii=False)
        options = f"{launch.env.get('NODE_OPTIONS', '')} --require {script}"
        return structs.replace(launch, env=launch.env | {"NODE_OPTIONS": options})

    def config_meaning(self, tool: str, path: str, content: dict[str, object]) -> object:
        """Many tools share a pyproject.toml. ruff also takes its version of Python from there."""
        if not path.endswith("/pyproject.toml"):
            return content
        return within(content, "tool", dict).get(tool), within(content, "project.requires-python", str)

    def bundled_folders(self) -> list[str]:
        import ty

        return [os.path.dirname(ty.find_ty_bin())]

    def strategies(self) -> Mapping[str, type[Strategy]]:
        from lspfleet.languages.python.pyrefly import RecheckStrategy
        from lspfleet.languages.python.pyright import PyrightStrategy

        return {"recheck": RecheckStrategy, "pyright": PyrightStrategy}

    def coverages(self) -> Mapping[str, type[Coverage]]:
        from lspfleet.languages.python.mypy import MypyCoverage
        from lspfleet.languages.python.pyright import PyrightCoverage
        from lspfleet.languages.python.ty import TyCoverage

        return {"ty": TyCoverage, "pyright": PyrightCoverage, "mypy": MypyCoverage}

    def failed_name(self, diagnostic: Diagnostic) -> str | None:
        """mypy marks the start of an import statement, and only its words say which name has failed."""
        found = _NAMED_BY_MYPY.search(diagnostic["message"])
        return found[1] if found else None

    def files_meant_by(self, module: str, importer: str) -> list[str]:
        folders = folder_and_parents(os.path.dirname(importer))
        name = module.lstrip(".")
        dots = len(module) - len(name)
        starts = folders[dots - 1 : dots] if dots else [*folders, *(f"{each}/src" for each in folders)]
        stems = (os.path.join(start, *name.split(".")) for start in starts)
        return [stem + ending for stem in stems for ending in (".py", ".pyi", "/__init__.py")]

    def blind_spots(self, launch: Launch) -> type[BlindSpotFinder]:
        from lspfleet.languages.python.blind_spots import PythonBlindSpots

        return PythonBlindSpots

    def is_well_formed(self, path: str, text: str) -> bool:
        with tolerating(SyntaxError):
            return bool(PythonSource(text))
        return False

    def is_private_edit(self, path: str, old: str, new: str) -> bool:
        from lspfleet.languages.python.private_edits import look_alike

        return look_alike(old, new)

    def reach(self, launch: Launch) -> type[ReachAnalysis] | None:
        """The other checkers have plugins or know frameworks, by which any model can change any other."""
        from lspfleet.languages.python.reach import PythonReachAnalysis

        return PythonReachAnalysis if launch.server.sweep in ("ty", "pyright") else None

    def conditional_uses(self, text: str, names: re.Pattern[str]) -> list[int]:
        from lspfleet.languages.python.skipped_code import conditional_uses

        return conditional_uses(text, names)

    def outside_uses_of_local(self, name: re.Pattern[str]) -> re.Pattern[str]:
        """A caller may name a parameter."""
        return re.compile(rf"{name.pattern}(?==(?!=)| = .*,\s)")

    def rename_drafter(self) -> type[RenameDrafter]:
        from lspfleet.languages.python.rename import PythonRename

        return PythonRename

    def move_drafter(self) -> type[MoveDrafter]:
        from lspfleet.languages.python.move import PythonMove

        return PythonMove
