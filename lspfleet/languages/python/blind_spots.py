"""Telling a Python package that is not installed from an import that is wrong."""

import ast
import functools
import os
import re
import shlex
import sys
from collections.abc import Iterable

from lspfleet.base.positions import Lines
from lspfleet.base.tolerance import tolerating
from lspfleet.config.project import Project
from lspfleet.files.checkouts import is_within
from lspfleet.files.manifests import field
from lspfleet.files.paths import exists, text_or_empty
from lspfleet.findings.answer import Answer
from lspfleet.languages.python import managers, requirements
from lspfleet.languages.python.ecosystem import PythonEcosystem, editable_paths
from lspfleet.languages.python.environments import installed_in
from lspfleet.languages.python.pytest_paths import is_test, pytest_search_path
from lspfleet.languages.python.requirements import Requirement
from lspfleet.languages.python.source import PythonSource
from lspfleet.printable import named
from lspfleet.protocol.results import Diagnostic
from lspfleet.workers.check.blind_spots import BlindSpot, BlindSpotFinder, Edits
from lspfleet.workers.check.coverage import Coverage
from lspfleet.workers.check.diagnostics import is_unresolved_import, marked_text

# What strict settings make of a value whose type is unknown.
_FOLLOWS = re.compile(
    r"reportUnknown|reportUntyped|reportUnnecessaryTypeIgnore|unused-.*ignore|no-any-|untyped-decorator"
)
_NO_STUBS = "Library stubs not installed"
_AFFIXES = re.compile(r"^(?:python_|types_|py_?|django_)|_(?:python|py|binary)$")
# The well-known distributions whose name does not give away their module's.
_MODULES = {
    "attrs": "attr",
    "beautifulsoup4": "bs4",
    "djangorestframework": "rest_framework",
    "gitpython": "git",
    "grpcio": "grpc",
    "mysqlclient": "mysqldb",
    "opencv_python": "cv2",
    "opencv_python_headless": "cv2",
    "pillow": "pil",
    "protobuf": "google_protobuf",
    "pycryptodome": "crypto",
    "pymupdf": "fitz",
    "pytest": "_pytest",
    "scikit_image": "skimage",
    "scikit_learn": "sklearn",
}


class PythonBlindSpots(BlindSpotFinder):
    """Finds the packages that a project declares and its environment lacks."""

    def __init__(self, coverage: Coverage) -> None:
        super().__init__(coverage)
        self._gone: tuple[Edits, set[str]] = {}, set()
        self._local: tuple[int, set[str]] | None = None

    def unresolved(self, answer: Answer) -> list[tuple[str, Diagnostic]]:
        failed = list(filter(_is_unresolved, answer.diagnostics))
        lines = Lines(answer.text if failed else "")
        return [(_module(each, lines), each) for each in failed]

    def may_mean(self, module: str, importer: str, path: str) -> bool:
        """Any module of a package may pass on the names of any other."""
        top = module.partition(".")[0]
        names = self._names_in(path)
        folder = os.path.dirname(path)
        count = 1
        while exists(f"{folder}/__init__.py") and folder != "/":
            folder = os.path.dirname(folder)
            count += 1
        is_namespace = "/".join(names).endswith("/" + module.replace(".", "/"))
        return bool(top) and (top in names[-count:][:1] or is_namespace)

    def examine(self, path: str, answer: Answer, edits: Edits) -> BlindSpot | None:
        return self._missing_packages(path, answer, edits) or self._use_of_test_paths(path, edits)

    def _use_of_test_paths(self, path: str, edits: Edits) -> BlindSpot | None:
        """The server has pytest's paths for every file, since it takes only one search path."""
        folders = self._test_only_folders
        is_judged = path in edits or not edits
        if not (folders and is_judged) or is_test(path, self._launch.root):
            return None
        if any(is_within(path, each) for each in folders):
            return None
        tops = {name.partition(".")[0] for name in _absolute_imports(text_or_empty(path))}
        elsewhere = (os.path.dirname(path), self._launch.root, f"{self._launch.root}/src")
        for name in sorted(tops - self._installed - sys.stdlib_module_names):
            if _has_module(folders, name) and not _has_module(elsewhere, name):
                reason = (
                    f"`{name}` is found only through pytest's `pythonpath`, so its import fails elsewhere"
                )
                return BlindSpot(f"{reason}. Import it only in tests, or move it into the package", [])
        return None

    @functools.cached_property
    def _test_only_folders(self) -> list[str]:
        root = self._launch.root
        setup = self._launch.setup
        on_the_path = {root, f"{root}/src", *requirements.checker_search_path(root)}
        on_the_path.update(editable_paths(setup.environment) if setup.environment else ())
        return [each for each in pytest_search_path(root) if each not in on_the_path]

    def _missing_packages(self, path: str, answer: Answer, edits: Edits) -> BlindSpot | None:
        unresolved = self.unresolved(answer)
        gone = self._gone_names(edits) if unresolved else set()
        failed = [
            (module, each)
            for module, each in unresolved
            if (top := module.partition(".")[0])
            and not (top in gone or top in sys.stdlib_module_names or top in self._local_names())
        ]
        if not failed:
            return None
        project = Project(os.path.dirname(path), self._project.language)
        script = None
        declared = [each for folder in project.folders for each in requirements.declared(folder)]
        if (inline := requirements.of_script(answer.text)) is not None:
            declared = inline
            script = path
        missing = [each for each in declared if not self._is_installed(each.name)]
        locked = set() if script else {name for name in self._locked() if not self._is_installed(name)}
        known = {
            module for name in locked.union(each.name for each in missing) for module in _modules_of(name)
        }
        explained = [each for module, each in failed if not known.isdisjoint(_prefixes(module))]
        # Any other may be a dependency of one that is missing.
        may_be_brought = any(each.is_required for each in missing) and not locked
        others = {
            module: each
            for module, each in failed
            if may_be_brought
            and each not in explained
            and module.partition(".")[0].lower() not in self._installed
        }
        if not (explained or others):
            return None
        follows = [each for each in answer.diagnostics if _FOLLOWS.match(each["code"] or "")]
        excused = [*explained, *(each for module, each in failed if module in others), *follows]
        return BlindSpot(self._reason(missing, sorted(others), script), excused)

    def lacks(self) -> str | None:
        declared = requirements.declared(self._launch.root)
        missing = [each for each in declared if not self._is_installed(each.name)]
        return self._reason(missing, [], None) if any(each.is_required for each in missing) else None

    def _reason(self, missing: list[Requirement], others: list[str], script: str | None) -> str:
        names = list(
            dict.fromkeys(each.name for each in sorted(missing, key=lambda each: not each.is_required))
        )
        packages = named(names) if names else "packages of the lock file"
        if environment := self._launch.setup.environment:
            cause = f"the environment {self._shown(environment)} lacks {packages}"
        else:
            cause = f"no environment with {packages} was found"
        if not (environment and is_within(environment, self._project.work_tree or "/")):
            cause += self._why_not_borrowed(PythonEcosystem.disagreement(self._project))
        also = (
            f" That may be why it cannot resolve {named([f'`{each}`' for each in others])}." if others else ""
        )
        remedy = f"Run `uv sync --script {self._shown(script)}`" if script else self._remedy()
        return f"{cause}, so {self._name} checks no use of what is missing.{also} {remedy}"

    def _remedy(self) -> str:
        root = self._launch.root
        setup = self._launch.setup
        if found := managers.manager_of(self._project):
            manager, folder = found
            return self._run(manager.install, folder)
        lists = [f"-r {shlex.quote(os.path.relpath(each, root))}" for each in requirements.lists_in(root)]
        is_package = any(exists(f"{root}/{name}") for name in ("setup.py", "setup.cfg")) or field(
            f"{root}/pyproject.toml", "project", dict
        )
        arguments = " ".join([*(["-e ."] if is_package or not lists else []), *lists])
        environment = None if setup.borrowed_from else setup.environment
        return self._run(managers.pip_install(arguments, environment, root), root)

    def _is_installed(self, distribution: str) -> bool:
        return distribution in self._installed or distribution in self._local_names()

    @functools.cached_property
    def _installed(self) -> set[str]:
        """Distributions and modules. The server is replaced when they change."""
        return installed_in(self._launch.setup.packages)

    def _locked(self) -> set[str]:
        files = (
            f"{folder}/{name}" for folder in self._project.root_folders for name in PythonEcosystem.lock_names
        )
        return {name for file in files for name in requirements.locked(file)}

    def _local_names(self) -> set[str]:
        """What an import of the project's own code may begin with."""
        generation = self._checker.cache.generation
        if not (self._local and self._local[0] == generation):
            files = self._checker.barrier.scan.files((".py", ".pyi"))
            packages = {
                os.path.dirname(each) for each in files if os.path.basename(each).startswith("__init__.")
            }
            tops = (each for each in [*files, *packages] if os.path.dirname(each) not in packages)
            names = {os.path.basename(each).partition(".")[0] for each in tops}
            for folder in (self._launch.root, f"{self._launch.root}/src", *self._launch.setup.neighbours):
                names.update(os.listdir(folder) if os.path.isdir(folder) else ())
            self._local = generation, names
        return self._local[1]

    def _gone_names(self, edits: Edits) -> set[str]:
        """A sweep asks once for each file, always with the same edits."""
        if self._gone[0] is not edits:
            deleted = (path for path, (_, new) in edits.items() if new is None)
            self._gone = edits, {part for path in deleted for part in self._names_in(path)}
        return self._gone[1]

    def _names_in(self, path: str) -> list[str]:
        return os.path.splitext(path.removeprefix(self._launch.root))[0].split("/")


def _absolute_imports(text: str) -> list[str]:
    modules = []
    with tolerating(SyntaxError):
        for node in ast.walk(PythonSource(text).tree):
            if isinstance(node, ast.Import):
                modules += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                modules.append(node.module)
    return modules


def _has_module(folders: Iterable[str], name: str) -> bool:
    return any(exists(f"{folder}/{name}{ending}") for folder in folders for ending in ("/", ".py"))


def _is_unresolved(diagnostic: Diagnostic) -> bool:
    """With stubs, a checker needs no source."""
    has_stubs = diagnostic["code"] in ("reportMissingModuleSource", "missing-source")
    return (is_unresolved_import(diagnostic) and not has_stubs) or _NO_STUBS in diagnostic["message"]


def _module(diagnostic: Diagnostic, lines: Lines) -> str:
    """Some checkers leave the dots of a relative import unmarked, and some mark the whole statement."""
    if module := diagnostic.get("failed_name"):
        return module
    if found := re.match(r"\s*from\s+([\w.]+)\s+import\b", lines.line(diagnostic["line"])):
        return found[1]
    return (marked_text(diagnostic, lines).removeprefix("import ").split() or [""])[0]


def _modules_of(distribution: str) -> set[str]:
    return {distribution, _AFFIXES.sub("", distribution), _MODULES.get(distribution, distribution)}


def _prefixes(module: str) -> list[str]:
    """The distribution google-cloud-storage has the module google.cloud.storage."""
    parts = module.lower().split(".")
    return ["_".join(parts[: count + 1]) for count in range(len(parts))]
