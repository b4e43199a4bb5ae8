"""What a project's package manager has set up is found, and a remedy is a command of that manager."""

import json
import os
import subprocess
import sys

import pytest

from lspfleet.config.project import Project
from lspfleet.languages.python import managers as python_managers
from lspfleet.languages.python import requirements
from lspfleet.languages.typescript import managers as node_managers
from support.environments import DEPENDENCY, edit, environment, places
from support.projects import TYPESCRIPT, project_for
from support.runs import Run, committed, sh
from support.sandbox import SERVERS, write

MANAGERS = SERVERS / "managers"
PROJECT = '[project]\nname = "app"\nversion = "1"\n'
BAD = "import dep\n\ndep.take(1, 2)\n"

MANIFESTS = {
    "included": {"requirements.txt": "-r lists/base.txt\n", "lists/base.txt": "dep>=1  # why\n"},
    "a folder of lists": {
        "requirements/test.txt": "--requirement=base.txt\n",
        "requirements/base.txt": "dep",
    },
    "setup.cfg": {"setup.cfg": "[options]\ninstall_requires =\n    dep\n"},
    "its extras": {"setup.cfg": "[options.extras_require]\ntest =\n    dep\n"},
    "setup.py": {"setup.py": "NEEDS = ['dep']\nsetup(install_requires=NEEDS)\n"},
    "pipenv": {"Pipfile": '[dev-packages]\ndep = "*"\n'},
    "conda": {"environment.yml": "dependencies:\n  - python=3.12\n  - conda-forge::dep=1\n"},
    "pip under conda": {"environment.yml": "dependencies:\n  - pip:\n      - dep\n"},
    "old poetry": {"pyproject.toml": '[tool.poetry.dev-dependencies]\ndep = "*"\n'},
    "hatch": {"hatch.toml": '[envs.default]\ndependencies = ["dep"]\n'},
    "pdm": {"pyproject.toml": '[tool.pdm.dev-dependencies]\ntest = ["dep"]\n'},
    "TOML 1.1": {"pyproject.toml": '[project]\ndependencies = ["dep"]\nurls = {\n  a = "b",\n}\n'},
}


@pytest.mark.parametrize("files", MANIFESTS.values(), ids=MANIFESTS)
def test_every_kind_of_manifest_is_read(tmp_path, files):
    for name, text in files.items():
        write(tmp_path / name, text)
    assert [each.name for each in requirements.declared(str(tmp_path))] == ["dep"]


NODE_REMEDIES = {
    "bun's binary lock": ({"bun.lockb": ""}, "bun add -D x"),
    "a declared manager": ({"package.json": '{"packageManager": "pnpm@9.0.0"}'}, "pnpm add -D x"),
    "a classic workspace": ({"package.json": '{"workspaces": []}', "yarn.lock": ""}, "yarn add -D -W x"),
    "a modern one": ({"package.json": '{"workspaces": []}', ".yarnrc.yml": ""}, "yarn add -D x"),
    "none": ({}, "npm install -D x"),
}


@pytest.mark.parametrize(("files", "command"), NODE_REMEDIES.values(), ids=NODE_REMEDIES)
def test_a_package_is_added_with_the_projects_own_manager(tmp_path, files, command):
    for name, text in files.items():
        write(tmp_path / name, text)
    assert node_managers.add_command(Project.at(str(tmp_path)), "x") == command


def test_an_environment_without_pip_gets_no_advice_to_use_it(tmp_path):
    write(tmp_path / ".venv/pyvenv.cfg", "home = /usr/bin\nuv = 0.9.0\n")
    command = python_managers.pip_install("-e .", f"{tmp_path}/.venv", str(tmp_path))
    assert command == "uv pip install --python .venv/bin/python -e ."


# The project's files, settings that move the environment, and the commands that make it and print its place.
REAL = {
    "poetry": (
        {"poetry.toml": '[virtualenvs]\npath = "{kept}"\n', "pyproject.toml": f"{PROJECT}[tool.poetry]\n"},
        {},
        f"poetry -q env use {sys.executable} && poetry env info --path",
    ),
    "pipenv": (
        {"Pipfile": ""},
        {"PIPENV_CUSTOM_VENV_NAME": "mine"},
        f"pipenv -q --python {sys.executable} && pipenv --venv",
    ),
    "hatch": (
        {"hatch.toml": '[envs.default]\nskip-install = true\npath = "{kept}"\n', "pyproject.toml": PROJECT},
        {},
        "hatch -q env create && hatch env find",
    ),
}


@pytest.mark.all_servers
@pytest.mark.parametrize(("files", "variables", "making"), REAL.values(), ids=REAL)
def test_a_manager_is_asked_for_its_environment_and_again_once_it_has_made_one(box, files, variables, making):
    kept = str(box.folder / "kept")
    root = project_for(box, "ty", {"main.py": BAD} | {n: e.replace("{kept}", kept) for n, e in files.items()})
    (user := box.folder / "user").mkdir()
    env = {name: each for name, each in os.environ.items() if not name.startswith("XDG_")} | variables
    env |= {
        "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
        "HOME": str(user),
        "PATH": f"{os.environ['PATH']}{os.pathsep}{MANAGERS}/python/bin",
    }
    chat = box.chat(env=env)
    assert places(chat.check(root / "main.py")) == ["main.py:1"]
    made = subprocess.run(making, shell=True, cwd=root, env=env, capture_output=True, text=True, check=True)
    [site] = (root / made.stdout.split()[-1]).glob("lib/python*/site-packages")
    for name, text in DEPENDENCY.items():
        write(site / name, text)
    assert places(chat.check(root / "main.py")) == ["main.py:3"]


def test_a_hook_finds_the_environment_below_the_root_that_why_finds(box):
    root = project_for(box, "ty", {"backend/main.py": "", "backend/other.py": "", ".gitignore": "venv\n"})
    environment(root / "backend/venv")
    run = Run(committed(root))
    assert "main.py:3:" in run.shell(f"printf '{BAD}' > backend/main.py")
    assert "main.py:3:" in run.stop()
    assert json.loads(box.cli("why", "--json", root / "backend/other.py").stdout)["environment"].endswith(
        "venv"
    )
    assert len(box.events("spawned")) <= 2  # and one for the question


@pytest.mark.all_servers
def test_plug_n_play_is_served_from_its_archives(box, monkeypatch):
    packed = box.folder / "packed"
    packed.mkdir()
    write(packed / "dep/package.json", json.dumps({"name": "dep", "version": "1.0.0", "types": "index.ts"}))
    write(packed / "dep/index.ts", TYPESCRIPT.good)
    sh(packed, "tar czf dep.tgz --transform s/^dep/package/ dep")
    registry = sh(packed, "npm config get registry").stdout.strip()
    wanted = {"typescript": "5.9.3", "dep": f"file:{packed}/dep.tgz"}
    files = {
        "package.json": {
            "name": "app",
            "dependencies": wanted,
            "scripts": {"typecheck": "tsc --noEmit -p ."},
        },
        "tsconfig.json": {"compilerOptions": {"strict": True, "module": "preserve", "lib": ["es5"]}},
        ".gitignore": ".yarn\n.pnp.*\n",
        ".yarnrc.yml": "enableGlobalCache: false\n",
        "yarn.lock": "",
        "main.ts": "export {};\n",
    }
    root = project_for(box, "typescript-language-server", files)
    monkeypatch.setenv("YARN_NPM_REGISTRY_SERVER", registry)
    monkeypatch.setenv("YARN_GLOBAL_FOLDER", str(box.folder / "yarn"))
    sh(root, f"{MANAGERS}/node/node_modules/.bin/yarn install --no-immutable")
    calling = TYPESCRIPT.calling.replace("./library", "dep")
    assert edit(box, root, "main.ts", calling).clean
    [place] = box.chat().definition(root / "main.ts", 3, symbol="greet")
    assert ".zip/" in place.path and place.text.startswith("export function greet")
    write(root / ".lspfleet.toml", 'checks = ["tsc --noEmit --noUnusedLocals"]')
    run = Run(committed(root))
    assert "main.ts:3:" in run.edit("main.ts", calling.replace('"you"', ""))
    run.edit("main.ts", f"{calling}const unused = 1;\n")
    assert "main.ts:4:" in run.stop()
