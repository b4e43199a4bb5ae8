"""Choosing a Python project's environment, and making sure that its own sources come from itself."""

import functools
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import structs

from lspfleet.base.tolerance import tolerating
from lspfleet.config.ecosystem import Ecosystem, ServerSetup
from lspfleet.config.project import Project, search_path
from lspfleet.files import checkouts, manifests, stamps
from lspfleet.files.manifests import parsed, within
from lspfleet.files.packages import installed_among
from lspfleet.files.paths import exists, first_executable, text_or_empty
from lspfleet.languages.python import environments, managers, requirements
from lspfleet.languages.python.environments import EnvironmentPath, site_folders
from lspfleet.languages.python.pytest_paths import pytest_search_path

_HOOKED_PACKAGE = re.compile(r"'(\w+)': '([^']+)/\1'")
_TOML_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock")


class PythonEcosystem(Ecosystem):
    """Finds the environment of a Python project, and the other projects that it imports from."""

    manifest_names = ("pyproject.toml", "setup.py", "setup.cfg")
    lock_names = ("uv.lock", "poetry.lock", "pdm.lock", "pixi.lock", "Pipfile.lock", "pylock.toml")

    @classmethod
    def uses(cls, folder: str) -> list[str]:
        return requirements.path_dependencies(folder) + requirements.checker_search_path(folder)

    def sources_used(self, members: list[str]) -> list[str]:
        """An environment that several projects share has much that this one does not use."""
        used = super().sources_used(members)
        wanted = {each.name for folder in members + used for each in requirements.declared(folder)}
        installed = editable_paths(self._place.folder) if self._place else []
        homes = (_at_home(path, self.project.work_tree) for path in installed)
        is_own = self._place and checkouts.is_within(
            _at_home(self._place.folder, self.project.work_tree), self.project.root
        )
        named = (each for each in homes if is_own or requirements.project_name(each) in wanted)
        return [*used, *named, *self._search_path(self._place and self._place.folder)]

    @classmethod
    def requirements(cls, folder: str) -> dict[str, str]:
        return {each.name: each.version for each in requirements.declared(folder)}

    def package_folders(self) -> list[str]:
        return self._setup.packages

    def tool_folders(self) -> list[str]:
        own = [f"{self._place.folder}/bin"] if self._place and self._is_the_projects else []
        if usual := environments.usual_environment(self.project):
            own.append(f"{usual}/bin")
        return list(dict.fromkeys(own + super().tool_folders()))

    def pinned_version(self, package: str) -> str | None:
        name = requirements.normalized(package)
        locks = (f"{folder}/{each}" for folder in self.project.root_folders for each in _TOML_LOCKS)
        for entry in (
            each for lock in locks for each in within(parsed(lock, manifests.parse_toml), "package", list)
        ):
            if requirements.normalized(within(entry, "name", str)) == name:
                return within(entry, "version", str)
        wanted = re.fullmatch(
            r"(?:==)?(\d[\d.]*)(?:;.*)?", self.requirements(self.project.root).get(name, "")
        )
        return wanted[1] if wanted else None

    def lacks(self, module: str) -> bool:
        name = module.partition(".")[0]
        is_declared = any(requirements.normalized(name) in self.requirements(e) for e in self.project.folders)
        return is_declared and not installed_among([name, f"{name}.py"], self.package_folders())

    def check_env(self, copy: str) -> dict[str, str]:
        """An editable install leads to the real checkout, so the copy's sources must come first."""
        top = self.project.top
        environment = self._setup.environment
        sites = site_folders(environment) if environment else ()
        installed = (path for site in sites for each in _editable(site, stamps.stamp(site)) for path in each)
        paths = [*self.around.env.get("PYTHONPATH", "").split(os.pathsep), *installed]
        at_home = (_at_home(path, self.project.work_tree) for path in paths if os.path.isabs(path))
        moved = (copy + e.removeprefix(top) if checkouts.is_within(e, top) else e for e in at_home)
        env = {"PYTHONPATH": os.pathsep.join(dict.fromkeys(moved)), "PYTHONDONTWRITEBYTECODE": "1"}
        if environment and exists(f"{environment}/pyvenv.cfg"):
            env |= {"VIRTUAL_ENV": environment, "PATH": f"{environment}/bin"}
        return {name: value for name, value in env.items() if value}

    def install_command(self, package: str) -> str:
        if not (found := managers.manager_of(self.project)):
            own = self._place and self._is_the_projects and not self._setup.borrowed_from
            pin = self.pinned_version(package)
            wanted = f"{package}=={pin}" if pin else package
            if own:
                return managers.pip_install(wanted, self._setup.environment, self.project.root)
            return f"pip install {wanted}"
        manager, folder = found
        is_listed = self.pinned_version(package) or requirements.normalized(package) in self.requirements(
            folder
        )
        return manager.install if is_listed else manager.add.format(package)

    def upgrade_command(self, package: str, lowest: str) -> str:
        wanted = shlex.quote(f"{package}>={lowest}")
        if found := managers.manager_of(self.project):
            return found[0].add.format(wanted)
        return managers.pip_install(wanted, self._setup.environment, self.project.root)

    def setup(self, server: str) -> ServerSetup:
        shown = self._setup.places["environment"]
        # ty gives up on a project whose config names an environment that is not there.
        # It also refuses a conda environment as VIRTUAL_ENV.
        # Needed by ty 1.5.0.
        if (
            server == "ty"
            and shown
            and (any(each != shown for each in self._named) or not exists(f"{shown}/pyvenv.cfg"))
        ):
            override = {"ty": {"configuration": {"environment": {"python": shown}}}}
            return structs.replace(self._setup, settings=override)
        return self._setup

    @functools.cached_property
    def _named(self) -> list[str]:
        return [each.folder for each in environments.named_by_checkers(self.project)]

    @functools.cached_property
    def _place(self) -> EnvironmentPath | None:
        return next((each for each in self._places() if exists(f"{each.folder}/bin/python")), None)

    @property
    def _is_the_projects(self) -> bool:
        activated = environments.activated(self.around.env)
        return self._place not in [*activated, *self._fallbacks()]

    def _places(self) -> Iterator[EnvironmentPath]:
        env = self.around.env
        top = self.project.work_tree
        activated = list(environments.activated(env))
        if not self.around.is_trusted:
            # Python would run a sitecustomize.py in the source of an editable install.
            for place in [*activated, *self._fallbacks()]:
                own = top or self.project.root
                if not any(checkouts.is_within(path, own) for path in editable_paths(place.folder)):
                    yield place
            return
        yield from self._own(self.project)
        if top and self.project.in_main_checkout:
            # One that was made for this worktree is better than a borrowed one.
            yield from (
                each for each in activated if top in map(checkouts.top_of, editable_paths(each.folder))
            )
        if self.main_with_same_packages:
            yield from _borrowed(self._own(self.main_with_same_packages))
        yield from activated
        yield from environments.kept_by_managers(self.project, self.around)
        if self.main_with_same_packages:
            yield from _borrowed(environments.kept_by_managers(self.main_with_same_packages, self.around))
        yield from self._fallbacks()

    def _own(self, project: Project) -> Iterator[EnvironmentPath]:
        if chosen := self.around.choices.environment:
            own = self.project.work_tree
            other = project.work_tree
            if own and other and checkouts.is_within(chosen, own):
                chosen = other + chosen.removeprefix(own)
            yield EnvironmentPath(chosen, "the project's settings name it")
        yield from environments.named_by_checkers(project)
        yield from environments.in_project(project, self.around.env)

    def _fallbacks(self) -> Iterator[EnvironmentPath]:
        if base := self.around.env.get("CONDA_PREFIX"):
            yield EnvironmentPath(base, "it is activated (CONDA_PREFIX)")
        python = first_executable("python3", search_path(self.around.env))
        if python and exists(f"{(prefix := os.path.dirname(os.path.dirname(python)))}/pyvenv.cfg"):
            yield EnvironmentPath(prefix, "its python3 is first on the PATH")

    @functools.cached_property
    def _setup(self) -> ServerSetup:
        root = self.project.root
        env = self.around.env
        place = self._place
        environment = place and place.folder
        installed = editable_paths(environment) if environment else []
        sources = [_at_home(path, self.project.work_tree) for path in installed]
        # The checker is then given a copy of the environment's search path, which leads here instead.
        for_scripts = environments.of_scripts(root, env) if self.around.is_trusted else []
        real = f"{environment}/bin/python" if environment else first_executable("python3", search_path(env))
        is_copied = real and (sources != installed or for_scripts)
        scratch = self.scratch(real, sources, for_scripts) if is_copied else None
        shown, python = (scratch, f"{scratch}/bin/python") if scratch else (environment, real)
        named = [site for each in self._named for site in site_folders(each)]
        sites = site_folders(environment) if environment else environments.of_interpreter(real)
        extra = [each for each in self._search_path(environment) if each not in sources]
        variables = {"PYTHONPATH": os.pathsep.join([*filter(None, [env.get("PYTHONPATH")]), *extra])}
        read = [*sources, *extra, *requirements.checker_search_path(root)]
        foreign = (checkouts.top_of(path) for path in installed if path not in sources)
        return ServerSetup(
            environment,
            place.reason if place else "",
            borrowed_from=next(foreign, None),
            places={"python": python, "environment": shown, "real_python": real},
            env=variables | {"PYTHONDONTWRITEBYTECODE": "1"} if extra else {},
            scratch=scratch,
            packages=list(dict.fromkeys([*sites, *for_scripts, *named])),
            neighbours=[each for each in dict.fromkeys(read) if not checkouts.is_within(each, root)],
        )

    def _search_path(self, environment: str | None) -> list[str]:
        """The source that the project's tools can import, and a checker would not find by itself."""
        if not self.around.is_trusted:  # a checker may start Python, which would run what it finds there
            return []
        root = self.project.root
        projects = [root]
        for project in projects:
            projects += [each for each in requirements.path_dependencies(project) if each not in projects]
        folders = list(map(requirements.import_folder, projects[1:]))
        folders += pytest_search_path(root)
        for site in site_folders(environment) if environment else ():
            hooked = _editable(site, stamps.stamp(site))[1]
            folders += [_at_home(path, self.project.work_tree) for path in hooked]
        found_anyway = (root, f"{root}/src")
        return [each for each in dict.fromkeys(folders) if each not in found_anyway and os.path.isdir(each)]

    @staticmethod
    def prepare(root: str, setup: ServerSetup) -> None:
        """An environment with no packages of its own, whose search path is the one that is wanted."""
        python = os.path.realpath(setup.places["real_python"] or "")
        real = setup.environment
        copy = Path(setup.scratch or "")
        (copy / "bin").mkdir(exist_ok=True)
        with tolerating(FileExistsError):
            (copy / "bin/python").symlink_to(python)
        settings = text_or_empty(f"{real}/pyvenv.cfg") if real else ""
        _write(copy / "pyvenv.cfg", settings or f"home = {os.path.dirname(python)}\n")
        sources = [_at_home(path, checkouts.top_of(root)) for path in (editable_paths(real) if real else ())]
        version = re.search(r"python3\.\d+t?", " ".join([python, *setup.packages]))
        (site := copy / f"lib/{version[0] if version else 'python3'}/site-packages").mkdir(
            parents=True, exist_ok=True
        )
        _write(site / "lspfleet.pth", "".join(f"{path}\n" for path in [*sources, *setup.packages]))


def _write(file: Path, text: str) -> None:
    """Another server of this root may be reading it."""
    draft = file.with_name(f".{os.getpid()}")
    draft.write_text(text, encoding="utf-8", errors="surrogateescape")
    draft.replace(file)


def _borrowed(places: Iterable[EnvironmentPath]) -> Iterator[EnvironmentPath]:
    reason = "this worktree has none, and needs the same packages as the main checkout"
    return (EnvironmentPath(each.folder, reason) for each in places)


def _at_home(path: str, top: str | None) -> str:
    """A path in another checkout of this repository, as the same path in this one."""
    other = checkouts.top_of(path)
    if not (top and other) or other == top or "/site-packages" in path:
        return path
    is_kin = (checkouts.main_checkout(other) or other) == (checkouts.main_checkout(top) or top)
    return top + path.removeprefix(other) if is_kin else path


def editable_paths(environment: str) -> list[str]:
    """The folders that an environment's .pth files add to the search path."""
    sites = site_folders(environment) if exists(environment) else ()
    return [path for site in sites for path in _editable(site, stamps.stamp(site))[0]]


@functools.lru_cache(maxsize=256)
def _editable(site: str, _stamp: int | None) -> tuple[list[str], list[str]]:
    """Those of .pth files, and those behind setuptools' import hooks, which no checker runs."""
    plain = list[str]()
    hooked = list[str]()
    with tolerating(OSError):
        for name in sorted(os.listdir(site)):
            if name.endswith(".pth"):
                lines = text_or_empty(f"{site}/{name}").splitlines()
                paths = (
                    each.rstrip() for each in lines if each.strip() and not each.startswith(("#", "import "))
                )
                plain += [os.path.realpath(os.path.join(site, each)) for each in paths]
            elif name.startswith("__editable__") and name.endswith("_finder.py"):
                hooked += [folder for _, folder in _HOOKED_PACKAGE.findall(text_or_empty(f"{site}/{name}"))]
    return plain, hooked
