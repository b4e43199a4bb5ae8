"""The command that installs a Python project's packages, by the manager that it uses."""

import os
from typing import NamedTuple

from lspfleet.config.project import Project, has_marker
from lspfleet.files.paths import exists, text_or_empty


class PackageManager(NamedTuple):
    """One tool for Python packages."""

    # File name to a pattern. A folder with a match is managed by it.
    markers: dict[str, str]
    # How to install all that the project lists, and how to add a tool to that.
    install: str
    add: str


_MANAGERS = (
    PackageManager({"uv.lock": ""}, "uv sync --all-extras --all-groups", "uv add --dev {}"),
    PackageManager(
        {"poetry.lock": "", "pyproject.toml": r"^\[tool\.poetry[.\]]"},
        "poetry install --all-extras",
        "poetry add --group dev {}",
    ),
    PackageManager({"pdm.lock": "", ".pdm-python": ""}, "pdm install -G :all", "pdm add --dev {}"),
    PackageManager({"pixi.lock": "", "pixi.toml": ""}, "pixi install", "pixi add {}"),
    PackageManager({"Pipfile.lock": ""}, "pipenv sync --dev", "pipenv install --dev {}"),
    PackageManager({"Pipfile": ""}, "pipenv install --dev", "pipenv install --dev {}"),
    PackageManager({"environment.yml": ""}, "conda env update", "conda install {}"),
    PackageManager({"environment.yaml": ""}, "conda env update -f environment.yaml", "conda install {}"),
    PackageManager(
        {"hatch.toml": r"^\[envs", "pyproject.toml": r"^\[tool\.hatch\.envs"},
        "hatch run python --version",
        "hatch run pip install {}",
    ),
)


def manager_of(project: Project) -> tuple[PackageManager, str] | None:
    """With the folder in which it is run."""
    found = ((each, folder) for folder in project.folders for each in _MANAGERS)
    return next(((each, folder) for each, folder in found if has_marker(folder, each.markers)), None)


def pip_install(arguments: str, environment: str | None, folder: str) -> str:
    """The command for that environment, as run in the folder. Without one, it makes one."""
    if not environment:
        return f"python3 -m venv .venv && .venv/bin/pip install {arguments}"
    python = f"{os.path.relpath(environment, folder)}/bin/python"
    # uv leaves pip out of its environments.
    if "\nuv = " in text_or_empty(f"{environment}/pyvenv.cfg") and not exists(f"{environment}/bin/pip"):
        return f"uv pip install --python {python} {arguments}"
    return f"{python} -m pip install {arguments}"
