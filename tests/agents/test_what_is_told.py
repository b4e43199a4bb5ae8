"""A step tells what the model needs in order to fix an error, and nothing that it should not act on yet."""

import json

import pytest

from support.environments import edit
from support.projects import PYTHON, TYPESCRIPT, project_for
from support.runs import Run, committed, places

RUFF = {"pyproject.toml": '[tool.ruff.lint]\nselect = ["F", "I"]\n'}
SINK = "from typing import Protocol\n\n\nclass Sink(Protocol):\n    def push(self) -> None: ...\n"
DRAIN = "    def drain(self) -> None: ...\n"
LOG = "from sink import Sink\n\n\nclass Log:\n    def push(self) -> None: ...\n\n\nout: Sink = Log()\n"


def test_mypys_notes_are_told_by_its_server_and_by_its_command(box):
    files = {"pyproject.toml": "[tool.mypy]\n", "sink.py": SINK, "use.py": LOG}
    root = committed(project_for(box, "pyright", files))
    box.configure(languages={"python": {"servers": ["mypy"]}})
    error, note = Run(root).edit("sink.py", SINK + DRAIN).splitlines()[1:]
    assert error.startswith("use.py:8:") and note.startswith("  note: ") and note.endswith("member: drain")
    box.configure(languages={"python": {"servers": ["ruff"]}})
    assert "member: drain" in box.cli("check", "--since", "HEAD", cwd=root).stdout


@pytest.mark.all_servers
def test_a_related_place_is_named_once_for_all_its_errors(box):
    files = {"library.ts": TYPESCRIPT.good, "a.ts": TYPESCRIPT.calling, "b.ts": TYPESCRIPT.calling}
    report = edit(
        box, project_for(box, "typescript-language-server", files), "library.ts", TYPESCRIPT.changed
    )
    assert [len(each.notes) for each in report.elsewhere] == [1, 1]
    assert report.text().count("note: An argument for 'times' was not provided. (library.ts:1)") == 1


def test_the_folders_that_a_checker_has_searched_are_not_listed(box):
    told = Run(committed(project_for(box, "ty", {"a.py": ""}))).edit(
        "a.py", "from . import absent\nimport gone\n"
    )
    assert "`gone` [" in told and "Searched" not in told


def test_what_work_in_progress_causes_waits_for_the_stop(box):
    run = Run(committed(project_for(box, "ty", RUFF | {"a.py": "import sys\n\nprint(sys)\n"})))
    assert run.edit("a.py", "import sys\nimport os\n\nprint(sys)\n") == ""
    assert run.edit("a.py", "import os\nimport sys\n\nprint(sys, os)\n") == run.stop() == ""
    run.prompt()
    assert places(run.edit("a.py", f"import os\nimport sys\n\nprint(sys)\n{PYTHON.fault}")) == ["a.py:5"]
    assert places(run.stop()) == ["a.py:1", "a.py:5"]


def test_it_does_not_wait_where_no_stop_is_blocked(box):
    box.configure(block_stop=False)
    run = Run(committed(project_for(box, "ty", RUFF | {"a.py": ""})))
    assert places(run.edit("a.py", "import os\n")) == ["a.py:1"]


def test_a_count_is_only_of_the_errors_that_it_is_working_through(box):
    files = {"library.py": PYTHON.good, "a.py": PYTHON.calling, "b.py": PYTHON.calling}
    run = Run(committed(project_for(box, "ty", files)))
    assert len(places(run.edit("library.py", PYTHON.changed))) == 2
    assert places(run.edit("other.py", PYTHON.fault)) == ["other.py:1"]
    assert run.edit("other.py", "") == ""
    assert run.edit("a.py", "") == "1 error of yours is fixed. 1 remains, in b.py."


def test_quiet_steps_leave_everything_to_the_stop(box):
    absent = {"extensions": [".absent"], "servers": ["absent"]}
    box.configure(
        report_steps=False, languages={"absent": absent}, servers={"absent": {"command": ["absent"]}}
    )
    run = Run(committed(project_for(box, "ty", {"library.py": PYTHON.good, "main.py": PYTHON.calling})))
    assert run.edit("library.py", PYTHON.changed) == run.edit("a.absent", "x") == ""
    assert run.shell(f"printf '{PYTHON.fault}' > new.py") == ""
    assert places(told := run.stop()) == ["main.py:3", "new.py:1"] and "a.absent: not checked" in told


def test_sarif_doubles_its_braces(box):
    root = project_for(box, "ty", {"a.py": 'x: int = "{0}"\n'})
    [run] = json.loads(box.cli("check", root / "a.py", "--format", "sarif").stdout)["runs"]
    assert '"{{0}}"' in run["results"][0]["message"]["text"]
