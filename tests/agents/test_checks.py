"""The project's own checks have the last word at the end of a run."""

import json
import os
import shlex

import pytest

from support.projects import PYTHON, TYPESCRIPT, project_for
from support.runs import BREAK, CALLED, Run, committed, places, sh
from support.sandbox import SERVERS, until, write
from support.tables import in_one_fleet, in_one_fleet_with

UNTIDY = "a = {'k':1}\n"
UNTYPED = "def f(a):\n    return a\n"
FORMATTED = {"ruff.toml": "[format]\n[lint]\nselect = []\n"}
# Under the settings' own check, a line with this word is a finding.
SEARCH = "! grep -rn --include=*.txt BAD ."


def started(box, files, server="ty"):
    run = Run(committed(project_for(box, server, files)), box.folder.name)
    assert run.prompt() == ""
    return run


def with_check(command, **files):
    return {".lspfleet.toml": f"checks = [{json.dumps(command)}]\n"} | files


def runs_of_checks(box):
    return [each["server"].removeprefix("check: ") for each in box.events("spawned") if ":" in each["server"]]


def hooks(repository="local", **hook):
    return {
        ".pre-commit-config.yaml": {
            "repos": [{"repo": repository, "rev": "v0.0.1", "hooks": [{"id": "a"} | hook]}]
        }
    }


def test_a_formatter_blocks_the_stop_names_its_command_and_writes_nothing(box):
    run = started(box, FORMATTED | {"old.py": UNTIDY})
    assert run.edit("new.py", f"b = 1\n{UNTIDY}", "old.py", f"{UNTIDY}c = 2\n") == ""
    told = run.stop()
    assert (
        "new.py:2:1: error: the file is not formatted. Fix it with `ruff format new.py` [ruff format]" in told
    )
    assert places(told) == ["new.py:2"]
    assert sh(run.root, "git status --short --ignored").stdout == " M old.py\n?? new.py\n"
    assert (run.root / "new.py").read_text().endswith(UNTIDY)
    assert run.shell("ruff format --no-cache new.py") == run.stop(again=True) == run.note == ""


def test_a_check_adds_what_the_server_missed_and_takes_off_what_it_leaves_out(box):
    run = started(box, hooks(entry="mypy", args=["--strict"], files="^src/") | {"src/a.py": ""})
    assert places(run.edit("src/a.py", UNTYPED, "sample.py", PYTHON.fault)) == ["sample.py:1"]
    since = box.cli("check", "--since", "HEAD", cwd=run.root).stdout
    account = box.cli("account", cwd=run.root).stdout
    told = run.stop()
    assert places(since) == places(account) == places(told) == ["src/a.py:1"]
    assert "[mypy: no-untyped-def]" in told


def test_only_new_findings_count_and_each_is_followed_until_it_is_fixed(box):
    run = started(box, with_check(SEARCH) | {"a.txt": "BAD old\n"})
    assert run.shell("sed -i '1i BAD new' a.txt && git mv a.txt b.txt") == ""
    assert places(run.stop()) == ["b.txt:1"]
    assert run.edit("b.txt", "fine\nBAD new\nBAD old\n") == run.stop(again=True) == ""
    assert [each["line"] for each in box.sql("SELECT line FROM fleet_accounts")] == [2]
    assert run.edit("b.txt", "BAD old\n") == run.stop(again=True) == run.note == ""


def test_a_run_that_wrote_nothing_starts_no_check_and_worktrees_share_a_baseline(box):
    first = started(box, with_check(SEARCH) | {"a.txt": "BAD old\n"})
    assert first.shell("cat a.txt") == first.stop() == "" and runs_of_checks(box) == []
    for number in range(3):
        sh(first.root, f"git worktree add -q ../tree-{number}")
        run = Run(box.folder / f"tree-{number}", f"agent-{number}")
        assert run.edit("b.txt", f"fine {number}\n") == run.stop() == run.prompt() == run.stop() == ""
    assert len(runs_of_checks(box)) == 3 + 1


def test_a_check_runs_confined_in_a_copy(box):
    marker = box.folder / "project/planted"
    run = started(
        box, with_check(f"touch {shlex.quote(str(marker))}; echo BAD >> a.txt && {SEARCH}") | {"a.txt": ""}
    )
    assert run.edit("b.txt", "BAD\n") == "" and places(run.stop()) == ["b.txt:1"]
    assert sh(run.root, "git status --short").stdout == "?? b.txt\n"


def test_a_failure_that_names_no_file_is_told_by_its_last_lines(box):
    run = started(box, with_check("test ! -e b.txt || { echo too many files; exit 9; }"))
    assert run.edit("b.txt", "") == ""
    assert "fails now. It ends with: too many files" in run.stop()


@pytest.mark.everyday("all")
@in_one_fleet_with("missing")
@pytest.mark.parametrize(
    ("files", "words"),
    [
        pytest.param(
            {".flake8": ""}, "`flake8` cannot run: not installed. Run `pip install flake8`", id="missing"
        ),
        pytest.param(
            with_check("echo no licence; exit 1"), "fails even without your changes", id="always failing"
        ),
        pytest.param(
            hooks("https://example.invalid", id="mypy"), "Run `pre-commit install-hooks`", id="a hook"
        ),
    ],
)
def test_a_check_that_cannot_run_is_named_once(box, files, words):
    run = started(box, files)
    run.edit("a.py", "a = 1\n")
    assert words in (told := run.stop()) and told.startswith("There is no proof")
    assert run.edit("a.py", "a = 2\n") == run.stop(again=True) == ""
    assert box.cli("check", "--since", "HEAD", cwd=run.root).returncode == 3


def test_another_version_than_the_pinned_one_is_named_once_and_does_not_block(box):
    run = started(box, hooks("https://example.invalid", id="ruff-format"))
    assert run.edit("a.py", UNTIDY) == run.stop() == ""
    assert "The project pins ruff 0.0.1, but" in run.note and "1 new finding" in run.note
    assert "pins ruff 0.0.1" in box.cli("checks", cwd=run.root).stdout


def test_a_slow_check_holds_nobody_and_its_result_comes_with_the_next_run(box):
    gate = box.folder / "gate"
    box.configure(stop_seconds=6)
    run = started(box, with_check(f"until [ -e {shlex.quote(str(gate))} ]; do sleep 0.05; done; {SEARCH}"))
    assert run.edit("a.txt", "BAD\n") == run.stop() == "" and "is still running" in run.note
    gate.touch()
    until(lambda: box.sql("SELECT 1 FROM fleet_accounts"))
    assert "whose result came late" in (told := run.prompt()) and places(told) == ["a.txt:1"]


def test_a_check_waits_for_its_place_under_the_cap(box):
    box.configure(max_servers=1)
    run = started(box, FORMATTED)
    assert run.edit("a.py", UNTIDY) == "" and places(run.stop()) == ["a.py:1"]
    assert [each["server"] for each in box.events("evicted")] == ["ty"]


@pytest.mark.all_servers
def test_a_quick_check_runs_while_the_model_thinks(box):
    run = started(box, FORMATTED)
    assert run.edit("a.py", "a = 1\n") == ""
    until(lambda: len(box.events("released")) == 2)
    assert run.stop() == "" and sorted(runs_of_checks(box)) == ["ruff check", "ruff format"]


@pytest.mark.all_servers
def test_a_check_that_a_server_stands_for_runs_only_to_confirm_an_error(box):
    run = started(
        box,
        {"library.ts": TYPESCRIPT.good, "main.ts": TYPESCRIPT.calling, ".gitignore": "node_modules"},
        "tsc",
    )
    assert run.edit("library.ts", f"{TYPESCRIPT.good}export const a = 1;\n") == run.stop() == ""
    assert runs_of_checks(box) == []
    run.edit("library.ts", TYPESCRIPT.changed)
    assert places(run.stop()) == ["main.ts:3"] and set(runs_of_checks(box)) == {"tsc"}
    [listed] = json.loads(box.cli("checks", "--json", cwd=run.root).stdout)
    assert (listed["command"], listed["stood_for_by"], listed["version"][0]) == ("tsc --noEmit", "tsc", "7")
    assert listed["seconds"] > 0


def test_a_server_stands_for_the_main_program_where_a_file_has_a_nearer_one(box):
    files = {"lax/tsconfig.json": {"compilerOptions": {"strict": False}}, "lax/a.ts": "export {};\n"}
    files |= {"package.json": {}, "main.ts": "export {};\n", ".gitignore": "node_modules"}
    run = started(box, with_check("tsc --noEmit", **files), "tsc")
    assert run.edit("lax/a.ts", "export const a = 1;\n") + run.stop() == "" and runs_of_checks(box) == []
    assert places(run.edit("lax/a.ts", "export const a: number = null;\n")) == ["lax/a.ts:1"]


@pytest.mark.everyday
@pytest.mark.parametrize("is_stopping", [True, False], ids=["at a stop", "between steps"])
def test_a_long_sweep_is_left_to_a_check_that_is_cheaper(box, monkeypatch, is_stopping):
    script = '#!/bin/sh\ngrep -q "def x" a.mock || { echo "z.mock:1: x is gone"; exit 1; }\n'
    write(box.folder / "bin/mockcheck", script).chmod(0o755)
    monkeypatch.setenv("PATH", str(box.folder / "bin"), prepend=os.pathsep)
    tool = {"kind": "types", "language": "mock", "servers": ["mock"], "untried_seconds": 0.1}
    box.configure(tools={"mockcheck": tool})
    files = {"a.mock": "def x\n", "z.mock": ""} | {f"held{n}.mock": "HOLD never\n" for n in range(5)}
    root = committed(box.project("a", with_check("mockcheck", **files)))
    assert Run(root).prompt() + Run(root).shell("true") == ""
    assert "not checked yet" in Run(root, seconds=2).edit("a.mock", "")
    told = Run(root).stop() if is_stopping else until(Run(root).end_batch, every=0.5)
    assert places(told) == ["z.mock:1"] and "not checked" not in told


@pytest.mark.all_servers
def test_a_fresh_worktrees_check_starts_from_the_main_checkouts_cache(box):
    run = started(box, {"mypy.ini": "[mypy]\n", "a.py": "a = 1\n"})
    assert run.edit("a.py", "a = 2\n") + run.stop() == ""
    [cache] = box.home.glob("cache/*/view/project/.mypy_cache")
    write(cache / "mark", "")
    sh(run.root, "git worktree add -q ../tree")
    other = Run(box.folder / "tree", "other")
    other.edit("a.py", "a:1= 2\n")
    assert places(other.stop()) == ["a.py:1"] and list(box.home.glob("cache/*/view/tree/.mypy_cache/mark"))


@pytest.mark.all_servers
def test_a_generator_runs_before_its_check_and_leaves_the_checkout_alone(box):
    generator = '#!/bin/sh\nmkdir -p out && echo "export const $(cat schema.prisma) = 1" > out/client.ts\n'
    files = {
        "package.json": {"scripts": {"typecheck": "prisma generate && tsc --noEmit"}},
        "node_modules/.bin/prisma": generator,
        "schema.prisma": "name",
        "main.ts": 'import { name } from "./out/client";\n',
        ".gitignore": "node_modules\nout\n",
    }
    root = project_for(box, "tsc", files)
    sh(root, "chmod +x node_modules/.bin/prisma && node_modules/.bin/prisma")
    sh(committed(root), "git worktree add -q ../tree")
    for run in (Run(root), Run(box.folder / "tree", "borrower")):
        assert run.edit("schema.prisma", "label") == "" and places(run.stop()) == ["main.ts:1"]
    assert "name" in (root / "out/client.ts").read_text()


@pytest.mark.all_servers
def test_an_editable_install_leads_to_the_copy(box):
    files = {
        "src/library.py": PYTHON.good,
        "tests/main.py": PYTHON.calling,
        "src/py.typed": "",
        ".gitignore": ".venv",
    }
    root = project_for(box, "ty", files | {"Makefile": "check:\n\tmypy tests\n"})
    sh(
        root,
        "python -m venv --without-pip .venv && echo $PWD/src > $(echo .venv/lib/*/site-packages)/own.pth",
    )
    sh(root, "mkdir src/library && mv src/library.py src/library/__init__.py && mv src/py.typed src/library")
    run = Run(committed(root))
    run.edit("src/library/__init__.py", PYTHON.changed)
    assert "tests/main.py:3:11: error: Missing positional argument" in run.stop()


def test_of_a_stand_ins_errors_only_the_certain_ones_block(box):
    model = "class Book:\n    def total(self) -> None: ...\n"
    root = box.project(
        "a", {"pyproject.toml": "", "book.py": model, "use.py": "from book import Book\nBook().total()\n"}
    )
    box.configure(
        servers={"pyright": {"command": ["no-such-server"]}, "basedpyright": {"command": ["no-such-server"]}}
    )
    run = Run(committed(root))
    told = run.edit("book.py", f"{model.replace('total', 'sum')}print(Book.objects)\n{PYTHON.fault}")
    assert places(told) == ["book.py:3", "book.py:4", "use.py:2"]
    assert places(run.stop()) == ["book.py:4", "use.py:2"]


def test_the_server_is_the_checker_that_the_project_runs_and_gets_its_flags(box):
    files = {
        "pyproject.toml": "[tool.pyright]\n[tool.mypy]\n",
        "Makefile": "check:\n\tmypy --strict a.py\n",
        "a.py": "",
    }
    root = box.project("a", files)
    with (chat := box.chat()).edit(root / "a.py") as edit:
        write(root / "a.py", UNTYPED)
    assert [(each.server, each.diagnostics[0].code) for each in edit.report.files] == [
        ("mypy", "no-untyped-def")
    ]
    assert edit.report.remaining_checks == ["mypy --strict a.py"]
    assert [each.line for each in chat.account(final=True).errors] == [1]


@pytest.mark.all_servers
def test_a_checker_that_does_not_start_is_not_replaced_in_silence(box):
    box.configure(servers={"pyright": {"command": ["false"]}})
    run = Run(box.project("a", {"pyrightconfig.json": "{}"} | CALLED))
    assert "The project uses pyright, but its server does not start" in run.shell(BREAK)


DATA_FILES = {
    "json": ("a.json", "{}", '{\n"a": 1 "b": 2}', ["a.json:2"]),
    "toml": ("a.toml", "", "a = 1\nb =\n", ["a.toml:2"]),
    "a comment in plain json": ("a.json", "{}", "// why\n{}", ["a.json:1"]),
    "a comment in a file that had one": ("a.json", "// why\n{}", "// why not\n[]", []),
    "a comment in a tsconfig": ("tsconfig.test.json", "{}", "// why\n{}", []),
    "a file that never parsed": ("a.json", "{", "{{", []),
    "a template": ("a.json", "{}", "{% if a %}{}{% endif %}", []),
}


@pytest.mark.everyday("all")
@in_one_fleet_with("json")
@pytest.mark.parametrize(("name", "old", "new", "broken"), DATA_FILES.values(), ids=DATA_FILES)
def test_a_data_file_that_no_longer_parses_is_told_without_a_server(box, name, old, new, broken):
    missing = {"command": ["no-such-server"]}
    box.configure(servers=dict.fromkeys(["vscode-json-language-server", "tombi", "taplo"], missing))
    run = Run(box.project("a", {name: old}), box.folder.name)
    assert places(run.edit(name, new)) == places(run.stop()) == broken
    assert run.edit(name, old) == run.stop(again=True) == run.note == ""


# A tool, its config, and a file's name with its text before and after.
REAL_TOOLS = {
    "pyright": (
        {"Makefile": "check:\n\tpyright a.py\n"},
        "a.py",
        PYTHON.fault,
        f"{PYTHON.fault}print([1].x)\n",
    ),
    "ty check": ({"ty.toml": ""}, "a.py", PYTHON.fault, f"{PYTHON.fault}print([1].x)\n"),
    "pyrefly check": ({"pyrefly.toml": ""}, "a.py", PYTHON.fault, f"{PYTHON.fault}print([1].x)\n"),
    "ruff check": ({"ruff.toml": ""}, "a.py", "print(old)\n", "print(old)\nprint(new)\n"),
    "go vet": ({"go.mod": "module m\n\ngo 1.22\n"}, "a.go", "package m\n", "package m\nvar a int = true\n"),
    "gofmt": ({"Makefile": "fmt-check:\n\tgofmt -l .\n"}, "a.go", "package m\n", "package m\nvar  a = 1\n"),
}


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize(("files", "name", "old", "new"), REAL_TOOLS.values(), ids=REAL_TOOLS)
def test_the_findings_of_real_tools_are_read(box, files, name, old, new):
    os.environ["PATH"] += f":{SERVERS}/more/python/bin"  # the fixture puts it back
    box.configure(languages={each: {"servers": ["mock"], "linters": []} for each in ("python", "go")})
    root = committed(box.project("a", files | {name: old}))
    write(root / name, new)
    found = json.loads(box.cli("check", "--since", "HEAD", "--json", cwd=root).stdout)["elsewhere"]
    assert [(os.path.basename(each["path"]), bool(each["check"])) for each in found] == [(name, True)]
    assert found[0]["line"] == 2 or found[0]["check"] == "gofmt"
