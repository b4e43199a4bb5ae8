"""Which checks are found in a project."""

import json
import random

import pytest

from lspfleet.base.home import Home
from lspfleet.config import checks
from lspfleet.config.settings import ConfigFile
from support.sandbox import write

CI = ".github/workflows/ci.yml"
HOOKS = ".pre-commit-config.yaml"


def workflow(*steps, on="pull_request", **job):
    steps = [each if isinstance(each, dict) else {"run": each} for each in steps]
    return {"on": on, "jobs": {"check": {"steps": steps} | job}}


def local_hooks(*hooks):
    return {
        "repos": [{"repo": "local", "hooks": [{"id": "hook", "language": "system"} | each for each in hooks]}]
    }


NOXFILE = """
import nox
FOLDERS = ["src", "tests"]
@nox.session(python=["3.11", "3.12"])
def typing(session):
    session.install("mypy")
    session.run("mypy", "--strict", *(session.posargs or FOLDERS))
    session.run("pylint", unknown())
    session.run("pylint", "src", success_codes=[0, 1])
    options = ["src"]
    if os.environ.get("CI"):
        options.append("--all")
        session.run("ty", "check")
    session.run("pylint", *options)
@nox.session(name="style", default=False)
def other(s):
    s.run("flake8", *FOLDERS)
    if unknown():
        os.chdir("docs")
    s.run("pylint", ".")
@nox.session(tags=["slow"])
def second_opinion(session):
    session.run("python", "-m", "pyright", "src", env={"A": "b"})
"""
HATCH = """
[tool.hatch.envs.default.scripts]
types = ["mypy {args:{root}/src}", "pylint {home}"]
[tool.hatch.envs.lint.scripts]
style = ["flake8 {args:.}", "- pylint src"]
all = ["types", "style tests"]
"""

# The project's files, and the commands that are found for work at its top.
PROJECTS = {
    "a hook with arguments": (
        {HOOKS: local_hooks({"entry": "mypy", "args": ["--strict"]})},
        ["mypy --strict"],
    ),
    "a hook that is run by hand": ({HOOKS: local_hooks({"entry": "mypy", "stages": ["manual"]})}, []),
    "a maker's hook": (
        {
            HOOKS: {
                "repos": [
                    {"repo": "https://example.invalid/r", "rev": "v1", "hooks": [{"id": "ruff-format"}]}
                ]
            }
        },
        ["ruff format --force-exclude"],
    ),
    "a workflow, through launchers": (
        {CI: workflow("uv run --frozen mypy src", "python -m flake8", "pytest", "./deploy")},
        ["mypy src", "flake8"],
    ),
    "a workflow for releases": ({CI: workflow("mypy", on={"push": {"tags": ["v*"]}})}, []),
    "a step that may fail": (
        {CI: workflow({"run": "mypy", "continue-on-error": True}, "flake8 || true")},
        [],
    ),
    "a matrix": (
        {CI: workflow("${{ matrix.tool }}", strategy={"matrix": {"tool": ["mypy", "pyright"]}})},
        ["mypy", "pyright"],
    ),
    "an action": ({CI: workflow({"uses": "golangci/golangci-lint-action@v8"})}, ["golangci-lint run"]),
    "scripts that CI calls, and no others": (
        {
            CI: workflow("npm run verify"),
            "package.json": {
                "scripts": {
                    "verify": "run-s types code",
                    "types": "tsc",
                    "code": "eslint .",
                    "lint": "oxlint",
                }
            },
        },
        ["tsc", "eslint ."],
    ),
    "scripts by their names": (
        {
            "package.json": {
                "scripts": {"lint": "eslint src", "lint:fix": "eslint --fix .", "test": "tsc -b && jest"}
            }
        },
        ["eslint src"],
    ),
    "a generator": (
        {"package.json": {"scripts": {"typecheck": "prisma generate && tsc"}}},
        ["prisma generate && tsc"],
    ),
    "a formatter that only rewrites": ({"package.json": {"scripts": {"format": "prettier --write ."}}}, []),
    "make": (
        {"Makefile": "SRC = src\nlint: types\n\t@ruff check $(SRC)\ntypes:\n\tmypy\n"},
        ["mypy", "ruff check src"],
    ),
    "just": ({"justfile": 'src := "app"\ncheck:\n    pyright {{src}}\n'}, ["pyright app"]),
    "tox": (
        {"tox.ini": "[testenv:typing]\ncommands = mypy {posargs:src}\n[testenv]\ncommands = pytest\n"},
        ["mypy src"],
    ),
    "nox, by the sessions' names": ({"noxfile.py": NOXFILE}, ["mypy --strict src tests"]),
    "nox, as CI calls it": (
        {"noxfile.py": NOXFILE, CI: workflow("uvx nox -s 'style-3.12(x=1)' tests", "nox --tags=slow")},
        ["flake8 src tests", "pyright src"],
    ),
    "another noxfile": (
        {"noxfile.py": NOXFILE, CI: workflow("nox -f other.py -t slow")},
        ["mypy --strict src tests"],
    ),
    "a named session that is known only in part": (
        {"noxfile.py": NOXFILE, ".lspfleet.toml": 'checks = ["nox -s typing", "nox -t slow"]'},
        ["sh -c 'nox -s typing'", "pyright src"],
    ),
    "a dropped option whose value has a space": (
        {CI: workflow("mypy --cache-dir 'a b' src", "mypy src")},
        ["mypy --cache-dir 'a b' src"],
    ),
    "a noxfile that does not parse": ({"noxfile.py": "def (", CI: workflow("nox")}, []),
    "hatch, as CI calls it": (
        {"pyproject.toml": HATCH, CI: workflow("hatch run +py=3.12 lint:all", "hatch -e lint run pyright")},
        ["mypy ./src", "flake8 tests", "pyright"],
    ),
    "a hatch script that nothing calls": ({"pyproject.toml": HATCH}, []),
    "one command with and without its fixes": ({CI: workflow("eslint .", "eslint --fix .")}, ["eslint ."]),
    "a shell script": ({CI: workflow("sh ci.sh"), "ci.sh": 'FILES="a b"\nmypy $FILES\n'}, ["mypy a b"]),
    "both type checkers": ({"pyproject.toml": "[tool.mypy]\n[tool.pyright]\n"}, ["mypy .", "pyright"]),
    "a named checker and a configured one": (
        {"pyproject.toml": "[tool.pyright]\n", CI: workflow("mypy")},
        ["mypy"],
    ),
    "go": ({"go.mod": "module m\n"}, ["go vet ./..."]),
    "clippy's lints": (
        {"Cargo.toml": "[package]\n[lints.clippy]\n"},
        ["cargo clippy --workspace --all-targets"],
    ),
    "tests that clippy leaves out": (
        {
            "Cargo.toml": "[package]\n",
            CI: workflow("cargo clippy", "cargo clippy --target wasm32-wasip2", "cargo test"),
        },
        ["cargo clippy", "cargo check --workspace --all-targets"],
    ),
    "maven": ({"pom.xml": "<project/>"}, ["mvn --offline --quiet --batch-mode test-compile"]),
    "vue": (
        {"tsconfig.json": {}, "package.json": {"devDependencies": {"vue-tsc": "3"}}},
        ["vue-tsc --build"],
    ),
    "the settings' own": (
        {"go.mod": "", ".lspfleet.toml": 'checks = ["uv run mypy", "./lint.sh all"]'},
        ["mypy", "sh -c './lint.sh all'"],
    ),
    "turned off": ({"go.mod": "", ".lspfleet.toml": "checks = false"}, []),
    "broken files": (
        {CI: "jobs: [", HOOKS: "repos: 3", "package.json": "{", "Makefile": "a: a\nlint: lint\n"},
        [],
    ),
}


def found_in(tmp_path, files, folder=""):
    top = tmp_path.resolve() / "project"
    for name, text in (files | {".git/HEAD": ""}).items():
        write(top / name, text if isinstance(text, str) else json.dumps(text))
    return checks.all_for(
        [str(top / folder)], str(top), ConfigFile(Home(str(tmp_path / "fleet"))).config.settings
    )


@pytest.mark.parametrize(("files", "commands"), PROJECTS.values(), ids=PROJECTS)
def test_the_checks_are_found_and_nothing_else_is(tmp_path, files, commands):
    assert [each.command for each in found_in(tmp_path, files)] == commands


def test_a_workspaces_scripts_run_in_its_members(tmp_path):
    member = {"scripts": {"lint": "eslint ."}}
    files = {"package.json": {"workspaces": ["p/*"]}, "p/a/package.json": member, "p/b/package.json": member}
    found = found_in(tmp_path, files | {CI: workflow("npm run lint --workspaces")}, "p/a")
    assert [each.folder.rpartition("project/")[2] for each in found] == ["p/a", "p/b"]


def test_a_changed_file_is_read_again(tmp_path):
    for tool in ("mypy", "pyright"):
        assert [each.command for each in found_in(tmp_path, {CI: workflow(tool)})] == [tool]


def test_variables_that_double_without_end_are_left_alone(tmp_path):
    files = {
        "Makefile": f"A = {'$(A)' * 50}\nlint:\n\tmypy $(A)\n",
        CI: workflow("A=a\n" + "A=$A$A\n" * 99 + "flake8"),
    }
    assert [each.name for each in found_in(tmp_path, files)] == ["flake8", "mypy"]


def spoiled(value, chance):
    """With some of its parts replaced by something of another kind."""
    if chance.random() < 0.12:
        return chance.choice(
            [None, 3, True, "", "(", "'", "\0", "${{ matrix.x }}", "cd", [], [[]], {}, {"a": None}]
        )
    if isinstance(value, dict):
        return {key: spoiled(each, chance) for key, each in value.items()}
    return [spoiled(each, chance) for each in value] if isinstance(value, list) else value


ODD_COMMANDS = [
    "pnpm run '/(/'",
    "npm",
    "yarn workspace",
    "run-s ''",
    "make -C",
    "tox -e",
    "nox -s",
    "hatch run",
    "sh -c",
    "sh \0",
    "env",
    "mypy '",
]


def test_no_file_and_no_command_is_too_odd_to_be_read(tmp_path):
    chance = random.Random(1)
    samples = [files for files, _ in PROJECTS.values() if not all(isinstance(e, str) for e in files.values())]
    odd = [{name: spoiled(each, chance) for name, each in files.items()} for files in samples * 15]
    odd += [{CI: workflow(each), "package.json": {"scripts": {"a": "b"}}} for each in ODD_COMMANDS]
    found = [found_in(tmp_path / str(number), files) for number, files in enumerate(odd)]
    assert any(found) and all(each.words for checks in found for each in checks)
