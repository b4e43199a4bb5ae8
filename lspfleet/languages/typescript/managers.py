"""The commands of the package manager that a JavaScript project uses."""

import shlex

from lspfleet.config.project import Project
from lspfleet.files.manifests import field
from lspfleet.files.paths import exists

# The first that is found decides.
_BY_FILE = {
    "pnpm-lock.yaml": "pnpm",
    "pnpm-workspace.yaml": "pnpm",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "yarn.lock": "yarn",
    ".yarnrc.yml": "yarn",
    "package-lock.json": "npm",
}
_RUNS_A_PROGRAM = {"npm": "npx", "pnpm": "pnpm exec", "yarn": "yarn", "bun": "bunx"}


def manager_of(project: Project) -> str:
    for folder in project.root_folders:
        declared = field(f"{folder}/package.json", "packageManager", str).partition("@")[0]
        found = (name for file, name in _BY_FILE.items() if exists(f"{folder}/{file}"))
        if name := declared if declared in _RUNS_A_PROGRAM else next(found, None):
            return name
    return "npm"


def add_command(project: Project, package: str) -> str:
    """As run in the root."""
    manager = manager_of(project)
    words = [manager, "install" if manager == "npm" else "add", "-D"]
    is_classic_yarn = manager == "yarn" and not any(exists(f"{e}/.yarnrc.yml") for e in project.root_folders)
    # These two refuse the top of a workspace unless they are told that it is meant.
    if exists(f"{project.root}/pnpm-workspace.yaml"):
        words.append("-w")
    elif is_classic_yarn and "workspaces" in field(f"{project.root}/package.json", "", dict):
        words.append("-W")
    return shlex.join([*words, package])


def run_command(project: Project, program: str) -> str:
    return f"{_RUNS_A_PROGRAM[manager_of(project)]} {program}"
