"""Where the tools for Python environments keep a project's."""

import base64
import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from glob import escape, glob
from typing import NamedTuple

from lspfleet.base.home import user_home
from lspfleet.config.ecosystem import EcosystemContext
from lspfleet.config.project import Project, has_marker, user_cache, user_config
from lspfleet.files import manifests, stamps
from lspfleet.files.manifests import field
from lspfleet.files.paths import exists, text_or_empty
from lspfleet.languages.python import requirements

_CONDA_INSTALLS = ("miniforge3", "mambaforge", "miniconda3", "anaconda3", "micromamba", ".conda")


class EnvironmentPath(NamedTuple):
    """A folder in which a project's environment may be, and why."""

    folder: str
    # It follows "because" in a sentence.
    reason: str


def named_by_checkers(project: Project) -> Iterator[EnvironmentPath]:
    for folder in project.folders:
        pyproject = f"{folder}/pyproject.toml"
        pyright = [(f"{folder}/pyrightconfig.json", ""), (pyproject, "tool.pyright.")]
        for file, table in [*pyright, (pyproject, "tool.basedpyright.")]:
            if name := field(file, f"{table}venv", str):
                yield _named(os.path.join(field(file, f"{table}venvPath", str), name), file)
        for file, keys in (
            (f"{folder}/ty.toml", "environment.python"),
            (pyproject, "tool.ty.environment.python"),
            (f"{folder}/pyrefly.toml", "python-interpreter-path"),
            (pyproject, "tool.pyrefly.python-interpreter-path"),
            (pyproject, "tool.mypy.python_executable"),
        ):
            if name := field(file, keys, str):
                yield _named(name, file)


def _named(path: str, file: str) -> EnvironmentPath:
    folder = os.path.normpath(os.path.join(os.path.dirname(file), os.path.expanduser(path)))
    return EnvironmentPath(re.sub(r"/bin/python[\d.]*$", "", folder), f"{os.path.basename(file)} names it")


def usual_environment(project: Project) -> str | None:
    """The nearest one that is named .venv or venv."""
    places = (f"{folder}/{name}" for folder in project.folders for name in (".venv", "venv"))
    return next((place for place in places if exists(f"{place}/bin/python")), None)


def in_project(project: Project, env: Mapping[str, str]) -> Iterator[EnvironmentPath]:
    if name := env.get("UV_PROJECT_ENVIRONMENT"):
        yield EnvironmentPath(
            os.path.normpath(os.path.join(project.root, name)), "UV_PROJECT_ENVIRONMENT names it"
        )
    if found := usual_environment(project):
        yield EnvironmentPath(found, "it lies in the project")
    for folder in project.folders:
        if exists(pixi := f"{folder}/.pixi/envs"):
            name = os.path.basename(env.get("PIXI_ENVIRONMENT_NAME", ""))
            yield from (
                EnvironmentPath(f"{pixi}/{each}", "pixi keeps it there") for each in (name, "default")
            )


def activated(env: Mapping[str, str]) -> Iterator[EnvironmentPath]:
    """Many shells activate conda's base for no project at all."""
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if env.get(name) and not (name == "CONDA_PREFIX" and env.get("CONDA_DEFAULT_ENV") == "base"):
            yield EnvironmentPath(env[name], f"it is activated ({name})")


def kept_by_managers(project: Project, around: EcosystemContext) -> Iterator[EnvironmentPath]:
    home = _home(around.env)
    for folder in project.folders:
        yield from _pdm(folder)
        for manager in (_poetry, _pipenv, _hatch):
            yield from manager(folder, around)
        yield from _conda(folder, around.env, home)
        yield from _pyenv(folder, around.env, home)
    for config in sorted(glob(f"{escape(project.root)}/*/pyvenv.cfg", include_hidden=True)):
        yield EnvironmentPath(os.path.dirname(config), "it lies in the project")
    yield from (
        EnvironmentPath(f"{project.root}/{name}", "it lies in the project") for name in (".conda", "env")
    )


def _pdm(folder: str) -> Iterator[EnvironmentPath]:
    if python := text_or_empty(record := f"{folder}/.pdm-python").strip():
        yield _named(python, record)


# These three are asked. Where one is not on the PATH, its default place is tried.


def _poetry(folder: str, around: EcosystemContext) -> Iterator[EnvironmentPath]:
    if not has_marker(folder, {"poetry.lock": "", "pyproject.toml": r"^\[tool\.poetry[.\]]"}):
        return
    env = around.env
    settings = [f"{folder}/poetry.toml", f"{user_config(env)}/pypoetry/config.toml"]
    # `poetry config` would say, but it writes.
    named = [env.get("POETRY_VIRTUALENVS_PATH"), *(field(e, "virtualenvs.path", str) for e in settings)]
    store = os.path.expanduser(next(filter(None, named), f"{user_cache(env)}/pypoetry/virtualenvs"))
    # It names no environment that is yet to be made, so the folder that gets it is an input.
    inputs = [*settings, store, f"{store}/envs.toml", f"{folder}/pyproject.toml"]
    question = ["poetry", "env", "info", "--path"]
    places = [around.tools.ask(question, folder, inputs=inputs, variables=["POETRY_*", "XDG_CACHE_HOME"])]
    places += sorted(glob(f"{escape(store)}/*-{_digest(folder)}-py*"), key=os.path.getmtime, reverse=True)
    yield from (EnvironmentPath(each, "poetry keeps it for this project") for each in places if each)


def _pipenv(folder: str, around: EcosystemContext) -> Iterator[EnvironmentPath]:
    if not exists(pipfile := f"{folder}/Pipfile"):
        return
    env = around.env
    store = os.path.expanduser(env.get("WORKON_HOME") or f"{_data_folder(env)}/virtualenvs")
    inputs = [store, f"{folder}/.venv", f"{folder}/.env", f"{pipfile}.lock"]
    places = [
        around.tools.ask(["pipenv", "--venv"], folder, inputs=inputs, variables=["PIPENV_*", "WORKON_HOME"])
    ]
    places += sorted(glob(f"{escape(store)}/*-{_digest(pipfile)}*"))
    yield from (EnvironmentPath(each, "pipenv keeps it for this project") for each in places if each)


def _hatch(folder: str, around: EcosystemContext) -> Iterator[EnvironmentPath]:
    if not has_marker(folder, {"hatch.toml": "", "pyproject.toml": r"^\[tool\.hatch[.\]]|hatchling"}):
        return
    env = around.env
    inputs = [f"{folder}/hatch.toml", f"{folder}/pyproject.toml", f"{user_config(env)}/hatch/config.toml"]
    places = (
        around.tools.ask(["hatch", "env", "find"], folder, inputs=inputs, variables=["HATCH_*"]) or ""
    ).splitlines()
    data = user_config(env) if sys.platform == "darwin" else _data_folder(env)
    store = env.get("HATCH_DATA_DIR") or f"{data}/hatch"
    made = sorted(glob(f"{escape(store)}/env/virtual/*/{_digest(folder)}/*"))
    # The default environment has the project's name.
    places += [each for each in made if each.split("/")[-1] == each.split("/")[-3]]
    yield from (EnvironmentPath(each, "hatch keeps it for this project") for each in places)


def _data_folder(env: Mapping[str, str]) -> str:
    return env.get("XDG_DATA_HOME") or f"{_home(env)}/.local/share"


def _digest(path: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(path)).digest())[:8].decode()


def _conda(folder: str, env: Mapping[str, str], home: str) -> Iterator[EnvironmentPath]:
    for file in ("environment.yml", "environment.yaml"):
        if name := os.path.basename(field(f"{folder}/{file}", "name", str)):
            installs = [
                env.get("MAMBA_ROOT_PREFIX"),
                os.path.dirname(os.path.dirname(env.get("CONDA_EXE", ""))),
            ]
            installs += [f"{home}/{each}" for each in _CONDA_INSTALLS]
            listed = text_or_empty(f"{home}/.conda/environments.txt").splitlines()
            places = [f"{each}/envs/{name}" for each in installs if each]
            places += [each for each in listed if os.path.basename(each) == name]
            yield from (EnvironmentPath(place, f"{file} names it") for place in places)


def _pyenv(folder: str, env: Mapping[str, str], home: str) -> Iterator[EnvironmentPath]:
    for name in (manifests.parsed(f"{folder}/.python-version", str.split) or [])[:1]:
        versions = f"{env.get('PYENV_ROOT') or f'{home}/.pyenv'}/versions"
        later = sorted(glob(f"{escape(versions)}/{escape(name)}.*"), key=lambda each: (len(each), each))
        for place in [f"{versions}/{name}", *reversed(later)] if ".." not in name else ():
            yield EnvironmentPath(place, ".python-version names it")


def of_scripts(root: str, env: Mapping[str, str]) -> list[str]:
    """The package folders that uv has made for scripts with inline metadata, in the root or just below."""
    cache = env.get("UV_CACHE_DIR") or f"{env.get('XDG_CACHE_HOME') or _home(env) + '/.cache'}/uv"
    store = f"{cache}/environments-v2"
    found = []
    for script in (
        sorted(glob(f"{escape(root)}/*.py") + glob(f"{escape(root)}/*/*.py")) if exists(store) else ()
    ):
        # Its name is that of the script, with a digest of the path that only uv can work out.
        stem = re.sub(r"[^a-z0-9]+", "-", os.path.basename(script)[:-3].lower()).strip("-")
        made = _script_environments(store, stamps.stamp(store)).get(stem, ())
        if made and (wanted := manifests.parsed(script, requirements.of_script)):
            sites = (site for each in made for site in site_folders(each))
            found += [site for site in sites if installed_in([site]) >= {e.name for e in wanted}][:1]
    return found


@functools.lru_cache(maxsize=4)
def _script_environments(store: str, _stamp: int | None) -> dict[str, list[str]]:
    """By the script's stem, the latest first."""
    found: dict[str, list[str]] = {}
    for folder in sorted(glob(f"{escape(store)}/*-*"), key=stamps.changed_at, reverse=True):
        found.setdefault(os.path.basename(folder).rpartition("-")[0], []).append(folder)
    return found


def _home(env: Mapping[str, str]) -> str:
    return env.get("HOME") or user_home()


def site_folders(environment: str) -> list[str]:
    return sorted(set(map(os.path.realpath, glob(f"{escape(environment)}/lib/python*/site-packages"))))


def installed_in(sites: Iterable[str]) -> set[str]:
    """The normalized names of the distributions and the modules."""
    names = (name for site in filter(os.path.isdir, sites) for name in os.listdir(site))
    return {requirements.normalized(re.split(r"-\d|\.(?:py|cpython|egg)", name)[0]) for name in names}


def of_interpreter(python: str | None) -> list[str]:
    """The package folders of one that is in no environment. Debian has its own name for them."""
    prefix = escape(os.path.dirname(os.path.dirname(os.path.realpath(python or "/"))))
    found = (glob(f"{prefix}{local}/lib/python3*/*-packages") for local in ("/local", ""))
    return [site for sites in found for site in sorted(sites)] if python else []
